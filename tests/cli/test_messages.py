"""Snapshot tests of CLI output.

Each file in messages/ is a transcript whose `$` lines run in order in one home. After changing a message, run this file
with RENEW_MESSAGES=1 and review the diff.
"""

import os
import re
import shlex
from pathlib import Path

import pytest

from harness import TOOLPEN_BINARY, compile_wat, get_plugin_path
from install.publishing import block_external_requests, build_plugin_v1, build_plugin_v2

TRANSCRIPT_DIRECTORY = Path(__file__).parent / "messages"


def run_transcript_command(home, line):
    """Runs `line` (`toolpen ARGS`, `write FILE TEXT` or `copy FROM TO`) and returns its output."""
    match shlex.split(line):
        case ["toolpen", *arguments]:
            result = home.run_command(*arguments)
            stderr_lines = "".join(f"! {line}".rstrip() + "\n" for line in result.stderr.splitlines())
            return result.stdout + stderr_lines + (f"[exit {result.status}]\n" if result.status else "")
        case ["write", file, text]:
            home.make_directory("", {file: text.replace("\\n", "\n")})
        case ["copy", source, file]:
            home.make_directory("", {file: (home.user_directory / source).read_bytes()})
        case _:
            raise AssertionError(f"unknown command: {line}")
    return ""


@pytest.mark.parametrize("name", sorted(path.stem for path in TRANSCRIPT_DIRECTORY.glob("*.txt")))
def test_output_matches_transcript(home, name):
    block_external_requests(home)
    files = {"v1.wasm": build_plugin_v1(), "v2.wasm": build_plugin_v2(), "core.wasm": compile_wat("(module)")}
    home.make_directory("", {**files, "demo.wasm": get_plugin_path("demo").read_bytes(), "docs/a.txt": "a"})
    home.path.rename(home.user_directory / ".toolpen")
    del home.env["TOOLPEN_HOME"]

    path = TRANSCRIPT_DIRECTORY / f"{name}.txt"
    expected = path.read_text()
    commands = re.findall(r"^\$ (.*)", expected, re.MULTILINE)
    actual = "\n".join(f"$ {command}\n{run_transcript_command(home, command)}" for command in commands)
    actual = actual.replace(str(home.user_directory), "~").replace(str(TOOLPEN_BINARY.parents[1]), "PREFIX")
    actual = actual.replace(f"PREFIX/{TOOLPEN_BINARY.parent.name}/", "PREFIX/bin/")
    actual = re.sub(r"\b(?!0+\b)[0-9a-f]{12,64}\b", "DIGEST", actual)
    if os.environ.get("RENEW_MESSAGES"):
        path.write_text(actual)
    else:
        assert actual == expected
