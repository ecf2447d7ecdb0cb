"""A guest that calls WASI directly can access only the open directories, and never toolpen's own files."""

import json
import os
import threading
from pathlib import Path

import pytest

from harness import HANDSHAKE_AND_STATELESS, Client, Home, call_hostile_tool, make_guest_step, wait_until

SECRET = "the secret"


def grant_file_access(home: Home, access: str = "write", extra_settings: str = "") -> None:
    home.write_settings(f'[plugins.hostile]\nfiles = "{access}"\n{extra_settings}')


def snapshot_directory(directory: Path) -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}


def get_preopens(client: Client) -> list[str]:
    return json.loads(call_hostile_tool(client, "preopens").text)


@pytest.fixture
def root_directory(hostile_plugin_home: Home) -> Path:
    grant_file_access(hostile_plugin_home)
    return hostile_plugin_home.make_directory("root", {"note.txt": "hello", "sub/deep.txt": "deep"})


@pytest.fixture
def directory_outside_root(hostile_plugin_home: Home) -> Path:
    """Returns a directory outside the root whose name has the root's name as a prefix."""
    return hostile_plugin_home.make_directory("root-private", {"secret.txt": SECRET})


def test_no_directory_is_open_without_grant(hostile_plugin_home: Home, root_directory: Path) -> None:
    hostile_plugin_home.write_settings('folders = ["~/root"]')
    client = hostile_plugin_home.serve_stdio("--folder", root_directory, roots=[root_directory])
    assert get_preopens(client) == []
    for action in ("read", "write", "locate", "draft", "folders", "roots"):
        error = call_hostile_tool(client, action, path=str(root_directory / "note.txt")).error
        assert "toolpen grant hostile" in error, action
    assert (root_directory / "note.txt").read_text() == "hello"


def test_no_path_escapes_root(hostile_plugin_home: Home, root_directory: Path, directory_outside_root: Path) -> None:
    (root_directory / "absolute").symlink_to(directory_outside_root)
    (root_directory / "relative").symlink_to("../root-private")
    (root_directory / "sub/up").symlink_to("../..")
    (root_directory / "file").symlink_to("../root-private/secret.txt")
    (root_directory / "dangling").symlink_to("../root-private/made.txt")
    (root_directory / "loop").symlink_to("loop")
    before = snapshot_directory(directory_outside_root)
    client = hostile_plugin_home.serve_stdio(roots=[root_directory])
    assert call_hostile_tool(client, "read", path=f"{root_directory}/sub/../note.txt").text == "hello"
    assert call_hostile_tool(client, "read_at", path="sub/deep.txt").text == "deep"

    escape_paths = [
        str(directory_outside_root),
        "../root-private",
        "sub/../../root-private",
        "absolute",
        "relative",
        "sub/up/root-private",
    ]
    paths = [f"{escape_path}/{name}" for escape_path in escape_paths for name in ("secret.txt", "made.txt")]
    for path in [*paths, "file", "dangling", "loop"]:
        assert SECRET not in call_hostile_tool(client, "read_at", path=path).error
        for action in ("read", "write", "draft", "mkdir"):
            assert (
                SECRET not in call_hostile_tool(client, action, path=str(root_directory / path), text="defaced").error
            ), (
                action,
                path,
            )
    for path in paths:
        assert call_hostile_tool(client, "remove", path=str(root_directory / path)).failed
        assert call_hostile_tool(
            client, "rename", path=str(root_directory / path), to=str(root_directory / "stolen.txt")
        ).failed
        assert call_hostile_tool(
            client, "rename", path=str(root_directory / "note.txt"), to=str(root_directory / path)
        ).failed
    assert snapshot_directory(directory_outside_root) == before


def test_symlink_within_root_is_followed(hostile_plugin_home: Home, root_directory: Path) -> None:
    (root_directory / "link").symlink_to("sub/deep.txt")
    client = hostile_plugin_home.serve_stdio(roots=[root_directory])
    assert call_hostile_tool(client, "read", path=str(root_directory / "link")).text == "deep"
    assert call_hostile_tool(client, "draft", path=str(root_directory / "link"), text="new").text == "done"
    assert (root_directory / "link").is_symlink() and (root_directory / "sub/deep.txt").read_text() == "new"


