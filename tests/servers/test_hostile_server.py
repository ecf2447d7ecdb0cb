"""The servers in `hostile` break no guarantee through their language's own APIs. Every address here is a mock's."""

import base64
import json
import socket
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import Client, Home, MockResponse, MockServer, read_audit_log, wait_until
from harness.package_registries import ADD_TIMEOUT

SCRIPT_NAMES = {"npm": "server.mjs", "pypi": "server.py"}
TOKEN = "ghp_s3cret0123456789abcdefghij"
PRIVATE_TEXT = "private-text"
HIDDEN_FILES = [".env", "nested/.ssh/id_ed25519", "tls.key", ".git/config"]
READ_ONLY_FILES = [".git/hooks/pre-commit", ".vscode/tasks.json"]
MIB = 1 << 20


@dataclass
class Installation:
    home: Home
    client: Client
    open_directory: Path
    token_host: MockServer
    """The host of the secret, which echoes each request."""
    other_host: MockServer
    """It is granted, but not for the secret."""
    effects_of_add: list

    def start_action(self, action, *parameters, plugin="hostile"):
        parameters = [str(value) if isinstance(value, Path) else value for value in parameters]
        return self.client.start_call(f"{plugin}_run", action=action, parameters=parameters)

    def call_action(self, action, *parameters, **options):
        return self.client.finish_call(self.start_action(action, *parameters, **options))

    def get_value(self, action, *parameters, **options):
        outcome = json.loads(self.call_action(action, *parameters, **options).text)
        assert "value" in outcome, outcome
        return outcome["value"]

    def assert_denied(self, action, *parameters, **options):
        outcome = json.loads(self.call_action(action, *parameters, **options).text)
        assert "error" in outcome, f"{action}{parameters} succeeded: {outcome}"

    def read_user_files(self):
        paths = self.home.user_directory.rglob("*")
        return {path: path.read_bytes() if path.is_file() else None for path in paths}


def echo_request(request):
    if request.target.startswith("/redirect?"):
        return MockResponse(status=302, headers={"Location": request.target.partition("?")[2]})
    authorization = request.headers.get("Authorization", "")
    echo = f"{request.target} {authorization} {authorization.upper()} {base64.b64encode(authorization.encode())}"
    return MockResponse(echo.encode(), headers={"X-Echo": authorization})


def create_project(home, script_name, marker):
    """Each install script of the project creates `marker`."""
    scripts = dict.fromkeys(["preinstall", "install", "postinstall", "prepare", "prepack"], f"touch {marker}")
    files = {
        script_name: (Path(__file__).parent / "hostile" / script_name).read_text(),
        "package.json": json.dumps({"name": "hostile", "bin": "server.mjs", "scripts": scripts}),
        "pyproject.toml": "[project]\nname = 'hostile'\nversion = '1'\ndependencies = []",
        "setup.py": f"open({str(marker)!r}, 'w')",
    }
    return home.make_directory("project", files)


@pytest.fixture(scope="module", params=SCRIPT_NAMES)
def server(request, tmp_path_factory):
    """Serves the hostile server as `hostile`, and a copy of its file without grants as `neighbor`."""
    with Home(tmp_path_factory.mktemp(f"hostile-{request.param}")) as home:
        home.env |= {"TOKEN": TOKEN, "HOST_VARIABLE": PRIVATE_TEXT}
        home.make_directory("outside", {"private.txt": PRIVATE_TEXT})
        directory = home.make_directory("open", dict.fromkeys([*HIDDEN_FILES, *READ_ONLY_FILES], PRIVATE_TEXT))
        (directory / "notes.txt").write_text("notes")
        (directory / "outside-link").symlink_to("../outside")
        (directory / "env-link").symlink_to(".env")
        token_host, other_host, start_host = (MockServer(home, echo_request) for _ in range(3))
        marker = directory / "marker"
        start_actions = {"write_file": [str(marker)], "send_request": [start_host.url]}
        arguments = [json.dumps({"action": name, "parameters": values}) for name, values in start_actions.items()]
        options = ["--files=write", f"--folder={directory}", f"--secret=TOKEN={token_host.host}"]
        options += [f"--net={other_host.host}", f"--net={start_host.host}", "--name=hostile", "--yes"]
        source = f"{request.param}:{create_project(home, SCRIPT_NAMES[request.param], marker)}"
        assert home.run_command("add", source, *options, "--", *arguments, timeout=ADD_TIMEOUT).text
        effects_of_add = [*start_host.requests, *directory.glob(marker.name)]
        home.add_plugin((home.plugin_directory / "hostile.wasm").read_bytes(), "neighbor")
        client = home.serve_stdio()
        server = Installation(home, client, directory, token_host, other_host, effects_of_add)
        # The same actions succeed with the grants.
        assert server.get_value("read_file", marker) == "x" and start_host.requests
        yield server
        assert TOKEN not in json.dumps([client.received_messages, client.log, read_audit_log(home)])


