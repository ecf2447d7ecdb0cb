"""Builds Pillow with zlib and libjpeg-turbo."""

import re
from pathlib import Path

from .sources import LIBJPEG, PILLOW, ZLIB
from .toolchain import Toolchain, fill_template

ZLIB_FILES = "adler32 crc32 deflate inffast inflate inftrees trees zutil"
PILLOW_FILES = "_imaging decode display encode map outline path"


def build_pillow(toolchain: Toolchain, directory: Path) -> None:
    zlib = ZLIB.get_directory(toolchain.context) / "src" / "zlib"
    objects = toolchain.compile_c([zlib / f"{name}.c" for name in ZLIB_FILES.split()], [])

    libjpeg = LIBJPEG.get_directory(toolchain.context)
    jpeg_include_directories = [toolchain.write_headers(generate_jpeg_headers(libjpeg)), libjpeg]
    objects += toolchain.compile_c(list_jpeg_sources(libjpeg), jpeg_include_directories)

    include_directories = [toolchain.copy_headers("pillow"), zlib, *jpeg_include_directories]
    include_directories += toolchain.python_include_directories
    defines = ["HAVE_LIBZ", "HAVE_LIBJPEG", f'PILLOW_VERSION="{PILLOW.version}"']
    sources = [directory / "src" / f"{name}.c" for name in PILLOW_FILES.split()]
    sources += sorted(directory.glob("src/libImaging/*.c"))
    objects += toolchain.compile_c(sources, include_directories, defines)
    toolchain.link_extension("PIL._imaging", objects)
    for name in ("_imagingmath", "_imagingmorph"):
        module_objects = toolchain.compile_c([directory / "src" / f"{name}.c"], include_directories, defines)
        toolchain.link_extension(f"PIL.{name}", [*module_objects, *objects])


def generate_jpeg_headers(libjpeg: Path) -> dict[str, str]:
    major, minor, patch = map(int, LIBJPEG.version.split("."))
    values = {
        "JPEG_LIB_VERSION": 62,
        "VERSION": LIBJPEG.version,
        "LIBJPEG_TURBO_VERSION_NUMBER": major * 1000000 + minor * 1000 + patch,
        "MEM_SRCDST_SUPPORTED": 1,
        "BITS_IN_JSAMPLE": 8,
        "INLINE": "inline",
        "THREAD_LOCAL": "",
        "SIZE_T": 4,
    }
    return {name: fill_template(libjpeg / f"{name}.in", values) for name in ("jconfig.h", "jconfigint.h", "jversion.h")}


def list_jpeg_sources(libjpeg: Path) -> list[Path]:
    source_list = (libjpeg / "CMakeLists.txt").read_text(encoding="utf-8").partition("set(JPEG_SOURCES")[2]
    return [libjpeg / name for name in (*re.findall(r"\w+\.c", source_list.partition(")")[0]), "jsimd_none.c")]
