"""A plugin never receives a token that toolpen added to its requests. Every address here is a mock's."""

import base64
import gzip
import json
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from urllib.parse import quote

import pytest

from harness import DEFAULT_TIMEOUT, Home, MockRequest, MockResponse, MockServer
from sandbox.network_helpers import HttpGuest, each_wasi_version

TOKEN = "s3cret/t0ken+value"
MASK = "*" * len(TOKEN)
BODY = f"before {TOKEN} after".encode()
MASKED_BODY = f"before {MASK} after"


def serve_guest_with_bearer_token(
    home: Home, *mocks: MockServer, wasi_version: str = "0.2", value: str = f"Bearer {TOKEN}", settings: str = ""
) -> HttpGuest:
    """The token is for the first of `mocks`."""
    header = f'headers."{mocks[0].host}".Authorization = "{value}"'
    return HttpGuest(home, wasi_version, *mocks, settings=f"{header}\n{settings}")


def encode_chunked(chunks: Iterable[bytes], trailers: str = "") -> list[bytes]:
    return [b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks] + [f"0\r\n{trailers}\r\n".encode()]


def split_into_single_bytes(data: bytes) -> list[bytes]:
    return [data[index : index + 1] for index in range(len(data))]


def start_http11_mock(home: Home, handler) -> MockServer:
    """A chunked body needs HTTP/1.1. The handler must close the connection or send a length."""
    mock = MockServer(home, handler)
    mock.RequestHandlerClass = type("Http11Handler", (mock.RequestHandlerClass,), {"protocol_version": "HTTP/1.1"})
    return mock


@each_wasi_version
def test_token_is_masked_in_headers_body_and_trailers(home: Home, wasi_version: str) -> None:
    def echo_authorization_header(request: MockRequest) -> MockResponse:
        value = request.headers["Authorization"]
        headers = {"Transfer-Encoding": "chunked", "X-Echo": value, "Location": f"/?key={quote(TOKEN, safe='')}"}
        return MockResponse(encode_chunked(split_into_single_bytes(BODY), f"X-Trailer: <{TOKEN}>\r\n"), headers=headers)

    mock = start_http11_mock(home, echo_authorization_header)
    guest = serve_guest_with_bearer_token(home, mock, wasi_version=wasi_version)
    response = guest.fetch(mock.url)
    assert mock.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"
    assert set(response.headers["x-echo"]) == {"*"}
    assert response.headers["location"].rstrip("*") == "/?key="
    assert (response.body, response.trailers) == (MASKED_BODY, {"x-trailer": f"<{MASK}>"})
    assert "s3cret" not in json.dumps(guest.client.received_messages)


def test_content_length_matches_the_masked_body(home: Home) -> None:
    mock = MockServer(home, lambda _: MockResponse(BODY))
    response = serve_guest_with_bearer_token(home, mock).fetch(mock.url)
    assert (response.body, response.headers["content-length"]) == (MASKED_BODY, str(len(MASKED_BODY)))


def test_token_in_a_header_name_or_invalid_status_line_is_withheld(home: Home) -> None:
    token = "S3cret-Token"
    responses = {"/name": MockResponse(headers={f"X-{token}": "1"}), "/status": MockResponse(status=99)}
    mock = MockServer(home, lambda request: responses[request.target])
    mock.RequestHandlerClass = type("Handler", (mock.RequestHandlerClass,), {"responses": {99: (token, "")}})
    guest = serve_guest_with_bearer_token(home, mock, value=f"Bearer {token}")
    assert guest.fetch(f"{mock.url}/name").body == "hello"
    assert guest.send_request(f"{mock.url}/status").failed
    assert token.lower() not in json.dumps(guest.client.received_messages).lower()


def test_basic_password_is_masked(home: Home) -> None:
    encoded = base64.b64encode(b"ada:hunter2").decode()
    mock = MockServer(home, lambda _: MockResponse(f"user ada, password hunter2, header {encoded}".encode()))
    response = serve_guest_with_bearer_token(home, mock, value=f"Basic {encoded}").fetch(mock.url)
    assert response.body == f"user ada, password *******, header {'*' * len(encoded)}"


@each_wasi_version
def test_token_is_masked_in_compressed_bodies(home: Home, wasi_version: str) -> None:
    def build_chunked_response(
        chunks: list[bytes], content_coding: str, transfer_coding: str = "chunked"
    ) -> MockResponse:
        headers = {"Content-Encoding": content_coding, "Transfer-Encoding": transfer_coding}
        return MockResponse(encode_chunked(chunks), headers=headers)

    responses = {
        "/gzip": MockResponse(gzip.compress(BODY), headers={"Content-Encoding": "GZIP"}),
        "/bytewise": build_chunked_response(split_into_single_bytes(gzip.compress(BODY)), "gzip"),
        "/members": build_chunked_response([gzip.compress(BODY[:12]) + gzip.compress(BODY[12:])], "x-gzip"),
        "/zlib": build_chunked_response([zlib.compress(BODY)], "deflate"),
        "/raw": build_chunked_response([zlib.compress(BODY, wbits=-15)], "deflate"),
        "/twice": build_chunked_response([gzip.compress(zlib.compress(BODY))], "deflate, gzip"),
        "/transfer": build_chunked_response([gzip.compress(BODY)], "identity", "gzip, chunked"),
    }
    mock = start_http11_mock(home, lambda request: responses[request.target])
    guest = serve_guest_with_bearer_token(home, mock, wasi_version=wasi_version)
    for path in responses:
        response = guest.fetch(mock.url + path, headers={"accept-encoding": "br, gzip"})
        assert response.body == MASKED_BODY, path
        assert not {"content-encoding", "content-length"} & set(response.headers), path
    assert {request.headers["Accept-Encoding"] for request in mock.requests} == {"gzip"}


