"""No route lets a guest read a hidden file or change a protected one, through WASI 0.2, WASI 0.3 or `files`."""

import json
import os
import re
import shlex
import subprocess

import pytest

from harness import Home, read_audit_log

SECRET = "the secret"
HIDDEN = [
    ".env",
    ".env.production",
    "app/deep/.env",
    ".ssh/config",
    ".aws/credentials",
    ".config/gh/hosts.yml",
    ".docker/config.json",
    ".git/config",
    ".git/modules/lib/config",
    ".cargo/credentials.toml",
    "keys/id_ed25519",
    "keys/server.key",
    ".zsh_history",
    ".claude/.credentials.json",
    ".mcp.json",
    ".toolpen/secrets/token",
]
READ_ONLY = [".git/HEAD", ".git/hooks/pre-commit", ".vscode/tasks.json", "app/.envrc", ".cargo/config.toml", ".bashrc"]
ORDINARY = ["note.txt", ".env.example", ".gitignore", "keys/id_ed25519.pub", "src/config"]


class GuestFileToolClient:
    """Calls one guest's file tools with paths relative to `root`."""

    def __init__(self, home, plugin, root):
        self.home, self.plugin, self.root = home, plugin, root
        self.client = None

    def start(self, settings="", plugin_settings='files = "write"', roots=None):
        self.home.write_settings(f"{settings}\n[plugins.{self.plugin}]\n{plugin_settings}")
        self.client = self.home.serve_stdio(roots=roots or [self.root])
        return self

    def to_absolute(self, path):
        """Unlike `Path`, it keeps `.` and repeated slashes."""
        return path if path.startswith("/") else f"{self.root}/{path}"

    def call(self, action, path, to=None, **arguments):
        if to is not None:
            arguments["to"] = self.to_absolute(to)
        if action in ("write", "append", "draft"):
            arguments.setdefault("text", "defaced")
        tool = action if self.plugin == "hostile" else action.replace("_", "-")
        return self.client.call_tool(f"{self.plugin}_{tool}", path=self.to_absolute(path), **arguments)

    def assert_unreadable(self, path, rule):
        error = self.call("read", path).error
        assert rule in error and SECRET not in error, path

    def assert_unwritable(self, path, rule):
        before = snapshot_tree(self.root)
        for action in ["write", "append", "touch", *(["draft"] if self.plugin == "hostile" else [])]:
            assert rule in self.call(action, path).error, (action, path)
        assert snapshot_tree(self.root) == before

    def assert_unchangeable(self, path, rule):
        self.assert_unwritable(path, rule)
        before = snapshot_tree(self.root)
        for action in ("remove", "rmdir", "mkdir"):
            assert rule in self.call(action, path).error, (action, path)
        assert rule in self.call("rename", path, to="stolen.txt").error, path
        assert rule in self.call("rename", "note.txt", to=path).error, path
        assert snapshot_tree(self.root) == before


def snapshot_tree(root):
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in root.rglob("*")}


@pytest.fixture
def root_directory(home: Home):
    return home.make_directory("root", dict.fromkeys(HIDDEN, SECRET) | dict.fromkeys(READ_ONLY + ORDINARY, "public"))


@pytest.fixture(params=["hostile", "async-component"], ids=["wasi-0.2", "wasi-0.3"])
def guest_file_client(request, home: Home, root_directory):
    name = request.param.split("-")[0]
    home.add_plugin(request.param, name)
    return GuestFileToolClient(home, name, root_directory)


@pytest.fixture
def hostile_file_client(home: Home, root_directory):
    home.add_plugin("hostile")
    return GuestFileToolClient(home, "hostile", root_directory)


def test_ordinary_files_support_every_operation(guest_file_client, root_directory):
    guest_file_client.start()
    for path in ORDINARY:
        assert guest_file_client.call("read", path).text == "public"
        assert not guest_file_client.call("write", path, text="new").failed
    large = "0123456789" * 20_000
    for action, path, arguments in [
        ("mkdir", "a", {}),
        ("write", "a/large", {"text": large}),
        ("append", "a/large", {"text": "!"}),
        ("touch", "a/large", {}),
        ("rename", "a", {"to": "b"}),
    ]:
        assert not guest_file_client.call(action, path, **arguments).failed, action
    assert guest_file_client.call("read", "b/large").text == large + "!"
    assert guest_file_client.call("stat", "b/large").text == str(len(large) + 1)
    assert guest_file_client.call("entries", "b").text == "large"
    assert not guest_file_client.call("remove", "b/large").failed and not guest_file_client.call("rmdir", "b").failed
    assert not (root_directory / "b").exists()


