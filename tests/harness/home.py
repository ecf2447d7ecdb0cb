"""A temporary user directory and toolpen home, and helpers that run the binary in them."""

import itertools
import json
import os
import subprocess
import textwrap
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .client import Client
from .paths import SHARED_CACHE_DIRECTORY, TOOLPEN_BINARY, get_plugin_path
from .stdio import StdioTransport
from .waiting import DEFAULT_TIMEOUT
from .wire import HANDSHAKE_REVISION, Json


@dataclass
class CommandResult:
    status: int
    stdout: str
    stderr: str

    @property
    def text(self) -> str:
        """The stdout. Asserts that the command succeeded."""
        assert self.status == 0, f"exit status {self.status}\n{self.stdout}{self.stderr}"
        return self.stdout

    @property
    def json(self) -> Json:
        return json.loads(self.text)

    @property
    def error(self) -> str:
        """The stdout and stderr. Asserts that the command failed without crashing."""
        assert self.status in (1, 2), f"exit status {self.status}\n{self.stdout}{self.stderr}"
        return self.stdout + self.stderr


class Home(ExitStack):
    """A temporary toolpen home. On exit it closes its clients and runs the callbacks that the test registered."""

    def __init__(self, scratch_directory: Path, *, shared_cache: bool = True) -> None:
        super().__init__()
        self.scratch_directory = scratch_directory.resolve()
        self.user_directory = self.scratch_directory / "user"
        """The value of `$HOME`, and the working directory of every command."""
        self.path = self.scratch_directory / "toolpen"
        self.plugin_directory = self.path / "plugins"
        self.settings_path = self.path / "toolpen.toml"
        self.cache_directory = self.path / "cache"
        self.user_directory.mkdir(parents=True)
        self.plugin_directory.mkdir(parents=True)
        if shared_cache:
            SHARED_CACHE_DIRECTORY.mkdir(exist_ok=True)
            self.cache_directory.symlink_to(SHARED_CACHE_DIRECTORY)
        self.env = {
            "CARGO_HOME": str(Path.home() / ".cargo"),
            "RUSTUP_HOME": str(Path.home() / ".rustup"),
            **{name: value for name, value in os.environ.items() if _should_inherit_env_variable(name)},
            "COLUMNS": "100",
            "HOME": str(self.user_directory),
            "TOOLPEN_HOME": str(self.path),
        }
        """The environment of every command. A test may add to it."""
        self._log_paths = (self.scratch_directory / f"stderr-{number}.log" for number in itertools.count(1))

    def add_plugin(self, plugin: str | bytes, name: str | None = None) -> Path:
        """Copies `plugin` (the name of a built plugin, or raw bytes) to `{name}.wasm` in the plugin directory."""
        contents = plugin if isinstance(plugin, bytes) else get_plugin_path(plugin).read_bytes()
        return self._replace_file(self.plugin_directory / f"{name or plugin!s}.wasm", contents)

    def write_settings(self, toml: str) -> None:
        """Atomically replaces toolpen.toml."""
        self._replace_file(self.settings_path, textwrap.dedent(toml).encode())

    def make_directory(self, name: str, files: Mapping[str, str | bytes] | None = None) -> Path:
        """Creates the directory `~/{name}` with `files`, a map of relative paths to contents."""
        directory = self.user_directory / name
        directory.mkdir(parents=True, exist_ok=True)
        for path, contents in (files or {}).items():
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            (directory / path).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return directory

    def run_command(
        self, *args: str | Path, input: str = "", cwd: Path | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> CommandResult:
        """Runs `toolpen ARGS` to completion, without a terminal."""
        process = subprocess.run(
            [TOOLPEN_BINARY, *args],
            input=input.encode(),
            env=self.env,
            cwd=cwd or self.user_directory,
            timeout=timeout,
            capture_output=True,
            start_new_session=True,
        )
        return CommandResult(process.returncode, process.stdout.decode(), process.stderr.decode())

    def spawn_process(self, *command: str | Path) -> StdioTransport:
        """Starts `command` with this home's environment. The caller must close the returned transport."""
        return StdioTransport(command, self.env, self.user_directory, next(self._log_paths))

    def serve_stdio(
        self, *args: str | Path, revision: str = HANDSHAKE_REVISION, precompile: bool = True, **options: Any
    ) -> "StdioClient":
        """Starts `toolpen serve ARGS` and returns a connected client. `options` are passed to `Client`.

        With `precompile`, the plugins are compiled first, so that the first listing is complete even on a slow machine.
        """
        if precompile:
            self.run_command("list")
        server = self.spawn_process(TOOLPEN_BINARY, "serve", *args)
        self.callback(server.process.kill)
        client = StdioClient(server, revision, **options)
        self.callback(client.close)
        return client

    def _replace_file(self, path: Path, contents: bytes) -> Path:
        temporary_file = self.scratch_directory / "replacement.tmp"
        temporary_file.write_bytes(contents)
        return temporary_file.replace(path)


class StdioClient(Client):
    transport: StdioTransport

    def get_peak_memory_mib(self) -> int:
        """Returns the server's peak resident set size in MiB."""
        status = Path(f"/proc/{self.transport.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) >> 10

    def kill(self) -> None:
        """Sends SIGKILL to the server and waits for it to exit."""
        self.transport.process.kill()
        self.transport.process.wait()


# Variables with these prefixes would point toolpen at the real user's files.
_CONFIG_VARIABLE_PREFIXES = ("TOOLPEN_", "XDG_", "DOCKER_", "CLAUDE_", "CODEX_", "GEMINI_", "CLINE_", "CONTINUE_")


def _should_inherit_env_variable(variable: str) -> bool:
    return not variable.startswith(_CONFIG_VARIABLE_PREFIXES) and not variable.lower().endswith("_proxy")
