"""Sends questions to the user or the client's model during a call.

An unanswered question ends the call. When the answer arrives, the host reruns the call from the
start and the same `key` returns the answer. So ask before any side effect.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, overload

from componentize_py_types import Err
from toolpen_wit.imports import client as wit
from toolpen_wit.imports import toolpen_plugin_types

from . import _schema
from ._content import Content, Message, to_messages
from ._errors import Failed
from ._json import Extra, replace_surrogates, serialize_extra, serialize_json

T = TypeVar("T")
Root = wit.Root


class Unsupported(Exception):
    """The client cannot answer this kind of question. Catch it to fall back."""


class Pending(BaseException):
    """Ends the call so that the host can ask the client. A BaseException, so that `except Exception` ignores it."""


@dataclass
class Reply(Generic[T]):
    action: Literal["accepted", "declined", "cancelled"]
    value: T | None = None
    """The submitted form, if the action is "accepted"."""


@dataclass
class Sampled:
    text: str
    """Empty if the model returned an image or audio."""
    content: Content
    model: str
    stop_reason: str | None


def can(ability: Literal["form", "url", "sampling", "roots"]) -> bool:
    """Returns whether this call supports the given kind of question."""
    return wit.Abilities[ability.upper()] in wit.can()


@overload
def ask_form(key: str, message: str, form: type[T]) -> Reply[T]: ...
@overload
def ask_form(key: str, message: str, form: Mapping[str, Any]) -> Reply[dict[str, Any]]: ...
def ask_form(key: str, message: str, form: Any) -> Reply[Any]:
    """Shows a form: a dataclass, TypedDict or JSON Schema with flat fields. Never ask for a secret this way."""
    if isinstance(form, Mapping):
        return _decode_reply(_ask_question(wit.ask_form, key, replace_surrogates(message), serialize_json(form)), dict)
    schema, decode = _schema.build_hint_codec(form)
    properties = {name: _remove_null_type(field) for name, field in schema["properties"].items()}
    form_schema = {"type": "object", "properties": properties, "required": schema.get("required", [])}
    return _decode_reply(
        _ask_question(wit.ask_form, key, replace_surrogates(message), serialize_json(form_schema)), decode
    )


def ask_url(key: str, message: str, url: str) -> Reply[None]:
    """Asks the user to open a URL. Requires a grant for its host."""
    return _decode_reply(_ask_question(wit.ask_url, key, replace_surrogates(message), url), lambda _: None)


def sample(
    key: str,
    messages: str | Sequence[str | Content | Message],
    *,
    max_tokens: int = 1024,
    system_prompt: str | None = None,
    extra: Extra = None,
) -> Sampled:
    """Asks the client's model. Requires the `sampling` grant. `extra` holds fields such as `temperature`."""
    request = wit.SamplingRequest(to_messages(messages), system_prompt, max_tokens, serialize_extra(extra))
    answer = _ask_question(wit.sample, key, request)
    content = answer.message.content
    text = content.value.text if isinstance(content, toolpen_plugin_types.Content_Text) else ""
    return Sampled(text, content, answer.model, answer.stop_reason)


def roots(key: str = "roots") -> list[Root]:
    """Returns the client's roots, unmodified. Most plugins should use `files.folders`."""
    return _ask_question(wit.roots, key)


def together(*questions: Callable[[], Any]) -> list[Any]:
    """Sends several questions in one round trip, as in `together(lambda: ask_form(...), lambda: sample(...))`."""
    answers, pending = [], False
    for question in questions:
        try:
            answers.append(question())
        except Pending:
            pending = True
    if pending:
        raise Pending
    return answers


def _ask_question(question: Callable[..., T], *arguments: object) -> T:
    try:
        return question(*arguments)
    except Err as failure:
        match failure.value:
            case wit.Unanswered_Pending():
                raise Pending from None
            case wit.Unanswered_Refused(reason):
                raise Failed(reason) from None
        raise Unsupported("The client cannot answer this kind of question.") from None


def _decode_reply(reply: wit.Reply, decode: Callable[[Any], T]) -> Reply[T]:
    if isinstance(reply, wit.Reply_Accepted):
        return Reply("accepted", decode(json.loads(reply.value)))
    return Reply("declined" if isinstance(reply, wit.Reply_Declined) else "cancelled")


def _remove_null_type(field: _schema.Schema) -> _schema.Schema:
    """MCP forms have no null type; an optional field is omitted instead."""
    if "anyOf" in field:
        return {key: value for key, value in (field["anyOf"][0] | field).items() if key != "anyOf"}
    return field | {"type": field["type"][0]} if isinstance(field.get("type"), list) else field
