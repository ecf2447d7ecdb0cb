"""Measures toolpen against plain `node ENTRY` and CPython in one run. Each figure is the median of its rounds."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import HANDSHAKE_REVISION, TOOLPEN_BINARY, Home, Json

from .connection import is_json_rpc_message
from .definition import ServerDefinition
from .installation import NativeInstallation, ToolpenInstallation, reset_server_directory
from .listing import build_listed_name
from .mock_api import MockApi
from .observation import create_home

_STARTED_SERVERS = {"npm": ["everything", "filesystem", "github", "notion", "memory"], "pypi": ["time"]}
_SMALL_CALL_SERVERS = ["everything", "time"]
MEASURED_SERVERS = {
    "npm": [*_STARTED_SERVERS["npm"], "context7", "sequential-thinking", "slack", "tavily", "brave-search"],
    "pypi": _STARTED_SERVERS["pypi"],
}

# The largest accepted ratio of toolpen's figure to the native one.
_LISTING_TARGETS = {"time": 1 / 20, "memory": 1 / 10}
_CALL_TARGETS = {"npm": {"time": 0.5, "memory": 0.5, "call": 2.0}, "pypi": {"time": 0.5, "memory": 1.0, "call": 1.2}}

_ROUND_COUNT = 5
_SMALL_CALL_COUNT = 300
_IDLE_SECONDS = 2

Figures = dict[str, float]


@dataclass
class Measurement:
    ecosystem: str
    name: str
    unit: str
    native: float
    toolpen: float
    target_ratio: float

    @property
    def ratio(self) -> float:
        return self.toolpen / self.native

    @property
    def meets_target(self) -> bool:
        return self.ratio <= self.target_ratio


class _TimedProcess:
    """A client with no threads and no validation, so that it adds little to the times."""

    def __init__(self, home: Home, command: list[str], env: Mapping[str, str]) -> None:
        self._log_path = home.scratch_directory / "measurement.log"
        with self._log_path.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                env=home.env | dict(env),
                cwd=home.user_directory,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self._request_id = 0
        client_info = {"name": "toolpen-corpus", "version": "1"}
        self.request(
            "initialize", {"protocolVersion": HANDSHAKE_REVISION, "capabilities": {}, "clientInfo": client_info}
        )
        self._send_message({"method": "notifications/initialized"})

    def request(self, method: str, params: Json) -> Json:
        self._request_id += 1
        self._send_message({"id": self._request_id, "method": method, "params": params})
        assert self._process.stdout
        for line in self._process.stdout:
            message = json.loads(line) if is_json_rpc_message(line) else {}
            if message.get("id") == self._request_id and "method" not in message:
                assert "result" in message and not message["result"].get("isError"), f"{method} failed: {message}"
                return message["result"]
        raise AssertionError(f"the server exited during {method}:\n{self._log_path.read_text()[-2000:]}")

    def read_memory_mib(self, field: str) -> float:
        """Returns `field` (`Rss` or `Pss`) of smaps_rollup, summed over the process and its children."""
        pid = self._process.pid
        children = [
            child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
        rollups = [Path(f"/proc/{each}/smaps_rollup").read_text() for each in [pid, *children]]
        return sum(int(rollup.split(f"\n{field}:")[1].split()[0]) for rollup in rollups) / 1024

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _send_message(self, message: Json) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self._process.stdin.flush()


Launcher = Callable[[], _TimedProcess]


def measure_servers(servers: list[ServerDefinition], cache_directory: Path) -> Iterator[Measurement]:
    if npm_servers := [server for server in servers if server.ecosystem == "npm"]:
        yield from _measure_listing(npm_servers, cache_directory)
    for server in servers:
        if server.name in _STARTED_SERVERS[server.ecosystem]:
            yield from _measure_calls(server, cache_directory)


def _measure_listing(servers: list[ServerDefinition], cache_directory: Path) -> Iterator[Measurement]:
    """Starts the native servers at once, as a client does. PSS counts the pages that they share only once."""

    def list_tools(launch: Launcher) -> tuple[_TimedProcess, int]:
        process = launch()
        return process, len(process.request("tools/list", {})["tools"])

    def run_round(launchers: list[Launcher]) -> Figures:
        with ThreadPoolExecutor(len(launchers)) as executor:
            start = time.perf_counter()
            processes, tool_counts = zip(*executor.map(list_tools, launchers), strict=True)
            elapsed = time.perf_counter() - start
        time.sleep(_IDLE_SECONDS)
        memory = sum(process.read_memory_mib("Pss") for process in processes)
        for process in processes:
            process.close()
        return {"time": elapsed * 1000, "memory": memory, "tools": sum(tool_counts)}

    with create_home() as home:
        native_launchers, toolpen_launcher = _prepare_launchers(home, servers, cache_directory)
        native, sandboxed = _run_rounds(partial(run_round, native_launchers), partial(run_round, [toolpen_launcher]))
    # toolpen also lists the tools that `everything` offers only to a client with more capabilities.
    assert sandboxed["tools"] >= native["tools"], f"toolpen lists {sandboxed['tools']} of {native['tools']} tools"
    for key, label, unit in [("time", "all listed", "ms"), ("memory", "idle memory (PSS)", "MiB")]:
        name = f"{len(servers)} servers: {label}"
        yield Measurement("npm", name, unit, native[key], sandboxed[key], _LISTING_TARGETS[key])


def _measure_calls(server: ServerDefinition, cache_directory: Path) -> Iterator[Measurement]:
    """Times the server's first call from the start of the process, and for some servers the same call repeated."""
    call, measures_small_call = server.calls[0], server.name in _SMALL_CALL_SERVERS

    def run_round(launch: Launcher, tool: str) -> Figures:
        reset_server_directory(server)
        params = {"name": tool, "arguments": call.arguments}
        start = time.perf_counter()
        with closing(launch()) as process:
            result = process.request("tools/call", params)
            figures = {"time": (time.perf_counter() - start) * 1000, "memory": process.read_memory_mib("Rss")}
            assert str(call.expected_text) in json.dumps(result, ensure_ascii=False), f"unexpected result {result}"
            durations = []
            # The first half warms up the JIT compiler and is not counted.
            for _ in range(2 * _SMALL_CALL_COUNT if measures_small_call else 0):
                start = time.perf_counter()
                process.request("tools/call", params)
                durations.append((time.perf_counter() - start) * 1000)
        return figures | ({"call": statistics.median(durations[_SMALL_CALL_COUNT:])} if durations else {})

    with create_home() as home:
        MockApi(home, server.routes)
        [native_launcher], toolpen_launcher = _prepare_launchers(home, [server], cache_directory)
        native, sandboxed = _run_rounds(
            partial(run_round, native_launcher, call.tool),
            partial(run_round, toolpen_launcher, build_listed_name(server.name, call.tool)),
        )
    labels = {"time": ("first result", "ms"), "memory": ("memory then (RSS)", "MiB"), "call": ("small call", "ms")}
    for key in native:
        (label, unit), target = labels[key], _CALL_TARGETS[server.ecosystem][key]
        yield Measurement(server.ecosystem, f"{server.name}: {label}", unit, native[key], sandboxed[key], target)


def _prepare_launchers(
    home: Home, servers: list[ServerDefinition], cache_directory: Path
) -> tuple[list[Launcher], Launcher]:
    """Installs `servers` in `home`. Returns a launcher for each native server, and one for toolpen."""
    native_launchers: list[Launcher] = []
    for server in servers:
        reset_server_directory(server)
        ToolpenInstallation(server, cache_directory).copy_into(home)
        command = NativeInstallation(server, cache_directory).build_command()
        native_launchers.append(partial(_TimedProcess, home, command, server.env | server.tokens))
    listing = home.run_command("list", timeout=900)
    assert listing.status == 0, f"toolpen list failed:\n{listing.stderr}"
    return native_launchers, partial(_TimedProcess, home, [str(TOOLPEN_BINARY), "serve"], {})


def _run_rounds(*sides: Callable[[], Figures]) -> list[Figures]:
    """Alternates the sides, and returns the medians of each. One more round before them fills the caches."""
    rounds = [[run_round() for run_round in sides] for _ in range(1 + _ROUND_COUNT)][1:]
    return [
        {key: statistics.median(figures[key] for figures in side_rounds) for key in side_rounds[0]}
        for side_rounds in zip(*rounds, strict=True)
    ]
