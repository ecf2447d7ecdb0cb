"""A running server applies changes to the plugin directory and the settings atomically."""

import shutil
from collections import Counter

import pytest

from harness import (
    HANDSHAKE_AND_STATELESS,
    STATELESS_REVISION,
    Client,
    Home,
    RpcError,
    build_hostile_plugin,
    get_plugin_path,
    make_guest_step,
    wait_until,
)

TOOLS = [{"name": name, "do": name} for name in ("version", "steps", "set", "read")]


def build_plugin_version(version: str) -> bytes:
    """Returns a plugin whose tool names are fixed and whose tool descriptions equal `version`."""
    return build_hostile_plugin(version=version, tools=[tool | {"description": version} for tool in TOOLS])


def count_list_changes(client: Client) -> Counter[str]:
    """Returns the number of `list_changed` notifications per list, after a round trip that flushes pending ones."""
    client.request("tools/list")
    return +Counter(
        {kind: len(client.get_notifications(f"{kind}/list_changed")) for kind in ("tools", "prompts", "resources")}
    )


def wait_for_list_changes(client: Client, count: int, kind: str = "tools") -> None:
    client.wait_until(lambda: len(client.get_notifications(f"{kind}/list_changed")) >= count)


def wait_for_plugin_version(client: Client, version: str) -> None:
    wait_until(lambda: client.call_tool("p_version").text == version)


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_plugin_add_replace_rename_and_delete_are_applied(home: Home, revision: str) -> None:
    client = home.serve_stdio(revision=revision)
    client.listen()
    assert client.list_tools() == {}

    file = home.add_plugin(build_plugin_version("1"), "p")
    wait_for_list_changes(client, 1)
    assert client.call_tool("p_version").text == "1"

    home.add_plugin(build_plugin_version("2"), "p")
    wait_for_list_changes(client, 2)
    assert client.call_tool("p_version").text == client.list_tools()["p_version"]["description"] == "2"
    assert count_list_changes(client) == {"tools": 2}

    file = file.rename(home.plugin_directory / "q.wasm")
    wait_until(lambda: "q_version" in client.list_tools() and "p_version" not in client.list_tools())
    assert client.call_tool("q_version").text == "2"

    change_count = count_list_changes(client)["tools"]
    file.unlink()
    wait_for_list_changes(client, change_count + 1)
    assert client.list_tools() == {}
    with pytest.raises(RpcError):
        client.call_tool("q_version")


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_only_changed_lists_are_notified(home: Home, revision: str) -> None:
    home.add_plugin(build_hostile_plugin(version="1", tools=TOOLS), "p")
    client = home.serve_stdio(revision=revision)
    client.listen()
    assert (len(client.list_tools()), client.list_prompts(), client.list_resource_templates()) == (len(TOOLS), {}, {})

    home.add_plugin(build_hostile_plugin(version="2", tools=TOOLS), "p")
    wait_for_plugin_version(client, "2")
    assert count_list_changes(client) == {}

    home.add_plugin(build_hostile_plugin(tools=TOOLS, prompts=[{"name": "poem"}]), "p")
    wait_for_list_changes(client, 1, "prompts")
    assert count_list_changes(client) == {"prompts": 1}

    home.add_plugin(build_hostile_plugin(tools=TOOLS, prompts=[{"name": "poem"}], templates=[{"uri": "x://{y}"}]), "p")
    wait_for_list_changes(client, 1, "resources")
    assert count_list_changes(client) == {"prompts": 1, "resources": 1}


def test_notifications_require_matching_subscription(home: Home) -> None:
    client = home.serve_stdio(revision=STATELESS_REVISION)
    home.add_plugin("demo", "first")
    wait_until(client.list_tools)
    assert count_list_changes(client) == {}

    subscription_id = client.listen({"promptsListChanged": True})
    home.add_plugin("demo", "second")
    wait_for_list_changes(client, 1, "prompts")
    assert count_list_changes(client) == {"prompts": 1}
    assert (
        client.get_notifications("prompts/list_changed")[0]["_meta"]["io.modelcontextprotocol/subscriptionId"]
        == subscription_id
    )

    client.cancel(subscription_id)
    client.list_tools()
    home.add_plugin("demo", "third")
    wait_until(lambda: "third_add" in client.list_tools())
    assert count_list_changes(client) == {"prompts": 1}


