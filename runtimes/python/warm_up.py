"""Runs each version of the MCP SDK once before the snapshot, so that its lazy imports and validators are in it."""

import contextlib
import importlib
import json
import logging
import mimetypes
import sys
import tempfile
import zoneinfo
from collections.abc import Iterator
from typing import Any

from toolpen_runtime.system import descriptors, stdio
from toolpen_runtime.system.streams import Stream

CLIENT_INFO = {"name": "warm-up", "version": "1"}
HANDSHAKE = [
    ("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT_INFO}),
    ("notifications/initialized", {}),
]
REQUESTS = [
    *((f"{name}/list", {}) for name in ("tools", "prompts", "resources", "resources/templates")),
    ("tools/call", {"name": "add", "arguments": {"a": 1, "b": 2}}),
]
STATELESS_METADATA = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
}


class _Output(Stream):
    def write(self, data: bytes) -> int:
        self.buffer += data
        return len(data)


class _Client(Stream):
    """The server's stdin. It sends each request after the response to the previous one."""

    def __init__(self, messages: list[tuple[str, Any]], output: _Output) -> None:
        super().__init__()
        self._messages = messages
        self._output = output
        self._request_count = 0

    def receive(self) -> None:
        if self._output.buffer.count(b"\n") < self._request_count:
            return
        if not self._messages:
            self.is_at_end = True
            return
        method, parameters = self._messages.pop(0)
        message = {"jsonrpc": "2.0", "method": method, "params": parameters}
        if not method.startswith("notifications/"):
            message["id"] = self._request_count = self._request_count + 1
        self.buffer += json.dumps(message).encode() + b"\n"


@contextlib.contextmanager
def capture_output() -> Iterator[None]:
    """The host's streams must not be opened before the snapshot."""
    descriptors.streams.update(dict.fromkeys(range(3), _Output()))
    try:
        yield
    except BaseException:
        # componentize-py prints the exception.
        stdio.connect_standard_streams()
        raise


def _run_session(server: Any, messages: list[tuple[str, Any]]) -> None:
    def add(a: int, b: int) -> int:
        return a + b

    output = _Output()
    descriptors.streams.update({0: _Client(messages, output), 1: output})
    server.tool()(add)
    # The SDK closes the files when it has finished.
    standard_files = sys.stdin, sys.stdout
    with open(0, closefd=False) as sys.stdin, open(1, "w", closefd=False) as sys.stdout:
        server.run()
    sys.stdin, sys.stdout = standard_files
    last_response = json.loads(output.buffer.splitlines()[-1])
    assert last_response["result"]["structuredContent"] == {"result": 3}, last_response


def _import_modules(names: str) -> None:
    for name in names.split():
        importlib.import_module(name)


def warm_up_mcp_1() -> None:
    _run_session(importlib.import_module("mcp.server.fastmcp").FastMCP("warm-up"), HANDSHAKE + REQUESTS)
    _import_modules("dotenv httpcore httpx requests")


def warm_up_mcp_2() -> None:
    server_type = importlib.import_module("mcp.server.mcpserver").MCPServer
    _run_session(server_type("warm-up"), HANDSHAKE + REQUESTS)
    stateless_requests = [("server/discover", {}), *REQUESTS]
    _run_session(server_type("warm-up"), [(x, {**y, "_meta": STATELESS_METADATA}) for x, y in stateless_requests])
    _import_modules("httpcore2 httpx2")


WARM_UP_FUNCTIONS = {"mcp-1": warm_up_mcp_1, "mcp-2": warm_up_mcp_2}


def reset_cached_state() -> None:
    """Forgets what the sessions configured, and what was cached about the files and environment of the build."""
    logging.root.handlers.clear()
    logging.root.setLevel(logging.WARNING)
    tempfile.tempdir = None
    # The host would report each of these system files as denied.
    zoneinfo.reset_tzpath([])
    mimetypes.knownfiles.clear()
    mimetypes.init()
    sys.path_importer_cache.clear()
    importlib.invalidate_caches()
    importlib.import_module("linecache").clearcache()
    descriptors.streams.clear()
    stdio.connect_standard_streams()
