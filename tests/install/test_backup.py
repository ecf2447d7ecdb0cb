"""`toolpen backup` and `toolpen restore`."""

import io
import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from harness import Home, build_hostile_plugin, make_guest_step, wait_until
from install.publishing import (
    COMMON_TOOLS,
    READ_PERMISSION,
    build_plugin_v1,
    build_plugin_v2,
    call_notes_tool,
    inspect_notes_plugin,
    publish_plugin_file,
    run_failing_command,
    snapshot_home,
)

MANIFEST = ("toolpen-backup.json", b'{"format": 1}')


@pytest.fixture
def backup_archive_path(home):
    """The path for a backup of a home whose plugin `notes` has grants, a secret and state."""
    secret = {"right": "variable", "name": "TOKEN", "secret": True}
    source = publish_plugin_file(
        home, build_hostile_plugin(version="1.0", tools=COMMON_TOOLS, asks=[READ_PERMISSION, secret])
    )
    assert home.run_command("add", source, "--yes", input="hunter2\n").text
    call_notes_tool(home, "set", '{"key": "k", "text": "backed up"}')
    return home.user_directory / "backup.tar.gz"


@pytest.fixture
def second_toolpen_home(home):
    return home.enter_context(Home(home.scratch_directory / "other"))


def read_archive_entries(path):
    with tarfile.open(path) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


def write_tar_archive(path, *entries):
    """Each entry is a name, its contents and optionally its type. The contents of a link are its target."""
    with tarfile.open(path, "w:gz") as archive:
        for name, contents, *entry_type in entries:
            entry = tarfile.TarInfo(name)
            if entry_type:
                entry.type, entry.linkname = entry_type[0], contents
                archive.addfile(entry)
            else:
                entry.size = len(contents)
                archive.addfile(entry, io.BytesIO(contents))
    return path


def test_a_backup_with_secrets_moves_a_home(home, backup_archive_path, second_toolpen_home):
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1(), "old.wasm")).text
    assert home.run_command("call", "old_set", '{"key": "k", "text": "removed"}').text
    assert home.run_command("remove", "old").text
    assert home.run_command("backup", backup_archive_path, "--secrets").text
    assert "previous files" not in second_toolpen_home.run_command("restore", backup_archive_path).text

    original, restored = inspect_notes_plugin(home), inspect_notes_plugin(second_toolpen_home)
    for field in ("source", "sha256", "grants", "approved"):
        assert restored[field] == original[field]
    assert call_notes_tool(second_toolpen_home, "get", '{"key": "k"}') == "backed up"
    secret = second_toolpen_home.path / "secrets/notes/TOKEN"
    assert secret.read_text() == "hunter2"
    private_paths = [backup_archive_path, secret, secret.parent, second_toolpen_home.path / "state/notes"]
    assert [path.stat().st_mode & 0o077 for path in private_paths] == [0] * 4
    assert second_toolpen_home.run_command("add", home.user_directory / "published/old.wasm").text
    assert second_toolpen_home.run_command("call", "old_get", '{"key": "k"}').text == "removed\n"


def test_secrets_the_cache_and_the_audit_log_are_omitted(home, backup_archive_path, second_toolpen_home):
    audit_directory = home.path / "audit"
    audit_directory.mkdir(exist_ok=True)
    (audit_directory / "journal").write_text("replaced text")
    (home.path / "state/notes/link").symlink_to(home.path / "secrets/notes/TOKEN")
    assert "state/notes/link" in home.run_command("backup", backup_archive_path).stderr
    entries = read_archive_entries(backup_archive_path)
    assert {name.split("/")[0] for name in entries} == {"toolpen-backup.json", "toolpen.toml", "plugins", "state"}
    assert json.loads(entries["toolpen-backup.json"])["format"] == 1
    assert not any(b"hunter2" in contents for contents in entries.values())

    assert home.run_command("restore", backup_archive_path).text
    assert (home.path / "secrets/notes/TOKEN").read_text() == "hunter2"
    assert (audit_directory / "journal").read_text() == "replaced text"
    assert "toolpen grant" in second_toolpen_home.run_command("restore", backup_archive_path).text
    assert second_toolpen_home.run_command("grant", "notes", "--yes", input="new secret\n").text
    assert call_notes_tool(second_toolpen_home, "get", '{"key": "k"}') == "backed up"


