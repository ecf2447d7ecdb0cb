"""What passes between a client and a server, in each pair of revisions."""

import json

import pytest

from harness import (
    HANDSHAKE_AND_STATELESS,
    REVISIONS,
    STATELESS_REVISION,
    MockServer,
    RpcError,
    compile_wat,
    wait_until,
)
from harness import make_guest_step as make_step
from harness.client import CLIENT_INFO, META_PREFIX
from servers.stdio_server import COUNT, call_steps, install_server, list_received, run_steps, start_steps

both_revisions = pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
both_server_revisions = pytest.mark.parametrize("server_revision", HANDSHAKE_AND_STATELESS)

RESOURCE_RESULTS = {
    "resources/list": {
        "resources": [{"uri": "note://one", "name": "one", "size": 3}, {"uri": "relative", "name": "x"}]
    },
    "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "note://by-id/{id}", "name": "by id"}]},
    "resources/read": {"contents": [{"uri": "note://one", "blob": "AAEC"}]},
    "prompts/list": {"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}]}]},
    "prompts/get": {"messages": [{"role": "user", "content": {"type": "text", "text": "Hello"}}]},
    "completion/complete": {"completion": {"values": ["Ada", "Alan"]}},
}

# Answers each request with one result that fits `initialize`, `tools/list` and `tools/call`.
CORE_RESULT = (
    '"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},'
    '"tools":[{"name":"hello","inputSchema":{"type":"object"}}],"content":[{"type":"text","text":"from p1"}]}}\n'
)
CORE_SERVER = f"""(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 100) {json.dumps(CORE_RESULT)})
  (func $print (param $start i32) (param $length i32)
    (i32.store (i32.const 0) (local.get $start)) (i32.store (i32.const 4) (local.get $length))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))
  (func (export "_start") (local $length i32) (local $byte i32) (local $commas i32)
    (loop $next
      (i32.store (i32.const 0) (i32.add (i32.const 1000) (local.get $length))) (i32.store (i32.const 4) (i32.const 1))
      (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
      (if (i32.eqz (i32.load (i32.const 8))) (then return))
      (local.set $byte (i32.load8_u offset=1000 (local.get $length)))
      (local.set $length (i32.add (local.get $length) (i32.const 1)))
      (if (i32.eq (local.get $byte) (i32.const 44)) (then
        (local.set $commas (i32.add (local.get $commas) (i32.const 1)))
        ;; The line so far is {{"jsonrpc":"2.0","id":N,
        (if (i32.and (i32.eq (local.get $commas) (i32.const 2)) (i32.eq (i32.load8_u (i32.const 1018)) (i32.const 105)))
          (then (call $print (i32.const 1000) (local.get $length))
                (call $print (i32.const 100) (i32.const {len(CORE_RESULT)}))))))
      (if (i32.eq (local.get $byte) (i32.const 10))
        (then (local.set $length (i32.const 0)) (local.set $commas (i32.const 0))))
      (br $next))))"""


@pytest.mark.parametrize(("revision", "server_revision"), list(zip(REVISIONS, reversed(REVISIONS), strict=True)))
def test_every_kind_of_item_passes_between_revisions(home, revision, server_revision):
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in "abc"] + [{"name": "no-schema"}]
    install_server(home, revision=server_revision, results=RESOURCE_RESULTS, tools=tools)
    client = home.serve_stdio(revision=revision)

    assert list(client.list_tools()) == ["srv_a", "srv_b", "srv_c", "srv_query", "srv_run"]
    assert list(client.list_resources()) == ["note://one"]
    assert list(client.list_resource_templates()) == ["note://by-id/{id}"]
    assert client.list_prompts()["srv_greet"]["arguments"] == [{"name": "who", "required": True}]
    assert run_steps(client, COUNT, COUNT) == [1, 2]
    assert client.read_resource("note://by-id/7") == [{"uri": "note://one", "blob": "AAEC"}]
    prompt = client.request("prompts/get", {"name": "srv_greet", "arguments": {"who": "me"}})
    assert prompt["messages"] == RESOURCE_RESULTS["prompts/get"]["messages"]
    reference = {"type": "ref/prompt", "name": "srv_greet"}
    completion = client.request("completion/complete", {"ref": reference, "argument": {"name": "who", "value": "A"}})
    assert completion["completion"]["values"] == ["Ada", "Alan"]
    assert list_received(client, "resources/read")[0]["params"]["uri"] == "note://by-id/7"
    assert list_received(client, "completion/complete")[0]["params"]["ref"]["name"] == "greet"


def test_wasi_0_3_command_takes_concurrent_calls(home):
    home.add_plugin("async-server", "srv")
    client = home.serve_stdio()
    slow_id = client.start_call("srv_echo", text="slow", ms=20_000)
    long_text = "é" * 2_000_000
    assert client.call_tool("srv_echo", text=long_text).text == long_text
    assert not client.has_response(slow_id)
    client.cancel(slow_id)


