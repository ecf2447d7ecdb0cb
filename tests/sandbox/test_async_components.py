"""Components with async exports and WASI 0.3 imports run under the same grants and limits as any other."""

import json
import threading
import time

import pytest

from harness import DEFAULT_TIMEOUT, Client, Home, MockRequest, MockResponse, MockServer, wait_until

HOUR_MS = 3_600_000
ENDLESS_CALLS = {
    "sleeping": ("guest_sleep", {"milliseconds": HOUR_MS}),
    "spinning": ("guest_spin", {"yields": False}),
    "yielding": ("guest_spin", {"yields": True}),
}


def serve_async_component(home: Home, settings: str = "", *mocks: MockServer) -> Client:
    home.add_plugin("async-component", "guest")
    home.write_settings(f"[plugins.guest]\nnet = {json.dumps([mock.host for mock in mocks])}\n{settings}")
    return home.serve_stdio()


def test_async_functions_are_listed_and_callable(home: Home) -> None:
    client = serve_async_component(home)
    echo = client.list_tools()["guest_echo"]
    assert echo["inputSchema"]["properties"] == {"text": {"type": "string"}}
    assert client.call_tool("guest_echo", text="héllo").text == "héllo"
    assert [client.call_tool("guest_count-calls").text for _ in range(3)] == ["1"] * 3


def test_plugin_interface_can_be_exported_as_async(home: Home) -> None:
    home.add_plugin("async-plugin", "guest")
    client = home.serve_stdio()
    assert list(client.list_tools()) == ["guest_echo"]
    result = client.request("tools/call", {"name": "guest_echo", "arguments": {"a": 1}, "_meta": {"progressToken": 7}})
    assert json.loads(result["content"][0]["text"]) == {"a": 1}
    assert client.get_notifications("progress") == [{"progressToken": 7, "progress": 1}]


def test_clocks_and_random_numbers_work(home: Home) -> None:
    client = serve_async_component(home)
    assert int(client.call_tool("guest_sleep", milliseconds=30).text) >= 30
    start_time = int(time.time())
    assert start_time <= int(client.call_tool("guest_get-time").text) <= time.time()
    first, second = (json.loads(client.call_tool("guest_get-random-bytes", length=32).text) for _ in range(2))
    assert len(first) == 32 and first != second


def test_environment_has_only_granted_variables(home: Home) -> None:
    home.env |= {"SOURCE": "granted", "OTHER": "private"}
    client = serve_async_component(home, 'env.NAME = "${SOURCE}"')
    assert json.loads(client.call_tool("guest_get-environment").text) == [["NAME", "granted"]]
    client.close()
    entry = home.run_command("log", "--json").text
    assert "env NAME" in entry and "granted" not in entry


def test_standard_streams_are_not_the_clients(home: Home) -> None:
    client = serve_async_component(home)
    assert client.call_tool("guest_read-stdin").text == ""
    assert client.call_tool("guest_print", stdout="not JSON\n", stderr="", trap=False).text == "ok"
    error = client.call_tool("guest_print", stdout="to stdout\n", stderr="to stderr\n", trap=True).error
    assert "to stdout" in error and "to stderr" in error


@pytest.mark.parametrize("tool", ["listen-unbound", "create-udp-socket", "resolve-localhost"])
def test_sockets_are_denied_with_an_explanation(home: Home, tool: str) -> None:
    error = serve_async_component(home, "", MockServer(home)).call_tool(f"guest_{tool}").error
    assert "AccessDenied" in error and "raw sockets" in error


def test_requests_of_one_call_run_concurrently_up_to_the_limit(home: Home) -> None:
    released = threading.Event()
    home.callback(released.set)

    def respond_when_released(request: MockRequest) -> MockResponse:
        released.wait(DEFAULT_TIMEOUT)
        return MockResponse(request.target.encode())

    mock, paths = MockServer(home, respond_when_released), [f"/{index}" for index in range(20)]
    client = serve_async_component(home, "", mock)
    call = client.start_call("guest_fetch-all", urls=[mock.url + path for path in paths])
    wait_until(lambda: len(mock.requests) >= 8)
    assert client.call_tool("guest_sleep", milliseconds=50).text and len(mock.requests) == 8
    released.set()
    assert json.loads(client.finish_call(call).text) == paths


@pytest.mark.parametrize("kind", ENDLESS_CALLS)
def test_timeout_terminates_call(home: Home, kind: str) -> None:
    client = serve_async_component(home, 'timeout = "1s"')
    assert "timeout" in client.call_tool(*ENDLESS_CALLS[kind]).error
    assert client.call_tool("guest_echo", text="alive").text == "alive"


@pytest.mark.parametrize("kind", ENDLESS_CALLS)
def test_cancellation_stops_the_guest(home: Home, kind: str) -> None:
    client = serve_async_component(home, 'calls = 1\ntimeout = "1h"')
    assert client.call_tool("guest_echo", text="loaded").text == "loaded"
    call = client.start_call(*ENDLESS_CALLS[kind])
    client.request("ping")
    client.cancel(call)
    # The plugin has one call slot, so a result shows that the guest has stopped.
    assert client.call_tool("guest_echo", text="alive").text == "alive"
    assert not client.has_response(call)


def test_memory_limit_applies(home: Home) -> None:
    client = serve_async_component(home, 'memory = "16MiB"')
    assert client.call_tool("guest_allocate", mebibytes=4).text == "ok"
    assert "memory limit of 16" in client.call_tool("guest_allocate", mebibytes=32).error


@pytest.mark.parametrize("kind", ["fields", "streams", "timers"])
def test_handle_limit_applies(home: Home, kind: str) -> None:
    client = serve_async_component(home, "handles = 100")
    assert client.call_tool("guest_open-handles", kind=kind, count=40).text == "ok"
    assert "100 open handles" in client.call_tool("guest_open-handles", kind=kind, count=2000).error


def test_kept_instance_retains_memory_until_it_traps(home: Home) -> None:
    client = serve_async_component(home, 'instance = "kept"\nhandles = 20')
    # The number of calls exceeds the handle limit, so a call that leaks a handle fails this.
    assert [int(client.call_tool("guest_count-calls").text) for _ in range(200)] == list(range(1, 201))
    assert client.call_tool("guest_print", stdout="", stderr="", trap=True).failed
    assert client.call_tool("guest_count-calls").text == "1"


@pytest.mark.parametrize("instance", ["fresh", "kept"])
def test_background_task_does_not_run_outside_a_call(home: Home, instance: str) -> None:
    mock = MockServer(home)
    home.add_plugin("async-component", "other")
    client = serve_async_component(home, f'instance = "{instance}"', mock)
    assert client.call_tool("guest_fetch-in-background", {"url": mock.url, "interval-ms": 100}).text == "ok"
    assert client.call_tool("other_sleep", milliseconds=500).text
    assert len(mock.requests) == 1

    # A kept instance resumes the task during its next call.
    assert client.call_tool("guest_sleep", milliseconds=500).text
    if instance == "kept":
        wait_until(lambda: len(mock.requests) > 1)
    else:
        assert len(mock.requests) == 1
