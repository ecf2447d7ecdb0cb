"""File operations. Unchanged files keep their modification times, which Cargo compares."""

import hashlib
import shutil
from pathlib import Path


def recreate_directory(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)


def write_if_changed(path: Path, contents: bytes) -> None:
    if not path.exists() or path.read_bytes() != contents:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)


def list_files(directory: Path) -> list[Path]:
    """Returns the files under `directory`, relative to it and sorted, without those in `node_modules`."""
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return sorted(path for path in paths if "node_modules" not in path.parts)


def sync_directory(source: Path, destination: Path) -> None:
    """Makes the files under `destination` equal to those under `source`. `node_modules` is left alone."""
    source_files = list_files(source)
    for path in set(list_files(destination)).difference(source_files):
        (destination / path).unlink()
    for path in source_files:
        write_if_changed(destination / path, (source / path).read_bytes())


def compute_digest(*parts: bytes) -> str:
    """Returns a short digest of `parts`, for use in a file name."""
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:16]
