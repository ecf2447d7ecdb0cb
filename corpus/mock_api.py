"""Serves a definition's routes on loopback, under their real host names, and records the requests."""

import gzip
import ssl
from functools import partial

import trustme

from harness import Home, Json, MockRequest, MockResponse, MockServer

from .definition import Route
from .namespace import resolve_hosts_to_loopback

_DEFAULT_PORTS = {"http": 80, "https": 443}
_CA_VARIABLES = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "HTTPLIB2_CA_CERTS"]

# The HTTP client chooses these for each connection. The URL contains `host`.
_TRANSPORT_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}


class MockApi:
    """Runs until `home` exits. Adds a new certificate authority to `home.env`."""

    def __init__(self, home: Home, routes: list[Route]) -> None:
        self._routes = routes
        self.requests: list[Json] = []
        hosts = sorted({str(route.url.hostname) for route in routes})
        resolve_hosts_to_loopback(hosts)
        authority = trustme.CA()
        authority_path = home.scratch_directory / "authority.pem"
        authority.cert_pem.write_to_path(authority_path)
        home.env |= dict.fromkeys(_CA_VARIABLES, str(authority_path))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("localhost", *hosts).configure_cert(tls)
        for scheme, port in {(route.url.scheme, route.url.port) for route in routes}:
            handler = partial(self._handle_request, scheme)
            MockServer(home, handler, tls if scheme == "https" else None, port or _DEFAULT_PORTS[scheme])

    def _handle_request(self, scheme: str, request: MockRequest) -> MockResponse:
        request_line = f"{request.method} {scheme}://{request.headers['Host']}{request.target}"
        names = {name.lower() for name in request.headers} - _TRANSPORT_HEADERS
        body = gzip.decompress(request.body) if request.headers["Content-Encoding"] == "gzip" else request.body
        body_text = body.decode(errors="backslashreplace")
        route = next((route for route in self._routes if route.matches(request_line, body_text)), None)
        self.requests.append(
            {
                "request": request_line,
                "headers": {name: ", ".join(request.headers.get_all(name, [])) for name in sorted(names)},
                "body": body_text,
                "status": route.status if route else 404,
            }
        )
        if route is None:
            return MockResponse(b'{"message": "the mock has no such route"}', 404, {"Content-Type": "application/json"})
        headers = {"Content-Type": route.content_type, **route.headers}
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            compressed_body = gzip.compress(route.body.encode(), mtime=0)
            return MockResponse(compressed_body, route.status, headers | {"Content-Encoding": "gzip"})
        return MockResponse(route.body.encode(), route.status, headers)
