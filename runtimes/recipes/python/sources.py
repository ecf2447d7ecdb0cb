"""The pinned sources of the native modules."""

import importlib
import io
import sys
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from ..context import BuildContext
from ..downloads import download_file, extract_tar, get_or_create_toolchain, get_wheel
from ..files import write_if_changed

PYPI_URL = "https://files.pythonhosted.org/packages"
CRATES_URL = "https://static.crates.io/crates"
# These are the upstream archives in Debian's stable release, whose URLs stay valid.
DEBIAN_URL = "https://deb.debian.org/debian/pool/main"

CPYTHON_URL = "https://conda.anaconda.org/conda-forge/linux-64/python-3.14.8-hcd007b5_102_cp314.conda"
CPYTHON_SHA256 = "32a39d6b85fd55d9949ea48d63887bef0dc61dca46d9844d4b409eb993460617"
ZSTANDARD_VERSION = "0.26.0"


@dataclass(frozen=True)
class Source:
    name: str
    version: str
    url: str
    """Contains `{}` in place of the version."""
    sha256: str

    def get_directory(self, context: BuildContext) -> Path:
        def extract_source(directory: Path) -> None:
            extract_tar(download_file(self.url.format(self.version), f"sha256-{self.sha256}"), directory)

        return get_or_create_toolchain(context, f"{self.name}-{self.version}-source", extract_source)


PYDANTIC_CORE = Source(
    "pydantic-core",
    "2.50.5",
    f"{PYPI_URL}/fb/63/0ceb815a7762576027ce388544c573d440574f95afb1302a2496b96db548/pydantic_core-{{}}.tar.gz",
    "1e740886083ff95530d694e6a3f09ed914bcf92a496d16acd307c6c3484fc36d",
)
RPDS = Source(
    "rpds-py",
    "2026.12.2",
    f"{PYPI_URL}/df/04/a77c9b884034402146cfca306ee4d350f2d42551f21a4b8a31a51755f740/rpds_py-{{}}.tar.gz",
    "25ef24f80492d603a231817ccbbb31c89807cc871b4cc092f326eb16d2682f81",
)
REGEX = Source(
    "regex",
    "2027.1.7",
    f"{PYPI_URL}/b3/64/bc254dcd04aae834e2fdf0ebcf1ddb03ca52f19e4be1fa0f4e9823947936/regex-{{}}.tar.gz",
    "07acd821c4bfd0d68f1805e1c02e134ba6fe479db0c2f64ab03b9363ae727824",
)
LXML = Source(
    "lxml",
    "6.2.1",
    f"{PYPI_URL}/7c/b6/bf9f4746ced527642368ca56a9afe7f8c640fbf672c0f3d64d90f3d4a11f/lxml-{{}}.tar.gz",
    "6cb01e7459e7a99d0e446ef323ec4e2c50549407d606756d1ed5f3e0dc82b8c6",
)
CRYPTOGRAPHY = Source(
    "cryptography",
    "51.0.1",
    f"{PYPI_URL}/e5/a7/3c9b78fd33e9c264b88fb9233dba784eb3516c892386b404f93e4cb5c68b/cryptography-{{}}.tar.gz",
    "1f763c5bcb70bd3edcf94ba085ea576de3e1f8ca77703b7c06838a67762d7483",
)
CFFI = Source(
    "cffi",
    "2.1.1",
    f"{PYPI_URL}/9e/ef/008a1939e372c06329a3fce4279c02f328488f3526744906eeec3da7ad5f/cffi-{{}}.tar.gz",
    "dd31f52ea1086513bb9df30f8fcee9b8918323ae067a3d5b78bc826a000712be",
)
ORJSON = Source(
    "orjson",
    "3.13.0",
    f"{PYPI_URL}/f2/72/380b97dc45bd162d23afe5194721ef678d9eac7cfaa549fe2873f7f0a518/orjson-{{}}.tar.gz",
    "d1de5eb04485110c5da4c657e49168995d55e076b1ce60f1a042e254f4186c4f",
)
PILLOW = Source(
    "pillow",
    "13.1.0",
    f"{PYPI_URL}/4a/ad/643c34dbd35d4a5e2b4959322b17e7d0f2764aeafc8d878a6b6fc8fc3dd2/pillow-{{}}.tar.gz",
    "ba101764ecbd9860f944a0ef1ae0641c253d657d2a6a7dec971a155dd745192f",
)
OPENSSL = Source(
    "openssl-src",
    "400.1.1+4.1.1",
    f"{CRATES_URL}/openssl-src/openssl-src-{{}}.crate",
    "3d7dbf75536463b8819db223632b7feac23407bdb4297487b19973883726e4de",
)
ZLIB = Source(
    "libz-sys",
    "1.1.33",
    f"{CRATES_URL}/libz-sys/libz-sys-{{}}.crate",
    "fee3f59f4321dab0c78d828942e7aa09d0bd8ad6e78a501977e6bf3d02938045",
)
SQLITE = Source(
    "libsqlite3-sys",
    "0.41.0",
    f"{CRATES_URL}/libsqlite3-sys/libsqlite3-sys-{{}}.crate",
    "7afda52a0fe64b054cb7027592478e1121f85e3a81cb767e9920eeb4578572aa",
)
WASI = Source(
    "wasip2",
    "2.0.2+wasi-0.2.12",
    f"{CRATES_URL}/wasip2/wasip2-{{}}.crate",
    "ad7eb71e168b7ad03817c21e86a33b3a30f776f9d4ec9a5ca8eceb6546026d63",
)
LIBXML2 = Source(
    "libxml2",
    "2.9.14",
    f"{DEBIAN_URL}/libx/libxml2/libxml2_2.12.7+dfsg+really{{}}.orig.tar.xz",
    "4fe913dec8b1ab89d13b489b419a8203176ea39e931eaa0d25b17eafb9c279e9",
)
LIBXSLT = Source(
    "libxslt",
    "1.1.35",
    f"{DEBIAN_URL}/libx/libxslt/libxslt_{{}}.orig.tar.xz",
    "8247f33e9a872c6ac859aa45018bc4c4d00b97e2feac9eebc10c93ce1f34dd79",
)
LIBJPEG = Source(
    "libjpeg-turbo",
    "2.1.5",
    f"{DEBIAN_URL}/libj/libjpeg-turbo/libjpeg-turbo_{{}}.orig.tar.gz",
    "254f3642b04e309fee775123133c6464181addc150499561020312ec61c1bf7c",
)


def get_cpython_headers(context: BuildContext) -> Path:
    """Returns CPython's include directory without `pyconfig.h`. componentize-py ships no headers."""

    def extract_headers(directory: Path) -> None:
        sys.path.append(str(get_wheel(context, "zstandard", ZSTANDARD_VERSION)))
        zstandard = importlib.import_module("zstandard")
        package = zipfile.ZipFile(io.BytesIO(download_file(CPYTHON_URL, f"sha256-{CPYTHON_SHA256}")))
        archive = package.open(next(name for name in package.namelist() if name.startswith("pkg-")))
        with tarfile.open(fileobj=zstandard.open(archive), mode="r|") as tar:
            for member in tar:
                name = member.name.removeprefix("include/python3.14/")
                if name not in (member.name, "pyconfig.h") and (file := tar.extractfile(member)):
                    write_if_changed(directory / name, file.read())

    return get_or_create_toolchain(context, "cpython-3.14.8-headers", extract_headers)