def test_preview_1_module_is_a_server(home):
    home.add_plugin(compile_wat(CORE_SERVER), "core")
    assert home.run_command("call", "core_hello").text == "from p1\n"


def test_go_module_gets_a_non_blocking_stdin_and_keeps_its_heap(home):
    # As Go does, it writes to all memory above `moduledata.end`, and reads a non-blocking stdin again after EAGAIN.
    fields = [8000, *[0] * 23, *range(10_000, 10_011), 0]
    module_data = "".join(f"\\{byte:02x}" for field in fields for byte in field.to_bytes(8, "little"))
    imports = f"""(import "wasi_snapshot_preview1" "fd_fdstat_get" (func $stat (param i32 i32) (result i32)))
      (memory (export "memory") 16) (global (mut i32) (i32.const 0)) (@custom "go:buildid" "")
      (data (i32.const 8000) "\\f1\\ff\\ff\\ff") (data (i32.const 8192) "{module_data}")"""
    read = "(call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8))"
    heap_start = f"(i32.load (i32.const {8192 + 34 * 8}))"
    polling_read = f"""(drop (call $stat (i32.const 0) (i32.const 16)))
      (if (i32.eqz (global.get 0)) (then (global.set 0 (i32.const 1))
        (memory.fill {heap_start} (i32.const 255) (i32.sub (i32.shl (memory.size) (i32.const 16)) {heap_start}))))
      (if (i32.ne (i32.load16_u (i32.const 18)) (i32.const 4)) (then unreachable))
      (if (i32.ne {read} (i32.const 6)) (then unreachable)) (drop {read})"""
    module = CORE_SERVER.replace('(memory (export "memory") 1)', imports).replace(f"(drop {read})", polling_read)
    assert module.count("$stat") == 2
    home.add_plugin(compile_wat(module), "core")
    assert home.run_command("call", "core_hello").text == "from p1\n"


def test_optional_fields_survive(home):
    icon = {"src": "data:image/png;base64,AA==", "mimeType": "image/png"}
    tool = {
        "name": "rich",
        "title": "Rich",
        "inputSchema": {"type": "object", "properties": {"steps": {"type": "array"}}},
        "outputSchema": {"type": "object", "properties": {"n": {"type": "number"}}},
        "annotations": {"title": "Older title", "readOnlyHint": False},
        "execution": {"taskSupport": "forbidden"},
        "icons": [icon],
        "_meta": {"example.com/key": 1},
    }
    annotations = {"audience": ["user"], "priority": 0.5}
    result = {
        "content": [
            {"type": "image", "data": "AAEC", "mimeType": "image/png", "annotations": annotations},
            {"type": "resource_link", "uri": "note://one", "name": "one", "size": 3},
            {"type": "resource", "resource": {"uri": "note://one", "text": "t"}, "annotations": annotations},
        ],
        "structuredContent": {"n": 1.5},
        "isError": False,
        "_meta": {"example.com/key": 2},
    }
    install_server(home, tools=[tool])
    client = home.serve_stdio()
    assert client.list_tools()["srv_rich"] == tool | {"name": "srv_rich"}
    assert call_steps(client, make_step("respond", **{"with": {"result": result}}), tool="rich").raw == result
    assert list_received(client, "initialize")[0]["params"]["clientInfo"] == CLIENT_INFO
    assert "Runs steps." in home.run_command("inspect", "srv").text


def test_arguments_that_fit_the_schema_arrive_unchanged(home):
    install_server(home)
    client = home.serve_stdio()
    arguments = {"steps": [make_step("arguments")], "unlisted": None, "Steps": 1}
    result = client.call_tool("srv_run", arguments)
    assert (json.loads(result.text), result.notes) == ([arguments], [])
    assert "steps" in client.call_tool("srv_run", steps=1).error
    assert client.call_tool("srv_run", steps=json.dumps([COUNT])).text == "[1]"


def test_errors_and_invalid_results_fail_only_their_call(home):
    install_server(home, results=RESOURCE_RESULTS | {"resources/read": {"code": -32002, "message": "no such note"}})
    client = home.serve_stdio()
    error = make_step("respond", **{"with": {"error": {"code": -32603, "message": "it broke"}}})
    assert call_steps(client, COUNT, error).error == "it broke"
    for result in [{"content": [{"type": "video"}]}, {"content": [5]}, {"content": "text"}, None]:
        invalid = make_step("respond", **{"with": {"result": result}})
        assert "returned something invalid" in call_steps(client, invalid).error
    with pytest.raises(RpcError, match="-32002: no such note"):
        client.read_resource("note://one")
    assert run_steps(client, COUNT) == [2]