def test_a_backup_is_a_consistent_snapshot_while_a_server_writes(hostile_plugin_home, second_toolpen_home):
    client = hostile_plugin_home.serve_stdio()
    steps = [make_guest_step("set_many", key="k", count=50, bytes=2000), make_guest_step("increment", key="n")]
    calls = [client.start_call("hostile_steps", steps=steps) for _ in range(300)]
    acknowledged = int(client.finish_call(calls[10]).text)
    archive = hostile_plugin_home.user_directory / "backup.tar.gz"
    assert hostile_plugin_home.run_command("backup", archive).text
    assert sorted(int(client.finish_call(call).text) for call in calls) == list(range(1, 301))

    assert second_toolpen_home.run_command("restore", archive).text
    with closing(sqlite3.connect(second_toolpen_home.path / "state/hostile/store.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert int(second_toolpen_home.serve_stdio().call_tool("hostile_get", key="n").text) >= acknowledged


def test_a_running_server_follows_a_restore_which_keeps_what_it_replaces(home, backup_archive_path):
    assert home.run_command("backup", backup_archive_path, "--secrets").text
    publish_plugin_file(home, build_plugin_v2())
    assert home.run_command("update", "--yes").text
    home.add_plugin("demo")
    (home.path / "secrets/notes/TOKEN").write_text("rotated")
    client = home.serve_stdio()
    assert client.call_tool("notes_set", key="k", text="newer").text == "done"

    output = home.run_command("restore", backup_archive_path).text
    wait_until(lambda: "demo_add" not in (tools := client.list_tools()) and "notes_version" in tools)
    wait_until(lambda: client.call_tool("notes_version").text == "1.0")
    assert client.call_tool("notes_get", key="k").text == "backed up"
    assert client.call_tool("notes_set", key="after", text="stored").text == "done"
    assert call_notes_tool(home, "get", '{"key": "after"}') == "stored"

    # The replaced files form a home, so a backup of that directory reverts the restore.
    (replaced,) = home.path.glob("state/.replaced/*")
    assert str(replaced) in output
    home.env["TOOLPEN_HOME"] = str(replaced)
    assert home.run_command("backup", "previous.tar.gz", "--secrets").text
    home.env["TOOLPEN_HOME"] = str(home.path)
    assert home.run_command("restore", "previous.tar.gz").text
    assert (call_notes_tool(home, "version"), call_notes_tool(home, "get", '{"key": "k"}')) == ("2.0", "newer")
    assert (home.path / "secrets/notes/TOKEN").read_text() == "rotated"
    assert (home.plugin_directory / "demo.wasm").exists()
    assert home.run_command("backup", backup_archive_path).text
    assert not any(".replaced" in name for name in read_archive_entries(backup_archive_path))


def test_a_restore_repairs_a_corrupt_home(home, backup_archive_path):
    assert home.run_command("backup", backup_archive_path).text
    (home.path / "state/notes/store.sqlite").write_bytes(b"corrupt" * 1000)
    previous = backup_archive_path.read_bytes()
    assert "store.sqlite" in home.run_command("backup", backup_archive_path).error
    assert backup_archive_path.read_bytes() == previous
    home.write_settings("folders = [")
    assert home.run_command("restore", backup_archive_path).text
    assert call_notes_tool(home, "get", '{"key": "k"}') == "backed up"


def test_a_linked_plugin_is_archived_and_its_target_is_never_overwritten(home, second_toolpen_home):
    target = publish_plugin_file(home, build_plugin_v1())
    link = home.make_directory("elsewhere") / "notes.wasm"
    link.symlink_to(target)
    archive = home.user_directory / "backup.tar.gz"
    assert home.run_command("backup", archive, "--plugins", link.parent).text
    target.write_bytes(build_plugin_v2())
    assert home.run_command("restore", archive, "--plugins", link.parent).text
    assert (link.read_bytes(), target.read_bytes()) == (build_plugin_v1(), build_plugin_v2())


def test_backup_overwrites_no_other_file(home, backup_archive_path):
    for path in (home.make_directory("", {"thesis.txt": "mine"}) / "thesis.txt", home.settings_path, home.path):
        assert "is not a toolpen backup" in run_failing_command(home, "backup", path)
    assert (home.user_directory / "thesis.txt").read_text() == "mine"
    assert "outside" in run_failing_command(home, "backup", home.path / "state/backup.tar.gz")
    assert "missing" in run_failing_command(home, "backup", "missing/backup.tar.gz")
    backup_archive_path.touch(0o644)
    assert home.run_command("backup", backup_archive_path).text
    assert backup_archive_path.stat().st_mode & 0o777 == 0o600


def test_a_damaged_archive_changes_nothing(home, backup_archive_path):
    assert home.run_command("backup", backup_archive_path).text
    call_notes_tool(home, "set", '{"key": "k", "text": "newer"}')
    intact = backup_archive_path.read_bytes()
    wrong_checksum = intact[:-8] + bytes([intact[-8] ^ 1]) + intact[-7:]
    for contents in (b"", b"text", intact[: len(intact) // 2], intact[:-4], wrong_checksum):
        backup_archive_path.write_bytes(contents)
        assert "nothing was changed" in run_failing_command(home, "restore", backup_archive_path)
    assert "No such file" in run_failing_command(home, "restore", "missing.tar.gz")


@pytest.mark.parametrize(
    ("entries", "error"),
    [
        ([("toolpen.toml", b"")], "not an archive that `toolpen backup` wrote"),
        ([("toolpen-backup.json", b'{"format": 2}')], "upgrade toolpen"),
        ([MANIFEST, ("toolpen.toml", b"folders = [")], "line 1"),
        ([MANIFEST, ("state/a/b", b"1"), ("state/a/b", b"2")], "cannot extract"),
        ([MANIFEST, ("../../escaped", b"")], "invalid path"),
        ([MANIFEST, ("state/../../../../escaped", b"")], "invalid path"),
        ([MANIFEST, ("{scratch}/escaped", b"")], "invalid path"),
        ([MANIFEST, ("cache/code", b"")], "invalid path"),
        ([MANIFEST, ("audit/log", b"")], "invalid path"),
        ([MANIFEST, ("plugins/notes.txt", b"")], "invalid path"),
        ([MANIFEST, ("state/.replaced/a", b"")], "invalid path"),
        ([MANIFEST, ("state/a", "../../../..", tarfile.SYMTYPE), ("state/a/escaped", b"")], "is a link"),
        ([MANIFEST, ("state/a", "../../toolpen.toml", tarfile.LNKTYPE)], "is a link"),
    ],
)
def test_an_invalid_archive_changes_nothing(home, entries, error):
    home.write_settings("# Mine\n")
    entries = [(name.format(scratch=home.scratch_directory), *rest) for name, *rest in entries]
    assert error in run_failing_command(
        home, "restore", write_tar_archive(home.user_directory / "bad.tar.gz", *entries)
    )
    assert not list(home.scratch_directory.rglob("escaped"))
    assert list(snapshot_home(home)) == [home.settings_path]
