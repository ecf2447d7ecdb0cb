"""Writes the bytecode of the modules that a server is likely to import. Compiling every file would take minutes."""

import contextlib
import dis
import importlib._bootstrap_external
import importlib.util
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from inspect import CO_OPTIMIZED
from types import CodeType
from typing import Any

from ..patching import set_attributes


def enable_bytecode_writing() -> None:
    """The files are not checked against their sources, since the cache belongs to one package and runtime."""
    external: Any = importlib._bootstrap_external
    set_attributes(external, _code_to_timestamp_pyc=lambda code, *_: external._code_to_hash_pyc(code, bytes(8), False))
    sys.dont_write_bytecode = False


class ImportScanner:
    """Compiles what a server's code imports, also inside functions, and what those modules import on import."""

    def __init__(self, is_server_module: Callable[[ModuleSpec], bool]) -> None:
        self._is_server_module = is_server_module
        self._specs: dict[str, ModuleSpec | None] = {}
        self._queue: list[ModuleSpec] = []

    def scan_modules(self) -> None:
        while self._queue:
            spec = self._queue.pop()
            assert isinstance(spec.loader, SourceFileLoader)
            with contextlib.suppress(SyntaxError, ValueError, OSError, ImportError):
                if code := spec.loader.get_code(spec.name):
                    self.add_imports(code, spec.parent or "", self._is_server_module(spec))

    def add_imports(self, code: CodeType, package: str, includes_functions: bool) -> None:
        for name, level, imported_names in _list_imports(code, includes_functions):
            with contextlib.suppress(ImportError):
                module_name = importlib.util.resolve_name("." * level + name, package)
                self.add_module(module_name)
                for imported_name in imported_names or ():
                    self.add_module(f"{module_name}.{imported_name}")

    def add_module(self, name: str) -> ModuleSpec | None:
        if name not in self._specs:
            self._specs[name] = spec = self._find_spec(name)
            is_needed = spec and (name not in sys.modules or self._is_server_module(spec))
            if spec and is_needed and isinstance(spec.loader, SourceFileLoader):
                self._queue.append(spec)
        return self._specs[name]

    def _find_spec(self, name: str) -> ModuleSpec | None:
        """Unlike `importlib.util.find_spec`, this does not import the parent package."""
        parent_name = name.rpartition(".")[0]
        parent = self.add_module(parent_name) if parent_name else None
        if name in sys.modules:
            return getattr(sys.modules[name], "__spec__", None)
        # The path of a namespace package looks up its parent in `sys.modules`.
        with contextlib.suppress(KeyError):
            if not parent_name or (parent and parent.submodule_search_locations):
                return PathFinder.find_spec(name, parent.submodule_search_locations if parent else None)
        return None


def _list_imports(code: CodeType, includes_functions: bool) -> Iterator[tuple[str, int, tuple[str, ...] | None]]:
    if dis.opmap["IMPORT_NAME"] in code.co_code[::2]:
        yield from dis._find_imports(code)  # type: ignore[attr-defined]
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and (includes_functions or not constant.co_flags & CO_OPTIMIZED):
            yield from _list_imports(constant, includes_functions)
