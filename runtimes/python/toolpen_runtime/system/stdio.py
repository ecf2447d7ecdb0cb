"""The standard streams, and file objects for any descriptor in `descriptors`."""

import errno
import functools
import io
import sys
from collections.abc import Callable, Iterable
from typing import Any

from componentize_py_types import Err
from toolpen_wit.imports import stderr, stdin, stdout
from toolpen_wit.imports.poll import Pollable
from toolpen_wit.imports.streams import InputStream, OutputStream

from ..patching import set_attributes
from . import descriptors
from .streams import EVENT_READ, READ_SIZE, Stream, read_available


def _keep_until_exit(*resources: Any) -> None:
    """Keeps `atexit` from dropping `resources`, which are needed after it has run."""
    for resource in resources:
        resource.finalizer.atexit = False


class StandardInput(Stream):
    @functools.cached_property
    def _resources(self) -> tuple[InputStream, Pollable]:
        stream = stdin.get_stdin()
        pollable = stream.subscribe()
        _keep_until_exit(stream, pollable)
        return stream, pollable

    def receive(self) -> None:
        data = read_available(self._resources[0])
        if data is None:
            self.is_at_end = True
        else:
            self.buffer += data

    def list_pollables(self, events: int) -> Iterable[Pollable]:
        return [self._resources[1]]


class StandardOutput(Stream):
    def __init__(self, get_stream: Callable[[], OutputStream]) -> None:
        super().__init__()
        self._get_stream = get_stream

    @functools.cached_property
    def _stream(self) -> OutputStream:
        stream = self._get_stream()
        _keep_until_exit(stream)
        return stream

    def receive(self) -> None:
        """Never becomes readable, which asyncio would take for a closed pipe."""

    def write(self, data: bytes) -> int:
        """Blocks until the host has accepted all of `data`."""
        offset = 0
        try:
            while offset < len(data):
                if capacity := self._stream.check_write():
                    self._stream.write(data[offset : offset + capacity])
                    offset += capacity
                else:
                    with self._stream.subscribe() as pollable:
                        pollable.block()
        except Err:
            raise BrokenPipeError(errno.EPIPE, "Broken pipe") from None
        return len(data)


class DescriptorFile(io.BufferedIOBase):
    """Has no buffer of its own, and `read1` stops after a line, so a TextIOWrapper holds no unread line either."""

    def __init__(self, descriptor: int, mode: str, name: str | int, closes_descriptor: bool) -> None:
        self._descriptor = descriptor
        self._closes_descriptor = closes_descriptor
        self.mode = mode
        self.name = name
        self.raw = self

    def fileno(self) -> int:
        return self._descriptor

    def readable(self) -> bool:
        return "r" in self.mode or "+" in self.mode

    def writable(self) -> bool:
        return "r" not in self.mode or "+" in self.mode

    def read1(self, size: int = -1) -> bytes:
        stream = descriptors.get_stream(self._descriptor)
        stream.wait(EVENT_READ, None)
        size = READ_SIZE if size < 0 else size
        return stream.read(stream.buffer.find(b"\n", 0, size) + 1 or size)

    def read(self, size: int | None = -1) -> bytes:
        return self._read_until(size, stops_at_newline=False)

    def readline(self, size: int | None = -1) -> bytes:
        return self._read_until(size, stops_at_newline=True)

    def _read_until(self, size: int | None, stops_at_newline: bool) -> bytes:
        size = sys.maxsize if size is None or size < 0 else size
        data = bytearray()
        while len(data) < size and (chunk := self.read1(size - len(data))):
            data += chunk
            if stops_at_newline and chunk.endswith(b"\n"):
                break
        return bytes(data)

    def write(self, data: Any) -> int:
        return descriptors.get_stream(self._descriptor).write(bytes(data))

    def close(self) -> None:
        if not self.closed and self._closes_descriptor:
            descriptors.close_descriptor(self._descriptor)
        super().close()


def find_descriptor_file(function: object) -> DescriptorFile | None:
    """Returns the DescriptorFile of which `function` is a method, directly or through a TextIOWrapper."""
    file = getattr(function, "__self__", None)
    file = file.buffer if isinstance(file, io.TextIOWrapper) else file
    return file if isinstance(file, DescriptorFile) else None


def find_blocking_input(function: object) -> tuple[Stream, Callable[[], bool]] | None:
    """If `function` reads from a descriptor, returns its stream, and a test of whether the call can return."""
    file, name = find_descriptor_file(function), getattr(function, "__name__", None)
    if file is None or name not in ("readline", "read1"):
        return None
    stream = descriptors.get_stream(file.fileno())
    return stream, stream.has_line if name == "readline" else stream.is_readable


def connect_standard_streams() -> None:
    descriptors.streams.update(
        {0: StandardInput(), 1: StandardOutput(stdout.get_stdout), 2: StandardOutput(stderr.get_stderr)}
    )


def install_standard_files() -> None:
    connect_standard_streams()
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        mode = "r" if name == "stdin" else "w"
        buffer: Any = DescriptorFile(descriptor, f"{mode}b", f"<{name}>", closes_descriptor=False)
        errors = "backslashreplace" if name == "stderr" else "strict"
        file = io.TextIOWrapper(buffer, "utf-8", errors, newline="\n", line_buffering=name == "stderr")
        set_attributes(file, mode=mode)
        set_attributes(sys, **{name: file, f"__{name}__": file})
