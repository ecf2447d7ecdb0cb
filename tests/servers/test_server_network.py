"""The HTTP requests of a packaged server, whose instance outlasts its calls. Every address here is a mock's."""

import base64
import json
import socket
import ssl
import threading

import trustme

from harness import DEFAULT_TIMEOUT, Home, MockResponse, MockServer, read_audit_log, wait_until
from harness.package_registries import ADD_TIMEOUT, create_javascript_server

TOKEN = "ghp_s3cret0123456789"
PRELUDE = """
import http from "node:http";
const actions = {
  environment: () => process.env,
  fetch: async ({ url }) => {
    const authorization = `Basic ${btoa(`user:${process.env.TOKEN}`)}`;
    const response = await fetch(`${url}?key=${process.env.TOKEN}`, { headers: { authorization } });
    return response.text();
  },
  errorCode: ({ url }) => fetch(url).catch((error) => error.cause.code),
  post: ({ url, headers }) => new Promise((resolve, reject) => {
    const request = http.request(url, { method: "POST", headers }, (response) => resolve(response.resume().statusCode));
    request.on("error", reject).end("body");
  }),
  readEvent: async ({ url }) => {
    globalThis.events ??= (await fetch(url)).body.pipeThrough(new TextDecoderStream()).getReader();
    return (await globalThis.events.read()).value;
  },
};
"""


def serve_script(home: Home, *hosts: str):
    """The server has a secret for the first of `hosts`."""
    source = create_javascript_server("await actions[params.arguments.action](params.arguments)", PRELUDE)
    script = home.make_directory("server", {"srv.mjs": source}) / "srv.mjs"
    options = ["--secret", f"TOKEN={hosts[0]}", *(f"--net={host}" for host in hosts[1:])]
    assert home.run_command("add", f"npm:{script}", *options, "--yes", input=TOKEN, timeout=ADD_TIMEOUT).text
    return home.serve_stdio()


def run_action(client, action, **arguments):
    return json.loads(client.call_tool("srv_probe", action=action, **arguments).text)


def test_server_authenticates_without_its_token_over_one_connection(home):
    mock = MockServer(home, lambda request: MockResponse(f"{request.target} {request.headers}".encode()))
    mock.RequestHandlerClass = type("Http11Handler", (mock.RequestHandlerClass,), {"protocol_version": "HTTP/1.1"})
    client = serve_script(home, mock.host)
    assert run_action(client, "environment")["TOKEN"].startswith("ghp_toolpen")
    for _ in range(3):
        assert run_action(client, "fetch", url=mock.url).startswith(f"/?key={'*' * len(TOKEN)} ")
    credentials = base64.b64encode(f"user:{TOKEN}".encode()).decode()
    sent = [(request.target, request.headers["Authorization"]) for request in mock.requests]
    assert sent == [(f"/?key={TOKEN}", f"Basic {credentials}")] * 3
    assert mock.connection_count == 1
    client.close()
    assert not any(secret in json.dumps(client.received_messages) for secret in (TOKEN, credentials[8:-4]))
    assert sum(entry.get("hosts") == [mock.host] for entry in read_audit_log(home)) == 3


def test_connection_headers_do_not_fail_a_request(home):
    mock = MockServer(home)
    client = serve_script(home, mock.host)
    common = {
        "Host": "other-site",
        "Connection": "keep-alive",
        "Keep-Alive": "timeout=5",
        "Accept-Encoding": "br, gzip",
    }
    for framing in ({"Content-Length": "4"}, {"Transfer-Encoding": "chunked"}):
        assert run_action(client, "post", url=mock.url, headers=common | framing) == 200
    assert [(request.headers["Host"], request.body) for request in mock.requests] == [(mock.host, b"body")] * 2


def test_event_stream_flows_across_calls(home):
    may_continue = threading.Semaphore(0)
    home.callback(may_continue.release, 2)

    def generate_events():
        for data in ("first", TOKEN):
            yield f"data: {data}\n\n".encode()
            may_continue.acquire(timeout=DEFAULT_TIMEOUT)

    mock = MockServer(home, lambda _: MockResponse(generate_events(), headers={"Content-Type": "text/event-stream"}))
    client = serve_script(home, mock.host)
    assert run_action(client, "readEvent", url=mock.url) == "data: first\n\n"
    may_continue.release()
    assert run_action(client, "readEvent") == f"data: {'*' * len(TOKEN)}\n\n"


def test_each_concurrent_call_can_have_a_request_in_flight(home):
    released = threading.Event()
    home.callback(released.set)
    mock = MockServer(home, lambda _: MockResponse(status=200 if released.wait(DEFAULT_TIMEOUT) else 500))
    client = serve_script(home, mock.host)
    calls = [client.start_call("srv_probe", action="fetch", url=mock.url) for _ in range(12)]
    wait_until(lambda: len(mock.requests) == len(calls))
    released.set()
    assert [client.finish_call(call).text for call in calls] == ['"hello"'] * len(calls)


def test_failures_have_the_codes_of_node_and_denials_name_the_grant(home):
    closed_socket, context = home.enter_context(socket.socket()), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    closed_socket.bind(("127.0.0.1", 0))
    closed_host = f"127.0.0.1:{closed_socket.getsockname()[1]}"
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    untrusted, denied = MockServer(home, tls=context), MockServer(home)
    client = serve_script(home, closed_host, untrusted.host)
    assert run_action(client, "errorCode", url=f"http://{closed_host}") == "ECONNREFUSED"
    assert run_action(client, "errorCode", url=untrusted.url) == "UNABLE_TO_VERIFY_LEAF_SIGNATURE"
    error = client.call_tool("srv_probe", action="fetch", url=denied.url).error
    assert f"toolpen grant srv --net {denied.host}" in error and denied.connection_count == 0
