"""Replacing the bearer token takes effect in a running server."""

import pytest

from harness import Home, serve_http, wait_until
from harness.http import build_stateless_request

LIST_REQUEST = build_stateless_request("tools/list")
NEW_TOKEN = "n" * 64


def build_bearer_header(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("is_atomic", [True, False], ids=["renamed", "rewritten"])
def test_only_the_new_token_works_also_in_open_sessions(home: Home, is_atomic: bool) -> None:
    server, path = serve_http(home, auth=True), home.path / "secrets/http-token"
    session_headers, sse_path = server.connect().transport.headers, server.connect(sse=True).transport.path
    ping = {"jsonrpc": "2.0", "id": "ping", "method": "ping"}
    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}

    written_path = path.with_name("new-token") if is_atomic else path
    written_path.write_text(f"{NEW_TOKEN}\n")
    written_path.replace(path)

    for token, expected_statuses in [(server.token, [401] * 4), (NEW_TOKEN, [200, 200, 202, 200])]:
        responses = [
            server.post(LIST_REQUEST, build_bearer_header(token)),
            server.post(ping, session_headers | build_bearer_header(token)),
            server.fetch("POST", sse_path, notification, build_bearer_header(token)),
            server.fetch("GET", "/metrics", headers=build_bearer_header(token)),
        ]
        assert [response.status for response in responses] == expected_statuses


def test_streams_of_the_old_token_end(home: Home) -> None:
    server = serve_http(home, auth=True)
    listen_request = build_stateless_request("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    streams = [
        server.start_request("POST", body=listen_request),
        server.start_request("GET", headers=server.connect().transport.headers),
    ]
    assert [stream.response.status for stream in streams] == [200, 200]
    (home.path / "secrets/http-token").write_text(NEW_TOKEN)
    assert b'"result"' in streams[0].read().body
    assert b"data:" not in streams[1].read().body


def test_file_named_in_the_settings_is_reloaded(home: Home) -> None:
    path, old_token = home.path / "token.txt", "o" * 32
    path.write_text(old_token)
    home.write_settings('http.token = "${file:token.txt}"')
    server = serve_http(home, auth=True)
    assert server.post(LIST_REQUEST, build_bearer_header(old_token)).status == 200
    path.write_text(NEW_TOKEN)
    assert [server.post(LIST_REQUEST, build_bearer_header(token)).status for token in (old_token, NEW_TOKEN)] == [
        401,
        200,
    ]


@pytest.mark.parametrize("contents", [None, "", "short"], ids=["deleted", "empty", "too short"])
def test_no_token_works_while_the_file_is_invalid(home: Home, contents: str | None) -> None:
    server, path = serve_http(home, auth=True), home.path / "secrets/http-token"
    path.unlink()
    if contents is not None:
        path.write_text(contents)
    assert [server.post(LIST_REQUEST, build_bearer_header(token)).status for token in (server.token, "", "short")] == [
        401
    ] * 3
    wait_until(lambda: "No bearer token is accepted" in server.log)
    path.write_text(NEW_TOKEN)
    assert server.post(LIST_REQUEST, build_bearer_header(NEW_TOKEN)).status == 200
