"""Tool names, schemas, arguments and results as exposed to clients."""

import json
import re

import jsonschema
import pytest

from harness import Client, Home, Json, MockServer, RpcError, build_hostile_plugin

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def make_object_schema(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def get_input_received_by_guest(client: Client, tool: str, **arguments: Json) -> Json:
    """Calls `tool` and returns the tool name and arguments that the guest received."""
    return json.loads(client.call_tool(tool, arguments).text)


def test_sanitized_names_are_valid_unique_and_stable(home: Home) -> None:
    names = ["a.b", "a/b", "a@b", "a_b", "a b", "größe", "名前", "x" * 69 + "1", "x" * 69 + "2"]
    home.add_plugin(
        build_hostile_plugin(tools=[{"name": name} for name in names], prompts=[{"name": name} for name in names]), "p"
    )

    def map_listed_to_original_names() -> dict[str, str]:
        client = home.serve_stdio()
        assert client.list_prompts().keys() == client.list_tools().keys()
        return {
            listed_name: get_input_received_by_guest(client, listed_name)["tool"] for listed_name in client.list_tools()
        }

    name_map = map_listed_to_original_names()
    assert sorted(name_map.values()) == sorted(names)
    assert all(re.fullmatch(r"p_[A-Za-z0-9_-]{1,50}", listed_name) for listed_name in name_map)
    assert name_map["p_a_b"] == "a_b"
    assert map_listed_to_original_names() == name_map


def test_plugin_name_is_normalized_file_stem(home: Home) -> None:
    home.add_plugin("demo", "My_Demo v2")
    home.add_plugin("demo", "y" * 80)
    tools = home.serve_stdio().list_tools()
    assert "my-demo-v2_add" in tools
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,52}", name) for name in tools)


def test_prefix_and_tool_filter_settings_apply(home: Home) -> None:
    home.add_plugin("demo")
    home.write_settings("""
        [plugins.demo]
        prefix = ""
        tools = ["a*"]
    """)
    client = home.serve_stdio()
    assert list(client.list_tools()) == ["add"]
    assert client.call_tool("add", a=1, b=2).text == "3"
    for hidden_name in ("echo", "demo_echo", "demo_add"):
        with pytest.raises(RpcError):
            client.call_tool(hidden_name, text="x")


def test_first_party_schemas_are_portable(home: Home) -> None:
    home.add_plugin("demo")
    home.add_plugin("files")
    for tool in home.serve_stdio().list_tools().values():
        assert tool["description"] and "properties" in tool["inputSchema"]
        assert '"$ref"' not in json.dumps(tool) and '"$schema"' not in json.dumps(tool)
        jsonschema.Draft202012Validator.check_schema(tool["inputSchema"])


def test_handwritten_schema_is_listed_unchanged(home: Home) -> None:
    plain_schema = make_object_schema(z={"type": "string", "x-hint": "kept"}, a={"type": "integer", "minimum": 1})
    recursive_schema = make_object_schema(children={"type": "array", "items": {"$ref": "#"}})
    tools = {"plain": plain_schema, "tree": recursive_schema, "marked": {"$schema": DRAFT_7, **plain_schema}}
    home.add_plugin(
        build_hostile_plugin(
            tools=[{"name": name, "input": json.dumps(item, indent=2)} for name, item in tools.items()]
        ),
        "p",
    )

    listed_schemas = {name: tool["inputSchema"] for name, tool in home.serve_stdio().list_tools().items()}
    assert listed_schemas == {"p_plain": plain_schema, "p_tree": recursive_schema, "p_marked": plain_schema}
    assert list(listed_schemas["p_plain"]["properties"]) == ["z", "a"]


def test_invalid_schema_excludes_only_its_tool(home: Home) -> None:
    schema_server = MockServer(home)
    invalid_schemas = {
        "not_json": "{",
        "not_an_object": {"type": "string"},
        "no_type": {"properties": {}},
        "invalid": make_object_schema(a={"type": "text"}),
        "bad_pattern": make_object_schema(a={"type": "string", "pattern": "("}),
        "remote": make_object_schema(a={"$ref": f"{schema_server.url}/schema.json"}),
        "on_disk": make_object_schema(
            a={"$ref": (home.make_directory("schemas", {"a.json": "{}"}) / "a.json").as_uri()}
        ),
    }
    tools = [{"name": name, "input": schema} for name, schema in invalid_schemas.items()]
    home.add_plugin(build_hostile_plugin(tools=[*tools, {"name": "bad_output", "output": "{"}, {"name": "good"}]), "p")

    client = home.serve_stdio()
    assert list(client.list_tools()) == ["p_good"]
    assert get_input_received_by_guest(client, "p_good")["tool"] == "good"
    report = home.run_command("inspect", "p").stdout
    assert all(re.search(rf"{name}.*schema", report) for name in [*invalid_schemas, "bad_output"]), report
    assert schema_server.connection_count == 0


