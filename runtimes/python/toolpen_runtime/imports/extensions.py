"""Finds the extension modules that are linked into the runtime. Their paths are only names for `dlopen`."""

import os
from collections.abc import Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec
from types import ModuleType


class ExtensionFinder:
    def __init__(self, directory: str) -> None:
        """`directory` holds a library for each module, named by the module's full name."""
        self.paths = {name.removesuffix(EXTENSION_SUFFIXES[0]): f"{directory}/{name}" for name in os.listdir(directory)}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.paths:
            return None
        return ModuleSpec(name, ExtensionFileLoader(name, self.paths[name]), origin=self.paths[name])
