"""A plugin never gets the state of another source's plugin of the same name, locally or in a shared store."""

import tomllib

import pytest

from harness import Home, wait_until
from harness.valkey import ValkeyServer
from install.publishing import (
    build_plugin_v1,
    build_plugin_v2,
    call_notes_tool,
    inspect_notes_plugin,
    publish_plugin_file,
    run_failing_command,
)


@pytest.fixture
def valkey_server(home):
    server = ValkeyServer(home)
    home.write_settings(f'store = "{server.url}"')
    return server


def write_plugin_state_value(home, text):
    assert call_notes_tool(home, "set", f'{{"key": "k", "text": "{text}"}}') == "done"


def read_plugin_state_value(home):
    return call_notes_tool(home, "get", '{"key": "k"}')


def create_replica_home(home, name):
    replica = home.enter_context(Home(home.scratch_directory / name))
    replica.write_settings(home.settings_path.read_text())
    return replica


@pytest.mark.usefixtures("valkey_server")
def test_each_source_has_its_own_keys_in_a_shared_store(home):
    sources = {name: publish_plugin_file(home, build_plugin_v1(), f"{name}/notes.wasm") for name in ("first", "second")}
    client = home.serve_stdio()
    for name, source in sources.items():
        assert home.run_command("add", source).text
        wait_until(client.list_tools)
        assert client.call_tool("notes_get", key="k").text == "nothing"
        assert client.call_tool("notes_set", key="k", text=name).text == "done"
        assert home.run_command("remove", "notes").text
        wait_until(lambda: not client.list_tools())

    for name, source in sources.items():
        for machine in (home, create_replica_home(home, f"replica-{name}")):
            publish_plugin_file(home, build_plugin_v1(), f"{name}/notes.wasm")
            assert machine.run_command("add", source).text
            publish_plugin_file(home, build_plugin_v2(), f"{name}/notes.wasm")
            assert "Updated" in machine.run_command("update", "--yes").text
            assert read_plugin_state_value(machine) == name
            assert machine.run_command("remove", "notes").text


@pytest.mark.usefixtures("valkey_server")
def test_remove_separates_plugins_that_are_dropped_in(home):
    for text in ("first", "second"):
        home.add_plugin(build_plugin_v1(), "notes")
        assert read_plugin_state_value(home) == "nothing"
        write_plugin_state_value(home, text)
        assert home.run_command("remove", "notes").text
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1())).text
    assert read_plugin_state_value(home) == "nothing"


@pytest.mark.usefixtures("valkey_server")
def test_a_replica_with_a_copy_of_the_file_shares_the_state(home):
    replica = create_replica_home(home, "replica")
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1())).text
    write_plugin_state_value(home, "shared")
    replica.add_plugin(build_plugin_v1(), "notes")
    assert read_plugin_state_value(replica) == "shared"


@pytest.mark.parametrize("is_file_deleted", [False, True])
def test_build_refuses_the_name_of_an_added_plugin(home, is_file_deleted):
    source = publish_plugin_file(home, build_plugin_v1())
    assert home.run_command("add", source, "--yes").text
    write_plugin_state_value(home, "private")
    if is_file_deleted:
        (home.plugin_directory / "notes.wasm").unlink()
    assert home.run_command("new", "Notes", "--lang", "c").text
    error = run_failing_command(home, "build", "Notes")
    assert f"already a plugin notes, from {source}; run `toolpen remove notes` first" in error

    assert home.run_command("remove", "notes").text
    assert home.run_command("build", "Notes", timeout=900).text
    assert call_notes_tool(home, "greet", '{"name": "Ada"}') == "Hello, Ada!"
    assert not (home.path / "state/notes").exists()


def test_add_update_and_remove_treat_folders_and_unprotect_as_grants(home):
    source = publish_plugin_file(home, build_plugin_v1())
    directory = home.make_directory("notes")

    def grant_directory_and_protected_path():
        assert home.run_command("grant", "notes", "--folder", directory, "--unprotect", ".vscode/", "--yes").text
        return inspect_notes_plugin(home)["grants"]

    assert home.run_command("add", source, "--yes").text
    grants = grant_directory_and_protected_path()
    publish_plugin_file(home, build_plugin_v2())
    output = home.run_command("update", "--yes").text
    assert str(directory) in output and ".vscode/" in output
    assert (inspect_notes_plugin(home)["grants"], len(grants)) == (grants, 3)

    (home.plugin_directory / "notes.wasm").unlink()
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1(), "b/notes.wasm")).text
    assert not tomllib.loads(home.settings_path.read_text())["plugins"]["notes"]
    grant_directory_and_protected_path()
    assert home.run_command("remove", "notes").text
    assert not tomllib.loads(home.settings_path.read_text())["plugins"]["notes"]


@pytest.mark.parametrize("has_shared_store", [False, True])
@pytest.mark.parametrize("is_dropped_in", [False, True])
def test_replace_passes_on_the_state_but_not_the_grants(home, request, has_shared_store, is_dropped_in):
    if has_shared_store:
        request.getfixturevalue("valkey_server")
    if is_dropped_in:
        home.add_plugin(build_plugin_v1(), "notes")
    else:
        assert home.run_command("add", publish_plugin_file(home, build_plugin_v1(), "v1/notes.wasm")).text
    assert home.run_command("grant", "notes", "--yes").text
    write_plugin_state_value(home, "kept")
    source = publish_plugin_file(home, build_plugin_v2(), "v2/notes.wasm")
    assert "--replace" in run_failing_command(home, "add", source)
    assert home.run_command("add", source, "--replace").text
    assert (read_plugin_state_value(home), inspect_notes_plugin(home)["grants"]) == ("kept", [])
    publish_plugin_file(home, build_plugin_v1(), "v2/notes.wasm")
    assert "Updated" in home.run_command("update", "--yes").text
    assert read_plugin_state_value(home) == "kept"
