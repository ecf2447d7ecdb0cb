"""The TLS and diagnostics interfaces of the language runtimes. Every address here is a mock's."""

import json
import ssl
import subprocess
from datetime import UTC, datetime

import pytest
import trustme

from harness import Client, Home, Json, MockResponse, MockServer, read_audit_log

REQUEST = "GET / HTTP/1.0\r\n\r\n"


def create_server_context(authority: trustme.CA, **certificate_options: Json) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost", **certificate_options).configure_cert(context)
    return context


def serve_tls_guest(home: Home, *mocks: MockServer, settings: str = "") -> Client:
    home.add_plugin("hostile")
    home.write_settings(f"[plugins.hostile]\ntcp = {json.dumps([mock.host for mock in mocks])}\n{settings}")
    return home.serve_stdio()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_session_trusts_the_certificates_that_http_trusts(home: Home, version: ssl.TLSVersion) -> None:
    authority, body = trustme.CA(), b"x" * 300_000
    home.env["SSL_CERT_FILE"] = str(home.scratch_directory / "authority.pem")
    authority.cert_pem.write_to_path(home.env["SSL_CERT_FILE"])
    context = create_server_context(authority)
    context.maximum_version = version
    context.set_alpn_protocols(["postgresql"])
    mock = MockServer(home, lambda _: MockResponse(body), tls=context)
    call = serve_tls_guest(home, mock).call_tool("hostile_tls", port=mock.port, text=REQUEST, alpn="postgresql")
    result = json.loads(call.text)
    assert result.pop("reply").endswith(body.decode())
    assert result == {"version": version.name.replace("_", "."), "alpn": "postgresql", "certificate_count": 1}


def test_verification_follows_the_options(home: Home) -> None:
    authority = trustme.CA()
    valid = MockServer(home, tls=create_server_context(authority))
    expired = MockServer(home, tls=create_server_context(authority, not_after=datetime(2020, 1, 1, tzinfo=UTC)))
    client, trusted = serve_tls_guest(home, valid, expired), {"authority": authority.cert_pem.bytes().decode()}
    for mock, options, code in [
        (valid, trusted, None),
        (valid, {}, "UNABLE_TO_VERIFY_LEAF_SIGNATURE"),
        (valid, {"skips_hostname": True, "name": "other"}, "UNABLE_TO_VERIFY_LEAF_SIGNATURE"),
        (valid, {"skips_certificate": True}, None),
        (valid, {**trusted, "name": "other"}, "ERR_TLS_CERT_ALTNAME_INVALID"),
        (valid, {**trusted, "name": "other", "skips_hostname": True}, None),
        (expired, {**trusted, "skips_hostname": True}, "CERT_HAS_EXPIRED"),
        (valid, {"authority": "not PEM"}, "ERR_OSSL_PEM_NO_START_LINE"),
        (valid, {"alpn": ""}, "ERR_OUT_OF_RANGE"),
    ]:
        result = client.call_tool("hostile_tls", port=mock.port, text=REQUEST, **options)
        assert (code in result.error) if code else ("hello" in result.text), options


def test_self_signed_certificate_is_accepted_only_if_trusted(home: Home) -> None:
    certificate, key = home.scratch_directory / "server.pem", home.scratch_directory / "server.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    extension = ["-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([*command.split(), *extension, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    mock = MockServer(home, tls=context)
    client, arguments = serve_tls_guest(home, mock), {"port": mock.port, "text": REQUEST}
    assert "hello" in client.call_tool("hostile_tls", **arguments, authority=certificate.read_text()).text
    error = client.call_tool("hostile_tls", **arguments, authority=certificate.read_text(), name="other").error
    assert "ERR_TLS_CERT_ALTNAME_INVALID" in error
    for options in ({}, {"authority": trustme.CA().cert_pem.bytes().decode()}):
        assert "DEPTH_ZERO_SELF_SIGNED_CERT" in client.call_tool("hostile_tls", **arguments, **options).error


def test_client_certificate_is_presented(home: Home) -> None:
    authority = trustme.CA()
    context, identity = create_server_context(authority), authority.issue_cert("client")
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    mock = MockServer(home, tls=context)
    options = {"chain": identity.cert_chain_pems[0].bytes().decode(), "key": identity.private_key_pem.bytes().decode()}
    client = serve_tls_guest(home, mock)
    assert (
        "hello" in client.call_tool("hostile_tls", port=mock.port, text=REQUEST, skips_certificate=True, **options).text
    )


def test_buffers_count_against_the_memory_limit(home: Home) -> None:
    client = serve_tls_guest(home, settings='memory = "16MiB"')
    assert client.call_tool("hostile_tls-buffer", sessions=8, mebibytes=4, drops=True).text == "done"
    for arguments in ({"sessions": 1, "mebibytes": 20}, {"sessions": 200, "mebibytes": 0}):
        assert "memory limit of 16" in client.call_tool("hostile_tls-buffer", arguments).error


def test_unsupported_feature_is_named_sanitized_and_bounded(home: Home) -> None:
    client = serve_tls_guest(home)
    error = client.call_tool("hostile_subprocess", name="git\x1b[2J\n\u202e", count=1).error
    assert "needs a subprocess (`git[2J 0`)" in error
    assert len(client.call_tool("hostile_subprocess", name="x" * 100_000, count=1).error) < 500
    assert len(client.call_tool("hostile_subprocess", name="program", count=5000).error) < 2000
    client.close()
    assert all(0 < len(entry["denials"]) <= 101 for entry in read_audit_log(home))
