"""Runs toolpen on a pseudo-terminal."""

import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

from .home import CommandResult, Home
from .paths import TOOLPEN_BINARY


def run_in_pseudoterminal(
    home: Home, *args: str | Path, input: str = "", program: str | Path = TOOLPEN_BINARY
) -> CommandResult:
    """Runs `program` with `input` already queued. The result's `stdout` holds all terminal output."""
    master_fd, slave_fd = pty.openpty()
    with os.fdopen(master_fd, "r+b", buffering=0) as terminal:
        env = {**home.env, "TERM": "xterm"}
        process = subprocess.Popen(
            [program, *args], stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, env=env, cwd=home.user_directory
        )
        home.callback(process.kill)
        os.close(slave_fd)
        terminal.write(input.encode())
        output = b""
        # The read fails with EIO after the program exits.
        with suppress(OSError):
            while chunk := terminal.read(4096):
                output += chunk
        return CommandResult(process.wait(), output.decode().replace("\r\n", "\n"), "")
