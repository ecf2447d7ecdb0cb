"""The three MCP transports over HTTP, and isolation between their clients."""

import pytest

from harness import (
    HANDSHAKE_AND_STATELESS,
    HANDSHAKE_REVISION,
    REVISIONS,
    STATELESS_REVISION,
    Home,
    build_hostile_plugin,
    make_guest_step,
    serve_http,
    wait_until,
)
from harness.http import build_stateless_request

HTTP_TRANSPORTS = [(HANDSHAKE_REVISION, False), (STATELESS_REVISION, False), (HANDSHAKE_REVISION, True)]
ADD_PARAMS = {"name": "demo_add", "arguments": {"a": 1, "b": 2}}
PING_REQUEST = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def test_every_revision_calls_tools_and_receives_list_changes(hostile_plugin_home: Home) -> None:
    server = serve_http(hostile_plugin_home)
    clients = [*map(server.connect, REVISIONS), server.connect(REVISIONS[0], sse=True)]
    for client in clients:
        assert client.call_tool("demo_add", a=1, b=2).text == "3"
        client.listen()
    hostile_plugin_home.add_plugin("demo", "second")
    for client in clients:
        client.wait_until(lambda client=client: client.get_notifications("tools/list_changed"))
        assert client.call_tool("second_add", a=2, b=2).text == "4"


def test_response_is_json_unless_notifications_precede_it(hostile_plugin_home: Home) -> None:
    server = serve_http(hostile_plugin_home)
    json_response = server.post(build_stateless_request("tools/call", ADD_PARAMS))
    assert (json_response.headers["Content-Type"], json_response.headers["Mcp-Session-Id"]) == (
        "application/json",
        None,
    )
    assert json_response.json["result"]["content"][0]["text"] == "3"

    steps = [make_guest_step("progress", done=1), make_guest_step("sleep", ms=20), make_guest_step("progress", done=2)]
    params = {"name": "hostile_steps", "arguments": {"steps": steps}, "_meta": {"progressToken": "p"}}
    sse_exchange = server.start_request("POST", body=build_stateless_request("tools/call", params))
    assert [b"notifications/progress" in message for message in sse_exchange.iter_messages()] == [True, True, False]
    assert sse_exchange.response.headers["X-Accel-Buffering"] == "no"

    json_only_headers = {"Accept": "application/json"}
    assert (
        server.post(build_stateless_request("tools/call", params), json_only_headers).json["result"]["content"][0][
            "text"
        ]
        == "done"
    )
    assert (
        server.post(build_stateless_request("subscriptions/listen", {"notifications": {}}), json_only_headers).status
        == 406
    )


def test_session_lasts_from_initialize_to_delete(hostile_plugin_home: Home) -> None:
    server = serve_http(hostile_plugin_home)
    session_headers = server.connect().transport.headers
    assert server.post(PING_REQUEST, session_headers).json["result"] == {}
    unknown_method_response = server.post(PING_REQUEST | {"method": "no/such"}, session_headers)
    assert (unknown_method_response.status, unknown_method_response.json["error"]["code"]) == (200, -32601)
    assert server.post(PING_REQUEST, session_headers | {"MCP-Protocol-Version": "1999-01-01"}).status == 400
    assert server.post([PING_REQUEST], session_headers).status == 400
    assert server.post(PING_REQUEST).status == 400
    assert [server.fetch(method).status for method in ("GET", "DELETE", "PUT")] == [405] * 3

    first_stream = server.start_request("GET", headers=session_headers)
    assert first_stream.response.status == 200
    second_stream = server.start_request("GET", headers=session_headers)
    assert list(first_stream.iter_messages()) == []
    assert server.fetch("DELETE", headers=session_headers).status == 204
    assert list(second_stream.iter_messages()) == []
    assert server.post(PING_REQUEST, session_headers).status == 404
    assert server.get_metric("http_sessions") == 0


def test_batch_response_is_one_body(hostile_plugin_home: Home) -> None:
    client = serve_http(hostile_plugin_home).connect("2025-03-26")
    batch = [client.build_request("tools/call", ADD_PARAMS), client.build_request("ping")]
    client.transport.send(batch)
    assert client.finish_call(batch[0]["id"]).text == "3"
    assert len(client.received_messages[-1]) == 2


