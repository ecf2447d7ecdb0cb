"""Replaces the socket type and the name lookups of `_socket`."""

import _socket
import errno
import ipaddress
import os
from typing import Any

from ..patching import set_attributes, set_missing_attributes
from ..system import descriptors
from ..system.streams import EVENT_WRITE, Stream
from ..unsupported import UnsupportedFeature, create_failing_function, raise_unsupported
from .tcp import EAI_NONAME, TcpStream, resolve_host

MSG_PEEK = 2
SO_TYPE, SO_ERROR = 3, 4
AI_NUMERICHOST = 4
_SERVICE_PORTS = {"http": 80, "https": 443}

# The values are Linux's. They only identify options in this module.
_CONSTANTS = {
    **{"SHUT_RD": 0, "SHUT_WR": 1, "SHUT_RDWR": 2, "MSG_PEEK": MSG_PEEK, "SO_TYPE": SO_TYPE, "SO_ERROR": SO_ERROR},
    **{"SO_REUSEADDR": 2, "SO_SNDBUF": 7, "SO_RCVBUF": 8, "SO_KEEPALIVE": 9, "SO_LINGER": 13, "SOL_TCP": 6},
    **{"TCP_NODELAY": 1, "TCP_KEEPIDLE": 4, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 6},
    **{"AI_PASSIVE": 1, "AI_CANONNAME": 2, "AI_NUMERICHOST": AI_NUMERICHOST, "AI_ADDRCONFIG": 32},
    **{"EAI_NONAME": EAI_NONAME, "EAI_AGAIN": -3},
}


class UnconnectedStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self.error = OSError(errno.ENOTCONN, os.strerror(errno.ENOTCONN))

    def write(self, data: bytes) -> int:
        raise OSError(errno.ENOTCONN, os.strerror(errno.ENOTCONN))


class Socket:
    """A TCP client socket. Options are stored, but have no effect."""

    __slots__ = ("_descriptor", "_family", "_options", "_timeout", "_type")

    def __init__(self, family: int = -1, type: int = -1, proto: int = -1, fileno: int | None = None) -> None:
        self._descriptor = -1
        self._family = _socket.AF_INET if family == -1 else int(family)
        self._type = _socket.SOCK_STREAM if type == -1 else int(type)
        self._timeout = _socket.getdefaulttimeout()
        self._options: dict[tuple[int, int], Any] = {}
        if fileno is not None:
            descriptors.get_stream(fileno)
        elif self._type != _socket.SOCK_STREAM or self._family not in (_socket.AF_INET, _socket.AF_INET6):
            raise_unsupported(UnsupportedFeature.API, "a socket other than TCP")
        self._descriptor = descriptors.add_stream(UnconnectedStream()) if fileno is None else fileno

    family = property(lambda self: self._family)
    type = property(lambda self: self._type)
    proto = property(lambda self: _socket.IPPROTO_TCP)
    timeout = property(lambda self: self._timeout)

    listen = _accept = create_failing_function(UnsupportedFeature.LISTENING_SOCKET, "socket.listen")
    sendto = recvfrom = create_failing_function(UnsupportedFeature.API, "UDP")

    def bind(self, address: tuple[Any, ...]) -> None:
        # Libraries bind to port 0 on import to detect IPv6, which is not worth a report.
        if address[1] == 0:
            raise OSError(errno.EADDRNOTAVAIL, "a sandboxed server cannot bind a socket")
        raise_unsupported(UnsupportedFeature.LISTENING_SOCKET, f"{address[0]}:{address[1]}")

    def connect(self, address: tuple[Any, ...]) -> None:
        descriptors.get_stream(self._descriptor)
        *_, (host, port, *_) = get_address_info(address[0], address[1], self._family)[0]
        stream = TcpStream(ipaddress.ip_address(host), port)
        descriptors.streams[self._descriptor] = stream
        if self._timeout == 0:
            raise BlockingIOError(errno.EINPROGRESS, os.strerror(errno.EINPROGRESS))
        stream.wait(EVENT_WRITE, self._timeout)
        if stream.error:
            raise stream.error

    def connect_ex(self, address: tuple[Any, ...]) -> int:
        try:
            Socket.connect(self, address)
        except _socket.gaierror:
            raise
        except OSError as error:
            return error.errno or errno.EAGAIN
        return 0

    def recv(self, size: int, flags: int = 0) -> bytes:
        return descriptors.get_stream(self._descriptor).read(size, self._timeout, consumes=not flags & MSG_PEEK)

    def recv_into(self, buffer: Any, size: int = 0, flags: int = 0) -> int:
        view = memoryview(buffer).cast("B")
        data = Socket.recv(self, size or len(view), flags)
        view[: len(data)] = data
        return len(data)

    def send(self, data: Any, flags: int = 0) -> int:
        stream = descriptors.get_stream(self._descriptor)
        stream.wait(EVENT_WRITE, self._timeout)
        return stream.write(bytes(memoryview(data).cast("B")[: 1 << 20]))

    def sendall(self, data: Any, flags: int = 0) -> None:
        view = memoryview(data).cast("B")
        while view:
            view = view[Socket.send(self, view) :]

    def shutdown(self, direction: int) -> None:
        if isinstance(stream := descriptors.get_stream(self._descriptor), TcpStream):
            stream.shut_down(direction)

    def getsockopt(self, level: int, option: int, size: int = 0) -> Any:
        stream = descriptors.get_stream(self._descriptor)
        if (level, option) == (_socket.SOL_SOCKET, SO_TYPE):
            return self._type
        if (level, option) == (_socket.SOL_SOCKET, SO_ERROR):
            return getattr(stream.error, "errno", 0) if isinstance(stream, TcpStream) else 0
        return self._options.get((level, option), 0)

    def setsockopt(self, level: int, option: int, value: Any) -> None:
        self._options[level, option] = value

    def getpeername(self) -> tuple[Any, ...]:
        stream = descriptors.get_stream(self._descriptor)
        if not isinstance(stream, TcpStream):
            raise OSError(errno.ENOTCONN, os.strerror(errno.ENOTCONN))
        return stream.peer_address

    def getsockname(self) -> tuple[Any, ...]:
        stream = descriptors.get_stream(self._descriptor)
        return stream.get_local_address() if isinstance(stream, TcpStream) else ("0.0.0.0", 0)

    def settimeout(self, timeout: float | None) -> None:
        if timeout is not None and timeout < 0:
            raise ValueError("Timeout value out of range")
        self._timeout = None if timeout is None else float(timeout)

    def gettimeout(self) -> float | None:
        return self._timeout

    def setblocking(self, is_blocking: bool) -> None:
        self._timeout = None if is_blocking else 0.0

    def getblocking(self) -> bool:
        return self._timeout != 0

    def fileno(self) -> int:
        return self._descriptor

    def detach(self) -> int:
        descriptor, self._descriptor = getattr(self, "_descriptor", -1), -1
        return descriptor

    def close(self) -> None:
        if (descriptor := Socket.detach(self)) in descriptors.streams:
            descriptors.close_descriptor(descriptor)

    __del__ = close


