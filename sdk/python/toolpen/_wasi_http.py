"""One HTTP request and response over wasi:http."""

import re
from collections.abc import Mapping
from urllib.parse import SplitResult, quote, urlsplit

from componentize_py_types import Err, Ok
from toolpen_wit.imports import outgoing_handler, streams
from toolpen_wit.imports import wasi_http_types as wit

from ._errors import Failed

RawResponse = tuple[int, list[tuple[str, str]], bytes]
"""The status, headers and body."""

_SCHEMES: dict[str, wit.Scheme] = {"http": wit.Scheme_Http(), "https": wit.Scheme_Https()}
_UNESCAPED_TARGET_CHARACTERS = "%/?:@!$&'()*+,;=[]"
_CHUNK_SIZE = 1 << 20


def send_request(
    method: str, url: str, headers: Mapping[str, str], body: bytes | None, timeout: float | None
) -> RawResponse:
    parts = urlsplit(url)
    request = _build_request(
        method, parts, {**headers, "content-length": str(len(body))} if body is not None else headers
    )
    try:
        outgoing = request.body()
        with outgoing_handler.handle(request, _build_options(timeout)) as future:
            _write_body(outgoing, body or b"")
            with future.subscribe() as pollable:
                pollable.block()
            outcome = future.get()
        assert isinstance(outcome, Ok)
        if isinstance(outcome.value, Err):
            raise outcome.value
        return _read_response(outcome.value.value)
    except Err as error:
        raise Failed(f"The request to {parts.netloc} failed: {_format_error_code(error.value)}.") from None


def _build_request(method: str, parts: SplitResult, headers: Mapping[str, str]) -> wit.OutgoingRequest:
    if parts.scheme not in _SCHEMES or not parts.hostname:
        raise Failed("A URL must start with http:// or https:// and a host.")
    fields = wit.Fields()
    for name, value in {name.lower(): value for name, value in headers.items()}.items():
        try:
            fields.append(name, str(value).encode())
        except Err as error:
            # The host sets forbidden headers, such as Host and Connection, itself.
            if not isinstance(error.value, wit.HeaderError_Forbidden):
                raise Failed(f"The header {name!r} or its value is not valid.") from None
    request = wit.OutgoingRequest(fields)
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    try:
        request.set_method(wit.Method_Other(method))
        request.set_scheme(_SCHEMES[parts.scheme])
        request.set_authority(parts.netloc if parts.netloc.isascii() else parts.netloc.encode("idna").decode())
        request.set_path_with_query(quote(target, safe=_UNESCAPED_TARGET_CHARACTERS))
    except Err:
        raise Failed("The request's method or URL is not valid.") from None
    return request


def _build_options(timeout: float | None) -> wit.RequestOptions | None:
    if timeout is None:
        return None
    options, nanoseconds = wit.RequestOptions(), int(timeout * 1e9)
    options.set_connect_timeout(nanoseconds)
    options.set_first_byte_timeout(nanoseconds)
    options.set_between_bytes_timeout(nanoseconds)
    return options


def _write_body(outgoing: wit.OutgoingBody, body: bytes) -> None:
    try:
        with outgoing.write() as stream, stream.subscribe() as pollable:
            written = 0
            while written < len(body):
                pollable.block()
                capacity = stream.check_write()
                stream.write(body[written : written + capacity])
                written += capacity
            stream.blocking_flush()
        wit.OutgoingBody.finish(outgoing, None)
    except Err:
        # The request was denied or the server responded early. The response has the cause.
        return


def _read_response(response: wit.IncomingResponse) -> RawResponse:
    with response:
        with response.headers() as fields:
            headers = [(name, value.decode("latin-1")) for name, value in fields.entries()]
        chunks = []
        with response.consume() as incoming, incoming.stream() as stream:
            try:
                while True:
                    chunks.append(stream.blocking_read(_CHUNK_SIZE))
            except Err as error:
                if isinstance(error.value, streams.StreamError_LastOperationFailed):
                    raise Failed(f"Failed to read the response body: {error.value.value.to_debug_string()}") from None
        return response.status(), headers, b"".join(chunks)


def _format_error_code(code: object) -> str:
    words = " ".join(re.findall("[A-Z][a-z]*", type(code).__name__.removeprefix("ErrorCode_"))).lower()
    detail = getattr(code, "value", None)
    return f"{words} ({detail})" if detail else words
