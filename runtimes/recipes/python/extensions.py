"""The PyPI packages with native code that the runtime provides, and how each is built."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..commands import run_command
from . import sources
from .cryptography import build_cffi, build_cryptography
from .lxml import build_lxml
from .pillow import build_pillow
from .toolchain import Toolchain

# The release in rpds-py's lock lacks a WASI type that its PyO3 needs.
RPDS_LIBC_VERSION = "0.2.191"


@dataclass(frozen=True)
class NativePackage:
    source: sources.Source
    python_directory: str | None
    """The import package in the source distribution."""
    build: Callable[[Toolchain, Path], None]
    """Takes the source directory, and links the package's extension modules."""


def build_pydantic_core(toolchain: Toolchain, directory: Path) -> None:
    toolchain.link_extension("pydantic_core._pydantic_core", [toolchain.compile_rust(directory, "_pydantic_core")])


def build_rpds(toolchain: Toolchain, directory: Path) -> None:
    copy = toolchain.context.work_directory / directory.name
    shutil.copytree(directory, copy, dirs_exist_ok=True)
    run_command(["cargo", "update", "--quiet", "libc", "--precise", RPDS_LIBC_VERSION], directory=copy)
    toolchain.link_extension("rpds", [toolchain.compile_rust(copy, "rpds")])


def build_regex(toolchain: Toolchain, directory: Path) -> None:
    objects = toolchain.compile_c(sorted(directory.glob("src/*.c")), toolchain.python_include_directories)
    toolchain.link_extension("regex._regex", objects)


def build_orjson(toolchain: Toolchain, directory: Path) -> None:
    toolchain.link_extension("orjson.orjson", [toolchain.compile_rust(directory, "orjson")])


def build_sqlite_vfs(toolchain: Toolchain) -> None:
    """SQLite itself is in libpython, so this needs only its header."""
    include_directories = [sources.SQLITE.get_directory(toolchain.context) / "sqlite3"]
    include_directories += toolchain.python_include_directories
    objects = toolchain.compile_c([toolchain.native_directory / "sqlite_vfs.c"], include_directories)
    toolchain.link_extension("_toolpen_sqlite_vfs", objects)


NATIVE_PACKAGES = (
    NativePackage(sources.PYDANTIC_CORE, "python/pydantic_core", build_pydantic_core),
    NativePackage(sources.RPDS, None, build_rpds),
    NativePackage(sources.REGEX, "regex", build_regex),
    NativePackage(sources.LXML, "src/lxml", build_lxml),
    NativePackage(sources.CFFI, "src/cffi", build_cffi),
    NativePackage(sources.CRYPTOGRAPHY, "src/cryptography", build_cryptography),
    NativePackage(sources.ORJSON, "pysrc/orjson", build_orjson),
    NativePackage(sources.PILLOW, "src/PIL", build_pillow),
)