def test_body_that_cannot_be_decoded_is_an_error(home: Home) -> None:
    responses = {
        "/br": MockResponse(BODY, headers={"Content-Encoding": "br"}),
        "/transfer": MockResponse(encode_chunked([BODY]), headers={"Transfer-Encoding": "compress, chunked"}),
        "/corrupt": MockResponse(BODY, headers={"Content-Encoding": "gzip"}),
        "/truncated": MockResponse(gzip.compress(BODY)[:-12], headers={"Content-Encoding": "gzip"}),
        "/empty": MockResponse(b"", headers={"Content-Encoding": "br"}),
    }
    mock = start_http11_mock(home, lambda request: responses[request.target])
    guest = serve_guest_with_bearer_token(home, mock)
    for path in ("/br", "/transfer"):
        assert "unsupported encoding" in guest.send_request(mock.url + path, headers={"accept-encoding": "br"}).error
    for path in ("/corrupt", "/truncated"):
        assert "cannot decompress" in guest.send_request(mock.url + path).error
    assert guest.fetch(f"{mock.url}/empty").body == ""
    assert {request.headers["Accept-Encoding"] for request in mock.requests} == {"identity"}


def test_decompressed_size_counts_against_body_size(home: Home) -> None:
    mock = MockServer(
        home, lambda _: MockResponse(gzip.compress(bytes(20 << 20)), headers={"Content-Encoding": "gzip"})
    )
    assert (
        "body-size"
        in serve_guest_with_bearer_token(home, mock, settings='body-size = "100KiB"').send_request(mock.url).error
    )


def test_byte_ranges_cannot_return_the_token_in_pieces(home: Home) -> None:
    def handle_range_request(request: MockRequest) -> MockResponse:
        if request.target == "/items":
            return MockResponse(BODY, 206, {"Content-Range": "items 0-9/20"})
        if request.headers["Range"]:
            return MockResponse(BODY[:12], 206, {"Content-Range": f"bytes 0-11/{len(BODY)}"})
        return MockResponse(BODY)

    mock = MockServer(home, handle_range_request)
    guest = serve_guest_with_bearer_token(home, mock)
    response = guest.fetch(mock.url, headers={"range": "Bytes=0-11"})
    assert (response.status, response.body) == (200, MASKED_BODY)
    assert "byte range" in guest.send_request(mock.url, headers={"range": "0-11"}).error
    assert guest.fetch(f"{mock.url}/items", headers={"range": "items=0-9"}).body == MASKED_BODY


def test_token_is_masked_in_responses_from_other_hosts(home: Home) -> None:
    token_host, other = MockServer(home), MockServer(home, lambda _: MockResponse(BODY, headers={"X-Copy": TOKEN}))
    response = serve_guest_with_bearer_token(home, token_host, other).fetch(other.url)
    assert (response.body, response.headers["x-copy"]) == (MASKED_BODY, MASK)


def test_token_is_masked_across_a_pause(home: Home) -> None:
    def generate_body() -> Iterator[bytes]:
        for chunk in (BODY[:10], BODY[10:15], BODY[15:]):
            yield chunk
            time.sleep(0.1)

    mock = MockServer(home, lambda _: MockResponse(generate_body()))
    assert serve_guest_with_bearer_token(home, mock).fetch(mock.url).body == MASKED_BODY


def test_open_stream_withholds_only_a_possible_start_of_the_token(home: Home) -> None:
    test_ended = threading.Event()
    home.callback(test_ended.set)

    def generate_body(text: str) -> Iterator[bytes]:
        yield text.encode()
        test_ended.wait(DEFAULT_TIMEOUT)

    token_host = MockServer(home, lambda _: MockResponse(generate_body(f"data: {TOKEN[:5]}")))
    other = MockServer(home, lambda _: MockResponse(generate_body("data: 1\n\nguess")))
    guest = serve_guest_with_bearer_token(home, token_host, other)
    assert guest.fetch(token_host.url, read_size=6).body == "data: "
    # What a host without the token sees withheld must not depend on the token, so the whole last line is.
    assert guest.fetch(other.url, read_size=9).body == "data: 1\n\n"


@pytest.mark.parametrize("header", ["", 'Accept = "application/json"'], ids=["no header", "public header"])
def test_plugin_without_a_token_exchanges_unmodified_messages(home: Home, header: str) -> None:
    headers = {"Content-Encoding": "br", "Content-Range": "bytes 0-15/99"}
    mock = MockServer(home, lambda _: MockResponse(b"application/json", 206, headers))
    guest = HttpGuest(home, "0.2", mock, settings=header and f'headers."{mock.host}".{header}')
    response = guest.fetch(mock.url, headers={"range": "bytes=0-15", "accept-encoding": "br"})
    assert (response.status, response.headers["content-encoding"], response.body) == (206, "br", "application/json")
    assert (mock.requests[0].headers["Range"], mock.requests[0].headers["Accept-Encoding"]) == ("bytes=0-15", "br")
