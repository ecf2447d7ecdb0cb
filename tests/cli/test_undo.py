"""`toolpen undo` reverts what one call did to files, and never loses a later change."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from harness import TOOLPEN_BINARY, Client, Home, Json, make_guest_step, read_audit_log, wait_until
from harness.terminal import run_in_pseudoterminal

TOO_LARGE_SIZE = (32 << 20) + 1
SETTINGS = """
    folders = ["~/project"]
    plugins.files.files = "write"
    plugins.hostile.files = "write"
"""


@pytest.fixture
def project_directory(hostile_plugin_home: Home) -> Path:
    hostile_plugin_home.add_plugin("files")
    hostile_plugin_home.write_settings(SETTINGS)
    files = {"note.txt": "one\ntwo\n", "other.txt": "other\n", "src/main.c": "int main;\n", "image.bin": b"\0\xff"}
    directory = hostile_plugin_home.make_directory("project", files)
    (directory / "link").symlink_to("note.txt")
    (directory / "other.txt").chmod(0o750)
    return directory


@pytest.fixture
def stdio_client(home: Home, project_directory: Path) -> Client:
    return home.serve_stdio()


def snapshot_tree(directory: Path) -> dict[Path, Json]:
    def read_file_or_symlink(path: Path) -> Json:
        return path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else None

    return {path: (path.lstat().st_mode, read_file_or_symlink(path)) for path in directory.rglob("*")}


def build_file_operation_steps(project: Path, *operations: tuple[str, ...]) -> list[Json]:
    """Each operation is an action, a relative path, and then the text or the destination."""
    return [
        make_guest_step(action, path=str(project / path), text="".join(rest), to=str(project / "".join(rest)))
        for action, path, *rest in operations
    ]


def run_file_operations(client: Client, project: Path, *operations: tuple[str, ...]) -> None:
    assert client.call_tool("hostile_steps", steps=build_file_operation_steps(project, *operations)).text == "done"


def get_last_call_id(home: Home) -> str:
    return read_audit_log(home)[-1]["id"]


def test_repeated_undo_reverts_each_files_tool_in_turn(
    home: Home, project_directory: Path, stdio_client: Client
) -> None:
    calls = [
        ("write_file", {"path": "note.txt", "content": "replaced\n"}),
        ("edit_file", {"path": "note.txt", "edits": [{"oldText": "replaced", "newText": "edited"}]}),
        ("write_file", {"path": "link", "content": "through the symlink\n"}),
        ("create_directory", {"path": "a/b/c"}),
        ("write_file", {"path": "a/b/c/new.txt", "content": "new\n"}),
        ("move_file", {"source": "note.txt", "destination": "a/moved.txt"}),
        ("move_file", {"source": "a", "destination": "src/a"}),
    ]
    snapshots = []
    for tool, arguments in calls:
        snapshots.append(snapshot_tree(project_directory))
        assert stdio_client.call_tool(f"files_{tool}", arguments).text
        assert stdio_client.call_tool("files_read_text_file", path="other.txt").text
    for snapshot in reversed(snapshots):
        assert "Reverted call" in home.run_command("undo", "--yes").text
        assert snapshot_tree(project_directory) == snapshot
    assert "nothing to undo" in home.run_command("undo", "--yes").error


def test_undo_of_raw_wasi_operations_can_be_undone(home: Home, project_directory: Path, stdio_client: Client) -> None:
    original = snapshot_tree(project_directory)
    run_file_operations(
        stdio_client,
        project_directory,
        ("write", "note.txt", "in place"),
        ("remove", "link"),
        ("remove", "image.bin"),
        ("write", "temporary", "renamed over"),
        ("rename", "temporary", "other.txt"),
        ("mkdir", "new"),
        ("rename", "src", "new/src"),
        ("draft", "new/src/main.c", "replaced after the move"),
        ("mkdir", "src"),
    )
    changed, call_id = snapshot_tree(project_directory), get_last_call_id(home)

    assert home.run_command("undo", call_id, "--yes").text
    assert snapshot_tree(project_directory) == original
    undo_entry = read_audit_log(home, "--plugin", "toolpen")[0]
    assert undo_entry["undoes"] == call_id and str(project_directory / "note.txt") in undo_entry["files_changed"]
    assert f"`toolpen undo {undo_entry['id']}`" in home.run_command("undo", call_id, "--yes").error

    assert home.run_command("undo", undo_entry["id"], "--yes").text
    assert snapshot_tree(project_directory) == changed
    assert home.run_command("undo", "--yes").text
    assert snapshot_tree(project_directory) == original


def test_undo_shows_diff_and_asks(home: Home, project_directory: Path, stdio_client: Client) -> None:
    run_file_operations(
        stdio_client, project_directory, ("write", "note.txt", "one\n\x1b[2Jnew\n"), ("remove", "image.bin")
    )
    changed = snapshot_tree(project_directory)

    output = home.run_command("undo", input="y\n").error
    assert "-\\u{1b}[2Jnew\n    +two" in output and "(binary file; 0 B -> 2 B)" in output and "--yes" in output
    assert "cancelled" in run_in_pseudoterminal(home, "undo", input="\n").error
    assert snapshot_tree(project_directory) == changed
    assert "Revert these changes?" in run_in_pseudoterminal(home, "undo", input="y\n").text
    assert (project_directory / "note.txt").read_text() == "one\ntwo\n"


def test_move_is_shown_as_move(home: Home, project_directory: Path, stdio_client: Client) -> None:
    run_file_operations(stdio_client, project_directory, ("rename", "note.txt", "src/note.txt"))
    output = home.run_command("undo", "--yes").text
    assert f"\n\nmove {project_directory}/src/note.txt to {project_directory}/note.txt\n\n" in output


def test_diff_is_bounded(home: Home, project_directory: Path, stdio_client: Client) -> None:
    run_file_operations(stdio_client, project_directory, ("write", "note.txt", "x" * 100_000 + "\nline" * 50_000))
    output = home.run_command("undo", "--yes").text
    assert len(output) < 10_000 and "more lines" in output


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo mine >> src/main.c", "main.c has changed since the call"),
        ("chmod 700 src/main.c", "main.c has changed since the call"),
        ("rm src/main.c", "main.c has been deleted or moved"),
        ("echo mine > image.bin", "image.bin has changed since the call"),
        ("echo mine > new/mine.txt", "mine.txt is new, in a directory that the call created"),
        ("mv src/main.c ../main.c && ln -s ../../main.c src/main.c", "main.c has changed since the call"),
        ("mv src ../src && ln -s ../src src", "src has become a symlink"),
    ],
)
def test_later_change_refuses_whole_undo(
    home: Home, project_directory: Path, stdio_client: Client, command: str, reason: str
) -> None:
    operations = [
        ("write", "src/main.c", "new"),
        ("remove", "image.bin"),
        ("mkdir", "new"),
        ("draft", "note.txt", "new"),
    ]
    run_file_operations(stdio_client, project_directory, *operations)
    subprocess.run(command, shell=True, cwd=project_directory, check=True)
    expected = snapshot_tree(home.user_directory)
    assert reason in home.run_command("undo", "--yes").error
    assert snapshot_tree(home.user_directory) == expected


def test_undo_by_id_leaves_other_calls_and_names_conflicting_one(
    home: Home, project_directory: Path, stdio_client: Client
) -> None:
    for name, text in [("other.txt", "first"), ("note.txt", "second"), ("note.txt", "third")]:
        run_file_operations(stdio_client, project_directory, ("draft", name, text))
    first, second, third = (entry["id"] for entry in read_audit_log(home))
    assert f"last by call {third}" in home.run_command("undo", second, "--yes").error
    assert home.run_command("undo", first, "--yes").text
    assert [(project_directory / name).read_text() for name in ("other.txt", "note.txt")] == ["other\n", "third"]
    assert "toolpen log" in home.run_command("undo", "../unknown", "--yes").error


def test_deleted_file_comes_back_with_metadata(home: Home, project_directory: Path, stdio_client: Client) -> None:
    path = project_directory / "other.txt"
    os.setxattr(path, "user.origin", b"\0value")
    os.utime(path, ns=(10**18, 10**18 + 123))
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = path.stat()
    run_file_operations(stdio_client, project_directory, ("remove", "other.txt"))
    assert home.run_command("undo", "--yes").text
    for field in ("st_mode", "st_uid", "st_gid", "st_mtime_ns", "st_nlink"):
        assert getattr(path.stat(), field) == getattr(before, field), field
    assert os.getxattr(path, "user.origin") == b"\0value"


def test_undo_does_not_replace_file_that_draft_has_locked(
    home: Home, project_directory: Path, stdio_client: Client
) -> None:
    run_file_operations(stdio_client, project_directory, ("draft", "note.txt", "new"))
    with (project_directory / "note.txt").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "another process holds its lock" in home.run_command("undo", "--yes").error
    assert (project_directory / "note.txt").read_text() == "new"
    assert "completes an earlier undo" in home.run_command("undo", "--yes").text
    assert (project_directory / "note.txt").read_text() == "one\ntwo\n"


def test_undo_keeps_hard_links(home: Home, project_directory: Path, stdio_client: Client) -> None:
    run_file_operations(stdio_client, project_directory, ("write", "note.txt", "new"))
    (project_directory / "alias.txt").hardlink_to(project_directory / "note.txt")
    assert home.run_command("undo", "--yes").text
    assert (project_directory / "alias.txt").read_text() == "one\ntwo\n"
    assert (project_directory / "alias.txt").samefile(project_directory / "note.txt")
    assert home.run_command("undo", get_last_call_id(home), "--yes").text
    assert (project_directory / "alias.txt").read_text() == "new"


def test_file_too_large_for_journal_is_named_and_rest_is_reverted(
    home: Home, project_directory: Path, stdio_client: Client
) -> None:
    for name in ("deleted.bin", "moved.bin"):
        with (project_directory / name).open("wb") as file:
            file.truncate(TOO_LARGE_SIZE)
    run_file_operations(
        stdio_client, project_directory, ("remove", "deleted.bin"), ("rename", "moved.bin", "src/moved.bin")
    )
    assert read_audit_log(home)[0]["files_too_large"] == [str(project_directory / "deleted.bin")]
    assert "deleted.bin (too large for the undo journal)" in home.run_command("log").text
    assert "deleted.bin was too large" in home.run_command("undo", "--yes").error
    assert (project_directory / "moved.bin").stat().st_size == TOO_LARGE_SIZE and not (
        project_directory / "deleted.bin"
    ).exists()


def create_sparse_file(path: Path, size: int) -> None:
    path.write_text("first line\n")
    os.truncate(path, size)


def test_only_copy_of_unrestorable_file_is_not_deleted(
    home: Home, project_directory: Path, stdio_client: Client
) -> None:
    create_sparse_file(project_directory / "large.bin", TOO_LARGE_SIZE)
    run_file_operations(
        stdio_client,
        project_directory,
        ("write", "note.txt", "new"),
        ("mkdir", "backup"),
        ("copy", "large.bin", "backup/copy.bin"),
        ("remove", "large.bin"),
    )
    error = home.run_command("undo", "--yes").error
    assert "large.bin was too large" in error and "copy.bin is not reverted" in error
    assert (project_directory / "backup/copy.bin").stat().st_size == TOO_LARGE_SIZE
    assert (project_directory / "note.txt").read_text() == "one\ntwo\n"


def test_large_copy_is_deleted_with_warning_if_original_exists(
    home: Home, project_directory: Path, stdio_client: Client
) -> None:
    create_sparse_file(project_directory / "large.bin", TOO_LARGE_SIZE)
    run_file_operations(stdio_client, project_directory, ("copy", "large.bin", "copy.bin"))
    assert "1 of these changes cannot be undone" in home.run_command("undo", "--yes").text
    assert not (project_directory / "copy.bin").exists()


def test_undo_skips_copies_beyond_its_budget_if_file_is_unrestorable(
    home: Home, project_directory: Path, stdio_client: Client
) -> None:
    create_sparse_file(project_directory / "large.bin", TOO_LARGE_SIZE)
    for index in range(5):
        create_sparse_file(project_directory / f"{index}.bin", (26 << 20) + index)
    copies = [("copy", f"{index}.bin", f"{index}.copy") for index in range(5)]
    run_file_operations(stdio_client, project_directory, *copies, ("remove", "large.bin"))
    assert "0.copy is not reverted" in home.run_command("undo", "--yes").error
    assert [path.name for path in project_directory.glob("*.copy")] == ["0.copy"]


def test_undo_does_not_prune_journal_that_it_reads(home: Home, project_directory: Path, stdio_client: Client) -> None:
    # Saving this file triggers pruning, and takes the journals past 512 MiB.
    create_sparse_file(project_directory / "large.bin", 16 << 20)
    original = snapshot_tree(project_directory)
    run_file_operations(stdio_client, project_directory, ("remove", "other.txt"), ("append", "large.bin", "more"))
    call_id = get_last_call_id(home)
    create_sparse_file(home.path / "audit/journal/newer", (512 - 20) << 20)
    assert "Reverted call" in home.run_command("undo", call_id, "--yes").text
    assert snapshot_tree(project_directory) == original


@pytest.mark.parametrize(
    ("directory", "name", "rule"),
    [
        (".cargo", "config.toml", "`.cargo/config.toml`"),
        (".config", "gh/hosts.yml", "`.config/gh/`"),
        ("deploy", "token", "`deploy/token`"),
        ("top", "token", "`/top/token`"),
    ],
)
def test_undo_does_not_move_file_to_protected_path(
    home: Home, project_directory: Path, directory: str, name: str, rule: str
) -> None:
    home.write_settings(f'protect = ["deploy/token", "/top/token"]\n{SETTINGS}')
    client = home.serve_stdio()
    run_file_operations(client, project_directory, ("mkdir", directory))
    run_file_operations(client, project_directory, ("rename", directory, "x"))
    rename_id = get_last_call_id(home)
    parents = [("mkdir", f"x/{parent}") for parent in name.split("/")[:-1]]
    run_file_operations(client, project_directory, *parents, ("write", f"x/{name}", "from the plugin"))
    error = home.run_command("undo", rename_id, "--yes").error
    assert rule in error and "No file was changed" in error
    assert not (project_directory / directory).exists()

    assert home.run_command("undo", "--yes").text
    assert home.run_command("undo", rename_id, "--yes").text
    assert list((project_directory / directory).iterdir()) == []


@pytest.mark.parametrize(("directory", "name"), [(".docker", "config.json"), ("keys", "token")])
def test_undo_does_not_move_hidden_file_to_readable_path(
    home: Home, project_directory: Path, stdio_client: Client, directory: str, name: str
) -> None:
    run_file_operations(stdio_client, project_directory, ("rename", "src", directory))
    stdio_client.close()
    (project_directory / directory / name).write_text("secret")
    home.write_settings(SETTINGS + f'plugins.hostile.env.TOKEN = "${{file:{project_directory}/keys/token}}"')
    assert "lose the protection of" in home.run_command("undo", "--yes").error
    assert not (project_directory / "src").exists()


def test_undo_moves_file_whose_protection_stays_equal(
    home: Home, project_directory: Path, stdio_client: Client
) -> None:
    run_file_operations(stdio_client, project_directory, ("rename", "src", "x"))
    (project_directory / "x/.env").write_text("secret")
    assert home.run_command("undo", "--yes").text
    assert (project_directory / "src/.env").read_text() == "secret"


@pytest.mark.parametrize(
    ("setup", "removal", "siblings"),
    [
        (("write", "src/HEAD", "ref"), ("remove", "src/HEAD"), [("write", "src/commondir", ".")]),
        (("mkdir", "src/refs"), ("rename", "src/refs", "x"), [("write", "src/HEAD", "ref"), ("mkdir", "src/objects")]),
    ],
)
def test_undo_does_not_complete_git_directory(
    home: Home, project_directory: Path, stdio_client: Client, setup: Json, removal: Json, siblings: Json
) -> None:
    run_file_operations(stdio_client, project_directory, setup)
    run_file_operations(stdio_client, project_directory, removal)
    removal_id = get_last_call_id(home)
    run_file_operations(stdio_client, project_directory, *siblings)
    assert "would become a git directory" in home.run_command("undo", removal_id, "--yes").error
    assert not (project_directory / setup[1]).exists()


def test_undo_reverts_each_wasi_0_3_operation(home: Home, project_directory: Path) -> None:
    home.add_plugin("async-component", "guest")
    home.write_settings(SETTINGS + 'plugins.guest.files = "write"')
    client, snapshots = home.serve_stdio(), []
    for tool, path, arguments in [
        ("write", "note.txt", {"text": "replaced"}),
        ("append", "note.txt", {"text": " and appended"}),
        ("mkdir", "new", {}),
        ("write", "new/file.txt", {"text": "new"}),
        ("rename", "src", {"to": str(project_directory / "new/src")}),
        ("remove", "new/src/main.c", {}),
        ("rmdir", "new/src", {}),
    ]:
        snapshots.append(snapshot_tree(project_directory))
        assert not client.call_tool(f"guest_{tool}", path=str(project_directory / path), **arguments).failed
        assert snapshot_tree(project_directory) != snapshots[-1]
    for snapshot in reversed(snapshots):
        assert home.run_command("undo", "--yes").text
        assert snapshot_tree(project_directory) == snapshot


def test_pipelined_calls_to_kept_instance_are_undone_in_turn(home: Home, project_directory: Path) -> None:
    home.write_settings(SETTINGS + 'plugins.hostile.instance = "kept"')
    client, held, appended = home.serve_stdio(), project_directory / "held.txt", project_directory / "appended.txt"
    held.touch()
    appended.touch()
    run_file_operations(client, project_directory, ("hold_file", "held.txt"))
    operations = [(action, "appended.txt", str(index)) for index, action in enumerate(["write_held", "append"] * 4)]
    call_ids = [
        client.start_call("hostile_steps", steps=build_file_operation_steps(project_directory, operation))
        for operation in operations
    ]
    assert [client.finish_call(call_id).text for call_id in call_ids] == ["done"] * len(operations)

    contents = (held.read_text(), appended.read_text())
    assert tuple("".join(sorted(text)) for text in contents) == ("0246", "1357")
    for _ in operations:
        assert home.run_command("undo", "--yes").text
        previous, contents = contents, (held.read_text(), appended.read_text())
        assert contents in {(previous[0][:-1], previous[1]), (previous[0], previous[1][:-1])} - {previous}
    assert contents == ("", "")


def test_change_fails_if_journal_is_unwritable(home: Home, project_directory: Path, stdio_client: Client) -> None:

    (home.path / "audit").write_text("not a directory")
    original = snapshot_tree(project_directory)
    assert "undo journal" in stdio_client.call_tool("files_write_file", path="note.txt", content="new").error
    assert stdio_client.call_tool("hostile_write", path=str(project_directory / "note.txt"), text="new").failed
    assert snapshot_tree(project_directory) == original


def test_timed_out_call_can_be_undone(home: Home, project_directory: Path) -> None:
    home.write_settings(SETTINGS + 'plugins.hostile.timeout = "2s"')
    original = snapshot_tree(project_directory)
    steps = [*build_file_operation_steps(project_directory, ("write", "note.txt", "new")), make_guest_step("spin")]
    assert home.serve_stdio().call_tool("hostile_steps", steps=steps).failed
    assert home.run_command("undo", "--yes").text
    assert snapshot_tree(project_directory) == original


def test_call_of_killed_server_is_logged_and_can_be_undone(home: Home, project_directory: Path) -> None:
    original, client = snapshot_tree(project_directory), home.serve_stdio()
    steps = build_file_operation_steps(
        project_directory, ("write", "note.txt", "new"), ("rename", "src", "moved"), ("remove", "image.bin")
    )
    client.start_call("hostile_steps", steps=[*steps, make_guest_step("sleep", ms=60_000)])
    wait_until(lambda: not (project_directory / "image.bin").exists())
    assert "still running" in home.run_command("undo", "--yes").error
    client.kill()
    run_file_operations(home.serve_stdio(), project_directory, ("write", "note.txt", "after the restart"))

    assert [entry["outcome"] for entry in read_audit_log(home)] == ["ok", "interrupted"]
    assert home.run_command("undo", "--yes").text
    assert "killed during this call" in home.run_command("undo", "--yes").text
    assert snapshot_tree(project_directory) == original


def test_killed_undo_leaves_files_old_or_new_and_rerun_completes_it(
    home: Home, project_directory: Path, stdio_client: Client
) -> None:
    names = [f"many/{index}.txt" for index in range(300)]
    home.make_directory("project", {name: f"old {name}" for name in names})
    original = snapshot_tree(project_directory)
    run_file_operations(
        stdio_client, project_directory, *(("write", name, "new") for name in names), ("rename", "many", "moved")
    )

    with subprocess.Popen([TOOLPEN_BINARY, "undo", "--yes"], env=home.env, stdout=subprocess.DEVNULL) as undo:
        # `wait_until` polls too slowly to stop the undo midway.
        while undo.poll() is None and not (
            (project_directory / names[-9]).exists() and (project_directory / names[-9]).stat().st_size > 3
        ):
            pass
        undo.kill()
    assert all((project_directory / name).read_text() in ("new", f"old {name}") for name in names)
    home.run_command("undo", "--yes")
    assert snapshot_tree(project_directory) == original


def test_undo_never_loses_edit_of_another_process(home: Home, project_directory: Path) -> None:
    path = project_directory / "lines.txt"
    original = "".join(f"old {index};\n" for index in range(20))
    path.write_text(original)
    clients = [home.serve_stdio(), home.serve_stdio()]
    calls = []
    for index in range(20):
        client, edits = clients[index % 2], [{"oldText": f"old {index};", "newText": f"new {index};"}]
        calls.append((client, client.start_call("files_edit_file", path=str(path), edits=edits)))
    assert all(client.finish_call(call_id).text for client, call_id in calls)
    for remaining_count in reversed(range(20)):
        assert home.run_command("undo", "--yes").text
        assert path.read_text().count("new") == remaining_count
    assert path.read_text() == original
