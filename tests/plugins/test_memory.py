"""Tests of the memory plugin: concurrency, pagination and imports."""

import json
import re

from harness import Home, Json
from plugins.memory_helpers import SAMPLE_GRAPH, make_entity, make_relation, serve_memory_plugin

RESULT_SIZE_LIMIT = 256 << 10


def serialize_jsonl(graph: Json) -> str:
    records = [{"type": "entity", **item} for item in graph["entities"]]
    records += [{"type": "relation", **item} for item in graph["relations"]]
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records)


def test_concurrent_writes_from_two_servers_survive_sigkill(home: Home) -> None:
    clients = [serve_memory_plugin(home), home.serve_stdio()]
    assert not clients[0].call_tool("create_entities", entities=[make_entity("shared")]).failed
    calls = []
    for number in range(40):
        client, observation = clients[number % 2], {"entityName": "shared", "contents": [f"{number}"]}
        calls.append((client, client.start_call("add_observations", observations=[observation])))
        calls.append(
            (
                client,
                client.start_call("create_entities", entities=[make_entity(f"{number}"), make_entity("contested")]),
            )
        )
    assert sum(client.finish_call(call).text.count("contested") for client, call in calls) == 1
    for client in clients:
        client.kill()
    shared, *others = home.serve_stdio().call_tool("read_graph").structured["entities"]
    numbers = sorted(map(str, range(40)))
    assert sorted(shared["observations"]) == numbers
    assert sorted(other["name"] for other in others) == [*numbers, "contested"]


def test_pagination_returns_whole_graph(home: Home) -> None:
    graph = {
        "entities": [make_entity("big", *(f"fact {number} é" * 9 for number in range(4000)))]
        + [make_entity(f"small {number}", *["a", "b"][: number % 3]) for number in range(3000)],
        "relations": [make_relation("big", f"small {number}") for number in range(3000)],
    }
    client = serve_memory_plugin(home)
    assert not client.call_tool("import_graph", contents=serialize_jsonl(graph)).failed
    names = [item["name"] for item in graph["entities"]]
    for tool, arguments in {
        "read_graph": {},
        "search_nodes": {"query": "PERSON"},
        "open_nodes": {"names": names},
    }.items():
        entities, relations, offsets = {}, [], ["0"]
        while offsets:
            result = client.call_tool(tool, arguments, offset=int(offsets[0]))
            assert len(result.text.encode()) < 1.05 * RESULT_SIZE_LIMIT and json.loads(result.text) == result.structured
            for item in result.structured["entities"]:
                entities.setdefault(item["name"], make_entity(item["name"]))["observations"] += item["observations"]
            relations += result.structured["relations"]
            offsets = re.findall(r"offset=(\d+)", result.structured.get("note", ""))
        assert {"entities": list(entities.values()), "relations": relations} == graph


def test_import_accepts_every_file_format_variant(home: Home) -> None:
    jsonl = serialize_jsonl(SAMPLE_GRAPH)
    variants = [
        jsonl,
        f"\ufeff{jsonl}\n\n".replace("\n", "\r\n"),
        jsonl.replace("\n", ""),
        json.dumps(SAMPLE_GRAPH, indent=2),
    ]
    directory = home.make_directory("old")
    client = serve_memory_plugin(home, "--folder", str(directory), settings='files = "read"')
    for text in variants:
        (directory / "memory.jsonl").write_bytes(text.encode())
        for source in ({"contents": text}, {"path": "memory.jsonl"}):
            assert client.call_tool("import_graph", source).text == "Added 2 entities, 1 observations and 1 relations."
            assert client.call_tool("read_graph").structured == SAMPLE_GRAPH
            assert not client.call_tool("delete_entities", entityNames=["Zoé", "Bo"]).failed


def test_import_merges_and_invalid_import_changes_nothing(home: Home) -> None:
    client = serve_memory_plugin(home)
    assert not client.call_tool("create_entities", entities=[make_entity("Zoé", "sings", kind="friend")]).failed
    for invalid_line in (
        '{"type": "entity", "name": "x"}',
        '{"type": "entity", "na',
        '{"type": "other"}',
        "[1]",
        "text",
    ):
        assert (
            "line 5"
            in client.call_tool("import_graph", contents=f"{serialize_jsonl(SAMPLE_GRAPH)}\n\n{invalid_line}").error
        )
    assert "either" in client.call_tool("import_graph").error
    assert "--files read" in client.call_tool("import_graph", path="memory.jsonl").error
    for counts in ("1 entities, 1 observations and 1 relations", "0 entities, 0 observations and 0 relations"):
        assert counts in client.call_tool("import_graph", contents=serialize_jsonl(SAMPLE_GRAPH)).text
    expected = [make_entity("Zoé", "sings", "likes tea", kind="friend"), make_entity("Bo")]
    assert client.call_tool("read_graph").structured == {**SAMPLE_GRAPH, "entities": expected}


def test_change_over_quota_is_rejected_and_graph_is_unchanged(home: Home) -> None:
    client = serve_memory_plugin(home, settings='storage = "64KiB"')
    assert not client.call_tool("import_graph", contents=serialize_jsonl(SAMPLE_GRAPH)).failed
    assert "`storage`" in client.call_tool("create_entities", entities=[make_entity("big", "x" * 70_000)]).error
    assert client.call_tool("read_graph").structured == SAMPLE_GRAPH


def test_subscriber_is_notified_of_change(home: Home) -> None:
    client = serve_memory_plugin(home)
    (uri,) = client.list_resources()
    client.request("resources/subscribe", {"uri": uri})
    assert not client.call_tool("import_graph", contents=serialize_jsonl(SAMPLE_GRAPH)).failed
    assert client.wait_until(lambda: client.get_notifications("resources/updated")) == [{"uri": uri}]
    assert json.loads(client.read_resource(uri)[0]["text"]) == SAMPLE_GRAPH
