"""Calls run concurrently, are queued instead of rejected at the limits, and stop when cancelled."""

import json
import threading

import pytest

from harness import DEFAULT_TIMEOUT, HANDSHAKE_AND_STATELESS, Client, Home, Json, make_guest_step, wait_until

HOUR_MS = 3_600_000
BLOCKING_STEPS = {
    "busy loop": make_guest_step("spin"),
    "host call loop": make_guest_step("spin_in_host"),
    "sleep": make_guest_step("sleep", ms=HOUR_MS),
}


def start_running_call(client: Client, *steps: Json) -> int:
    """Starts a call that runs `steps`, and returns its id once the guest is executing."""
    token = len(client.get_notifications("progress"))
    arguments = {"steps": [make_guest_step("progress", done=1), *steps]}
    call = client.send_request(
        "tools/call", {"name": "hostile_steps", "arguments": arguments, "_meta": {"progressToken": token}}
    )
    client.wait_until(lambda: len(client.get_notifications("progress")) > token)
    return call


def test_calls_to_one_plugin_run_concurrently(hostile_plugin_home: Home) -> None:
    client = hostile_plugin_home.serve_stdio()
    waiting_calls = [start_running_call(client, make_guest_step("await_key", key="go")) for _ in range(8)]
    assert client.call_tool("hostile_set", key="go").text == "done"
    assert [client.finish_call(call).text for call in waiting_calls] == ["done"] * 8


@pytest.mark.parametrize("blocking_kind", BLOCKING_STEPS)
def test_one_plugin_cannot_occupy_all_slots(hostile_plugin_home: Home, blocking_kind: str) -> None:
    hostile_plugin_home.write_settings('plugins.hostile.timeout = "1h"')
    client = hostile_plugin_home.serve_stdio()
    blocked_calls = [start_running_call(client, BLOCKING_STEPS[blocking_kind])] + [
        client.start_call("hostile_steps", steps=[BLOCKING_STEPS[blocking_kind]]) for _ in range(200)
    ]
    for number in range(5):
        assert client.call_tool("demo_add", a=number, b=1).text == str(number + 1)
    assert "demo_add" in client.list_tools()
    assert not any(map(client.has_response, blocked_calls))
    # The server would wait for these calls after stdin closes.
    for call in blocked_calls:
        client.cancel(call)


@pytest.mark.parametrize("limit", ["plugins.hostile.calls = 2", "limits.calls = 3"])
def test_calls_over_limit_are_queued(hostile_plugin_home: Home, limit: str) -> None:
    """One slot of `limits.calls` is reserved for other plugins."""
    hostile_plugin_home.write_settings(f'plugins.hostile.timeout = "1h"\n{limit}')
    client = hostile_plugin_home.serve_stdio()
    first_call, second_call = (start_running_call(client, BLOCKING_STEPS["sleep"]) for _ in range(2))
    third_call = client.start_call("hostile_count")
    for _ in range(20):
        client.request("ping")
    assert not client.has_response(third_call)
    client.cancel(first_call)
    assert client.finish_call(third_call).text == "1"
    client.cancel(second_call)


def test_full_queue_applies_backpressure_without_rejecting(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings('limits.queue = 8\nplugins.hostile = { calls = 2, timeout = "1h" }')
    client = hostile_plugin_home.serve_stdio()
    call = {"name": "hostile_await_key", "arguments": {"key": "go", "padding": "x" * 50_000}}
    messages = [client.build_request("tools/call", call) for _ in range(200)]
    writer = threading.Thread(target=lambda: [client.transport.send(message) for message in messages], daemon=True)
    writer.start()

    writer.join(1)
    assert writer.is_alive(), "the server buffered 10 MB of calls that it could not run"
    assert (
        hostile_plugin_home.run_command("call", "hostile_set", json.dumps({"key": "go"})).text.splitlines()[0] == "done"
    )
    assert all(client.finish_call(message["id"]).text == "done" for message in messages)


def test_pipelined_calls_get_matching_responses(hostile_plugin_home: Home) -> None:
    client = hostile_plugin_home.serve_stdio()
    calls = {number: client.start_call("demo_echo", text=str(number)) for number in range(3000)}
    assert all(client.finish_call(call).text == str(number) for number, call in calls.items())


@pytest.mark.parametrize("instance_mode", ["fresh", "kept"])
def test_interpreter_burst_shares_instance_only_if_kept(home: Home, instance_mode: str) -> None:
    """A burst is distributed across cores. Each call increments its instance's counter by two."""
    home.add_plugin("scenario-js", "js")
    home.write_settings(f'plugins.js.instance = "{instance_mode}"')
    client = home.serve_stdio()
    assert client.call_tool("js_echo", text="loaded").text == "loaded"
    burst = [
        client.build_request("tools/call", {"name": "js_count_runs", "arguments": {"text": "a"}}) for _ in range(500)
    ]
    client.transport.write("".join(json.dumps(message) + "\n" for message in burst).encode())
    run_counts = sorted(int(client.finish_call(message["id"]).text) for message in burst)
    assert run_counts == ([2] * 500 if instance_mode == "fresh" else list(range(2, 1002, 2)))


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
@pytest.mark.parametrize("blocking_kind", BLOCKING_STEPS)
def test_cancelled_call_stops_and_gets_no_response(
    hostile_plugin_home: Home, blocking_kind: str, revision: str
) -> None:
    hostile_plugin_home.write_settings('plugins.hostile = { calls = 1, timeout = "1h" }')
    client = hostile_plugin_home.serve_stdio(revision=revision)
    running_call = start_running_call(client, BLOCKING_STEPS[blocking_kind])
    queued_call = client.start_call("hostile_set", key="ran")
    client.cancel(queued_call)
    client.cancel(running_call)

    # The plugin has one slot, so a response proves that the cancelled guest has stopped.
    assert client.call_tool("hostile_get", key="ran").text == "nothing"
    client.close()
    assert not client.has_response(running_call) and not client.has_response(queued_call)


def test_call_cancelled_during_elicitation_gets_no_response(hostile_plugin_home: Home) -> None:
    cancelled = threading.Event()
    client = hostile_plugin_home.serve_stdio(elicit=lambda _: cancelled.wait(DEFAULT_TIMEOUT) and {"action": "decline"})
    call = client.start_call("hostile_steps", steps=[make_guest_step("ask_form"), make_guest_step("set", key="ran")])
    wait_until(lambda: client.server_requests)
    client.cancel(call)
    cancelled.set()
    assert client.call_tool("hostile_sleep", ms=100).text == "done"
    assert client.call_tool("hostile_get", key="ran").text == "nothing"
    assert not client.has_response(call)


def test_server_exits_on_stdin_close_with_running_call(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings('plugins.hostile.timeout = "1h"')
    client = hostile_plugin_home.serve_stdio()
    calls = [start_running_call(client, BLOCKING_STEPS[kind]) for kind in ("busy loop", "sleep")]
    client.close()
    assert client.transport.process.returncode == 0
    assert all("closed stdin" in client.wait_for_response(call)["error"]["message"] for call in calls)
