"""A plugin keeps a contested name for as long as it is installed."""

import shutil

import pytest

from harness import build_hostile_plugin

SETTINGS = '[plugins.older]\nprefix = ""\n[plugins.newer]\nprefix = ""\n'


def build_single_tool_plugin(version, tool="shared"):
    return build_hostile_plugin(version=version, tools=[{"name": tool, "do": "version"}])


def get_shared_tool_owner(home):
    return home.run_command("call", "shared").text.strip()


@pytest.fixture
def home(cold_cache_home):
    cold_cache_home.write_settings(SETTINGS)
    return cold_cache_home


def test_owner_keeps_the_name_without_the_cache(home):
    home.add_plugin(build_single_tool_plugin("older"), "older")
    assert get_shared_tool_owner(home) == "older"
    home.add_plugin(build_single_tool_plugin("newer"), "newer")
    # The owner's file is now the more recently changed one.
    home.add_plugin(build_single_tool_plugin("older"), "older")
    shutil.rmtree(home.cache_directory)
    assert get_shared_tool_owner(home) == "older"

    (home.plugin_directory / "older.wasm").unlink()
    assert get_shared_tool_owner(home) == "newer"


def test_owner_keeps_the_name_against_an_earlier_installed_plugin(home):
    home.add_plugin(build_single_tool_plugin("older", tool="other"), "older")
    home.run_command("list")
    home.add_plugin(build_single_tool_plugin("newer"), "newer")
    assert get_shared_tool_owner(home) == "newer"
    home.add_plugin(build_single_tool_plugin("older"), "older")
    assert get_shared_tool_owner(home) == "newer"

    home.add_plugin(b"broken", "newer")
    assert "newer did not load" in home.run_command("call", "shared").error
    home.add_plugin(build_single_tool_plugin("newer"), "newer")
    assert get_shared_tool_owner(home) == "newer"
