"""Builds lxml with libxml2 and libxslt."""

from pathlib import Path

from .sources import LIBXML2, LIBXSLT
from .toolchain import MISSING_DUP, Toolchain, encode_version, fill_template, format_defines

LIBXML2_FILES = """
    SAX SAX2 HTMLparser HTMLtree buf c14n catalog chvalid dict encoding entities error globals hash list parser
    parserInternals pattern relaxng schematron threads tree uri valid xinclude xmlIO xmlmemory xmlreader xmlregexp
    xmlsave xmlschemas xmlschemastypes xmlstring xmlunicode xmlwriter xpath xpointer
"""
LIBXML2_FEATURES = """
    TREE OUTPUT PUSH READER PATTERN WRITER SAX1 VALID HTML C14N CATALOG XPATH XPTR XINCLUDE ICONV ISO8859X REGEXPS
    SCHEMAS SCHEMATRON
"""
LIBC_FEATURES = """
    CTYPE_H ERRNO_H FCNTL_H FLOAT_H INTTYPES_H LIMITS_H LOCALE_H MATH_H STDARG_H STDINT_H STDLIB_H STRING_H STRINGS_H
    SYS_STAT_H SYS_TIME_H SYS_TYPES_H TIME_H UNISTD_H CLOCK_GETTIME GETTIMEOFDAY GMTIME_R LOCALTIME_R RAND RAND_R SRAND
    STAT TIME VA_COPY
"""
LIBEXSLT_VERSION = "0.8.20"


def build_lxml(toolchain: Toolchain, directory: Path) -> None:
    libxml2 = LIBXML2.get_directory(toolchain.context)
    libxslt = LIBXSLT.get_directory(toolchain.context)
    config_directory = toolchain.write_headers(generate_config_headers(libxml2, libxslt))
    include_directories = [config_directory, libxml2 / "include", libxslt]

    library_include_directories = [*include_directories, config_directory / "libxslt"]
    xml_sources = [libxml2 / f"{name}.c" for name in LIBXML2_FILES.split()]
    library_objects = toolchain.compile_c(xml_sources, library_include_directories, [MISSING_DUP])
    xslt_sources = sorted(libxslt.glob("lib*xslt/*.c"))
    library_objects += toolchain.compile_c(xslt_sources, library_include_directories, ["WITH_PROFILER"])

    package = directory / "src" / "lxml"
    include_directories += [package, package / "includes", directory / "src", *toolchain.python_include_directories]
    defines = ["CYTHON_CLINE_IN_TRACEBACK=0"]
    etree, objectify = toolchain.compile_c([package / "etree.c", package / "objectify.c"], include_directories, defines)
    toolchain.link_extension("lxml.etree", [etree, *library_objects])
    toolchain.link_extension("lxml.objectify", [objectify, *library_objects])


def generate_config_headers(libxml2: Path, libxslt: Path) -> dict[str, str]:
    xml_values: dict[str, object] = {f"WITH_{feature}": 1 for feature in LIBXML2_FEATURES.split()}
    xml_values |= {"VERSION": LIBXML2.version, "LIBXML_VERSION_NUMBER": encode_version(LIBXML2.version)}
    xslt_values = {"VERSION": LIBXSLT.version, "LIBXSLT_VERSION_NUMBER": encode_version(LIBXSLT.version)}
    exslt_values = {"LIBEXSLT_VERSION": LIBEXSLT_VERSION, "LIBEXSLT_VERSION_NUMBER": encode_version(LIBEXSLT_VERSION)}
    return {
        "config.h": format_defines(LIBC_FEATURES) + "#define ICONV_CONST\n",
        "libxml/xmlversion.h": fill_template(libxml2 / "include/libxml/xmlversion.h.in", xml_values),
        "libxslt/xsltconfig.h": fill_template(libxslt / "libxslt/xsltconfig.h.in", xslt_values),
        "libexslt/exsltconfig.h": fill_template(libxslt / "libexslt/exsltconfig.h.in", exslt_values),
    }
