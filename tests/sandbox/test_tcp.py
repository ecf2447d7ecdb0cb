"""A `tcp` grant allows connections to one host and port, and nothing else. Every address here is a mock's."""

import json
import socketserver
import threading

import pytest

from harness import Client, Home, MockServer, read_audit_log
from sandbox.network_helpers import HttpGuest, each_wasi_version


class EchoServer(socketserver.ThreadingTCPServer):
    """Replies with what it receives, in uppercase. It closes a connection that sends text that starts with `login`."""

    daemon_threads = True

    def __init__(self, home: Home) -> None:
        super().__init__(("127.0.0.1", 0), EchoHandler)
        self.port = self.server_address[1]
        self.connection_count = 0
        self.received = b""
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        home.callback(self.server_close)
        home.callback(self.shutdown)


class EchoHandler(socketserver.BaseRequestHandler):
    server: EchoServer

    def handle(self) -> None:
        self.server.connection_count += 1
        while data := self.request.recv(65536):
            self.server.received += data
            if data.startswith(b"login"):
                return
            self.request.sendall(data.upper())


def serve_with_tcp_grants(home: Home, wasi_version: str, *endpoints: str, settings: str = "") -> Client:
    return HttpGuest(home, wasi_version, settings=f"tcp = {json.dumps(endpoints)}\n{settings}").client


@each_wasi_version
@pytest.mark.parametrize("granted_host", ["127.0.0.1", "localhost"])
def test_grant_covers_one_port(home: Home, wasi_version: str, granted_host: str) -> None:
    granted, other = EchoServer(home), EchoServer(home)
    client = serve_with_tcp_grants(home, wasi_version, f"{granted_host}:{granted.port}")
    for host in ("127.0.0.1", "localhost"):
        assert client.call_tool("guest_tcp", host=host, port=granted.port, text="ping").text == "PING"
    error = client.call_tool("guest_tcp", host=granted_host, port=other.port, text="ping").error
    assert f"toolpen grant guest --tcp {granted_host}:{other.port}" in error
    assert other.connection_count == 0


@each_wasi_version
def test_net_grant_allows_no_connection_and_denial_names_the_command(home: Home, wasi_version: str) -> None:
    server = EchoServer(home)
    endpoint = f"127.0.0.1:{server.port}"
    client = HttpGuest(home, wasi_version, endpoint, "localhost", "*").client
    arguments = {"host": "127.0.0.1", "port": server.port, "text": "ping"}
    assert f"toolpen grant guest --tcp {endpoint}" in client.call_tool("guest_tcp", arguments).error
    assert server.connection_count == 0

    assert "open TCP connections" in home.run_command("grant", "guest", "--tcp", endpoint, "--yes").text
    assert home.run_command("call", "guest_tcp", json.dumps(arguments)).text.strip() == "PING"
    assert "can no longer" in home.run_command("revoke", "guest", "--tcp", endpoint).text
    assert client.call_tool("guest_tcp", arguments).failed
    assert server.connection_count == 1


@each_wasi_version
def test_tcp_grant_allows_no_http_request(home: Home, wasi_version: str) -> None:
    mock = MockServer(home)
    assert "--net" in HttpGuest(home, wasi_version, settings=f'tcp = ["{mock.host}"]').send_request(mock.url).error
    assert mock.connection_count == 0


@each_wasi_version
def test_only_granted_names_are_resolved(home: Home, wasi_version: str) -> None:
    """`ip6-localhost` is in /etc/hosts, so not even a missing check would send a DNS query."""
    port = EchoServer(home).port
    client = serve_with_tcp_grants(home, wasi_version, f"localhost:{port}")
    assert not client.call_tool("guest_lookup", host="LocalHost.").failed
    assert "--tcp ip6-localhost:PORT" in client.call_tool("guest_lookup", host="ip6-localhost").error


@each_wasi_version
def test_denied_lookup_takes_the_port_from_the_settings(home: Home, wasi_version: str) -> None:
    port = EchoServer(home).port
    client = serve_with_tcp_grants(home, wasi_version, settings=f'env.URL = "postgres://u:p@localhost:{port}/db"')
    assert f"--tcp localhost:{port}" in client.call_tool("guest_lookup", host="localhost").error


@each_wasi_version
def test_listening_and_udp_stay_denied(home: Home, wasi_version: str) -> None:
    port = EchoServer(home).port
    client = serve_with_tcp_grants(home, wasi_version, f"127.0.0.1:{port}")
    calls = [("listen", {"port": port}), ("listen", {"port": 0})]
    calls += [("udp", {})] if wasi_version == "0.2" else [("create-udp-socket", {}), ("listen-unbound", {})]
    for tool, arguments in calls:
        assert "No grant allows it" in client.call_tool(f"guest_{tool}", arguments).error, tool


@each_wasi_version
def test_sockets_are_limited(home: Home, wasi_version: str) -> None:
    client = serve_with_tcp_grants(home, wasi_version, f"127.0.0.1:{EchoServer(home).port}", settings="handles = 50")
    assert not client.call_tool("guest_sockets", count=20).failed
    assert "50 open handles" in client.call_tool("guest_sockets", count=60).error
    assert "--tcp HOST:PORT" in serve_with_tcp_grants(home, wasi_version).call_tool("guest_sockets", count=20).error


@each_wasi_version
def test_each_call_that_uses_a_connection_is_audited(home: Home, wasi_version: str) -> None:
    server = EchoServer(home)
    client = serve_with_tcp_grants(home, wasi_version, f"localhost:{server.port}", settings='instance = "kept"')
    for text in ("first", "second"):
        assert client.call_tool("guest_tcp", host="localhost", port=server.port, text=text).text == text.upper()
    client.close()
    assert server.connection_count == 1
    assert [entry["hosts"] for entry in read_audit_log(home)] == [[f"tcp localhost:{server.port}"]] * 2


@each_wasi_version
def test_placeholder_is_not_substituted_over_tcp(home: Home, wasi_version: str) -> None:
    server, mock = EchoServer(home), MockServer(home)
    secret = f'secrets.PASSWORD = {{ value = "s3cret-password", hosts = ["{mock.host}"] }}'
    guest = HttpGuest(home, wasi_version, settings=f'tcp = ["127.0.0.1:{server.port}"]\n{secret}')
    text = f"login {guest.get_environment()['PASSWORD']}"
    error = guest.client.call_tool("guest_tcp", host="127.0.0.1", port=server.port, text=text).error
    assert "toolpen grant guest --env PASSWORD" in error
    assert server.received == text.encode()