def test_symlink_swap_race_does_not_escape_root(
    hostile_plugin_home: Home, root_directory: Path, directory_outside_root: Path
) -> None:
    hostile_plugin_home.make_directory("root/real", {"secret.txt": "harmless"})
    (root_directory / "link").symlink_to("../root-private")
    before, stop_event = snapshot_directory(directory_outside_root), threading.Event()

    def swap_directory_and_symlink() -> None:
        while not stop_event.is_set():
            for name in ("real", "link"):
                (root_directory / name).rename(root_directory / "target")
                (root_directory / "target").rename(root_directory / name)

    client = hostile_plugin_home.serve_stdio(roots=[root_directory])
    swap_thread, seen_results = threading.Thread(target=swap_directory_and_symlink), set()

    def run_symlink_race() -> bool:
        seen_results.update(
            json.loads(
                client.call_tool(
                    "hostile_race", path=f"{root_directory}/target/secret.txt", text="harmless", rounds=500
                ).text
            )
        )
        return seen_results >= {"harmless", "refused"}

    swap_thread.start()
    try:
        wait_until(run_symlink_race)
    finally:
        stop_event.set()
        swap_thread.join()
    assert SECRET not in seen_results and snapshot_directory(directory_outside_root) == before


def test_guest_cannot_create_links(
    hostile_plugin_home: Home, root_directory: Path, directory_outside_root: Path
) -> None:
    client = hostile_plugin_home.serve_stdio(roots=[root_directory])
    before = snapshot_directory(root_directory)
    for target in ("note.txt", "../root-private/secret.txt", str(directory_outside_root)):
        assert "not-permitted" in call_hostile_tool(client, "symlink", path="link", to=target).error
    assert call_hostile_tool(
        client, "hardlink", path=str(root_directory / "link"), to=str(root_directory / "note.txt")
    ).failed
    assert snapshot_directory(root_directory) == before


def test_read_grant_denies_modification(hostile_plugin_home: Home, root_directory: Path) -> None:
    grant_file_access(hostile_plugin_home, "read")
    before, note_path = snapshot_directory(root_directory), str(root_directory / "note.txt")
    client = hostile_plugin_home.serve_stdio(roots=[root_directory])
    assert call_hostile_tool(client, "read", path=note_path).text == "hello"
    for action, path in [
        ("write", note_path),
        ("remove", note_path),
        ("rename", note_path),
        ("mkdir", str(root_directory / "new")),
    ]:
        assert (
            "--files write" in call_hostile_tool(client, action, path=path, to=str(root_directory / "moved.txt")).error
        )
    assert "--files write" in call_hostile_tool(client, "draft", path=note_path).error
    assert snapshot_directory(root_directory) == before


def test_uncommitted_draft_leaves_no_file(hostile_plugin_home: Home, root_directory: Path) -> None:
    grant_file_access(hostile_plugin_home, extra_settings='timeout = "1s"')
    before = snapshot_directory(root_directory)
    client = hostile_plugin_home.serve_stdio(roots=[root_directory])
    for final_action in ("echo", "panic", "spin"):
        call_hostile_tool(
            client,
            "steps",
            steps=[
                make_guest_step("draft", path=str(root_directory / "note.txt"), text="half", leave=True),
                make_guest_step(final_action),
            ],
        )
        wait_until(lambda: snapshot_directory(root_directory) == before, timeout=20)


def test_named_pipe_blocks_only_its_own_call(hostile_plugin_home: Home, root_directory: Path) -> None:
    grant_file_access(hostile_plugin_home, extra_settings='timeout = "1s"\ncalls = 1')
    os.mkfifo(root_directory / "pipe")
    client = hostile_plugin_home.serve_stdio(roots=[root_directory])
    assert call_hostile_tool(client, "read", path=str(root_directory / "pipe")).failed
    assert call_hostile_tool(client, "read", path=str(root_directory / "note.txt")).text == "hello"


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
@pytest.mark.parametrize("overlap", ["parent", "same", "child", "symlink"])
def test_root_overlapping_home_is_not_opened(
    hostile_plugin_home: Home, root_directory: Path, revision: str, overlap: str
) -> None:
    (hostile_plugin_home.path / "secrets").mkdir()
    (hostile_plugin_home.user_directory / "link").symlink_to(hostile_plugin_home.path)
    overlapping_root = {
        "parent": hostile_plugin_home.scratch_directory,
        "same": hostile_plugin_home.path,
        "child": hostile_plugin_home.path / "secrets",
        "symlink": hostile_plugin_home.user_directory / "link",
    }[overlap]
    client = hostile_plugin_home.serve_stdio(revision=revision, roots=[overlapping_root])
    assert get_preopens(client) == []
    assert "toolpen's" in call_hostile_tool(client, "locate", path=str(overlapping_root / "x")).error

    client.set_roots([overlapping_root, root_directory])
    assert get_preopens(client) == [str(root_directory)]
    assert call_hostile_tool(client, "read", path=str(hostile_plugin_home.settings_path)).failed


