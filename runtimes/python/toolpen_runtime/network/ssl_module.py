"""Is installed as `_ssl`, so that the standard `ssl` module works for clients. The host chooses the ciphers."""

import base64
import os
import weakref
from pathlib import Path
from typing import Any, Self

from toolpen_wit.imports import tls

from ..unsupported import UnsupportedFeature, raise_unsupported
from . import tls_connection
from .tls_connection import MemoryBIO as MemoryBIO
from .tls_connection import SSLCertVerificationError as SSLCertVerificationError
from .tls_connection import SSLEOFError as SSLEOFError
from .tls_connection import SSLError as SSLError
from .tls_connection import SSLSyscallError as SSLSyscallError
from .tls_connection import SSLWantReadError as SSLWantReadError
from .tls_connection import SSLWantWriteError as SSLWantWriteError
from .tls_connection import SSLZeroReturnError as SSLZeroReturnError
from .tls_connection import TlsConnection

OPENSSL_VERSION = "rustls, in toolpen"
# Libraries compare these to select an API.
OPENSSL_VERSION_INFO = _OPENSSL_API_VERSION = (3, 0, 0, 0, 0)
OPENSSL_VERSION_NUMBER = 0x30000000
_DEFAULT_CIPHERS = "DEFAULT"

HAS_SNI = HAS_ECDH = HAS_ALPN = HAS_TLSv1_2 = HAS_TLSv1_3 = True
HAS_NPN = HAS_SSLv2 = HAS_SSLv3 = HAS_TLSv1 = HAS_TLSv1_1 = HAS_PSK = HAS_PHA = False
CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = range(3)
PROTOCOL_TLS, PROTOCOL_TLSv1, PROTOCOL_TLSv1_1, PROTOCOL_TLSv1_2 = range(2, 6)
PROTOCOL_TLS_CLIENT, PROTOCOL_TLS_SERVER = 16, 17
PROTO_MINIMUM_SUPPORTED, PROTO_MAXIMUM_SUPPORTED = -2, -1
PROTO_SSLv3, PROTO_TLSv1, PROTO_TLSv1_1, PROTO_TLSv1_2, PROTO_TLSv1_3 = range(0x300, 0x305)
SSL_ERROR_SSL, SSL_ERROR_WANT_READ, SSL_ERROR_WANT_WRITE, SSL_ERROR_WANT_X509_LOOKUP = range(1, 5)
SSL_ERROR_SYSCALL, SSL_ERROR_ZERO_RETURN, SSL_ERROR_WANT_CONNECT, SSL_ERROR_EOF = range(5, 9)
ALERT_DESCRIPTION_HANDSHAKE_FAILURE, ALERT_DESCRIPTION_INTERNAL_ERROR = 40, 80
VERIFY_DEFAULT, VERIFY_X509_STRICT, VERIFY_X509_TRUSTED_FIRST, VERIFY_X509_PARTIAL_CHAIN = 0, 0x20, 0x8000, 0x80000
OP_NO_SSLv2, OP_LEGACY_SERVER_CONNECT, OP_IGNORE_UNEXPECTED_EOF, OP_ALL = 0, 0x4, 0x80, 0x80000050
OP_NO_TICKET, OP_NO_COMPRESSION, OP_NO_RENEGOTIATION = 0x4000, 0x20000, 0x40000000
OP_NO_SSLv3, OP_NO_TLSv1, OP_NO_TLSv1_2, OP_NO_TLSv1_1, OP_NO_TLSv1_3 = (1 << bit for bit in range(25, 30))
HOSTFLAG_NEVER_CHECK_SUBJECT = 0x20

_PURPOSES = {
    "1.3.6.1.5.5.7.3.1": (129, "serverAuth", "TLS Web Server Authentication"),
    "1.3.6.1.5.5.7.3.2": (130, "clientAuth", "TLS Web Client Authentication"),
}

RAND_bytes = os.urandom


def RAND_status() -> bool:
    return True


def RAND_add(data: object, entropy: float) -> None:
    """The host's generator needs no seed."""


def txt2obj(oid: str, name: bool = False) -> tuple[int, str, str, str]:
    if oid not in _PURPOSES:
        raise ValueError(f"unknown object '{oid}'")
    return (*_PURPOSES[oid], oid)


def nid2obj(nid: int) -> None:
    raise_unsupported(UnsupportedFeature.API, "ssl.Purpose.fromnid")


def get_default_verify_paths() -> tuple[str, str, str, str]:
    """The default roots are the host's, and are in no file."""
    return "SSL_CERT_FILE", "", "SSL_CERT_DIR", ""


class SSLSession:
    """Sessions are never resumed."""


def _define_setting(name: str) -> property:
    """`ssl.SSLContext` calls the descriptors of its base class."""
    return property(lambda self: self._settings[name], lambda self, value: self._settings.update({name: value}))


