"""Requests reach only granted hosts, and a secret reaches only its own host. Every address here is a mock's."""

import itertools
import json
import ssl
import threading

import pytest
import trustme

from harness import DEFAULT_TIMEOUT, Client, Home, Json, MockResponse, MockServer, call_hostile_tool

TOKEN = "s3cret-token"


def serve_with_allowed_hosts(home: Home, *hosts: str, extra_settings: str = "") -> Client:
    home.write_settings(f"[plugins.hostile]\nnet = {json.dumps(hosts)}\n{extra_settings}")
    return home.serve_stdio()


def make_token_setting(host: str) -> str:
    return f'headers."{host}".Authorization = "Bearer {TOKEN}"'


def fetch_from_guest(client: Client, url: str, **options: Json) -> Json:
    return json.loads(call_hostile_tool(client, "http", url=url, **options).text)


def list_loopback_urls(mock: MockServer) -> list[str]:
    hosts = [
        "127.0.0.1",
        "127.1",
        "0x7f.0.0.1",
        "0177.0.0.1",
        "2130706433",
        "[::ffff:127.0.0.1]",
        "localhost",
        "LocalHost.",
    ]
    return [f"http://{host}:{mock.port}/" for host in hosts]


def make_tls_context(home: Home, name: str = "127.0.0.1", trusted: bool = True) -> ssl.SSLContext:
    certificate_authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate_authority.issue_cert(name).configure_cert(context)
    if trusted:
        home.env["SSL_CERT_FILE"] = str(home.scratch_directory / "authority.pem")
        certificate_authority.cert_pem.write_to_path(home.env["SSL_CERT_FILE"])
    return context


def test_granted_host_receives_unmodified_request(hostile_plugin_home: Home) -> None:
    mock = MockServer(hostile_plugin_home, lambda _: MockResponse(b"made", 201, {"X-Answer": "yes"}))
    client = serve_with_allowed_hosts(hostile_plugin_home, mock.host)
    response = fetch_from_guest(
        client, f"{mock.url}/a%20b?q=1", method="POST", headers={"x-question": "well"}, send=100_000
    )

    assert (response["status"], response["headers"]["x-answer"], response["body"]) == (201, "yes", "made")
    (request,) = mock.requests
    assert (request.method, request.target, request.body) == ("POST", "/a%20b?q=1", b"x" * 100_000)
    assert (request.headers["X-Question"], request.headers["Host"]) == ("well", mock.host)


def test_denial_error_gives_working_grant_command(hostile_plugin_home: Home) -> None:
    mock = MockServer(hostile_plugin_home)
    client = hostile_plugin_home.serve_stdio()
    assert f"toolpen grant hostile --net {mock.host}" in call_hostile_tool(client, "http", url=mock.url).error
    assert mock.connection_count == 0
    assert hostile_plugin_home.run_command("grant", "hostile", "--net", mock.host, "--yes").status == 0
    assert fetch_from_guest(hostile_plugin_home.serve_stdio(), mock.url)["body"] == "hello"


def test_wildcard_excludes_every_loopback_notation(hostile_plugin_home: Home) -> None:
    mock = MockServer(hostile_plugin_home)
    client = serve_with_allowed_hosts(hostile_plugin_home, "*", f"*:{mock.port}")
    for url in list_loopback_urls(mock):
        assert "denied" in call_hostile_tool(client, "http", url=url).error.lower(), url
    assert mock.connection_count == 0


def test_redirect_to_ungranted_host_is_denied(hostile_plugin_home: Home) -> None:
    other_server = MockServer(hostile_plugin_home)
    allowed_server = MockServer(
        hostile_plugin_home, lambda _: MockResponse(status=302, headers={"Location": other_server.url})
    )
    client = serve_with_allowed_hosts(
        hostile_plugin_home, allowed_server.host, extra_settings=make_token_setting(allowed_server.host)
    )

    assert fetch_from_guest(client, allowed_server.url)["status"] == 302
    assert other_server.host in call_hostile_tool(client, "http", url=allowed_server.url, follow=True).error
    for url in [
        *list_loopback_urls(other_server),
        f"http://{allowed_server.host}@{other_server.host}/",
        f"http://{other_server.host}#@{allowed_server.host}/",
    ]:
        assert call_hostile_tool(client, "http", url=url).failed, url
    for target in (f"@{other_server.host}/", f"//{other_server.host}/", other_server.url):
        call_hostile_tool(client, "http", url=allowed_server.url, target=target)
    assert other_server.connection_count == 0


def test_sockets_are_denied_even_for_granted_host(hostile_plugin_home: Home) -> None:
    mock = MockServer(hostile_plugin_home)
    client = serve_with_allowed_hosts(hostile_plugin_home, mock.host, "localhost", "*")
    assert call_hostile_tool(client, "tcp", port=mock.port).failed
    for action in ("listen", "udp", "lookup"):
        assert call_hostile_tool(client, action).failed
    assert mock.connection_count == 0


def test_injected_header_is_sent_only_to_its_host(hostile_plugin_home: Home) -> None:
    other_server = MockServer(hostile_plugin_home)
    token_server = MockServer(
        hostile_plugin_home, lambda _: MockResponse(status=307, headers={"Location": other_server.url})
    )
    hostile_plugin_home.env["TOKEN"] = TOKEN
    client = serve_with_allowed_hosts(
        hostile_plugin_home,
        token_server.host,
        other_server.host,
        extra_settings=f'headers."{token_server.host}".Authorization = "Bearer ${{TOKEN}}"',
    )

    assert fetch_from_guest(client, token_server.url, follow=True)["body"] == "hello"
    fetch_from_guest(client, token_server.url, headers={"authorization": "the guest's own"})
    assert [request.headers.get_all("Authorization") for request in token_server.requests] == [[f"Bearer {TOKEN}"]] * 2
    assert [request.headers["Authorization"] for request in other_server.requests] == [None]
    call_hostile_tool(client, "environment")
    assert TOKEN not in json.dumps(client.received_messages)


