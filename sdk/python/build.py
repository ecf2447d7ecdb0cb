"""Builds a component from a Python project. `toolpen build` runs this with componentize-py on the path."""

import importlib.metadata
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import componentize_py  # type: ignore[import-untyped]

NATIVE_CODE_HINT = "Use a pure-Python package instead, or write this tool in Rust or C."
NO_FALLBACK_HINT = "Unless it falls back to Python code, use another package, or write this tool in Rust or C."
SOCKETS_HINT = "A plugin has no sockets: send requests with toolpen.http.fetch or urllib.request."
SOCKET_CALL_PATTERN = re.compile(rb"socket\.(socket|create_connection)\(|asyncio\.open_connection\(")


def find_package_warnings(packages: Path) -> Iterator[str]:
    """These are warnings, because many packages have a pure-Python fallback or use sockets only optionally."""
    for package in importlib.metadata.distributions(path=[str(packages)]):
        files = [packages / file for file in package.files or ()]
        if any(file.suffix in (".so", ".pyd", ".dylib") for file in files):
            yield f"{package.name} has native code, which a plugin cannot load. {NO_FALLBACK_HINT}"
        if any(
            file.suffix == ".py" and file.exists() and SOCKET_CALL_PATTERN.search(file.read_bytes()) for file in files
        ):
            yield f"{package.name} opens sockets, and that part of it will fail. {SOCKETS_HINT}"


def get_failure_hint(failure: str, packages: Path) -> str:
    missing_modules = re.findall(r"No module named '([\w.]+)'", failure)
    if not missing_modules:
        return ""
    module = missing_modules[-1]
    if module in ("_ssl", "ssl"):
        return SOCKETS_HINT
    *parents, name = module.split(".")
    if any(file.suffix in (".so", ".pyd") for file in packages.joinpath(*parents).glob(f"{name}.*")):
        return f"{module} is native code, which a plugin cannot load. {NATIVE_CODE_HINT}"
    if module in sys.stdlib_module_names:
        return f"Python for WebAssembly has no {module}. {NATIVE_CODE_HINT}"
    return f"If {module.partition('.')[0]} is from PyPI, add its package to `dependencies` in pyproject.toml."


def main(wit: str, project: str, packages: str, output: str) -> None:
    for warning in find_package_warnings(Path(packages)):
        print(f"warning: {warning}", file=sys.stderr)
    # componentize-py adds this environment's site-packages to the path, and without one the system's. `packages` is
    # its lib/site-packages.
    os.environ["VIRTUAL_ENV"] = str(Path(packages).parents[1])
    os.environ["RUST_BACKTRACE"] = "0"
    python_paths = [str(Path(__file__).parent), project, packages]
    sys.argv[1:] = ["--quiet", "--wit-path", wit, "--world", "python-plugin", "--world-module", "toolpen_wit"]
    sys.argv += [
        "componentize",
        "toolpen._app",
        "--output",
        output,
        *(f"--python-path={path}" for path in python_paths),
    ]
    try:
        componentize_py.script()
    except AssertionError as error:
        failure = re.split(r'Traceback .*\n  File "/0/toolpen/_app.py"', str(error))[0]
        failure = re.sub(r'File "/([012])/', lambda match: f'File "{python_paths[int(match[1])]}{os.sep}', failure)
        sys.exit(f"{failure.rstrip()}\n{get_failure_hint(failure, Path(packages))}".rstrip())


if __name__ == "__main__":
    main(*sys.argv[1:])
