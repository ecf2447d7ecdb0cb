"""Third-party modules that are imported in the snapshot, and used if a server has the same versions.

They wait outside `sys.modules`, so one snapshot holds both major versions of the MCP SDK.
"""

import builtins
import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from ..paths import SITE_PACKAGES_PATH


@dataclass
class _Distribution:
    modules: dict[str, ModuleType] = field(default_factory=dict)
    dependencies: set[str] = field(default_factory=set)
    """The distributions that its modules have imported."""


_distributions: dict[str, _Distribution] = {}
"""Keyed by the name of the `.dist-info` directory, which contains the version."""


def _list_installed_distributions() -> set[str]:
    names = os.listdir(SITE_PACKAGES_PATH) if os.path.isdir(SITE_PACKAGES_PATH) else []
    return {name for name in names if name.endswith(".dist-info")}


def restore_modules(shadowed_names: set[str]) -> None:
    """Adds the modules of each installed distribution whose dependencies are restored too.

    `shadowed_names` are the top-level modules that precede site-packages in `sys.path`.
    """
    names = _list_installed_distributions() & _distributions.keys()
    names = {name for name in names if shadowed_names.isdisjoint(_distributions[name].modules)}
    while unusable_names := {name for name in names if not _distributions[name].dependencies <= names}:
        names -= unusable_names
    for name in names:
        sys.modules.update(_distributions[name].modules)


@contextlib.contextmanager
def record_modules() -> Iterator[None]:
    """Moves the modules that the body imports from site-packages out of `sys.modules`."""
    owners: dict[str, str] = {}
    for name in _list_installed_distributions():
        with open(f"{SITE_PACKAGES_PATH}/{name}/RECORD", encoding="utf-8") as record:
            owners |= {line.partition(",")[0].partition("/")[0].removesuffix(".py"): name for line in record}
    original_import: Callable[..., ModuleType] = builtins.__import__

    def import_module(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        importer = owners.get((globals or {}).get("__name__", "").partition(".")[0])
        if importer and not level and (imported := owners.get(name.partition(".")[0])):
            _distributions.setdefault(importer, _Distribution()).dependencies.add(imported)
        return original_import(name, globals, locals, fromlist, level)

    restore_modules(set())
    builtins.__import__ = import_module
    yield
    builtins.__import__ = original_import
    for name in list(sys.modules):
        if owner := owners.get(name.partition(".")[0]):
            _distributions.setdefault(owner, _Distribution()).modules[name] = sys.modules.pop(name)
