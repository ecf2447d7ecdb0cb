"""toolpen as an OAuth resource server: the full flow with a real issuer, and invalid tokens from a mock."""

import json
import queue
import re
import time

import anyio
import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from mcp.client.oauth import BrowserAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from harness import (
    DEFAULT_TIMEOUT,
    HANDSHAKE_AND_STATELESS,
    HANDSHAKE_REVISION,
    REPO_ROOT,
    STATELESS_REVISION,
    Home,
    MockServer,
    RpcError,
    create_python_client,
    serve_http,
    wait_until,
)
from harness.http import build_stateless_request
from harness.oauth import MockIssuer

LIST_REQUEST = build_stateless_request("tools/list")
GRANT_SETTING = 'plugins.hostile.env.GREETING = "hello"'


def start_real_oauth_issuer(home: Home, *scopes: str) -> str:
    node, lines = (
        home.spawn_process("node", REPO_ROOT / "tests/harness/authorization_server.ts", *scopes),
        queue.Queue(),
    )
    home.callback(node.close)
    node.open(lines.put)
    while not (line := lines.get(timeout=DEFAULT_TIMEOUT) or pytest.fail(node.log)).startswith(b"{"):
        pass
    return json.loads(line)["issuer"]


async def sign_in(url: str, user: str) -> None:
    """Simulates the browser steps: signs in as `user` and consents."""
    async with httpx2.AsyncClient(follow_redirects=True, timeout=DEFAULT_TIMEOUT) as browser:
        page = await browser.get(url)
        while prompt := re.search(r'name="prompt" value="(\w+)"', page.text):
            page = await browser.post(page.url, data={"prompt": prompt[1], "login": user, "password": "any"})
        assert page.is_success, page.text


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("revision", "sse"), [(HANDSHAKE_REVISION, False), (STATELESS_REVISION, False), (HANDSHAKE_REVISION, True)]
)
async def test_python_sdk_authenticates_with_real_issuer(hostile_plugin_home: Home, revision: str, sse: bool) -> None:
    hostile_plugin_home.add_plugin("hostile", "open")
    hostile_plugin_home.write_settings(
        f'http.oauth.issuer = "{start_real_oauth_issuer(hostile_plugin_home, "toolpen:hostile")}"\n{GRANT_SETTING}'
    )
    server = serve_http(hostile_plugin_home, auth=True)

    async def connect_as_user(user: str) -> tuple[bool, str]:
        async def open_url(url: str) -> None:
            task_group.start_soon(sign_in, url, user)

        auth = BrowserAuth("toolpen-tests", open_url=open_url)
        async with (
            anyio.create_task_group() as task_group,
            httpx2.AsyncClient(auth=auth, timeout=DEFAULT_TIMEOUT) as http_client,
        ):
            transport = (
                sse_client(server.sse_url, auth=auth)
                if sse
                else streamable_http_client(server.url, http_client=http_client)
            )
            async with create_python_client(hostile_plugin_home, server=transport, revision=revision) as client:
                assert client.protocol_version == revision
                if has_scope := "hostile_environment" in {tool.name for tool in (await client.list_tools()).tools}:
                    assert "hello" in (await client.call_tool("hostile_environment")).content[0].text
                return has_scope, (await client.call_tool("open_increment", {"key": "visits"})).content[0].text

    assert [await connect_as_user(user) for user in ("ada", "bob", "ada")] == [(True, "1"), (False, "1"), (True, "2")]


@pytest.fixture
def oauth_issuer(hostile_plugin_home: Home) -> MockIssuer:
    return MockIssuer(hostile_plugin_home)


