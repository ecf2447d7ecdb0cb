"""Compiles C and Rust into the position-independent WebAssembly libraries that componentize-py links."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from ..commands import run_command
from ..context import BuildContext
from ..downloads import get_wheel
from ..files import compute_digest, write_if_changed
from ..zig import ZIG_VERSION
from .sources import get_cpython_headers

RUST_TARGET = "wasm32-wasip2"
EXTENSION_SUFFIX = ".cpython-314-wasm32-wasi.so"

PYO3_CONFIG = """\
implementation=CPython
version=3.14
shared=true
abi3=false
lib_name=python3.14
pointer_width=32
build_flags=
suppress_build_script_link_lines=true
"""

# Every user's Cranelift compiles this code, so it is optimized for size.
CARGO_PROFILE = {"OPT_LEVEL": "s", "LTO": "off", "CODEGEN_UNITS": "1", "PANIC": "abort", "STRIP": "false"}
C_FLAGS = ["--target=wasm32-wasip1", "-Os", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-DNDEBUG", "-w"]
C_FLAGS += [f"-D_WASI_EMULATED_{feature}" for feature in ("SIGNAL", "PROCESS_CLOCKS", "MMAN", "GETPID")]
MISSING_DUP = "dup(descriptor)=(-1)"


class Toolchain:
    def __init__(self, context: BuildContext, library_directory: Path) -> None:
        self.context = context
        self.library_directory = library_directory
        self.native_directory = context.source_directory / "native"
        self.zig = get_wheel(context, "ziglang", ZIG_VERSION) / "ziglang" / "zig"
        zig_library = self.zig.parent / "lib"
        libc_headers = zig_library / "libc" / "include"
        # `zig clang` skips the cache of `zig cc`, which doubles the time for small files.
        self.c_compiler = [str(self.zig), "clang", *C_FLAGS, "-nostdinc"]
        for directory in (zig_library / "include", libc_headers / "wasm-wasi-musl", libc_headers / "generic-musl"):
            self.c_compiler += ["-isystem", str(directory)]

    @cached_property
    def python_include_directories(self) -> list[Path]:
        return [self.copy_headers("include"), get_cpython_headers(self.context)]

    @cached_property
    def rust_library_directory(self) -> Path:
        return Path(run_command(["rustc", "--print=target-libdir", f"--target={RUST_TARGET}"]).strip())

    @cached_property
    def linker(self) -> Path:
        return Path(run_command(["rustc", "--print=target-libdir"]).strip()).parent / "bin" / "rust-lld"

    def write_headers(self, headers: Mapping[str, str]) -> Path:
        """Returns a directory with `headers`. Its name is their digest, so a change invalidates the objects."""
        directory = self.context.work_directory / "headers" / compute_digest(repr(headers).encode())
        for name, text in headers.items():
            write_if_changed(directory / name, text.encode())
        return directory

    def copy_headers(self, subdirectory: str) -> Path:
        paths = sorted((self.native_directory / subdirectory).glob("*.h"))
        return self.write_headers({path.name: path.read_text(encoding="utf-8") for path in paths})

    def compile_c(
        self, sources: Iterable[Path], include_directories: Iterable[Path], defines: Iterable[str] = ()
    ) -> list[Path]:
        """Returns an object file for each of `sources`. Objects are cached by command line and source."""
        command = [*self.c_compiler, *(f"-I{path}" for path in include_directories), *(f"-D{x}" for x in defines)]
        object_directory = self.context.work_directory / "objects"
        object_directory.mkdir(exist_ok=True)

        def compile_file(source: Path) -> Path:
            path = object_directory / f"{source.stem}-{compute_digest(repr(command).encode(), source.read_bytes())}.o"
            if not path.exists():
                run_command([*command, "-c", source, "-o", path])
            return path

        with ThreadPoolExecutor(os.cpu_count()) as executor:
            return list(executor.map(compile_file, sources))

    def compile_rust(self, directory: Path, library_name: str, environment: Mapping[str, str] | None = None) -> Path:
        """Builds the PyO3 crate in `directory` as a static library."""
        config_path = self.context.work_directory / "pyo3-config.txt"
        write_if_changed(config_path, PYO3_CONFIG.encode())
        target_directory = self.context.work_directory / "cargo"
        options = ["--locked", "--release", "--target", RUST_TARGET, "--lib", "--crate-type", "staticlib"]
        run_command(
            ["cargo", "rustc", "--quiet", *options],
            directory=directory,
            environment={
                "PYO3_CONFIG_FILE": str(config_path),
                "CARGO_TARGET_DIR": str(target_directory),
                "CRATE_CC_NO_DEFAULTS": "1",
                "CC_wasm32_wasip2": str(self.write_launcher("cc", self.c_compiler)),
                "AR_wasm32_wasip2": str(self.write_launcher("ar", [str(self.zig), "ar"])),
                **{f"CARGO_PROFILE_RELEASE_{key}": value for key, value in CARGO_PROFILE.items()},
                **(environment or {}),
            },
        )
        return target_directory / RUST_TARGET / "release" / f"lib{library_name}.a"

    def write_launcher(self, name: str, command: Sequence[str]) -> Path:
        path = self.context.work_directory / "bin" / name
        write_if_changed(path, f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'.encode())
        path.chmod(0o755)
        return path

    def link_extension(self, module_name: str, inputs: Iterable[Path], exports: Iterable[str] = ()) -> None:
        """Links `inputs` into the library of `module_name`. componentize-py resolves libc and libpython."""
        options = ["--shared", "--experimental-pic", "--unresolved-symbols=import-dynamic", "-Bsymbolic"]
        options += ["--strip-debug", "--no-export-dynamic"]
        options += [f"--export={name}" for name in (f"PyInit_{module_name.rpartition('.')[2]}", *exports)]
        builtins = self.rust_library_directory.glob("libcompiler_builtins-*.rlib")
        output_path = self.library_directory / f"{module_name}{EXTENSION_SUFFIX}"
        run_command([self.linker, "-flavor", "wasm", *options, *inputs, *builtins, "-o", output_path])


def fill_template(path: Path, values: Mapping[str, object]) -> str:
    """Fills in an Autoconf or CMake header template. A variable that is not in `values` is 0 or undefined."""
    text = re.sub(r"@(\w+)@", lambda match: str(values.get(match[1], 0)), path.read_text(encoding="utf-8"))
    return re.sub(r"#cmakedefine (\w+).*", lambda match: f"#define {match[1]} 1" if match[1] in values else "", text)


def format_defines(names: str) -> str:
    """Returns a header that defines `HAVE_NAME` for each of the space-separated `names`."""
    return "".join(f"#define HAVE_{name} 1\n" for name in names.split())


def encode_version(version: str) -> int:
    """Returns the number form of a version, such as 20914 for 2.9.14."""
    major, minor, patch = map(int, version.split("."))
    return major * 10000 + minor * 100 + patch
