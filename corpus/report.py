"""Records results in results.json, and writes them as tables into docs/servers.md."""

import json
import os
import re
from dataclasses import asdict
from pathlib import Path

from harness import REPO_ROOT, Json

from .check import Outcome
from .definition import ServerDefinition, load_definitions
from .measurement import Measurement

RESULTS_PATH = Path(__file__).with_name("results.json")
DOCUMENT_PATH = REPO_ROOT / "docs/servers.md"

_ECOSYSTEM_LABELS = {"npm": ("npm", "Node"), "pypi": ("PyPI", "CPython")}
_NEED_LABELS = {"subprocess": "a subprocess", "native": "native code"}


def save_outcome(server: ServerDefinition, outcome: Outcome) -> None:
    """Records the latest result. For a held-out server, the first one is kept beside it and never replaced."""
    results = json.loads(RESULTS_PATH.read_text())
    problems = [problem.splitlines()[0][:120] for problem in outcome.problems]
    entry = results["servers"].setdefault(server.name, {})
    entry |= {"tool_count": outcome.tool_count, "problems": problems}
    if server.is_held_out:
        entry.setdefault("first_problems", problems)
    _write_results(results)


def save_measurements(measurements: list[Measurement]) -> None:
    results = json.loads(RESULTS_PATH.read_text())
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    machine = f"{os.cpu_count()} cores of {model[1] if model else os.uname().machine}, Linux"
    for ecosystem in {measurement.ecosystem for measurement in measurements}:
        rows = [asdict(measurement) for measurement in measurements if measurement.ecosystem == ecosystem]
        results["measurements"][ecosystem] = {"machine": machine, "rows": rows}
    _write_results(results)


def format_measurement(measurement: Measurement) -> list[str]:
    """Returns the cells: name, native figure, toolpen's figure, ratio, target."""
    figures = [
        f"{value:.{2 if value < 10 else 0}f} {measurement.unit}" for value in (measurement.native, measurement.toolpen)
    ]
    target = f"{measurement.target_ratio:g}, {'met' if measurement.meets_target else 'missed'}"
    return [measurement.name, *figures, f"{measurement.ratio:.3g}", target]


def render_document(document: str, results: Json) -> str:
    """Returns `document` with new text between each pair of `<!-- corpus:NAME -->` markers."""
    for name, text in {"servers": _render_servers(results), "measurements": _render_measurements(results)}.items():
        before, start_marker, rest = document.partition(f"<!-- corpus:{name} -->")
        _, end_marker, after = rest.partition(f"<!-- /corpus:{name} -->")
        assert end_marker, f"{DOCUMENT_PATH} lacks the markers <!-- corpus:{name} --> and <!-- /corpus:{name} -->"
        document = f"{before}{start_marker}\n{text}\n{end_marker}{after}"
    return document


def _write_results(results: Json) -> None:
    RESULTS_PATH.write_text(json.dumps(results, indent=2, sort_keys=True) + "\n")
    DOCUMENT_PATH.write_text(render_document(DOCUMENT_PATH.read_text(), results))


def _render_servers(results: Json) -> str:
    sections = []
    for ecosystem, (label, native_name) in _ECOSYSTEM_LABELS.items():
        servers = [server for server in load_definitions([], Path("/")) if server.ecosystem == ecosystem]
        for is_held_out in (False, True):
            rows = [
                (server, results["servers"].get(server.name)) for server in servers if server.is_held_out == is_held_out
            ]
            if rows:
                heading = f"### {label}{', held out' if is_held_out else ''}"
                sections.append(f"{heading}\n\n{_render_server_table(rows, native_name, is_held_out)}")
    return "\n\n".join(sections)


def _render_server_table(rows: list[tuple[ServerDefinition, Json]], native_name: str, is_held_out: bool) -> str:
    def format_result(server: ServerDefinition, problems: list[str]) -> str:
        if problems:
            return "**Fails**: " + re.sub(r"[|<>`*\[\]\\]", r"\\\g<0>", "; ".join(problems))
        return f"Needs {_NEED_LABELS[server.needs]}, and toolpen says so" if server.needs else f"Same as {native_name}"

    keys = {"First result": "first_problems", "Now": "problems"} if is_held_out else {"Result": "problems"}
    table = [
        [f"`{server.requirement}`", str(entry["tool_count"]) if entry else ""]
        + [format_result(server, entry[key]) if entry else "Not run" for key in keys.values()]
        for server, entry in rows
    ]
    entries = [entry for server, entry in rows if not server.needs]
    counts = {key: sum(bool(entry) and not entry[key] for entry in entries) for key in keys.values()}
    summary = f"{counts['problems']} of the {len(entries)} servers that need no subprocess or native code pass."
    if is_held_out:
        summary = (
            f"{counts['first_problems']} of {len(entries)} passed at the first run, and {counts['problems']} pass now."
        )
    return f"{summary}\n\n{_render_table(['Server', 'Tools', *keys], table)}"


def _render_measurements(results: Json) -> str:
    sections = []
    for ecosystem, (_, native_name) in _ECOSYSTEM_LABELS.items():
        if run := results["measurements"].get(ecosystem):
            table = [format_measurement(Measurement(**row)) for row in run["rows"]]
            header = ["Measurement", native_name, "toolpen", "Ratio", "Target ratio"]
            sections.append(f"Against {native_name}, on {run['machine']}:\n\n{_render_table(header, table)}")
    return "\n\n".join(sections) or "No measurement is recorded."


def _render_table(header: list[str], rows: list[list[str]]) -> str:
    header_line, *row_lines = (f"| {' | '.join(cells)} |" for cells in [header, *rows])
    return "\n".join([header_line, "|---" * len(header) + "|", *row_lines])
