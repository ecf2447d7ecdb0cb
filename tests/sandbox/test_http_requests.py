"""Outgoing requests have the same grants, limits and timeouts in WASI 0.2 and 0.3. Every address here is a mock's."""

import itertools
import socket
import threading
from collections.abc import Iterator

import pytest

from harness import DEFAULT_TIMEOUT, Home, MockResponse, MockServer
from sandbox.network_helpers import HttpGuest, each_wasi_version

pytestmark = each_wasi_version

HOUR_MS = 3_600_000


@pytest.fixture
def test_ended(home: Home) -> threading.Event:
    event = threading.Event()
    home.callback(event.set)
    return event


def test_granted_host_receives_request_and_added_header(home: Home, wasi_version: str) -> None:
    mock, other = MockServer(home, lambda _: MockResponse(b"created", 201, {"X-Answer": "yes"})), MockServer(home)
    guest = HttpGuest(home, wasi_version, mock, other, settings=f'headers."{mock.host}".X-Api-Key = "s3cret-token"')

    response = guest.fetch(f"{mock.url}/a?b=1", headers={"x-question": "why"}, body_size=100_000)
    assert (response.status, response.headers["x-answer"], response.body) == (201, "yes", "created")
    (request,) = mock.requests
    assert (request.method, request.target, request.body) == ("POST", "/a?b=1", b"x" * 100_000)
    assert (request.headers["X-Question"], request.headers["X-Api-Key"]) == ("why", "s3cret-token")
    assert guest.fetch(other.url).body == "hello"
    assert "X-Api-Key" not in other.requests[0].headers


@pytest.mark.parametrize("hosts", [[], ["*"]], ids=["no grant", "wildcard"])
def test_denied_host_is_not_contacted(home: Home, wasi_version: str, hosts: list[str]) -> None:
    mock = MockServer(home)
    error = HttpGuest(home, wasi_version, *hosts).send_request(mock.url).error
    assert f"toolpen grant guest --net {mock.host}" in error
    assert mock.connection_count == 0


def test_audit_log_lists_reached_hosts_only(home: Home, wasi_version: str) -> None:
    granted, denied = MockServer(home), MockServer(home)
    guest = HttpGuest(home, wasi_version, granted)
    guest.fetch(f"{granted.url}/private-path")
    assert guest.send_request(denied.url).failed
    guest.client.close()

    first_entry, second_entry = home.run_command("log", "--json").text.splitlines()
    assert f'"hosts":["{granted.host}"]' in first_entry and "private-path" not in first_entry
    assert denied.host in second_entry and f'"hosts":["{denied.host}"]' not in second_entry


def test_body_size_limits_requests_and_responses(home: Home, wasi_version: str) -> None:
    mock = MockServer(home, lambda _: MockResponse(itertools.repeat(b"x" * 1000)))
    guest = HttpGuest(home, wasi_version, mock, settings='body-size = "10KiB"')
    assert "body-size" in guest.send_request(mock.url, body_size=100_000).error
    assert mock.requests == []
    assert "body-size" in guest.send_request(mock.url).error


def test_body_written_bytewise_costs_about_its_size(home: Home, wasi_version: str) -> None:
    mock, body_size = MockServer(home), 150_000
    guest = HttpGuest(home, wasi_version, mock, settings='memory = "16MiB"\ntimeout = "10m"')
    guest.fetch(mock.url, body_size=body_size)
    baseline_mib = guest.client.get_peak_memory_mib()

    guest.fetch(mock.url, body_size=body_size, write_size=1)
    assert mock.requests[1].body == b"x" * body_size
    # An allocation for each write would take about 9 MiB.
    assert guest.client.get_peak_memory_mib() - baseline_mib < 4


def test_connect_timeout_applies_to_a_stalled_handshake(home: Home, wasi_version: str) -> None:
    listener = home.enter_context(socket.create_server(("127.0.0.1", 0)))
    host = f"127.0.0.1:{listener.getsockname()[1]}"
    guest = HttpGuest(home, wasi_version, host)
    # The first-byte timeout is shorter, but it starts only once there is a connection.
    error = guest.send_request(f"https://{host}/", connect_timeout_ms=300, first_byte_timeout_ms=50).error
    assert "ConnectionTimeout" in error


def test_first_byte_timeout_applies_to_a_silent_server(
    home: Home, wasi_version: str, test_ended: threading.Event
) -> None:
    mock = MockServer(home, lambda _: MockResponse(status=200 if test_ended.wait(DEFAULT_TIMEOUT) else 500))
    guest = HttpGuest(home, wasi_version, mock)
    error = guest.send_request(mock.url, connect_timeout_ms=HOUR_MS, first_byte_timeout_ms=100).error
    assert "HttpResponseTimeout" in error


@pytest.mark.parametrize("has_token", [False, True])
def test_between_bytes_timeout_applies_to_a_stalled_body(
    home: Home, wasi_version: str, has_token: bool, test_ended: threading.Event
) -> None:
    def generate_stalled_body() -> Iterator[bytes]:
        yield b"start"
        test_ended.wait(DEFAULT_TIMEOUT)

    mock = MockServer(home, lambda _: MockResponse(generate_stalled_body()))
    settings = f'headers."{mock.host}".X-Api-Key = "s3cret-token"' if has_token else ""
    guest = HttpGuest(home, wasi_version, mock, settings=settings)
    assert "ConnectionReadTimeout" in guest.send_request(mock.url, between_bytes_timeout_ms=100).error


def test_timeouts_that_do_not_elapse_have_no_effect(home: Home, wasi_version: str) -> None:
    mock = MockServer(home, lambda _: MockResponse([b"one ", b"two"]))
    timeouts = {f"{name}_timeout_ms": HOUR_MS for name in ("connect", "first_byte", "between_bytes")}
    assert HttpGuest(home, wasi_version, mock).fetch(mock.url, **timeouts).body == "one two"
