"""First-party tools reject range arguments that they would misinterpret."""

import re

from harness import Home
from plugins.files_helpers import RESULT_SIZE_LIMIT, serve_files_plugin
from plugins.memory_helpers import SAMPLE_GRAPH, serve_memory_plugin

HUNDRED_LINES = "".join(f"line {number:03}\n" for number in range(1, 101))


def test_line_range_under_another_name_is_an_error(home: Home) -> None:
    client = serve_files_plugin(home, home.make_directory("work", {"f": HUNDRED_LINES}))
    for tool, arguments in [
        ("read_text_file", {"offset": 50, "limit": 2}),
        ("read_text_file", {"limit": 2}),
        ("read_text_file", {"startLine": 50, "limit": 2}),
        ("read_text_file", {"lines": "50-51"}),
        ("read_text_file", {"view_range": [50, 51]}),
        ("read_text_file", {"from": 50, "to": 51}),
        ("read_file", {"offset": 50}),
        ("read_file", {"startLine": 50, "endLine": 51}),
    ]:
        error = client.call_tool(tool, arguments, path="f").error
        assert "startLine and endLine" in error and "counts bytes" in error, (tool, arguments)
    assert "startLine and endLine" in client.call_tool("read_multiple_files", paths=["f"], limit=2).error
    assert client.call_tool("read_text_file", path="f", startLine=50, endLine=51).text == "line 050\nline 051"


def test_unknown_argument_that_selects_no_range_is_not_an_error(home: Home) -> None:
    client = serve_files_plugin(home, home.make_directory("work", {"f": HUNDRED_LINES}))
    for arguments in ({"limit": None}, {"offset": 0, "limit": 0}, {"line_numbers": True}, {"reason": "review"}):
        assert client.call_tool("read_text_file", arguments, path="f").text.startswith(HUNDRED_LINES)
    assert set(client.list_tools()["read_file"]["inputSchema"]["properties"]) == {"path", "head", "tail"}


def test_offset_that_is_a_line_number_is_an_error(home: Home) -> None:
    client = serve_files_plugin(home, home.make_directory("work", {"f": HUNDRED_LINES}))
    # Byte 45 is the start of a line, and byte 50 is not.
    for arguments in ({"offset": 1}, {"offset": 45}, {"offset": 50}, {"offset": 100}, {"offset": 50, "head": 2}):
        assert "startLine and endLine" in client.call_tool("read_text_file", arguments, path="f").error
    assert client.call_tool("read_text_file", path="f", offset=101).text == HUNDRED_LINES[101:]


def test_offset_from_a_truncated_result_is_accepted_in_a_file_with_more_lines(home: Home) -> None:
    text = "x" * (RESULT_SIZE_LIMIT + 10) + "\n" + "ab\n" * 3 * RESULT_SIZE_LIMIT
    client = serve_files_plugin(home, home.make_directory("work", {"f": text}))
    offset = 0
    # The first offset is inside the long line, and the second is at a line start.
    for _ in range(3):
        result = client.call_tool("read_text_file", path="f", offset=offset).text
        assert result.startswith(text[offset : offset + 1000])
        offset = int(re.findall(r"offset=(\d+)", result)[0])
    assert offset + 1 < text.count("\n")
    assert "startLine and endLine" in client.call_tool("read_text_file", path="f", offset=offset + 1).error


def test_memory_rejects_paging_by_entity(home: Home) -> None:
    client = serve_memory_plugin(home)
    assert not client.call_tool("create_entities", entities=SAMPLE_GRAPH["entities"]).failed
    for tool, arguments in {"read_graph": {}, "search_nodes": {"query": "o"}, "open_nodes": {"names": ["Bo"]}}.items():
        assert "offset does not count entities" in client.call_tool(tool, arguments, offset=1, limit=1).error
    assert client.call_tool("read_graph", offset=0, limit=10).structured["entities"] == SAMPLE_GRAPH["entities"]
