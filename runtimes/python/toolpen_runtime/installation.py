"""Installs the runtime's replacements. The order matters, since a module keeps the names that it imports."""

import importlib
import sys
from collections.abc import Iterable

from .concurrency.threads import install_threads
from .imports.extensions import ExtensionFinder
from .imports.hooks import install_adapters
from .imports.placeholders import PlaceholderFinder


def install_runtime(extension_directory: str, placeholder_packages: Iterable[str]) -> None:
    sys.meta_path[:0] = [ExtensionFinder(extension_directory), PlaceholderFinder(placeholder_packages)]
    install_threads()

    from .libraries.hashlib import adapt_hashlib
    from .network.sockets import install_sockets
    from .system import files, local_time, posix_modules, stdio

    posix_modules.install_posix_modules()
    files.install_file_functions()
    stdio.install_standard_files()
    local_time.install_local_time()
    install_sockets()
    sys.modules["_ssl"] = importlib.import_module(".network.ssl_module", __package__)
    adapt_hashlib(importlib.import_module("hashlib"))

    from .concurrency import event_loop, executors
    from .libraries import aiohttp, anyio, http_client, httpcore, sqlite
    from .system import processes

    event_loop.install_event_loop()
    executors.install_executors()
    processes.install_process_errors()
    sqlite.install_sqlite_vfs()
    install_adapters(
        {
            "aiohttp": aiohttp.adapt_aiohttp,
            "anyio._backends._asyncio": anyio.adapt_anyio,
            "http.client": http_client.adapt_http_client,
            "httpcore": httpcore.adapt_httpcore,
            "httpcore2": httpcore.adapt_httpcore,
            "httplib2": http_client.adapt_httplib2,
            "urllib.request": http_client.adapt_urllib_request,
            "urllib3.connection": http_client.adapt_urllib3,
            "urllib3.exceptions": http_client.silence_urllib3_warning,
        }
    )
