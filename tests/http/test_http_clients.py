"""Tests with the official SDKs and the Inspector CLI over each HTTP transport."""

import json
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from harness import (
    DEFAULT_TIMEOUT,
    HANDSHAKE_REVISION,
    STATELESS_REVISION,
    TOOLPEN_BINARY,
    Home,
    HttpServer,
    TypeScriptClient,
    create_python_client,
    serve_http,
    wait_until,
)


@pytest.fixture
def notes_directory(home: Home) -> Path:
    return home.make_directory("my notes", {"todo.txt": "water the fern"})


@pytest.fixture
def http_server(hostile_plugin_home: Home) -> HttpServer:
    hostile_plugin_home.write_settings('roots-within = ["~"]\nplugins.hostile.files = "read"')
    return serve_http(hostile_plugin_home, auth=True)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("revision", "sse"), [(HANDSHAKE_REVISION, False), (STATELESS_REVISION, False), (HANDSHAKE_REVISION, True)]
)
async def test_python_sdk_over_http(
    home: Home, http_server: HttpServer, notes_directory: Path, revision: str, sse: bool
) -> None:
    progress = []

    async def on_progress(done: float, total: float | None, message: str | None) -> None:
        progress.append(done)

    async def handle_elicitation(context: object, params: object) -> types.ElicitResult:
        return types.ElicitResult(action="accept", content={"allow": "always"})

    headers = {"Authorization": f"Bearer {http_server.token}"}
    async with httpx2.AsyncClient(headers=headers, timeout=DEFAULT_TIMEOUT) as http_client:
        transport = (
            sse_client(http_server.sse_url, headers)
            if sse
            else streamable_http_client(http_server.url, http_client=http_client)
        )
        options = {"revision": revision, "roots": [notes_directory], "elicitation_callback": handle_elicitation}
        async with create_python_client(home, server=transport, **options) as client:
            assert client.protocol_version == revision
            assert "demo_add" in {tool.name for tool in (await client.list_tools()).tools}
            assert (await client.call_tool("demo_add", {"a": 1, "b": 2})).content[0].text == "3"
            assert (await client.read_resource("greeting://Ada")).contents[0].text == "Hello, Ada!"
            read_result = await client.call_tool("hostile_read", {"path": str(notes_directory / "todo.txt")})
            assert read_result.content[0].text == "water the fern"
            assert "always" in (await client.call_tool("hostile_ask_form", {"text": "?"})).content[0].text
            await client.call_tool("hostile_progress", {"done": 7}, progress_callback=on_progress)
            assert progress == [7]
    wait_until(lambda: http_server.get_metric("http_sessions") == 0)


@pytest.mark.parametrize(
    ("sdk", "revision", "sse"),
    [
        (1, HANDSHAKE_REVISION, False),
        (1, HANDSHAKE_REVISION, True),
        (2, HANDSHAKE_REVISION, False),
        (2, HANDSHAKE_REVISION, True),
        (2, STATELESS_REVISION, False),
    ],
)
def test_typescript_sdk_over_http(
    home: Home, http_server: HttpServer, notes_directory: Path, sdk: int, revision: str, sse: bool
) -> None:
    url, headers = http_server.sse_url if sse else http_server.url, {"Authorization": f"Bearer {http_server.token}"}
    client = TypeScriptClient(home, sdk=sdk, revision=revision, roots=[notes_directory], url=url, headers=headers)

    def call_tool(tool: str, **arguments: object) -> str:
        return client("callTool", {"name": tool, "arguments": arguments})["content"][0]["text"]

    if sdk == 2:
        assert client("getNegotiatedProtocolVersion") == revision
    assert call_tool("demo_add", a=1, b=2) == "3"
    assert client("readResource", {"uri": "greeting://Ada"})["contents"][0]["text"] == "Hello, Ada!"
    assert call_tool("hostile_read", path=str(notes_directory / "todo.txt")) == "water the fern"
    home.add_plugin("demo", "second")
    wait_until(lambda: any(tool["name"] == "second_add" for tool in client("announcedTools") or []))


@pytest.mark.parametrize(
    ("transport", "era"),
    [("stdio", "legacy"), ("stdio", "modern"), ("http", "legacy"), ("http", "modern"), ("sse", "legacy")],
)
def test_inspector_cli_calls_tool(home: Home, http_server: HttpServer, transport: str, era: str) -> None:
    header = ["--header", f"Authorization: Bearer {http_server.token}"]
    target = {
        "stdio": [TOOLPEN_BINARY, "serve", "-e", f"TOOLPEN_HOME={home.path}"],
        "http": [http_server.url, *header],
        "sse": [http_server.sse_url, *header],
    }[transport]
    add_options = ["--method", "tools/call", "--tool-name", "demo_add", "--tool-arg", "a=1", "b=2"]
    command = ["mcp-inspector", "--cli", *target, "--protocol-era", era, *add_options]
    result = json.loads(
        subprocess.check_output(command, env=home.env, cwd=home.user_directory, timeout=DEFAULT_TIMEOUT)
    )
    assert result["content"][0]["text"] == "3"
