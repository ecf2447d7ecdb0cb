"""The Python runtime runs the scripts from the SDKs' introductions, and the cases in `python_runtime`."""

import gzip
import json
import socket
import socketserver
import sqlite3
import ssl
import threading
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme

from harness import DEFAULT_TIMEOUT, Home, MockResponse, MockServer
from harness.package_registries import ADD_TIMEOUT, add_server

PROJECT_DIRECTORY = Path(__file__).parent / "python_runtime"
HTTP_CLIENTS = ["urllib", "urllib3", "requests", "httpx", "async-httpx", "async-httpx2", "aiohttp"]
INTRODUCTION_SCRIPT = """{import_statement}

mcp = {server_class}("Demo")

@mcp.tool()
def add(a: int, b: int) -> int:
    return a + b

@mcp.resource("greeting://{{name}}")
def get_greeting(name: str) -> str:
    return f"Hello, {{name}}!"

if __name__ == "__main__":
    mcp.run()
"""

pytestmark = pytest.mark.timeout(ADD_TIMEOUT)


@pytest.mark.parametrize(
    "import_statement",
    [
        "from mcp.server.fastmcp import FastMCP",
        "from mcp.server.mcpserver import MCPServer",
        "from fastmcp import FastMCP",
    ],
    ids=["mcp-1", "mcp-2", "fastmcp"],
)
def test_introduction_script_runs_unchanged(home, import_statement):
    script = INTRODUCTION_SCRIPT.format(import_statement=import_statement, server_class=import_statement.split()[-1])
    assert add_server(home, f"pypi:{home.make_directory('demo', {'server.py': script})}/server.py").text
    client = home.serve_stdio()
    assert client.call_tool("mock_add", a=2, b=3).text == "5"
    (template,) = (entry["uriTemplate"] for entry in client.list_resource_templates().values())
    assert "Hello, Ada!" in json.dumps(client.read_resource(template.replace("{name}", "Ada")))


def start_echo_server(home, tls=None):
    class EchoServer(socketserver.ThreadingTCPServer):
        daemon_threads = True

        def finish_request(self, request, client_address):
            # One case rejects the certificate.
            with suppress(OSError), tls.wrap_socket(request, server_side=True) if tls else request as connection:
                connection.sendall(connection.makefile("rb").readline())

    server = EchoServer(("127.0.0.1", 0), None)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    home.callback(server.server_close)
    home.callback(server.shutdown)
    return server.server_address[1]


def create_http_handler(home):
    events, barrier = defaultdict(threading.Event), threading.Barrier(3)
    home.callback(events["finished"].set)

    def stream_lines(event):
        yield b"first\n"
        assert event.wait(DEFAULT_TIMEOUT)
        yield b"second\n"

    def handle_request(request):
        match request.target.split("?")[0].split("/")[1:]:
            case ["reflect"]:
                return MockResponse(request.body)
            case ["redirect"]:
                return MockResponse(b"", 302, {"Location": "/echo"})
            case ["gzip"]:
                return MockResponse(gzip.compress(b"compressed\n"), headers={"Content-Encoding": "gzip"})
            case ["missing"]:
                return MockResponse(b"", 404)
            case ["stream", name]:
                return MockResponse(stream_lines(events[name]))
            case ["acknowledge", name]:
                events[name].set()
            case ["barrier"]:
                barrier.wait(DEFAULT_TIMEOUT)
            case ["hang"]:
                events["finished"].wait()
        return MockResponse(json.dumps([request.method, request.target, request.body.decode()]).encode() + b"\n")

    return handle_request


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    with Home(tmp_path_factory.mktemp("python-runtime")) as home:
        yield home


@pytest.fixture(scope="module")
def mocks(shared_home):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost", "127.0.0.1").configure_cert(tls)
    unlistening_socket = shared_home.enter_context(socket.socket())
    unlistening_socket.bind(("127.0.0.1", 0))
    return SimpleNamespace(
        http=MockServer(shared_home, create_http_handler(shared_home)),
        https=MockServer(shared_home, create_http_handler(shared_home), tls),
        closed_host=f"127.0.0.1:{unlistening_socket.getsockname()[1]}",
        echo_ports=[start_echo_server(shared_home), start_echo_server(shared_home, tls)],
        authority_pem=authority.cert_pem.bytes().decode(),
        directory=shared_home.make_directory("data"),
    )