class _SSLContext:
    _settings: dict[str, Any]
    _trusted_certificates: list[Path | str]
    """A path is read only for a connection. HTTP libraries load a large file that they never use."""

    def __new__(cls, protocol: int) -> Self:
        self = super().__new__(cls)
        is_client = protocol == PROTOCOL_TLS_CLIENT
        self._trusted_certificates = []
        self._settings = {
            "protocol": protocol,
            "check_hostname": is_client,
            "verify_mode": CERT_REQUIRED if is_client else CERT_NONE,
            "verify_flags": VERIFY_X509_TRUSTED_FIRST,
            "options": OP_ALL | OP_NO_SSLv3 | OP_NO_COMPRESSION,
            "minimum_version": PROTO_TLSv1_2,
            "maximum_version": PROTO_MAXIMUM_SUPPORTED,
            "alpn_protocols": [],
            "client_identity": None,
            "_msg_callback": None,
        }
        return self

    protocol = _define_setting("protocol")
    verify_mode = _define_setting("verify_mode")
    verify_flags = _define_setting("verify_flags")
    options = _define_setting("options")
    minimum_version = _define_setting("minimum_version")
    maximum_version = _define_setting("maximum_version")
    _msg_callback = _define_setting("_msg_callback")
    _host_flags = HOSTFLAG_NEVER_CHECK_SUBJECT
    post_handshake_auth = False

    @property
    def check_hostname(self) -> bool:
        return bool(self._settings["check_hostname"])

    @check_hostname.setter
    def check_hostname(self, value: bool) -> None:
        self._settings["check_hostname"] = value
        if value and self._settings["verify_mode"] == CERT_NONE:
            self._settings["verify_mode"] = CERT_REQUIRED

    def set_ciphers(self, ciphers: str) -> None:
        pass

    def set_default_verify_paths(self) -> None:
        """A context without certificates of its own uses the host's roots."""

    def load_verify_locations(self, cafile: Any = None, capath: Any = None, cadata: str | bytes | None = None) -> None:
        if cafile is not None:
            path = Path(os.fsdecode(cafile))
            path.stat()
            self._trusted_certificates.append(path.absolute())
        if capath is not None:
            self._trusted_certificates += Path(os.fsdecode(capath)).absolute().glob("*.[0-9]")
        if isinstance(cadata, str):
            self._trusted_certificates.append(cadata)
        elif cadata is not None:
            pem = f"-----BEGIN CERTIFICATE-----\n{base64.encodebytes(cadata).decode()}-----END CERTIFICATE-----"
            self._trusted_certificates.append(pem)

    def load_cert_chain(self, certfile: Any, keyfile: Any = None, password: object = None) -> None:
        chain, key = (Path(os.fsdecode(path)).read_text() for path in (certfile, keyfile or certfile))
        if "ENCRYPTED" in key:
            raise_unsupported(UnsupportedFeature.API, "an encrypted private key in ssl.SSLContext.load_cert_chain")
        self._settings["client_identity"] = (chain, key)

    def _set_alpn_protocols(self, encoded: bytes) -> None:
        self._settings["alpn_protocols"] = []
        while encoded:
            self._settings["alpn_protocols"].append(encoded[1 : 1 + encoded[0]].decode())
            encoded = encoded[1 + encoded[0] :]

    def _wrap_socket(self, sock: Any, server_side: bool, server_hostname: str | None = None, **_: object) -> Any:
        options = self._build_options(server_side, server_hostname or sock.getpeername()[0])
        socket: Any = weakref.proxy(sock)
        return TlsConnection(self, options, *tls_connection.create_socket_transport(socket))

    def _wrap_bio(
        self, incoming: MemoryBIO, outgoing: MemoryBIO, server_side: bool, server_hostname: str | None, **_: object
    ) -> TlsConnection:
        if self.check_hostname and not server_hostname:
            raise ValueError("check_hostname requires server_hostname")
        # An IP address is not sent in the handshake.
        options = self._build_options(server_side, server_hostname or "0.0.0.0")
        return TlsConnection(self, options, *tls_connection.create_memory_transport(incoming, outgoing))

    def _build_options(self, server_side: bool, server_name: str) -> tls.Options:
        if server_side:
            raise_unsupported(UnsupportedFeature.LISTENING_SOCKET, "the server side of TLS")
        certificates = [x.read_text() if isinstance(x, Path) else x for x in self._trusted_certificates]
        return tls.Options(
            server_name,
            self._settings["alpn_protocols"],
            "\n".join(certificates) or None,
            self._settings["client_identity"],
            verifies_certificate=self._settings["verify_mode"] != CERT_NONE,
            verifies_hostname=self.check_hostname,
        )
