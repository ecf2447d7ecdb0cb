"""Starts `toolpen serve --http`, and provides the HTTP transports for `Client`."""

import base64
import json
import re
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .client import META_PREFIX, Client
from .home import Home
from .paths import TOOLPEN_BINARY
from .waiting import DEFAULT_TIMEOUT, wait_until
from .wire import HANDSHAKE_REVISION, STATELESS_REVISION, Json

Headers = Mapping[str, str | None]
"""A value of None omits the header."""


@dataclass
class HttpResponse:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self) -> Json:
        return json.loads(self.body)

    @property
    def status_and_error(self) -> tuple[int, str]:
        """The HTTP status and the JSON-RPC error message."""
        return self.status, self.json["error"]["message"]


class HttpExchange:
    """One HTTP request on its own connection. The constructor sends the request."""

    def __init__(self, address: str, method: str, path: str, body: Json, headers: Headers) -> None:
        self._connection = HTTPConnection(address, timeout=DEFAULT_TIMEOUT)
        default_headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        request_headers = {name: value for name, value in {**default_headers, **headers}.items() if value is not None}
        encoded_body = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self._connection.request(method, path, encoded_body, request_headers)
        self.socket: socket.socket = self._connection.sock
        self._response: HTTPResponse | None = None

    @property
    def response(self) -> HTTPResponse:
        """Blocks until the status line and headers arrive."""
        self._response = self._response or self._connection.getresponse()
        return self._response

    def read(self) -> HttpResponse:
        try:
            return HttpResponse(self.response.status, self.response.headers, self.response.read())
        finally:
            self.close()

    def iter_messages(self) -> Iterator[bytes]:
        """Yields the response body, or the data of each event if the response is an SSE stream."""
        if self.response.headers["Content-Type"] == "text/event-stream":
            yield from (line[6:].rstrip() for line in self.response if line.startswith(b"data: "))
        elif body := self.response.read():
            yield body

    def disconnect(self) -> None:
        """Shuts down the socket. Safe to call while another thread is reading."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        # `close` would block while another thread is reading.
        self.disconnect()
        if self._response:
            self._response.close()
        self._connection.close()


class HttpEndpoint:
    """An MCP URL served by toolpen or a reverse proxy. `token` is the default bearer token."""

    def __init__(self, home: Home, url: str, token: str | None = None) -> None:
        self.home, self.url, self.token = home, url, token
        self.address = urlsplit(url).netloc
        self.sse_url = url.removesuffix("/mcp") + "/sse"

    @property
    def log(self) -> str:
        return ""

    def start_request(
        self, method: str, path: str = "/mcp", body: Json = None, headers: Headers | None = None
    ) -> HttpExchange:
        """Sends a request, adding the MCP headers derived from `body`, without waiting for the response."""
        authorization = {"Authorization": self.token and f"Bearer {self.token}"}
        exchange = HttpExchange(
            self.address, method, path, body, {**authorization, **build_mcp_headers(body), **(headers or {})}
        )
        self.home.callback(exchange.close)
        return exchange

    def fetch(self, method: str, path: str = "/mcp", body: Json = None, headers: Headers | None = None) -> HttpResponse:
        return self.start_request(method, path, body, headers).read()

    def post(self, body: Json, headers: Headers | None = None) -> HttpResponse:
        return self.fetch("POST", "/mcp", body, headers)

    def connect(
        self, revision: str = HANDSHAKE_REVISION, *, sse: bool = False, token: str | None = None, **options: Any
    ) -> Client:
        """Connects a new client over Streamable HTTP, or HTTP+SSE with `sse`. `options` are passed to `Client`."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = Client(
            SseTransport(self, headers) if sse else StreamableHttpTransport(self, headers, revision),
            revision,
            **options,
        )
        self.home.callback(client.close)
        return client


class HttpServer(HttpEndpoint):
    """A server process that must shut down cleanly when `home` exits. Create it with `serve_http`."""

    def __init__(self, home: Home, *args: str | Path) -> None:
        self._child = home.spawn_process(TOOLPEN_BINARY, "serve", *args)
        self.process = self._child.process
        self._child.open(lambda _: None)
        self.exit_status = 0
        """The expected exit status. A test that causes a failure overrides it."""
        home.callback(self._stop_process)

        def find_listen_url() -> re.Match[str] | None:
            assert self.process.poll() is None, self.log
            return re.search(r"listening at (\S+)\n", self.log)

        url, token_path = wait_until(find_listen_url)[1], home.path / "secrets/http-token"
        super().__init__(home, url, token_path.read_text().strip() if token_path.exists() else None)

    @property
    def log(self) -> str:
        return self._child.log

    def _stop_process(self) -> None:
        self.process.terminate()
        self._child.close(self.exit_status)

    def get_metric(self, name: str) -> float:
        """Returns the value of the metric `toolpen_{name}`, where `name` includes any labels."""
        lines = self.fetch("GET", "/metrics").body.decode().splitlines()
        return float(dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))[f"toolpen_{name}"])


