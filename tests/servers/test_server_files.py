"""A server sees the open directories as they change, and its own directories, under the same checks as a plugin."""

import fcntl
import shlex
import sqlite3
import stat
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from harness import Home, read_audit_log, wait_until
from harness import make_guest_step as make_step
from harness.package_registries import NpmRegistry, add_server, call_probe, create_javascript_server
from servers.stdio_server import call_steps, install_server, run_steps, start_steps

WRITE_GRANT = 'files = "write"'
SQLITE_SHARED_RANGE = {"start": 0x40000002, "length": 510}


def read_step(path):
    return make_step("read", path=str(path))


def write_step(path, text="new"):
    return make_step("write", path=str(path), text=text)


def file_step(action, path, **arguments):
    return make_step(action, path=str(path), **arguments)


def undo_call(home, *call_id):
    assert "Reverted" in home.run_command("undo", *call_id, "--yes").text


@pytest.fixture
def project(home: Home) -> Path:
    return home.make_directory("work/project", {"note.txt": "old", ".env": "secret"})


def test_ancestors_contain_only_the_open_directories(home, project):
    home.make_directory("work/other", {"private.txt": ""})
    install_server(home, WRITE_GRANT)
    client = home.serve_stdio(roots=[project])
    assert run_steps(
        client,
        file_step("list", project.parent),
        file_step("list", "/toolpen"),
        file_step("mkdir", project / "a/b"),
        file_step("realpath", f"{project}/a/../../project/a/b"),
        file_step("exists", project.parent / "other"),
    ) == [["project"], ["home", "tmp"], str(project / "a/b"), False]
    assert call_steps(client, file_step("mkdir", project.parent / "new/a")).failed
    assert not (project.parent / "new").exists()


def test_wasi_0_3_server_has_the_same_checks(home, project):
    home.add_plugin("async-server", "srv")
    home.write_settings('plugins.srv.files = "read"')
    client = home.serve_stdio(roots=[project])
    assert client.call_tool("srv_echo", path=f"{project}/note.txt").text == "old"
    assert "is hidden" in client.call_tool("srv_echo", path=f"{project}/.env").error
    assert "--folder" in client.call_tool("srv_echo", path=f"{project.parent}/a/b.txt").error


def test_denied_path_is_named_with_a_command_that_opens_it(home, project):
    install_server(home)
    client = home.serve_stdio()
    error = call_steps(client, read_step(project / "note.txt")).error
    assert f"{project}/note.txt is outside" in error
    assert read_audit_log(home)[-1]["files_denied"] == [f"{project}/note.txt"]
    assert home.run_command(*shlex.split(error[error.rindex("grant srv") :]), "--yes").status == 0
    client = home.serve_stdio()
    assert run_steps(client, read_step(project / "note.txt")) == ["old"]
    assert "is hidden" in call_steps(client, read_step(project / ".env")).error
    assert "read-only" in call_steps(client, write_step(project / "note.txt")).error


def test_runtime_probes_add_no_advice(home, project):
    install_server(home, WRITE_GRANT)
    probes = ["/proc/self/cgroup", "/etc/os-release", "/.dockerenv", "/node_modules/a", project.parent / "package.json"]
    steps = [file_step("exists", path) for path in [*probes, "/TOOLPEN/PACKAGE/BUNDLE.MJS"]]
    error = call_steps(home.serve_stdio(roots=[project]), *steps, read_step(project / "missing")).error
    assert "grant" not in error


def test_handles_stop_working_when_their_directory_closes(home, project):
    other = home.make_directory("other", {"b.txt": "b"})
    install_server(home, WRITE_GRANT)
    client = home.serve_stdio(roots=[project])
    note = project / "note.txt"
    assert run_steps(client, make_step("count"), file_step("open", note)) == [1]
    client.set_roots([other, project])
    assert run_steps(client, read_step(other / "b.txt"), file_step("read_held", note)) == ["b", "old"]
    client.set_roots([other])
    for action in ("read_held", "append_held", "stat_held", "read"):
        assert "outside the open directories" in call_steps(client, file_step(action, note, text="!")).error, action
    assert run_steps(client, make_step("count")) == [2] and note.read_text() == "old"


