"""Runs the programs that a recipe needs."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from .context import BuildError


def run_command(
    arguments: Sequence[str | Path], *, directory: Path | None = None, environment: Mapping[str, str] | None = None
) -> str:
    """Runs a program and returns its stdout; stderr is inherited. `environment` adds to the current variables."""
    try:
        process = subprocess.run(
            arguments,
            cwd=directory,
            env={**os.environ, **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise BuildError(f"failed to start {arguments[0]}: {error.strerror}") from error
    if process.returncode != 0:
        raise BuildError(f"{arguments[0]} exited with status {process.returncode}\n{process.stdout}".rstrip())
    return process.stdout
