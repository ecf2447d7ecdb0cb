"""Applies the changes that toolpen documents for a listing to a native server's listing."""

import hashlib
import re
import unicodedata

from harness import Json

_MAX_NAME_LENGTH = 52
_MAX_DESCRIPTION_LENGTH = 4096
_MAX_TITLE_LENGTH = 256
_TOOL_HINTS = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"]
_VARIATION_SELECTORS = re.compile("[\ufe00-\ufe0f]")


def build_listed_name(plugin: str, name: str) -> str:
    """Returns the name under which toolpen lists the tool or prompt `name`."""
    listed_name = f"{plugin}_{re.sub(r'[^A-Za-z0-9_-]', '_', name)}"
    if len(listed_name) <= _MAX_NAME_LENGTH:
        return listed_name
    return f"{listed_name[: _MAX_NAME_LENGTH - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def select_tool_fields(tool: Json) -> Json:
    """Returns the compared fields of a tool from either side."""
    annotations = tool.get("annotations") or {}
    return {
        "title": tool.get("title") or annotations.get("title"),
        "description": tool.get("description"),
        "inputSchema": _remove_draft_7_marker(tool["inputSchema"]),
        "outputSchema": _remove_draft_7_marker(tool.get("outputSchema")),
        "hints": {hint: annotations[hint] for hint in _TOOL_HINTS if annotations.get(hint) is not None},
    }


def sanitize_native_tool(fields: Json) -> Json:
    """Returns what toolpen must list for the `select_tool_fields` of a native tool."""
    fields = _sanitize_descriptions(fields)
    fields["title"] = fields["title"] and _truncate_text(fields["title"], _MAX_TITLE_LENGTH)
    input_schema = fields["inputSchema"]
    keywords = input_schema.keys() - {"type", "title", "description"}
    if not keywords or (keywords == {"additionalProperties"} and input_schema["additionalProperties"] is False):
        input_schema["properties"] = {}
    for schema in filter(None, [input_schema, fields["outputSchema"]]):
        for name, subschema in schema.get("properties", {}).items():
            if isinstance(subschema, bool):
                schema["properties"][name] = {} if subschema else {"not": {}}
    return fields


def _remove_draft_7_marker(schema: Json) -> Json:
    """toolpen removes the marker only where the meaning stays the same, so it is ignored on both sides."""
    if schema and "draft-07" in schema.get("$schema", ""):
        return {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    return schema


def _sanitize_descriptions(value: Json, key: str = "") -> Json:
    if isinstance(value, dict):
        return {key: _sanitize_descriptions(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_sanitize_descriptions(item) for item in value]
    if not isinstance(value, str) or key not in ("title", "description"):
        return value
    text = "".join(
        character
        for character in _VARIATION_SELECTORS.sub("", value)
        if character in "\n\t" or unicodedata.category(character) not in ("Cc", "Cf", "Zl", "Zp")
    )
    return _truncate_text(text, _MAX_DESCRIPTION_LENGTH)


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"
