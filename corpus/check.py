"""Checks one server: runs both sides and decides its outcome."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from .comparison import check_native_observation, check_placeholder_requests, compare_native_runs, compare_observations
from .definition import ServerDefinition
from .installation import NativeInstallation, ToolpenInstallation
from .observation import (
    Observation,
    get_native_cache_path,
    load_observation,
    observe_native,
    observe_toolpen,
    save_observation,
)

# What the output of `toolpen add npm:` must say about a server with this need.
_NEED_PATTERNS = {"subprocess": "subprocess|browser", "native": "native addon"}


@dataclass
class Outcome:
    tool_count: int
    problems: list[str] = field(default_factory=list)
    """The first line of each is a summary."""
    observation: Observation = field(default_factory=Observation)
    """The last run, for diagnosis."""
    has_valid_baseline: bool = True


def check_native_server(server: ServerDefinition, cache_directory: Path, *, uses_cache: bool = True) -> Outcome:
    """Runs the server natively, and stores the observation if it is valid as a baseline."""
    installation = NativeInstallation(server, cache_directory)
    cache_path = get_native_cache_path(installation)
    is_cached = uses_cache and cache_path.exists()
    native = load_observation(cache_path) if is_cached else observe_native(installation)
    problems = list(check_native_observation(server, native))
    if not problems and not is_cached:
        save_observation(native, cache_path)
    return Outcome(len(native.tools), problems, native, has_valid_baseline=not problems)


def check_repeatability(server: ServerDefinition, cache_directory: Path) -> Outcome:
    """Checks a definition without toolpen: two native runs must be valid, and equal after masking."""
    first = check_native_server(server, cache_directory)
    if first.problems or server.needs:
        return first
    second = check_native_server(server, cache_directory, uses_cache=False)
    if not second.problems:
        second.problems += compare_native_runs(server, first.observation, second.observation)
    return second


def check_server(server: ServerDefinition, cache_directory: Path, call_timeout: str | None) -> Outcome:
    baseline = check_native_server(server, cache_directory)
    if baseline.problems:
        return baseline
    native, installation = baseline.observation, ToolpenInstallation(server, cache_directory)
    if not installation.is_installed:
        output = installation.add_output
        is_expected = server.expected_add_failure and re.search(server.expected_add_failure, output)
        return Outcome(baseline.tool_count, [] if is_expected else [f"toolpen add failed\n{output[-3000:]}"])
    sandboxed = observe_toolpen(installation, call_timeout)
    problems = list(compare_observations(server, native, sandboxed))
    if server.expected_add_failure:
        problems.append("toolpen add did not refuse the package")
    elif (
        server.needs
        and server.ecosystem == "npm"
        and not re.search(_NEED_PATTERNS[server.needs], installation.add_output)
    ):
        problems.append(f"toolpen add does not name the need `{server.needs}`\n{installation.add_output[-3000:]}")
    if server.checks_placeholder and not problems:
        sandboxed = observe_toolpen(installation, call_timeout, substitutes_secrets=False)
        problems += check_placeholder_requests(server, native, sandboxed)
    return Outcome(baseline.tool_count, problems, sandboxed)