def test_mcp_headers_must_match_body(home: Home) -> None:
    schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    home.add_plugin(build_hostile_plugin(tools=[{"name": "echo", "input": schema}]), "hostile")
    server = serve_http(home)
    call = build_stateless_request("tools/call", {"name": "hostile_echo", "arguments": {"region": "é"}})
    valid_headers = {"Mcp-Param-Region": "=?base64?w6k=?="}
    assert "é" in server.post(call, valid_headers).json["result"]["content"][0]["text"]
    for name in ("MCP-Protocol-Version", "Mcp-Method", "Mcp-Name", "Mcp-Param-Region"):
        for invalid_value in (None, "2025-11-25", "=?base64?w6k?="):
            response = server.post(call, valid_headers | {name: invalid_value})
            assert (response.status, response.json["id"], response.json["error"]["code"]) == (400, 1, -32020)
            assert name.lower() in response.json["error"]["message"]


@pytest.mark.parametrize(
    "params",
    [
        {"name": "hostile_echo", "arguments": {"Region": "west"}},
        {"name": "toolpen_call", "arguments": {"name": "hostile_echo", "arguments": {"region": "west"}}},
    ],
)
def test_parameter_header_is_checked_against_the_arguments_that_run(home: Home, params) -> None:
    schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    home.add_plugin(build_hostile_plugin(tools=[{"name": "echo", "input": schema}]), "hostile")
    server = serve_http(home, "--tools", "both")
    call = build_stateless_request("tools/call", params)
    for headers in ({}, {"Mcp-Param-Region": "east"}):
        response = server.post(call, headers)
        assert (response.status, response.json["error"]["code"]) == (400, -32020)
    assert "west" in server.post(call, {"Mcp-Param-Region": "west"}).json["result"]["content"][0]["text"]


def test_invalid_request_gets_http_status_and_error_code(hostile_plugin_home: Home) -> None:
    server = serve_http(hostile_plugin_home)
    future_version_params = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}
    cases = [
        (b"{", {}, 400, -32700),
        (b"", {}, 400, -32700),
        (PING_REQUEST, {"Content-Type": "text/plain"}, 415, -32600),
        (PING_REQUEST | {"method": "initialize"}, {}, 400, -32602),
        (PING_REQUEST | {"method": "tools/list"}, {"MCP-Protocol-Version": STATELESS_REVISION}, 400, -32602),
        (build_stateless_request("tools/list", future_version_params), {}, 400, -32022),
        (build_stateless_request("ping"), {}, 404, -32601),
        (build_stateless_request("tools/call", {"name": "hostile_ask_form"}), {}, 400, -32021),
        (build_stateless_request("tools/call", {"name": "demo_ad"}), {}, 200, -32602),
    ]
    for body, headers, status, code in cases:
        response = server.post(body, headers)
        assert (response.status, response.json["error"]["code"]) == (status, code), body
    assert "/mcp" in server.fetch("GET", "/").status_and_error[1]
    assert (
        server.post(
            build_stateless_request("tools/call", ADD_PARAMS), {"Content-Type": "Application/JSON; charset=utf-8"}
        ).status
        == 200
    )
    assert server.get_metric("http_sessions") == 0


@pytest.mark.parametrize(("revision", "sse"), HTTP_TRANSPORTS)
def test_roots_progress_and_answers_are_isolated_per_client(
    hostile_plugin_home: Home, revision: str, sse: bool
) -> None:
    hostile_plugin_home.write_settings('roots-within = ["~"]\nplugins.hostile.files = "read"')
    server = serve_http(hostile_plugin_home, auth=True)

    def connect_client(name: str, choice: str):
        answer = {"action": "accept", "content": {"allow": choice}}
        return server.connect(
            revision, sse=sse, roots=[hostile_plugin_home.make_directory(name, {"f": name})], elicit=lambda _: answer
        )

    clients = {"ada": connect_client("ada", "always"), "bob": connect_client("bob", "this connection")}
    calls = {}
    for name, client in clients.items():
        steps = [
            make_guest_step("progress", done=1, text=name),
            make_guest_step("sleep", ms=50),
            make_guest_step("ask_form", text=name),
        ]
        params = {"name": "hostile_steps", "arguments": {"steps": steps}, "_meta": {"progressToken": 1}}
        calls[name] = client.send_request("tools/call", params)
    assert calls["ada"] == calls["bob"]
    assert "always" in clients["ada"].finish_call(calls["ada"]).text
    assert "this connection" in clients["bob"].finish_call(calls["bob"]).text
    for name, client in clients.items():
        assert {notification["message"] for notification in client.get_notifications("progress")} == {name}
        assert [server_request["message"] for server_request in client.get_server_requests("elicitation/create")] == [
            f"Plugin hostile asks: {name}"
        ]
        for owner in clients:
            assert client.call_tool(
                "hostile_read", path=str(hostile_plugin_home.user_directory / owner / "f")
            ).failed == (owner != name)


