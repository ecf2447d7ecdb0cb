"""The entry point of a server: `MODULE:FUNCTION`, or the path of a script in the package."""

import os
import pkgutil
import re
import runpy
import site
import sys
from importlib.machinery import ModuleSpec

from .imports.bytecode import ImportScanner
from .imports.preloaded import restore_modules
from .paths import PACKAGE_PATH, PROJECT_PATH, RUNTIME_PACKAGES_PATH, SITE_PACKAGES_PATH, STANDARD_LIBRARY_PATH


class Entry:
    def __init__(self, text: str) -> None:
        self.text = text
        is_function = re.fullmatch(r"[\w.]+:[\w.]+", text)
        self.script_path = None if is_function else f"{PACKAGE_PATH}/{text}"
        self.module_name = text.partition(":")[0] if is_function else None

    def configure_imports(self) -> None:
        directories = [os.path.dirname(self.script_path)] if self.script_path else []
        directories = list(dict.fromkeys(filter(os.path.isdir, [*directories, PROJECT_PATH, f"{PROJECT_PATH}/src"])))
        sys.path[:] = [*directories, STANDARD_LIBRARY_PATH, SITE_PACKAGES_PATH, RUNTIME_PACKAGES_PATH]
        restore_modules({name.removesuffix(".py") for directory in directories for name in os.listdir(directory)})
        site.addsitedir(SITE_PACKAGES_PATH)

    def run(self, arguments: list[str]) -> None:
        if self.script_path:
            sys.argv[:] = [self.script_path, *arguments]
            runpy.run_path(self.script_path, run_name="__main__")
        else:
            sys.argv[:] = [self.text.partition(":")[0], *arguments]
            sys.exit(pkgutil.resolve_name(self.text)())

    def compile_imports(self) -> None:
        scanner = ImportScanner(self._is_server_module)
        if self.module_name:
            scanner.add_module(self.module_name)
        elif self.script_path:
            with open(self.script_path, "rb") as file:
                scanner.add_imports(compile(file.read(), self.script_path, "exec"), "", includes_functions=True)
        scanner.scan_modules()

    def _is_server_module(self, spec: ModuleSpec) -> bool:
        is_in_entry_package = spec.name.partition(".")[0] == (self.module_name or "").partition(".")[0]
        return is_in_entry_package or (spec.origin or "").startswith(f"{PROJECT_PATH}/")
