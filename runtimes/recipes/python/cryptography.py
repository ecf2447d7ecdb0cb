"""Builds cryptography with OpenSSL, and the cffi backend that it imports."""

import os
import shutil
import sys
from pathlib import Path

from ..commands import run_command
from ..downloads import get_wheel
from ..files import compute_digest, recreate_directory
from .sources import CFFI, OPENSSL
from .toolchain import MISSING_DUP, Toolchain

PYCPARSER_VERSION = "3.13"

# The first group needs what WASI lacks. cryptography exposes nothing of the second.
OPENSSL_DISABLED_FEATURES = """
    asm async dso module shared sock threads ui-console secure-memory autoload-config
    apps docs tests aria cmp cms comp ct http quic sm2 srp ssl-trace ts whirlpool mdc2 md4 ec2m
"""
OPENSSL_DEFINES = ["-DNO_SYSLOG", "-DNO_CHMOD", "-DOPENSSL_SMALL_FOOTPRINT"]
# The bindings for pyOpenSSL name these socket functions, which are not built. Each returns its failure value.
SOCKET_FUNCTIONS = {"BIO_ADDR_new": "NULL", "BIO_ADDR_free": "(void)0", "DTLSv1_listen": "-1", "SSL_set_fd": "0"}


def build_cffi(toolchain: Toolchain, directory: Path) -> None:
    include_directories = [toolchain.copy_headers("cffi"), *toolchain.python_include_directories]
    objects = toolchain.compile_c([directory / "src" / "c" / "_cffi_backend.c"], include_directories, [MISSING_DUP])
    toolchain.link_extension("_cffi_backend", objects)


def build_cryptography(toolchain: Toolchain, directory: Path) -> None:
    context = toolchain.context
    openssl = build_openssl(toolchain)
    # The build script generates its C bindings with cffi, and finds Python.h relative to PYO3_CROSS_LIB_DIR.
    generator_path = [get_wheel(context, "cffi", CFFI.version), get_wheel(context, "pycparser", PYCPARSER_VERSION)]
    environment = {
        "OPENSSL_LIB_DIR": str(openssl),
        "OPENSSL_INCLUDE_DIR": str(openssl / "include"),
        "OPENSSL_STATIC": "1",
        "PYO3_PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(map(str, generator_path)),
        "PYO3_CROSS_LIB_DIR": str(context.work_directory / "lib" / "python3.14"),
        "CFLAGS_wasm32_wasip2": " ".join(f"-D{name}(...)=({value})" for name, value in SOCKET_FUNCTIONS.items()),
        "CPATH": os.pathsep.join(map(str, toolchain.python_include_directories)),
    }
    library = toolchain.compile_rust(directory / "src" / "rust", "cryptography_rust", environment)
    toolchain.link_extension("cryptography.hazmat.bindings._rust", [library])


def build_openssl(toolchain: Toolchain) -> Path:
    """Returns a directory with `libcrypto.a`, `libssl.a` and `include/`."""
    options = ["linux-generic32", *(f"no-{name}" for name in OPENSSL_DISABLED_FEATURES.split()), *OPENSSL_DEFINES]
    key = compute_digest(repr((OPENSSL, options, toolchain.c_compiler)).encode())
    directory = toolchain.context.work_directory / f"openssl-{key}"
    if not (directory / "Makefile").exists():
        recreate_directory(directory)
        shutil.copytree(OPENSSL.get_directory(toolchain.context) / "openssl", directory, dirs_exist_ok=True)
        environment = {
            "CC": str(toolchain.write_launcher("cc", toolchain.c_compiler)),
            "AR": str(toolchain.write_launcher("ar", [str(toolchain.zig), "ar"])),
            "RANLIB": "true",
            "CFLAGS": "-Os",
        }
        run_command(["perl", "Configure", *options], directory=directory, environment=environment)
    command = ["make", "--silent", f"--jobs={os.cpu_count()}", "build_libs"]
    run_command(command, directory=directory, environment={"MAKEFLAGS": ""})
    return directory
