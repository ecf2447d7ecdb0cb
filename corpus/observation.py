"""Runs a server on one side, and records what a client, the mock and the file system see."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import Home, Json, RpcError

from .connection import Connection, connect_native, connect_toolpen
from .databases import start_database
from .definition import ServerDefinition
from .features import build_client_options, observe_features
from .installation import NativeInstallation, ToolpenInstallation, hash_json, reset_server_directory
from .mock_api import MockApi


@dataclass
class Observation:
    tools: dict[str, Json] = field(default_factory=dict)
    results: list[Json] = field(default_factory=list)
    """One for each call in the definition; None for a call that this side does not make."""
    features: dict[str, Json] = field(default_factory=dict)
    requests: list[Json] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    stderr: str = ""
    error: str | None = None
    """Why the run ended early."""


@contextmanager
def create_home() -> Iterator[Home]:
    """Yields a new home whose environment has nothing of the user's but PATH."""
    with TemporaryDirectory(prefix="corpus-") as scratch_directory, Home(Path(scratch_directory)) as home:
        home.env = {name: home.env[name] for name in ("HOME", "TOOLPEN_HOME", "PATH")}
        home.env |= {"TZ": "UTC", "TMPDIR": scratch_directory}
        yield home


def observe_native(installation: NativeInstallation) -> Observation:
    """Runs the server under Node or CPython."""
    server = installation.server
    with create_home() as home:
        home.env |= server.env | server.tokens
        return _observe_server(server, home, partial(connect_native, home, installation.build_command()), True)


def get_native_cache_path(installation: NativeInstallation) -> Path:
    """Returns where the native observation is stored, by a key that covers everything it depends on."""
    definition = installation.server.model_dump(mode="json", exclude={"masks", "is_held_out"})
    modules = ["connection", "databases", "mock_api", "observation"]
    modules += ["features"] if installation.server.checks_every_feature else []
    sources = [Path(__file__).with_name(f"{module}.py").read_text() for module in modules]
    return installation.path / f"observation-{hash_json([definition, sources, _get_node_version()])}.json"


def save_observation(observation: Observation, path: Path) -> None:
    temporary_path = path.with_suffix(f".{os.urandom(4).hex()}")
    temporary_path.write_text(json.dumps(asdict(observation), indent=1, ensure_ascii=False))
    temporary_path.replace(path)


def load_observation(path: Path) -> Observation:
    return Observation(**json.loads(path.read_text()))


def observe_toolpen(
    installation: ToolpenInstallation, call_timeout: str | None, *, substitutes_secrets: bool = True
) -> Observation:
    """Runs the server in toolpen. Without `substitutes_secrets`, the mock receives what the server itself holds."""
    server = installation.server
    with create_home() as home:
        installation.copy_into(home)
        settings = home.settings_path.read_text()
        table_header = f"[plugins.{server.name}]\n"
        settings += "" if table_header in settings else f"\n{table_header}"
        timeout_setting = f'timeout = "{call_timeout}"\n' if call_timeout else ""
        settings = settings.replace(table_header, f"{table_header}{timeout_setting}{server.settings}\n")
        if not substitutes_secrets:
            settings = re.sub(r"\bhosts = \[.*?\]", 'hosts = ["unused.invalid"]', settings)
        home.write_settings(settings)
        return _observe_server(server, home, partial(connect_toolpen, home, server.name), False)


def _observe_server(
    server: ServerDefinition, home: Home, connect: Callable[..., Connection], is_native: bool
) -> Observation:
    observation = Observation()
    reset_server_directory(server)
    mock = MockApi(home, server.routes)
    if server.database:
        start_database(home, server.database)
    try:
        connection = connect(**(build_client_options(server) if server.checks_every_feature else {}))
        if server.checks_every_feature:
            observe_features(connection, server, observation.features)
        observation.tools = connection.list_tools()
        for call in server.calls:
            is_skipped = is_native and call.expected_failure
            observation.results.append(None if is_skipped else connection.call_tool(call.tool, call.arguments))
    except (AssertionError, BrokenPipeError, RpcError, subprocess.TimeoutExpired) as error:
        observation.error = str(error).split("; server log:")[0]
    home.close()
    observation.requests = mock.requests
    observation.files = _read_files(server.directory)
    log_paths = sorted(home.scratch_directory.glob("stderr-*.log"))
    observation.stderr = "".join(path.read_text(errors="replace") for path in log_paths)
    return observation


def _read_files(directory: Path) -> dict[str, str]:
    """Returns each file's text. Databases and archives contain timestamps, so only their presence is recorded."""
    contents = {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    return {
        name: "(binary)" if b"\0" in data else data.decode(errors="backslashreplace") for name, data in contents.items()
    }


@cache
def _get_node_version() -> str:
    return subprocess.check_output(["node", "--version"], text=True).strip()
