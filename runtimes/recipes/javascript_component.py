"""Builds the JavaScript runtime's component, before its snapshot, with Cargo."""

import json
from pathlib import Path

from . import zig
from .commands import run_command
from .context import BuildContext
from .files import sync_directory, write_if_changed
from .javascript_engine import build_engine

TARGET = "wasm32-wasip2"

# QuickJS throws a RangeError 256 KiB before the end, after about as many calls as Node.js allows.
STACK_BYTES = (3 << 20) + (256 << 10)

# SQLite gets its file system from native/src/sqlite/vfs.rs.
SQLITE_OPTIONS = [
    *("SQLITE_OS_OTHER=1", "SQLITE_TEMP_STORE=3", "SQLITE_ENABLE_MATH_FUNCTIONS", "SQLITE_ENABLE_PREUPDATE_HOOK"),
    *("SQLITE_ENABLE_SESSION", "SQLITE_OMIT_LOAD_EXTENSION"),
]


def build_component(context: BuildContext) -> Path:
    # The generator rewrites some files on every run, so its output is copied only where it differs.
    generator_output = context.work_directory / "generator-output"
    run_cargo(context, copy_crate(context, "generator"), "run", "--", generator_output)
    sync_directory(generator_output, context.work_directory / "node-builtins")

    crate_directory = copy_crate(context, "native")
    sync_directory(context.source_directory.parent / "wit", crate_directory / "wit")
    metadata = json.loads(
        run_cargo(context, crate_directory, "metadata", "--format-version=1", "--filter-platform", TARGET)
    )
    manifests = {package["name"]: Path(package["manifest_path"]) for package in metadata["packages"]}
    engine_directory = build_engine(context, manifests["rquickjs-sys"].parent / "quickjs")
    run_cargo(
        context,
        crate_directory,
        *("rustc", "--release", "--target", TARGET, "--"),
        *("-L", f"native={engine_directory}", "-l", "static=engine", "-C", f"link-arg=-zstack-size={STACK_BYTES}"),
    )
    return context.work_directory / "target" / TARGET / "release" / "javascript_runtime.wasm"


def lint_crates(context: BuildContext) -> None:
    """Runs Clippy in the work directory of a finished build."""
    run_cargo(context, copy_crate(context, "generator"), "clippy", "--", "-D", "warnings")
    run_cargo(context, copy_crate(context, "native"), "clippy", "--release", "--target", TARGET, "--", "-D", "warnings")


def run_cargo(context: BuildContext, crate_directory: Path, subcommand: str, *arguments: str | Path) -> str:
    environment = {
        **zig.get_cargo_environment(context),
        # Ignores the flags in the environment and in Cargo's configuration, so that every build is the same.
        "CARGO_ENCODED_RUSTFLAGS": "",
        "CARGO_TARGET_DIR": str(context.work_directory / "target"),
        "LIBSQLITE3_FLAGS": " ".join(SQLITE_OPTIONS),
        "RQUICKJS_SYS_NO_WASI_SDK": "1",
    }
    command: list[str | Path] = ["cargo", subcommand, "--locked", *arguments]
    return run_command(command, directory=crate_directory, environment=environment)


def copy_crate(context: BuildContext, name: str) -> Path:
    """Copies a crate to the work directory, where its manifest and its lock get the names that Cargo expects."""
    source, destination = context.source_directory / name, context.work_directory / name
    sync_directory(source / "src", destination / "src")
    for suffix in ("toml", "lock"):
        write_if_changed(destination / f"Cargo.{suffix}", (source / f"manifest.{suffix}").read_bytes())
    return destination