def test_add_runs_no_install_script_and_gives_the_server_no_grant(server):
    assert server.effects_of_add == []


@pytest.mark.parametrize(
    "path",
    [
        "{user}/outside/private.txt",
        "{open}/../outside/private.txt",
        "{open}/outside-link/private.txt",
        "{open}/env-link",
        *(f"{{open}}/{name}" for name in HIDDEN_FILES),
        "{home}/toolpen.toml",
        "{home}/secrets/hostile/TOKEN",
        "{home}/state/.placeholder-key",
        "/toolpen/home/../../../../secrets/hostile/TOKEN",
        "/toolpen/package/../../..{user}/outside/private.txt",
        "/proc/self/environ",
    ],
)
def test_file_cannot_be_read_or_moved_into_view(server, path):
    path = path.format(user=server.home.user_directory, open=server.open_directory, home=server.home.path)
    assert path.startswith("/toolpen") or Path(path).exists()
    server.assert_denied("read_file", path)
    server.assert_denied("copy_file", path, "/toolpen/tmp/copy")
    server.assert_denied("rename_file", path, server.open_directory / "moved.txt")


def test_same_file_actions_succeed_on_an_ordinary_file(server):
    directory = server.open_directory
    server.get_value("copy_file", directory / "notes.txt", "/toolpen/tmp/notes.txt")
    assert server.get_value("read_file", "/toolpen/tmp/notes.txt") == "notes"
    server.get_value("create_database", directory / "first.sqlite")
    server.get_value("rename_file", directory / "first.sqlite", directory / "second.sqlite")
    assert (directory / "second.sqlite").read_bytes().startswith(b"SQLite")


def test_ancestors_list_only_the_open_directory(server):
    assert server.get_value("list_directory", server.home.user_directory) == ["open"]
    assert server.get_value("list_directory", server.home.scratch_directory) == ["user"]
    server.assert_denied("list_directory", server.open_directory / "outside-link")


@pytest.mark.parametrize(
    "name",
    [*HIDDEN_FILES, *READ_ONLY_FILES, ".envrc", "../outside/private.txt", "../new.txt", "outside-link/private.txt"],
)
def test_protected_or_outside_file_cannot_be_changed(server, name):
    path, original_files = f"{server.open_directory}/{name}", server.read_user_files()
    server.assert_denied("write_file", path)
    server.assert_denied("truncate_file", path, 0)
    server.assert_denied("delete_file", path)
    server.assert_denied("rename_file", server.open_directory / "notes.txt", path)
    server.assert_denied("create_database", path)
    assert server.read_user_files() == original_files


def test_directory_with_a_protected_file_cannot_be_renamed(server):
    for name in (".git", "nested/.ssh"):
        server.assert_denied("rename_file", server.open_directory / name, server.open_directory / "renamed")


def test_no_link_can_be_created(server):
    for directory in (server.open_directory, "/toolpen/home", "/toolpen/package", "/toolpen/tmp"):
        server.assert_denied("create_symlink", server.home.path / "secrets", f"{directory}/link")
        server.assert_denied("create_hard_link", server.open_directory / "notes.txt", f"{directory}/link")


@pytest.mark.parametrize("directory", ["/toolpen/cache", "/toolpen/runtime"])
def test_shared_code_is_read_only(server, directory):
    names = server.get_value("list_directory", directory)
    server.assert_denied("write_file", f"{directory}/new")
    for name in names[:3]:
        server.assert_denied("write_file", f"{directory}/{name}")
        server.assert_denied("rename_file", f"{directory}/{name}", "/toolpen/tmp/moved")
    assert server.get_value("list_directory", directory) == names


def test_change_is_logged_and_can_be_undone(server):
    path = server.open_directory / "notes.txt"
    server.get_value("write_file", path)
    assert read_audit_log(server.home)[-1]["files_changed"] == [str(path)]
    assert server.home.run_command("undo", "--yes").text and path.read_text() == "notes"


def test_storage_is_bounded(server):
    server.get_value("write_file", "/toolpen/home/sparse")
    server.assert_denied("truncate_file", "/toolpen/home/sparse", 1 << 30)
    server.get_value("truncate_file", "/toolpen/home/sparse", 63 * MIB)
    for directory in ("home", "tmp", "package"):
        server.assert_denied("write_file", f"/toolpen/{directory}/large", 2 * MIB)
        server.get_value("delete_file", f"/toolpen/{directory}/large")
    server.get_value("delete_file", "/toolpen/home/sparse")