def test_tool_that_requires_a_task_is_called_plainly(home):
    tool = {"name": "slow", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}}
    install_server(home, tools=[tool], results={"tasks/result": {"content": [{"type": "text", "text": "done"}]}})
    client = home.serve_stdio()
    assert client.list_tools()["srv_slow"]["execution"] == {"taskSupport": "forbidden"}
    assert client.call_tool("srv_slow").text == "done"


@both_revisions
@both_server_revisions
def test_progress_and_log_messages(home, revision, server_revision):
    install_server(home, revision=server_revision)
    client = home.serve_stdio(revision=revision)
    meta = {"progressToken": "mine"}
    if revision == STATELESS_REVISION:
        meta[f"{META_PREFIX}logLevel"] = "warning"
    else:
        client.request("logging/setLevel", {"level": "warning"})
    steps = [
        make_step("notify", method="progress", params={"progress": 1, "total": 2, "message": "half"}),
        make_step("notify", method="message", params={"level": "info", "data": "quiet"}),
        make_step("notify", method="message", params={"level": "error", "logger": "db", "data": {"code": 7}}),
    ]
    client.request("tools/call", {"name": "srv_run", "arguments": {"steps": steps}, "_meta": meta})

    assert client.get_notifications("progress") == [
        {"progressToken": "mine", "progress": 1, "total": 2, "message": "half"}
    ]
    assert client.get_notifications("message") == [{"level": "error", "logger": "srv/db", "data": {"code": 7}}]
    if server_revision == STATELESS_REVISION:
        assert list_received(client, "tools/call")[0]["params"]["_meta"][f"{META_PREFIX}logLevel"] == "warning"
    else:
        assert [message["params"] for message in list_received(client, "logging/setLevel")] == [{"level": "warning"}]


def test_log_message_between_calls_reaches_a_session(home):
    install_server(home)
    client = home.serve_stdio()
    log = make_step("notify", method="message", params={"level": "info", "data": "later"})
    run_steps(client, make_step("respond"), make_step("sleep", ms=50), log)
    assert client.wait_until(lambda: client.get_notifications("message")) == [
        {"level": "info", "logger": "srv", "data": "later"}
    ]


@both_revisions
def test_cancellation_reaches_the_server_which_keeps_its_state(home, revision):
    install_server(home)
    client = home.serve_stdio(revision=revision)
    call_id = start_steps(client, COUNT, make_step("sleep", ms=20_000))
    wait_until(lambda: any(it["params"]["name"] == "run" for it in list_received(client, "tools/call")))
    client.cancel(call_id)
    wait_until(lambda: list_received(client, "notifications/cancelled"))
    assert run_steps(client, COUNT) == [2]
    assert not client.has_response(call_id)


@both_revisions
@both_server_revisions
def test_list_change_is_announced(home, revision, server_revision):
    install_server(home, revision=server_revision)
    client = home.serve_stdio(revision=revision)
    client.listen()
    run_steps(client, make_step("add_tool", name="new"), make_step("notify", method="tools/list_changed"))
    assert not client.call_tool("srv_new").failed
    client.wait_until(lambda: client.get_notifications("tools/list_changed"))
    assert "srv_new" in client.list_tools()


def test_cached_list_is_corrected_at_first_start(home):
    # The step fails without network access, so only the real start adds the tool.
    mock = MockServer(home)
    start = [make_step("http", host=mock.host), make_step("add_tool", name="online")]
    install_server(home, f'net = ["{mock.host}"]', start=start)
    client = home.serve_stdio()
    assert ("srv_online" not in client.list_tools(), mock.requests) == (True, [])
    run_steps(client)
    client.wait_until(lambda: client.get_notifications("tools/list_changed"))
    assert "srv_online" in client.list_tools()
    assert home.run_command("call", "srv_online").text == "[]\n"


@both_revisions
@both_server_revisions
def test_subscription_is_forwarded_and_survives_a_restart(home, revision, server_revision):
    install_server(home, revision=server_revision, results=RESOURCE_RESULTS)
    client = home.serve_stdio(revision=revision)
    client.list_resources()
    if revision == STATELESS_REVISION:
        client.listen({"resourceSubscriptions": ["note://one"]})
    else:
        client.request("resources/subscribe", {"uri": "note://one"})
    method = "subscriptions/listen" if server_revision == STATELESS_REVISION else "resources/subscribe"
    assert "note://one" in json.dumps(list_received(client, method))
    assert "crashed" in call_steps(client, make_step("exit")).error
    assert "note://one" in json.dumps(list_received(client, method))

    run_steps(client, make_step("notify", method="resources/updated", params={"uri": "note://one"}))
    assert [it["uri"] for it in client.wait_until(lambda: client.get_notifications("resources/updated"))] == [
        "note://one"
    ]
