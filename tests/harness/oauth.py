"""A mock OAuth issuer that signs access tokens."""

import json
import time
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from .home import Home
from .http import HttpResponse, HttpServer, build_stateless_request, serve_http
from .mock import MockRequest, MockResponse, MockServer
from .wire import Json

_LIST_TOOLS = build_stateless_request("tools/list")


class MockIssuer:
    """An issuer whose URL has a path, and whose metadata is only at the last discovery URL that MCP tries."""

    def __init__(self, home: Home) -> None:
        self.home, self.mock = home, MockServer(home, self._handle_request)
        self.url = f"{self.mock.url}/realm"
        self.keys: dict[str, tuple[str, Any]] = {"first": ("ES256", ec.generate_private_key(ec.SECP256R1()))}
        self.revoked_key_ids: set[str] = set()
        self.is_down = False

    def _handle_request(self, request: MockRequest) -> MockResponse:
        def build_public_jwk(kid: str, algorithm: str, key: Any) -> Json:
            return jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": kid}

        keys = [build_public_jwk(kid, *key) for kid, key in self.keys.items() if kid not in self.revoked_key_ids]
        unsupported_keys = [{"kty": "future"}, {"kty": "oct", "kid": "shared", "k": "c3Nz" * 11}]
        document = {
            "/realm/.well-known/openid-configuration": {"issuer": self.url, "jwks_uri": f"{self.mock.url}/keys"},
            "/keys": {"keys": unsupported_keys + keys},
        }.get(request.target)
        return MockResponse(json.dumps(document).encode(), 503 if self.is_down else 200 if document else 404)

    def start_server(self, settings: str = "", *args: str) -> HttpServer:
        self.home.write_settings(f'http.oauth.issuer = "{self.url}"\n{settings}')
        self.server = serve_http(self.home, *args, auth=True)
        return self.server

    def build_claims(self, **overrides: object) -> Json:
        default_claims = {"iss": self.url, "aud": self.server.url, "sub": "ada", "exp": int(time.time()) + 600}
        return {name: value for name, value in (default_claims | overrides).items() if value is not None}

    def issue_token(self, kid: str = "first", **overrides: object) -> str:
        algorithm, key = self.keys[kid]
        return jwt.encode(self.build_claims(**overrides), key, algorithm, {"kid": kid})

    def post(self, token: str | None, body: object = _LIST_TOOLS, **headers: str) -> HttpResponse:
        return self.server.post(body, {**headers, "Authorization": token and f"Bearer {token}"})
