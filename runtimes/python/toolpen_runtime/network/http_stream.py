"""A stream that speaks HTTP/1.1 to a client library, and makes each request through the host.

So each library keeps its own handling of redirects, cookies, compression, retries and timeouts.
"""

import errno
import socket
from collections.abc import Callable, Generator, Iterable
from http import HTTPStatus
from urllib.parse import urlsplit

from toolpen_wit.imports.poll import Pollable

from ..system import descriptors
from ..system.streams import Stream
from ..unsupported import UnsupportedFeature, raise_unsupported
from .http_exchange import Headers, HttpExchange

_REASON_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_DEFAULT_PORTS = {"http": 80, "https": 443}


class HttpStream(Stream):
    def __init__(
        self,
        scheme: str,
        host: str,
        port: int | None,
        wrap_connection_error: Callable[[OSError], Exception] | None = None,
    ) -> None:
        """Errors arrive on the first read, so `wrap_connection_error` makes them the library's error for `connect`."""
        super().__init__()
        self.scheme = scheme
        self._host = f"[{host}]" if ":" in host and "[" not in host else host
        self._port = port
        self._wrap_connection_error = wrap_connection_error
        self._request_bytes = bytearray()
        self._request_parser = self._parse_requests()
        self._exchange: HttpExchange | None = None
        self._is_head_request = self._has_response_head = False
        self._remaining_length: int | None = None
        """None if the response is chunked."""

    def write(self, data: bytes) -> int:
        self._request_bytes += data
        next(self._request_parser)
        return len(data)

    def _read_until(self, separator: bytes) -> Generator[None, None, bytes]:
        while (index := self._request_bytes.find(separator)) < 0:
            yield
        return (yield from self._read_exactly(index + len(separator)))[:index]

    def _read_exactly(self, size: int) -> Generator[None, None, bytes]:
        while len(self._request_bytes) < size:
            yield
        data = bytes(self._request_bytes[:size])
        del self._request_bytes[:size]
        return data

    def _parse_requests(self) -> Generator[None, None, None]:
        """Yields when it needs more of `_request_bytes`."""
        while True:
            request_line, *lines = (yield from self._read_until(b"\r\n\r\n")).split(b"\r\n")
            method, target, _ = request_line.decode("latin-1").split(" ")
            fields = (line.partition(b":") for line in lines)
            headers = [(name.decode("latin-1"), value.strip()) for name, _, value in fields]
            values = {name.lower(): value.lower() for name, value in headers}
            if method in ("CONNECT", "PRI") or values.get("upgrade") == b"websocket":
                raise_unsupported(UnsupportedFeature.API, "a WebSocket, tunnel or HTTP/2 connection in an HTTP library")
            if values.get("expect") == b"100-continue":
                self.buffer += b"HTTP/1.1 100 Continue\r\n\r\n"
            if values.get("transfer-encoding") == b"chunked":
                body = yield from self._read_chunked_body()
            else:
                body = yield from self._read_exactly(int(values.get("content-length", 0)))
            self._start_exchange(method, target, headers, body)

    def _read_chunked_body(self) -> Generator[None, None, bytes]:
        chunks = []
        while size := int((yield from self._read_until(b"\r\n")).partition(b";")[0], 16):
            chunks.append((yield from self._read_exactly(size + 2))[:size])
        while (yield from self._read_until(b"\r\n")):
            pass
        return b"".join(chunks)

    def _start_exchange(self, method: str, target: str, headers: Headers, body: bytes) -> None:
        self._end_exchange()
        self._is_head_request, self._has_response_head = method == "HEAD", False
        scheme = self.scheme
        authority = self._host if self._port in (None, _DEFAULT_PORTS[scheme]) else f"{self._host}:{self._port}"
        # A library that was configured with a proxy sends the whole URL. The host applies its own proxy settings.
        if target.startswith(("http://", "https://")):
            url = urlsplit(target)
            scheme, authority, target = url.scheme, url.netloc, url._replace(scheme="", netloc="").geturl() or "/"
        try:
            self._exchange = HttpExchange(method, scheme, authority, target, headers, body)
        except OSError as error:
            self._fail(error)

    def receive(self) -> None:
        try:
            if self._exchange and not self._has_response_head and (head := self._exchange.get_response_head()):
                self._receive_head(*head)
            if self._exchange and self._has_response_head:
                self._receive_body(self._exchange)
        except OSError as error:
            self._fail(error)

    def _receive_head(self, status: int, headers: Headers) -> None:
        self._has_response_head = True
        length = next((int(value) for name, value in headers if name == "content-length" and value.isdigit()), None)
        self._remaining_length = 0 if self._is_head_request or status in (204, 304) else length
        if self._remaining_length is None:
            headers.append(("transfer-encoding", b"chunked"))
        self.buffer += f"HTTP/1.1 {status} {_REASON_PHRASES.get(status, '')}\r\n".encode()
        self.buffer += b"".join(b"%s: %s\r\n" % (name.encode(), value) for name, value in headers) + b"\r\n"

    def _receive_body(self, exchange: HttpExchange) -> None:
        data = None if self._remaining_length == 0 else exchange.read_body()
        if self._remaining_length is None:
            if data != b"":
                self.buffer += b"%x\r\n%s\r\n" % (len(data or b""), data or b"")
        elif data:
            self.buffer += data
            self._remaining_length -= len(data)
        if data is None or self._remaining_length == 0:
            self.is_at_end = bool(self._remaining_length)
            self._end_exchange()

    def _fail(self, error: OSError) -> None:
        self._end_exchange()
        is_connection_error = not self._has_response_head and not isinstance(error, TimeoutError)
        self.error = (
            self._wrap_connection_error(error) if self._wrap_connection_error and is_connection_error else error
        )

    def _end_exchange(self) -> None:
        if self._exchange:
            self._exchange.close()
            self._exchange = None

    def list_pollables(self, events: int) -> Iterable[Pollable]:
        return [self._exchange.pollable] if self._exchange else []

    def close(self) -> None:
        self._end_exchange()
        self._wrap_connection_error = None
        self.error = OSError(errno.EBADF, "the connection is closed")


def create_http_socket(stream: HttpStream, timeout: object) -> socket.socket:
    """`timeout` may be a library's marker for the default timeout."""
    connection = socket.socket(fileno=descriptors.add_stream(stream))
    if timeout is None or isinstance(timeout, int | float):
        connection.settimeout(timeout)
    return connection
