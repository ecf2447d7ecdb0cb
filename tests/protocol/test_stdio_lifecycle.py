"""The stdio transport keeps reading while subscriptions are open, and responds to every request before it exits."""

import json
import subprocess

import pytest

from harness import DEFAULT_TIMEOUT, HANDSHAKE_AND_STATELESS, STATELESS_REVISION, TOOLPEN_BINARY, Home, RpcError
from harness.http import build_stateless_request

HOUR_MS = 3_600_000
TOOL_LIST_FILTER = {"notifications": {"toolsListChanged": True}}


def encode_sleep_call(milliseconds: int) -> str:
    params = {"name": "hostile_sleep", "arguments": {"ms": milliseconds}}
    return json.dumps(build_stateless_request("tools/call", params)) + "\n"


def test_subscriptions_use_no_queue_slot(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings("limits.queue = 1")
    client = hostile_plugin_home.serve_stdio(revision=STATELESS_REVISION)
    subscriptions = [client.listen() for _ in range(3)]
    assert client.call_tool("hostile_sleep", ms=10).text == "done"
    assert client.call_tool("demo_add", a=1, b=2).text == "3"
    client.close()
    assert all(client.has_response(subscription) for subscription in subscriptions)


def test_number_of_subscriptions_is_limited(home: Home) -> None:
    client = home.serve_stdio(revision=STATELESS_REVISION)
    subscriptions = [client.send_request("subscriptions/listen", TOOL_LIST_FILTER) for _ in range(1025)]
    with pytest.raises(RpcError, match="at most 1024 open subscriptions"):
        client.wait_for_result(subscriptions[-1])
    assert not any(client.has_response(subscription) for subscription in subscriptions[:-1])


def test_piped_call_gets_its_result_after_stdin_closes(hostile_plugin_home: Home) -> None:
    response = hostile_plugin_home.run_command("serve", input=encode_sleep_call(2000)).json
    assert response["result"]["content"][0] == {"type": "text", "text": "done"}


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_queued_and_timed_out_calls_get_responses_after_stdin_closes(hostile_plugin_home: Home, revision: str) -> None:
    hostile_plugin_home.write_settings('plugins.hostile = { calls = 1, timeout = "2s" }')
    client = hostile_plugin_home.serve_stdio(revision=revision)
    calls = [client.start_call("hostile_sleep", ms=milliseconds) for milliseconds in (HOUR_MS, 10, 10)]
    client.close()
    assert "timeout" in client.finish_call(calls[0]).error
    assert [client.finish_call(call).text for call in calls[1:]] == ["done", "done"]


def test_server_exits_when_the_client_closes_both_pipes(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings('plugins.hostile.timeout = "1h"')
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([TOOLPEN_BINARY, "serve"], env=hostile_plugin_home.env, text=True, **pipes) as server:
        try:
            server.stdin.write(encode_sleep_call(HOUR_MS))
            server.stdout.close()
            server.stdin.close()
            assert server.wait(DEFAULT_TIMEOUT) == 0
        finally:
            server.kill()
        assert "the client has closed stdin and stdout" in server.stderr.read()
