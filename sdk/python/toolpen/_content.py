"""Content blocks and results, and the conversion of a handler's return value into them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from toolpen_wit.exports import prompts, tools
from toolpen_wit.imports import toolpen_plugin_types as wit

from ._json import Extra, replace_surrogates, serialize_extra, serialize_json

Content = wit.Content_Text | wit.Content_Image | wit.Content_Audio | wit.Content_Embedded | wit.Content_Link
Message = wit.Message


@dataclass
class ToolResult:
    """A complete tool result, for combining content, structured output and metadata."""

    content: Sequence[str | Content] = ()
    structured: object = None
    is_error: bool = False
    extra: Extra = None


@dataclass
class PromptResult:
    messages: Sequence[str | Content | Message]
    description: str | None = None
    extra: Extra = None


def text(value: str, *, extra: Extra = None) -> Content:
    return wit.Content_Text(wit.Text(replace_surrogates(value), serialize_extra(extra)))


def image(data: bytes, mime_type: str, *, extra: Extra = None) -> Content:
    """`data` is the file's bytes, not base64."""
    return wit.Content_Image(wit.Media(bytes(data), mime_type, serialize_extra(extra)))


def audio(data: bytes, mime_type: str, *, extra: Extra = None) -> Content:
    """`data` is the file's bytes, not base64."""
    return wit.Content_Audio(wit.Media(bytes(data), mime_type, serialize_extra(extra)))


def embedded(uri: str, body: str | bytes, mime_type: str | None = None, *, extra: Extra = None) -> Content:
    """A resource with its contents."""
    return wit.Content_Embedded(wit.Contents(uri, mime_type, _to_body(body), serialize_extra(extra)))


def link(
    uri: str,
    name: str,
    *,
    title: str | None = None,
    description: str | None = None,
    mime_type: str | None = None,
    extra: Extra = None,
) -> Content:
    """A resource that the client can read later."""
    return wit.Content_Link(wit.ResourceInfo(uri, name, title, description, mime_type, serialize_extra(extra)))


def user(content: str | Content) -> Message:
    return Message(wit.Role.USER, _to_content(content))


def assistant(content: str | Content) -> Message:
    return Message(wit.Role.ASSISTANT, _to_content(content))


def _to_body(body: str | bytes) -> wit.Body:
    return wit.Body_Text(replace_surrogates(body)) if isinstance(body, str) else wit.Body_Bytes(bytes(body))


def _to_content(value: str | Content) -> Content:
    if isinstance(value, str):
        return text(value)
    if isinstance(value, Content):
        return value
    raise TypeError(f"expected a string or content such as image(), not {type(value).__name__}")


def _to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | Iterator) else [value]


def to_tool_result(value: object, has_output_schema: bool) -> tools.ToolResult:
    """If `has_output_schema`, every value becomes structured output, including a string or None."""
    if isinstance(value, str) and not has_output_schema:
        return tools.ToolResult([text(value)], None, False, None)
    if isinstance(value, ToolResult):
        data = None if value.structured is None else serialize_json(value.structured)
        return tools.ToolResult([*map(_to_content, value.content)], data, value.is_error, serialize_extra(value.extra))
    if has_output_schema:
        return tools.ToolResult([], serialize_json(value), False, None)
    if value is None:
        return tools.ToolResult([], None, False, None)
    if isinstance(value, Iterator):
        value = list(value)
    if any(isinstance(part, Content) for part in _to_list(value)):
        return tools.ToolResult([*map(_to_content, _to_list(value))], None, False, None)
    data = serialize_json(value)
    if data[0] in "{[":
        return tools.ToolResult([], data, False, None)
    return tools.ToolResult([text(json.loads(data) if data[0] == '"' else data)], None, False, None)


def to_contents(value: object, uri: str, mime_type: str | None) -> list[wit.Contents]:
    if isinstance(value, str | bytes | bytearray):
        return [wit.Contents(uri, mime_type, _to_body(value if isinstance(value, str) else bytes(value)), None)]
    if isinstance(value, Iterator):
        value = list(value)
    parts = _to_list(value)
    if parts and all(isinstance(part, wit.Content_Embedded) for part in parts):
        return [part.value for part in parts]
    return [wit.Contents(uri, mime_type or "application/json", wit.Body_Text(serialize_json(value)), None)]


def to_messages(value: object) -> list[Message]:
    return [part if isinstance(part, Message) else user(part) for part in _to_list(value)]


def to_prompt_result(value: object) -> prompts.PromptResult:
    if isinstance(value, PromptResult):
        return prompts.PromptResult(value.description, to_messages(value.messages), serialize_extra(value.extra))
    return prompts.PromptResult(None, to_messages(value), None)
