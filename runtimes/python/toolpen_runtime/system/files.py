"""Makes `open`, `os` and `select` accept the descriptors in `descriptors`, and the null device."""

import builtins
import io
import os
import select
import stat
from collections.abc import Callable, Iterable
from typing import Any

from ..concurrency import scheduler
from ..concurrency.scheduler import Waiter, WaitKind
from ..patching import set_attributes, set_missing_attributes, wrap_function
from ..unsupported import UnsupportedFeature, create_failing_function, raise_unsupported
from . import descriptors, file_locks
from .stdio import DescriptorFile
from .streams import EVENT_READ, EVENT_WRITE, Stream

_STANDARD_STREAM_PATHS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}


def _open_device(path: object) -> int | None:
    path = os.fspath(path) if isinstance(path, os.PathLike) else path
    if path == os.devnull:
        return descriptors.add_stream(Stream())
    return duplicate_descriptor(_STANDARD_STREAM_PATHS[path]) if path in _STANDARD_STREAM_PATHS else None


def _open_file(
    original: Callable[..., Any],
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Any = None,
) -> Any:
    descriptor = file if isinstance(file, int) else _open_device(file)
    if descriptor is None or descriptor not in descriptors.streams:
        opened_file = original(file, mode, buffering, encoding, errors, newline, closefd, opener)
        file_locks.track_file(opened_file)
        return opened_file
    buffer: Any = DescriptorFile(descriptor, mode, file, closefd)
    return buffer if "b" in mode else io.TextIOWrapper(buffer, encoding or "utf-8", errors, newline, buffering == 1)


def _open_descriptor(original: Callable[..., int], path: Any, *args: Any, **kwargs: Any) -> int:
    descriptor = _open_device(path)
    if descriptor is None:
        descriptor = original(path, *args, **kwargs)
        file_locks.track_descriptor(descriptor, None if kwargs.get("dir_fd") is not None else path)
    return descriptor


def _close_descriptor(original: Callable[[int], None], descriptor: int) -> None:
    if descriptor in descriptors.streams:
        descriptors.close_descriptor(descriptor)
    else:
        file_locks.track_descriptor(descriptor, None)
        original(descriptor)


def duplicate_descriptor(descriptor: int) -> int:
    if descriptor not in descriptors.streams:
        raise_unsupported(UnsupportedFeature.API, "os.dup of a file")
    return descriptors.add_stream(descriptors.streams[descriptor])


def _replace_descriptor(descriptor: int, target: int, inheritable: bool = True) -> int:
    if descriptor not in descriptors.streams or (target > 2 and target not in descriptors.streams):
        raise_unsupported(UnsupportedFeature.API, "os.dup2 of a file")
    descriptors.streams[target] = descriptors.streams[descriptor]
    return target


def _read(descriptor: int, size: int) -> bytes:
    return descriptors.streams[descriptor].read(size, 0 if descriptor in descriptors.non_blocking_descriptors else None)


def _set_blocking(descriptor: int, is_blocking: bool) -> None:
    if is_blocking:
        descriptors.non_blocking_descriptors.discard(descriptor)
    else:
        descriptors.non_blocking_descriptors.add(descriptor)


def _select(
    readers: Iterable[Any], writers: Iterable[Any], exceptional: Iterable[Any], timeout: float | None = None
) -> tuple[list[Any], list[Any], list[Any]]:
    requests = [
        (file, file if isinstance(file, int) else file.fileno(), event)
        for files, event in ((readers, EVENT_READ), (writers, EVENT_WRITE))
        for file in files
    ]

    def list_ready(event: int) -> list[Any]:
        return [file for file, descriptor, mask in requests if descriptors.get_ready_events(descriptor, mask & event)]

    def list_pollables() -> list[Any]:
        return [x for _, descriptor, event in requests for x in descriptors.list_pollables(descriptor, event)]

    scheduler.wait(Waiter(WaitKind.IO, lambda: list_ready(EVENT_READ | EVENT_WRITE), timeout, list_pollables))
    return list_ready(EVENT_READ), list_ready(EVENT_WRITE), []


def _override_for_streams(name: str, function: Callable[..., Any]) -> None:
    def dispatch(original: Callable[..., Any], descriptor: int, *args: Any) -> Any:
        return (function if descriptor in descriptors.streams else original)(descriptor, *args)

    wrap_function(os, name, dispatch)


def _wrap_builtin(module: object, name: str, replacement: Callable[..., Any]) -> None:
    """Like `wrap_function`, but the result does not bind `self` when it is a class attribute, as a builtin does not."""
    wrap_function(module, name, replacement)
    setattr(module, name, staticmethod(getattr(module, name)))


def install_file_functions() -> None:
    original_open = os.open
    _wrap_builtin(io, "open", _open_file)
    set_attributes(builtins, open=io.open)
    _wrap_builtin(os, "open", _open_descriptor)
    if original_open in os.supports_dir_fd:
        os.supports_dir_fd.add(os.open)
    _wrap_builtin(os, "close", _close_descriptor)
    _override_for_streams("read", _read)
    _override_for_streams("write", lambda descriptor, data: descriptors.streams[descriptor].write(bytes(data)))
    _override_for_streams("fstat", lambda _: os.stat_result((stat.S_IFIFO | 0o600, 0, 0, 1, 0, 0, 0, 0, 0, 0)))
    _override_for_streams("isatty", lambda _: False)
    _override_for_streams("get_blocking", lambda descriptor: descriptor not in descriptors.non_blocking_descriptors)
    _override_for_streams("set_blocking", _set_blocking)
    set_attributes(os, dup=duplicate_descriptor, dup2=_replace_descriptor)
    set_missing_attributes(os, pipe=create_failing_function(UnsupportedFeature.API, "os.pipe"))
    # `selectors` and urllib3 prefer `poll` if it exists.
    vars(select).pop("poll", None)
    set_attributes(select, select=_select)
