"""The stderr log records calls and denials, but never arguments or results."""

import hashlib
import json

from harness import (
    Client,
    Home,
    Json,
    MockResponse,
    MockServer,
    build_hostile_plugin,
    call_hostile_tool,
    get_plugin_path,
    make_guest_step,
    wait_until,
)

CONTROL_SEQUENCES = "\x1b]0;title\x07\x1b[2J\r\x9b\u202e"


def close_client_and_read_log(client: Client) -> str:
    client.close()
    return client.log


def parse_log_records(client: Client) -> list[Json]:
    return [json.loads(line) for line in close_client_and_read_log(client).splitlines() if line.startswith("{")]


def has_no_control_characters(text: str) -> bool:
    return not set(text) & set("\x1b\x07\r\x9b\u202e")


def test_info_level_logs_one_record_per_call(hostile_plugin_home: Home) -> None:
    mock = MockServer(hostile_plugin_home)
    client = hostile_plugin_home.serve_stdio("--log", "info")
    client.call_tool("demo_add", a=1, b=2)
    client.call_tool("hostile_http", url=mock.url)
    client.call_tool("hostile_panic")
    succeeded, denied, crashed = parse_log_records(client)

    digest = hashlib.sha256(get_plugin_path("demo").read_bytes()).hexdigest()
    assert (succeeded["plugin"], succeeded["digest"], succeeded["tool"], succeeded["outcome"]) == (
        "demo",
        digest,
        "add",
        "ok",
    )
    assert succeeded["duration_ms"] > 0
    assert mock.host in denied["denied"]
    assert len({succeeded["outcome"], denied["outcome"], crashed["outcome"]}) == 3


def test_default_level_omits_calls_without_denials(hostile_plugin_home: Home) -> None:
    client = hostile_plugin_home.serve_stdio()
    client.call_tool("demo_add", a=1, b=2)
    client.call_tool("hostile_result", failure="failed")
    assert close_client_and_read_log(client) == ""


def test_denials_are_logged_at_every_level(hostile_plugin_home: Home) -> None:
    mock = MockServer(hostile_plugin_home)
    for level in ("error", "warn"):
        client = hostile_plugin_home.serve_stdio("--log", level)
        client.call_tool("hostile_http", url=mock.url)
        assert "hostile" in close_client_and_read_log(client) and mock.host in client.log, level


def test_denials_of_cancelled_call_are_logged(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings('plugins.hostile.log-size = "1KiB"')
    client = hostile_plugin_home.serve_stdio()
    steps = [
        make_guest_step("flood", count=1, bytes=5000, **{"with": "log"}),
        make_guest_step("set", key="far"),
        make_guest_step("spin"),
    ]
    call = client.start_call("hostile_steps", steps=steps)
    wait_until(lambda: client.call_tool("hostile_get", key="far").text != "nothing")
    client.cancel(call)
    wait_until(lambda: "log-size" in client.log)


def test_debug_log_omits_arguments_results_and_secrets(hostile_plugin_home: Home) -> None:
    mock, denied_server = (
        MockServer(hostile_plugin_home, lambda _: MockResponse(b"MARKER", headers={"X-Answer": "MARKER"})),
        MockServer(hostile_plugin_home),
    )
    root = hostile_plugin_home.make_directory("root", {"note.txt": "MARKER"})
    hostile_plugin_home.env |= {"SECRET": "MARKER-secret", "RUST_LOG": "trace"}
    hostile_plugin_home.write_settings(f"""
        [plugins.hostile]
        files = "read"
        net = ["{mock.host}"]
        env.SECRET = "${{SECRET}}"
        headers."{mock.host}".Authorization = "Bearer ${{SECRET}}"
    """)
    client = hostile_plugin_home.serve_stdio("--log", "debug", roots=[root], elicit=lambda _: {"action": "decline"})
    client.request("logging/setLevel", {"level": "debug"})

    assert client.call_tool("demo_echo", text="MARKER").text == "MARKER"
    assert client.call_tool("demo_add", a="MARKER", b=1).failed
    assert "MARKER" in client.read_resource("greeting://MARKER")[0]["text"]
    client.request("prompts/get", {"name": "demo_code_review", "arguments": {"code": "MARKER"}})
    assert "MARKER" in client.call_tool("hostile_environment").text
    assert "MARKER" in client.call_tool("hostile_read", path=str(root / "note.txt")).text
    assert "MARKER" in client.call_tool("hostile_http", url=f"{mock.url}/MARKER?MARKER").text
    assert client.call_tool("hostile_http", url=f"{denied_server.url}/MARKER?MARKER").failed
    assert client.call_tool("hostile_locate", path="/MARKER").failed
    assert client.call_tool("hostile_result", failure="failed", text="MARKER").failed
    assert client.call_tool("hostile_result", structured="MARKER").failed
    steps = [
        make_guest_step(action, key="MARKER", text="MARKER")
        for action in ("ask_form", "set", "print", "progress", "panic")
    ]
    assert "MARKER" in client.call_tool("hostile_steps", steps=steps).error
    client.transport.write(b'{"MARKER": MARKER}\n')

    assert len(parse_log_records(client)) >= 12
    assert "MARKER" not in client.log


def test_control_characters_are_not_written_to_terminal(hostile_plugin_home: Home) -> None:
    entry = {"name": f"t{CONTROL_SEQUENCES}", "title": CONTROL_SEQUENCES, "description": CONTROL_SEQUENCES}
    listing = {
        "summary": CONTROL_SEQUENCES,
        "version": CONTROL_SEQUENCES,
        "asks": [{"right": "read", "reason": CONTROL_SEQUENCES}],
        "tools": [entry, {"name": f"bad{CONTROL_SEQUENCES}", "input": CONTROL_SEQUENCES}],
        "prompts": [entry],
        "resources": [{"uri": f"x:{CONTROL_SEQUENCES}"}],
    }
    hostile_plugin_home.add_plugin(build_hostile_plugin(**listing), "sly")
    hostile_plugin_home.add_plugin(
        build_hostile_plugin(steps=[make_guest_step("panic", text=CONTROL_SEQUENCES)]), f"crash{CONTROL_SEQUENCES}"
    )
    hostile_plugin_home.add_plugin(build_hostile_plugin(asks=[{"right": "host", "host": CONTROL_SEQUENCES}]), "asker")
    steps_json = json.dumps(
        {"steps": [make_guest_step(action, text=CONTROL_SEQUENCES) for action in ("print", "progress", "panic")]}
    )

    for command in [
        ("list",),
        ("inspect", "sly"),
        ("inspect", "asker"),
        ("inspect", "crash-0-title-2j"),
        ("grant", "sly", "--yes"),
        ("call", "hostile_steps", steps_json),
        ("call", "hostile_result", json.dumps({"failure": "failed", "text": CONTROL_SEQUENCES})),
    ]:
        result = hostile_plugin_home.run_command(*command)
        assert result.stdout + result.stderr and has_no_control_characters(result.stdout + result.stderr), command

    client = hostile_plugin_home.serve_stdio("--log", "debug")
    (tool,) = (name for name in client.list_tools() if name.startswith("sly_"))
    call_hostile_tool(client, tool.removeprefix("sly_"), "sly")
    assert has_no_control_characters(close_client_and_read_log(client))