def test_grants_and_bounds_apply(guest_file_client, root_directory):
    outside = guest_file_client.home.make_directory("outside", {"secret.txt": SECRET})
    (root_directory / "escape").symlink_to("../outside")
    os.mkfifo(root_directory / "pipe")
    guest_file_client.start(plugin_settings="").assert_unreadable("note.txt", "has no grant to read files")
    guest_file_client.start(plugin_settings='files = "read"').assert_unchangeable(
        "src/config", "its access is read-only"
    )
    guest_file_client.start()
    for path in (str(outside / "secret.txt"), "../outside/secret.txt", "escape/secret.txt"):
        guest_file_client.assert_unreadable(path, "outside the open directories")
    guest_file_client.assert_unreadable("pipe", "no pipe, socket or device")
    for action in ("symlink", "hardlink"):
        assert "cannot create a link" in guest_file_client.call(action, "link", to="note.txt").error
    assert "cannot create a link" in guest_file_client.call("rename", "escape", to="link").error


def test_hidden_files_cannot_be_read_or_changed(guest_file_client):
    guest_file_client.start()
    for path in HIDDEN:
        guest_file_client.assert_unreadable(path, "is hidden by the built-in rule")
        guest_file_client.assert_unchangeable(path, "--unprotect")
    assert ".env" in guest_file_client.call("entries", ".").text.splitlines()
    assert guest_file_client.call("stat", ".env").text == str(len(SECRET))
    for action, path in [("entries", ".ssh"), ("stat", ".ssh/config"), ("stat", ".ssh/absent"), ("read", ".ssh/a/b")]:
        assert "`.ssh/`" in guest_file_client.call(action, path).error


def test_read_only_files_can_only_be_read(guest_file_client):
    guest_file_client.start()
    for path in READ_ONLY:
        assert guest_file_client.call("read", path).text == "public"
        guest_file_client.assert_unchangeable(path, "is read-only by the built-in rule")


def test_protected_names_cannot_be_created_in_any_spelling(guest_file_client):
    guest_file_client.start()
    spellings = [".ENV", ".Git", ".git.", ".envrc ", ".g\u200cit", ".\u017fsh", ".\u212aube", ".mcp.JSON"]
    for name in [".env", ".git", ".husky", ".gitmodules", "a.p12", "toolpen.toml", *spellings]:
        guest_file_client.assert_unchangeable(f"src/{name}", "--unprotect")


def test_symlinks_and_parent_components_do_not_bypass_protection(guest_file_client, root_directory):
    for link, target in {"env": ".env", "src/keys": "../.ssh", "chain": "src/keys", "hooks": ".git/hooks"}.items():
        (root_directory / link).symlink_to(target)
    (root_directory / "dangling").symlink_to(".git/hooks/post-merge")
    guest_file_client.start()
    for path in ("env", "src/keys/config", "chain/config", "src/../.env", "hooks/../config", "./.ssh//config"):
        guest_file_client.assert_unreadable(path, "is hidden")
    for path in ("env", "hooks/pre-commit", "hooks/new", "dangling"):
        guest_file_client.assert_unwritable(path, "--unprotect")


def test_symlink_with_a_protected_name_protects_its_target(guest_file_client, root_directory):
    guest_file_client.home.make_directory(
        "root", {"shared/env": SECRET, "shared/ide/a": "", "scripts/push.sh": "", "x/env": SECRET}
    )
    (root_directory / ".env.local").symlink_to("shared/env")
    (root_directory / ".idea").symlink_to("shared/ide")
    (root_directory / ".git/hooks/pre-push").symlink_to("../../scripts/push.sh")
    (root_directory / "src/.env").symlink_to("../x/env")
    guest_file_client.start()
    for path in (".env.local", "shared/env", "src/.env"):
        guest_file_client.assert_unreadable(path, "is hidden")
    assert "is hidden" in guest_file_client.call("readlink", "src/.env").error
    for path in (".idea/a", "shared/ide/a", "shared/ide/new", "scripts/push.sh"):
        guest_file_client.assert_unchangeable(path, "is read-only")
    for directory in ("shared", "scripts"):
        assert "--unprotect" in guest_file_client.call("rename", directory, to="moved").error


