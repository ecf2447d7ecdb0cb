"""The module that componentize-py imports before it takes the snapshot.

At that time the staging directory is at /0 and the standard library at /python. Modules keep their paths, so they are
imported from the paths of run time, which are redirected until the import ends.
"""

import _io
import builtins
import gc
import importlib
import io
import os
import posix
import sys
from collections.abc import Callable
from typing import Any

STAGING_PATH = "/0"
BUILD_STANDARD_LIBRARY_PATH = "/python"
STANDARD_LIBRARY_PATH = "/toolpen/runtime/stdlib"
SITE_PACKAGES_PATH = "/toolpen/package/site-packages"

OMITTED_STANDARD_MODULES = "__pycache__ config-* ensurepip idlelib pydoc_data site-packages turtledemo venv"

# An import from the snapshot costs nothing until its memory is touched.
PRELOADED_MODULES = """
    argparse asyncio base64 bisect calendar concurrent.futures configparser csv dataclasses decimal difflib
    email.mime.multipart email.mime.text email.parser email.policy email.utils encodings.ascii encodings.cp437
    encodings.idna encodings.latin_1 encodings.unicode_escape encodings.utf_8_sig fractions getpass glob gzip hmac html
    html.parser http.client http.cookiejar http.cookies http.server importlib.metadata importlib.resources json
    logging.config logging.handlers mimetypes netrc pickle platform pprint queue secrets shlex shutil sqlite3 ssl
    statistics string tarfile tempfile textwrap tomllib traceback urllib.request uuid webbrowser xml.dom.minidom
    xml.etree.ElementTree zipfile zoneinfo _strptime
    cryptography.fernet cryptography.x509 cryptography.hazmat.backends.openssl lxml.etree lxml.html orjson regex rpds
    PIL.Image PIL.JpegImagePlugin PIL.PngImagePlugin
"""

redirections = {
    STANDARD_LIBRARY_PATH: BUILD_STANDARD_LIBRARY_PATH,
    "/toolpen/runtime": f"{STAGING_PATH}/lib",
}


class Redirected:
    """A function whose first argument is a path that `redirections` applies to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], str | os.PathLike):
            path = os.fspath(args[0])
            if prefix := next((prefix for prefix in redirections if path.startswith(prefix)), None):
                args = (redirections[prefix] + path.removeprefix(prefix), *args[1:])
        return self.function(*args, **kwargs)


def redirect_paths() -> Callable[[], None]:
    """Returns a function that ends the redirection."""
    targets = [(module, name) for module in (os, posix) for name in ("stat", "lstat", "listdir", "scandir")]
    targets += [(_io, "open_code"), (builtins, "open"), (io, "open")]
    for module, name in targets:
        setattr(module, name, Redirected(getattr(module, name)))

    def end_redirection() -> None:
        redirections.clear()
        for module, name in targets:
            if isinstance(function := getattr(module, name), Redirected):
                setattr(module, name, function.function)

    return end_redirection


def relocate_loaded_modules() -> None:
    """Corrects the paths of the modules that were imported before this one."""
    for module in list(sys.modules.values()):
        if (getattr(module, "__file__", None) or "").startswith(f"{BUILD_STANDARD_LIBRARY_PATH}/"):
            module.__file__ = f"{STANDARD_LIBRARY_PATH}{str(module.__file__).removeprefix(BUILD_STANDARD_LIBRARY_PATH)}"
            if hasattr(module, "__path__"):
                module.__path__[:] = [os.path.dirname(module.__file__)]


def copy_standard_library() -> None:
    import shutil

    is_omitted = shutil.ignore_patterns(*OMITTED_STANDARD_MODULES.split())
    for directory, subdirectories, files in os.walk(BUILD_STANDARD_LIBRARY_PATH):
        subdirectories[:] = set(subdirectories) - is_omitted(directory, subdirectories)
        destination = f"{STAGING_PATH}/lib/stdlib{directory.removeprefix(BUILD_STANDARD_LIBRARY_PATH)}"
        os.makedirs(destination)
        for name in files:
            with open(f"{directory}/{name}", "rb") as source, open(f"{destination}/{name}", "wb") as file:
                file.write(source.read())


def build_snapshot() -> Callable[[], None]:
    """Returns the function that runs the command line."""
    sys.dont_write_bytecode = True
    relocate_loaded_modules()
    end_redirection = redirect_paths()
    sys.path[:] = [STANDARD_LIBRARY_PATH, "/toolpen/runtime/site-packages", "/world", "/bundled", STAGING_PATH]
    sys.prefix = sys.exec_prefix = sys.base_prefix = sys.base_exec_prefix = "/toolpen/runtime"

    import tomllib

    from toolpen_runtime.installation import install_runtime

    with open(f"{STAGING_PATH}/native-packages.toml", "rb") as file:
        placeholder_packages = [name for names in tomllib.load(file)["importable"].values() for name in names]
    install_runtime(f"{STAGING_PATH}/extensions", placeholder_packages)

    import warm_up
    from toolpen_runtime import main, paths
    from toolpen_runtime.imports.preloaded import record_modules

    os._exit = main.exit_process  # type: ignore[assignment]
    sys.path.insert(1, SITE_PACKAGES_PATH)
    for name in sorted(os.listdir(f"{STAGING_PATH}/preloaded")):
        redirections[SITE_PACKAGES_PATH] = f"{STAGING_PATH}/preloaded/{name}"
        sys.path_importer_cache.clear()
        with record_modules(), warm_up.capture_output():
            for module_name in PRELOADED_MODULES.split():
                importlib.import_module(module_name)
            warm_up.WARM_UP_FUNCTIONS[name]()
    copy_standard_library()
    warm_up.reset_cached_state()
    end_redirection()
    sys.pycache_prefix = paths.CACHE_PATH
    # The collector would otherwise touch, and so copy, every page of the snapshot.
    gc.collect()
    gc.freeze()
    return main.run_command


run_command = build_snapshot()


class Run:
    """The export `wasi:cli/run`."""

    def run(self) -> None:
        run_command()
