"""Compiles C to WebAssembly with the clang and the WASI headers in Zig's wheel."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from .context import BuildContext
from .downloads import get_wheel
from .files import write_if_changed

# The version that host/src/authoring/c.rs uses, so that one download serves both.
ZIG_VERSION = "0.17.1"

# The `cc` crate passes Rust's target triple, which Zig does not parse.
LAUNCHER_SOURCE = """\
import os, subprocess, sys
arguments = [argument for argument in sys.argv[1:] if not argument.startswith("--target=")]
environment = dict(os.environ, ZIG_GLOBAL_CACHE_DIR={cache!r}, ZIG_LOCAL_CACHE_DIR={cache!r})
sys.exit(subprocess.call({command!r} + arguments, env=environment))
"""


def get_c_compiler(context: BuildContext) -> Path:
    """Returns an executable that takes clang's arguments and targets WASI."""
    return create_launcher(context, "cc", ["-target", "wasm32-wasi", "-fno-sanitize=undefined", "-g0"])


def get_archiver(context: BuildContext) -> Path:
    """Returns an executable that takes the arguments of `ar`."""
    return create_launcher(context, "ar", [])


def get_cargo_environment(context: BuildContext) -> dict[str, str]:
    """Returns the variables with which build scripts compile C for `wasm32-wasip2`."""
    return {"CC_wasm32_wasip2": str(get_c_compiler(context)), "AR_wasm32_wasip2": str(get_archiver(context))}


def create_launcher(context: BuildContext, subcommand: str, options: list[str]) -> Path:
    zig = get_wheel(context, "ziglang", ZIG_VERSION) / "ziglang" / "zig"
    script = context.work_directory / "bin" / f"wasi-{subcommand}.py"
    cache_directory = context.work_directory / "zig-cache"
    source = LAUNCHER_SOURCE.format(command=[str(zig), subcommand, *options], cache=str(cache_directory))
    write_if_changed(script, source.encode())

    command = [sys.executable, "-I", str(script)]
    if os.name == "nt":
        launcher, contents = script.with_suffix(".cmd"), f"@{subprocess.list2cmdline(command)} %*\r\n"
    else:
        launcher, contents = script.with_suffix(""), f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'
    write_if_changed(launcher, contents.encode())
    launcher.chmod(0o755)
    return launcher
