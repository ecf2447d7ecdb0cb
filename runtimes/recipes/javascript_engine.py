"""Compiles QuickJS, from the source in the crate rquickjs-sys, with the additions in `javascript/engine/`."""

import re
import shutil
from pathlib import Path

from . import zig
from .commands import run_command
from .context import BuildContext, BuildError
from .files import compute_digest, list_files, recreate_directory

COMPILER_FLAGS = [
    *("-O2", "-msimd128", "-funsigned-char", "-w"),
    # The definitions that rquickjs-sys uses for WASI, and no assertions.
    *("-D_GNU_SOURCE", "-DEMSCRIPTEN=1", "-DFE_DOWNWARD=0", "-DFE_UPWARD=0", "-DNDEBUG"),
]
LIBRARY_SOURCES = ["dtoa.c", "libregexp.c", "libunicode.c"]


def build_engine(context: BuildContext, quickjs_directory: Path) -> Path:
    """Returns a directory with `libengine.a`. Its name changes with the inputs, which makes Cargo link again."""
    source_directory = context.source_directory / "engine"
    sources = [(source_directory / path).read_bytes() for path in list_files(source_directory)]
    digest = compute_digest(*sources, repr((COMPILER_FLAGS, zig.ZIG_VERSION, quickjs_directory)).encode())
    engine_directory = context.work_directory / "engine"
    library = engine_directory / digest / "libengine.a"
    if library.exists():
        return library.parent

    recreate_directory(engine_directory)
    shutil.copytree(source_directory, engine_directory, dirs_exist_ok=True)
    patch = (source_directory / "quickjs.patch").read_text("utf-8")
    patched_source = apply_patch((quickjs_directory / "quickjs.c").read_text("utf-8"), patch)
    (engine_directory / "quickjs.c").write_text(patched_source, "utf-8")

    compiler = zig.get_c_compiler(context)
    objects = []
    for source in [engine_directory / "engine.c", *(quickjs_directory / name for name in LIBRARY_SOURCES)]:
        objects.append(engine_directory / f"{source.stem}.o")
        run_command([compiler, *COMPILER_FLAGS, "-I", quickjs_directory, "-c", source, "-o", objects[-1]])
    library.parent.mkdir()
    run_command([zig.get_archiver(context), "rcs", library, *objects])
    return library.parent


def apply_patch(source: str, patch: str) -> str:
    """Applies a unified diff of one file. Each hunk must match at the line that it names."""
    lines = source.splitlines(keepends=True)
    hunks = re.findall(r"^@@ -(\d+).*\n((?:[-+ ].*\n)+)", patch, re.MULTILINE)
    for line_number, body in reversed(hunks):
        hunk_lines = body.splitlines(keepends=True)
        old_lines = [line[1:] for line in hunk_lines if line[0] != "+"]
        span = slice(int(line_number) - 1, int(line_number) - 1 + len(old_lines))
        if lines[span] != old_lines:
            raise BuildError(f"quickjs.patch does not apply at line {line_number}")
        lines[span] = [line[1:] for line in hunk_lines if line[0] != "-"]
    return "".join(lines)
