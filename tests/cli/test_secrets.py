"""`toolpen grant` reads a secret and stores it outside the settings; the host adds it to requests."""

import os
import pty
import stat
import sys
import termios
import tomllib

import pytest

from harness import DEFAULT_TIMEOUT, Home, MockServer, build_hostile_plugin, wait_until
from harness.paths import TOOLPEN_BINARY

SECRET = "s3cret-${HOME}"


@pytest.fixture
def mock_api_server(home: Home) -> MockServer:
    """Returns a mock server, and installs a plugin `p` that requests access to it with a token."""
    mock = MockServer(home)
    header = {"right": "header", "host": mock.host, "name": "Authorization", "prefix": "Bearer "}
    home.add_plugin(build_hostile_plugin(asks=[{"right": "host", "host": mock.host}, header]), "p")
    return mock


def get_sent_authorization(home: Home, api_server: MockServer) -> str | None:
    assert "s3cret" not in home.serve_stdio().call_tool("p_http", url=api_server.url).text
    return api_server.requests[-1].headers.get("Authorization")


def test_secret_is_read_without_echo_and_sent_only_to_its_host(home: Home, mock_api_server: MockServer) -> None:
    master_fd, slave_fd = pty.openpty()
    # The command needs a controlling terminal, as it has under a shell.
    login_script = "import os, sys; os.login_tty(os.open(sys.argv[1], os.O_RDWR)); os.execv(sys.argv[2], sys.argv[2:])"
    command = home.spawn_process(sys.executable, "-c", login_script, os.ttyname(slave_fd), TOOLPEN_BINARY, "grant", "p")
    output = b""

    def respond_to_terminal_prompt(prompt: bytes, line: str, expects_echo: bool) -> None:
        nonlocal output
        while prompt not in output:
            output += os.read(master_fd, 4096)
        wait_until(lambda: bool(termios.tcgetattr(slave_fd)[3] & termios.ECHO) == expects_echo)
        os.write(master_fd, line.encode() + b"\n")

    respond_to_terminal_prompt(b"[y/N]", "y", expects_echo=True)
    respond_to_terminal_prompt(b"leave it out:", SECRET, expects_echo=False)
    assert command.process.wait(DEFAULT_TIMEOUT) == 0
    output += os.read(master_fd, 4096)
    os.close(master_fd), os.close(slave_fd), command.close()

    assert b"s3cret" not in output and "s3cret" not in home.settings_path.read_text()
    (file,) = (path for path in (home.path / "secrets").rglob("*") if path.is_file())
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == (SECRET, 0o600)
    assert get_sent_authorization(home, mock_api_server) == f"Bearer {SECRET}"


def test_secret_is_read_from_pipe_and_deleted_on_revoke(home: Home, mock_api_server: MockServer) -> None:
    assert home.run_command("grant", "p", "--yes", input=f"\ufeffBearer {SECRET}\r\n").status == 0
    assert get_sent_authorization(home, mock_api_server) == f"Bearer {SECRET}"
    assert home.run_command("revoke", "p").status == 0
    assert not [path for path in (home.path / "secrets").rglob("*") if path.is_file()]


def test_omitted_secret_can_be_provided_later(home: Home, mock_api_server: MockServer) -> None:
    assert "left out" in home.run_command("grant", "p", "--yes").stderr
    assert get_sent_authorization(home, mock_api_server) is None
    assert home.run_command("grant", "p", "--yes", input=SECRET).status == 0
    assert get_sent_authorization(home, mock_api_server) == f"Bearer {SECRET}"


def test_only_secret_variables_are_stored_outside_settings(home: Home) -> None:
    asks = [{"right": "variable", "name": "OWNER"}, {"right": "variable", "name": "KEY", "secret": True}]
    home.add_plugin(build_hostile_plugin(asks=asks), "p")
    assert home.run_command("grant", "p", "--yes", input=f"${{USER}}\n{SECRET}\n").status == 0
    assert tomllib.loads(home.settings_path.read_text())["plugins"]["p"]["env"]["KEY"] == "${file:secrets/p/KEY}"
    assert home.run_command("call", "p_environment").json["variables"] == {"OWNER": "${USER}", "KEY": SECRET}
