"""Clients built on the official Python and TypeScript SDKs."""

import json
import queue
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mcp
from mcp import types

from .home import Home
from .paths import TOOLPEN_BINARY
from .waiting import DEFAULT_TIMEOUT
from .wire import HANDSHAKE_REVISION, STATELESS_REVISION, Json


def create_python_client(
    home: Home, *args: str, revision: str = HANDSHAKE_REVISION, roots: Sequence[Path] | None = None, **options: Any
) -> mcp.Client:
    """Returns a Python SDK client, for `async with` in a test marked `anyio`.

    It starts `toolpen serve ARGS` unless `options` contains `server`.
    """

    async def list_roots(context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate({"roots": [{"uri": root.as_uri()} for root in roots or []]})

    defaults: dict[str, Any] = {
        "server": mcp.StdioServerParameters(
            command=str(TOOLPEN_BINARY), args=["serve", *args], env=home.env, cwd=home.user_directory
        ),
        "mode": {HANDSHAKE_REVISION: "legacy", STATELESS_REVISION: "auto"}[revision],
        "list_roots_callback": None if roots is None else list_roots,
        "read_timeout_seconds": DEFAULT_TIMEOUT,
    }
    return mcp.Client(**defaults | options)


class TypeScriptClient:
    """Calls methods of the TypeScript SDK's `Client` in a Node process: `client("callTool", {...})`.

    `sdk` is the major version. It starts `toolpen serve ARGS`, or connects to `url` (over HTTP+SSE if `url` ends in
    /sse).
    """

    def __init__(
        self,
        home: Home,
        *args: str,
        sdk: int = 2,
        revision: str = HANDSHAKE_REVISION,
        roots: Sequence[Path] = (),
        url: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        config = {
            "sdk": sdk,
            "stateless": revision == STATELESS_REVISION,
            "roots": [root.as_uri() for root in roots],
            "command": [str(TOOLPEN_BINARY), "serve", *args],
            "url": url,
            "headers": headers or {},
        }
        self._node = home.spawn_process("node", Path(__file__).with_name("sdk_client.ts"), json.dumps(config))
        home.callback(self._node.close)
        self._output_lines: queue.Queue[bytes | None] = queue.Queue()
        self._node.open(self._output_lines.put)

    def __call__(self, method: str, *args: Json) -> Json:
        """Calls `method`. The extra method `announcedTools` returns the tools fetched after the last list change."""
        self._node.send({"method": method, "args": args})
        line = self._output_lines.get(timeout=DEFAULT_TIMEOUT)
        assert line, self._node.log
        response = json.loads(line)
        assert "thrown" not in response, response["thrown"]
        return response.get("returned")
