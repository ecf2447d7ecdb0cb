"""The connection object of `_ssl`, on the host's `tls` interface."""

import contextlib
import errno
from collections.abc import Callable, Iterator
from typing import Any

from componentize_py_types import Err
from toolpen_wit.imports import tls

from ..system.streams import READ_SIZE
from .sockets import Socket

SSL_ERROR_SSL, SSL_ERROR_WANT_READ, SSL_ERROR_WANT_WRITE, SSL_ERROR_EOF = 1, 2, 3, 8


class SSLError(OSError):
    library = "SSL"
    reason: str | None = None

    def __str__(self) -> str:
        return self.strerror if isinstance(self.strerror, str) else super().__str__()


class SSLCertVerificationError(SSLError, ValueError):
    reason = "CERTIFICATE_VERIFY_FAILED"
    verify_code = 1
    verify_message = ""


class SSLZeroReturnError(SSLError): ...


class SSLWantReadError(SSLError): ...


class SSLWantWriteError(SSLError): ...


class SSLSyscallError(SSLError): ...


class SSLEOFError(SSLError):
    reason = "UNEXPECTED_EOF_WHILE_READING"


def create_verification_error(message: str) -> SSLCertVerificationError:
    error = SSLCertVerificationError(SSL_ERROR_SSL, f"[SSL: CERTIFICATE_VERIFY_FAILED] {message}")
    error.verify_message = message
    return error


@contextlib.contextmanager
def _convert_host_errors() -> Iterator[None]:
    try:
        yield
    except Err as error:
        code, message = error.value.code, error.value.message
        is_verification_error = any(word in code for word in ("CERT", "VERIFY", "ISSUER"))
        raise (
            create_verification_error(message) if is_verification_error else SSLError(SSL_ERROR_SSL, message)
        ) from None


class MemoryBIO:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._is_closed = False

    pending = property(lambda self: len(self._buffer))
    eof = property(lambda self: self._is_closed and not self._buffer)

    def read(self, size: int = -1) -> bytes:
        data = bytes(self._buffer if size < 0 else self._buffer[:size])
        del self._buffer[: len(data)]
        return data

    def write(self, data: Any) -> int:
        self._buffer += data
        return memoryview(data).nbytes

    def write_eof(self) -> None:
        self._is_closed = True


class TlsConnection:
    """`receive` and `send` move ciphertext, and raise BlockingIOError where the transport does not block."""

    server_side = session_reused = False
    session = None

    def __init__(
        self, context: object, options: tls.Options, receive: Callable[[], bytes], send: Callable[[bytes], int]
    ) -> None:
        self.context = context
        self.server_hostname = options.server_name
        self._verifies_certificate = options.verifies_certificate
        self._receive = receive
        self._send = send
        self._plaintext = bytearray()
        self._ciphertext = bytearray()
        with _convert_host_errors():
            self._session = tls.Session.create(options)

    def _flush(self) -> None:
        self._ciphertext += self._session.take_ciphertext()
        try:
            while self._ciphertext:
                del self._ciphertext[: self._send(bytes(self._ciphertext[:READ_SIZE]))]
        except BlockingIOError:
            raise SSLWantWriteError(SSL_ERROR_WANT_WRITE, "The operation did not complete (write)") from None

    def _decrypt_input(self) -> None:
        self._flush()
        try:
            ciphertext = self._receive()
        except BlockingIOError:
            raise SSLWantReadError(SSL_ERROR_WANT_READ, "The operation did not complete (read)") from None
        if not ciphertext:
            raise SSLEOFError(
                SSL_ERROR_EOF, "[SSL: UNEXPECTED_EOF_WHILE_READING] EOF occurred in violation of protocol"
            )
        with _convert_host_errors():
            self._plaintext += self._session.decrypt(ciphertext)

    def do_handshake(self) -> None:
        while self._session.get_state().is_handshaking:
            self._decrypt_input()
        self._flush()

    def read(self, size: int, buffer: Any = None) -> bytes | int:
        while size and not self._plaintext and not self._session.get_state().is_peer_closed:
            self._decrypt_input()
        view = None if buffer is None else memoryview(buffer).cast("B")
        data = bytes(self._plaintext[: size if view is None else min(size, len(view))])
        del self._plaintext[: len(data)]
        if view is None:
            return data
        view[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        # After SSLWantWriteError the caller repeats the call, whose data is already encrypted.
        if not self._ciphertext:
            with _convert_host_errors():
                self._session.encrypt(bytes(data))
        self._flush()
        return memoryview(data).nbytes

    def shutdown(self) -> None:
        self._session.close()
        self._flush()

    def pending(self) -> int:
        return len(self._plaintext)

    def version(self) -> str | None:
        return self._session.get_state().protocol_version

    def cipher(self) -> tuple[str, str | None, int] | None:
        name = self._session.get_state().cipher_suite
        return None if name is None else (name, self.version(), 128 if "128" in name else 256)

    def selected_alpn_protocol(self) -> str | None:
        return self._session.get_state().alpn_protocol

    def compression(self) -> None:
        return None

    def get_channel_binding(self, cb_type: str = "tls-unique") -> bytes:
        raise ValueError(f"'{cb_type}' channel binding type not implemented")

    def getpeercert(self, binary_form: bool = False) -> bytes | dict[str, object] | None:
        certificate = next(iter(self._session.get_peer_certificates()), None)
        if certificate is None or binary_form:
            return certificate
        return _describe_certificate(certificate) if self._verifies_certificate else {}


def create_socket_transport(socket: Socket) -> tuple[Callable[[], bytes], Callable[[bytes], int]]:
    return lambda: Socket.recv(socket, READ_SIZE), lambda data: Socket.send(socket, data)


def create_memory_transport(incoming: MemoryBIO, outgoing: MemoryBIO) -> tuple[Callable[[], bytes], Any]:
    def receive() -> bytes:
        if not incoming.pending and not incoming.eof:
            raise BlockingIOError(errno.EAGAIN, "no input")
        return incoming.read()

    return receive, outgoing.write


def _describe_certificate(der: bytes) -> dict[str, object]:
    from cryptography import x509

    certificate = x509.load_der_x509_certificate(der)
    description: dict[str, object] = {"version": certificate.version.value + 1}
    description["serialNumber"] = certificate.serial_number.to_bytes(21).lstrip(b"\0").hex().upper()
    for key, name in (("subject", certificate.subject), ("issuer", certificate.issuer)):
        description[key] = tuple(tuple((part.oid._name, part.value) for part in parts) for parts in name.rdns)
    for key, moment in (("notBefore", certificate.not_valid_before_utc), ("notAfter", certificate.not_valid_after_utc)):
        description[key] = f"{moment:%b} {moment.day:2} {moment:%H:%M:%S %Y} GMT"
    with contextlib.suppress(x509.ExtensionNotFound):
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        kinds: dict[type, str] = {x509.DNSName: "DNS", x509.IPAddress: "IP Address"}
        description["subjectAltName"] = tuple((kinds[type(x)], str(x.value)) for x in names if type(x) in kinds)
    return description