def test_challenge_points_to_resource_metadata(oauth_issuer: MockIssuer) -> None:
    server = oauth_issuer.start_server(
        f'http.url = "https://mcp.example.test/team/mcp"\nhttp.oauth.scopes = ["mcp"]\n{GRANT_SETTING}'
    )
    path = "/.well-known/oauth-protected-resource/team/mcp"
    challenge = f'Bearer resource_metadata="https://mcp.example.test{path}", scope="mcp toolpen:hostile"'
    assert (oauth_issuer.post(None).status, oauth_issuer.post(None).headers["WWW-Authenticate"]) == (401, challenge)
    for metadata_path in (path, "/.well-known/oauth-protected-resource"):
        metadata = server.fetch("GET", metadata_path, headers={"Authorization": None}).json
        assert metadata["resource"] == "https://mcp.example.test/team/mcp"
        assert metadata["authorization_servers"] == [oauth_issuer.url]
        assert metadata["scopes_supported"] == ["mcp", "toolpen:hostile"]

    unscoped_response = oauth_issuer.post(oauth_issuer.issue_token(aud=metadata["resource"]))
    assert (
        unscoped_response.status == 403
        and 'error="insufficient_scope"' in unscoped_response.headers["WWW-Authenticate"]
    )
    token = oauth_issuer.issue_token(aud=metadata["resource"], scope="mcp")
    assert oauth_issuer.post(token).status == 200
    assert server.fetch("GET", "/metrics", headers={"Authorization": f"Bearer {token}"}).status == 401
    stream = server.start_request("GET", "/sse", headers={"Authorization": f"Bearer {token}"})
    assert next(stream.iter_messages()).startswith(b"/team/message?")


def test_only_valid_token_for_this_audience_is_accepted(oauth_issuer: MockIssuer) -> None:
    server = oauth_issuer.start_server()
    assert oauth_issuer.post(oauth_issuer.issue_token(aud=["other", server.url])).status == 200
    unknown_key = ec.generate_private_key(ec.SECP256R1())
    invalid_tokens = [
        ("expired", oauth_issuer.issue_token(exp=int(time.time()) - 30)),
        ("not valid yet", oauth_issuer.issue_token(nbf=int(time.time()) + 600)),
        ("audience", oauth_issuer.issue_token(aud="https://other.test/mcp")),
        ("another issuer", oauth_issuer.issue_token(iss=oauth_issuer.mock.url)),
        *((f"no `{claim}`", oauth_issuer.issue_token(**{claim: None})) for claim in ("exp", "aud", "iss", "sub")),
        ("bound to a key", oauth_issuer.issue_token(cnf={"jkt": "x"})),
        ("not signed", jwt.encode(oauth_issuer.build_claims(), unknown_key, "ES256", {"kid": "first"})),
        ("not signed", jwt.encode(oauth_issuer.build_claims(), "s" * 33, "HS256", {"kid": "first"})),
        ("not signed", jwt.encode(oauth_issuer.build_claims(), "s" * 33, "HS256", {"kid": "shared"})),
        ("not a signed JWT", jwt.encode(oauth_issuer.build_claims(), None, "none")),
        ("not a signed JWT", server.token),
    ]
    for reason, token in invalid_tokens:
        response = oauth_issuer.post(token)
        assert response.status == 401 and reason in response.status_and_error[1], reason
        assert 'error="invalid_token"' in response.headers["WWW-Authenticate"]


def test_only_access_tokens_are_accepted(oauth_issuer: MockIssuer) -> None:
    oauth_issuer.start_server()
    algorithm, key = oauth_issuer.keys["first"]

    def post_with_jwt_type(token_type: str | None, **claims: object) -> int:
        token = jwt.encode(oauth_issuer.build_claims(**claims), key, algorithm, {"kid": "first", "typ": token_type})
        return oauth_issuer.post(token).status

    for token_type in (None, "JWT", "at+jwt", "application/AT+JWT"):
        assert post_with_jwt_type(token_type) == 200, token_type
    for token_type in ("logout+jwt", "application/logout+jwt", "secevent+jwt", "dpop+jwt", "id_token+jwt"):
        assert post_with_jwt_type(token_type) == 401, token_type
    logout_events = {"http://schemas.openid.net/event/backchannel-logout": {}}
    for claims in ({"events": logout_events}, {"token_use": "id"}, {"typ": "Refresh"}):
        assert post_with_jwt_type("JWT", **claims) == 401, claims
    assert post_with_jwt_type("JWT", token_use="access", typ="Bearer") == 200