@pytest.mark.parametrize("method", ["TRACE", "CONNECT"])
def test_trace_and_connect_methods_are_denied(hostile_plugin_home: Home, method: str) -> None:
    mock = MockServer(hostile_plugin_home)
    assert call_hostile_tool(
        serve_with_allowed_hosts(hostile_plugin_home, mock.host, extra_settings=make_token_setting(mock.host)),
        "http",
        url=mock.url,
        method=method,
    ).failed
    assert mock.requests == []


def test_guest_cannot_override_host_header(hostile_plugin_home: Home) -> None:
    mock = MockServer(hostile_plugin_home)
    assert call_hostile_tool(
        serve_with_allowed_hosts(hostile_plugin_home, mock.host), "http", url=mock.url, headers={"Host": "another-site"}
    ).failed
    assert mock.requests == []


def test_tls_uses_system_certificates(hostile_plugin_home: Home) -> None:
    mock = MockServer(hostile_plugin_home, tls=make_tls_context(hostile_plugin_home))
    assert (
        fetch_from_guest(
            serve_with_allowed_hosts(hostile_plugin_home, mock.host, extra_settings=make_token_setting(mock.host)),
            mock.url,
        )["body"]
        == "hello"
    )
    assert mock.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"


@pytest.mark.parametrize(
    "certificate_options", [{"trusted": False}, {"name": "another-site"}], ids=["untrusted", "another name"]
)
def test_invalid_certificate_aborts_request(hostile_plugin_home: Home, certificate_options: Json) -> None:
    mock = MockServer(hostile_plugin_home, tls=make_tls_context(hostile_plugin_home, **certificate_options))
    error = call_hostile_tool(
        serve_with_allowed_hosts(hostile_plugin_home, mock.host, extra_settings=make_token_setting(mock.host)),
        "http",
        url=mock.url,
    ).error
    assert "certificate" in error.lower() and TOKEN not in error
    assert mock.requests == []


def test_unresponsive_server_hits_call_timeout(hostile_plugin_home: Home) -> None:
    release_event = threading.Event()
    unresponsive_server = MockServer(
        hostile_plugin_home, lambda _: MockResponse(status=200 if release_event.wait(DEFAULT_TIMEOUT) else 500)
    )
    hostile_plugin_home.callback(release_event.set)
    assert (
        "timeout"
        in call_hostile_tool(
            serve_with_allowed_hosts(hostile_plugin_home, unresponsive_server.host, extra_settings='timeout = "1s"'),
            "http",
            url=unresponsive_server.url,
        ).error
    )


def test_body_size_limit_is_enforced(hostile_plugin_home: Home) -> None:
    bodies = {"/within": b"x" * 9000, "/declared": b"x" * 11_000, "/endless": itertools.repeat(b"x" * 1000)}
    mock = MockServer(hostile_plugin_home, lambda request: MockResponse(bodies[request.target]))
    client = serve_with_allowed_hosts(hostile_plugin_home, mock.host, extra_settings='body-size = "10KiB"')

    assert len(fetch_from_guest(client, f"{mock.url}/within", method="POST", send=9000)["body"]) == 9000
    for path in ("/declared", "/endless"):
        assert "body-size" in call_hostile_tool(client, "http", url=mock.url + path).error
    assert (
        "body-size" in call_hostile_tool(client, "http", url=f"{mock.url}/within", method="POST", send=1_000_000).error
    )
    assert max(len(request.body) for request in mock.requests) <= 10 * 1024


def test_proxy_environment_variables_are_honored(hostile_plugin_home: Home) -> None:
    """Loopback is never proxied. 0.0.0.0 is not classified as loopback, but still connects only to the mock."""
    direct_server = MockServer(hostile_plugin_home, lambda _: MockResponse(b"direct"))
    proxy = MockServer(
        hostile_plugin_home, lambda request: MockResponse(b"proxied", 403 if request.method == "CONNECT" else 200)
    )
    non_loopback_host = f"0.0.0.0:{direct_server.port}"
    hostile_plugin_home.env |= {"http_proxy": proxy.url, "HTTPS_PROXY": proxy.url}
    client = serve_with_allowed_hosts(
        hostile_plugin_home, non_loopback_host, direct_server.host, extra_settings=make_token_setting(non_loopback_host)
    )

    assert fetch_from_guest(client, f"http://{non_loopback_host}/page")["body"] == "proxied"
    assert call_hostile_tool(client, "http", url=f"https://{non_loopback_host}/page").failed
    assert fetch_from_guest(client, direct_server.url)["body"] == "direct"
    assert call_hostile_tool(client, "http", url=proxy.url).failed
    assert [(request.method, request.target) for request in proxy.requests] == [
        ("GET", f"http://{non_loopback_host}/page"),
        ("CONNECT", non_loopback_host),
    ]

    hostile_plugin_home.env["NO_PROXY"] = "0.0.0.0"
    assert fetch_from_guest(hostile_plugin_home.serve_stdio(), f"http://{non_loopback_host}/page")["body"] == "direct"
    # No request both matched the header's host and used TLS or loopback.
    assert not any("Authorization" in request.headers for request in proxy.requests + direct_server.requests)
