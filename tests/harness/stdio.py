"""A transport to a child process that reads and writes newline-delimited JSON."""

import json
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .waiting import DEFAULT_TIMEOUT
from .wire import Json


class StdioTransport:
    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path, log_file: Path) -> None:
        self._log_file = log_file
        with log_file.open("ab") as log:
            self.process = subprocess.Popen(
                command, env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        assert self.process.stdin and self.process.stdout
        self._stdin, self._stdout = self.process.stdin, self.process.stdout
        self._write_lock = threading.Lock()
        self._reader_thread: threading.Thread | None = None

    @property
    def log(self) -> str:
        """Everything that the process has written to stderr."""
        return self._log_file.read_bytes().decode(errors="replace")

    def open(self, receive: Callable[[bytes | None], None]) -> None:
        def read_lines() -> None:
            with self._stdout:
                for line in self._stdout:
                    receive(line)
            receive(None)

        self._reader_thread = threading.Thread(target=read_lines, daemon=True)
        self._reader_thread.start()

    def send(self, message: Json) -> None:
        self.write(json.dumps(message).encode() + b"\n")

    def write(self, data: bytes) -> None:
        with self._write_lock:
            self._stdin.write(data)
            self._stdin.flush()

    def close(self, expected_status: int = 0) -> None:
        """Closes stdin and asserts that the process exits with `expected_status` or was killed by SIGKILL."""
        with suppress(BrokenPipeError):
            self._stdin.close()
        try:
            status = self.process.wait(DEFAULT_TIMEOUT)
        finally:
            self.process.kill()
        if self._reader_thread:
            self._reader_thread.join(DEFAULT_TIMEOUT)
        assert status in (expected_status, -9), f"exit status {status}\n{self.log}"