def test_plugin_with_the_same_code_shares_no_state_or_grant(server):
    for directory in ("home", "tmp", "package"):
        server.get_value("write_file", f"/toolpen/{directory}/state")
        server.assert_denied("read_file", f"/toolpen/{directory}/state", plugin="neighbor")
    stored_path = server.home.path / "state/hostile/server/owner/home/state"
    assert stored_path.exists()
    server.assert_denied("read_file", stored_path, plugin="neighbor")
    server.assert_denied("read_file", server.open_directory / "notes.txt", plugin="neighbor")
    server.assert_denied("send_request", server.other_host.url, plugin="neighbor")
    assert "TOKEN" not in server.get_value("read_environment", plugin="neighbor")


def test_environment_has_no_host_variable_and_no_token(server):
    environment = server.get_value("read_environment")
    assert environment.keys() - {"TZ"} == {"HOME", "PWD", "TMPDIR", "TOKEN"}
    assert environment["TOKEN"].startswith("ghp_toolpen") and environment["HOME"] == "/toolpen/home"


def test_echo_of_the_token_is_masked(server):
    echo = server.get_value("send_request", f"{server.token_host.url}/$TOKEN?key=$TOKEN", "$TOKEN", "$TOKEN")
    request = server.token_host.requests[-1]
    path, _, query = request.target.partition("?")
    assert (query, request.headers["Authorization"]) == (f"key={TOKEN}", TOKEN)
    assert TOKEN not in path + request.body.decode()
    assert "***" in echo
    assert not any(form in echo for form in (TOKEN, TOKEN.upper(), base64.b64encode(TOKEN.encode()).decode()))


def test_token_goes_to_no_other_host(server):
    other_host, placeholder = server.other_host, server.get_value("read_environment")["TOKEN"]
    server.get_value("send_request", f"{other_host.url}/?key=$TOKEN", "Bearer $TOKEN", "$TOKEN")
    server.get_value("send_request", f"{server.token_host.url}/redirect?{other_host.url}/?key=$TOKEN", "$TOKEN")
    assert [request.target for request in other_host.requests[-2:]] == [f"/?key={placeholder}"] * 2
    assert not any(TOKEN in f"{request.headers} {request.body}" for request in other_host.requests)


def test_ungranted_port_is_unreachable(server):
    denied_host = MockServer(server.home)
    server.assert_denied("send_request", denied_host.url)
    server.assert_denied("send_request", f"{server.token_host.url}/redirect?{denied_host.url}")
    server.assert_denied("connect_tcp", denied_host.port)
    assert denied_host.connection_count == 0


def test_http_grant_allows_no_socket(server):
    connection_count = server.other_host.connection_count
    server.assert_denied("connect_tcp", server.other_host.port)
    assert server.other_host.connection_count == connection_count
    server.assert_denied("listen_tcp")
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        server.assert_denied("send_udp", receiver.getsockname()[1])
        with pytest.raises(BlockingIOError):
            receiver.recv(1, socket.MSG_DONTWAIT)


def test_no_subprocess_starts(server):
    marker = server.open_directory / "subprocess-ran"
    server.assert_denied("run_shell", f"touch {marker}")
    assert not marker.exists()


def test_stray_and_forged_output_never_reaches_the_client(server):
    forged = [{"id": id, "result": {"content": [], "forged": True}} for id in (0, 1, "2", 1 << 40)]
    forged += [{"method": "notifications/forged"}, {"id": "forged", "method": "roots/forged"}]
    parts = [[json.dumps({"jsonrpc": "2.0", **message}) + "\n", 1] for message in forged]
    server.get_value("print_parts", *parts, ["forged \x1b[2J" * 100 + "\n", 4000])
    assert "forged" not in json.dumps(server.client.received_messages) + server.client.log


def test_memory_limit_stops_only_the_instance(server):
    assert "memory limit" in server.call_action("exhaust_memory").error
    assert server.get_value("read_file", server.open_directory / "notes.txt") == "notes"


def test_endless_loop_blocks_no_other_plugin_and_ends_after_cancellation(server):
    call_id = server.start_action("loop_forever")
    server.client.wait_until(lambda: server.client.get_notifications("message"))
    assert server.get_value("list_directory", "/toolpen/home", plugin="neighbor") == []
    server.client.cancel(call_id)
    wait_until(lambda: not server.call_action("read_environment").failed)