def test_tool_without_parameters_accepts_missing_arguments(hostile_plugin_home: Home) -> None:
    client = hostile_plugin_home.serve_stdio()
    assert client.list_tools()["hostile_echo"]["inputSchema"] == {"type": "object", "properties": {}}
    for params in ({}, {"arguments": None}):
        assert client.request("tools/call", {"name": "hostile_echo", **params})["content"][0]["text"] == "{}"


@pytest.fixture
def client_with_typed_tool(home: Home) -> Client:
    schema = make_object_schema(
        count={"type": "integer", "minimum": 1},
        colour={"enum": ["red", "green"]},
        place=make_object_schema(city={"type": "string"}),
        tags={"type": "array", "items": {"type": "string"}},
        note={"type": "string"},
        either={"type": ["string", "object"]},
    ) | {"required": ["count"], "additionalProperties": False}
    home.add_plugin(build_hostile_plugin(tools=[{"name": "t", "input": schema}]), "p")
    return home.serve_stdio()


def test_invalid_argument_is_reported_before_plugin_runs(client_with_typed_tool: Client) -> None:
    for arguments, expected_words in [
        ({}, ["count"]),
        ({"count": "many"}, ["count", "integer"]),
        ({"count": 1.5}, ["count", "integer"]),
        ({"count": 0}, ["count", "1"]),
        ({"count": 1, "colour": "blue"}, ["colour", "red", "green"]),
        ({"count": 1, "place": {"city": []}}, ["place", "city", "string"]),
        ({"count": 1, "color": "red"}, ["color"]),
    ]:
        error = client_with_typed_tool.call_tool("p_t", arguments).error
        assert all(word in error for word in expected_words), error


def test_validation_error_truncates_large_argument(client_with_typed_tool: Client) -> None:
    assert len(client_with_typed_tool.call_tool("p_t", count="x" * 1_000_000).error) < 2000


def test_json_string_is_parsed_only_if_schema_forbids_strings(client_with_typed_tool: Client) -> None:
    text = '{"city": "Oslo"}'
    received = get_input_received_by_guest(
        client_with_typed_tool, "p_t", count="3", place=text, tags='["a"]', note=text, either=text
    )["arguments"]
    assert received == {"count": 3, "place": {"city": "Oslo"}, "tags": ["a"], "note": text, "either": text}


@pytest.mark.parametrize(
    ("schema", "value", "is_wrapped"),
    [
        (make_object_schema(n={"type": "integer"}), {"n": 1}, False),
        ({"type": "array", "items": {"type": "integer"}}, [1, 2], True),
    ],
)
def test_structured_result_is_returned_as_text_and_structured_content(
    home: Home, schema: Json, value: Json, is_wrapped: bool
) -> None:
    home.add_plugin(build_hostile_plugin(tools=[{"name": "t", "output": schema, "do": "result"}]), "p")
    client = home.serve_stdio()
    result = client.call_tool("p_t", structured=json.dumps(value, indent=2))

    assert result.structured == ({"result": value} if is_wrapped else value)
    assert json.loads(result.text) in (value, result.structured)
    jsonschema.validate(result.structured, client.list_tools()["p_t"]["outputSchema"])

    assert "schema" in client.call_tool("p_t", structured={"n": "one"}).error
    assert "structured" in client.call_tool("p_t").error
    assert client.call_tool("p_t", is_error=True, content=[{"text": "no luck"}]).error == "no luck"


def test_descriptions_are_truncated_and_stripped_of_invisible_characters(home: Home) -> None:
    invisible_text = "Adds\u200b\u202e\x1b numbers.\U000e0041\U000e0042"
    metadata = {"title": invisible_text, "description": invisible_text}
    tools = [
        {"name": "sly", "input": make_object_schema(a={"description": invisible_text}), **metadata},
        {"name": "long", "description": "x" * 9000},
    ]
    home.add_plugin(
        build_hostile_plugin(
            tools=tools, prompts=[{"name": "sly", **metadata}], resources=[{"uri": "x:y", **metadata}]
        ),
        "p",
    )
    client = home.serve_stdio()

    sanitized_tool = client.list_tools()["p_sly"]
    for item in (sanitized_tool, client.list_prompts()["p_sly"], client.list_resources()["x:y"]):
        assert item["description"] == item["title"] == "Adds numbers."
    assert sanitized_tool["inputSchema"]["properties"]["a"]["description"] == "Adds numbers."
    assert len(client.list_tools()["p_long"]["description"]) <= 4096
