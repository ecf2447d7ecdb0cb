"""`fcntl` and `pwd`, and the functions and constants that `os` and `signal` lack on WASI."""

import _signal  # type: ignore[import-not-found]
import collections
import os
import sys
from types import ModuleType
from typing import Any

from toolpen_wit.imports.file_locks import LockKind

from ..patching import set_attributes, set_missing_attributes
from ..unsupported import UnsupportedFeature, create_failing_function, raise_unsupported
from . import descriptors, file_locks

LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN = 1, 2, 4, 8
F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC = 0, 1, 2, 3, 4, 1030
_LOCK_KINDS = {LOCK_SH: LockKind.SHARED, LOCK_EX: LockKind.EXCLUSIVE, LOCK_UN: LockKind.UNLOCKED}

USER_ID = 0
"""The owner that `stat` reports for every file."""
USER_NAME = "toolpen"

PasswordEntry = collections.namedtuple("PasswordEntry", "pw_name pw_passwd pw_uid pw_gid pw_gecos pw_dir pw_shell")

_file_mode_mask = 0o022


def _get_descriptor(file: Any) -> int:
    return file if isinstance(file, int) else int(file.fileno())


def _lock_range(file: Any, operation: int, length: int = 0, start: int = 0, whence: int = os.SEEK_SET) -> None:
    if whence != os.SEEK_SET:
        raise_unsupported(UnsupportedFeature.API, "fcntl.lockf with whence")
    file_locks.set_lock(
        _get_descriptor(file), _LOCK_KINDS[operation & ~LOCK_NB], start, length, not operation & LOCK_NB
    )


def _control_descriptor(file: Any, command: int, argument: Any = 0) -> int:
    descriptor = _get_descriptor(file)
    if command in (F_DUPFD, F_DUPFD_CLOEXEC):
        return os.dup(descriptor)
    if command == F_GETFL and descriptor in descriptors.streams:
        return os.O_RDWR | (0 if os.get_blocking(descriptor) else os.O_NONBLOCK)
    if command == F_SETFL:
        os.set_blocking(descriptor, not argument & os.O_NONBLOCK)
    # Without `exec`, FD_CLOEXEC has no effect.
    elif command not in (F_GETFD, F_SETFD):
        raise_unsupported(UnsupportedFeature.API, f"fcntl.fcntl with command {command}")
    return 0


def _get_user(key: int | str) -> PasswordEntry:
    if key not in (USER_ID, USER_NAME):
        raise KeyError(f"no such user: {key!r}")
    return PasswordEntry(USER_NAME, "x", USER_ID, USER_ID, "", os.environ.get("HOME", "/"), "")


def _set_file_mode_mask(mask: int) -> int:
    """WASI has no file modes, so the mask has no effect."""
    global _file_mode_mask
    previous_mask, _file_mode_mask = _file_mode_mask, mask
    return previous_mask


def _add_module(name: str, **attributes: object) -> None:
    sys.modules[name] = ModuleType(name)
    set_attributes(sys.modules[name], **attributes)


def install_posix_modules() -> None:
    constants = {name: value for name, value in globals().items() if name.startswith(("LOCK_", "F_"))}
    ioctl = create_failing_function(UnsupportedFeature.API, "fcntl.ioctl")
    _add_module(
        "fcntl", flock=_lock_range, lockf=_lock_range, fcntl=_control_descriptor, ioctl=ioctl, FD_CLOEXEC=1, **constants
    )
    _add_module("pwd", getpwuid=_get_user, getpwnam=_get_user, struct_passwd=PasswordEntry)
    set_missing_attributes(os, **dict.fromkeys(("getuid", "geteuid", "getgid", "getegid"), lambda: USER_ID))
    # CPython's chmod does nothing on WASI.
    set_missing_attributes(os, getlogin=lambda: USER_NAME, umask=_set_file_mode_mask, fchmod=lambda *_: None)
    # As on Linux for a process whose parent is outside its namespace.
    set_missing_attributes(os, getppid=lambda: 0)
    for name in ("kill", "killpg", "chown", "getloadavg", "statvfs"):
        set_missing_attributes(os, **{name: create_failing_function(UnsupportedFeature.API, f"os.{name}")})
    for name in ("alarm", "setitimer", "pause"):
        set_missing_attributes(_signal, **{name: create_failing_function(UnsupportedFeature.API, f"signal.{name}")})
