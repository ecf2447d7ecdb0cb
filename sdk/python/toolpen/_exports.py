"""The plugin's WIT exports. Their constructors run at build time and precompute the listings and decoders."""

import inspect
import json
import re
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from componentize_py_types import Err
from toolpen_wit import exports
from toolpen_wit.exports import about, completion, prompts, tools
from toolpen_wit.imports import toolpen_plugin_types as wit

from ._content import to_contents, to_prompt_result, to_tool_result
from ._declare import Declaration, registry
from ._errors import BadArguments, Failed, NotFound
from ._function import Handler, make_synchronous
from ._json import replace_surrogates, serialize_extra, serialize_json
from .client import Pending, Unsupported

Listing = TypeVar("Listing")


class _HandlerEntry(NamedTuple, Generic[Listing]):
    function: Handler
    listing: Listing
    when: Callable[[], object] | None


class _HandlerTable(dict[str, _HandlerEntry[Listing]]):
    def __init__(
        self, declarations: Mapping[str, Declaration], describe: Callable[[str, Declaration, Handler], Listing]
    ) -> None:
        for key, declaration in declarations.items():
            try:
                function = Handler(declaration.function)
                function.description = declaration.options.get("description", function.description)
                self[key] = _HandlerEntry(
                    function, describe(key, declaration, function), declaration.options.get("when")
                )
            except (TypeError, NameError) as error:
                raise TypeError(f"in {key}, {error}") from None

    def __missing__(self, key: str) -> _HandlerEntry[Listing]:
        raise NotFound(f"This plugin has no {key}.")

    def list_enabled(self) -> list[Listing]:
        return [entry.listing for entry in self.values() if entry.when is None or entry.when()]


def _to_failure(error: BaseException) -> Err[wit.Failure]:
    message = replace_surrogates(str(error))
    match error:
        case Pending() | Unsupported():
            return Err(wit.Failure_Unanswered())
        case BadArguments():
            return Err(wit.Failure_BadArguments(message))
        case NotFound():
            return Err(wit.Failure_NotFound(message))
        case Failed():
            return Err(wit.Failure_Failed(message))
    print_traceback(error)
    return Err(wit.Failure_Failed(f"{type(error).__name__}: {message}" if message else type(error).__name__))


def print_traceback(error: BaseException) -> None:
    """Prints the traceback without the SDK and importlib frames that precede the author's code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals["__name__"].partition(".")[0] in ("toolpen", "importlib"):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


class About(exports.About):
    def __init__(self) -> None:
        self._description = about.Description(registry.summary or "", registry.version, registry.asks)

    def describe(self) -> about.Description:
        return self._description


class Tools(exports.Tools):
    def __init__(self) -> None:
        self._table = _HandlerTable(registry.tools, _describe_tool)

    def list_tools(self) -> list[tools.Tool]:
        return self._table.list_enabled()

    def call(self, name: str, arguments: str) -> tools.ToolResult:
        try:
            function, listing, _ = self._table[name]
            return to_tool_result(function.call(json.loads(arguments)), listing.output_schema is not None)
        except BaseException as error:
            raise _to_failure(error) from None


def _describe_tool(name: str, declaration: Declaration, function: Handler) -> tools.Tool:
    get_option = declaration.options.get
    output_schema = get_option("output_schema") or function.build_output_schema()
    return tools.Tool(
        name,
        get_option("title"),
        function.description,
        serialize_json(get_option("input_schema", function.input_schema)),
        serialize_json(output_schema) if output_schema else None,
        tools.Annotations(
            get_option("read_only"), get_option("destructive"), get_option("idempotent"), get_option("open_world")
        ),
        serialize_extra(get_option("extra")),
    )


class Resources(exports.Resources):
    def __init__(self) -> None:
        self._table = _HandlerTable(registry.resources, _describe_resource)

    def list_resources(self) -> list[wit.ResourceInfo]:
        return [listing for listing in self._table.list_enabled() if "{" not in listing.uri]

    def list_templates(self) -> list[wit.ResourceInfo]:
        return [listing for listing in self._table.list_enabled() if "{" in listing.uri]

    def read(self, listed: str, uri: str, variables: str) -> list[wit.Contents]:
        try:
            function, listing, _ = self._table[listed]
            return to_contents(function.call_with_strings(json.loads(variables)), uri, listing.mime_type)
        except BaseException as error:
            raise _to_failure(error) from None


def _describe_resource(uri: str, declaration: Declaration, function: Handler) -> wit.ResourceInfo:
    variables = re.findall(r"\w+", " ".join(re.findall(r"\{(.*?)\}", uri)))
    if missing := set(function.input_schema.get("required", ())).difference(variables):
        raise TypeError(
            f"{min(missing)}: the URI has no such variable; add it to the URI, or give the parameter a default"
        )
    get_option = declaration.options.get
    extra = serialize_extra(get_option("extra"))
    return wit.ResourceInfo(
        uri, declaration.name, get_option("title"), function.description, get_option("mime_type"), extra
    )


class Prompts(exports.Prompts):
    def __init__(self) -> None:
        self._table = _HandlerTable(registry.prompts, _describe_prompt)

    def list_prompts(self) -> list[prompts.Prompt]:
        return self._table.list_enabled()

    def get(self, name: str, arguments: str) -> prompts.PromptResult:
        try:
            return to_prompt_result(self._table[name].function.call_with_strings(json.loads(arguments)))
        except BaseException as error:
            raise _to_failure(error) from None


def _describe_prompt(name: str, declaration: Declaration, function: Handler) -> prompts.Prompt:
    schema, get_option = function.input_schema, declaration.options.get
    arguments = [
        prompts.Argument(argument, property_schema.get("description"), argument in schema.get("required", ()))
        for argument, property_schema in schema["properties"].items()
    ]
    return prompts.Prompt(
        name, get_option("title"), function.description, arguments, serialize_extra(get_option("extra"))
    )


class Completion(exports.Completion):
    def __init__(self) -> None:
        self._completers = {
            (_get_target_key(target), argument): _adapt_completer(function)
            for target, argument, function in registry.completers
        }

    def complete(self, target: completion.Target, argument: str, typed: str, context: str) -> list[str]:
        try:
            completer = self._completers.get((target.value, argument))
            return (
                [replace_surrogates(str(value)) for value in completer(typed, json.loads(context))] if completer else []
            )
        except BaseException as error:
            raise _to_failure(error) from None


def _get_target_key(target: Callable[..., Any] | str) -> str:
    for key, declaration in (registry.prompts | registry.resources).items():
        if target in (key, declaration.function):
            return key
    raise TypeError(
        f"@complete names {getattr(target, '__name__', target)}, which is not a prompt or resource template"
    )


def _adapt_completer(function: Callable[..., Any]) -> Callable[[str, dict[str, str]], Iterable[object]]:
    """Returns a function of (typed, context), whether or not `function` has a context parameter."""
    completer = make_synchronous(function)
    return completer if len(inspect.signature(function).parameters) > 1 else lambda typed, _: completer(typed)