@pytest.mark.parametrize(("revision", "sse"), HTTP_TRANSPORTS)
def test_cancellation_affects_only_its_own_client(hostile_plugin_home: Home, revision: str, sse: bool) -> None:
    server = serve_http(hostile_plugin_home, auth=True)
    cancelling_client, waiting_client = server.connect(revision, sse=sse), server.connect(revision, sse=sse)
    cancelled_call, waiting_call = (
        cancelling_client.start_call("hostile_await_key", key="go"),
        waiting_client.start_call("hostile_await_key", key="go"),
    )
    wait_until(lambda: server.get_metric("http_requests") == 2)
    cancelling_client.cancel(cancelled_call)
    wait_until(lambda: server.get_metric("http_requests") == 1)
    cancelling_client.call_tool("hostile_set", key="go")
    assert waiting_client.finish_call(waiting_call).text == "done"
    assert cancelled_call == waiting_call and not cancelling_client.has_response(cancelled_call)


def test_disconnect_does_not_cancel_call_in_session(hostile_plugin_home: Home) -> None:
    server = serve_http(hostile_plugin_home)
    client = server.connect()
    steps = [make_guest_step("await_key", key="go"), make_guest_step("set", key="ran", text="yes")]
    call = client.build_request("tools/call", {"name": "hostile_steps", "arguments": {"steps": steps}})
    dropped_exchange = server.start_request("POST", body=call, headers=client.transport.headers)
    wait_until(lambda: server.get_metric("http_requests") == 1)
    dropped_exchange.close()
    # Two connections remain: the session's stream and the metrics request.
    wait_until(lambda: server.get_metric("http_connections") == 2)
    client.call_tool("hostile_set", key="go")
    wait_until(lambda: client.call_tool("hostile_get", key="ran").text == "yes")


def test_closing_sse_stream_ends_session_and_calls(hostile_plugin_home: Home) -> None:
    server = serve_http(hostile_plugin_home)
    client = server.connect(sse=True)
    client.start_call("hostile_sleep", ms=3_600_000)
    assert (server.get_metric("http_sessions"), server.get_metric("http_requests")) == (1, 1)
    client.close()
    wait_until(lambda: (server.get_metric("http_sessions"), server.get_metric("http_requests")) == (0, 0), timeout=20)
    assert server.fetch("POST", client.transport.path, PING_REQUEST).status == 404


@pytest.mark.parametrize(("auth", "stateless_counts"), [(False, "111"), (True, "123")])
def test_kept_instance_is_scoped_to_session_or_token(
    hostile_plugin_home: Home, auth: bool, stateless_counts: str
) -> None:
    hostile_plugin_home.write_settings('plugins.hostile.instance = "kept"')
    server = serve_http(hostile_plugin_home, auth=auth)
    clients = [server.connect(revision, sse=sse) for revision, sse in [(HANDSHAKE_REVISION, False), *HTTP_TRANSPORTS]]
    counts = ["".join(client.call_tool("hostile_count").text for _ in range(3)) for client in clients]
    assert counts == ["123", "123", stateless_counts, "123"]


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_remote_client_cannot_open_directory_or_grant(home: Home, revision: str) -> None:
    home.add_plugin("hostile")
    home.add_plugin(build_hostile_plugin(asks=[{"right": "read"}]), "asker")
    home.write_settings('plugins.hostile.files = "read"')
    root = home.make_directory("notes", {"f": "private"})
    approval = {"action": "accept", "content": {"allow": "always"}}
    client = serve_http(home).connect(revision, roots=[root], elicit=lambda _: approval)
    assert client.call_tool("hostile_read", path=str(root / "f")).failed
    assert client.call_tool("asker_read", path=str(root / "f")).failed
    assert client.server_requests == []


def test_metrics_count_calls_and_responses(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.add_plugin(b"not wasm", "broken")
    server = serve_http(hostile_plugin_home)
    assert server.fetch("GET", "/healthz").body == b"ok\n"
    client = server.connect(STATELESS_REVISION)
    assert [client.call_tool("demo_add", a=1, b=2).text for _ in range(3)] == ["3"] * 3
    assert client.call_tool("hostile_panic").failed
    server.post(b"{")
    assert server.get_metric('calls_total{plugin="demo",outcome="ok"}') == 3
    assert server.get_metric('calls_total{plugin="hostile",outcome="crashed"}') == 1
    assert server.get_metric('call_duration_seconds_count{plugin="demo"}') == 3
    assert server.get_metric('http_responses_total{status="400"}') == 1
    assert (server.get_metric("plugins"), server.get_metric("plugins_failed")) == (2, 1)
    assert server.fetch("GET", "/metrics").body.endswith(b"# EOF\n")
