"""The Linux namespaces that the servers run in: only loopback, private mounts, and no process that outlives the run."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from harness import REPO_ROOT

_PARENT_NAMESPACES_VARIABLE = "CORPUS_PARENT_NAMESPACES"
_HOSTS_PATH = Path("/etc/hosts")


def is_isolated() -> bool:
    """Returns whether this process was started by `rerun_isolated`."""
    parent_namespaces = os.environ.get(_PARENT_NAMESPACES_VARIABLE, "").split()
    return bool(parent_namespaces) and set(parent_namespaces).isdisjoint(_get_namespace_ids())


def rerun_isolated() -> int:
    """Runs this command again in new namespaces, and returns its exit status."""
    unshare = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    python_path = os.pathsep.join(filter(None, [str(REPO_ROOT), os.environ.get("PYTHONPATH")]))
    env = os.environ | {_PARENT_NAMESPACES_VARIABLE: " ".join(_get_namespace_ids()), "PYTHONPATH": python_path}
    return subprocess.run([*unshare, sys.executable, "-m", "corpus", *sys.argv[1:]], env=env).returncode


def set_up_namespace(directories_root: Path) -> None:
    """Starts loopback, mounts a tmpfs on `directories_root`, and replaces the resolver's files with private ones."""
    assert is_isolated()
    # Process 1 of a namespace ignores a signal that has no handler.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    directories_root.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", directories_root], check=True)
    for target, contents in [(_HOSTS_PATH, ""), (Path("/etc/resolv.conf"), "nameserver 127.0.0.1\n")]:
        private_file = directories_root / f".{target.name}"
        private_file.write_text(contents)
        subprocess.run(["mount", "--bind", private_file, target], check=True)
    resolve_hosts_to_loopback([])


def resolve_hosts_to_loopback(hosts: Iterable[str]) -> None:
    assert is_isolated()
    _HOSTS_PATH.write_text("".join(f"127.0.0.1 {host}\n" for host in ["localhost", *hosts]))


def _get_namespace_ids() -> list[str]:
    return [str(Path("/proc/self/ns", kind).readlink()) for kind in ("net", "mnt")]
