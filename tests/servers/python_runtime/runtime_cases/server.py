import inspect
import json
import traceback

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from . import concurrency_cases, http_cases, library_cases, system_cases

server = MCPServer("runtime-cases")
CASES = {**vars(concurrency_cases), **vars(http_cases), **vars(library_cases), **vars(system_cases)}


@server.tool(structured_output=False)
async def run_case(name: str, arguments: list) -> str:
    try:
        result = CASES[name](*arguments)
        return json.dumps(await result if inspect.isawaitable(result) else result)
    except Exception:
        raise ToolError(traceback.format_exc()) from None


def main():
    server.run()
