"""One request and its response, on wasi:http."""

import errno
import re
from typing import Any

from componentize_py_types import Err, Ok
from toolpen_wit.imports import outgoing_handler
from toolpen_wit.imports import types as wit
from toolpen_wit.imports.poll import Pollable
from toolpen_wit.imports.streams import InputStream

from ..system.streams import drop_resources, read_available
from .tls_connection import create_verification_error

Headers = list[tuple[str, bytes]]

# wasi:http forbids these, and the host sets them itself.
_HOP_BY_HOP_HEADERS = """
    connection expect host http2-settings keep-alive proxy-authenticate proxy-authorization proxy-connection te
    transfer-encoding upgrade
""".split()


class HttpExchange:
    """Its methods do not wait for the network. They raise OSError if the request fails."""

    pollable: Pollable
    """Is ready when `get_response_head` or `read_body` has more to return."""
    _body: InputStream

    def __init__(self, method: str, scheme: str, authority: str, target: str, headers: Headers, body: bytes) -> None:
        self._authority = authority
        try:
            request = wit.OutgoingRequest(
                wit.Fields.from_list([field for field in headers if field[0].lower() not in _HOP_BY_HOP_HEADERS])
            )
            request.set_method(wit.Method_Other(method))
            request.set_scheme(wit.Scheme_Https() if scheme == "https" else wit.Scheme_Http())
            request.set_authority(authority)
            request.set_path_with_query(target)
            outgoing_body = request.body()
        except Err:
            raise OSError(errno.EINVAL, f"the request to {authority} has an invalid method, URL or header") from None
        try:
            self._future = outgoing_handler.handle(request, None)
        except Err as error:
            raise self._convert_error(error.value) from None
        self.pollable = self._future.subscribe()
        self._resources: list[Any] = [self._future, self.pollable]
        _write_body(outgoing_body, body)

    def get_response_head(self) -> tuple[int, Headers] | None:
        outcome = self._future.get()
        if outcome is None:
            return None
        assert isinstance(outcome, Ok)
        if isinstance(outcome.value, Err):
            raise self._convert_error(outcome.value.value)
        response = outcome.value.value
        with response.headers() as fields:
            headers = fields.entries()
        incoming_body = response.consume()
        self._body = incoming_body.stream()
        self.pollable = self._body.subscribe()
        self._resources += [response, incoming_body, self._body, self.pollable]
        return response.status(), headers

    def read_body(self) -> bytes | None:
        """Returns the available bytes, or None at the end."""
        return read_available(self._body)

    def close(self) -> None:
        drop_resources(self._resources)

    def _convert_error(self, code: object) -> OSError:
        words = " ".join(re.findall("[A-Z][a-z]*", type(code).__name__.removeprefix("ErrorCode_")))
        detail = getattr(code, "value", None)
        reason = detail if isinstance(detail, str) else words.lower()
        message = f"the request to {self._authority} failed: {reason}"
        if isinstance(code, wit.ErrorCode_HttpRequestDenied):
            return PermissionError(errno.EACCES, message)
        if "certificate" in reason:
            return create_verification_error(message)
        if "Timeout" in words:
            return TimeoutError(errno.ETIMEDOUT, message)
        return OSError(errno.ECONNREFUSED if "refused" in reason else errno.ECONNABORTED, message)


def _write_body(outgoing_body: wit.OutgoingBody, body: bytes) -> None:
    """The host reads the whole body before it connects, so this does not wait for the network."""
    try:
        if body:
            with outgoing_body.write() as stream, stream.subscribe() as pollable:
                offset = 0
                while offset < len(body):
                    pollable.block()
                    capacity = stream.check_write()
                    stream.write(body[offset : offset + capacity])
                    offset += capacity
                stream.blocking_flush()
        wit.OutgoingBody.finish(outgoing_body, None)
    except Err:
        # The response has the cause.
        return
