"""Installs each server natively and with `toolpen add`. This is the only step that uses the network."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import TOOLS_DIRECTORY, Home

from .definition import DATABASE_PORTS, ServerDefinition

INSTALL_TIMEOUT = 1800


def get_program_path(conda_package: str, program: str) -> Path:
    """Returns the path of a program that make/corpus.mk installs."""
    path = TOOLS_DIRECTORY / "corpus" / conda_package / "bin" / program
    assert path.exists(), f"{path} is missing: run `make corpus-tools`"
    return path


def hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def reset_server_directory(server: ServerDefinition) -> None:
    """Leaves only `server.files` in `$DIR`."""
    server.directory.mkdir(parents=True, exist_ok=True)
    for path in server.directory.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name, contents in server.files.items():
        (server.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (server.directory / name).write_text(contents)


@dataclass
class NativeInstallation:
    server: ServerDefinition
    cache_directory: Path

    @property
    def path(self) -> Path:
        name = re.sub(r"[^\w.@-]+", "+", self.server.source.replace(":@", ":"))
        return self.cache_directory / "native" / name

    def install(self) -> None:
        """Installs the package without running any of its code, unless it is installed."""
        with _lock_directory(self.path):
            if (self.path / "installed").exists():
                return
            print(f"installing {self.server.source} natively", flush=True)
            if self.server.ecosystem == "npm":
                (self.path / "package.json").write_text('{"private": true}\n')
                self._run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", self.server.requirement)
            else:
                uv, requirements = get_program_path("uv", "uv"), self.server.native_constraints
                self._run(uv, "venv", "--clear", "--python", get_program_path("python", "python"), "venv")
                self._run(
                    uv, "pip", "install", "--python", "venv", "--no-build", self.server.requirement, *requirements
                )
            (self.path / "installed").touch()

    def build_command(self) -> list[str]:
        """Returns `node ENTRY ARGS`, or the console script with its arguments."""
        default_bin = self.server.package.split("/")[-1]
        if self.server.ecosystem == "pypi":
            return [str(self.path / "venv/bin" / (self.server.bin or default_bin)), *self.server.args]
        package_directory = self.path / "node_modules" / self.server.package
        entry = json.loads((package_directory / "package.json").read_text())["bin"]
        if isinstance(entry, dict):
            entries = set(entry.values())
            entry = entries.pop() if len(entries) == 1 else entry[self.server.bin or default_bin]
        return ["node", str(package_directory / entry), *self.server.args]

    def _run(self, *command: str | Path) -> None:
        process = subprocess.run(command, cwd=self.path, capture_output=True, text=True, timeout=INSTALL_TIMEOUT)
        assert process.returncode == 0, f"the native installation failed:\n{process.stderr}"


@dataclass
class ToolpenInstallation:
    """The home that `toolpen add` wrote. Each run uses a copy, so it starts with no state of an earlier run."""

    server: ServerDefinition
    cache_directory: Path

    @property
    def path(self) -> Path:
        key = hash_json([self.build_add_arguments(), self.server.tokens])
        return self.cache_directory / "toolpen" / f"{self.server.name}-{key}"

    @property
    def is_installed(self) -> bool:
        return (self.path / "home").exists()

    @property
    def add_output(self) -> str:
        return (self.path / "add.log").read_text()

    def build_add_arguments(self) -> list[str]:
        server = self.server
        options = [("--name", server.name)]
        options += [("--bin", server.bin)] if server.bin else []
        options += [("--env", f"{variable}={value}") for variable, value in server.env.items()]
        options += [("--secret", f"{variable}={secret.host}") for variable, secret in server.secrets.items()]
        hosts = {route.url.netloc for route in server.routes} - {secret.host for secret in server.secrets.values()}
        options += [("--net", host) for host in sorted(hosts)]
        options += [("--tcp", f"127.0.0.1:{DATABASE_PORTS[server.database]}")] if server.database else []
        options += [("--files", "write"), ("--folder", str(server.directory))] if server.opens_directory else []
        arguments = ["add", server.source, "--yes", *(word for option in options for word in option)]
        return [*arguments, "--", *server.args] if server.args else arguments

    def install(self, call_timeout: str | None, *, replace: bool) -> None:
        """Runs `toolpen add`, unless it succeeded before and `replace` is false. It starts the server to list it."""
        with _lock_directory(self.path), TemporaryDirectory() as scratch_directory:
            if self.is_installed and not replace:
                return
            print(f"adding {self.server.source} to toolpen", flush=True)
            reset_server_directory(self.server)
            home = Home(Path(scratch_directory))
            # The user's own environment has the registry, proxy and certificate settings.
            home.env = {**os.environ, **self.server.tokens, "TOOLPEN_HOME": str(home.path)}
            timeout_setting = f'timeout = "{call_timeout}"\n' if call_timeout else ""
            home.write_settings(f"[plugins.{self.server.name}]\n{timeout_setting}")
            result = home.run_command(*self.build_add_arguments(), timeout=INSTALL_TIMEOUT)
            (self.path / "add.log").write_text(result.stdout + result.stderr)
            if self.is_installed:
                shutil.rmtree(self.path / "home")
            if result.status == 0:
                home.write_settings(home.settings_path.read_text().replace(timeout_setting, ""))
                home.cache_directory.unlink()
                shutil.move(home.path, self.path / "home")

    def copy_into(self, home: Home) -> None:
        """Adds the plugin, its settings and its secrets to `home`."""
        with _lock_directory(self.path):
            assert self.is_installed, f"toolpen add failed:\n{self.add_output}"
            previous_settings = home.settings_path.read_text() if home.settings_path.exists() else ""
            shutil.copytree(self.path / "home", home.path, dirs_exist_ok=True)
        added_settings = self.path / "home/toolpen.toml"
        home.write_settings(f"{previous_settings}\n{added_settings.read_text() if added_settings.exists() else ''}")


@contextmanager
def _lock_directory(path: Path) -> Iterator[None]:
    """Creates `path` and locks it, since concurrent runs may share a cache."""
    path.mkdir(parents=True, exist_ok=True)
    with (path / "lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield
