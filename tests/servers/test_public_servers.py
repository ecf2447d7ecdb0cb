"""Five servers from the npm registry behave in toolpen as under Node. `make corpus` checks the rest."""

import os
import subprocess
import sys

import pytest

from harness import REPO_ROOT


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", ["everything", "filesystem", "github", "notion", "memory"])
def test_server_behaves_as_under_node(name):
    cache_directory = os.environ.get("CORPUS_CACHE", "target/corpus")
    command = [sys.executable, "-m", "corpus", name, "--reinstall", "--cache", cache_directory]
    process = subprocess.run(command, cwd=REPO_ROOT, capture_output=True, text=True)
    assert process.returncode == 0 and "1 of 1 passed" in process.stdout, process.stdout + process.stderr
