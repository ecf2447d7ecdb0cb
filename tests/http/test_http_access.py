"""The HTTP server denies access by default."""

import re
import subprocess

import pytest

from harness import Home, HttpServer, serve_http, wait_until
from harness.http import build_stateless_request

LIST_REQUEST = build_stateless_request("tools/list")


def test_generated_token_is_private_and_usage_is_logged(home: Home) -> None:
    home.env["TOOLPEN_HOME"] = str(home.path.rename(home.scratch_directory / "Ada's home"))
    server = serve_http(home, "--log", "debug", auth=True)
    file = home.scratch_directory / "Ada's home/secrets/http-token"
    assert file.stat().st_mode & 0o777 == 0o600
    token = file.read_text().strip()

    logged_header = re.search(r'"Authorization: .*"', server.log)[0]
    name, value = subprocess.check_output(f"printf %s {logged_header}", shell=True, text=True).split(": ")
    assert server.post(LIST_REQUEST, {name: value}).status == 200
    assert serve_http(home, auth=True).post(LIST_REQUEST, {name: f"bearer {token}"}).status == 200
    assert token not in server.log


def test_only_health_endpoint_is_served_without_token(home: Home) -> None:
    server = serve_http(home, auth=True)
    session_headers, sse_path = server.connect().transport.headers, server.connect(sse=True).transport.path
    requests = [("POST", "/mcp"), ("GET", "/mcp"), ("DELETE", "/mcp"), ("GET", "/sse"), ("POST", sse_path)]
    for method, path in [*requests, ("GET", "/metrics"), ("POST", f"/mcp?access_token={server.token}")]:
        for invalid_authorization in (None, "Bearer ", f"Bearer {server.token[:-1]}", f"Basic {server.token}"):
            response = server.fetch(
                method, path, LIST_REQUEST, session_headers | {"Authorization": invalid_authorization}
            )
            assert response.status == 401, (method, path, invalid_authorization)
            assert response.headers["WWW-Authenticate"].startswith("Bearer ")
    assert server.fetch("GET", "/healthz", headers={"Authorization": None, "Host": "probe.test"}).status == 200
    assert server.fetch("GET", "/.well-known/oauth-protected-resource").status == 404


def test_token_can_be_configured_in_settings(home: Home) -> None:
    (home.path / "token.txt").write_text(f"\ufeff{'t' * 32}\r\n")
    home.write_settings('http.token = "${file:token.txt}"')
    server = serve_http(home, auth=True)
    assert server.token is None
    assert server.post(LIST_REQUEST).status == 401
    assert server.post(LIST_REQUEST, {"Authorization": f"Bearer {'t' * 32}"}).status == 200


def test_host_and_origin_headers_are_validated(home: Home) -> None:
    home.write_settings("""
        [http]
        url = "https://mcp.example.test/mcp"
        hosts = ["Toolpen.Internal"]
        origins = ["https://app.example.test/"]
    """)
    server = serve_http(home)
    port = server.address.split(":")[1]
    for host in (f"localhost:{port}", f"[::1]:{port}", "MCP.example.test", "toolpen.internal:80"):
        assert server.post(LIST_REQUEST, {"Host": host}).status == 200, host
    for host in ("other.test", f"localhost.other.test:{port}", "127.0.0.1.other.test", "x.mcp.example.test", ""):
        status, message = server.post(LIST_REQUEST, {"Host": host}).status_and_error
        assert status == 403 and "http.hosts" in message, host

    for origin in (f"http://localhost:{port}", "https://mcp.example.test", "https://app.example.test"):
        response = server.post(LIST_REQUEST, {"Origin": origin})
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, origin)
    for origin in ("null", "http://localhost:1", "http://app.example.test", "https://app.example.test.other.test"):
        for method, path in [("POST", "/mcp"), ("OPTIONS", "/mcp"), ("GET", "/sse"), ("GET", "/metrics")]:
            response = server.fetch(method, path, LIST_REQUEST, {"Origin": origin})
            assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (403, None), origin


def test_preflight_from_allowed_origin_needs_no_token(home: Home) -> None:
    home.write_settings('http.origins = ["https://app.example.test"]')
    preflight_headers = {
        "Origin": "https://app.example.test",
        "Access-Control-Request-Headers": "authorization,mcp-param-a",
    }
    server = serve_http(home, auth=True)
    response = server.fetch("OPTIONS", headers=preflight_headers | {"Authorization": None})
    assert (response.status, response.headers["Access-Control-Allow-Headers"]) == (200, "authorization,mcp-param-a")
    assert response.headers["Access-Control-Allow-Origin"] == preflight_headers["Origin"]

    response = server.post(LIST_REQUEST, {"Origin": preflight_headers["Origin"], "Authorization": None})
    assert response.status == 401
    assert {"mcp-session-id", "www-authenticate"} <= set(response.headers["Access-Control-Expose-Headers"].split(","))


@pytest.mark.parametrize("address", ["0", ":0", "localhost:0"])
def test_short_address_forms_are_accepted(home: Home, address: str) -> None:
    assert HttpServer(home, "--http", address, "--no-auth").post(LIST_REQUEST).status == 200


@pytest.mark.parametrize(
    ("args", "settings", "reason"),
    [
        ("--http 0.0.0.0:0 --no-auth", "", "loopback only"),
        ("--http [::]:0 --no-auth", "", "loopback only"),
        ("--no-auth", "", "--http"),
        ("--http 127.0.0.1", "", "like 127.0.0.1:8080"),
        ("--http 0", 'http.token = "hunter2"', "32 or more"),
        ("--http 0", 'http.sealing-key = "${UNSET_KEY}"', "UNSET_KEY is not set"),
        ("--http 0", 'http.origins = ["*"]', "must be a URL"),
        ("--http 0", 'http.hosts = ["https://a.test"]', "is not a host"),
        ("--http 0", 'http.oauth.issuer = "http://id.example.test"', "must use https"),
        ("--http 0 --no-auth", 'http.oauth.issuer = "https://id.example.test"', "contradicts"),
        ("--http 0", 'store = "valkey.test:6379/hunter2"', "redis://"),
    ],
)
def test_unsafe_or_invalid_configuration_fails_startup(home: Home, args: str, settings: str, reason: str) -> None:
    home.write_settings(settings)
    error = home.run_command("serve", *args.split(), timeout=20).error
    assert reason in error and "hunter2" not in error and "listening" not in error


def test_setting_that_needs_restart_is_logged(home: Home) -> None:
    server = serve_http(home)
    assert server.post(LIST_REQUEST).status == 200 and "Restart" not in server.log
    home.write_settings('http.oauth.issuer = "https://id.example.test"')
    wait_until(lambda: "Restart toolpen" in server.log)


def test_port_in_use_error_names_address(home: Home) -> None:
    address = serve_http(home).address
    assert f"cannot listen on {address}" in home.run_command("serve", "--http", address).error
