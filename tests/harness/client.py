"""A low-level MCP client that supports every revision and validates each message it receives."""

import itertools
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from . import wire
from .waiting import DEFAULT_TIMEOUT
from .wire import HANDSHAKE_REVISION, STATELESS_REVISION, Json

T = TypeVar("T")

# Takes the params of a server request and returns its result, or None to send no response.
RequestHandler = Callable[[Json], Json]

META_PREFIX = "io.modelcontextprotocol/"
_NOTE_PREFIX = "Note from toolpen: "
CLIENT_INFO = {"name": "toolpen-tests", "version": "1"}


class Transport(Protocol):
    def open(self, receive: Callable[[bytes | None], None]) -> None:
        """Starts calling `receive` with each incoming message, from any thread, and with None at end of stream."""

    def send(self, message: Json) -> None:
        """Sends a message or a batch without waiting for the response."""

    def close(self) -> None: ...

    @property
    def log(self) -> str:
        """The server's stderr."""


class RpcError(Exception):
    def __init__(self, error: Json) -> None:
        super().__init__(f"{error['code']}: {error['message']}")
        self.code: int = error["code"]
        self.message: str = error["message"]
        self.data: Json = error.get("data")


@dataclass
class ToolResult:
    raw: Json

    @property
    def failed(self) -> bool:
        return bool(self.raw.get("isError"))

    @property
    def text(self) -> str:
        """The text content. Asserts that the call succeeded."""
        assert not self.failed, f"the call failed: {self._text}"
        return self._text

    @property
    def error(self) -> str:
        """The text content. Asserts that the call failed."""
        assert self.failed, f"the call succeeded: {self._text[:2000]}"
        return self._text

    @property
    def structured(self) -> Json:
        assert not self.failed, f"the call failed: {self._text}"
        return self.raw["structuredContent"]

    @property
    def _text(self) -> str:
        """The plugin's own text, without `notes`."""
        return "\n".join(text for text in self._text_blocks if not text.startswith(_NOTE_PREFIX))

    @property
    def notes(self) -> list[str]:
        """The text blocks that toolpen has added to the plugin's result."""
        return [text for text in self._text_blocks if text.startswith(_NOTE_PREFIX)]

    @property
    def _text_blocks(self) -> list[str]:
        return [part["text"] for part in self.raw["content"] if part["type"] == "text"]