def test_symlink_on_the_way_to_a_protected_name_cannot_be_removed(guest_file_client, root_directory):
    (root_directory / ".docker").rename(root_directory / "docker")
    (root_directory / ".docker").symlink_to("docker")
    guest_file_client.start()
    for path in (".docker/config.json", "docker/config.json"):
        guest_file_client.assert_unreadable(path, "`.docker/config.json`")
    assert f"--unprotect {root_directory}/.docker" in guest_file_client.call("remove", ".docker").error
    assert f"--unprotect {root_directory}/.docker" in guest_file_client.call("rename", "note.txt", to=".docker").error
    assert not guest_file_client.call("write", ".docker/other.json").failed


def test_hard_link_is_protected_like_its_file(guest_file_client, root_directory):
    user_keys = guest_file_client.home.make_directory(".ssh", {"id_work": SECRET})
    for link, target in {
        "a": root_directory / "app/deep/.env",
        "b": user_keys / "id_work",
        "c": root_directory / ".bashrc",
    }.items():
        (root_directory / link).hardlink_to(target)
    (root_directory / "d").hardlink_to(root_directory / "note.txt")
    guest_file_client.start()
    for path in "ab":
        guest_file_client.assert_unreadable(path, "is hidden")
    for path in "abc":
        guest_file_client.assert_unwritable(path, "--unprotect")
    assert guest_file_client.call("read", "c").text == guest_file_client.call("read", "d").text == "public"


def test_directory_moves_cannot_change_protection(guest_file_client, root_directory):
    guest_file_client.home.make_directory("root", {"staging/config.toml": "", "nested/gh/hosts.yml": "", "plain/a": ""})
    guest_file_client.start()
    before = snapshot_tree(root_directory)
    for source, destination in [
        ("app", "moved"),
        (".docker", "docker"),
        (".config", "config"),
        ("staging", "src/.cargo"),
        ("nested", "src/.config"),
        ("plain", "src/.vscode"),
        ("plain", ".git/hooks/plain"),
    ]:
        assert "--unprotect" in guest_file_client.call("rename", source, to=destination).error, source
    assert snapshot_tree(root_directory) == before


def test_directory_descriptor_is_checked_at_its_current_path(guest_file_client, root_directory):
    guest_file_client.home.make_directory("root/empty")
    guest_file_client.start()
    result = guest_file_client.call("write_after_rename", "empty", to="src/.cargo", name="config.toml")
    assert "`.cargo/config.toml`" in result.error
    assert list((root_directory / "src/.cargo").iterdir()) == []
    assert not guest_file_client.call("write_after_rename", "src/.cargo", to="other", name="config.toml").failed
    assert (root_directory / "other/config.toml").exists()


def test_file_held_by_a_kept_instance_is_checked_in_each_call(hostile_file_client, root_directory):
    hostile_file_client.start(plugin_settings='files = "write"\ninstance = "kept"')
    assert not hostile_file_client.call("hold_file", "note.txt").failed
    assert hostile_file_client.client.call_tool("hostile_write_held", text="P").text == "done"
    moved = (root_directory / "note.txt").rename(root_directory / "src/.env")
    assert "`.env`" in hostile_file_client.client.call_tool("hostile_write_held", text="defaced").error
    assert "`.env`" in hostile_file_client.client.call_tool("hostile_read_held").error
    assert moved.read_text() == "Public"


def test_rename_racing_a_creation_cannot_create_a_protected_file(hostile_file_client, root_directory):
    hostile_file_client.home.make_directory("root/src/a")
    movers, creators = hostile_file_client.start().client, hostile_file_client.home.serve_stdio(roots=[root_directory])
    source, destination = root_directory / "src/a", root_directory / "src/.cargo"
    move = movers.start_call("hostile_move_repeatedly", path=str(source), to=str(destination), rounds=500)
    create = creators.start_call("hostile_create_repeatedly", path=str(source / "config.toml"), rounds=500)
    assert int(movers.finish_call(move).text) > 0 and int(creators.finish_call(create).text) > 0
    assert not (destination / "config.toml").exists()


