"""Builds the Python runtime: componentize-py's CPython with native modules, as a snapshot with the MCP SDK imported."""

import json
import shutil
import sys
import tomllib
from pathlib import Path

from ..commands import run_command
from ..context import BuildContext
from ..downloads import get_wheel
from ..files import recreate_directory
from . import packages
from .extensions import NATIVE_PACKAGES, build_sqlite_vfs
from .sources import WASI
from .toolchain import Toolchain

# The version that host/src/authoring/python.rs uses, so that one download serves both.
COMPONENTIZE_PY_VERSION = "0.25.1"
SNAPSHOT_NAME = "python.wasm"


def build(context: BuildContext) -> None:
    # `toolpen_snapshot.py` finds this directory at /0 and reads its layout.
    staging_directory = context.work_directory / "staging"
    recreate_directory(staging_directory)
    library_directory = staging_directory / "extensions"
    library_directory.mkdir()
    runtime_packages = staging_directory / "lib" / "site-packages"

    toolchain = Toolchain(context, library_directory)
    build_sqlite_vfs(toolchain)
    for package in NATIVE_PACKAGES:
        print(f"Building {package.source.name} {package.source.version} for WebAssembly.", file=sys.stderr)
        source_directory = package.source.get_directory(context)
        package.build(toolchain, source_directory)
        packages.install_python_files(package, source_directory, runtime_packages)
    packages.install_time_zones(context, runtime_packages)
    shutil.copytree(context.source_directory / "toolpen_runtime", runtime_packages / "toolpen_runtime")
    for name in ("toolpen_snapshot.py", "warm_up.py", "native-packages.toml"):
        shutil.copy(context.source_directory / name, staging_directory)
    packages.install_preloaded_packages(context, staging_directory / "preloaded")

    print("Taking the snapshot of the Python runtime.", file=sys.stderr)
    take_snapshot(context, staging_directory)
    shutil.copytree(staging_directory / "lib", context.output_directory / "lib")
    (context.output_directory / "bin").mkdir()
    shutil.copy(packages.get_uv(context), context.output_directory / "bin")
    packages.write_preferences(context, context.output_directory / "pylock.preferences.toml")
    write_manifest(context)


def take_snapshot(context: BuildContext, staging_directory: Path) -> None:
    """Also fills `lib/stdlib`, since only the guest can see the standard library that componentize-py embeds."""
    wit_directory = context.work_directory / "wit"
    write_wit_directory(context, wit_directory)
    # Without an environment, componentize-py adds the system's site-packages to the path.
    empty_environment = context.work_directory / "empty-environment"
    (empty_environment / "lib" / "site-packages").mkdir(parents=True, exist_ok=True)
    arguments = ["--quiet", "--wit-path", str(wit_directory), "--world", "python-runtime"]
    arguments += ["--world-module", "toolpen_wit", "componentize", "toolpen_snapshot"]
    arguments += ["--python-path", str(staging_directory), "--output", str(context.output_directory / SNAPSHOT_NAME)]
    run_command(
        [sys.executable, "-c", "import componentize_py; componentize_py.script()", *arguments],
        environment={
            "PYTHONPATH": str(get_wheel(context, "componentize-py", COMPONENTIZE_PY_VERSION)),
            "VIRTUAL_ENV": str(empty_environment),
            "RUST_BACKTRACE": "0",
        },
    )


def write_wit_directory(context: BuildContext, directory: Path) -> None:
    recreate_directory(directory)
    shutil.copytree(WASI.get_directory(context) / "wit" / "deps", directory / "deps")
    shutil.copy(context.source_directory.parent / "wit" / "runtime.wit", directory / "deps")
    shutil.copy(context.source_directory / "world.wit", directory)


def write_manifest(context: BuildContext) -> None:
    native_packages = tomllib.loads((context.source_directory / "native-packages.toml").read_text(encoding="utf-8"))
    manifest = {
        "snapshots": [{"file": SNAPSHOT_NAME, "requires": {}}],
        "python-version": packages.PYTHON_VERSION,
        "python-platform": packages.PYTHON_PLATFORM,
        "provides": {package.source.name: package.source.version for package in NATIVE_PACKAGES},
        "optional-native": native_packages["optional"],
        "importable-native": list(native_packages["importable"]),
    }
    (context.output_directory / "runtime.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
