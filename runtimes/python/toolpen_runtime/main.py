"""The command line from runtimes/README.md."""

import atexit
import contextlib
import importlib.metadata
import os
import sys
import threading
import time
from typing import NoReturn

from toolpen_wit.imports import environment
from toolpen_wit.imports.exit import exit_with_code

from .concurrency import scheduler
from .entry import Entry
from .imports.bytecode import enable_bytecode_writing
from .paths import SITE_PACKAGES_PATH
from .system import descriptors
from .system.stdio import connect_standard_streams
from .system.streams import Stream
from .unsupported import UnsupportedFeature, report_unsupported


def run_command() -> NoReturn:
    """componentize-py has already refreshed `os.environ` and the seed of `random`."""
    _, command, entry_text, *arguments = environment.get_arguments()
    connect_standard_streams()
    _refresh_process_state()
    entry = Entry(entry_text)
    entry.configure_imports()
    if command == "prepare":
        _prepare(entry)
    exit_code = _run_entry(entry, arguments)
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for file in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(ValueError, OSError, AttributeError):
            file.flush()  # type: ignore[union-attr]
    exit_process(exit_code)


def exit_process(exit_code: int) -> NoReturn:
    exit_with_code(exit_code & 0xFF)
    raise AssertionError("the host returned from exit")


def _refresh_process_state() -> None:
    with contextlib.suppress(OSError):
        os.chdir(environment.initial_cwd() or "/")
    time.tzset()
    # OpenSSL's generator may have been seeded before the snapshot.
    sys.modules["cryptography.hazmat.bindings._rust"]._openssl.lib.RAND_add(os.urandom(48), 48, 48)
    sys.modules["logging"]._startTime = time.time_ns()  # type: ignore[attr-defined]


def _run_entry(entry: Entry, arguments: list[str]) -> int:
    """Returns the exit code that CPython would."""
    try:
        entry.run(arguments)
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        if isinstance(error, ModuleNotFoundError) and error.name and _is_removed_extension(error.name):
            report_unsupported(UnsupportedFeature.NATIVE_CODE, error.name)
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def _is_removed_extension(module_name: str) -> bool:
    prefix = f"{module_name.replace('.', '/')}."
    distributions = importlib.metadata.distributions(path=[SITE_PACKAGES_PATH])
    records = "".join(distribution.read_text("RECORD") or "" for distribution in distributions)
    return any(line.startswith(prefix) and ".so," in line for line in records.splitlines())


def _prepare(entry: Entry) -> NoReturn:
    """Runs the server until it first blocks, so that it imports what it needs, and then compiles the rest.

    It has no arguments, settings or permissions here, so a failure is expected and is left to the real run.
    """

    def finish() -> NoReturn:
        with contextlib.suppress(SyntaxError, OSError):
            entry.compile_imports()
        exit_process(0)

    enable_bytecode_writing()
    descriptors.streams.update(dict.fromkeys(range(3), Stream()))
    scheduler.before_blocking = finish
    os._exit = lambda status: finish()
    with contextlib.suppress(BaseException):
        entry.run([])
    finish()
