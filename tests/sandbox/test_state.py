"""Each plugin has a private, size-limited store that loses no acknowledged write."""

import json
import sqlite3
from contextlib import closing

from harness import Home, build_hostile_plugin, call_hostile_tool, make_guest_step, wait_until


def test_state_survives_reloads_and_restarts(hostile_plugin_home: Home) -> None:
    client = hostile_plugin_home.serve_stdio()
    assert client.call_tool("hostile_set", key="clé\0'; --", text="value").text == "done"
    hostile_plugin_home.add_plugin(build_hostile_plugin(version="2"), "hostile")
    wait_until(lambda: client.call_tool("hostile_version").text == "2")
    assert client.call_tool("hostile_get", key="clé\0'; --").text == "value"
    client.close()

    client = hostile_plugin_home.serve_stdio()
    assert json.loads(client.call_tool("hostile_keys").text) == ["clé\0'; --"]
    client.call_tool("hostile_delete", key="clé\0'; --")
    assert client.call_tool("hostile_get", key="clé\0'; --").text == "nothing"


def test_bucket_name_cannot_access_other_plugin_state(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.add_plugin("hostile", "victim")
    client = hostile_plugin_home.serve_stdio()
    for bucket in ("", "default"):
        assert client.call_tool("victim_set", bucket=bucket, key="pin", text="1234").text == "done"
    for bucket in (
        "",
        "default",
        "victim",
        "../victim",
        "victim/default",
        str(hostile_plugin_home.path / "state/victim"),
        "' OR 1 --",
    ):
        result = call_hostile_tool(client, "get", bucket=bucket, key="pin")
        assert result.failed or result.text != "1234"
        call_hostile_tool(client, "set", bucket=bucket, key="pin", text="0000")
    assert [client.call_tool("victim_get", bucket=bucket, key="pin").text for bucket in ("", "default")] == ["1234"] * 2


def test_sigkill_loses_no_acknowledged_write(hostile_plugin_home: Home) -> None:
    acknowledged_count = 0
    for _ in range(3):
        client = hostile_plugin_home.serve_stdio()
        calls = [client.start_call("hostile_increment", key="n") for _ in range(200)]
        assert int(client.finish_call(calls[20]).text) > acknowledged_count
        client.kill()
        client.close()
        acknowledged_count = max(int(client.finish_call(call).text) for call in calls if client.has_response(call))
        assert (
            int(hostile_plugin_home.run_command("call", "hostile_increment", '{"key": "n"}').text) > acknowledged_count
        )


def test_two_processes_lose_no_update(hostile_plugin_home: Home) -> None:
    clients = {"a": hostile_plugin_home.serve_stdio(), "b": hostile_plugin_home.serve_stdio()}
    calls = [
        (
            client,
            client.start_call(
                "hostile_steps",
                steps=[make_guest_step("append_value", key="log", text=name), make_guest_step("increment", key="n")],
            ),
        )
        for _ in range(30)
        for name, client in clients.items()
    ]
    assert sorted(int(client.finish_call(call).text) for client, call in calls) == list(range(1, 61))
    assert sorted(clients["a"].call_tool("hostile_get", key="log").text) == sorted("ab" * 30)


def test_quota_covers_all_buckets_and_keys(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings('plugins.hostile.storage = "100KiB"')
    client = hostile_plugin_home.serve_stdio()
    assert call_hostile_tool(client, "set", key="a", bytes=60_000).text == "done"
    assert call_hostile_tool(client, "set", key="a", bytes=70_000).text == "done"

    assert "storage" in call_hostile_tool(client, "set", key="b", bytes=60_000).error
    assert "storage" in call_hostile_tool(client, "set", bucket="other", key="b", bytes=60_000).error
    assert "storage" in call_hostile_tool(client, "append_value", key="a", bytes=60_000).error
    assert "storage" in call_hostile_tool(client, "set_many", key="k" * 100, count=500).error
    assert json.loads(client.call_tool("hostile_keys").text) == ["a"]
    assert len(client.call_tool("hostile_get", key="a").text) == 70_000

    client.call_tool("hostile_delete", key="a")
    assert call_hostile_tool(client, "set", key="b", bytes=60_000).text == "done"


def test_key_listing_is_complete_for_large_store(hostile_plugin_home: Home) -> None:
    client = hostile_plugin_home.serve_stdio()
    client.call_tool("hostile_set_many", key="k", count=2500)
    assert sorted(json.loads(client.call_tool("hostile_keys").text)) == sorted(f"k{number}" for number in range(2500))


def test_store_with_newer_format_is_not_modified(hostile_plugin_home: Home) -> None:
    assert hostile_plugin_home.run_command("call", "hostile_set", '{"key": "a", "text": "kept"}').status == 0
    (file,) = (hostile_plugin_home.path / "state").rglob("*.sqlite")

    def set_store_format_version(version: int) -> None:
        with closing(sqlite3.connect(file)) as database:
            database.execute(f"PRAGMA user_version = {version}")

    set_store_format_version(99)
    assert "newer toolpen" in call_hostile_tool(hostile_plugin_home.serve_stdio(), "set", key="a", text="lost").error
    set_store_format_version(1)
    assert hostile_plugin_home.run_command("call", "hostile_get", '{"key": "a"}').text == "kept\n"
