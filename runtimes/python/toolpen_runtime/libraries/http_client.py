"""Connects `http.client` and the libraries on top of it to HttpStream."""

import urllib.error
import warnings
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from ..network.http_stream import HttpStream, create_http_socket
from ..network.tls_connection import SSLError
from ..patching import set_attributes, wrap_function


def _create_connect_method(scheme: str, wrap_error: Callable[[Any, OSError], Exception] | None = None) -> Any:
    def connect(self: Any) -> None:
        host, port = (self._tunnel_host, self._tunnel_port) if self._tunnel_host else (self.host, self.port)
        description = f"{type(self).__name__}(host={host!r}, port={port})"
        stream = HttpStream(scheme, host, port, partial(wrap_error, description) if wrap_error else None)
        self.sock = create_http_socket(stream, self.timeout)
        # The host always verifies the certificate.
        self.is_verified = scheme == "https"

    return connect


def adapt_http_client(module: ModuleType) -> None:
    set_attributes(module.HTTPConnection, connect=_create_connect_method("http"))
    set_attributes(module.HTTPSConnection, connect=_create_connect_method("https"))


def adapt_urllib_request(module: ModuleType) -> None:
    def open_request(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except (urllib.error.URLError, TimeoutError):
            raise
        except OSError as error:
            raise urllib.error.URLError(error) from error

    wrap_function(module.AbstractHTTPHandler, "do_open", open_request)


def adapt_urllib3(module: ModuleType) -> None:
    from urllib3.exceptions import NewConnectionError

    def wrap_error(connection: Any, error: OSError) -> Exception:
        if isinstance(error, SSLError):
            return error
        return NewConnectionError(connection, f"Failed to establish a new connection: {error}")

    set_attributes(module.HTTPConnection, connect=_create_connect_method("http", wrap_error))
    set_attributes(module.HTTPSConnection, connect=_create_connect_method("https", wrap_error))


def silence_urllib3_warning(exceptions: ModuleType) -> None:
    """urllib3 2 warns on import that `ssl` is not OpenSSL, which it does not use here."""
    if category := getattr(exceptions, "NotOpenSSLWarning", None):
        warnings.simplefilter("ignore", category)


def adapt_httplib2(module: ModuleType) -> None:
    set_attributes(module.HTTPConnectionWithTimeout, connect=_create_connect_method("http"))
    set_attributes(module.HTTPSConnectionWithTimeout, connect=_create_connect_method("https"))