def serve_http(home: Home, *args: str | Path, auth: bool = False, port: int = 0, precompile: bool = True) -> HttpServer:
    """Starts `toolpen serve --http ARGS` on loopback. See `Home.serve_stdio` for `precompile`."""
    if precompile:
        home.run_command("list")
    return HttpServer(home, "--http", f"127.0.0.1:{port}", *([] if auth else ["--no-auth"]), *args)


def build_stateless_request(method: str, params: Json = None, capabilities: Json = None) -> Json:
    """Builds a request for revision 2026-07-28."""
    meta = {f"{META_PREFIX}protocolVersion": STATELESS_REVISION, f"{META_PREFIX}clientCapabilities": capabilities or {}}
    params = {**(params or {}), "_meta": meta | (params or {}).get("_meta", {})}
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def build_mcp_headers(message: Json) -> dict[str, str]:
    """Returns the standard MCP headers for `message`, or none if it is not a stateless request."""
    params = (message.get("params") if isinstance(message, dict) else None) or {}
    if not (version := params.get("_meta", {}).get(f"{META_PREFIX}protocolVersion")):
        return {}
    headers = {"MCP-Protocol-Version": version, "Mcp-Method": message["method"]}
    if isinstance(name := params.get("name", params.get("uri")), str):
        is_header_safe = re.fullmatch(r"[!-<>-~][!-~]*", name)
        headers["Mcp-Name"] = name if is_header_safe else f"=?base64?{base64.b64encode(name.encode()).decode()}?="
    return headers


def find_free_port() -> int:
    """Returns an unused loopback port, for a server whose URL must be known before it starts."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class _HttpTransportBase:
    def __init__(self, endpoint: HttpEndpoint, headers: Headers) -> None:
        self.endpoint = endpoint
        self.headers = dict(headers)
        """Headers sent with each request. A test may modify them."""
        self._exchanges: list[HttpExchange] = []

    @property
    def log(self) -> str:
        return self.endpoint.log

    def open(self, receive: Callable[[bytes | None], None]) -> None:
        self._receive = receive

    def close(self) -> None:
        for exchange in self._exchanges:
            exchange.disconnect()

    def _forward_messages(self, exchange: HttpExchange, messages: Iterator[bytes | None]) -> None:
        def read_messages() -> None:
            # Either peer may disconnect, and `Home` may close the connection while this thread reads.
            with suppress(OSError, HTTPException, ValueError, AttributeError):
                for message in messages:
                    self._receive(message)
            exchange.close()

        self._exchanges.append(exchange)
        threading.Thread(target=read_messages, daemon=True).start()


class StreamableHttpTransport(_HttpTransportBase):
    """Streamable HTTP. Opens the GET stream after a handshake; cancels a stateless request by disconnecting."""

    def __init__(self, endpoint: HttpEndpoint, headers: Headers, revision: str) -> None:
        super().__init__(endpoint, headers)
        self._revision = revision
        self._requests: dict[int | str, HttpExchange] = {}

    def send(self, message: Json) -> None:
        method = message.get("method") if isinstance(message, dict) else "batch"
        if method == "notifications/cancelled" and self._revision == STATELESS_REVISION:
            self._requests[message["params"]["requestId"]].disconnect()
            return
        exchange = self.endpoint.start_request("POST", body=message, headers=self.headers)
        if method == "initialize":
            self.headers["Mcp-Session-Id"] = exchange.response.headers["Mcp-Session-Id"]
            self.headers["MCP-Protocol-Version"] = self._revision if self._revision >= "2025-06-18" else None
        elif method and "id" in message:
            self._requests[message["id"]] = exchange
        elif method != "batch":
            # Waits for the 202, so that the server handles this message before the next one.
            assert exchange.response.status == 202, exchange.read()
        self._forward_messages(exchange, exchange.iter_messages())
        if method == "notifications/initialized":
            notification_stream = self.endpoint.start_request("GET", headers=self.headers)
            assert notification_stream.response.status == 200, notification_stream.read()
            self._forward_messages(notification_stream, notification_stream.iter_messages())

    def close(self) -> None:
        if self.headers.get("Mcp-Session-Id"):
            with suppress(OSError):
                self.endpoint.fetch("DELETE", headers=self.headers)
        super().close()


class SseTransport(_HttpTransportBase):
    """The HTTP+SSE transport of 2024-11-05."""

    def open(self, receive: Callable[[bytes | None], None]) -> None:
        super().open(receive)
        stream = self.endpoint.start_request("GET", "/sse", headers=self.headers)
        assert stream.response.status == 200, stream.read()
        messages = stream.iter_messages()
        self.path = next(messages).decode()
        self._forward_messages(stream, (message for part in (messages, [None]) for message in part))

    def send(self, message: Json) -> None:
        if (response := self.endpoint.fetch("POST", self.path, message, self.headers)).status != 202:
            self._receive(response.body)
