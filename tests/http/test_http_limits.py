"""No HTTP client can cause unbounded resource use, and shutdown completes running calls."""

import json
import select
import socket
from contextlib import suppress

import pytest

from harness import DEFAULT_TIMEOUT, HANDSHAKE_REVISION, STATELESS_REVISION, Home, HttpServer, serve_http, wait_until
from harness.http import build_stateless_request

MIB = 1 << 20
PING_REQUEST = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
INITIALIZE_REQUEST = PING_REQUEST | {"method": "initialize", "params": {"protocolVersion": HANDSHAKE_REVISION}}
LISTEN_REQUEST = build_stateless_request("subscriptions/listen", {"notifications": {}})
LARGE_RESULT_SETTING = 'plugins.hostile.result-size = "32MiB"'
POST_PREAMBLE = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


def build_call_request(tool: str, **arguments: object) -> dict:
    return build_stateless_request("tools/call", {"name": tool, "arguments": arguments})


def open_connection(server: HttpServer, initial_bytes: bytes = b"") -> socket.socket:
    host, port = server.address.split(":")
    connection = server.home.enter_context(socket.create_connection((host, int(port)), DEFAULT_TIMEOUT))
    connection.sendall(initial_bytes)
    return connection


def read_until_closed(connection: socket.socket) -> bytes:
    return b"".join(iter(lambda: connection.recv(MIB), b""))


def open_mcp_session(server: HttpServer) -> dict[str, str]:
    return {"Mcp-Session-Id": server.post(INITIALIZE_REQUEST).headers["Mcp-Session-Id"]}


