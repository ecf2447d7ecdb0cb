"""Converts a type hint into a JSON Schema and a decoder from JSON to the hinted type."""

import base64
import collections.abc as abc
import dataclasses
import datetime
import decimal
import enum
import inspect
import json
import pathlib
import types
import typing
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from . import _docstring
from ._json import serialize_json

Schema = dict[str, Any]
Decoder = Callable[[Any], Any]


class Codec(NamedTuple):
    """A JSON Schema, and the function that decodes a value which matches it."""

    schema: Schema
    decode: Decoder


class Field(NamedTuple):
    name: str
    hint: Any
    required: bool
    default: object = None


def _identity(value: Any) -> Any:
    return value


def _create_string_codec(decode: Decoder, **keywords: str) -> Codec:
    return Codec({"type": "string", **keywords}, decode)


_SCALAR_CODECS: dict[Any, Codec] = {
    Any: Codec({}, _identity),
    object: Codec({}, _identity),
    types.NoneType: Codec({"type": "null"}, _identity),
    bool: Codec({"type": "boolean"}, _identity),
    int: Codec({"type": "integer"}, int),
    float: Codec({"type": "number"}, float),
    str: _create_string_codec(_identity),
    bytes: _create_string_codec(lambda text: base64.b64decode(text, validate=True), contentEncoding="base64"),
    datetime.datetime: _create_string_codec(datetime.datetime.fromisoformat, format="date-time"),
    datetime.date: _create_string_codec(datetime.date.fromisoformat, format="date"),
    datetime.time: _create_string_codec(datetime.time.fromisoformat, format="time"),
    decimal.Decimal: _create_string_codec(decimal.Decimal, pattern=r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"),
    pathlib.Path: _create_string_codec(pathlib.Path),
    uuid.UUID: _create_string_codec(uuid.UUID, format="uuid"),
}
_JSON_TYPES: dict[type, str] = {
    types.NoneType: "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_COLLECTION_CONSTRUCTORS: dict[Any, Callable[[Iterable[Any]], Any]] = {
    list: list,
    abc.Sequence: list,
    abc.Collection: list,
    abc.Iterable: list,
    abc.Iterator: iter,
    tuple: tuple,
    set: set,
    abc.Set: set,
    frozenset: frozenset,
}


def build_hint_codec(hint: Any) -> Codec:
    builder = _CodecBuilder()
    return builder.attach_definitions(builder.build_codec(hint))


def build_object_codec(fields: Iterable[Field], field_docs: Mapping[str, str]) -> Codec:
    """Returns the codec of an object. Its `decode` returns a dict of the fields that are present."""
    builder = _CodecBuilder()
    return builder.attach_definitions(builder.build_object_codec(fields, field_docs))


def matches_schema(schema: Schema, value: Any) -> bool:
    """Returns whether `value` matches the types and enums of `schema`, which must not be recursive."""
    return _CodecBuilder().matches_schema(schema, value)


class _CodecBuilder:
    """Inlines each type, except a recursive one, which goes under `$defs`."""

    def __init__(self) -> None:
        self.hints_in_progress: set[Any] = set()
        self.definition_names: dict[Any, str] = {}
        self.definitions: dict[str, Codec] = {}

    def attach_definitions(self, codec: Codec) -> Codec:
        if not self.definitions:
            return codec
        definitions = {name: definition.schema for name, definition in self.definitions.items()}
        return Codec({**self.resolve_reference(codec.schema), "$defs": definitions}, codec.decode)

    def resolve_reference(self, schema: Schema) -> Schema:
        definition = self.definitions.get(schema.get("$ref", "").removeprefix("#/$defs/"))
        return definition.schema if definition else schema

    def build_codec(self, hint: Any) -> Codec:
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        if origin is typing.Annotated:
            return self.build_annotated_codec(arguments[0], arguments[1:])
        if origin in (typing.Required, typing.NotRequired):
            return self.build_codec(arguments[0])
        if origin in (typing.Union, types.UnionType):
            return self.build_union_codec([self.build_codec(member) for member in arguments])
        if origin is typing.Literal:
            return _build_enum_codec(arguments)
        if isinstance(hint, typing.NewType):
            return self.build_codec(hint.__supertype__)
        if scalar_codec := _SCALAR_CODECS.get(types.NoneType if hint is None else hint):
            return scalar_codec
        if origin is tuple and arguments and arguments[-1] is not ...:
            return self.build_tuple_codec(arguments, tuple)
        if origin in _COLLECTION_CONSTRUCTORS:
            return self.build_collection_codec(arguments[0] if arguments else Any, _COLLECTION_CONSTRUCTORS[origin])
        if origin in (dict, abc.Mapping):
            return self.build_mapping_codec(*(arguments or (str, Any)))
        if isinstance(hint, enum.EnumType):
            return _build_enum_codec(list(hint))
        return self.build_named_codec(hint)

    def build_annotated_codec(self, hint: Any, annotations: Iterable[object]) -> Codec:
        schema, decode = self.build_codec(hint)
        for annotation in annotations:
            if isinstance(annotation, str):
                schema = {**schema, "description": annotation}
            elif isinstance(annotation, Mapping):
                schema = {**schema, **annotation}
        return Codec(schema, decode)

    def build_collection_codec(self, hint: Any, constructor: Callable[[Iterable[Any]], Any]) -> Codec:
        items, decode = self.build_codec(hint)
        unique = {"uniqueItems": True} if constructor in (set, frozenset) else {}
        return Codec({"type": "array", "items": items, **unique}, lambda values: constructor(map(decode, values)))

    def build_tuple_codec(self, hints: Iterable[Any], constructor: Callable[[Iterable[Any]], Any]) -> Codec:
        items = [self.build_codec(hint) for hint in hints]
        schemas = [item.schema for item in items]
        return Codec(
            {"type": "array", "prefixItems": schemas, "minItems": len(items), "maxItems": len(items)},
            lambda values: constructor(item.decode(value) for item, value in zip(items, values, strict=True)),
        )

    def build_mapping_codec(self, key_hint: Any, value_hint: Any) -> Codec:
        if key_hint not in (str, int, Any):
            raise TypeError(f"the keys of a dict must be str or int, not {key_hint}")
        decode_key = self.build_codec(key_hint).decode
        values, decode = self.build_codec(value_hint)
        names = {"propertyNames": {"pattern": r"^-?\d+$"}} if key_hint is int else {}
        return Codec(
            {"type": "object", "additionalProperties": values or True, **names},
            lambda json_object: {decode_key(key): decode(value) for key, value in json_object.items()},
        )

    def build_union_codec(self, members: list[Codec]) -> Codec:
        def decode(value: Any) -> Any:
            candidates = [member for member in members if self.matches_schema(member.schema, value)]
            if isinstance(value, dict):
                candidates.sort(
                    key=lambda member: -len(value.keys() & self.resolve_reference(member.schema).get("properties", ()))
                )
            for member in candidates[:-1]:
                try:
                    return member.decode(value)
                except (ValueError, TypeError):
                    continue
            return (candidates or members)[-1].decode(value)

        schemas = [member.schema for member in members]
        if all(schema.keys() == {"type"} and isinstance(schema["type"], str) for schema in schemas):
            return Codec({"type": list(dict.fromkeys(schema["type"] for schema in schemas))}, decode)
        return Codec({"anyOf": schemas}, decode)

    def matches_schema(self, schema: Schema, value: Any) -> bool:
        """A partial check that selects a union member. The host has validated that some member matches."""
        schema = self.resolve_reference(schema)
        if "anyOf" in schema:
            return any(self.matches_schema(member, value) for member in schema["anyOf"])
        json_types = {_JSON_TYPES[type(value)]}
        if type(value) is int or (type(value) is float and value.is_integer()):
            json_types = {"integer", "number"}
        allowed = schema.get("type", json_types)
        if json_types.isdisjoint([allowed] if isinstance(allowed, str) else allowed):
            return False
        if isinstance(value, list):
            return all(self.matches_schema(schema.get("items", {}), item) for item in value)
        if isinstance(value, dict):
            properties = schema.get("properties", {})
            return value.keys() >= set(schema.get("required", ())) and all(
                self.matches_schema(properties[name], value[name]) for name in value.keys() & properties
            )
        return value in schema.get("enum", [value])

    def build_object_codec(self, fields: Iterable[Field], field_docs: Mapping[str, str]) -> Codec:
        properties, required, decoders = {}, [], {}
        for field in fields:
            try:
                schema, decoders[field.name] = self.build_codec(field.hint)
            except TypeError as error:
                raise TypeError(f"{field.name}: {error}") from None
            if field.name in field_docs:
                schema = {"description": field_docs[field.name], **schema}
            if field.required:
                required.append(field.name)
            elif field.default is not None:
                schema = {**schema, "default": json.loads(serialize_json(field.default))}
            properties[field.name] = schema

        def decode(json_object: dict[str, Any]) -> dict[str, Any]:
            decoded = {}
            for name, value in json_object.items():
                if name in decoders:
                    try:
                        decoded[name] = decoders[name](value)
                    except ValueError as error:
                        raise ValueError(f"{name}: {error}") from None
            return decoded

        return Codec(
            {"type": "object", "properties": properties, **({"required": required} if required else {})}, decode
        )

    def build_named_codec(self, hint: Any) -> Codec:
        if hint in self.hints_in_progress or hint in self.definition_names:
            return self.build_reference_codec(hint)
        self.hints_in_progress.add(hint)
        codec = self.build_definition_codec(hint)
        self.hints_in_progress.remove(hint)
        if hint not in self.definition_names:
            return codec
        self.definitions[self.definition_names[hint]] = codec
        return self.build_reference_codec(hint)

    def build_reference_codec(self, hint: Any) -> Codec:
        is_name_taken = hint.__name__ in self.definition_names.values()
        name = self.definition_names.setdefault(
            hint, f"{hint.__name__}{len(self.definition_names)}" if is_name_taken else hint.__name__
        )
        return Codec({"$ref": f"#/$defs/{name}"}, lambda value: self.definitions[name].decode(value))

    def build_definition_codec(self, hint: Any) -> Codec:
        if type(hint).__name__ == "TypeAliasType":
            return self.build_codec(hint.__value__)
        if inspect.isclass(hint) and issubclass(hint, tuple) and hasattr(hint, "_make"):
            return self.build_tuple_codec(typing.get_type_hints(hint, include_extras=True).values(), hint._make)
        fields = _list_fields(hint)
        # A dataclass without a docstring gets its signature as one.
        has_docstring = hint.__doc__ and not hint.__doc__.startswith(f"{hint.__name__}(")
        description, field_docs = _docstring.parse_docstring(hint.__doc__ if has_docstring else None)
        schema, decode = self.build_object_codec(fields, field_docs)
        description_keyword = {"description": description} if description else {}
        return Codec({**schema, **description_keyword}, lambda value: hint(**decode(value)))


def _list_fields(hint: Any) -> list[Field]:
    if typing.is_typeddict(hint):
        hints = typing.get_type_hints(hint, include_extras=True)
        # `__required_keys__` misses a NotRequired in a postponed annotation.
        optional = {name for name in hints if typing.get_origin(hints[name]) is typing.NotRequired}
        return [Field(name, hints[name], name in hint.__required_keys__ - optional) for name in hints]
    if inspect.isclass(hint) and dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint, include_extras=True)
        missing = dataclasses.MISSING
        return [
            Field(field.name, hints[field.name], False, field.default)
            if field.default is not missing
            else Field(field.name, hints[field.name], field.default_factory is missing)
            for field in dataclasses.fields(hint)
            if field.init
        ]
    raise TypeError(f"{getattr(hint, '__name__', hint)} has no JSON Schema; use a dataclass or a TypedDict")


def _build_enum_codec(choices: Iterable[Any]) -> Codec:
    by_value = {choice.value if isinstance(choice, enum.Enum) else choice: choice for choice in choices}
    json_types = list(dict.fromkeys(_JSON_TYPES[type(value)] for value in by_value))
    return Codec(
        {"type": json_types[0] if len(json_types) == 1 else json_types, "enum": list(by_value)}, by_value.__getitem__
    )
