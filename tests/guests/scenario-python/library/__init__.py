"""Python-specific features: the standard library, dependencies, and imports during a call."""

import asyncio
import importlib
import importlib.resources
import urllib.error
import urllib.request
from datetime import datetime
from pathlib import Path

from toolpen import tool


@tool
def import_late(modules: list[str]) -> list[str]:
    """Imports modules that are not imported at build time, and returns those that fail."""
    failed_modules = []
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError:
            failed_modules.append(module)
    return failed_modules


@tool
def recode(text: str, encoding: str) -> str:
    """Encodes text and returns it in hexadecimal."""
    return text.encode(encoding).hex()


@tool
def weekday(date: str) -> str:
    """Names the weekday of a date such as 31.12.1999."""
    return datetime.strptime(date, "%d.%m.%Y").strftime("%A")


@tool
def in_zone(moment: datetime, zone: str) -> datetime:
    """Converts a time with a package from PyPI, which imports lazily and reads its own data file."""
    from dateutil import tz

    return moment.astimezone(tz.gettz(zone))


@tool
def own_files() -> list[str]:
    """Reads a data file of this package in two ways, and lists the bundled files in the project's root."""
    package_directory = Path(__file__).parent
    contents = [
        (package_directory / "note.txt").read_text(),
        importlib.resources.files(__name__).joinpath("note.txt").read_text(),
    ]
    return contents + [name for name in ("plugin.py", "private.txt") if (package_directory.parent / name).exists()]


@tool
def urlopen(url: str, body: str | None = None) -> str:
    """Sends a request with urllib, and returns "STATUS TEXT"."""
    try:
        with urllib.request.urlopen(url, body and body.encode(), timeout=20) as response:
            return f"{response.status} {response.read().decode()}"
    except urllib.error.HTTPError as error:
        return f"raised {error.code}"


@tool
async def race(delays: list[float]) -> list[float]:
    """Sleeps for all the delays at once, and returns them in order of completion."""
    return [await task for task in asyncio.as_completed([asyncio.sleep(delay, delay) for delay in delays])]
