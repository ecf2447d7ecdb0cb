"""An argument that a tool's schema does not name is never dropped silently."""

import json

import pytest

from harness import build_hostile_plugin

PROPERTIES = {
    "path": {"type": "string"},
    "max_depth": {"type": "integer"},
    "edits": {"type": "array", "items": {"$ref": "#/$defs/edit"}},
    "labels": {"type": "object"},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "$defs": {"edit": {"properties": {"text": {"type": "string"}}}}}
TOOLS = [
    {"name": "write", "input": SCHEMA},
    {"name": "closed", "input": SCHEMA | {"additionalProperties": False}},
    {"name": "open", "input": SCHEMA | {"additionalProperties": True}},
    {"name": "map", "input": SCHEMA | {"additionalProperties": {"type": "integer"}}},
    {"name": "read", "input": SCHEMA, "read_only": True},
    {"name": "closed_read", "input": SCHEMA | {"additionalProperties": False}, "read_only": True},
    {"name": "bare", "input": {"type": "object"}},
    {"name": "closed_bare", "input": {"type": "object", "additionalProperties": False}},
]


@pytest.fixture
def stdio_client(home):
    home.add_plugin(build_hostile_plugin(tools=TOOLS), "p")
    return home.serve_stdio("--tools", "both")


def get_received_arguments(result):
    return json.loads(result.text)["arguments"]


def test_write_file_with_append_leaves_the_file_intact(home):
    home.add_plugin("files")
    home.write_settings('folders = ["~/notes"]\n[plugins.files]\nfiles = "write"')
    file = home.make_directory("notes", {"a.txt": "old"}) / "a.txt"
    error = home.serve_stdio().call_tool("files_write_file", path=str(file), content="new", append=True).error
    assert "`append`" in error and "`content`" in error
    assert file.read_text() == "old"


def test_unknown_argument_is_refused_with_the_closest_name(stdio_client):
    for tool in ["p_write", "p_closed"]:
        assert "There is no field `pth`. Did you mean `path`?" in stdio_client.call_tool(tool, pth="a").error
    nested = stdio_client.call_tool("p_write", edits=[{"text": "a"}, {"texts": "b"}]).error
    assert "There is no field `edits.1.texts`. Did you mean `text`?" in nested
    assert "`pth`" in stdio_client.call_tool("toolpen_call", name="p_write", arguments={"pth": "a"}).error
    assert "`path`" in stdio_client.call_tool("toolpen_call", name="p_write", path="a").error


@pytest.mark.parametrize(
    ("tool", "expected"),
    [("open", {"pth": 1}), ("read", {"pth": 1}), ("bare", {"pth": 1}), ("closed_read", {}), ("closed_bare", {})],
)
def test_exempt_tool_runs_with_a_note(stdio_client, tool, expected):
    result = stdio_client.call_tool(f"p_{tool}", pth=1)
    (note,) = result.notes
    assert "`pth`" in note and get_received_arguments(result) == expected


def test_described_and_unambiguous_arguments_need_no_note(stdio_client):
    for tool, arguments, expected in [
        ("p_map", {"other": 1}, {"other": 1}),
        ("p_write", {"labels": {"any": 1}}, {"labels": {"any": 1}}),
        ("p_write", {"maxDepth": "2", "append": None}, {"max_depth": 2}),
    ]:
        result = stdio_client.call_tool(tool, arguments)
        assert (get_received_arguments(result), result.notes) == (expected, [])


def test_call_command_keeps_the_note_out_of_the_text_on_stdout(home):
    home.add_plugin(build_hostile_plugin(tools=TOOLS), "p")
    result = home.run_command("call", "p_read", '{"pth": "a"}')
    assert result.json["arguments"] == {"pth": "a"}
    assert "`pth`" in result.stderr
    assert "`pth`" in home.run_command("call", "--json", "p_read", '{"pth": "a"}').json["content"][-1]["text"]
