"""Sends the same HTTP request from a WASI 0.2 guest or a WASI 0.3 guest."""

import json
from dataclasses import dataclass

import pytest

from harness import Home, Json, MockServer, ToolResult

each_wasi_version = pytest.mark.parametrize("wasi_version", ["0.2", "0.3"])


@dataclass
class GuestResponse:
    status: int
    headers: dict[str, str]
    body: str
    trailers: dict[str, str]


class HttpGuest:
    """Serves the plugin `guest`, which may reach `mocks`. `settings` go into its table."""

    def __init__(self, home: Home, wasi_version: str, *mocks: MockServer | str, settings: str = "") -> None:
        self._is_async = wasi_version == "0.3"
        home.add_plugin("async-component" if self._is_async else "hostile", "guest")
        hosts = [mock if isinstance(mock, str) else mock.host for mock in mocks]
        home.write_settings(f"[plugins.guest]\nnet = {json.dumps(hosts)}\n{settings}")
        self.client = home.serve_stdio()

    def send_request(
        self, url: str, headers: dict[str, str] | None = None, body_size: int | None = None, **options: Json
    ) -> ToolResult:
        if not self._is_async:
            body = {} if body_size is None else {"method": "POST", "send": body_size}
            return self.client.call_tool("guest_http", url=url, headers=headers or {}, **body, **options)
        request = {"url": url, "headers": list((headers or {}).items()), "body_size": body_size, **options}
        return self.client.call_tool(
            "guest_fetch", request={name.replace("_", "-"): value for name, value in request.items()}
        )

    def fetch(self, url: str, **options: Json) -> GuestResponse:
        response = json.loads(self.send_request(url, **options).text)
        return GuestResponse(
            response["status"], dict(response["headers"]), response["body"], dict(response["trailers"])
        )

    def get_environment(self) -> dict[str, str]:
        if self._is_async:
            return dict(json.loads(self.client.call_tool("guest_get-environment").text))
        return dict(json.loads(self.client.call_tool("guest_environment").text)["variables"])
