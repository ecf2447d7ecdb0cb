"""Runs the official MCP conformance suite against a regular plugin over HTTP."""

import json
import re
import subprocess

import pytest

from harness import DEFAULT_TIMEOUT, REPO_ROOT, Home, serve_http

REQUIREMENTS_DIRECTORY = REPO_ROOT / "tests/node_modules/@modelcontextprotocol/conformance/requirements"

# Per revision: the number of scored scenarios, and the unscored scenarios that must also pass.
EXPECTED_SCENARIOS = {
    "2025-11-25": (30, ["json-schema-2020-12", "server-session-lifecycle"]),
    "2026-07-28": (37, ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"]),
}


@pytest.mark.parametrize("revision", EXPECTED_SCENARIOS)
def test_every_required_scenario_passes(home: Home, revision: str) -> None:
    scored_count, unscored_scenarios = EXPECTED_SCENARIOS[revision]
    scored_match = re.search(
        r"^server:\n((?:  - .*\n)+)", (REQUIREMENTS_DIRECTORY / f"{revision}.yaml").read_text(), re.MULTILINE
    )
    scenarios = re.findall(r"- (\S+)", scored_match[1])
    assert len(scenarios) == scored_count

    home.add_plugin("conformance")
    home.write_settings('[plugins.conformance]\nprefix = ""\nsampling = true\nfiles = "read"')
    results_directory = home.make_directory("results")
    command = [
        "conformance",
        "server",
        "--url",
        serve_http(home).url,
        "--requirements",
        revision,
        "-o",
        results_directory,
    ]
    process = subprocess.run(command, env=home.env, capture_output=True, text=True, timeout=2 * DEFAULT_TIMEOUT)

    # The exit status does not reflect warnings, skipped checks or unscored scenarios.
    failures = []
    for scenario in scenarios + unscored_scenarios:
        [report] = results_directory.glob(f"server-{scenario}-2???-*/checks.json")
        checks = [check for check in json.loads(report.read_text()) if check["status"] != "INFO"]
        assert checks, f"{scenario} checked nothing"
        failures += [
            (scenario, check["id"], check["status"], check.get("errorMessage"))
            for check in checks
            if check["status"] != "SUCCESS"
        ]
    assert failures == []
    assert process.returncode == 0, process.stdout + process.stderr
