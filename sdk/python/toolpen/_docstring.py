"""Splits a docstring in the Google, NumPy or Sphinx style into a description and parameter descriptions."""

import inspect
import re

_HEADING = r"(?:Args|Arguments|Parameters|Attributes)"
_GOOGLE = re.compile(rf"^{_HEADING}:\n((?:[ \t]+.*\n|\n)+)", re.MULTILINE)
_NUMPY = re.compile(rf"^{_HEADING}\n-{{3,}}\n((?:(?!.+\n-{{3,}}\n).*\n)+)", re.MULTILINE)
_GOOGLE_ENTRY = re.compile(r"^([ \t]+)(\w+)(?: *\(.*?\))? *:(.*\n(?:\1[ \t]+.*\n)*)", re.MULTILINE)
_NUMPY_ENTRY = re.compile(r"^(\w+)(?: *:.*)?\n((?:[ \t]+.*\n)*)", re.MULTILINE)
_SPHINX_ENTRY = re.compile(r"^:(param|type) (?:[^:\n]* )?(\w+):(.*\n(?:[ \t]+.*\n)*)", re.MULTILINE)


def parse_docstring(docstring: str | None) -> tuple[str | None, dict[str, str]]:
    description = inspect.cleandoc(docstring or "") + "\n"
    entries = [(name, text) for kind, name, text in _SPHINX_ENTRY.findall(description) if kind == "param"]
    for section in _GOOGLE.findall(description):
        entries += [(name, text) for _, name, text in _GOOGLE_ENTRY.findall(section)]
    for section in _NUMPY.findall(description):
        entries += _NUMPY_ENTRY.findall(section)
    for pattern in (_SPHINX_ENTRY, _GOOGLE, _NUMPY):
        description = pattern.sub("", description)
    return description.strip() or None, {name: " ".join(text.split()) for name, text in entries}
