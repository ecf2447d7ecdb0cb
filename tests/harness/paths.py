"""Paths of the build outputs that the tests run."""

import os
from pathlib import Path

REPO_ROOT = Path(__file__).resolve().parents[2]
TOOLPEN_BINARY = Path(os.environ.get("TOOLPEN_BIN", REPO_ROOT / "target/debug/toolpen")).resolve()
BUILT_PLUGINS_DIRECTORY = REPO_ROOT / "target/plugins"
TOOLS_DIRECTORY = REPO_ROOT / "target/tools"
SHARED_CACHE_DIRECTORY = REPO_ROOT / "target/test-cache"
PROGRAM_DIRECTORIES = [TOOLS_DIRECTORY / "bin", TOOLS_DIRECTORY / "venv/bin", REPO_ROOT / "tests/node_modules/.bin"]


def get_plugin_path(name: str) -> Path:
    """Returns the path of the plugin `name` as built by `make plugins`."""
    path = BUILT_PLUGINS_DIRECTORY / f"{name}.wasm"
    assert path.exists(), f"{path} is missing: run `make plugins`"
    return path
