"""Downloads pinned packages into the toolchains directory, once each."""

import base64
import hashlib
import io
import os
import shutil
import sys
import tarfile
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path

from .commands import run_command
from .context import BuildContext, BuildError

DEFAULT_NPM_REGISTRY = "https://registry.npmjs.org"
DOWNLOAD_TIMEOUT_SECONDS = 120


def get_or_create_toolchain(context: BuildContext, name: str, create: Callable[[Path], None]) -> Path:
    """Returns the toolchain directory `name`. If it is absent, `create` fills a staging directory that is renamed."""
    directory = context.toolchains_directory / name
    if not directory.exists():
        print(f"Downloading {name} into {context.toolchains_directory}. This happens once.", file=sys.stderr)
        context.toolchains_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=context.toolchains_directory) as temporary_directory:
            staging_directory = Path(temporary_directory) / name
            staging_directory.mkdir()
            create(staging_directory)
            # A concurrent build may have finished the same download.
            if not directory.exists():
                staging_directory.rename(directory)
    return directory


def get_wheel(context: BuildContext, package: str, version: str) -> Path:
    """Returns the directory in which the PyPI wheel `package==version` is installed, without its dependencies."""

    def install_wheel(directory: Path) -> None:
        options = ["--quiet", "--no-compile", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check"]
        run_command(
            [sys.executable, "-I", "-m", "pip", "install", *options, "--target", directory, f"{package}=={version}"],
            environment={"PIP_ROOT_USER_ACTION": "ignore", "PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0"},
        )

    return get_or_create_toolchain(context, f"{package}-{version}", install_wheel)


def get_npm_package(context: BuildContext, package: str, version: str, integrity: str) -> Path:
    """Returns the directory with the files of an npm package. `integrity` is the value from a package-lock.json."""
    registry = os.environ.get("NPM_CONFIG_REGISTRY", DEFAULT_NPM_REGISTRY).rstrip("/")
    url = f"{registry}/{package}/-/{package.rpartition('/')[2]}-{version}.tgz"
    name = f"npm-{package.replace('/', '+')}-{version}"
    return get_or_create_toolchain(
        context, name, lambda directory: extract_tar(download_file(url, integrity), directory)
    )


def download_file(url: str, integrity: str) -> bytes:
    """Returns the body of `url`. `integrity` is `ALGORITHM-DIGEST`, with the digest in base64 or hexadecimal."""
    try:
        with urllib.request.urlopen(url, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
            contents: bytes = response.read()
    except OSError as error:
        raise BuildError(f"failed to download {url}: {error}") from error
    algorithm, _, expected_digest = integrity.partition("-")
    digest = hashlib.new(algorithm, contents).digest()
    if expected_digest not in (base64.b64encode(digest).decode(), digest.hex()):
        raise BuildError(f"{url} does not have the pinned digest {integrity}")
    return contents


def extract_tar(archive: bytes, directory: Path) -> None:
    """Extracts the regular files of `archive` into `directory`, without the first component of their paths."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            if not member.isfile() or (contents := tar.extractfile(member)) is None:
                continue
            path = (directory / member.name.partition("/")[2]).resolve()
            if not path.is_relative_to(directory.resolve()):
                raise BuildError(f"the archive entry {member.name!r} is outside its directory")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(contents, file)
            path.chmod(0o755 if member.mode & 0o100 else 0o644)
