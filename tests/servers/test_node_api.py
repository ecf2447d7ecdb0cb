"""The JavaScript runtime gives the same results as Node for the cases in `node_api/cases`."""

import base64
import hashlib
import json
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest
import trustme

from harness import DEFAULT_TIMEOUT, Home, MockResponse, MockServer

PROJECT_DIRECTORY = Path(__file__).parent / "node_api"
TIME_ZONE = "America/Los_Angeles"
# The host owns the connection and chooses how to frame a body.
HOST_HEADERS = ("connection", "content-length", "transfer-encoding")
LIST_EXPORTS_SCRIPT = """
    const isPublic = (name) => !name.startsWith("_") && !/^(node:)?(test|repl|ffi|constants)/.test(name);
    const entries = require("node:module").builtinModules.filter(isPublic).map((name) => [
        name.replace("node:", ""),
        Object.keys(require(name)).filter((key) => !key.startsWith("_")),
    ]);
    console.log(JSON.stringify(Object.fromEntries(entries)));
"""


class EchoHandler(socketserver.StreamRequestHandler):
    """Echoes one line and closes the connection, or answers a WebSocket handshake with one message."""

    def handle(self):
        line = self.rfile.readline()
        if not line.startswith(b"GET "):
            self.wfile.write(line)
            return
        headers = dict(header.strip().split(b": ") for header in iter(self.rfile.readline, b"\r\n"))
        digest = hashlib.sha1(headers[b"sec-websocket-key"] + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %s\r\n\r\n\x81\x05hello" % base64.b64encode(digest)
        )


def start_echo_server(home, tls=None):
    class EchoServer(socketserver.ThreadingTCPServer):
        daemon_threads = True

        def finish_request(self, request, client_address):
            # The cases reject certificates and disconnect deliberately.
            with suppress(OSError), tls.wrap_socket(request, server_side=True) if tls else request as connection:
                EchoHandler(connection, client_address, self)

    server = EchoServer(("127.0.0.1", 0), EchoHandler)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    home.callback(server.server_close)
    home.callback(server.shutdown)
    return server.server_address[1]


def make_http_handler(home):
    finished_event = threading.Event()
    home.callback(finished_event.set)

    def stream_until_finished():
        yield b"partial"
        finished_event.wait()

    def handle_request(request):
        match request.target.split("?")[0].split("/")[1:]:
            case ["reflect", encoding]:
                return MockResponse(request.body, headers={"Content-Encoding": encoding})
            case ["redirect", status]:
                return MockResponse(status=int(status), headers={"Location": "/echo"})
            case ["status", status]:
                return MockResponse(status=int(status))
            case ["stream"]:
                return MockResponse(iter([b"one \xc3", b"\xa9 two"]))
            case ["partial"]:
                return MockResponse(stream_until_finished())
            case ["truncated"]:
                return MockResponse(headers={"Content-Length": "100"})
            case ["hang"]:
                finished_event.wait()
        headers = {name.lower(): value for name, value in request.headers.items() if name.lower() not in HOST_HEADERS}
        # The host adds this default, which RFC 9110 makes equal to no `Accept` header.
        headers.setdefault("accept", "*/*")
        echo = {"method": request.method, "target": request.target, "headers": headers, "body": request.body.decode()}
        return MockResponse(json.dumps(echo).encode())

    return handle_request


def run_node(home, *args):
    environment = {**home.env, "TZ": TIME_ZONE, "LC_ALL": "en_US", "NODE_EXTRA_CA_CERTS": home.env["SSL_CERT_FILE"]}
    process = subprocess.run(["node", *args], env=environment, capture_output=True, timeout=DEFAULT_TIMEOUT)
    assert process.returncode == 0, process.stderr.decode()
    return json.loads(process.stdout)


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    with Home(tmp_path_factory.mktemp("node-api")) as home:
        yield home


@pytest.fixture(scope="module")
def context(shared_home):
    """Starts the loopback servers, and returns the argument of each case."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost", "127.0.0.1").configure_cert(tls)
    shared_home.env["SSL_CERT_FILE"] = str(shared_home.scratch_directory / "authority.pem")
    authority.cert_pem.write_to_path(shared_home.env["SSL_CERT_FILE"])
    unlistening_socket = shared_home.enter_context(socket.socket())
    unlistening_socket.bind(("127.0.0.1", 0))
    return {
        "url": MockServer(shared_home, make_http_handler(shared_home)).url,
        "secureUrl": MockServer(shared_home, make_http_handler(shared_home), tls).url,
        "tcpPort": start_echo_server(shared_home),
        "tlsPort": start_echo_server(shared_home, tls),
        "closedPort": unlistening_socket.getsockname()[1],
        "ca": authority.cert_pem.bytes().decode(),
        "otherCa": trustme.CA().cert_pem.bytes().decode(),
        "exportsByModule": run_node(shared_home, "--eval", LIST_EXPORTS_SCRIPT),
    }


@pytest.fixture(scope="module")
def client(shared_home, context):
    closed_address = f"127.0.0.1:{context['closedPort']}"
    hosts = [context["url"].split("//")[1], context["secureUrl"].split("//")[1], closed_address]
    addresses = [f"{host}:{context[port]}" for host in ("127.0.0.1", "localhost") for port in ("tcpPort", "tlsPort")]
    grants = [f"--net={host}" for host in hosts] + [f"--tcp={address}" for address in [*addresses, closed_address]]
    arguments = [f"npm:{PROJECT_DIRECTORY}", "--name=api", f"--env=TZ={TIME_ZONE}", "--yes", *grants]
    assert shared_home.run_command("add", *arguments, timeout=10 * DEFAULT_TIMEOUT).text
    return shared_home.serve_stdio()


@pytest.mark.parametrize("group", ["fetch", "files", "http", "intl", "language", "modules", "sockets"])
def test_results_equal_those_of_node(shared_home, context, client, group):
    expected = run_node(shared_home, PROJECT_DIRECTORY / "server.js", group, json.dumps(context))
    assert expected and all("value" in result for result in expected.values()), expected
    assert json.loads(client.call_tool("api_run_group", group=group, context=context).text) == expected


@pytest.mark.parametrize(
    ("feature", "expected_words"),
    [
        ("spawn", ["ENOENT", "subprocess", "git"]),
        ("spawnWithoutErrorListener", ["failed with -2", "subprocess"]),
        ("exec", ["ENOENT", "subprocess", "git"]),
        ("execSync", ["ENOENT", "subprocess", "git"]),
        ("worker", ["ERR_WORKER_INIT_FAILED", "thread"]),
        ("listen", ["EACCES", "listen"]),
        ("webAssembly", ["ERR_FEATURE_UNAVAILABLE_ON_PLATFORM", "WebAssembly.compile"]),
        ("addon", ["ERR_DLOPEN_FAILED", "addon.node"]),
        ("http2", ["http2.connect"]),
        ("dnsRecord", ["ENOTIMP", "dns.resolveSrv"]),
        ("resourceUsage", ["process.resourceUsage"]),
        ("locale", ["Intl.NumberFormat", "yo"]),
    ],
)
def test_failing_call_names_the_unsupported_feature(client, feature, expected_words):
    error = client.call_tool("api_use_feature", feature=feature).error
    assert [word for word in expected_words if word not in error] == [], error
