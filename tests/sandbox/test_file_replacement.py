"""Replacing a file, for a draft or for toolpen's own settings, loses no edit and no metadata."""

import fcntl
import os
import struct

import pytest

from harness import Home, make_guest_step, wait_until

ACCESS_ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
OTHER_ID = 12345
requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")


def encode_acl(user_permissions):
    """Returns a Linux ACL for the owner and one other user, with no access for the group."""
    entries = [(0x01, 6, -1), (0x02, user_permissions, OTHER_ID), (0x04, 0, -1), (0x10, 6, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def set_xattr_or_skip(path, name, value):
    try:
        os.setxattr(path, name, value)
    except (AttributeError, OSError) as error:
        pytest.skip(f"this file system does not support {name}: {error}")


def get_file_metadata(path):
    status = path.stat()
    return status.st_uid, status.st_gid, status.st_mode, {name: os.getxattr(path, name) for name in os.listxattr(path)}


@pytest.fixture
def root_directory(hostile_plugin_home: Home):
    hostile_plugin_home.write_settings('[plugins.hostile]\nfiles = "write"')
    return hostile_plugin_home.make_directory("root", {"note.txt": ""})


@pytest.fixture(params=["draft", "settings"])
def file_and_replace_function(request, hostile_plugin_home: Home, root_directory):
    """Returns a file, and a function that replaces it and returns the result."""
    if request.param == "settings":
        return hostile_plugin_home.settings_path, lambda: hostile_plugin_home.run_command("revoke", "hostile")
    client = hostile_plugin_home.serve_stdio(roots=[root_directory])
    return root_directory / "note.txt", lambda: client.call_tool(
        "hostile_draft", path=str(root_directory / "note.txt"), text="new"
    )


def test_mode_acl_attributes_and_symlink_are_kept(file_and_replace_function):
    path, replace = file_and_replace_function
    target = path.rename(path.with_name("target"))
    path.symlink_to("target")
    set_xattr_or_skip(target, "user.comment", b"kept")
    set_xattr_or_skip(target, ACCESS_ACL, encode_acl(6))
    if os.geteuid() == 0:
        os.chown(target, OTHER_ID, OTHER_ID + 1)
    metadata, contents = get_file_metadata(target), target.read_text()
    assert replace().text
    assert path.is_symlink() and target.read_text() != contents and get_file_metadata(target) == metadata


def test_default_acl_of_the_directory_is_not_added(file_and_replace_function):
    path, replace = file_and_replace_function
    set_xattr_or_skip(path.parent, DEFAULT_ACL, encode_acl(4))
    metadata = get_file_metadata(path)
    assert replace().text
    assert get_file_metadata(path) == metadata


def test_hard_links_are_not_separated(file_and_replace_function, root_directory):
    path, replace = file_and_replace_function
    (root_directory / "link").hardlink_to(path)
    contents = path.read_text()
    assert "2 hard links" in replace().error
    assert path.samefile(root_directory / "link") and path.read_text() == contents


@requires_root
def test_new_entries_of_another_users_home_belong_to_that_user(hostile_plugin_home: Home):
    os.chown(hostile_plugin_home.path, OTHER_ID, OTHER_ID)
    existing = set(hostile_plugin_home.path.rglob("*"))
    assert "hostile" in hostile_plugin_home.run_command("grant", "hostile", "--files", "read", "--yes").text
    created = set(hostile_plugin_home.path.iterdir()) - existing
    assert hostile_plugin_home.settings_path in created
    assert {path: path.stat().st_uid for path in created} == dict.fromkeys(created, OTHER_ID)


@pytest.mark.parametrize("name", ["note.txt", "absent.txt"])
def test_edits_from_two_processes_are_all_kept(hostile_plugin_home: Home, root_directory, name):
    clients = [hostile_plugin_home.serve_stdio(roots=[root_directory]) for _ in range(2)]
    lines = [f"{index}\n" for index in range(100)]
    calls = [
        (client, client.start_call("hostile_edit", path=str(root_directory / name), text=line))
        for client, line in zip(clients * 50, lines, strict=True)
    ]
    assert all(client.finish_call(call_id).text == "done" for client, call_id in calls)
    assert sorted((root_directory / name).read_text().splitlines(keepends=True)) == sorted(lines)


@pytest.mark.parametrize("name", ["note.txt", "absent.txt"])
def test_wait_for_another_draft_ends_at_the_timeout(hostile_plugin_home: Home, root_directory, name):
    hostile_plugin_home.add_plugin("hostile", "holder")
    hostile_plugin_home.write_settings(
        '[plugins.hostile]\nfiles = "write"\ntimeout = "2s"\n[plugins.holder]\nfiles = "write"'
    )
    holder, waiter = (
        hostile_plugin_home.serve_stdio(roots=[root_directory]),
        hostile_plugin_home.serve_stdio(roots=[root_directory]),
    )
    path = str(root_directory / name)
    marker = root_directory / "draft-is-open"
    steps = [make_guest_step("draft", path=path, leave=True), make_guest_step("write", path=str(marker))]
    holder.start_call("holder_steps", steps=[*steps, make_guest_step("sleep", ms=3_600_000)])
    wait_until(marker.exists)
    assert "timed out" in waiter.call_tool("hostile_draft", path=path, text="new").error
    holder.kill()
    wait_until(lambda: not waiter.call_tool("hostile_draft", path=path, text="new").failed)
    assert (root_directory / name).read_text() == "new"


@pytest.fixture
def client_with_kept_instance(hostile_plugin_home: Home, root_directory):
    hostile_plugin_home.write_settings('[plugins.hostile]\nfiles = "write"\ninstance = "kept"')
    return hostile_plugin_home.serve_stdio(roots=[root_directory])


def read_directory_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


@pytest.mark.parametrize("is_same_call", [True, False])
@pytest.mark.parametrize(
    ("name", "action", "source", "destination"),
    [
        ("note.txt", "write", "note.txt", ""),
        ("note.txt", "touch", "note.txt", ""),
        ("note.txt", "rename", "other.txt", "note.txt"),
        ("note.txt", "rename", "note.txt", "moved.txt"),
        ("absent.txt", "rename", "other.txt", "absent.txt"),
    ],
)
def test_commit_fails_if_the_file_has_changed(
    client_with_kept_instance, root_directory, is_same_call, name, action, source, destination
):
    (root_directory / "other.txt").touch()
    for path in root_directory.iterdir():
        os.utime(path, (0, 0))
    steps = [
        make_guest_step("draft", path=str(root_directory / name), text="stale", leave=True),
        make_guest_step(
            action, path=str(root_directory / source), to=str(root_directory / destination), text="acknowledged"
        ),
    ]
    if not is_same_call:
        assert client_with_kept_instance.call_tool("hostile_steps", steps=steps).text == "done"
        steps = []
    error = client_with_kept_instance.call_tool("hostile_steps", steps=[*steps, make_guest_step("commit_held")]).error
    assert "after the draft was opened" in error and "retry" in error
    assert "stale" not in read_directory_files(root_directory).values()


@pytest.mark.parametrize("name", ["note.txt", "absent.txt"])
def test_draft_that_outlives_its_call_does_not_block_others(
    hostile_plugin_home: Home, client_with_kept_instance, root_directory, name
):
    path = root_directory / name
    assert client_with_kept_instance.call_tool("hostile_draft", path=str(path), text="held", leave=True).text == "done"
    assert client_with_kept_instance.call_tool("hostile_commit_held").text == "done"
    assert path.read_text() == "held"

    assert client_with_kept_instance.call_tool("hostile_draft", path=str(path), text="stale", leave=True).text == "done"
    assert hostile_plugin_home.run_command("undo", "--yes").text
    assert client_with_kept_instance.call_tool("hostile_draft", path=str(path), text="stale", leave=True).text == "done"
    other_client = hostile_plugin_home.serve_stdio(roots=[root_directory])
    assert other_client.call_tool("hostile_draft", path=str(path), text="other").text == "done"
    assert "retry" in client_with_kept_instance.call_tool("hostile_commit_held").error
    assert path.read_text() == "other"


def test_commit_in_a_later_call_needs_the_lock(client_with_kept_instance, root_directory):
    path = root_directory / "note.txt"
    assert client_with_kept_instance.call_tool("hostile_draft", path=str(path), text="held", leave=True).text == "done"
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert "another draft of it is open" in client_with_kept_instance.call_tool("hostile_commit_held").error
    assert path.read_text() == ""


@pytest.mark.parametrize("action", ["draft", "write"])
def test_concurrent_calls_cannot_complete_a_git_directory(hostile_plugin_home: Home, root_directory, action):
    clients = [hostile_plugin_home.serve_stdio(roots=[root_directory]) for _ in range(2)]
    for index in range(30):
        directory = root_directory / str(index)
        directory.mkdir()
        calls = [
            (client, client.start_call(f"hostile_{action}", path=str(directory / name), text="x" * 100_000))
            for client, name in zip(clients, ["HEAD", "commondir"], strict=True)
        ]
        assert sorted(client.finish_call(call_id).failed for client, call_id in calls) == [False, True]
        assert len(read_directory_files(directory)) == 1
