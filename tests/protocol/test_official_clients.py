"""End-to-end tests with the official SDKs: call a tool, detect a new plugin, and read only inside a root."""

from pathlib import Path

import anyio
import pytest
from mcp import types

from harness import (
    HANDSHAKE_AND_STATELESS,
    HANDSHAKE_REVISION,
    STATELESS_REVISION,
    Home,
    TypeScriptClient,
    create_python_client,
    wait_until,
)


@pytest.fixture
def notes_directory(home: Home) -> Path:
    home.add_plugin("demo")
    home.write_settings('plugins.files.files = "read"')
    home.make_directory("private", {"diary.txt": "dear diary"})
    return home.make_directory("my notes", {"todo.txt": "water the fern"})


@pytest.mark.anyio
@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
async def test_python_sdk_over_stdio(home: Home, notes_directory: Path, revision: str) -> None:
    list_changed = anyio.Event()

    async def record_tool_list_change(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            list_changed.set()

    async with create_python_client(
        home, revision=revision, roots=[notes_directory], message_handler=record_tool_list_change
    ) as client:
        assert client.protocol_version == revision
        assert (await client.call_tool("demo_add", {"a": 1, "b": 2})).content[0].text == "3"
        assert (await client.read_resource("greeting://Ada")).contents[0].text == "Hello, Ada!"
        assert "x = 1" in (await client.get_prompt("demo_code_review", {"code": "x = 1"})).messages[0].content.text
        assert {tool.name for tool in (await client.list_tools()).tools} == {"demo_add", "demo_echo"}

        if revision == STATELESS_REVISION:
            async with client.listen(tools_list_changed=True) as changes:
                home.add_plugin("files")
                await anext(aiter(changes))
        else:
            list_changed = anyio.Event()
            home.add_plugin("files")
            await list_changed.wait()
        assert "files_read_text_file" in {tool.name for tool in (await client.list_tools()).tools}

        inside_result = await client.call_tool("files_read_text_file", {"path": str(notes_directory / "todo.txt")})
        assert (inside_result.is_error, inside_result.content[0].text) == (False, "water the fern")
        outside_result = await client.call_tool(
            "files_read_text_file", {"path": str(home.user_directory / "private/diary.txt")}
        )
        assert outside_result.is_error and "dear diary" not in outside_result.content[0].text


@pytest.mark.parametrize(
    ("sdk", "revision"), [(1, HANDSHAKE_REVISION), (2, HANDSHAKE_REVISION), (2, STATELESS_REVISION)]
)
def test_typescript_sdk_over_stdio(home: Home, notes_directory: Path, sdk: int, revision: str) -> None:
    client = TypeScriptClient(home, sdk=sdk, revision=revision, roots=[notes_directory])

    def call_tool(tool: str, **arguments: object) -> tuple[bool, str]:
        result = client("callTool", {"name": tool, "arguments": arguments})
        return result.get("isError", False), result["content"][0]["text"]

    if sdk == 2:
        assert client("getNegotiatedProtocolVersion") == revision
    assert call_tool("demo_add", a=1, b=2) == (False, "3")
    assert client("readResource", {"uri": "greeting://Ada"})["contents"][0]["text"] == "Hello, Ada!"
    prompt = client("getPrompt", {"name": "demo_code_review", "arguments": {"code": "x = 1"}})
    assert "x = 1" in prompt["messages"][0]["content"]["text"]
    assert {tool["name"] for tool in client("listTools")["tools"]} == {"demo_add", "demo_echo"}

    home.add_plugin("files")
    wait_until(lambda: any(tool["name"] == "files_read_text_file" for tool in client("announcedTools") or []))

    assert call_tool("files_read_text_file", path=str(notes_directory / "todo.txt")) == (False, "water the fern")
    is_error, text = call_tool("files_read_text_file", path=str(home.user_directory / "private/diary.txt"))
    assert is_error and "dear diary" not in text
