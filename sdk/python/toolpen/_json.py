"""Serializes the values that type hints can describe as JSON."""

import base64
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

Extra = Mapping[str, Any] | None
"""Additional MCP fields, such as `annotations`, `icons` or `_meta`."""


def _to_json_value(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    match value:
        case enum.Enum():
            return value.value
        case datetime.date() | datetime.time():
            return value.isoformat()
        case uuid.UUID() | pathlib.PurePath() | decimal.Decimal():
            return str(value)
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case Mapping():
            return dict(value)
        case Iterable():
            return list(value)
    raise TypeError(f"{type(value).__name__} is not JSON serializable; use a dataclass, dict, list, string or number")


_encode = json.JSONEncoder(default=_to_json_value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def replace_surrogates(text: str) -> str:
    """Replaces lone surrogates, which would trap the instance when passed to the host."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def serialize_json(value: object) -> str:
    return replace_surrogates(_encode(value))


def serialize_extra(extra: Extra) -> str | None:
    return serialize_json(extra) if extra else None