def test_file_held_across_calls_is_journaled_for_each_call(home, project):
    install_server(home, WRITE_GRANT)
    client, note = home.serve_stdio(roots=[project]), project / "note.txt"
    run_steps(client, file_step("open", note), file_step("append_held", note, text="1"))
    run_steps(client, file_step("append_held", note, text="2"))
    for expected in ("old1", "old"):
        undo_call(home)
        assert note.read_text() == expected


def test_overlapping_calls_are_undone_as_a_group(home, project):
    install_server(home, WRITE_GRANT)
    client = home.serve_stdio(roots=[project])
    run_steps(client, write_step(project / "earlier"))
    slow_call = start_steps(client, write_step(project / "first"), make_step("sleep", ms=60_000))
    wait_until((project / "first").exists)
    run_steps(client, write_step(project / "second"))
    client.cancel(slow_call)
    wait_until(lambda: len(read_audit_log(home)) == 3)
    _, second, first = read_audit_log(home)
    assert second["files_changed"] == [f"{project}/second"]
    assert first["files_changed"] == [f"{project}/first", f"{project}/second"]
    undo_call(home, second["id"])
    assert {path.name for path in project.iterdir()} == {".env", "note.txt", "earlier"}


def test_change_between_calls_is_logged_and_undoable(home, project):
    install_server(home, WRITE_GRANT)
    client = home.serve_stdio(roots=[project])
    run_steps(client, make_step("respond"), make_step("sleep", ms=500), write_step(project / "note.txt"))
    wait_until(lambda: any(entry["files_changed"] for entry in read_audit_log(home)))
    [entry] = [entry for entry in read_audit_log(home) if entry["files_changed"]]
    assert (entry["tool"], entry["files_changed"]) == ("(background)", [f"{project}/note.txt"])
    undo_call(home)
    assert (project / "note.txt").read_text() == "old"


def test_home_persists_and_the_temporary_directory_does_not(home, project):
    install_server(home, WRITE_GRANT)
    client = home.serve_stdio(roots=[project])
    run_steps(client, write_step("/toolpen/home/.npmrc", "own"), write_step("/toolpen/tmp/scratch"))
    assert call_steps(client, file_step("symlink", "/toolpen/home/link", to="..")).failed
    assert call_steps(client, file_step("rename", "/toolpen/tmp/scratch", to=f"{project}/moved")).failed
    assert not any(entry["files_changed"] for entry in read_audit_log(home))
    assert stat.S_IMODE((home.path / "state/srv/server/owner").stat().st_mode) == 0o700
    client.kill()

    client = home.serve_stdio()
    assert run_steps(client, read_step("/toolpen/home/.npmrc"), file_step("list", "/toolpen/tmp")) == ["own", []]
    assert not list(home.path.rglob("scratch"))
    run_steps(client, write_step("/toolpen/tmp/scratch"))
    client.close()
    assert not list(home.path.rglob("scratch"))


def test_writes_of_the_describe_step_are_discarded(home):
    install_server(home, start=[write_step("/toolpen/home/started")])
    assert "srv_run" in home.serve_stdio().list_tools()
    assert not list(home.path.rglob("started"))


def test_storage_bounds_small_sparse_and_deleted_files(home):
    install_server(home, 'storage = "256 KiB"')
    client, held = home.serve_stdio(), "/toolpen/tmp/held"
    resize = file_step("resize_held", held, length=200 << 10)
    sparse_steps = [file_step("open", held), file_step("resize_held", held, length=1 << 40)]
    assert "`storage`" in call_steps(client, *sparse_steps).error
    run_steps(client, resize, file_step("remove", held))
    small_files = [write_step(f"/toolpen/home/{index}", "") for index in range(40)]
    assert "`storage`" in call_steps(client, *small_files).error
    run_steps(client, file_step("close", held), *small_files)
    assert "`storage`" in call_steps(client, *[file_step("mkdir", f"/toolpen/tmp/{n}") for n in range(40)]).error