def test_oversized_body_is_rejected_without_reading(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings('http.body-size = "1MiB"')
    server = serve_http(hostile_plugin_home)
    assert len(server.post(build_call_request("demo_echo", text="x" * (MIB - 1000))).body) > MIB - 1000
    status, message = server.post(build_call_request("demo_echo", text="x" * 20 * MIB)).status_and_error
    assert status == 413 and "http.body-size" in message
    assert b" 413 " in open_connection(server, POST_PREAMBLE + b"Content-Length: 99999999999\r\n\r\n").recv(100)
    chunks = b"Transfer-Encoding: chunked\r\n\r\n" + (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 17
    assert b" 413 " in open_connection(server, POST_PREAMBLE + chunks).recv(100)
    assert b" 431 " in open_connection(server, POST_PREAMBLE + b"Padding: " + b"x" * 200_000).recv(100)


def test_upload_buffer_limits_only_large_bodies(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings('http.buffer = "1MiB"')
    server = serve_http(hostile_plugin_home)
    stalled_connection = open_connection(server, POST_PREAMBLE + b"Content-Length: 2000000\r\n\r\n" + b" " * MIB)
    wait_until(lambda: server.get_metric("http_upload_bytes") == MIB)
    large_request = build_call_request("demo_echo", text="x" * 2 * MIB)
    status, message = server.post(large_request).status_and_error
    assert status == 429 and "http.buffer" in message
    assert server.post(build_call_request("demo_add", a=1, b=2)).status == 200
    stalled_connection.close()
    wait_until(lambda: server.get_metric("http_upload_bytes") == 0)
    assert server.post(large_request).status == 200


def test_idle_and_stalled_connections_time_out_but_active_ones_do_not(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings('http.idle-timeout = "1s"')
    server = serve_http(hostile_plugin_home)
    listener = server.connect()
    idle_connection, stalled_in_headers, stalled_in_body = (
        open_connection(server),
        open_connection(server, POST_PREAMBLE),
        open_connection(server, POST_PREAMBLE + b"Content-Length: 9\r\n\r\n{"),
    )
    kept_alive = open_connection(server, b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert listener.call_tool("hostile_sleep", ms=1500).text == "done"
    assert read_until_closed(idle_connection) == read_until_closed(stalled_in_headers) == b""
    assert b" 408 " in read_until_closed(stalled_in_body)
    assert read_until_closed(kept_alive).endswith(b"ok\n")
    hostile_plugin_home.add_plugin("demo", "second")
    listener.wait_until(lambda: listener.get_notifications("tools/list_changed"))


def test_connection_count_is_limited(home: Home) -> None:
    home.write_settings("http.connections = 3")
    server = serve_http(home)
    open_connections = [open_connection(server) for _ in range(3)]
    assert b" 503 " in read_until_closed(open_connection(server))
    open_connections[0].close()

    def is_server_healthy() -> bool:
        with suppress(ConnectionError):
            return server.fetch("GET", "/healthz").status == 200

    wait_until(is_server_healthy)


def test_stream_limit_does_not_block_calls(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings("http.streams = 2")
    server = serve_http(hostile_plugin_home)
    session = open_mcp_session(server)
    streams = [server.start_request("POST", body=LISTEN_REQUEST), server.start_request("GET", "/sse")]
    assert [stream.response.status for stream in streams] == [200, 200]
    for rejected_response in (
        server.post(LISTEN_REQUEST),
        server.fetch("GET", "/sse"),
        server.fetch("GET", headers=session),
    ):
        assert (rejected_response.status, rejected_response.headers["Retry-After"]) == (429, "1")
    assert server.post(build_call_request("demo_add", a=1, b=2)).status == 200
    for stream in streams:
        stream.close()
    wait_until(lambda: server.get_metric("http_streams") == 0)
    assert server.start_request("GET", headers=session).response.status == 200


@pytest.mark.parametrize("settings", ["http.requests = 2", "limits.queue = 1\nplugins.hostile.calls = 1"])
def test_call_over_limit_is_rejected_with_request_id(hostile_plugin_home: Home, settings: str) -> None:
    hostile_plugin_home.write_settings(settings)
    server = serve_http(hostile_plugin_home)
    assert (
        server.post(build_call_request("hostile_count")).status
        == server.post(build_call_request("hostile_sleep")).status
        == 200
    )
    pending_exchanges = []
    for count in (1, 2):
        pending_exchanges.append(server.start_request("POST", body=build_call_request("hostile_sleep", ms=3_600_000)))
        wait_until(lambda count=count: server.get_metric("http_requests") == count)
    rejected_response = server.post(build_call_request("hostile_count"))
    assert rejected_response.status == 429
    assert (
        rejected_response.json["id"],
        rejected_response.json["error"]["code"],
        rejected_response.headers["Retry-After"],
    ) == (1, 429, "1")
    for exchange in pending_exchanges:
        exchange.close()
    wait_until(lambda: server.post(build_call_request("hostile_count")).status == 200)


def test_new_session_evicts_longest_idle_session_but_no_active_one(home: Home) -> None:
    home.write_settings("http.sessions = 2")
    server = serve_http(home)
    first, second = open_mcp_session(server), open_mcp_session(server)
    server.post(PING_REQUEST, first)
    third = open_mcp_session(server)
    assert [server.post(PING_REQUEST, session).status for session in (first, second, third)] == [200, 404, 200]
    assert [server.start_request("GET", headers=session).response.status for session in (first, third)] == [200, 200]
    status, message = server.post(INITIALIZE_REQUEST).status_and_error
    assert status == 429 and "http.sessions" in message


def test_session_without_stream_expires(home: Home) -> None:
    home.write_settings('http.session-timeout = "1s"')
    server = serve_http(home)
    streaming_clients, idle_session = [server.connect(), server.connect(sse=True)], open_mcp_session(server)
    wait_until(lambda: server.get_metric("http_sessions") == 2)
    assert server.post(PING_REQUEST, idle_session).status == 404
    assert [client.request("ping") for client in streaming_clients] == [{}, {}]


def test_non_reading_clients_are_disconnected_to_bound_memory(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings(f'http.buffer = "128MiB"\nplugins.hostile.calls = 2\n{LARGE_RESULT_SETTING}')
    server = serve_http(hostile_plugin_home)
    stream = server.start_request("GET", "/sse")
    path = next(stream.iter_messages()).decode()
    server.fetch("POST", path, INITIALIZE_REQUEST)
    large_result_params = {"name": "hostile_big", "arguments": {"bytes": 16 * MIB}}
    for id in range(2, 26):
        server.fetch("POST", path, PING_REQUEST | {"id": id, "method": "tools/call", "params": large_result_params})
        server.start_request("POST", body=build_stateless_request("tools/call", large_result_params))

    peak_memory = 0

    def are_http_requests_drained() -> bool:
        nonlocal peak_memory
        peak_memory = max(peak_memory, server.get_metric("resident_memory_bytes"))
        assert server.post(build_call_request("demo_add", a=1, b=2)).json["result"]["content"][0]["text"] == "3"
        return server.get_metric("http_requests") == server.get_metric("http_sessions") == 0

    wait_until(are_http_requests_drained)
    assert peak_memory < 500 * MIB, "the requested responses total 768 MiB"
    wait_until(lambda: server.get_metric("http_backlog_bytes") <= 128 * MIB, timeout=30)


def test_slow_reader_does_not_block_other_clients(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings(f'http.buffer = "1MiB"\n{LARGE_RESULT_SETTING}')
    server = serve_http(hostile_plugin_home)
    slow_response = server.start_request("POST", body=build_call_request("hostile_big", bytes=30 * MIB)).response
    assert slow_response.length > 30 * MIB
    other_exchange, received_bytes = server.start_request("POST", body=build_call_request("demo_add", a=1, b=2)), 0
    while not select.select([other_exchange.socket], [], [], 0.02)[0]:
        received_bytes += len(slow_response.read(64 << 10))
    assert other_exchange.read().status == 200 and received_bytes < 25 * MIB


def test_unread_response_is_freed_after_timeout(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings(f'http.idle-timeout = "1s"\n{LARGE_RESULT_SETTING}')
    server = serve_http(hostile_plugin_home)
    assert (
        server.start_request("POST", body=build_call_request("hostile_big", bytes=30 * MIB)).response.length > 30 * MIB
    )
    wait_until(lambda: server.get_metric("http_backlog_bytes") == 0, timeout=30)


def test_sigterm_waits_for_running_calls(hostile_plugin_home: Home) -> None:
    server = serve_http(hostile_plugin_home)
    clients = [server.connect(), server.connect(STATELESS_REVISION), server.connect(sse=True)]
    subscription, idle_connection = clients[1].listen(), open_connection(server)
    calls = [client.start_call("hostile_await_key", key="go") for client in clients]
    wait_until(lambda: server.get_metric("http_requests") == 4)

    server.process.terminate()
    assert clients[1].wait_for_result(subscription)["resultType"] == "complete"
    assert read_until_closed(idle_connection) == b""
    assert server.process.poll() is None
    assert "done" in hostile_plugin_home.run_command("call", "hostile_set", json.dumps({"key": "go"})).text
    assert [client.finish_call(id).text for client, id in zip(clients, calls, strict=True)] == ["done"] * 3
    assert server.process.wait(20) == 0


@pytest.mark.parametrize(
    ("timeout", "signal_count", "reason"), [("1s", 1, "shutdown-timeout"), ("1h", 2, "second signal")]
)
def test_shutdown_ends_on_timeout_or_second_signal(
    hostile_plugin_home: Home, timeout: str, signal_count: int, reason: str
) -> None:
    hostile_plugin_home.write_settings(f'http.shutdown-timeout = "{timeout}"\nplugins.hostile.timeout = "1h"')
    server = serve_http(hostile_plugin_home)
    server.start_request("POST", body=build_call_request("hostile_spin"))
    idle_connection = open_connection(server)
    wait_until(lambda: server.get_metric("http_requests") == 1)
    for _ in range(signal_count):
        server.process.terminate()
        read_until_closed(idle_connection)
    server.exit_status = 1
    assert server.process.wait(20) == 1 and reason in server.log
