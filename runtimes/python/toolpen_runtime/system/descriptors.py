"""Descriptors for the standard streams, the null device and sockets.

libc cannot poll its descriptors together with the host's other resources, and has no `dup`, so these are kept here.
"""

import errno
import itertools
import os
from collections.abc import Iterable

from toolpen_wit.imports.poll import Pollable

from .streams import EVENT_READ, EVENT_WRITE, Stream

FIRST_DESCRIPTOR = 100_000
"""Above any descriptor of libc."""

streams: dict[int, Stream] = {}
non_blocking_descriptors: set[int] = set()
_descriptor_numbers = itertools.count(FIRST_DESCRIPTOR)


def add_stream(stream: Stream) -> int:
    descriptor = next(_descriptor_numbers)
    streams[descriptor] = stream
    return descriptor


def get_stream(descriptor: int) -> Stream:
    if descriptor not in streams:
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    return streams[descriptor]


def close_descriptor(descriptor: int) -> None:
    stream = get_stream(descriptor)
    del streams[descriptor]
    non_blocking_descriptors.discard(descriptor)
    if stream not in streams.values():
        stream.close()


def get_ready_events(descriptor: int, events: int) -> int:
    """Returns the subset of `events` that would not block. A regular file never blocks."""
    if (stream := streams.get(descriptor)) is None:
        return events
    is_readable = events & EVENT_READ and stream.is_readable()
    is_writable = events & EVENT_WRITE and stream.is_writable()
    return (EVENT_READ if is_readable else 0) | (EVENT_WRITE if is_writable else 0)


def list_pollables(descriptor: int, events: int) -> Iterable[Pollable]:
    return streams[descriptor].list_pollables(events) if descriptor in streams else ()
