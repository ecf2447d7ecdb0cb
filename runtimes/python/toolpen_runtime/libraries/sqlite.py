"""Gives SQLite random numbers, and the file locks that other programs' SQLite uses."""

import functools

from componentize_py_types import Err
from toolpen_wit.imports.file_locks import LockError, LockFile, LockKind

SQLITE_OK, SQLITE_BUSY, SQLITE_IOERR_LOCK = 0, 5, 3850
NO_LOCK, SHARED_LOCK, RESERVED_LOCK, PENDING_LOCK, EXCLUSIVE_LOCK = range(5)

# The ranges that SQLite's file format reserves for locks, as (start, length).
PENDING_RANGE = (0x40000000, 1)
RESERVED_RANGE = (0x40000001, 1)
SHARED_RANGE = (0x40000002, 510)


class DatabaseLock:
    """The lock of one open database file. `native/sqlite_vfs.c` calls these methods, which return SQLite's codes."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._level = NO_LOCK

    @functools.cached_property
    def _file(self) -> LockFile:
        return LockFile.open(self._path)

    def raise_level(self, level: int) -> int:
        if level <= self._level:
            return SQLITE_OK
        try:
            if level == SHARED_LOCK:
                if self._file.is_locked(LockKind.SHARED, *PENDING_RANGE):
                    return SQLITE_BUSY
                self._file.set_lock(LockKind.SHARED, *SHARED_RANGE)
            elif level == RESERVED_LOCK:
                self._file.set_lock(LockKind.EXCLUSIVE, *RESERVED_RANGE)
            else:
                self._file.set_lock(LockKind.EXCLUSIVE, *PENDING_RANGE)
                self._level = PENDING_LOCK
                self._file.set_lock(LockKind.EXCLUSIVE, *SHARED_RANGE)
        except Err as error:
            return SQLITE_BUSY if error.value is LockError.BUSY else SQLITE_IOERR_LOCK
        self._level = level
        return SQLITE_OK

    def lower_level(self, level: int) -> int:
        if level >= self._level:
            return SQLITE_OK
        self._file.set_lock(LockKind.SHARED if level == SHARED_LOCK else LockKind.UNLOCKED, *SHARED_RANGE)
        if self._level > SHARED_LOCK:
            self._file.set_lock(LockKind.UNLOCKED, *PENDING_RANGE)
            self._file.set_lock(LockKind.UNLOCKED, *RESERVED_RANGE)
        self._level = level
        return SQLITE_OK

    def is_reserved(self, unused: int) -> int:
        return self._level > SHARED_LOCK or self._file.is_locked(LockKind.SHARED, *RESERVED_RANGE)


def install_sqlite_vfs() -> None:
    import _sqlite3

    import _toolpen_sqlite_vfs  # type: ignore[import-not-found]

    connection = _sqlite3.Connection(":memory:")
    _toolpen_sqlite_vfs.install(connection, DatabaseLock)
    connection.close()
