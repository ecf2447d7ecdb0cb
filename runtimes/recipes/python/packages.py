"""Installs the Python files of the runtime's packages, and of those that the snapshot imports."""

import re
import shutil
import sys
from pathlib import Path

from ..commands import run_command
from ..context import BuildContext
from ..downloads import get_wheel
from .extensions import NativePackage

UV_VERSION = "0.14.1"
TZDATA_VERSION = "2026.6"
PYTHON_VERSION = "3.14"
PYTHON_PLATFORM = "x86_64-manylinux_2_28"
"""The markers and wheel tags for resolution. uv has no WASI platform."""

IGNORED_FILES = shutil.ignore_patterns("tests", "*.c", "*.h", "*.px[di]", "*.py[xi]", "*.so", "_pydantic_core", "_rust")


def get_uv(context: BuildContext) -> Path:
    return next(path for path in (get_wheel(context, "uv", UV_VERSION) / "bin").iterdir() if path.stem == "uv")


def install_python_files(package: NativePackage, source_directory: Path, site_packages: Path) -> None:
    metadata_directory = site_packages / f"{package.source.name.replace('-', '_')}-{package.source.version}.dist-info"
    metadata_directory.mkdir(parents=True)
    shutil.copy(source_directory / "PKG-INFO", metadata_directory / "METADATA")
    for path in source_directory.glob("LICENSE*"):
        if path.is_file():
            shutil.copy(path, metadata_directory)
    if package.python_directory:
        python_directory = source_directory / package.python_directory
        shutil.copytree(python_directory, site_packages / python_directory.name, ignore=IGNORED_FILES)


def install_time_zones(context: BuildContext, site_packages: Path) -> None:
    shutil.copytree(get_wheel(context, "tzdata", TZDATA_VERSION), site_packages, dirs_exist_ok=True)


def list_lock_files(context: BuildContext) -> list[Path]:
    return sorted((context.source_directory / "preloaded").glob("*.txt"))


def install_preloaded_packages(context: BuildContext, directory: Path) -> None:
    """Installs each of `preloaded/NAME.txt` into `directory/NAME`."""
    for path in list_lock_files(context):
        options = ["--quiet", "--no-deps", "--require-hashes", "--only-binary=:all:", "--link-mode=copy"]
        options += [f"--python={sys.executable}", f"--python-version={PYTHON_VERSION}"]
        options += [f"--python-platform={PYTHON_PLATFORM}", f"--cache-dir={context.work_directory / 'uv-cache'}"]
        run_command([get_uv(context), "pip", "install", *options, "--target", directory / path.stem, "-r", path])


def write_preferences(context: BuildContext, output_path: Path) -> None:
    """Writes the preloaded versions as a lock file, which uv takes as preferences."""
    locks = "".join(path.read_text(encoding="utf-8") for path in list_lock_files(context))
    pins = sorted(set(re.findall(r"^([\w.-]+)==(\S+)", locks, re.MULTILINE)))
    entries = "".join(f'\n[[packages]]\nname = "{name}"\nversion = "{version}"\n' for name, version in pins)
    output_path.write_text(f'lock-version = "1.0"\ncreated-by = "toolpen"\n{entries}', encoding="utf-8")
