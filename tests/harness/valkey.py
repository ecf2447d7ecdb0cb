"""A real Valkey server on loopback, and a minimal client for it."""

import shutil
import socket
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from .home import Home
from .http import find_free_port
from .waiting import DEFAULT_TIMEOUT, wait_until


class ValkeyServer:
    """Keeps its data in memory only, and runs until `home` is closed."""

    def __init__(self, home: Home) -> None:
        self.port = find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        program = shutil.which("valkey-server")
        assert program, "valkey-server is not on the PATH: run `make test`"
        directory = home.make_directory(f"valkey-{self.port}")
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--repl-diskless-sync-delay", "0"]
        server = home.spawn_process(Path(program).resolve(), *options, "--dir", directory)
        home.callback(server.close)
        home.callback(server.process.kill)
        server.open(lambda _: None)

        def is_ready() -> bool:
            assert server.process.poll() is None, server.log
            with suppress(ConnectionError):
                return bool(self.run_command("PING") == "PONG")
            return False

        wait_until(is_ready)

    def run_command(self, *arguments: str | int) -> Any:
        """Sends one command on a new connection, and returns its reply with strings decoded as UTF-8."""
        encoded = [str(argument).encode() for argument in arguments]
        request = b"*%d\r\n" % len(encoded) + b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in encoded)
        with socket.create_connection(("127.0.0.1", self.port), DEFAULT_TIMEOUT) as connection:
            connection.sendall(request)
            with connection.makefile("rb") as stream:
                return _read_valkey_reply(stream)


def _read_valkey_reply(stream: BufferedIOBase) -> Any:
    line = stream.readline().decode().rstrip("\r\n")
    match line[:1], line[1:]:
        case "+", text:
            return text
        case ":", number:
            return int(number)
        case "$" | "*", "-1":
            return None
        case "$", length:
            return stream.read(int(length) + 2)[:-2].decode()
        case "*", length:
            return [_read_valkey_reply(stream) for _ in range(int(length))]
    raise AssertionError(f"Valkey replied: {line}")
