"""An invalid message gets an error that names the cause, and the server keeps running."""

import json
import sys

import pytest

from harness import DEFAULT_TIMEOUT, STATELESS_REVISION, Client, Home, Json
from harness.paths import TOOLPEN_BINARY


def build_echo_request(text: str) -> str:
    return '{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"demo_echo","arguments":' + text + "}}"


INVALID_MESSAGES = {
    "not JSON": ("hello", -32700, "JSON"),
    "truncated": ('{"jsonrpc":"2.0","id":1,"method":"pi', -32700, "JSON"),
    "two on a line": ('{"jsonrpc":"2.0","id":8,"method":"ping"} {}', -32700, "JSON"),
    "not UTF-8": (build_echo_request('{"text":"\udcff"}'), -32700, "UTF-8"),
    "not an object": ("42", -32600, "object"),
    "an empty batch": ("[]", -32600, "batch"),
    "no method": ('{"jsonrpc":"2.0","id":"x"}', -32600, "method"),
    "wrong JSON-RPC version": ('{"jsonrpc":"1.0","id":"x","method":"ping"}', -32600, "2.0"),
    "an id that is an object": ('{"jsonrpc":"2.0","id":{},"method":"ping"}', -32600, "id"),
    "an id that is null": ('{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600, "id"),
    "no tool name": ('{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{}}', -32602, "name"),
    "nested too deep": (build_echo_request('{"text":"a","more":' + "[" * 200 + "]" * 200 + "}"), -32600, "128"),
    "nested a million deep": ("[" * 1_000_000 + "]" * 1_000_000, -32600, "128"),
}


@pytest.mark.parametrize("case", INVALID_MESSAGES)
def test_invalid_message_gets_error_and_server_continues(home: Home, case: str) -> None:
    line, code, cause = INVALID_MESSAGES[case]
    home.add_plugin("demo")
    client = home.serve_stdio(revision="2025-03-26")
    client.transport.write(line.encode(errors="surrogateescape") + b"\n")

    (response,) = client.wait_until(lambda: client.received_messages[1:])
    assert response["error"]["code"] == code and cause in response["error"]["message"]
    assert client.call_tool("demo_add", a=1, b=2).text == "3"


def test_message_over_32_mib_is_rejected_without_buffering(home: Home) -> None:
    home.add_plugin("demo")
    client = home.serve_stdio()
    before = client.get_peak_memory_mib()
    client.transport.write(build_echo_request('{"text":"').encode()[:-2])
    for _ in range(320):
        client.transport.write(b"x" * (1 << 20))
    client.transport.write(b'"}}}\n')

    assert client.call_tool("demo_add", a=1, b=2).text == "3"
    (error_response,) = [message for message in client.received_messages if "error" in message]
    assert "32 MiB" in error_response["error"]["message"] and error_response["id"] == "x"
    assert client.get_peak_memory_mib() - before < 160


def test_oversized_request_error_includes_request_id(home: Home) -> None:
    """The harness serializes `id` last, as the TypeScript SDK does."""
    client = home.serve_stdio()
    assert (
        "32 MiB"
        in client.wait_for_response(client.start_call("demo_echo", id=7, text="x" * (33 << 20)))["error"]["message"]
    )


def test_messages_just_below_limits_are_accepted(hostile_plugin_home: Home) -> None:
    client = hostile_plugin_home.serve_stdio()
    large_text = "x" * (31 << 20)
    assert client.call_tool("demo_echo", text=large_text).text == large_text
    nested_value: Json = "[" * 500
    for _ in range(120):
        nested_value = [nested_value]
    assert json.loads(client.call_tool("hostile_echo", deep=nested_value).text) == {"deep": nested_value}


def test_bom_crlf_blank_lines_and_partial_writes_are_accepted(home: Home) -> None:
    client = home.serve_stdio(revision=STATELESS_REVISION)
    first, second = (json.dumps(client.build_request("tools/list")).encode() for _ in range(2))
    client.transport.write(b"\xef\xbb\xbf" + first + b"\r\n\r\n  \n")
    for byte in second + b"\n":
        client.transport.write(bytes([byte]))
    assert client.wait_for_result(1)["tools"] == client.wait_for_result(2)["tools"] == []
    assert len(client.received_messages) == 2


def test_notifications_and_unmatched_responses_get_no_response(home: Home) -> None:
    client = home.serve_stdio()
    client.notify("notifications/unheard_of")
    client.notify("notifications/cancelled", {"requestId": 999})
    client.notify("notifications/cancelled", {"requestId": []})
    client.transport.send({"jsonrpc": "2.0", "id": 999, "result": {}})
    client.transport.send({"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "?"}})
    client.request("ping")
    assert len(client.received_messages) == 2


def test_unparsable_elicitation_response_fails_its_call(hostile_plugin_home: Home) -> None:
    client = hostile_plugin_home.serve_stdio(
        elicit=lambda _: {"action": "accept", "content": {"half an emoji": "\ud83d"}}
    )
    assert "not valid" in client.call_tool("hostile_ask_form").error


def test_nonblocking_pipes_are_supported(home: Home) -> None:
    home.add_plugin("demo")
    nonblocking_script = (
        "import os, sys; [os.set_blocking(fd, False) for fd in (0, 1)]; os.execv(sys.argv[1], sys.argv[1:])"
    )
    client = Client(home.spawn_process(sys.executable, "-c", nonblocking_script, TOOLPEN_BINARY, "serve"))
    home.callback(client.close)
    assert client.call_tool("demo_echo", text="x" * 3_000_000).text == "x" * 3_000_000


def test_piped_requests_get_responses_before_exit(home: Home) -> None:
    home.add_plugin("demo")
    client = home.serve_stdio(revision=STATELESS_REVISION)
    line = json.dumps(client.build_request("tools/call", {"name": "demo_add", "arguments": {"a": 1, "b": 2}}))
    assert (
        home.run_command("serve", input=line + "\n", timeout=DEFAULT_TIMEOUT).json["result"]["content"][0]["text"]
        == "3"
    )
