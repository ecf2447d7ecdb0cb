"""Makes `urllib.request` send requests through wasi:http, because a plugin has no sockets."""

import http.client
import io
import urllib.error
import urllib.request
import urllib.response
from typing import Any

from ._errors import Failed
from ._wasi_http import send_request


class _Response(urllib.response.addinfourl):
    """Provides the commonly used attributes of `http.client.HTTPResponse`."""

    def __init__(self, url: str, status: int, fields: list[tuple[str, str]], body: bytes) -> None:
        headers = http.client.HTTPMessage()
        for name, value in fields:
            headers[name] = value
        super().__init__(io.BytesIO(body), headers, url, status)
        self.msg = self.reason = http.client.responses.get(status, "")
        self.getheader, self.getheaders = headers.get, headers.items


def _open_request(_: object, request: urllib.request.Request) -> _Response:
    data: Any = request.data
    body = data if data is None else bytes(data) if isinstance(data, bytes | bytearray) else b"".join(data)
    timeout = request.timeout if isinstance(request.timeout, int | float) else None
    try:
        response = send_request(request.get_method(), request.full_url, dict(request.header_items()), body, timeout)
    except Failed as error:
        raise urllib.error.URLError(str(error)) from None
    return _Response(request.full_url, *response)


def patch_handlers() -> None:
    # Without `ssl` there is no HTTPSHandler, so HTTPHandler handles both schemes.
    handler: Any = urllib.request.HTTPHandler
    handler.http_open = handler.https_open = _open_request
    handler.https_request = handler.http_request
