"""Embeds build-time files in the plugin, so that a call can import and read them."""

import builtins
import io
import os
import posix
import stat
import tokenize
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

_files: dict[str, bytes] = {}
_directories: dict[str, set[str]] = {}


def add_files(paths: Iterable[Path]) -> None:
    for path in paths:
        _files[str(path)] = zlib.compress(path.read_bytes(), 3)
        for child in (path, *path.parents[:-2]):
            _directories.setdefault(str(child.parent), set()).add(child.name)


def patch_file_functions() -> None:
    """Patches the functions that imports, `open` and `pathlib` use, so that they look in the bundle first."""
    patched_open = _wrap_with_bundle(io.open, _open_bundled_file, _files)
    replacements: list[tuple[tuple[Any, ...], str, Callable[..., Any]]] = [
        ((builtins, io), "open", patched_open),
        ((tokenize,), "_builtin_open", patched_open),
        ((io, __import__("_io")), "open_code", lambda path: patched_open(path, "rb")),
        ((os, posix), "stat", _wrap_with_bundle(os.stat, _stat_bundled_path, _files | _directories)),
        ((os, posix), "listdir", _wrap_with_bundle(os.listdir, lambda path: sorted(_directories[path]), _directories)),
    ]
    for modules, name, replacement in replacements:
        for module in modules:
            setattr(module, name, replacement)


def _wrap_with_bundle(
    original: Callable[..., Any], bundled: Callable[..., Any], paths: dict[str, Any]
) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], str | Path) and (path := os.path.normpath(args[0])) in paths:
            return bundled(path, *args[1:], **kwargs)
        return original(*args, **kwargs)

    return wrapper


def _open_bundled_file(
    path: str,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> io.IOBase:
    if set(mode) - set("rbt"):
        raise PermissionError(f"{path} is part of the plugin and cannot be changed; use the store")
    data = io.BytesIO(zlib.decompress(_files[path]))
    data.name = path
    return data if "b" in mode else io.TextIOWrapper(data, encoding, errors, newline)


def _stat_bundled_path(path: str, **_: object) -> os.stat_result:
    mode, size = (stat.S_IFREG, len(zlib.decompress(_files[path]))) if path in _files else (stat.S_IFDIR | 0o111, 0)
    return os.stat_result((mode | 0o444, 0, 0, 1, 0, 0, size, 0, 0, 0))
