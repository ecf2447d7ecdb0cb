"""Completion, log levels, subscriptions and list changes, in every revision and on every transport."""

import pytest

from harness import REVISIONS, STATELESS_REVISION, Client, Home, Json, RpcError
from harness.client import META_PREFIX

pytestmark = pytest.mark.parametrize("revision", REVISIONS)

LOG_LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]


@pytest.fixture(autouse=True)
def install_plugins(home: Home) -> None:
    home.add_plugin("conformance")
    home.add_plugin("scenario-rust", "notes")
    home.write_settings('[plugins.conformance]\nprefix = ""')


def request_completion(client: Client, ref: Json, name: str, prefix: str, **context: str) -> Json:
    params = {"ref": ref, "argument": {"name": name, "value": prefix}}
    return client.request("completion/complete", params | {"context": {"arguments": context}})["completion"]


def test_completion_filters_and_truncates_values(connect_mcp_client) -> None:
    client = connect_mcp_client()
    prompt_ref = {"type": "ref/prompt", "name": "notes_visit"}
    assert request_completion(client, prompt_ref, "city", "Par")["values"] == ["Paris", "Parma"]
    assert request_completion(client, prompt_ref, "city", "Par", country="Italy")["values"] == ["Parma"]
    assert request_completion(client, {"type": "ref/resource", "uri": "test://static-text"}, "id", "")["values"] == []

    template_ref = {"type": "ref/resource", "uri": "test://template/{id}/data"}
    truncated, filtered = (
        request_completion(client, template_ref, "id", ""),
        request_completion(client, template_ref, "id", "249"),
    )
    assert truncated == {"values": [str(id) for id in range(100, 200)], "total": 150, "hasMore": True}
    assert (filtered["values"], filtered.get("hasMore", False)) == (["249"], False)

    with pytest.raises(RpcError, match="absent") as raised:
        request_completion(client, {"type": "ref/prompt", "name": "absent"}, "city", "")
    assert raised.value.code == -32602


def test_log_messages_are_filtered_by_level(connect_mcp_client, revision: str) -> None:
    client = connect_mcp_client()

    def collect_log_levels(level: str | None) -> list[str]:
        before, params = len(client.get_notifications("message")), {"name": "test_logging_tool"}
        if level and revision == STATELESS_REVISION:
            params["_meta"] = {f"{META_PREFIX}logLevel": level}
        elif level:
            client.request("logging/setLevel", {"level": level})
        client.request("tools/call", params)
        return [notification["level"] for notification in client.get_notifications("message")[before:]]

    default_levels = [] if revision == STATELESS_REVISION else LOG_LEVELS[1:]
    assert collect_log_levels(None) == default_levels
    assert collect_log_levels("debug") == LOG_LEVELS
    assert collect_log_levels("error") == LOG_LEVELS[4:]
    assert collect_log_levels(None) == ([] if revision == STATELESS_REVISION else LOG_LEVELS[4:])
    assert {(notification["logger"], notification["data"]) for notification in client.get_notifications("message")} == {
        ("conformance", "A message")
    }
    with pytest.raises(RpcError) as raised:
        collect_log_levels("loud")
    assert raised.value.code == -32602


def test_resource_updates_are_sent_only_while_subscribed(connect_mcp_client, revision: str) -> None:
    client = connect_mcp_client()

    def subscribe_to_note_resource(title: str) -> int | None:
        uri = f"scenario://notes/{title}"
        if revision != STATELESS_REVISION:
            client.request("resources/subscribe", {"uri": uri})
        return client.listen({"resourceSubscriptions": [uri]})

    def save_notes_and_collect_updates(*titles: str) -> list[str]:
        """Saves `last` after `titles`, so that no earlier update can still be in flight."""
        before = len(client.get_notifications("resources/updated"))
        for title in [*titles, "last"]:
            assert not client.call_tool("notes_save_note", title=title, text="").failed

        def get_updated_note_titles() -> list[str]:
            return [
                notification["uri"].rpartition("/")[2]
                for notification in client.get_notifications("resources/updated")[before:]
            ]

        client.wait_until(
            lambda: (
                get_updated_note_titles().count("last")
                and ("plan" in get_updated_note_titles() or "plan" not in subscription_ids)
            )
        )
        return sorted(get_updated_note_titles())

    subscription_ids = {title: subscribe_to_note_resource(title) for title in ("plan", "last")}
    assert save_notes_and_collect_updates("plan", "other") == ["last", "plan"]
    if (id := subscription_ids.pop("plan")) is None:
        client.request("resources/unsubscribe", {"uri": "scenario://notes/plan"})
    else:
        assert id in [
            notification["_meta"][f"{META_PREFIX}subscriptionId"]
            for notification in client.get_notifications("resources/updated")
        ]
        client.cancel(id)
    assert save_notes_and_collect_updates("plan") == ["last"]


def test_only_list_changed_by_plugin_is_notified(connect_mcp_client) -> None:
    client = connect_mcp_client()
    client.listen()

    def count_list_changes() -> list[int]:
        return [len(client.get_notifications(f"{kind}/list_changed")) for kind in ("tools", "prompts", "resources")]

    assert "extra" not in client.list_tools() | client.list_prompts()
    initial_counts = count_list_changes()
    for trigger, added_counts, expected_listed in [
        ("tool", [1, 0, 0], (True, False)),
        ("prompt", [1, 1, 0], (True, True)),
        ("tool", [2, 1, 0], (False, True)),
    ]:
        assert not client.call_tool(f"test_trigger_{trigger}_change").failed
        expected = [old + new for old, new in zip(initial_counts, added_counts, strict=True)]
        client.wait_until(lambda expected=expected: sum(count_list_changes()) >= sum(expected))
        assert (count_list_changes(), ("extra" in client.list_tools(), "extra" in client.list_prompts())) == (
            expected,
            expected_listed,
        )

    assert client.request("prompts/get", {"name": "extra"})["messages"][0]["content"]["text"] == "Here for now."
    with pytest.raises(RpcError, match="extra"):
        client.call_tool("extra")
