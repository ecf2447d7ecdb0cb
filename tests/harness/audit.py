"""Reads a home's audit log."""

import json

from .home import Home
from .wire import Json


def read_audit_log(home: Home, *options: str) -> list[Json]:
    """Returns the entries that `toolpen log` shows with `options`."""
    return [json.loads(line) for line in home.run_command("log", "--json", *options).text.splitlines()]
