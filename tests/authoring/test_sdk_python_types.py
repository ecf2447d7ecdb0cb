"""Tests of the Python SDK's type hint and docstring parsing, imported from its wheel."""

import dataclasses
import datetime
import enum
import json
import sys
import uuid
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

import jsonschema
import pytest
from hypothesis import configuration, given, settings
from hypothesis import strategies as st

from harness import REPO_ROOT

sys.path += map(str, (REPO_ROOT / "target/dist").glob("toolpen-*.whl"))

from toolpen import BadArguments, _docstring, _json, _schema
from toolpen._function import Handler

configuration.set_hypothesis_home_dir(REPO_ROOT / "target/hypothesis")


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Span(NamedTuple):
    start: int
    end: int


class Label(TypedDict):
    text: str
    colour: NotRequired[Colour]


@dataclasses.dataclass
class Circle:
    kind: Literal["circle"]
    size: int


@dataclasses.dataclass
class Square:
    kind: Literal["square"]
    size: int
    label: Label | None = None


@dataclasses.dataclass
class Group:
    members: list["Circle | Square | Group"]


st.register_type_strategy(Group, st.builds(Group, st.lists(st.from_type(Circle | Square), max_size=2)))
LEAF_HINTS = [
    str,
    int,
    bool,
    bytes,
    Colour,
    Span,
    Label,
    Circle | Square,
    Group | Circle,
    set[int],
    int | str,
    Literal[1, "a"],
]
LEAF_HINTS += [datetime.date, datetime.datetime, uuid.UUID, list[int] | list[str]]
HINTS = st.recursive(
    st.sampled_from(LEAF_HINTS),
    lambda inner: st.one_of(
        inner.map(lambda hint: list[hint]),
        inner.map(lambda hint: dict[str, hint]),
        inner.map(lambda hint: dict[int, hint]),
        inner.map(lambda hint: hint | None),
        inner.map(lambda hint: tuple[hint, ...]),
        st.tuples(inner, inner).map(lambda hints: tuple[hints]),
    ),
    max_leaves=4,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(HINTS, st.data())
def test_value_matches_schema_and_round_trips(hint: Any, data: st.DataObject) -> None:
    value = data.draw(st.from_type(hint))
    schema, decode = _schema.build_hint_codec(hint)
    serialized = json.loads(_json.serialize_json(value))
    jsonschema.validate(serialized, schema)
    assert decode(serialized) == value


def test_recursive_type_has_object_schema_at_root() -> None:
    schema, decode = _schema.build_hint_codec(Group)
    assert (schema["type"], list(schema["$defs"])) == ("object", ["Group"])
    nested = {"members": [{"members": [{"kind": "square", "size": 2.0}]}]}
    assert decode(nested) == Group([Group([Square("square", 2)])])


@pytest.mark.parametrize(
    "parameters",
    [
        "Args:\n    path (str): Where it\n        lies.\n    deep: How: far.",
        "Parameters\n----------\npath : str\n    Where it\n    lies.\ndeep\n    How: far.",
        ":param str path: Where it\n    lies.\n:type path: str\n:param deep: How: far.",
    ],
)
def test_google_numpy_and_sphinx_docstrings_are_parsed(parameters: str) -> None:
    description, parameter_docs = _docstring.parse_docstring(f"Finds.\n\nSlowly.\n\n{parameters}\n")
    assert (description, parameter_docs) == ("Finds.\n\nSlowly.", {"path": "Where it lies.", "deep": "How: far."})


def test_unsupported_hint_error_names_parameter() -> None:
    def draw_shapes(shapes: list[complex]) -> None: ...

    with pytest.raises(TypeError, match="shapes: complex has no JSON Schema"):
        Handler(draw_shapes)


@pytest.mark.parametrize(
    ("hint", "has_output_schema"),
    [(str | None, False), (Colour, False), (Path, False), (Any, False), (list[str], True), (Circle | None, True)],
)
def test_only_structured_types_have_output_schema(hint: Any, has_output_schema: bool) -> None:
    def make_value() -> hint: ...

    assert (Handler(make_value).build_output_schema() is not None) == has_output_schema


def test_string_arguments_are_converted_to_hinted_types() -> None:
    def get_page(name: str, number: Annotated[int, "From 1."], colour: Colour = Colour.RED) -> object:
        return name, number, colour

    call = Handler(get_page).call_with_strings
    assert call({"name": "7", "number": "7", "colour": "blue"}) == ("7", 7, Colour.BLUE)
    with pytest.raises(BadArguments, match="number: expected integer"):
        call({"name": "", "number": "1.5"})
    with pytest.raises(BadArguments, match="colour: expected red, blue"):
        call({"name": "", "number": "1", "colour": "green"})
