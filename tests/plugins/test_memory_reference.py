"""Differential tests of the memory plugin against the reference memory server."""

import random

import pytest

from harness import REPO_ROOT, Client, Home, Json
from plugins.memory_helpers import SAMPLE_GRAPH, make_entity, make_relation, serve_memory_plugin


@pytest.fixture
def toolpen_and_reference_clients(home: Home) -> tuple[Client, Client]:
    home.env["MEMORY_FILE_PATH"] = str(home.user_directory / "memory.jsonl")
    reference_client = Client(home.spawn_process("mcp-server-memory"))
    home.callback(reference_client.close)
    return serve_memory_plugin(home), reference_client


def get_tool_call_outcome(client: Client, tool: str, arguments: Json) -> Json:
    result = client.call_tool(tool, arguments)
    return "error" if result.failed else (result.raw["content"], result.structured)


def get_json_schema_structure(schema: Json) -> Json:
    """Returns the structure of `schema`, without descriptions or the added `offset` and `note` fields."""
    if schema["type"] == "array":
        return [get_json_schema_structure(schema["items"])]
    if schema["type"] != "object":
        return schema["type"]
    fields = {
        name: get_json_schema_structure(item)
        for name, item in schema["properties"].items()
        if name not in ("offset", "note")
    }
    return fields, schema.get("required", [])


def test_every_reference_tool_argument_and_resource_exists(
    toolpen_and_reference_clients: tuple[Client, Client],
) -> None:
    plugin, reference = (client.list_tools() for client in toolpen_and_reference_clients)
    assert set(plugin) - set(reference) == {"import_graph"}
    for name, tool in reference.items():
        for schema in ("inputSchema", "outputSchema"):
            assert get_json_schema_structure(plugin[name][schema]) == get_json_schema_structure(tool[schema])
        hints = ["readOnlyHint", "openWorldHint"] + ["destructiveHint"] * (not tool["annotations"]["readOnlyHint"])
        assert all(plugin[name]["annotations"][hint] == tool["annotations"][hint] for hint in hints)
    assert list(toolpen_and_reference_clients[0].list_resources()) == list(
        toolpen_and_reference_clients[1].list_resources()
    )


def test_random_call_outcomes_match_reference(toolpen_and_reference_clients: tuple[Client, Client]) -> None:
    rng = random.Random(6)
    names, observations = ["Ada", "ada", "Zoé", "東京", 'a "b"\n', ""], ["likes TEA", "Été 😀", "a\\b\t\u2028", "x", ""]

    def sample_random_items(items: list[Json]) -> list[Json]:
        return rng.sample(items, rng.randint(0, min(3, len(items))))

    relations = [
        make_relation(source, target, kind) for source in names for target in names for kind in ("knows", "likes")
    ]
    graph, seen_outcomes = {"entities": [], "relations": []}, set()
    for _ in range(250):
        calls = {
            "create_entities": {
                "entities": [
                    make_entity(name, *sample_random_items(observations)) for name in sample_random_items(names)
                ]
            },
            "create_relations": {"relations": sample_random_items(relations)},
            "add_observations": {
                "observations": [
                    {"entityName": item, "contents": sample_random_items(observations)}
                    for item in sample_random_items(names)
                ]
            },
            "delete_entities": {"entityNames": [item["name"] for item in sample_random_items(graph["entities"])[:1]]},
            "delete_observations": {
                "deletions": [
                    {"entityName": item["name"], "observations": sample_random_items(item["observations"])}
                    for item in sample_random_items(graph["entities"])
                ]
            },
            "delete_relations": {"relations": sample_random_items(graph["relations"])[:1]},
            "search_nodes": {"query": rng.choice(["ADA", "tea", "éTÉ", "pers", "s t", "none", "", " "])},
            "open_nodes": {"names": sample_random_items(names)},
        }
        tool = rng.choice(list(calls))
        for call in ((tool, calls[tool]), ("read_graph", {})):
            plugin, reference = (get_tool_call_outcome(client, *call) for client in toolpen_and_reference_clients)
            assert plugin == reference, call
            seen_outcomes.add("error" if plugin == "error" else call[0])
        graph = plugin[1]
    assert seen_outcomes == {*toolpen_and_reference_clients[1].list_tools(), "error"}
    plugin, reference = (client.read_resource("memory://knowledge-graph") for client in toolpen_and_reference_clients)
    assert plugin == reference


def test_file_written_by_reference_is_imported(
    toolpen_and_reference_clients: tuple[Client, Client], home: Home
) -> None:
    plugin, reference = toolpen_and_reference_clients
    for field in ("entities", "relations"):
        assert not reference.call_tool(f"create_{field}", {field: SAMPLE_GRAPH[field]}).failed
    assert not plugin.call_tool("import_graph", contents=(home.user_directory / "memory.jsonl").read_text()).failed
    assert get_tool_call_outcome(plugin, "read_graph", {}) == get_tool_call_outcome(reference, "read_graph", {})


def test_each_documented_difference_exists(toolpen_and_reference_clients: tuple[Client, Client]) -> None:
    merged_entities = [make_entity("Zoé", "likes tea", "sings")]
    duplicate_entities = [make_entity("Zoé", "likes tea"), make_entity("Zoé", "sings", "likes tea")]
    # Each case: the row prefix in docs/memory.md, a call, and a field of the plugin's result with its expected prefix.
    for docs_row, tool, arguments, field, expected in [
        ("The same entity", "create_entities", {"entities": duplicate_entities}, "entities", merged_entities),
        (
            "The same entity",
            "create_relations",
            {"relations": [make_relation("a", "b")] * 2},
            "relations",
            [make_relation("a", "b")],
        ),
        ("A query of several words", "search_nodes", {"query": "tea zoé"}, "entities", merged_entities),
        ("An accent", "search_nodes", {"query": "Zoe\u0301"}, "entities", merged_entities),
        ("Deleting what", "delete_entities", {"entityNames": ["Zoe"]}, "message", "Entities not found: 1."),
    ]:
        plugin, reference = (client.call_tool(tool, arguments).structured for client in toolpen_and_reference_clients)
        assert plugin != reference
        assert plugin[field][: len(expected)] == expected
        assert f"\n| {docs_row}" in (REPO_ROOT / "docs/memory.md").read_text()
