"""A plugin with `secrets` holds only placeholders. Every address here is a mock's."""

import base64
import gzip
import json
from urllib.parse import parse_qs, quote, urlsplit

from harness import Home, MockRequest, MockResponse, MockServer, read_audit_log
from sandbox.network_helpers import HttpGuest, each_wasi_version

TOKEN = "ghp_S3cret/t0ken+value&x=1"


def serve_guest_with_secret(home: Home, wasi_version: str, *hosts: MockServer | str) -> tuple[HttpGuest, str]:
    """The secret is for the first of `hosts`. Returns the guest and its placeholder."""
    host = hosts[0] if isinstance(hosts[0], str) else hosts[0].host
    guest = HttpGuest(
        home, wasi_version, *hosts, settings=f'secrets.TOKEN = {{ value = "{TOKEN}", hosts = ["{host}"] }}'
    )
    return guest, guest.get_environment()["TOKEN"]


def encode_basic(credentials: str) -> str:
    return f"Basic {base64.b64encode(credentials.encode()).decode()}"


def echo_request(request: MockRequest) -> MockResponse:
    return MockResponse(f"{request.target}\n{request.headers}".encode())


@each_wasi_version
def test_placeholder_is_stable_and_reveals_only_the_token_type(home: Home, wasi_version: str) -> None:
    mock = MockServer(home)
    _, placeholder = serve_guest_with_secret(home, wasi_version, mock)
    assert placeholder.startswith("ghp_toolpen") and quote(placeholder, safe="") == placeholder
    home.env["TOKEN"] = "ghp_another"
    assert home.run_command("grant", "guest", "--secret", f"TOKEN={mock.host}", "--yes").status == 0
    assert placeholder in home.run_command("call", f"guest_{'get-' * (wasi_version == '0.3')}environment").text


@each_wasi_version
def test_token_is_substituted_in_headers_and_query_and_redacted(home: Home, wasi_version: str) -> None:
    mock = MockServer(home, echo_request)
    guest, placeholder = serve_guest_with_secret(home, wasi_version, mock)
    headers = {"authorization": f"Bearer {placeholder}", "cookie": f"a={placeholder}; b={placeholder}"}
    response = guest.fetch(f"{mock.url}/items?q=a%20b&key={placeholder}", headers=headers)

    (request,) = mock.requests
    assert (request.headers["Authorization"], request.headers["Cookie"]) == (f"Bearer {TOKEN}", f"a={TOKEN}; b={TOKEN}")
    assert parse_qs(urlsplit(request.target).query) == {"q": ["a b"], "key": [TOKEN]}
    assert f"Bearer {'*' * len(TOKEN)}" in response.body
    assert len(response.body) == int(response.headers["content-length"])
    guest.client.close()
    assert "secret TOKEN" in json.dumps(read_audit_log(home))
    assert "S3cret" not in json.dumps([guest.client.received_messages, guest.client.log, read_audit_log(home)])


@each_wasi_version
def test_basic_credentials_are_encoded_again_and_redacted(home: Home, wasi_version: str) -> None:
    def echo_all_credentials(_: MockRequest) -> MockResponse:
        return MockResponse("\n".join(request.headers["Authorization"] or "" for request in mock.requests).encode())

    mock = MockServer(home, echo_all_credentials)
    guest, placeholder = serve_guest_with_secret(home, wasi_version, mock)
    for template in ("{}:", "a:{}", "ab:{}", "abc:{}"):
        body = guest.fetch(mock.url, headers={"authorization": encode_basic(template.format(placeholder))}).body
        assert mock.requests[-1].headers["Authorization"] == encode_basic(template.format(TOKEN))
        assert set(body.splitlines()[-1].removeprefix("Basic ")) <= {"*", "="}
    # A host can also return credentials from an earlier request.
    assert all(line.count("*") >= len(TOKEN) * 8 // 6 - 1 for line in guest.fetch(mock.url).body.splitlines())


@each_wasi_version
def test_location_header_has_the_placeholder(home: Home, wasi_version: str) -> None:
    def redirect(request: MockRequest) -> MockResponse:
        headers = {"Location": f"/next?{urlsplit(request.target).query}", "Content-Encoding": "gzip"}
        return MockResponse(gzip.compress(f"{TOKEN} {TOKEN.lower()}".encode()), 302, headers)

    mock = MockServer(home, redirect)
    guest, placeholder = serve_guest_with_secret(home, wasi_version, mock)
    response = guest.fetch(f"{mock.url}/?key={placeholder}&page=2", headers={"accept-encoding": "br, gzip, zstd"})
    assert response.headers["location"] == f"/next?key={placeholder}&page=2"
    assert response.body == " ".join(["*" * len(TOKEN)] * 2)
    assert not {"content-encoding", "content-length"} & response.headers.keys()


@each_wasi_version
def test_other_hosts_and_paths_receive_only_the_placeholder(home: Home, wasi_version: str) -> None:
    named, other = MockServer(home), MockServer(home, lambda _: MockResponse(TOKEN.encode()))
    guest, placeholder = serve_guest_with_secret(home, wasi_version, named, other)
    headers = {"authorization": encode_basic(f"user:{placeholder}"), "x-key": placeholder}
    assert guest.fetch(f"{other.url}/?key={placeholder}", headers=headers).body == "*" * len(TOKEN)
    guest.fetch(f"{named.url}/bot{placeholder}/send")

    assert other.requests[0].target == f"/?key={placeholder}"
    assert {name: other.requests[0].headers[name] for name in headers} == headers
    assert named.requests[0].target == f"/bot{placeholder}/send"


def test_failure_names_the_remedy_for_an_unsubstituted_placeholder(home: Home) -> None:
    named, other = (MockServer(home, lambda _: MockResponse(status=401)) for _ in range(2))
    guest, placeholder = serve_guest_with_secret(home, "0.2", named, other)

    def get_error(url: str, **options: str) -> str:
        return guest.send_request(url, fails_on_error_status=True, **options).error

    assert "toolpen grant guest --env TOKEN" in get_error(named.url, method="POST", text=f"key={placeholder}")
    assert named.requests[0].body == f"key={placeholder}".encode()
    assert "toolpen grant guest --env TOKEN" in get_error(f"{named.url}/{placeholder}")
    assert f"TOKEN={other.host}" in get_error(f"{other.url}/?key={placeholder}")
    assert "placeholder" not in get_error(f"{named.url}/?key={placeholder}")


def test_token_needs_tls_unless_the_host_is_loopback(home: Home) -> None:
    """0.0.0.0 is not classified as loopback, but still connects only to the mock."""
    mock = MockServer(home, lambda _: MockResponse(status=401))
    host = f"0.0.0.0:{mock.port}"
    guest, placeholder = serve_guest_with_secret(home, "0.2", host)
    error = guest.send_request(f"http://{host}/", headers={"x-key": placeholder}, fails_on_error_status=True).error
    assert "without TLS" in error and mock.requests[0].headers["X-Key"] == placeholder