def get_address_info(
    host: str | bytes | None,
    port: int | str | bytes | None,
    family: int = 0,
    type: int = 0,
    proto: int = 0,
    flags: int = 0,
) -> list[tuple[int, int, int, str, tuple[Any, ...]]]:
    name = os.fsdecode(host or "127.0.0.1")
    service = os.fsdecode(port) if isinstance(port, bytes) else port or 0
    port_number = _SERVICE_PORTS.get(str(service)) or int(service)
    is_numeric = ":" in name or name.replace(".", "").isdigit()
    results: list[tuple[int, int, int, str, tuple[Any, ...]]] = []
    for address in resolve_host(name) if is_numeric or not flags & AI_NUMERICHOST else ():
        address_family = _socket.AF_INET if address.version == 4 else _socket.AF_INET6
        socket_address = (str(address), port_number, *(() if address.version == 4 else (0, 0)))
        if family in (0, address_family):
            results.append((address_family, type or _socket.SOCK_STREAM, _socket.IPPROTO_TCP, "", socket_address))
    if not results:
        raise _socket.gaierror(EAI_NONAME, f"cannot resolve {name}: no address")
    return results


def _get_host_entry(host: str) -> tuple[str, list[str], list[str]]:
    return host, [], [address[0] for *_, address in get_address_info(host, 0, _socket.AF_INET)]


def _refuse_reverse_lookup(address: object) -> None:
    raise _socket.herror(1, "the sandbox has no reverse lookups")


def install_sockets() -> None:
    set_attributes(_socket, **_CONSTANTS)
    set_missing_attributes(_socket, AI_NUMERICSERV=1024, AI_V4MAPPED=8, NI_NUMERICHOST=1, NI_NUMERICSERV=2, AF_UNIX=3)
    set_attributes(
        _socket,
        socket=Socket,
        SocketType=Socket,
        dup=lambda descriptor: os.dup(descriptor),
        close=lambda descriptor: os.close(descriptor),
        socketpair=create_failing_function(UnsupportedFeature.API, "socket.socketpair"),
        getaddrinfo=get_address_info,
        gethostbyname=lambda host: _get_host_entry(host)[2][0],
        gethostbyname_ex=_get_host_entry,
        gethostbyaddr=_refuse_reverse_lookup,
    )
