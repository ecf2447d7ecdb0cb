"""Bundles the JavaScript runtime's TypeScript with esbuild, without Node.js or npm."""

import json
import platform
import shutil
import sys
from pathlib import Path

from .commands import run_command
from .context import BuildContext, BuildError
from .downloads import get_npm_package
from .files import compute_digest, recreate_directory, sync_directory
from .javascript_locales import pack_locale_data

NPM_ARCHITECTURES = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "arm64": "arm64"}

BUNDLE_OPTIONS = [
    *("--bundle", "--format=cjs", "--platform=node", "--target=esnext", "--log-level=warning"),
    "--define:__UNDICI_IS_NODE__=true",
]

# Each script is an expression, whose value native/src/lib.rs or core/libraries.ts calls.
MODULE_PROLOGUE = '"use strict"; const module = {};'
INTRINSICS_WRAPPER = (f"(() => {{ {MODULE_PROLOGUE}", "return module.exports.default; })()")
MAIN_WRAPPER = (
    f"((host) => {{ {MODULE_PROLOGUE} const require = (name) => host.requireBuiltin(name);",
    "return module.exports.default; })",
)
LIBRARY_WRAPPER = ('((module, require) => { "use strict";', "})")


def get_esbuild(context: BuildContext) -> Path:
    """Returns the executable for this machine, in the version that `package-lock.json` pins."""
    package = f"@esbuild/{sys.platform}-{NPM_ARCHITECTURES.get(platform.machine().lower(), platform.machine())}"
    entry = read_lock(context.source_directory).get(f"node_modules/{package}")
    if entry is None:
        raise BuildError(f"esbuild has no package {package} for this machine")
    directory = get_npm_package(context, package, entry["version"], entry["integrity"])
    return directory / ("esbuild.exe" if sys.platform == "win32" else "bin/esbuild")


def build_scripts(context: BuildContext, esbuild: Path, library_directory: Path) -> None:
    scripts_directory = context.work_directory / "scripts"
    for name in ("core", "node"):
        sync_directory(context.source_directory / name, scripts_directory / name)
    node_modules = install_packages(context, scripts_directory / "node")

    def bundle(entries: list[Path], wrapper: tuple[str, str], output_directory: Path, *options: str) -> None:
        wrapper_options = [f"--banner:js={wrapper[0]}", f"--footer:js={wrapper[1]}"]
        run_command(
            [esbuild, *entries, *BUNDLE_OPTIONS, *wrapper_options, f"--outdir={output_directory}", *options],
            directory=scripts_directory,
        )

    libraries = sorted((scripts_directory / "node/lib").glob("*.ts"))
    library_names = json.dumps(" ".join(library.stem for library in libraries))
    bundle([Path("core/intrinsics.ts")], INTRINSICS_WRAPPER, library_directory)
    bundle([Path("core/main.ts")], MAIN_WRAPPER, library_directory, f"--define:LIBRARY_NAMES={library_names}")
    bundle(libraries, LIBRARY_WRAPPER, library_directory / "libraries")
    pack_locale_data(node_modules, library_directory)


def install_packages(context: BuildContext, project_directory: Path) -> Path:
    """Installs the locked production dependencies of `project_directory`, and returns its `node_modules`."""
    node_modules = project_directory / "node_modules"
    marker = node_modules / f".{compute_digest((project_directory / 'package-lock.json').read_bytes())}"
    if not marker.exists():
        recreate_directory(node_modules)
        for path, entry in read_lock(project_directory).items():
            if path and not entry.get("dev"):
                package = path.rpartition("node_modules/")[2]
                package_directory = get_npm_package(context, package, entry["version"], entry["integrity"])
                shutil.copytree(package_directory, project_directory / path, dirs_exist_ok=True)
        marker.touch()
    return node_modules


def read_lock(project_directory: Path) -> dict[str, dict[str, str]]:
    """Returns the entries of `package-lock.json`, by the path at which each is installed."""
    packages: dict[str, dict[str, str]] = json.loads((project_directory / "package-lock.json").read_bytes())["packages"]
    return packages
