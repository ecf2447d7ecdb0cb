"""Connects aiohttp's client to HttpStream."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..network.http_stream import HttpStream, create_http_socket
from ..patching import wrap_function


def adapt_aiohttp(module: ModuleType) -> None:
    async def create_connection(original: Callable[..., Any], connector: Any, request: Any, *args: Any) -> Any:
        # A WebSocket needs a real connection, and so a `tcp` grant.
        if "Upgrade" in request.headers:
            return await original(connector, request, *args)
        url, key = request.url, request.connection_key
        stream = HttpStream(url.scheme, url.raw_host, url.port, lambda error: module.ClientConnectorError(key, error))
        _, protocol = await connector._loop.create_connection(connector._factory, sock=create_http_socket(stream, 0))
        return protocol

    def report_lost_connection(original: Callable[..., Any], protocol: Any, error: BaseException | None) -> None:
        # aiohttp would turn it into a plain ClientOSError.
        if isinstance(error, module.ClientConnectorError):
            protocol.set_exception(error)
        original(protocol, error)

    wrap_function(module.TCPConnector, "_create_connection", create_connection)
    wrap_function(module.client_proto.ResponseHandler, "connection_lost", report_lost_connection)
