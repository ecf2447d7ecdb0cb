"""`@modelcontextprotocol/server-postgres`, unchanged, queries a real PostgreSQL server on loopback."""

import json
import os
import socket
import subprocess

import pytest
import trustme

from harness import REPO_ROOT, TOOLS_DIRECTORY, Home, read_audit_log, wait_until

PASSWORD = "fake-password"
SERVER_PATH = REPO_ROOT / "target/postgres-server/plugins/postgres.wasm"
TLS_QUERY = "SELECT ssl, system_user FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


def build_command(program, *args):
    directories = [*TOOLS_DIRECTORY.glob("conda/postgresql/*/bin")]
    # PostgreSQL refuses to run as root.
    prefix = ["unshare", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []
    return [*prefix, max(directories) / program if directories else program, *args]


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def port(tmp_path_factory, authority):
    """Starts PostgreSQL, which requires SCRAM and offers TLS, and returns its port."""
    directory = tmp_path_factory.mktemp("postgresql")
    data_directory, log_path = directory / "data", directory / "log"
    (directory / "password").write_text(PASSWORD)
    options = ["--username=reader", f"--pwfile={directory}/password", "--auth=scram-sha-256", "--encoding=UTF8"]
    subprocess.run(build_command("initdb", *options, "--no-locale", "--no-sync", data_directory), check=True)
    certificate = authority.issue_cert("localhost")
    certificate.cert_chain_pems[0].write_to_path(data_directory / "server.crt")
    certificate.private_key_pem.write_to_path(data_directory / "server.key")
    (data_directory / "server.key").chmod(0o600)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = build_command("postgres", "-D", data_directory, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-l")
    with log_path.open("w") as log_file, subprocess.Popen(command, stderr=log_file) as process:
        try:
            wait_until(lambda: process.poll() is not None or "ready to accept connections" in log_path.read_text())
            assert process.poll() is None, log_path.read_text()
            yield port
        finally:
            process.terminate()


def serve_postgres(home: Home, url: str, *grant_options: str):
    assert SERVER_PATH.exists(), f"{SERVER_PATH} is missing: run `make {SERVER_PATH.relative_to(REPO_ROOT)}`"
    home.add_plugin(SERVER_PATH.read_bytes(), "postgres")
    home.write_settings(f'[plugins.postgres]\nargs = ["{url}"]')
    home.env["PGPASSWORD"] = PASSWORD
    assert home.run_command("grant", "postgres", *grant_options, "--yes").text
    return home.serve_stdio()


@pytest.mark.parametrize("sslmode", ["disable", "no-verify", "verify-full"])
def test_queries_run_with_scram(home, port, authority, sslmode):
    if sslmode == "verify-full":
        home.env["SSL_CERT_FILE"] = str(home.scratch_directory / "authority.pem")
        authority.cert_pem.write_to_path(home.env["SSL_CERT_FILE"])
    url = f"postgresql://reader@localhost:{port}/postgres?sslmode={sslmode}"
    client = serve_postgres(home, url, "--tcp", f"localhost:{port}", "--env", "PGPASSWORD")
    expected = [{"ssl": sslmode != "disable", "system_user": "scram-sha-256:reader"}]
    assert json.loads(client.call_tool("postgres_query", sql=TLS_QUERY).text) == expected
    rows = json.loads(client.call_tool("postgres_query", sql="SELECT repeat('東京', 100000) AS text").text)
    assert rows == [{"text": "東京" * 100_000}]
    client.close()
    entries = [entry for entry in read_audit_log(home) if entry["tool"] == "query"]
    assert [entry["hosts"] for entry in entries] == [[f"tcp localhost:{port}"]] * 2


def test_untrusted_certificate_is_rejected(home, port):
    url = f"postgresql://reader@localhost:{port}/postgres?sslmode=verify-full"
    client = serve_postgres(home, url, "--tcp", f"localhost:{port}", "--env", "PGPASSWORD")
    assert "certificate" in client.call_tool("postgres_query", sql="SELECT 1").error


def test_errors_name_the_missing_grants(home, port):
    endpoint = f"localhost:{port}"
    client = serve_postgres(home, f"postgresql://reader@{endpoint}/postgres", "--secret", f"PGPASSWORD={endpoint}")
    assert f"toolpen grant postgres --tcp {endpoint}" in client.call_tool("postgres_query", sql="SELECT 1").error
    assert home.run_command("grant", "postgres", "--tcp", endpoint, "--yes").text
    error = client.call_tool("postgres_query", sql="SELECT 1").error
    assert "password authentication failed" in error and "toolpen grant postgres --env PGPASSWORD" in error
    assert home.run_command("grant", "postgres", "--env", "PGPASSWORD", "--yes").text
    assert json.loads(client.call_tool("postgres_query", sql="SELECT 1 AS one").text) == [{"one": 1}]
