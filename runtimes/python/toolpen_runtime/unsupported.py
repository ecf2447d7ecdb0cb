"""The error for what the sandbox cannot do."""

import errno
from collections.abc import Callable
from typing import NoReturn

from toolpen_wit.imports.diagnostics import UnsupportedFeature, report_unsupported

__all__ = [
    "UnsupportedError",
    "UnsupportedFeature",
    "create_failing_function",
    "raise_unsupported",
    "report_unsupported",
]

_REASONS = {
    UnsupportedFeature.SUBPROCESS: "a sandboxed server cannot start a process",
    UnsupportedFeature.NATIVE_CODE: "it needs native code that toolpen's Python runtime lacks",
    UnsupportedFeature.THREAD: "toolpen's Python runtime cannot suspend one thread to resume another",
    UnsupportedFeature.LISTENING_SOCKET: "a sandboxed server cannot accept connections",
    UnsupportedFeature.API: "toolpen's Python runtime does not have it",
}


class UnsupportedError(OSError, NotImplementedError):
    """Has both bases, because libraries expect either from a platform that lacks a feature."""


class ProgramNotFoundError(UnsupportedError, FileNotFoundError):
    """Libraries that probe for an optional program catch only FileNotFoundError."""


def raise_unsupported(feature: UnsupportedFeature, name: str) -> NoReturn:
    """Also reports to the host, since a server often replaces the error with its own."""
    report_unsupported(feature, name)
    message = f"`{name}` is not supported: {_REASONS[feature]}"
    if feature is UnsupportedFeature.SUBPROCESS:
        raise ProgramNotFoundError(errno.ENOENT, message)
    raise UnsupportedError(errno.ENOTSUP, message)


def create_failing_function(feature: UnsupportedFeature, name: str) -> Callable[..., NoReturn]:
    return lambda *args, **kwargs: raise_unsupported(feature, name)