@pytest.fixture(scope="module")
def client(shared_home, mocks):
    options = [f"--net={host}" for host in (mocks.http.host, mocks.https.host, mocks.closed_host)]
    options += [f"--tcp={host}:{port}" for host in ("127.0.0.1", "localhost") for port in mocks.echo_ports]
    options += ["--env=TZ=America/Los_Angeles", "--env=GREETING=hello", "--files=write", f"--folder={mocks.directory}"]
    assert add_server(shared_home, f"pypi:{PROJECT_DIRECTORY}", *options, "--", "--flag", "a b").text
    # `add` needs the system's roots for the package index.
    shared_home.env["SSL_CERT_FILE"] = str(shared_home.scratch_directory / "authority.pem")
    Path(shared_home.env["SSL_CERT_FILE"]).write_text(mocks.authority_pem)
    return shared_home.serve_stdio()


def run_case(client, name, *arguments):
    return client.call_tool("mock_run_case", name=name, arguments=list(arguments))


@pytest.mark.parametrize(
    "name",
    [
        "check_thread_pools",
        "check_calls_from_threads_to_the_loop",
        "check_lock_excludes_blocked_jobs",
        "check_threads",
        "check_long_lived_worker",
        "check_text_libraries",
        "check_deep_recursion",
        "check_images",
        "check_local_time",
        "check_files",
        "check_platform_probes",
    ],
)
def test_case_passes(client, name):
    assert run_case(client, name).text == "null"


def test_cryptography_works(client, mocks):
    assert run_case(client, "check_cryptography", mocks.authority_pem).text == "null"


@pytest.mark.parametrize("library", HTTP_CLIENTS)
def test_http_library_sends_requests_and_raises_its_own_errors(client, mocks, library):
    urls = [mocks.http.url, mocks.https.url, f"http://{mocks.closed_host}"]
    assert run_case(client, "check_http_client", library, *urls).text == "null"


@pytest.mark.parametrize("library", HTTP_CLIENTS)
def test_http_library_streams_a_response(client, mocks, library):
    assert run_case(client, "check_streaming", library, mocks.http.url).text == "null"


@pytest.mark.parametrize("library", HTTP_CLIENTS)
def test_http_requests_overlap_within_a_call_and_across_calls(client, mocks, library):
    arguments = [{"name": "wait_at_barrier", "arguments": [library, mocks.http.url, count]} for count in (2, 1)]
    call_ids = [client.start_call("mock_run_case", call_arguments) for call_arguments in arguments]
    assert [client.finish_call(call_id).text for call_id in call_ids] == ["[200, 200]", "[200]"]


def test_http_session_is_reused(client, mocks):
    assert run_case(client, "check_connection_reuse_and_chunked_upload", mocks.http.url).text == "null"


def test_sockets_and_tls_work_under_tcp_grants(client, mocks):
    other_authority_pem = trustme.CA().cert_pem.bytes().decode()
    assert run_case(client, "check_sockets", *mocks.echo_ports, mocks.authority_pem, other_authority_pem).text == "null"


def test_host_without_a_grant_is_not_contacted(shared_home, client):
    mock = MockServer(shared_home)
    assert f"--net {mock.host}" in run_case(client, "get_status", mock.url).error
    assert f"--tcp localhost:{mock.port}" in run_case(client, "connect_socket", mock.port).error
    assert mock.connection_count == 0


def test_sqlite_shares_a_database_and_its_locks_with_other_programs(client, mocks):
    path = mocks.directory / "notes.db"
    assert run_case(client, "insert_row", str(path)).text == "1"
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT text FROM notes").fetchall() == [("é",)]
        connection.execute("INSERT INTO notes VALUES ('uncommitted')")
        assert "database is locked" in run_case(client, "insert_row", str(path)).error
        connection.commit()
    assert run_case(client, "insert_row", str(path)).text == "3"


def test_process_state_is_not_that_of_the_snapshot(shared_home, client):
    expected = [["--flag", "a b"], "hello", "/toolpen/home", "/toolpen/home", "/toolpen/tmp"]
    assert json.loads(run_case(client, "describe_process").text) == expected
    first, second = (json.loads(run_case(shared_home.serve_stdio(), "get_random_values").text) for _ in range(2))
    assert set(first).isdisjoint(second)


@pytest.mark.parametrize(
    ("feature", "expected_name"),
    [
        ("subprocess", "git"),
        ("async-subprocess", "git"),
        ("system", "git"),
        ("multiprocessing", "multiprocessing.Process"),
        ("ctypes", "ctypes.CDLL"),
        ("bz2", "bz2.compress"),
        ("watchfiles", "watchfiles.watch"),
        ("listen", "127.0.0.1:8000"),
    ],
)
def test_failing_call_names_the_unsupported_feature(client, feature, expected_name):
    error = run_case(client, "use_unsupported_feature", feature).error
    assert "something went wrong" in error and f"`{expected_name}`" in error


def test_deadlock_is_an_error(client):
    assert "nothing can end" in run_case(client, "wait_forever").error
