"""Runs a command once for each of its file system changes, and kills it or fails the system call there."""

import re
import shutil
import subprocess
from collections import Counter

from harness import DEFAULT_TIMEOUT, TOOLPEN_BINARY

# With `?`, strace accepts a system call that this architecture lacks.
MUTATING_SYSCALLS = "?rename,?renameat,renameat2,?unlink,unlinkat"
KILL = "signal=KILL"
FAIL_READ_ONLY = "error=EROFS"


def run_under_strace(home, command, *options):
    """Returns the exit status, and the name and line of each mutating system call of the main thread."""
    trace = home.scratch_directory / "strace.log"
    arguments = ["strace", "-y", "-o", trace, "-e", f"trace={MUTATING_SYSCALLS}", *options, TOOLPEN_BINARY, *command]
    process = subprocess.run(
        arguments, env=home.env, cwd=home.user_directory, input=b"", capture_output=True, timeout=DEFAULT_TIMEOUT
    )
    return process.returncode, [(match[1], match[0]) for match in re.finditer(r"^(\w+)\(.*", trace.read_text(), re.M)]


def interrupt_at_each_mutating_syscall(home, command, fault):
    """Yields the trace line of each change to the home, after a run from the initial state that had `fault` there."""
    initial_state = home.scratch_directory / "initial-state"
    shutil.copytree(home.path, initial_state, symlinks=True)

    def reset_home():
        shutil.rmtree(home.path)
        shutil.copytree(initial_state, home.path, symlinks=True)

    # The first run fills the cache, so that the later ones make the same system calls.
    for _ in range(2):
        reset_home()
        status, syscalls = run_under_strace(home, command)
        assert status == 0
    counts, interruption_count = Counter(), 0
    for name, line in syscalls:
        counts[name] += 1
        if str(home.path) in line and str(home.cache_directory) not in line and line.endswith("= 0"):
            reset_home()
            status, interrupted = run_under_strace(home, command, "-e", f"inject={name}:{fault}:when={counts[name]}")
            assert status == -9 if fault == KILL else any("INJECTED" in line for _, line in interrupted)
            interruption_count += 1
            yield line
    assert interruption_count > 1
