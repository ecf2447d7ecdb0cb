"""HTTP and HTTPS requests to the granted hosts. `urllib.request` works too."""

import json as _json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from ._errors import Failed
from ._json import serialize_json
from ._wasi_http import send_request

_MAX_REDIRECTS = 10
_CREDENTIAL_HEADERS = ("authorization", "cookie", "proxy-authorization")


@dataclass
class Response:
    url: str
    """The final URL, after redirects."""
    status: int
    headers: dict[str, str]
    """Keyed by lower-case name. The values of a repeated header are joined with commas."""
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def text(self) -> str:
        return self.body.decode("utf-8-sig", errors="replace")

    def json(self) -> Any:
        return _json.loads(self.body)


def fetch(
    url: str,
    *,
    method: str | None = None,
    headers: Mapping[str, str] | None = None,
    body: str | bytes | None = None,
    json: object = None,
    timeout: float | None = None,
) -> Response:
    """Sends a GET, or a POST if there is a body, and follows redirects. An error status does not raise."""
    request_headers = {name.lower(): value for name, value in (headers or {}).items()}
    if json is not None:
        body = serialize_json(json)
        request_headers.setdefault("content-type", "application/json")
    data = body.encode() if isinstance(body, str) else body
    method = (method or ("GET" if data is None else "POST")).upper()
    for _ in range(_MAX_REDIRECTS + 1):
        response = _fetch_once(method, url, request_headers, data, timeout)
        if response.status not in (301, 302, 303, 307, 308) or "location" not in response.headers:
            return response
        url = urljoin(url, response.headers["location"])
        if urlsplit(url)[:2] != urlsplit(response.url)[:2]:
            request_headers = {
                name: value for name, value in request_headers.items() if name not in _CREDENTIAL_HEADERS
            }
        if (response.status == 303 and method != "HEAD") or (response.status < 303 and method == "POST"):
            method, data = "GET", None
            request_headers = {
                name: value for name, value in request_headers.items() if not name.startswith("content-")
            }
    raise Failed(f"The request was redirected more than {_MAX_REDIRECTS} times.")


def _fetch_once(
    method: str, url: str, request_headers: Mapping[str, str], data: bytes | None, timeout: float | None
) -> Response:
    status, fields, body = send_request(method, url, request_headers, data, timeout)
    headers: dict[str, str] = {}
    for name, value in fields:
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return Response(url, status, headers, body)