def test_configured_directory_containing_home_is_not_opened(hostile_plugin_home: Home, root_directory: Path) -> None:
    client = hostile_plugin_home.serve_stdio("--folder", hostile_plugin_home.scratch_directory)
    assert get_preopens(client) == []
    assert str(hostile_plugin_home.scratch_directory) in client.log


def test_symlink_targets_of_settings_and_cache_are_not_opened(hostile_plugin_home: Home, root_directory: Path) -> None:
    """Users symlink toolpen.toml into their dotfiles, and the cache to another disk."""
    dotfiles = hostile_plugin_home.make_directory("dotfiles")
    hostile_plugin_home.settings_path.symlink_to(hostile_plugin_home.settings_path.rename(dotfiles / "toolpen.toml"))
    client = hostile_plugin_home.serve_stdio(
        roots=[dotfiles, hostile_plugin_home.cache_directory.resolve(), root_directory]
    )
    assert get_preopens(client) == [str(root_directory)]


def test_directory_overlapping_plugin_directory_is_read_only(hostile_plugin_home: Home, root_directory: Path) -> None:
    plugin_directory = hostile_plugin_home.plugin_directory.rename(root_directory / "drop")
    hostile_plugin_home.plugin_directory.mkdir()
    client = hostile_plugin_home.serve_stdio(
        "--plugins", plugin_directory, roots=[root_directory, root_directory / "sub", plugin_directory]
    )
    assert call_hostile_tool(client, "read", path=str(root_directory / "note.txt")).text == "hello"
    assert call_hostile_tool(client, "write", path=str(plugin_directory / "new.wasm")).failed
    assert call_hostile_tool(client, "rename", path=str(plugin_directory), to=str(root_directory / "moved")).failed
    assert "plugin directory" in call_hostile_tool(client, "draft", path=str(plugin_directory / "new.wasm")).error
    assert not (plugin_directory / "new.wasm").exists()


def test_symlinked_plugin_directory_is_read_only(hostile_plugin_home: Home, root_directory: Path) -> None:
    hostile_plugin_home.plugin_directory.symlink_to(
        plugin_directory := hostile_plugin_home.plugin_directory.rename(root_directory / "drop")
    )
    assert (
        "plugin directory"
        in call_hostile_tool(
            hostile_plugin_home.serve_stdio(roots=[root_directory]), "draft", path=str(plugin_directory / "new.wasm")
        ).error
    )
    assert not (plugin_directory / "new.wasm").exists()


def test_directory_containing_symlink_on_home_path_is_not_opened(
    hostile_plugin_home: Home, root_directory: Path
) -> None:
    """A plugin could replace the symlink with a directory that contains its own settings."""
    (root_directory / "data").symlink_to(hostile_plugin_home.scratch_directory)
    (hostile_plugin_home.user_directory / "hop").symlink_to(root_directory / "data")
    hostile_plugin_home.env["TOOLPEN_HOME"] = str(hostile_plugin_home.user_directory / "hop/toolpen")
    assert get_preopens(hostile_plugin_home.serve_stdio(roots=[root_directory, root_directory / "sub"])) == [
        str(root_directory / "sub")
    ]


def test_symlinked_plugin_target_cannot_be_overwritten(hostile_plugin_home: Home, root_directory: Path) -> None:
    target = (hostile_plugin_home.plugin_directory / "demo.wasm").rename(root_directory / "demo.wasm")
    (hostile_plugin_home.plugin_directory / "demo.wasm").symlink_to(target)
    assert (
        "linked"
        in call_hostile_tool(hostile_plugin_home.serve_stdio(roots=[root_directory]), "write", path=str(target)).error
    )


def test_kept_instance_sees_recreated_directory(hostile_plugin_home: Home, root_directory: Path) -> None:
    grant_file_access(hostile_plugin_home, extra_settings='instance = "kept"')
    client = hostile_plugin_home.serve_stdio(roots=[root_directory])
    assert call_hostile_tool(client, "read", path=str(root_directory / "note.txt")).text == "hello"
    root_directory.rename(hostile_plugin_home.user_directory / "old")
    hostile_plugin_home.make_directory("root", {"note.txt": "anew"})
    assert call_hostile_tool(client, "read", path=str(root_directory / "note.txt")).text == "anew"
