"""File access in the open directories. `open` and `pathlib` also work, with absolute paths."""

import builtins
import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from componentize_py_types import Err
from toolpen_wit.imports import files as wit

from ._errors import Failed, NotFound

T = TypeVar("T")
Folder = wit.Folder
StrPath = str | os.PathLike[str]


class Entry(NamedTuple):
    name: str
    kind: Literal["file", "folder", "symlink", "other"]


def _convert_errors(action: Callable[[], T], path: StrPath = "") -> T:
    try:
        return action()
    except Err as denial:
        raise Failed(denial.value) from None
    except FileNotFoundError:
        raise NotFound(f"{path} does not exist.") from None
    except OSError as error:
        raise Failed(f"Cannot read {path}: {error.strerror}.") from None


def folders() -> builtins.list[Folder]:
    return _convert_errors(wit.folders)


def locate(path: StrPath, *, write: bool = False) -> Path:
    """Expands `~`, a `file://` URI or a relative path, or raises `Failed` with the reason for the denial."""
    return Path(_convert_errors(lambda: wit.locate(os.fspath(path), write)))


def read(path: StrPath) -> bytes:
    return _convert_errors(locate(path).read_bytes, path)


def read_text(path: StrPath) -> str:
    """Reads a UTF-8 file. Removes the byte-order mark and preserves line endings."""
    try:
        return read(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Failed(f"{path} is not UTF-8 text.") from None


def write(path: StrPath, data: str | bytes) -> None:
    """Creates or replaces a file atomically, preserving its permissions. Its directory must exist."""

    def replace_file() -> None:
        draft = wit.Draft.open(os.fspath(path))
        draft.write(data.encode() if isinstance(data, str) else bytes(data))
        wit.Draft.commit(draft)

    _convert_errors(replace_file)


def list(path: StrPath) -> builtins.list[Entry]:
    """Returns a directory's entries, sorted by name."""
    return _convert_errors(lambda: sorted(map(_convert_entry, os.scandir(locate(path)))), path)


def _convert_entry(entry: os.DirEntry[str]) -> Entry:
    if entry.is_symlink():
        return Entry(entry.name, "symlink")
    return Entry(entry.name, "folder" if entry.is_dir() else "file" if entry.is_file() else "other")
