"""Modules that the runtime lacks, but that can be imported. Any use of their attributes raises an error."""

from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, NoReturn

from ..unsupported import UnsupportedFeature, raise_unsupported

MISSING_STANDARD_MODULES = """
    _multiprocessing _posixshmem _posixsubprocess bz2 concurrent.interpreters ctypes curses grp lzma mmap resource
    syslog termios tkinter tty
""".split()

_CONSTANTS = {"mmap": dict.fromkeys(("PAGESIZE", "ALLOCATIONGRANULARITY"), 1 << 16)}
"""What libraries compute with on import. A WebAssembly page has 64 KiB."""


class Placeholder(type):
    """A class, so that it can be a base class, an annotation, or the type in an `except` clause."""

    qualified_name: str

    def __getattr__(cls, name: str) -> Any:
        return _create_placeholder(cls.qualified_name, name)

    def __getitem__(cls, arguments: object) -> "Placeholder":
        return cls

    def _refuse(cls, *args: object, **kwargs: object) -> NoReturn:
        raise_unsupported(UnsupportedFeature.NATIVE_CODE, cls.qualified_name)

    __call__ = __int__ = __index__ = __float__ = __iter__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


def _create_placeholder(parent_name: str, name: str) -> Placeholder:
    if name.startswith("_"):
        raise AttributeError(f"{parent_name!r} has no attribute {name!r}")
    attributes = {"qualified_name": f"{parent_name}.{name}", "__module__": parent_name}
    return Placeholder(name, (Exception,), attributes)


class _PlaceholderModule(ModuleType):
    def __getattr__(self, name: str) -> Placeholder:
        placeholder = _create_placeholder(self.__name__, name if name.startswith("__") else name.lstrip("_"))
        setattr(self, name, placeholder)
        return placeholder


class PlaceholderFinder:
    def __init__(self, package_names: Iterable[str]) -> None:
        """The packages in `package_names` are replaced only if the server has them."""
        self._package_names = frozenset(package_names)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        root = name.partition(".")[0]
        is_missing = root in MISSING_STANDARD_MODULES or name in MISSING_STANDARD_MODULES
        if is_missing or (root in self._package_names and PathFinder.find_spec(root)):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _PlaceholderModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_CONSTANTS.get(module.__name__, {}))
