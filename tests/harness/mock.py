"""A mock HTTP server on loopback that records the requests it receives."""

import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .home import Home


@dataclass
class MockRequest:
    method: str
    target: str
    headers: Message
    body: bytes


@dataclass
class MockResponse:
    body: bytes | Iterable[bytes] = b"hello"
    """An iterable is streamed chunk by chunk, without Content-Length."""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


class MockServer(ThreadingHTTPServer):
    """Responds to each request with `handler(request)`, until `home` exits."""

    request_queue_size = 128

    def __init__(
        self,
        home: Home,
        handler: Callable[[MockRequest], MockResponse] = lambda _: MockResponse(),
        tls: ssl.SSLContext | None = None,
        port: int = 0,
    ) -> None:
        super().__init__(("127.0.0.1", port), _MockHttpRequestHandler)
        self.handler, self._tls = handler, tls
        self.port = self.server_address[1]
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.connection_count = 0
        self.requests: list[MockRequest] = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        home.callback(self.server_close)
        home.callback(self.shutdown)

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        self.connection_count += 1
        return self._tls.wrap_socket(connection, server_side=True) if self._tls else connection, address


class _MockHttpRequestHandler(BaseHTTPRequestHandler):
    server: MockServer

    def handle(self) -> None:
        # Tests disconnect clients deliberately.
        with suppress(OSError):
            super().handle()

    def handle_any_method(self) -> None:
        request = MockRequest(self.command, self.path, self.headers, self._read_body())
        self.server.requests.append(request)
        response = self.server.handler(request)
        self.send_response(response.status)
        length_header = {"Content-Length": str(len(response.body))} if isinstance(response.body, bytes) else {}
        for name, value in {**length_header, **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for part in [response.body] if isinstance(response.body, bytes) else response.body:
            self.wfile.write(part)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_TRACE = do_CONNECT = handle_any_method

    def _read_body(self) -> bytes:
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, format: str, *args: Any) -> None:
        pass
