"""Runs public MCP servers natively and in toolpen, and compares the two."""

import argparse
import json
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from harness import REPO_ROOT

from .check import Outcome, check_repeatability, check_server
from .definition import ServerDefinition, load_definitions
from .installation import NativeInstallation, ToolpenInstallation
from .measurement import MEASURED_SERVERS, measure_servers
from .namespace import is_isolated, rerun_isolated, set_up_namespace
from .report import format_measurement, save_measurements, save_outcome

_CONCURRENT_INSTALLATIONS = 4
_MEASUREMENT_FORMAT = "{:34}{:>12}{:>12}{:>9}  {}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m corpus", description=__doc__)
    add = parser.add_argument
    add("servers", nargs="*", help="names, globs, `npm` or `pypi` (default: all)")
    add("--cache", type=Path, default=REPO_ROOT / "target/corpus", help="the directory for installations and baselines")
    add("--reinstall", action="store_true", help="run `toolpen add` again for servers that it installed before")
    add("--native", action="store_true", help="check only the definitions, by comparing two native runs")
    add("--measure", action="store_true", help="measure time and memory for the selected ecosystems instead")
    add("--save", action="store_true", help="record the results in corpus/results.json and docs/servers.md")
    add("--call-timeout", metavar="DURATION", help="the plugins' `timeout` setting, for a loaded machine")
    add("--verbose", action="store_true", help="print everything that the last run of each server recorded")
    arguments = parser.parse_args()
    if arguments.native and (arguments.save or arguments.measure):
        parser.error("--native cannot be combined with --save or --measure")
    arguments.cache = arguments.cache.resolve()
    return arguments


def install_servers(servers: list[ServerDefinition], arguments: argparse.Namespace) -> None:
    def install_server(server: ServerDefinition) -> None:
        NativeInstallation(server, arguments.cache).install()
        if not arguments.native:
            ToolpenInstallation(server, arguments.cache).install(arguments.call_timeout, replace=arguments.reinstall)

    with ThreadPoolExecutor(_CONCURRENT_INSTALLATIONS) as executor:
        list(executor.map(install_server, servers))


def check_servers(servers: list[ServerDefinition], arguments: argparse.Namespace) -> bool:
    failed_names = []
    for server in servers:
        if arguments.native:
            outcome = check_repeatability(server, arguments.cache)
        else:
            outcome = check_server(server, arguments.cache, arguments.call_timeout)
        print_outcome(server, outcome, arguments.verbose)
        if arguments.save and outcome.has_valid_baseline:
            save_outcome(server, outcome)
        if outcome.problems:
            failed_names.append(server.name)
    print(f"{len(servers) - len(failed_names)} of {len(servers)} passed. Failed: {' '.join(failed_names) or 'none'}")
    return not failed_names


def print_outcome(server: ServerDefinition, outcome: Outcome, is_verbose: bool) -> None:
    print(f"{'FAIL' if outcome.problems else 'pass'}  {server.name} ({server.source}, {outcome.tool_count} tools)")
    details = list(outcome.problems)
    if is_verbose:
        recorded = asdict(outcome.observation) | {"tools": list(outcome.observation.tools)}
        details.append(json.dumps(recorded, indent=1, ensure_ascii=False))
    elif outcome.problems and outcome.observation.stderr:
        details.append(f"stderr:\n{outcome.observation.stderr[-3000:]}")
    for detail in details:
        # The text comes from the server, so control characters are escaped.
        escaped = "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in detail)
        print(textwrap.indent(escaped, "      "))
    sys.stdout.flush()


def main() -> int:
    arguments = parse_arguments()
    directories_root = arguments.cache / "directories"
    servers = load_definitions(arguments.servers, directories_root)
    if arguments.measure:
        ecosystems = sorted({server.ecosystem for server in servers})
        servers = load_definitions([name for key in ecosystems for name in MEASURED_SERVERS[key]], directories_root)
    if not is_isolated():
        install_servers(servers, arguments)
        return rerun_isolated()
    set_up_namespace(directories_root)
    if not arguments.measure:
        return 0 if check_servers(servers, arguments) else 1
    measurements = []
    print(_MEASUREMENT_FORMAT.format("", "native", "toolpen", "ratio", "target"))
    for measurement in measure_servers(servers, arguments.cache):
        print(_MEASUREMENT_FORMAT.format(*format_measurement(measurement)), flush=True)
        measurements.append(measurement)
    if arguments.save:
        save_measurements(measurements)
    return 0 if all(measurement.meets_target for measurement in measurements) else 1


if __name__ == "__main__":
    sys.exit(main())
