"""Wraps a plugin author's function with its schemas and argument decoder, which are computed at build time."""

import inspect
import json
import typing
from collections.abc import Callable
from typing import Any

from . import _docstring, _schema
from ._content import Content, ToolResult
from ._errors import BadArguments

_SCALAR_TYPES = {"string", "integer", "number", "boolean", "null"}


class Handler:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.description, parameter_docs = _docstring.parse_docstring(function.__doc__)
        self._hints = typing.get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters.values()
        self._has_var_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        fields = [
            self._create_field(parameter) for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD
        ]
        self.input_schema, self._decode_arguments = _schema.build_object_codec(fields, parameter_docs)
        self._function = make_synchronous(function)

    def _create_field(self, parameter: inspect.Parameter) -> _schema.Field:
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise TypeError(f"{parameter.name}: arguments are passed by keyword, so it cannot be positional-only")
        hint = self._hints.get(parameter.name, Any)
        return _schema.Field(parameter.name, hint, parameter.default is parameter.empty, parameter.default)

    def build_output_schema(self) -> _schema.Schema | None:
        """Returns None if the function returns a scalar or content, or has no return annotation."""
        hint = self._hints.get("return", Any)
        if _contains_content_type(hint):
            return None
        schema = _schema.build_hint_codec(hint).schema
        return None if _is_scalar_schema(schema) else schema

    def call(self, arguments: dict[str, Any]) -> Any:
        try:
            decoded = self._decode_arguments(arguments)
        except ValueError as error:
            raise BadArguments(str(error)) from None
        return self._function(**(arguments | decoded if self._has_var_keyword else decoded))

    def call_with_strings(self, arguments: dict[str, str]) -> Any:
        """Parses each string as its parameter's type, because prompts and URI templates supply only strings."""
        properties = self.input_schema["properties"]
        return self.call(
            {name: _parse_string_argument(name, text, properties.get(name, {})) for name, text in arguments.items()}
        )


def make_synchronous(function: Callable[..., Any]) -> Callable[..., Any]:
    if not inspect.iscoroutinefunction(function):
        return function
    from ._loop import run_coroutine  # Imported here so that only async plugins load asyncio.

    return lambda *args, **kwargs: run_coroutine(function(*args, **kwargs))


def _contains_content_type(hint: Any) -> bool:
    return hint in (ToolResult, *typing.get_args(Content)) or any(map(_contains_content_type, typing.get_args(hint)))


def _get_json_types(schema: _schema.Schema) -> set[str]:
    if "anyOf" in schema:
        return set().union(*map(_get_json_types, schema["anyOf"]))
    json_types = schema.get("type", "object" if "$ref" in schema else "string")
    return {json_types} if isinstance(json_types, str) else set(json_types)


def _is_scalar_schema(schema: _schema.Schema) -> bool:
    return _get_json_types(schema) <= _SCALAR_TYPES


def _parse_string_argument(name: str, text: str, schema: _schema.Schema) -> Any:
    json_types = _get_json_types(schema)
    try:
        value = text if "string" in json_types else json.loads(text)
        if _schema.matches_schema(schema, value):
            return value
    except ValueError:
        pass
    expected = ", ".join(map(str, schema["enum"])) if "enum" in schema else " or ".join(sorted(json_types))
    raise BadArguments(f"{name}: expected {expected}")
