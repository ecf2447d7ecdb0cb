"""The module that componentize-py runs at build time. Every call starts from a snapshot of the resulting state."""

import ast
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from . import _bundle, _exports, _urllib
from ._declare import registry

# componentize-py mounts the standard library, and then each path from build.py under its index.
_STANDARD_LIBRARY, _SDK, _PROJECT, _PACKAGES = map(Path, ("/python", "/0", "/1", "/2"))

_UNSUPPORTED_STDLIB_PACKAGES = {
    "ensurepip",
    "idlelib",
    "pydoc_data",
    "tkinter",
    "turtledemo",
    "venv",
    "_pyrepl",
    "curses",
    "ctypes",
}
_NATIVE_SUFFIXES = (".so", ".pyd", ".dylib")

# A module that is first imported during a call is compiled in every call. These are often imported lazily.
_PRELOADED_MODULES = ["_strptime", "_colorize", "unicodedata"] + [
    f"encodings.{codec}" for codec in ("ascii", "cp1252", "idna", "latin_1", "utf_8_sig", "utf_16")
]


def _walk_files(root: Path, is_excluded: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = [
            name for name in subdirectories if name != "__pycache__" and not is_excluded(Path(directory, name))
        ]
        yield from (Path(directory, name) for name in names if not name.endswith(_NATIVE_SUFFIXES) and name[0] != ".")


def _list_project_files() -> list[Path]:
    """Returns the Python files and the data files inside packages. Other files may be private and are excluded."""

    def is_excluded(directory: Path) -> bool:
        return directory.name[0] == "." or directory.name == "node_modules" or (directory / "pyvenv.cfg").exists()

    paths = [path for path in _walk_files(_PROJECT, is_excluded) if path.is_file()]
    packages = {path.parent for path in paths if path.name == "__init__.py"} - {_PROJECT}
    return [path for path in paths if path.suffix == ".py" or not packages.isdisjoint(path.parents)]


def _find_imported_modules() -> Iterator[str]:
    """Yields the absolute imports in the project's loaded modules, including those inside functions."""
    for module in list(sys.modules.values()):
        path = Path(vars(module).get("__file__") or "") if module else Path()
        if path.is_relative_to(_PROJECT) and path.suffix == ".py":
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    yield node.module


def _load_plugin() -> list[object]:
    sys.dont_write_bytecode = True
    _urllib.patch_handlers()
    module = importlib.import_module("plugin")
    registry.summary = registry.summary or (module.__doc__ or "").strip().partition("\n\n")[0]
    if not (registry.tools or registry.resources or registry.prompts):
        raise TypeError("plugin.py declares nothing; put @tool above a function")
    for name in [*_PRELOADED_MODULES, *_find_imported_modules()]:
        # If this import fails, the import statement raises the same error when a call executes it.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    return [_exports.About(), _exports.Tools(), _exports.Resources(), _exports.Prompts(), _exports.Completion()]


def _create_factory(export: object) -> Callable[[], object]:
    return lambda: export


try:
    About, Tools, Resources, Prompts, Completion = map(_create_factory, _load_plugin())
except Exception as error:
    _exports.print_traceback(error)
    # build.py shows the output up to this point.
    raise SystemExit from None

_bundle.add_files(_walk_files(_STANDARD_LIBRARY, lambda directory: directory.name in _UNSUPPORTED_STDLIB_PACKAGES))
_bundle.add_files([*_walk_files(_SDK), *_list_project_files(), *_walk_files(_PACKAGES)])
_bundle.patch_file_functions()

# Otherwise a garbage collection during a call would touch every existing object and copy its pages.
gc.collect()
gc.freeze()
