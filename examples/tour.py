"""The script behind `make demo`: starts toolpen from the official Python SDK and calls its tools.

usage: tour.py TOOLPEN BUILT_PLUGINS SCRATCH_DIRECTORY
"""

import asyncio
import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from mcp import Client, StdioServerParameters, types


def print_step_title(title: str) -> None:
    print(f"\n{title}", flush=True)


def print_indented(text: str) -> None:
    print(textwrap.indent(text.strip(), "    "), flush=True)


async def print_tools(client: Client) -> None:
    names = ", ".join(tool.name for tool in (await client.list_tools()).tools)
    print_indented(textwrap.fill(f"tools: {names}", width=100, subsequent_indent="       "))


async def call_tool_and_print(client: Client, tool: str, *, expect_error: bool = False, **arguments: object) -> None:
    result = await client.call_tool(tool, arguments)
    text = "\n".join(part.text for part in result.content if isinstance(part, types.TextContent))
    print_indented(f"{tool} {json.dumps(arguments)}\n{'refused: ' if result.is_error else '=> '}{text}")
    if result.is_error != expect_error:
        sys.exit(f"Expected {tool} to {'fail' if expect_error else 'succeed'}.")


async def run_tour(toolpen: Path, built_plugins: Path, scratch: Path) -> None:
    home, notes = scratch / "home", scratch / "notes"
    shutil.rmtree(scratch, ignore_errors=True)
    (home / "plugins").mkdir(parents=True)
    notes.mkdir()
    (notes / "todo.txt").write_text("Water the fern.\n")
    (scratch / "private.txt").write_text("Not for plugins.\n")
    env = {"TOOLPEN_HOME": str(home)}

    async def list_roots(context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate({"roots": [{"uri": notes.as_uri()}]})

    print_step_title("1. The Python SDK starts `toolpen serve`, with demo.wasm in the plugin directory.")
    shutil.copy(built_plugins / "demo.wasm", home / "plugins")
    server = StdioServerParameters(command=str(toolpen), args=["serve"], env=env)
    async with Client(server, list_roots_callback=list_roots, cache=None) as client:
        await call_tool_and_print(client, "demo_add", a=1, b=2)
        await print_tools(client)

        print_step_title("2. files.wasm is copied there, and the server sends a list-changed notification.")
        async with client.listen(tools_list_changed=True) as changes:
            shutil.copy(built_plugins / "files.wasm", home / "plugins")
            await asyncio.wait_for(anext(aiter(changes)), timeout=120)
        await print_tools(client)

        print_step_title("3. A new plugin has no permissions.")
        await call_tool_and_print(client, "files_read_text_file", path=str(notes / "todo.txt"), expect_error=True)

        print_step_title("4. You run `toolpen grant files --files read --yes`.")
        grant_command = [str(toolpen), "grant", "files", "--files", "read", "--yes"]
        print_indented(subprocess.check_output(grant_command, env=env, stderr=subprocess.STDOUT, text=True))
        async with asyncio.timeout(60):
            # The server reloads its settings automatically. No list changes, so no notification is sent.
            while (await client.call_tool("files_list_allowed_directories", {})).is_error:
                await asyncio.sleep(0.05)

        print_step_title(f"5. It reads inside the client's root, {notes},")
        await call_tool_and_print(client, "files_read_text_file", path=str(notes / "todo.txt"))
        print_step_title("6. and nowhere else.")
        await call_tool_and_print(client, "files_read_text_file", path=str(scratch / "private.txt"), expect_error=True)

    print_step_title("To use this server from your own client, paste this into its MCP configuration:\n")
    entry = {"command": str(toolpen), "args": ["serve", "--folder", str(notes)], "env": env}
    print(json.dumps({"mcpServers": {"toolpen": entry}}, indent=2))


if __name__ == "__main__":
    asyncio.run(run_tour(*(Path(argument).resolve() for argument in sys.argv[1:])))
