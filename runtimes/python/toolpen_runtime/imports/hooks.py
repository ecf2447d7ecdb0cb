"""Calls a function after a module is imported."""

import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import ModuleType

Adapter = Callable[[ModuleType], None]


class _AdaptingLoader(importlib.machinery.SourceFileLoader):
    adapter: Adapter

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        self.adapter(module)


class AdapterFinder:
    def __init__(self, adapters: dict[str, Adapter]) -> None:
        self._adapters = adapters

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self._adapters:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = loader = _AdaptingLoader(name, spec.origin)
            loader.adapter = self._adapters[name]
        return spec


def install_adapters(adapters: dict[str, Adapter]) -> None:
    """`adapters` is keyed by module name. None of the modules may have been imported."""
    assert not adapters.keys() & sys.modules.keys()
    sys.meta_path.insert(0, AdapterFinder(adapters))
