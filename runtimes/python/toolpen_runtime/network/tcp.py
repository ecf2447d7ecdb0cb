"""TCP connections and name lookups, on wasi:sockets. The host allows those that a `tcp` grant covers."""

import _socket
import errno
import functools
import ipaddress
import os
from collections.abc import Iterable
from typing import Any

from componentize_py_types import Err
from toolpen_wit.imports import instance_network, ip_name_lookup, network, tcp_create_socket
from toolpen_wit.imports.network import ErrorCode
from toolpen_wit.imports.poll import Pollable
from toolpen_wit.imports.streams import InputStream, OutputStream
from toolpen_wit.imports.tcp import ShutdownType

from ..concurrency import scheduler
from ..concurrency.scheduler import Waiter, WaitKind
from ..system.streams import EVENT_READ, EVENT_WRITE, Stream, drop_resources, read_available

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

EAI_NONAME = -2
_ERROR_NUMBERS = {
    ErrorCode.ACCESS_DENIED: errno.EACCES,
    ErrorCode.INVALID_ARGUMENT: errno.EINVAL,
    ErrorCode.INVALID_STATE: errno.ENOTCONN,
    ErrorCode.TIMEOUT: errno.ETIMEDOUT,
    ErrorCode.NEW_SOCKET_LIMIT: errno.EMFILE,
    ErrorCode.REMOTE_UNREACHABLE: errno.EHOSTUNREACH,
    ErrorCode.CONNECTION_REFUSED: errno.ECONNREFUSED,
    ErrorCode.CONNECTION_RESET: errno.ECONNRESET,
    ErrorCode.CONNECTION_ABORTED: errno.ECONNABORTED,
}

_get_network = functools.cache(instance_network.instance_network)


def _convert_error(error: Err[Any]) -> OSError:
    number = _ERROR_NUMBERS.get(error.value, errno.EIO)
    return OSError(number, os.strerror(number))


def _decode_address(parts: tuple[int, ...]) -> IpAddress:
    return ipaddress.ip_address(b"".join(part.to_bytes(1 if len(parts) == 4 else 2) for part in parts))


def _encode_socket_address(address: IpAddress, port: int) -> network.IpSocketAddress:
    packed = address.packed
    parts: Any = tuple(packed)
    if address.version == 4:
        return network.IpSocketAddress_Ipv4(network.Ipv4SocketAddress(port, parts))
    parts = tuple(int.from_bytes(packed[index : index + 2]) for index in range(0, 16, 2))
    return network.IpSocketAddress_Ipv6(network.Ipv6SocketAddress(port, 0, parts, 0))


def resolve_host(host: str) -> list[IpAddress]:
    try:
        return [ipaddress.ip_address(host)]
    except ValueError:
        pass
    addresses: list[IpAddress] = []
    try:
        with ip_name_lookup.resolve_addresses(_get_network(), host) as lookup, lookup.subscribe() as pollable:
            scheduler.wait(Waiter(WaitKind.IO, pollable.ready, None, lambda: [pollable]))
            while address := lookup.resolve_next_address():
                addresses.append(_decode_address(address.value))
    except Err as error:
        reason = error.value.name.lower().replace("_", " ")
        raise _socket.gaierror(EAI_NONAME, f"cannot resolve {host}: {reason}") from None
    return addresses


class TcpStream(Stream):
    """Starts to connect at once. It becomes writable when the attempt has ended, with `error` set if it failed."""

    _input: InputStream
    _output: OutputStream

    def __init__(self, address: IpAddress, port: int) -> None:
        super().__init__()
        self.is_connected = False
        self.peer_address = (str(address), port)
        self._resources: list[Any] = []
        family = network.IpAddressFamily.IPV4 if address.version == 4 else network.IpAddressFamily.IPV6
        try:
            self._socket = tcp_create_socket.create_tcp_socket(family)
            self._socket.start_connect(_get_network(), _encode_socket_address(address, port))
        except Err as error:
            raise _convert_error(error) from None
        self._pollables = dict.fromkeys((EVENT_READ, EVENT_WRITE), self._socket.subscribe())
        self._resources += [self._socket, self._pollables[EVENT_READ]]

    def _finish_connecting(self) -> bool:
        if not self.is_connected and not self.error:
            try:
                self._input, self._output = self._socket.finish_connect()
            except Err as error:
                self.error = None if error.value is ErrorCode.WOULD_BLOCK else _convert_error(error)
                return False
            self._pollables = {EVENT_READ: self._input.subscribe(), EVENT_WRITE: self._output.subscribe()}
            self._resources += [self._input, self._output, *self._pollables.values()]
            self.is_connected = True
        return self.is_connected

    def receive(self) -> None:
        if self._finish_connecting():
            try:
                data = read_available(self._input)
            except OSError as error:
                self.error = error
                return
            self.is_at_end = data is None
            self.buffer += data or b""

    def is_writable(self) -> bool:
        return self._pollables[EVENT_WRITE].ready() if self._finish_connecting() else self.error is not None

    def write(self, data: bytes) -> int:
        if not self._finish_connecting():
            raise self.error or OSError(errno.ENOTCONN, os.strerror(errno.ENOTCONN))
        try:
            chunk = data[: self._output.check_write()]
            self._output.write(chunk)
        except Err:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
        return len(chunk)

    def list_pollables(self, events: int) -> Iterable[Pollable]:
        return [pollable for event, pollable in self._pollables.items() if events & event]

    def get_local_address(self) -> tuple[str, int]:
        try:
            address = self._socket.local_address().value
        except Err as error:
            raise _convert_error(error) from None
        return str(_decode_address(address.address)), address.port

    def shut_down(self, direction: int) -> None:
        """`direction` is SHUT_RD, SHUT_WR or SHUT_RDWR, whose values are those of ShutdownType."""
        try:
            self._socket.shutdown(ShutdownType(direction))
        except Err as error:
            raise _convert_error(error) from None

    def close(self) -> None:
        # A thread further down the stack may still be waiting on this stream.
        self.is_connected, self.error, self._pollables = False, OSError(errno.EBADF, os.strerror(errno.EBADF)), {}
        drop_resources(self._resources)