class Client:
    """An MCP client that declares a capability for each of `roots`, `elicit` and `sample` that is given.

    It handles both server-initiated requests and `input_required` results.
    """

    def __init__(
        self,
        transport: Transport,
        revision: str = HANDSHAKE_REVISION,
        *,
        roots: Sequence[Path | str] | RequestHandler | None = None,
        elicit: RequestHandler | None = None,
        sample: RequestHandler | None = None,
        capabilities: Json = None,
        handshake: bool = True,
    ) -> None:
        self.transport = transport
        self.revision = revision
        self.roots, self.elicit, self.sample = roots, elicit, sample
        self.capabilities = self._build_capabilities() if capabilities is None else capabilities
        self.received_messages: list[Json] = []
        """Every message from the server, in order. A batch is a list."""
        self.server_requests: list[Json] = []
        """Every request from the server, sent directly or inside an `input_required` result."""
        self._ids = itertools.count(1)
        self._requests: dict[int | str, Json] = {}
        self._responses: dict[int | str, Json] = {}
        self._failures: list[str] = []
        self._is_closed = False
        self._state_changed = threading.Condition()
        transport.open(self._receive_message)
        self.initialize_result = self.initialize() if handshake and revision != STATELESS_REVISION else None

    @property
    def log(self) -> str:
        return self.transport.log

    def initialize(self) -> Json:
        params = {"protocolVersion": self.revision, "capabilities": self.capabilities, "clientInfo": CLIENT_INFO}
        result = self.request("initialize", params)
        self.notify("notifications/initialized")
        return result

    def close(self) -> None:
        self.transport.close()
        assert not self._failures, "\n".join(self._failures)

    # Messages

    def build_request(self, method: str, params: Json = None, id: int | str | None = None) -> Json:
        """Builds a request for `self.revision` and registers its id, so that the response can be validated."""
        if self.revision == STATELESS_REVISION:
            meta = {
                f"{META_PREFIX}protocolVersion": self.revision,
                f"{META_PREFIX}clientInfo": CLIENT_INFO,
                f"{META_PREFIX}clientCapabilities": self.capabilities,
            }
            params = {**(params or {}), "_meta": meta | (params or {}).get("_meta", {})}
        message = _build_message(method, params) | {"id": next(self._ids) if id is None else id}
        self._requests[message["id"]] = message
        return message

    def send_request(self, method: str, params: Json = None) -> int:
        """Sends a request and returns its id."""
        message = self.build_request(method, params)
        self.transport.send(message)
        return int(message["id"])

    def notify(self, method: str, params: Json = None) -> None:
        self.transport.send(_build_message(method, params))

    def cancel(self, id: int | str) -> None:
        self.notify("notifications/cancelled", {"requestId": id})

    def has_response(self, id: int | str) -> bool:
        return id in self._responses

    def wait_for_response(self, id: int | str) -> Json:
        """Waits for the JSON-RPC response to request `id`."""
        return self.wait_until(lambda: self._responses.get(id))

    def wait_for_result(self, id: int | str) -> Json:
        """Waits for the final result of request `id`, retrying with `inputResponses` after each `input_required`."""
        while (
            "result" in (response := self.wait_for_response(id))
            and response["result"].get("resultType") == "input_required"
        ):
            input_required, request = response["result"], self._requests[id]
            params = {key: value for key, value in request["params"].items() if key != "requestState"}
            params["inputResponses"] = {
                key: self._dispatch_server_request(item)
                for key, item in input_required.get("inputRequests", {}).items()
            }
            if "requestState" in input_required:
                params["requestState"] = input_required["requestState"]
            id = self.send_request(request["method"], params)
        if "error" in response:
            raise RpcError(response["error"])
        return response["result"]

    def request(self, method: str, params: Json = None) -> Json:
        return self.wait_for_result(self.send_request(method, params))

    def wait_until(self, condition: Callable[[], T | None]) -> T:
        """Re-evaluates `condition` after each received message and returns its first truthy value."""
        with self._state_changed:
            self._state_changed.wait_for(lambda: condition() or self._failures or self._is_closed, DEFAULT_TIMEOUT)
            assert not self._failures, "\n".join(self._failures)
            value = condition()
        assert value, (
            f"{'the server closed the connection' if self._is_closed else 'timed out'}; server log:\n{self.log[-4000:]}"
        )
        return value

    # MCP

    def start_call(self, tool: str, arguments: Json = None, /, **keyword_arguments: Json) -> int:
        """Sends a tool call and returns its id, for `finish_call` or `cancel`."""
        return self.send_request("tools/call", {"name": tool, "arguments": (arguments or {}) | keyword_arguments})

    def finish_call(self, id: int | str) -> ToolResult:
        return ToolResult(self.wait_for_result(id))

    def call_tool(self, tool: str, arguments: Json = None, /, **keyword_arguments: Json) -> ToolResult:
        return self.finish_call(self.start_call(tool, arguments, **keyword_arguments))

    def read_resource(self, uri: str) -> Json:
        return self.request("resources/read", {"uri": uri})["contents"]

    def list_tools(self) -> dict[str, Json]:
        return self._list_all_pages("tools/list", "tools", "name")

    def list_prompts(self) -> dict[str, Json]:
        return self._list_all_pages("prompts/list", "prompts", "name")

    def list_resources(self) -> dict[str, Json]:
        return self._list_all_pages("resources/list", "resources", "uri")

    def list_resource_templates(self) -> dict[str, Json]:
        return self._list_all_pages("resources/templates/list", "resourceTemplates", "uriTemplate")

    def listen(self, notifications: Json = None) -> int | None:
        """Subscribes to `notifications` (default: all list changes). A no-op before 2026-07-28."""
        if self.revision != STATELESS_REVISION:
            return None
        all_lists = {f"{kind}ListChanged": True for kind in ("tools", "prompts", "resources")}
        id = self.send_request("subscriptions/listen", {"notifications": notifications or all_lists})
        ack_name = "subscriptions/acknowledged"
        self.wait_until(
            lambda: any(
                item["_meta"][f"{META_PREFIX}subscriptionId"] == id for item in self.get_notifications(ack_name)
            )
        )
        return id

    def get_notifications(self, name: str) -> list[Json]:
        """Returns the params of each `notifications/{name}` received so far."""
        method = f"notifications/{name}"
        return [
            item.get("params", {})
            for item in self.received_messages
            if isinstance(item, dict) and item.get("method") == method
        ]

    def get_server_requests(self, method: str) -> list[Json]:
        """Returns the params of each server request for `method` received so far."""
        return [
            server_request.get("params", {})
            for server_request in self.server_requests
            if server_request["method"] == method
        ]

    def set_roots(self, roots: Sequence[Path | str]) -> None:
        self.roots = roots
        if self.revision != STATELESS_REVISION:
            self.notify("notifications/roots/list_changed")

    def _list_all_pages(self, method: str, field: str, key: str) -> dict[str, Json]:
        page = self.request(method)
        items = list(page[field])
        while "nextCursor" in page:
            page = self.request(method, {"cursor": page["nextCursor"]})
            items += page[field]
        items_by_key = {item[key]: item for item in items}
        assert len(items_by_key) == len(items), f"{method} returned a duplicate {key}"
        return items_by_key

    def _build_capabilities(self) -> Json:
        capabilities: Json = {}
        if self.roots is not None:
            capabilities["roots"] = {} if self.revision == STATELESS_REVISION else {"listChanged": True}
        if self.elicit:
            capabilities["elicitation"] = {"form": {}, "url": {}} if self.revision >= HANDSHAKE_REVISION else {}
        if self.sample:
            capabilities["sampling"] = {}
        return capabilities

    def _dispatch_server_request(self, server_request: Json) -> Json:
        self.server_requests.append(server_request)
        handlers = {"roots/list": self.roots, "elicitation/create": self.elicit, "sampling/createMessage": self.sample}
        handler = handlers[server_request["method"]]
        assert handler is not None, f"the server sent {server_request['method']}, which the client did not declare"
        if callable(handler):
            return handler(server_request.get("params", {}))
        return {"roots": [{"uri": root.as_uri() if isinstance(root, Path) else root} for root in handler]}

    def _respond_to_request(self, request: Json) -> None:
        response = {"jsonrpc": "2.0", "id": request["id"]}
        try:
            if (result := {} if request["method"] == "ping" else self._dispatch_server_request(request)) is not None:
                self.transport.send(response | {"result": result})
        except RpcError as error:
            self.transport.send(response | {"error": {"code": error.code, "message": error.message}})
        except AssertionError as failure:
            with self._state_changed:
                self._failures.append(str(failure))
                self._state_changed.notify_all()

    def _receive_message(self, text: bytes | None) -> None:
        with self._state_changed:
            self._state_changed.notify_all()
            if text is None:
                self._is_closed = True
                return
            try:
                parsed = json.loads(text)
                for message in parsed if isinstance(parsed, list) else [parsed]:
                    self._record_message(message)
                self.received_messages.append(parsed)
            except Exception as failure:
                self._failures.append(f"not valid in {self.revision}: {text[:2000]!r}\n{failure!r}")

    def validate_message(self, message: Json) -> None:
        wire.validate_mcp_message(message, self.revision, self._requests.get(message.get("id"), {}).get("method"))

    def _record_message(self, message: Json) -> None:
        id = message.get("id")
        self.validate_message(message)
        if id is None:
            return
        if "method" in message:
            # Uses a separate thread, because a handler may block.
            threading.Thread(target=self._respond_to_request, args=[message], daemon=True).start()
        else:
            assert id not in self._responses, f"duplicate response for request {id!r}"
            self._responses[id] = message


def _build_message(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method} | ({} if params is None else {"params": params})
