"""The decorators. They only register functions; type hints are evaluated later, when all their names are defined."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict, TypeVar, Unpack, overload

from .asks import Ask

F = TypeVar("F", bound=Callable[..., Any])


class Options(TypedDict, total=False):
    name: str
    title: str
    description: str
    """Replaces the docstring as the description."""
    when: Callable[[], object]
    """The item is listed only while this predicate returns true. It may read the store; see `list_changed`."""
    extra: Mapping[str, Any]
    """Additional MCP fields, such as `icons` or `_meta`."""


class ToolOptions(Options, total=False):
    read_only: bool
    destructive: bool
    idempotent: bool
    open_world: bool
    input_schema: Mapping[str, Any]
    """A JSON Schema that replaces the one derived from the type hints."""
    output_schema: Mapping[str, Any]


class ResourceOptions(Options, total=False):
    mime_type: str


class Declaration(NamedTuple):
    function: Callable[..., Any]
    name: str
    options: Mapping[str, Any]


@dataclass
class Registry:
    summary: str | None = None
    version: str | None = None
    asks: list[Ask] = field(default_factory=list)
    tools: dict[str, Declaration] = field(default_factory=dict)
    resources: dict[str, Declaration] = field(default_factory=dict)
    prompts: dict[str, Declaration] = field(default_factory=dict)
    completers: list[tuple[Callable[..., Any] | str, str, Callable[..., Any]]] = field(default_factory=list)


registry = Registry()


def plugin(summary: str | None = None, *, version: str | None = None, asks: Iterable[Ask] = ()) -> None:
    """Declares the plugin's metadata and permission requests. The summary defaults to the docstring of plugin.py."""
    registry.summary, registry.version, registry.asks = summary, version, list(asks)


def _create_decorator(
    table: dict[str, Declaration], options: Options, options_type: type[Options], uri: str | None = None
) -> Callable[[F], F]:
    if unknown := options.keys() - options_type.__annotations__.keys():
        raise TypeError(
            f"unknown option {min(unknown)}; the options are {', '.join(sorted(options_type.__annotations__))}"
        )

    def decorate(function: F) -> F:
        if not callable(function):
            raise TypeError(f"pass options as keyword arguments, as in name={function!r}")
        name = options.get("name") or function.__name__
        if (uri or name) in table:
            raise ValueError(f"{uri or name} is declared twice")
        table[uri or name] = Declaration(function, name, options)
        return function

    return decorate


@overload
def tool(function: F, /, **options: Unpack[ToolOptions]) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Declares a function as a tool. Its schemas come from its type hints, its description from its docstring."""
    decorate: Callable[[Any], Any] = _create_decorator(registry.tools, options, ToolOptions)
    return decorate if function is None else decorate(function)


@overload
def prompt(function: F, /, **options: Unpack[Options]) -> F: ...
@overload
def prompt(**options: Unpack[Options]) -> Callable[[F], F]: ...
def prompt(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Declares a function as a prompt. It returns a string, content, a message, or a list of these."""
    decorate: Callable[[Any], Any] = _create_decorator(registry.prompts, options, Options)
    return decorate if function is None else decorate(function)


def resource(uri: str, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
    """Declares a function as a resource. A URI with `{variables}` is a template, and they are the arguments."""
    if not isinstance(uri, str):
        raise TypeError('a resource needs its URI, as in @resource("notes://{name}")')
    return _create_decorator(registry.resources, options, ResourceOptions, uri)


def complete(target: Callable[..., Any] | str, argument: str) -> Callable[[F], F]:
    """Declares a completion handler for one argument of a prompt or template.

    `target` is the prompt's or template's function, name or URI. The handler receives the partial
    value and, if it has a second parameter, a dict of the other arguments that are already set.
    """

    def decorate(function: F) -> F:
        registry.completers.append((target, argument, function))
        return function

    return decorate