def test_audience_user_claim_and_jwks_url_are_configurable(oauth_issuer: MockIssuer) -> None:
    settings = {"audience": "api://pen", "user-claim": "oid", "jwks-url": f"{oauth_issuer.mock.url}/keys"}
    server = oauth_issuer.start_server("\n".join(f'http.oauth.{name} = "{value}"' for name, value in settings.items()))
    assert oauth_issuer.post(oauth_issuer.issue_token(oid="1")).status == 401
    clients = [
        server.connect(token=oauth_issuer.issue_token(aud="api://pen", oid=oid, sub=sub))
        for oid, sub in ("1a", "1b", "2a")
    ]
    assert [client.call_tool("hostile_increment", key="n").text for client in clients] == ["1", "2", "1"]
    assert {request.target for request in oauth_issuer.mock.requests} == {"/keys"}


def test_token_expiry_rejects_requests_and_ends_subscriptions(oauth_issuer: MockIssuer) -> None:
    server = oauth_issuer.start_server()
    assert oauth_issuer.post(oauth_issuer.issue_token()).status == 200
    # With the 5 s clock leeway, the token is valid for another 3 to 4 s.
    token = oauth_issuer.issue_token(exp=int(time.time()) - 1)
    sse_client, subscriber = server.connect(sse=True, token=token), server.connect(STATELESS_REVISION, token=token)
    assert subscriber.wait_for_result(subscriber.listen())["resultType"] == "complete"
    assert oauth_issuer.post(token).status_and_error == (401, "The access token has expired.")

    sse_client.transport.headers["Authorization"] = f"Bearer {oauth_issuer.issue_token()}"
    assert sse_client.request("ping") == {}
    oauth_issuer.home.add_plugin("demo", "second")
    sse_client.wait_until(lambda: sse_client.get_notifications("tools/list_changed"))


def test_key_rotation_accepts_new_key_and_rejects_removed_key(oauth_issuer: MockIssuer) -> None:
    oauth_issuer.start_server()
    old_token = oauth_issuer.issue_token()
    assert oauth_issuer.post(old_token).status == 200
    oauth_issuer.keys["rsa"] = ("PS256", rsa.generate_private_key(65537, 2048))
    oauth_issuer.keys["edwards"] = ("EdDSA", ed25519.Ed25519PrivateKey.generate())
    oauth_issuer.revoked_key_ids.add("first")
    assert [
        oauth_issuer.post(token).status
        for token in (oauth_issuer.issue_token("rsa"), oauth_issuer.issue_token("edwards"), old_token)
    ] == [
        200,
        200,
        401,
    ]

    before = len(oauth_issuer.mock.requests)
    burst = [
        oauth_issuer.server.start_request("POST", body=LIST_REQUEST, headers={"Authorization": f"Bearer {old_token}"})
        for _ in range(30)
    ]
    assert {exchange.read().status for exchange in burst} == {401}
    assert [request.target for request in oauth_issuer.mock.requests[before:]].count("/keys") < 10


def test_keys_are_refreshed_and_cached_during_issuer_outage(oauth_issuer: MockIssuer) -> None:
    oauth_issuer.is_down = True
    server = oauth_issuer.start_server('http.oauth.refresh = "1s"')
    token = oauth_issuer.issue_token()
    assert oauth_issuer.post(token).status == 503
    oauth_issuer.is_down = False
    assert oauth_issuer.post(token).status == 200

    failure_count, oauth_issuer.is_down = server.log.count("Cannot get the keys"), True
    wait_until(lambda: server.log.count("Cannot get the keys") > failure_count)
    assert oauth_issuer.post(oauth_issuer.issue_token(sub="bob")).status == 200

    oauth_issuer.keys["next"] = oauth_issuer.keys.pop("first")
    oauth_issuer.is_down = False
    wait_until(lambda: oauth_issuer.post(token).status == 401)


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_plugin_with_grant_requires_its_scope(oauth_issuer: MockIssuer, revision: str) -> None:
    oauth_issuer.home.add_plugin("hostile", "open")
    server = oauth_issuer.start_server(
        f'{GRANT_SETTING}\nplugins.demo.scope = "math"\nplugins.open = {{ sampling = true, scope = "" }}'
    )
    client = server.connect(revision, token=oauth_issuer.issue_token(scope="toolpen:hostile-2 mathematics"))
    assert {name.split("_")[0] for name in client.list_tools()} == {"open"}
    with pytest.raises(RpcError, match="`math`"):
        client.read_resource("greeting://Ada")
    rejected_response = server.post(
        client.build_request("tools/call", {"name": "hostile_count"}), client.transport.headers
    )
    assert rejected_response.status == 403
    assert re.fullmatch(
        r'Bearer error="insufficient_scope", resource_metadata="\S+", scope="toolpen:hostile"',
        rejected_response.headers["WWW-Authenticate"],
    )

    client.transport.headers["Authorization"] = f"Bearer {oauth_issuer.issue_token(scp=['math', 'toolpen:hostile'])}"
    assert {name.split("_")[0] for name in client.list_tools()} == {"open", "demo", "hostile"}
    assert client.call_tool("hostile_count").text == "1"


