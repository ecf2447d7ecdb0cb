"""A client connection to one server, which has the same interface for both sides of a comparison."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness import TOOLPEN_BINARY, Client, Home, Json, RpcError, StdioTransport, ToolResult

from .listing import build_listed_name


class _NativeClient(Client):
    """Accepts what real clients accept from a native server: another revision, and stray lines on stdout."""

    def validate_message(self, message: Json) -> None:
        pass

    def _receive_message(self, text: bytes | None) -> None:
        if text is None or is_json_rpc_message(text):
            super()._receive_message(text)


def is_json_rpc_message(line: bytes) -> bool:
    try:
        message = json.loads(line)
    except ValueError:
        return False
    return isinstance(message, dict) and "jsonrpc" in message


@dataclass
class Connection:
    client: Client
    get_listed_name: Callable[[str], str]

    def list_tools(self) -> dict[str, Json]:
        """Waits for a change if the list is empty, as it is while toolpen starts a server that needs its grants."""
        if tools := self.client.list_tools():
            return tools
        self.client.wait_until(lambda: self.client.get_notifications("tools/list_changed"))
        return self.client.list_tools()

    def call_tool(self, tool: str, arguments: Json = None, meta: Json = None) -> Json:
        """Returns the result without toolpen's notes, or a JSON-RPC error as `{"error": …}`."""
        params = {"name": self.get_listed_name(tool), "arguments": arguments or {}} | ({"_meta": meta} if meta else {})
        result = self.send_request("tools/call", params)
        if "error" in result:
            return result
        notes = ToolResult({"content": [], **result}).notes
        content = [block for block in result.get("content", []) if block.get("text") not in notes]
        return result | {"content": content, "isError": bool(result.get("isError"))}

    def send_request(self, method: str, params: Json = None) -> Json:
        try:
            return self.client.request(method, params)
        except RpcError as error:
            return {"error": {"code": error.code, "message": error.message}}


def connect_native(home: Home, command: list[str], **client_options: Any) -> Connection:
    return Connection(_NativeClient(_spawn_server(home, command), **client_options), lambda name: name)


def connect_toolpen(home: Home, plugin: str, **client_options: Any) -> Connection:
    # `list` compiles and describes the plugin, so that the first listing is complete.
    listing = home.run_command("list", timeout=900)
    (home.scratch_directory / "stderr-0.log").write_text(listing.stdout + listing.stderr)
    client = Client(_spawn_server(home, [str(TOOLPEN_BINARY), "serve", "--log", "debug"]), **client_options)
    return Connection(client, lambda name: build_listed_name(plugin, name))


def _spawn_server(home: Home, command: list[str]) -> StdioTransport:
    transport = home.spawn_process(*command)
    home.callback(transport.process.wait)
    home.callback(transport.process.kill)
    return transport
