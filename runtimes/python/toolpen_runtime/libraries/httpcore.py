"""Connects httpcore and httpcore2, which httpx and httpx2 use, to HttpStream."""

import asyncio
import contextlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any, Self

from ..concurrency.event_loop import get_running_loop
from ..network.http_stream import HttpStream
from ..patching import set_attributes


class _NetworkStream:
    def __init__(self, httpcore: ModuleType, host: str, port: int) -> None:
        self.httpcore = httpcore
        self.stream = HttpStream("http", host, port, lambda error: httpcore.ConnectError(str(error)))

    @contextlib.contextmanager
    def convert_read_errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            raise self.httpcore.ReadTimeout(str(error)) from error
        except OSError as error:
            raise self.httpcore.ReadError(str(error)) from error

    def get_extra_info(self, name: str) -> bool | None:
        return self.stream.is_readable() if name == "is_readable" else None


class _SyncNetworkStream(_NetworkStream):
    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with self.convert_read_errors():
            return self.stream.read(max_bytes, timeout)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self.stream.write(buffer)

    def start_tls(self, *args: object, **kwargs: object) -> Self:
        self.stream.scheme = "https"
        return self

    def close(self) -> None:
        self.stream.close()


class _AsyncNetworkStream(_NetworkStream):
    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with self.convert_read_errors():
            if not self.stream.buffer:
                async with asyncio.timeout(timeout):
                    await get_running_loop().wait_for_stream(self.stream, self.stream.is_readable)
            return self.stream.read(max_bytes)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self.stream.write(buffer)

    async def start_tls(self, *args: object, **kwargs: object) -> Self:
        self.stream.scheme = "https"
        return self

    async def aclose(self) -> None:
        self.stream.close()


def adapt_httpcore(module: ModuleType) -> None:
    def connect(backend: object, host: str, port: int, *args: object, **kwargs: object) -> Any:
        return _SyncNetworkStream(module, host, port)

    async def connect_asynchronously(backend: object, host: str, port: int, *args: object, **kwargs: object) -> Any:
        return _AsyncNetworkStream(module, host, port)

    set_attributes(module.SyncBackend, connect_tcp=connect)
    set_attributes(module.AnyIOBackend, connect_tcp=connect_asynchronously)