def test_git_directory_with_another_name_is_protected(guest_file_client, root_directory):
    subprocess.run(
        ["git", "init", "-q", "--separate-git-dir", root_directory / "src/store", root_directory / "work"], check=True
    )
    guest_file_client.home.make_directory(
        "root", {"deep/tree/.git": "gitdir: ../../data\n", "data/config": SECRET, "data/hooks/a": ""}
    )
    guest_file_client.home.make_directory("root", {"new/objects/a": "", "new/refs/a": ""})
    guest_file_client.start()
    for path in ("src/store/config", "data/config"):
        guest_file_client.assert_unreadable(path, "is hidden")
    for path in ("work/.git", "src/store/HEAD", "src/store/info/exclude", "data/hooks/pre-commit", "new/HEAD"):
        guest_file_client.assert_unchangeable(path, "`.git`")
    for directory in ("src", "data"):
        assert "`.git`" in guest_file_client.call("rename", directory, to="moved").error


def test_open_directory_inside_a_protected_directory_is_protected(guest_file_client, root_directory):
    guest_file_client.start(roots=[root_directory / ".ssh", root_directory / ".git/hooks"])
    guest_file_client.assert_unreadable(".ssh/config", "`.ssh/`")
    assert guest_file_client.call("read", ".git/hooks/pre-commit").text == "public"
    assert "`.git`" in guest_file_client.call("write", ".git/hooks/pre-commit").error


def test_another_toolpen_home_is_hidden(guest_file_client):
    files = {
        "team/toolpen.toml": SECRET,
        "team/secrets/a/token": SECRET,
        "new/plugins/a.wasm": "",
        "new/cache/a": SECRET,
    }
    guest_file_client.home.make_directory("root", files | {"src/state/a": "public"})
    guest_file_client.start()
    for path in files:
        guest_file_client.assert_unreadable(path, "toolpen homes")
        guest_file_client.assert_unchangeable(path, "toolpen homes")
    assert "toolpen homes" in guest_file_client.call("rename", "new", to="moved").error
    assert guest_file_client.call("read", "src/state/a").text == "public"


def test_secret_files_are_hidden_despite_unprotect(guest_file_client, root_directory):
    guest_file_client.home.make_directory("root", {"tokens/linked": SECRET, "tokens/named": SECRET})
    guest_file_client.start(
        f'[plugins.other]\nenv.TOKEN = "${{file:{root_directory}/tokens/named}}"', 'files = "write"\nunprotect = ["*"]'
    ).assert_unreadable("tokens/named", "reads secrets")
    (guest_file_client.home.path / "secrets/other").mkdir(parents=True)
    (guest_file_client.home.path / "secrets/other/token").symlink_to(root_directory / "tokens/linked")
    guest_file_client.assert_unreadable("tokens/linked", "reads secrets")
    guest_file_client.assert_unchangeable("tokens/linked", "reads secrets")
    assert "reads secrets" in guest_file_client.call("rename", "tokens", to="moved").error
    assert guest_file_client.call("read", ".env").text == SECRET


def test_protect_hides_and_unprotect_lifts_for_one_plugin(guest_file_client, root_directory):
    guest_file_client.home.make_directory(
        "root", {"a/main.tfstate": SECRET, "a/private/b": SECRET, "a/cafe\u0301": SECRET}
    )
    guest_file_client.start(
        'protect = ["*.tfstate", "private/", "caf\u00e9"]\n[plugins.other]\nunprotect = [".env"]',
        'files = "write"\nunprotect = [".vscode/"]',
    )
    for path in ("a/main.tfstate", "a/private/b", "a/cafe\u0301"):
        guest_file_client.assert_unreadable(path, "in the `protect` setting")
        guest_file_client.assert_unchangeable(path, "in the `protect` setting")
    guest_file_client.assert_unreadable(".env", "`.env`")
    assert (
        not guest_file_client.call("write", ".vscode/tasks.json").failed
        and not guest_file_client.call("mkdir", "a/.vscode").failed
    )


def test_command_in_the_error_lifts_the_rule(hostile_file_client):
    hostile_file_client.start()
    for path in (".git/config", "keys/server.key"):
        error = hostile_file_client.call("read", path).error
        assert "`unprotect` under [plugins.hostile]" in error
        arguments = shlex.split(re.search(r"toolpen (grant hostile --unprotect .*)", error)[1])
        assert hostile_file_client.home.run_command(*arguments, "--yes").status == 0
        hostile_file_client.client = hostile_file_client.home.serve_stdio(roots=[hostile_file_client.root])
        assert hostile_file_client.call("read", path).text == SECRET
    hostile_file_client.assert_unreadable(".env", "`.env`")


