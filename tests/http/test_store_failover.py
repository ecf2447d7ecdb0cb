"""The shared store's address moves to a promoted replica, while the connection to the old primary stays open."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from harness import wait_until
from harness.valkey import ValkeyServer


class ValkeyPrimaryProxy(ThreadingTCPServer):
    """Forwards each new connection to the current `primary`, as a DNS name or a load balancer does."""

    daemon_threads = True

    def __init__(self, home, primary):
        super().__init__(("127.0.0.1", 0), TcpForwardingHandler)
        self.primary = primary
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        home.callback(self.server_close)
        home.callback(self.shutdown)


class TcpForwardingHandler(BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.primary.port)) as upstream:
            threading.Thread(target=copy_stream, args=[upstream, self.request], daemon=True).start()
            copy_stream(self.request, upstream)


def copy_stream(source, destination):
    with suppress(OSError):
        while data := source.recv(65536):
            destination.sendall(data)
        destination.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def valkey_primary_proxy(hostile_plugin_home):
    endpoint = ValkeyPrimaryProxy(hostile_plugin_home, ValkeyServer(hostile_plugin_home))
    hostile_plugin_home.write_settings(f'store = "redis://127.0.0.1:{endpoint.server_address[1]}"')
    return endpoint


def demote_valkey_primary(home, old_primary):
    """Returns the new primary, which has all data of `old_primary`."""
    new_primary = ValkeyServer(home)
    new_primary.run_command("REPLICAOF", "127.0.0.1", old_primary.port)
    wait_until(lambda: "master_link_status:up" in new_primary.run_command("INFO", "replication"))
    new_primary.run_command("REPLICAOF", "NO", "ONE")
    old_primary.run_command("REPLICAOF", "127.0.0.1", new_primary.port)
    wait_until(lambda: "master_link_status:up" in old_primary.run_command("INFO", "replication"))
    return new_primary


def test_the_first_write_after_a_failover_is_applied_once(hostile_plugin_home, valkey_primary_proxy):
    client = hostile_plugin_home.serve_stdio()
    assert client.call_tool("hostile_increment", key="n").text == "1"
    valkey_primary_proxy.primary = demote_valkey_primary(hostile_plugin_home, valkey_primary_proxy.primary)
    assert [client.call_tool("hostile_increment", key="n").text for _ in range(2)] == ["2", "3"]


def test_writes_fail_until_the_address_moves_and_then_recover(hostile_plugin_home, valkey_primary_proxy):
    client = hostile_plugin_home.serve_stdio()
    assert client.call_tool("hostile_increment", key="n").text == "1"
    new_primary = demote_valkey_primary(hostile_plugin_home, valkey_primary_proxy.primary)
    assert "`store`" in client.call_tool("hostile_increment", key="n").error
    assert client.call_tool("hostile_get", key="n").text == "1"
    valkey_primary_proxy.primary = new_primary
    assert client.call_tool("hostile_increment", key="n").text == "2"
