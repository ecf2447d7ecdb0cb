"""Settings never fail open while their file is being saved."""

import pytest

from harness import RpcError, wait_until

SETTINGS = 'folders = ["~/notes"]\n[plugins.p]\nfiles = "read"\ntools = ["read"]\n'


@pytest.fixture
def note_file_path(home):
    home.add_plugin("hostile", "p")
    home.write_settings(SETTINGS)
    return str(home.make_directory("notes", {"a.txt": "hello"}) / "a.txt")


@pytest.mark.parametrize("state", ["missing", "empty"])
def test_hidden_tools_stay_hidden_during_a_save_that_ends_in_a_typo(home, note_file_path, state):
    client = home.serve_stdio()
    assert list(client.list_tools()) == ["p_read"]
    home.settings_path.unlink() if state == "missing" else home.settings_path.write_text("")
    # A call of an unlisted tool makes the server read the settings.
    with pytest.raises(RpcError, match="no tool"):
        client.call_tool("p_echo")
    home.write_settings(SETTINGS + "timeuot = 1")
    with pytest.raises(RpcError, match="no tool"):
        client.call_tool("p_echo")
    assert list(client.list_tools()) == ["p_read"]


def test_deleting_the_settings_ends_grants_and_keeps_filters(home, note_file_path):
    client = home.serve_stdio()
    assert not client.call_tool("p_read", path=note_file_path).failed
    home.settings_path.unlink()
    wait_until(lambda: client.call_tool("p_read", path=note_file_path).failed)
    assert list(client.list_tools()) == ["p_read"]
    wait_until(lambda: "Every grant has ended" in client.log)

    home.write_settings(SETTINGS)
    wait_until(lambda: not client.call_tool("p_read", path=note_file_path).failed)
