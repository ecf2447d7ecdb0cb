"""All data that commit 9fdc1cd stored, in SQLite or in a shared store, is readable and still counts against quotas."""

import json

import pytest

from harness.valkey import ValkeyServer
from release.pinned_home import (
    BUCKETS,
    GRAPH,
    KEY,
    LARGE_VALUE_SIZE,
    SHARED_STORE_SETTING,
    connect_all_users,
    format_expected_bucket_value,
)


def use_shared_store(home):
    valkey = ValkeyServer(home)
    for command in json.loads((home.scratch_directory / "valkey.json").read_text()):
        valkey.run_command(*command)
    for path in home.path.glob("state/*/store.sqlite*"):
        path.unlink()
    home.env["RELEASE_STORE"] = valkey.url
    home.write_settings(SHARED_STORE_SETTING + home.settings_path.read_text())


def back_up_and_restore(home):
    assert home.run_command("backup", "backup.tar.gz").text
    for path in home.path.glob("state/*/store.sqlite*"):
        path.unlink()
    assert home.run_command("restore", "backup.tar.gz").text


@pytest.fixture(params=["sqlite", "restored backup", "valkey"])
def home_per_store_backend(request, pinned_release_home):
    assert (pinned_release_home.path / "state/buckets/store.sqlite-wal").stat().st_size > 0
    if request.param == "valkey":
        use_shared_store(pinned_release_home)
    elif request.param == "restored backup":
        back_up_and_restore(pinned_release_home)
    return pinned_release_home


def test_every_user_and_bucket_keeps_its_data_and_usage(home_per_store_backend, oauth_issuer):
    for user, client in connect_all_users(home_per_store_backend, oauth_issuer):
        for bucket in BUCKETS:
            assert client.call_tool("buckets_get", bucket=bucket, key=KEY).text == format_expected_bucket_value(
                user, bucket
            )
        assert json.loads(client.call_tool("buckets_keys").text) == [KEY, "large"]
        assert client.call_tool("buckets_get", key="large").text == "b".ljust(LARGE_VALUE_SIZE, "x")
        assert "storage" in client.call_tool("buckets_set", key="second", bytes=LARGE_VALUE_SIZE).error
        assert client.call_tool("buckets_delete", key="large").text == "done"
        assert client.call_tool("buckets_set", key="second", bytes=LARGE_VALUE_SIZE).text == "done"


@pytest.mark.parametrize("is_upgraded", [False, True], ids=["released memory", "current memory"])
def test_the_memory_graph_is_complete(home_per_store_backend, is_upgraded):
    if is_upgraded:
        home_per_store_backend.add_plugin("memory")
    client = home_per_store_backend.serve_stdio()
    assert client.call_tool("memory_read_graph").structured == GRAPH
    assert not client.call_tool(
        "memory_add_observations", observations=[{"entityName": "Engine", "contents": ["New"]}]
    ).failed
    assert client.call_tool("memory_search_nodes", query="New").structured["entities"][0]["name"] == "Engine"


def test_shared_keys_stay_with_the_source_that_had_the_name_at_the_upgrade(pinned_release_home):
    use_shared_store(pinned_release_home)
    original = pinned_release_home.user_directory / "published/scenario.wasm"
    other = pinned_release_home.make_directory("other", {"scenario.wasm": original.read_bytes()}) / "scenario.wasm"
    for source, expected in [(other, None), (original, "héllo")]:
        assert pinned_release_home.run_command("remove", "scenario").text
        assert pinned_release_home.run_command("add", source).text
        assert pinned_release_home.run_command("call", "store_get", '{"key": "greeting"}').json == {"value": expected}
