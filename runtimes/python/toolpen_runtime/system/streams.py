"""Non-blocking byte streams, which descriptors refer to."""

import errno
from collections.abc import Iterable
from typing import Any

from componentize_py_types import Err
from toolpen_wit.imports.poll import Pollable
from toolpen_wit.imports.streams import InputStream, StreamError_LastOperationFailed

from ..concurrency import scheduler
from ..concurrency.scheduler import Waiter, WaitKind

# The values in `selectors`, which must not be imported before `select` is patched.
EVENT_READ = 1
EVENT_WRITE = 2
READ_SIZE = 1 << 18


class Stream:
    """By itself it is the null device."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.is_at_end = False
        self.error: Exception | None = None
        """Raised by `read` after the buffered input."""

    def receive(self) -> None:
        """Moves available input to `buffer`, or sets `is_at_end` or `error`."""
        self.is_at_end = True

    def write(self, data: bytes) -> int:
        """Returns the number of bytes accepted, which is 0 if the stream is not writable."""
        return len(data)

    def is_writable(self) -> bool:
        return True

    def list_pollables(self, events: int) -> Iterable[Pollable]:
        return ()

    def close(self) -> None:
        pass

    def is_readable(self) -> bool:
        if not (self.buffer or self.is_at_end or self.error):
            self.receive()
        return bool(self.buffer or self.is_at_end or self.error)

    def has_line(self) -> bool:
        while b"\n" not in self.buffer and not (self.is_at_end or self.error):
            size = len(self.buffer)
            self.receive()
            if len(self.buffer) == size:
                return bool(self.is_at_end or self.error)
        return True

    def wait(self, event: int, timeout: float | None) -> None:
        """Raises BlockingIOError if `timeout` is 0 and the stream is not ready, and TimeoutError if it expires."""
        is_ready = self.is_readable if event == EVENT_READ else self.is_writable
        if is_ready():
            return
        if timeout == 0:
            raise BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")
        scheduler.wait(Waiter(WaitKind.IO, is_ready, timeout, lambda: self.list_pollables(event)))
        if not is_ready():
            raise TimeoutError("timed out")

    def read(self, size: int, timeout: float | None = None, *, consumes: bool = True) -> bytes:
        self.wait(EVENT_READ, timeout)
        if self.error and not self.buffer:
            raise self.error
        data = bytes(self.buffer[:size])
        if consumes:
            del self.buffer[:size]
        return data


def read_available(stream: InputStream) -> bytes | None:
    """Returns the bytes that are available without blocking, or None at the end."""
    try:
        return stream.read(READ_SIZE)
    except Err as error:
        if isinstance(error.value, StreamError_LastOperationFailed):
            raise ConnectionResetError(errno.ECONNRESET, error.value.value.to_debug_string()) from None
        return None


def drop_resources(resources: list[Any]) -> None:
    """Drops and removes `resources`, the last first. The host traps if a parent is dropped before its child."""
    while resources:
        resource = resources.pop()
        if resource.finalizer.alive:
            resource.__exit__(None, None, None)
