"""The toolpen.toml of commit 9fdc1cd, with every documented setting and the grants and secrets of `toolpen grant`."""

import json

from harness import serve_http
from harness.http import build_stateless_request
from release.pinned_home import ENVIRONMENT, USERS, issue_user_token

PLUGINS = ["buckets", "downloaded", "memory", "pinned", "pulled", "scenario", "scenario-c", "starter-c"]


def test_every_plugin_loads_approved_and_the_settings_are_not_rewritten(pinned_release_home):
    settings = pinned_release_home.settings_path.read_text()
    for name in PLUGINS:
        assert pinned_release_home.run_command("inspect", name, "--json").json["approved"]
    client = pinned_release_home.serve_stdio()
    assert {f"{name}_greet" for name in ("downloaded", "pinned", "pulled")} <= client.list_tools().keys()
    assert client.log == ""
    assert pinned_release_home.settings_path.read_text() == settings


def test_plugin_settings_and_secrets_apply(pinned_release_home, mock_download_server):
    client = pinned_release_home.serve_stdio()
    tools = {name.removeprefix("buckets_") for name in client.list_tools() if name.startswith("buckets_")}
    assert tools == {"get", "set", "set_many", "keys", "delete", "count", "http", "environment"}
    assert [client.call_tool("buckets_count").text for _ in range(2)] == ["1", "2"]
    assert "hello, ${literal}" in client.call_tool("buckets_environment").text
    assert not client.call_tool("buckets_http", url=mock_download_server.url).failed
    assert [request.headers["Authorization"] for request in mock_download_server.requests] == ["Bearer site-secret"]


def test_roots_count_only_within_the_configured_directory(pinned_release_home):
    inside, outside = (
        pinned_release_home.make_directory(name, {"a.txt": name}) for name in ("projects/inside", "outside")
    )
    client = pinned_release_home.serve_stdio(roots=[inside, outside])
    assert client.call_tool("read_text", path=str(inside / "a.txt")).text == "projects/inside"
    assert client.call_tool("read_text", path=str(outside / "a.txt")).failed


def test_http_and_oauth_settings_apply(pinned_release_home, oauth_issuer):
    server = oauth_issuer.server = serve_http(pinned_release_home, auth=True)
    token = issue_user_token(oauth_issuer, USERS[0])
    for headers in (
        {"Host": "mcp.example.test"},
        {"Host": "alias.example.test"},
        {"Origin": "https://app.example.test"},
    ):
        assert oauth_issuer.post(token, **headers).status == 200
    assert oauth_issuer.post(token, Origin="https://other.example.test").status == 403
    assert oauth_issuer.post(issue_user_token(oauth_issuer, USERS[0], scope="storage")).status == 403
    assert "buckets_get" in json.dumps(oauth_issuer.post(token).json)
    assert "buckets_get" not in json.dumps(
        oauth_issuer.post(issue_user_token(oauth_issuer, USERS[0], scope="mcp")).json
    )
    call = build_stateless_request("tools/call", {"name": "buckets_count"})
    assert oauth_issuer.post(token, call).json["result"]["content"][0]["text"] == "1"
    metrics_headers = {"Authorization": f"Bearer {ENVIRONMENT['RELEASE_TOKEN']}"}
    assert server.fetch("GET", "/metrics", headers=metrics_headers).status == 200


def test_revoke_removes_the_grants_and_secrets_of_the_release(pinned_release_home):
    assert len(list(pinned_release_home.path.glob("secrets/scenario/*"))) == 2
    assert pinned_release_home.run_command("revoke", "scenario").text
    assert pinned_release_home.run_command("inspect", "scenario", "--json").json["grants"] == []
    assert [path.name for path in pinned_release_home.path.glob("secrets/*")] == ["buckets"]
    assert pinned_release_home.settings_path.read_text().startswith("# A comment of the user's.\n")