def test_state_instances_sessions_and_request_state_are_isolated_per_user(oauth_issuer: MockIssuer) -> None:
    server = oauth_issuer.start_server('plugins.hostile.instance = "kept"')

    def call_tool_with_claims(tool: str, **claims: str) -> str:
        return (
            server.connect(STATELESS_REVISION, token=oauth_issuer.issue_token(**claims)).call_tool(tool, key="n").text
        )

    caller_claims = [{}, {"sub": "bob"}, {"jti": "renewed"}, {"client_id": "other"}]
    assert [call_tool_with_claims("hostile_count", **claims) for claims in caller_claims] == ["1", "1", "2", "1"]
    assert [call_tool_with_claims("hostile_increment", **claims) for claims in caller_claims] == ["1", "1", "2", "3"]
    assert "nothing" in oauth_issuer.home.run_command("call", "hostile_get", '{"key": "n"}').text

    ada_token, bob_token = oauth_issuer.issue_token(), oauth_issuer.issue_token(sub="bob")
    ping, bob_headers = {"jsonrpc": "2.0", "id": 9, "method": "ping"}, {"Authorization": f"Bearer {bob_token}"}
    session_client, sse_client = server.connect(token=ada_token), server.connect(sse=True, token=ada_token)
    for method in ("POST", "GET", "DELETE"):
        assert server.fetch(method, body=ping, headers=session_client.transport.headers | bob_headers).status == 404
    assert server.fetch("POST", sse_client.transport.path, ping, bob_headers).status == 404
    assert session_client.request("ping") == {}

    elicitation_call = build_stateless_request("tools/call", {"name": "hostile_ask_form"}, {"elicitation": {}})
    elicitation_call["params"]["requestState"] = oauth_issuer.post(ada_token, elicitation_call).json["result"][
        "requestState"
    ]
    assert "result" in oauth_issuer.post(ada_token, elicitation_call).json
    assert "requestState" in oauth_issuer.post(bob_token, elicitation_call).status_and_error[1]


def test_user_cannot_evict_session_of_other_user(oauth_issuer: MockIssuer) -> None:
    oauth_issuer.start_server("http.sessions = 3")
    initialize_request = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "initialize",
        "params": {"protocolVersion": HANDSHAKE_REVISION},
    }
    session = {
        "Mcp-Session-Id": oauth_issuer.post(oauth_issuer.issue_token(), initialize_request).headers["Mcp-Session-Id"]
    }
    assert {oauth_issuer.post(oauth_issuer.issue_token(sub="bob"), initialize_request).status for _ in range(10)} == {
        200
    }
    assert (
        oauth_issuer.post(oauth_issuer.issue_token(), initialize_request | {"method": "ping"}, **session).status == 200
    )


def test_access_token_is_not_leaked_to_plugins_servers_or_log(oauth_issuer: MockIssuer) -> None:
    api_server = MockServer(oauth_issuer.home)
    server = oauth_issuer.start_server(f'plugins.hostile.net = ["{api_server.host}"]', "--log", "debug")
    token = oauth_issuer.issue_token(scope="toolpen:hostile")
    client = server.connect(token=token)
    results = [client.call_tool(f"hostile_{tool}", url=api_server.url).text for tool in ("http", "echo", "environment")]
    (request,) = api_server.requests
    assert request.headers["Authorization"] is None
    wait_until(lambda: '"environment"' in server.log)
    assert token.split(".")[2] not in str([results, request.headers.items(), server.log])
