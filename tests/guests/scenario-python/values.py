"""Arguments, results and errors."""

from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Literal

import toolpen
from toolpen import Content, ToolResult, tool


@tool(title="Echo", read_only=True, destructive=False, idempotent=True, open_world=False)
def echo(text: str) -> str:
    """Returns the text that it is given.

    Args:
        text: Any text.
    """
    return text


@tool
def add(a: int, b: int) -> int:
    """Adds two integers."""
    return a + b


@tool(name="is_positive")
def check_positive(number: float) -> bool:
    """Returns whether a number is positive."""
    return number > 0


@tool
def nothing() -> None:
    """Takes and returns nothing."""


class Tone(Enum):
    QUIET = "quiet"
    LOUD = "loud"


@tool
def greet(name: str, tone: Tone | None = None, repeatCount: int = 1) -> str:
    """Greets someone."""
    greeting = " ".join([f"Hello, {name}!"] * repeatCount)
    return greeting.upper() if tone is Tone.LOUD else greeting


@dataclass
class Point:
    x: Annotated[float, "Across."]
    y: Annotated[float, "Up."]


@tool
def midpoint(start: Point, end: Point) -> Point:
    """Finds the point halfway between two others."""
    return Point((start.x + end.x) / 2, (start.y + end.y) / 2)


@dataclass
class Tree:
    children: list["Tree"]


@tool
def count_nodes(tree: Tree) -> int:
    """Counts the nodes of a tree."""
    return 1 + sum(map(count_nodes, tree.children))


@tool
def split(text: str) -> list[str]:
    """Splits text into words."""
    return text.split()


@tool(
    input_schema={
        "type": "object",
        "properties": {"region": {"type": "string", "pattern": "^[a-z]+$", "x-mcp-header": "Region"}},
        "required": ["region"],
    },
    extra={"_meta": {"example.com/kind": "hand-written"}},
)
def hand_written(region: str) -> str:
    """Returns its region, under a hand-written schema."""
    return region


@tool
def every_content() -> list[Content]:
    """Returns one part of each kind."""
    return [
        toolpen.text("text", extra={"annotations": {"priority": 0.5}}),
        toolpen.image(bytes([1, 2, 3]), "image/png"),
        toolpen.audio(bytes([4, 5, 6]), "audio/wav"),
        toolpen.embedded("scenario://text", "embedded", "text/plain"),
        toolpen.embedded("scenario://bytes", bytes([7, 8, 9]), "application/octet-stream"),
        toolpen.link("scenario://text", "text", mime_type="text/plain"),
    ]


@tool(output_schema={"type": "object", "properties": {"count": {"type": "integer"}}})
def whole_result() -> ToolResult:
    """Returns text, structured output and `_meta` together."""
    return ToolResult(["three"], {"count": 3}, extra={"_meta": {"example.com/seen": True}})


@tool
def fail(way: Literal["bad_arguments", "not_found", "failed", "foreign", "crash"], message: str) -> None:
    """Fails in the given way, with the given message."""
    error_classes = {
        "bad_arguments": toolpen.BadArguments,
        "not_found": toolpen.NotFound,
        "failed": toolpen.Failed,
        "foreign": OSError,
        "crash": SystemExit,
    }
    raise error_classes[way](message)