def test_backup_and_restore_carry_the_home_of_a_running_server(home):
    install_server(home)
    client, archive = home.serve_stdio(), home.user_directory / "backup.tar.gz"
    run_steps(client, write_step("/toolpen/home/data", "saved"), write_step("/toolpen/tmp/scratch"))
    assert home.run_command("backup", archive).status == 0
    with tarfile.open(archive) as backup:
        assert not any("scratch" in name for name in backup.getnames())
    run_steps(client, write_step("/toolpen/home/data", "later"))
    assert home.run_command("restore", archive).status == 0
    assert run_steps(client, read_step("/toolpen/home/data")) == ["saved"]

    assert home.run_command("remove", "srv").status == 0
    install_server(home)
    assert run_steps(home.serve_stdio(), file_step("list", "/toolpen/home")) == [[]]


def test_files_written_beside_the_code_survive_an_update_but_not_another_source(home):
    registry = NpmRegistry(home)
    home.env = {name: value for name, value in home.env.items() if not name.lower().startswith("npm_")}
    home.env["npm_config_registry"] = registry.url
    append_and_read = """["unchanged.txt", "changed.txt", "own.txt"].map((name) => {
        fs.appendFileSync(`${fs.realpathSync(__dirname)}/${name}`, "+");
        return fs.readFileSync(`${__dirname}/${name}`, "utf8");
    })"""
    code = create_javascript_server(append_and_read, 'const fs = require("node:fs");')
    registry.publish_server("server", code, files={"unchanged.txt": "seed", "changed.txt": "v1"})
    assert add_server(home, "npm:server").text
    assert call_probe(home) == ["seed+", "v1+", "+"]
    for name in ("server", "other"):
        registry.publish_server(name, code, "2.0.0", files={"unchanged.txt": "seed", "changed.txt": "v2"})
    assert home.run_command("update", "--yes").text
    assert call_probe(home) == ["seed++", "v2+", "++"]
    assert home.run_command("remove", "mock").status == 0
    assert add_server(home, "npm:other").text
    assert call_probe(home) == ["seed+", "v2+", "+"]
    assert not list((home.path / "state/mock").rglob("node_modules/server"))


def test_backup_refuses_a_database_that_is_being_written(home):
    install_server(home)
    client, archive = home.serve_stdio(), home.user_directory / "backup.tar.gz"
    path = "/toolpen/home/data.sqlite"
    run_steps(client, write_step(path, "SQLite format 3\0"))
    run_steps(client, file_step("lock", path, exclusive=True, **SQLITE_SHARED_RANGE))
    assert "data.sqlite locked" in home.run_command("backup", archive).error
    run_steps(client, file_step("close", path))
    assert home.run_command("backup", archive).status == 0


def test_file_locks_exclude_native_sqlite(home, project):
    install_server(home, WRITE_GRANT)
    client, path = home.serve_stdio(roots=[project]), project / "data.sqlite"
    lock = file_step("lock", path, exclusive=True, **SQLITE_SHARED_RANGE)
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
        database.executescript("CREATE TABLE rows (value); BEGIN EXCLUSIVE")
        assert run_steps(client, lock) == [{"is_locked": True, "error": "busy"}]
        database.execute("COMMIT")
        assert run_steps(client, lock) == [{"is_locked": False, "error": None}]
        with pytest.raises(sqlite3.OperationalError, match="database is locked"):
            database.execute("INSERT INTO rows VALUES (1)")
        run_steps(client, file_step("close", path))
        database.execute("INSERT INTO rows VALUES (1)")


def test_file_locks_need_the_grant(home, project):
    install_server(home, 'files = "read"')
    client, note = home.serve_stdio(roots=[project]), project / "note.txt"
    assert run_steps(client, file_step("lock", note, exclusive=True, start=0, length=1))[0]["error"] == "denied"
    assert run_steps(client, file_step("lock", note, start=0, length=1))[0]["error"] is None
    with note.open("r+") as file, pytest.raises(BlockingIOError):
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert "is hidden" in call_steps(client, file_step("lock", project / ".env", start=0, length=1)).error
