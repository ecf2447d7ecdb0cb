"""Advisory file locks, on the host's `file-locks` interface, which takes paths."""

import errno
import os
import weakref
from typing import Any

from componentize_py_types import Err
from toolpen_wit.imports.file_locks import LockError, LockFile, LockKind

from ..concurrency.threads import sleep
from .streams import drop_resources

RETRY_INTERVAL_SECONDS = 0.02
_ERROR_NUMBERS = {LockError.BUSY: errno.EAGAIN, LockError.DENIED: errno.EACCES, LockError.IO: errno.EIO}

_paths: dict[int, str | bytes] = {}
_files: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_lock_files: dict[int, LockFile] = {}


def track_descriptor(descriptor: int, path: Any) -> None:
    """Records the path of a new descriptor, or None for a closed one, and releases the locks of its previous file."""
    _release_locks(descriptor)
    _files.pop(descriptor, None)
    _paths.pop(descriptor, None)
    if path is not None:
        _paths[descriptor] = os.fspath(path)


def track_file(file: Any) -> None:
    if not isinstance(file.name, int):
        track_descriptor(file.fileno(), file.name)
    _files[file.fileno()] = file


def set_lock(descriptor: int, kind: LockKind, start: int, length: int, is_blocking: bool) -> None:
    while True:
        try:
            return _get_lock_file(descriptor).set_lock(kind, start, length)
        except Err as error:
            if error.value is not LockError.BUSY or not is_blocking:
                raise OSError(_ERROR_NUMBERS[error.value], os.strerror(_ERROR_NUMBERS[error.value])) from None
        sleep(RETRY_INTERVAL_SECONDS)


def _get_lock_file(descriptor: int) -> LockFile:
    if descriptor not in _paths:
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    if descriptor not in _lock_files:
        _lock_files[descriptor] = LockFile.open(os.path.abspath(os.fsdecode(_paths[descriptor])))
        if (file := _files.get(descriptor)) is not None:
            _release_on_close(getattr(getattr(file, "buffer", file), "raw", file), descriptor)
    return _lock_files[descriptor]


def _release_on_close(raw_file: Any, descriptor: int) -> None:
    """A file object closes its descriptor without `os.close`, but every layer calls `close` of the raw file."""
    reference = weakref.ref(raw_file)

    def close_file() -> None:
        _release_locks(descriptor)
        if (file := reference()) is not None:
            type(file).close(file)

    raw_file.close = close_file


def _release_locks(descriptor: int) -> None:
    if descriptor in _lock_files:
        drop_resources([_lock_files.pop(descriptor)])
