"""`state/.origins`, `state/.removed` and `state/.builds` of commit 9fdc1cd, and the projects of its `toolpen new`."""

import pytest

import harness.home
from harness import REPO_ROOT, TOOLPEN_BINARY, get_plugin_path
from install.publishing import OciRegistry, run_failing_command
from release.pinned_home import GRAPH, extract_fixtures, install_binary, substitute_placeholders

BUILD_TIMEOUT = 1200


def inspect_plugin(home, name):
    return home.run_command("inspect", name, "--json").json


@pytest.fixture
def use_installed_binary(pinned_release_home, monkeypatch):
    monkeypatch.setattr(harness.home, "TOOLPEN_BINARY", install_binary(pinned_release_home, TOOLPEN_BINARY))


def test_plugins_from_a_url_and_a_registry_update_with_their_grants(pinned_release_home, mock_download_server):
    registry = OciRegistry(pinned_release_home)
    substitute_placeholders(pinned_release_home, registry=registry.host)
    reference = registry.push("team/pulled:1", (pinned_release_home.plugin_directory / "scenario-c.wasm").read_bytes())
    for name, source in [("downloaded", f"{mock_download_server.url}/downloaded.wasm"), ("pulled", reference)]:
        assert f"Updated {name}" in pinned_release_home.run_command("update", name, "--yes").text
        plugin = inspect_plugin(pinned_release_home, name)
        assert (plugin["source"], plugin["approved"], plugin["grants"]) == (source, True, [{"files": "read"}])
        result = pinned_release_home.run_command("call", f"{name}_pick", '{"text": "new"}', "--json").json
        assert result["structuredContent"]["text"] == "new"


def test_the_pin_and_the_public_key_still_apply(pinned_release_home):
    assert "up to date" in pinned_release_home.run_command("update", "scenario", "--yes").text
    unsigned = (pinned_release_home.plugin_directory / "scenario-c.wasm").read_bytes()
    pinned_release_home.make_directory("published", {"scenario.wasm": unsigned, "pinned.wasm": unsigned})
    assert "no valid signature" in run_failing_command(pinned_release_home, "update", "scenario", "--yes")
    assert "is pinned" in pinned_release_home.run_command("update", "pinned", "--yes").text
    assert pinned_release_home.run_command("call", "pinned_greet", '{"name": "Ada"}').text == "Hello, Ada!\n"


@pytest.mark.usefixtures("use_installed_binary")
def test_a_first_party_plugin_updates_and_removed_state_returns(pinned_release_home):
    first_party_file = pinned_release_home.scratch_directory / "prefix/share/toolpen/plugins/memory.wasm"
    first_party_file.write_bytes(get_plugin_path("memory").read_bytes())
    assert "Updated memory" in pinned_release_home.run_command("update", "memory", "--yes").text
    assert pinned_release_home.run_command("add", "memory", "--name", "removed").text
    client = pinned_release_home.serve_stdio()
    assert [client.call_tool(f"{name}_read_graph").structured for name in ("memory", "removed")] == [GRAPH, GRAPH]


@pytest.mark.timeout(BUILD_TIMEOUT)
@pytest.mark.parametrize(
    ("language", "main_file"), [("rust", "src/lib.rs"), ("python", "plugin.py"), ("js", "plugin.js"), ("c", "plugin.c")]
)
def test_a_project_of_the_release_builds(home, oauth_issuer, mock_download_server, language, main_file):
    extract_fixtures(home, issuer=oauth_issuer.mock.host, site=mock_download_server.host)
    # The SDK's dependencies are already compiled there.
    home.env["CARGO_BUILD_BUILD_DIR"] = str(REPO_ROOT / "target/guests")
    name = f"starter-{language}"
    project = home.user_directory / "projects" / name
    (project / main_file).write_text((project / main_file).read_text().replace("Hello", "Hi"))
    assert home.run_command("build", project, timeout=BUILD_TIMEOUT).text
    assert home.run_command("call", f"{name}_greet", '{"name": "Ada"}', timeout=BUILD_TIMEOUT).text == "Hi, Ada!\n"
    if language == "c":
        # The release built and approved this project, and its record in `state/.builds` renews the approval.
        plugin = inspect_plugin(home, name)
        assert (plugin["approved"], plugin["grants"]) == (True, [{"files": "read"}])