def test_partially_written_plugin_does_not_interrupt_calls(home: Home) -> None:
    file, new_bytes = home.add_plugin(build_plugin_version("1"), "p"), build_plugin_version("2")
    client = home.serve_stdio()
    client.list_tools()

    with file.open("wb", buffering=0) as open_file:
        open_file.write(new_bytes[: len(new_bytes) // 2])
        # The server logs an error once it has read the partial file.
        while "p.wasm" not in client.log:
            assert client.call_tool("p_version").text == "1"
        assert client.call_tool("p_version").text == "1"
        assert count_list_changes(client) == {}
        open_file.write(new_bytes[len(new_bytes) // 2 :])
    wait_for_plugin_version(client, "2")
    wait_for_list_changes(client, 1)
    assert count_list_changes(client) == {"tools": 1}


def test_no_call_fails_during_reloads(home: Home) -> None:
    home.add_plugin(build_plugin_version("1"), "p")
    client = home.serve_stdio()
    for old, new in ["12", "21"] * 2:
        home.add_plugin(build_plugin_version(new), "p")
        seen_versions = set()
        while seen_versions != {new}:
            calls = [client.start_call("p_version") for _ in range(20)]
            seen_versions = {client.finish_call(call).text for call in calls}
            assert seen_versions <= {old, new}


def test_running_call_finishes_on_original_version(home: Home) -> None:
    home.add_plugin(build_plugin_version("1"), "p")
    client = home.serve_stdio()
    call = client.start_call("p_steps", steps=[make_guest_step("await_key", key="go"), make_guest_step("version")])
    wait_for_plugin_version(client, "1")

    home.add_plugin(build_plugin_version("2"), "p")
    wait_for_plugin_version(client, "2")
    assert client.call_tool("p_set", key="go").text == "done"
    assert client.finish_call(call).text == "1"


def test_last_valid_version_runs_with_current_grants(home: Home) -> None:
    note_path = str(home.make_directory("notes", {"a.txt": "hello"}) / "a.txt")
    home.add_plugin(build_plugin_version("1"), "p")
    home.write_settings('folders = ["~/notes"]\nplugins.p.files = "read"')
    client = home.serve_stdio()
    assert client.call_tool("p_read", path=note_path).text == "hello"

    home.add_plugin(b"no longer wasm", "p")
    wait_until(lambda: "p.wasm" in client.log)
    assert client.call_tool("p_read", path=note_path).text == "hello"

    home.write_settings('folders = ["~/notes"]')
    wait_until(lambda: client.call_tool("p_read", path=note_path).failed)
    assert client.call_tool("p_version").text == "1"


def test_request_waits_for_loading_plugin(cold_cache_home: Home) -> None:
    cold_cache_home.add_plugin("demo")
    client = cold_cache_home.serve_stdio(precompile=False, revision=STATELESS_REVISION)
    call = client.start_call("demo_add", a=1, b=2)
    read_id = client.send_request("resources/read", {"uri": "greeting://Ada"})
    prompt_id = client.send_request("prompts/get", {"name": "demo_code_review", "arguments": {"code": "x"}})
    assert client.finish_call(call).text == "3"
    assert client.wait_for_result(read_id)["contents"][0]["text"] == "Hello, Ada!"
    assert client.wait_for_result(prompt_id)["messages"]


def test_settings_reload_and_invalid_settings_keep_previous(home: Home) -> None:
    home.add_plugin("demo")
    client = home.serve_stdio()
    client.list_tools()

    home.write_settings('[plugins.demo]\ntools = ["add"]')
    wait_for_list_changes(client, 1)
    assert list(client.list_tools()) == ["demo_add"]
    assert count_list_changes(client) == {"tools": 1}

    home.write_settings('[plugins.demo]\ntols = ["echo"]')
    wait_until(lambda: "tols" in client.log)
    assert "line 2" in client.log and "last good" in client.log
    assert list(client.list_tools()) == ["demo_add"]

    home.write_settings("# No settings.")
    wait_for_list_changes(client, 2)
    assert list(client.list_tools()) == ["demo_add", "demo_echo"]


def test_plugin_directory_can_be_deleted_and_recreated(home: Home) -> None:
    home.add_plugin("demo")
    client = home.serve_stdio()
    shutil.rmtree(home.plugin_directory)
    wait_until(lambda: client.list_tools() == {})
    home.plugin_directory.mkdir(exist_ok=True)
    for version in "12":
        home.add_plugin(build_plugin_version(version), "p")
        wait_until(lambda version=version: client.list_tools().get("p_version", {}).get("description") == version)


def test_kubernetes_symlink_swap_triggers_reload(home: Home) -> None:
    def mount_plugin_version_by_symlink(version: str) -> None:
        (home.plugin_directory / f"..{version}").mkdir()
        (home.plugin_directory / f"..{version}/p.wasm").write_bytes(build_plugin_version(version))
        (home.plugin_directory / "..next").symlink_to(f"..{version}")
        (home.plugin_directory / "..next").rename(home.plugin_directory / "..data")

    mount_plugin_version_by_symlink("1")
    (home.plugin_directory / "p.wasm").symlink_to("..data/p.wasm")
    client = home.serve_stdio()
    assert client.call_tool("p_version").text == "1"
    mount_plugin_version_by_symlink("2")
    wait_for_plugin_version(client, "2")


def test_custom_plugin_directory_loads_only_wasm_files(home: Home) -> None:
    demo = get_plugin_path("demo").read_bytes()
    files = {"demo.wasm": demo, "LOUD.WASM": demo, "half.wasm.part": demo, "._demo.wasm": b"\0", "README.md": "Hello"}
    directory = home.make_directory("drop", files)
    home.add_plugin("hostile")
    client = home.serve_stdio("--plugins", directory)
    assert client.call_tool("demo_add", a=1, b=2).text == client.call_tool("loud_add", a=1, b=2).text == "3"
    assert {name.split("_")[0] for name in client.list_tools()} == {"demo", "loud"}
    assert "not loaded" not in client.log
