"""Packs the locale data of `Intl`, which `javascript/node/intl/locale-data.ts` reads."""

import json
import re
import zlib
from pathlib import Path

from .files import write_if_changed

_CLASS_NAMES = ("DateTimeFormat", "DisplayNames", "ListFormat", "NumberFormat", "PluralRules", "RelativeTimeFormat")

# Each locale takes about 60 kB, so all of CLDR would be larger than the runtime.
_INCLUDED_LOCALES = """
    ar ar-AE ar-EG ar-SA bg bn ca cs da de de-AT de-CH el en en-AU en-CA en-GB en-HK en-IE en-IN en-NZ en-PH en-SG en-ZA
    es es-419 es-AR es-CL es-CO es-MX es-US et fa fi fil fr fr-BE fr-CA fr-CH he hi hr hu id it ja ko lt lv ms nb nl
    nl-BE no pl pt pt-PT ro ru sk sl sr sv sw ta th tr uk ur vi zh zh-Hans zh-Hant zh-Hant-HK
"""


def pack_locale_data(node_modules: Path, library_directory: Path) -> None:
    """Writes `intl/CLASS/LOCALE.js.zlib`, and `intl/CLASS/index.json`, which tells which locales are included."""
    included_locales = set(_INCLUDED_LOCALES.split())
    for class_name in _CLASS_NAMES:
        sources = sorted((node_modules / f"@formatjs/intl-{class_name.lower()}/locale-data").glob("*.js"))
        directory = library_directory / "intl" / class_name
        index = {source.stem: source.stem in included_locales for source in sources}
        write_if_changed(directory / "index.json", json.dumps(index).encode())
        for source in sources:
            if index[source.stem]:
                write_if_changed(directory / f"{source.name}.zlib", zlib.compress(_read_source(class_name, source)))


def _read_source(class_name: str, path: Path) -> bytes:
    source = path.read_text("utf-8")
    if class_name == "DateTimeFormat":
        # V8 replaces CLDR's narrow no-break space, as in "3:05 PM", by a plain one.
        source = re.sub(r"\u202f|\\+u202[fF]", " ", source)
    return source.encode()
