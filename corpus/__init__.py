"""Runs public MCP servers natively and in toolpen, and compares the two. README.md describes it."""

import sys
from pathlib import Path

# `harness` is a top-level package in tests/.
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
