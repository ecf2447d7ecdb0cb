"""Makes every way to start a process fail with the name of the program."""

import multiprocessing.process
import os
import subprocess
from typing import Any, NoReturn

from ..patching import set_attributes, set_missing_attributes
from ..unsupported import UnsupportedFeature, create_failing_function, raise_unsupported


def _refuse_command(command: Any, *args: object, **kwargs: object) -> NoReturn:
    """Names only the program, since the arguments may hold secrets."""
    words = os.fsdecode(command).split() if isinstance(command, str | bytes | os.PathLike) else list(command)
    raise_unsupported(UnsupportedFeature.SUBPROCESS, os.fsdecode(words[0]) if words else "")


def _refuse_popen(self: object, args: Any, *options: object, **keyword_options: object) -> NoReturn:
    _refuse_command(args)


def install_process_errors() -> None:
    set_attributes(subprocess.Popen, __init__=_refuse_popen)
    set_attributes(os, system=_refuse_command, execv=_refuse_command, execve=_refuse_command)
    # `multiprocessing` refers to these on import.
    for name in ("wait", "waitpid", "waitstatus_to_exitcode"):
        set_missing_attributes(os, **{name: create_failing_function(UnsupportedFeature.SUBPROCESS, f"os.{name}")})
    start_process = create_failing_function(UnsupportedFeature.SUBPROCESS, "multiprocessing.Process")
    set_attributes(multiprocessing.process.BaseProcess, start=start_process)
