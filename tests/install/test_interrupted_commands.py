"""A command that fails or is killed loses nothing, and a rerun completes it."""

import json

import pytest

from harness import build_hostile_plugin
from install.interruption import FAIL_READ_ONLY, KILL, interrupt_at_each_mutating_syscall
from install.publishing import (
    COMMON_TOOLS,
    READ_PERMISSION,
    build_plugin_v1,
    build_plugin_v2,
    call_notes_tool,
    inspect_notes_plugin,
    publish_plugin_file,
    snapshot_home,
)

SECRET = {"right": "variable", "name": "TOKEN", "secret": True}


def build_plugin_with_secret(version):
    return build_hostile_plugin(version=version, tools=COMMON_TOOLS, asks=[READ_PERMISSION, SECRET])


@pytest.fixture
def plugin_source_path(home):
    """The file from which `notes` was added. The plugin has grants, a secret and state."""
    path = publish_plugin_file(home, build_plugin_with_secret("1.0"))
    assert home.run_command("add", path, "--yes", input="hunter2\n").text
    call_notes_tool(home, "set", json.dumps({"key": "k", "text": "kept"}))
    return path


def assert_plugin_installed(home, source, version, grant_count):
    plugin = inspect_notes_plugin(home)
    assert (plugin["source"], plugin["version"], len(plugin["grants"])) == (str(source), version, grant_count)
    assert call_notes_tool(home, "get", '{"key": "k"}') == "kept"


@pytest.mark.parametrize("fault", [KILL, FAIL_READ_ONLY])
def test_update(home, plugin_source_path, fault):
    publish_plugin_file(home, build_plugin_with_secret("2.0"))
    for _ in interrupt_at_each_mutating_syscall(home, ["update", "notes", "--yes"], fault):
        plugin = inspect_notes_plugin(home)
        assert plugin["source"] == str(plugin_source_path)
        assert plugin["approved"] or fault == KILL
        assert home.run_command("update", "notes", "--yes").text
        assert_plugin_installed(home, plugin_source_path, "2.0", 2)
        assert inspect_notes_plugin(home)["approved"]


@pytest.mark.parametrize("version", ["1.0", "3.0"])
def test_a_killed_update_keeps_the_grants_if_the_source_changes_again(home, plugin_source_path, version):
    publish_plugin_file(home, build_plugin_with_secret("2.0"))
    for _ in interrupt_at_each_mutating_syscall(home, ["update", "notes", "--yes"], KILL):
        publish_plugin_file(home, build_plugin_with_secret(version))
        assert home.run_command("update", "notes", "--yes").text
        assert_plugin_installed(home, plugin_source_path, version, 2)
        assert inspect_notes_plugin(home)["approved"]
        publish_plugin_file(home, build_plugin_with_secret("2.0"))


@pytest.mark.parametrize("command", ["revoke", "remove"])
@pytest.mark.parametrize("fault", [KILL, FAIL_READ_ONLY])
def test_revoke_and_remove(home, plugin_source_path, command, fault):
    before = snapshot_home(home)
    for syscall in interrupt_at_each_mutating_syscall(home, [command, "notes"], fault):
        if fault == FAIL_READ_ONLY and 'toolpen.toml"' in syscall:
            assert snapshot_home(home) == before
        assert "TOKEN" not in home.settings_path.read_text() or (home.path / "secrets/notes/TOKEN").exists()
        assert home.run_command(command, "notes").text
        assert not (home.path / "secrets/notes").exists()
        if command == "remove":
            assert not list(home.plugin_directory.glob("*notes*"))
            assert home.run_command("add", plugin_source_path).text
        assert_plugin_installed(home, plugin_source_path, "1.0", 0)


def test_a_killed_add_never_exposes_the_previous_plugins_state_or_grants(home, plugin_source_path):
    other_source = publish_plugin_file(home, build_plugin_v2(), "b/notes.wasm")
    (home.plugin_directory / "notes.wasm").unlink()
    for _ in interrupt_at_each_mutating_syscall(home, ["add", other_source], KILL):
        assert not (home.plugin_directory / "notes.wasm").exists()
        assert home.run_command("add", other_source).text
        assert (call_notes_tool(home, "get", '{"key": "k"}'), inspect_notes_plugin(home)["grants"]) == ("nothing", [])
        assert not (home.path / "secrets/notes").exists()
        assert home.run_command("remove", "notes").text
        assert home.run_command("add", plugin_source_path).text
        assert_plugin_installed(home, plugin_source_path, "1.0", 0)


def test_a_killed_add_still_restores_archived_state(home, plugin_source_path):
    assert home.run_command("remove", "notes").text
    for _ in interrupt_at_each_mutating_syscall(home, ["add", plugin_source_path], KILL):
        assert home.run_command("add", plugin_source_path).text
        assert_plugin_installed(home, plugin_source_path, "1.0", 0)


def test_a_killed_build_still_renews_the_approval(home):
    assert home.run_command("new", "notes", "--lang", "c").text
    assert home.run_command("build", "notes", timeout=900).text
    assert home.run_command("grant", "notes", "--files", "read", "--yes").text
    main_file = home.user_directory / "notes/plugin.c"
    main_file.write_text(main_file.read_text().replace("Hello", "Hi"))
    for _ in interrupt_at_each_mutating_syscall(home, ["build", "notes"], KILL):
        assert home.run_command("build", "notes").text
        assert inspect_notes_plugin(home)["approved"]
        assert call_notes_tool(home, "greet", '{"name": "Ada"}') == "Hi, Ada!"


def test_a_killed_restore_keeps_the_replaced_files(home, plugin_source_path):
    assert home.run_command("backup", "backup.tar.gz").text
    publish_plugin_file(home, build_plugin_v1())
    assert home.run_command("update", "--yes").text
    call_notes_tool(home, "set", json.dumps({"key": "k", "text": "newer"}))
    replaced_paths = [home.settings_path, home.plugin_directory / "notes.wasm", home.path / "state/notes/store.sqlite"]
    replaced = {path.read_bytes() for path in replaced_paths}
    for _ in interrupt_at_each_mutating_syscall(home, ["restore", "backup.tar.gz"], KILL):
        assert home.run_command("restore", "backup.tar.gz").text
        assert_plugin_installed(home, plugin_source_path, "1.0", 2)
        assert replaced <= set(snapshot_home(home).values())
