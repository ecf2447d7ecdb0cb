import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Client, Home, serve_http  # noqa: E402
from harness.paths import PROGRAM_DIRECTORIES  # noqa: E402

# Sets the same PATH as make does, so that pytest can run standalone.
os.environ["PATH"] = os.pathsep.join([*map(str, PROGRAM_DIRECTORIES), os.environ["PATH"]])


@pytest.fixture
def home(tmp_path: Path) -> Iterator[Home]:
    """Returns an empty home that shares the compilation cache with other tests."""
    with Home(tmp_path) as home:
        yield home


@pytest.fixture
def cold_cache_home(tmp_path: Path) -> Iterator[Home]:
    """Returns an empty home with its own, empty compilation cache."""
    with Home(tmp_path / "cold", shared_cache=False) as home:
        yield home


@pytest.fixture
def hostile_plugin_home(home: Home) -> Home:
    """Returns a home with the `hostile` and `demo` plugins installed."""
    home.add_plugin("hostile")
    home.add_plugin("demo")
    return home


@pytest.fixture(params=["stdio", "http"])
def connect_mcp_client(request: pytest.FixtureRequest, home: Home, revision: str) -> Callable[..., Client]:
    """Returns a function that starts a server and connects a client of `revision`, over stdio or HTTP."""
    if request.param == "stdio":
        return partial(home.serve_stdio, revision=revision)
    return lambda **options: serve_http(home).connect(revision, sse=revision == "2024-11-05", **options)


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"
