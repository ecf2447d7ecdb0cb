"""Polling helpers. Tests wait for a condition instead of sleeping for a fixed time."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# In seconds. Long enough to compile a Python guest on a loaded machine.
DEFAULT_TIMEOUT = float(os.environ.get("TOOLPEN_TEST_TIMEOUT", 240))


def wait_until(condition: Callable[[], T | None], timeout: float = DEFAULT_TIMEOUT) -> T:
    """Polls `condition` and returns its first truthy value. Fails after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)
    return value