def test_command_in_the_error_lifts_no_other_path(hostile_file_client):
    hostile_file_client.start()
    error = hostile_file_client.call("rename", "app/deep", to="moved").error
    arguments = shlex.split(re.search(r"toolpen (grant hostile --unprotect .*)", error)[1])
    assert hostile_file_client.home.run_command(*arguments, "--yes").status == 0
    hostile_file_client.client = hostile_file_client.home.serve_stdio(roots=[hostile_file_client.root])
    hostile_file_client.assert_unreadable(".env", "`.env`")
    assert read_audit_log(hostile_file_client.home)[-1]["files_denied"] == [f"{hostile_file_client.root}/.env"]
    assert not hostile_file_client.call("rename", "app/deep", to="moved").failed


def test_cached_list_of_many_roots_does_not_hide_changes(hostile_file_client, root_directory):
    others = [hostile_file_client.home.make_directory(f"other{index}") for index in range(20)]
    hostile_file_client.start(roots=[root_directory, *others])
    assert hostile_file_client.call("read", "note.txt").text == "public"
    root_directory.rename(root_directory.with_name("former"))
    hostile_file_client.home.make_directory("root", {"note.txt": "replaced", "target": SECRET})
    (root_directory / ".env").symlink_to("target")
    assert hostile_file_client.call("read", "note.txt").text == "replaced"
    hostile_file_client.assert_unreadable("target", "is hidden")
    hostile_file_client.client.set_roots(others)
    assert hostile_file_client.call("read", "note.txt").failed


def test_files_plugin_shows_no_hidden_text(home: Home, root_directory):
    home.add_plugin("files")
    home.write_settings('[plugins.files]\nfiles = "write"\nprefix = "files"')
    client = home.serve_stdio(roots=[root_directory])
    found = client.call_tool(
        "files_search_in_files", path=str(root_directory), pattern="secret|public", includeIgnored=True
    ).text
    assert "note.txt" in found and SECRET not in found
    assert "`.env`" in client.call_tool("files_read_text_file", path=".env").error
    assert "`.git`" in client.call_tool("files_write_file", path=".git/hooks/post-merge", content="").error
    assert SECRET not in str(
        client.wait_for_response(client.send_request("resources/read", {"uri": (root_directory / ".env").as_uri()}))
    )


def test_catch_all_preopen_is_empty_and_ignores_runtime_probes(hostile_file_client, root_directory):
    client = hostile_file_client.start(roots=[root_directory / "src"]).client
    assert json.loads(client.call_tool("hostile_list_preopens").text) == {str(root_directory / "src"): 1, "/": 0}
    for path in ("/0/plugin.py", "/usr/share/zoneinfo/UTC", str(root_directory), str(root_directory / "src/absent")):
        assert "open directories" not in hostile_file_client.call("stat", path).error, path
    assert "was denied" not in client.log


def test_streams_count_against_the_handle_limit(home: Home, root_directory):
    home.add_plugin("async-component", "async")
    guest = GuestFileToolClient(home, "async", root_directory).start(plugin_settings='files = "read"\nhandles = 64')
    assert not guest.call("hold_streams", "note.txt", count=4).failed
    assert "`handles`" in guest.call("hold_streams", "note.txt", count=200).error


def test_python_tracebacks_and_time_zones_cause_no_file_denial(home: Home):
    home.add_plugin("scenario-python", "python")
    client = home.serve_stdio()
    for way in ("foreign", "crash"):
        assert "unrelated" in client.call_tool("python_fail", way=way, message="unrelated").error
    assert "+09:00" in client.call_tool("python_in_zone", moment="2020-01-01T00:00:00Z", zone="Asia/Tokyo").text
    assert "was denied" not in client.log


def test_write_through_a_file_from_an_earlier_call_can_be_undone(hostile_file_client, root_directory):
    hostile_file_client.start(plugin_settings='files = "write"\ninstance = "kept"')
    assert not hostile_file_client.call("hold_file", "note.txt").failed
    for text in ("P", "U"):
        assert hostile_file_client.client.call_tool("hostile_write_held", text=text).text == "done"
    assert (root_directory / "note.txt").read_text() == "PUblic"
    assert hostile_file_client.home.run_command("undo", "--yes").status == 0
    assert (root_directory / "note.txt").read_text() == "Public"
