"""Compares the two observations of a server. Each function returns a description of every problem that it finds."""

import base64
import difflib
import json
import re
from collections.abc import Iterator

from harness import Json

from .definition import Mask, ServerDefinition
from .listing import build_listed_name, sanitize_native_tool, select_tool_fields
from .observation import Observation

_MAX_DIFF_LINES = 40
_MAX_LINE_LENGTH = 400


def check_native_observation(server: ServerDefinition, native: Observation) -> Iterator[str]:
    """Checks that the native run did real work, without which equal observations would show nothing."""
    if native.error:
        yield f"the native run failed: {native.error}"
        return
    if not native.tools:
        yield "the native server lists no tool"
    for call, result in zip(server.calls, native.results, strict=True):
        if call.tool not in native.tools:
            yield f"the native server does not list {call.tool}"
        elif call.expected_text and (_is_failure(result) or call.expected_text not in _join_strings(result)):
            yield f"the native result of {call.tool} is an error or lacks {call.expected_text!r}\n{_abbreviate(result)}"
    for feature, observed in native.features.items():
        if "error" in observed:
            yield f"the feature {feature} failed natively\n{_abbreviate(observed)}"
    for request in native.requests:
        if not any(route.matches(request["request"], request["body"]) for route in server.routes):
            yield f"the mock has no route for {request['request']}"
    for variable, token in server.tokens.items():
        if not server.needs and not _contains_token(native.requests, token):
            yield f"no native request contains the token in {variable}"


def compare_observations(server: ServerDefinition, native: Observation, sandboxed: Observation) -> Iterator[str]:
    if sandboxed.error:
        yield f"the run in toolpen failed: {sandboxed.error}"
        return
    yield from _compare_tools(server, native.tools, sandboxed.tools)
    yield from _compare_behavior(server, native, sandboxed)
    for variable, token in server.tokens.items():
        if _contains_token([sandboxed.results, sandboxed.features, sandboxed.stderr, sandboxed.files], token):
            yield f"the token in {variable} appears in a result, a file or the log"


def compare_native_runs(server: ServerDefinition, first: Observation, second: Observation) -> Iterator[str]:
    """Finds the values that need a mask."""
    yield from _compare_values("the tool definitions differ", first.tools, second.tools, server.masks)
    yield from _compare_behavior(server, first, second)


def _compare_behavior(server: ServerDefinition, native: Observation, sandboxed: Observation) -> Iterator[str]:
    """Compares the results, the features, the requests and the files."""
    for call, expected, actual in zip(server.calls, native.results, sandboxed.results, strict=True):
        if not call.expected_failure:
            yield from _compare_values(f"the result of {call.tool} differs", expected, actual, server.masks)
        elif not re.search(call.expected_failure, _join_strings(actual)):
            yield f"the failure of {call.tool} does not name its cause\n{_abbreviate(actual)}"
    for feature, expected in native.features.items():
        actual = sandboxed.features.get(feature)
        yield from _compare_values(f"the feature {feature} differs", expected, actual, server.masks)
    if not server.needs:
        expected, actual = (_normalize_requests(side.requests, server.masks) for side in (native, sandboxed))
        yield from _compare_values("the requests differ", expected, actual, [])
        yield from _compare_values("the files differ", native.files, sandboxed.files, server.masks)


def check_placeholder_requests(server: ServerDefinition, native: Observation, sandboxed: Observation) -> Iterator[str]:
    """Checks a run in which toolpen substituted nothing: the server sends its credential, which is not the token."""
    expected, actual = (
        [(request["request"], "authorization" in request["headers"]) for request in side.requests]
        for side in (native, sandboxed)
    )
    yield from _compare_values("the requests without substitution differ", expected, actual, server.masks)
    for variable, token in server.tokens.items():
        if _contains_token(sandboxed.requests, token):
            yield f"the server holds the token in {variable}"


def _compare_tools(server: ServerDefinition, native: dict[str, Json], sandboxed: dict[str, Json]) -> Iterator[str]:
    expected = {
        build_listed_name(server.name, name): sanitize_native_tool(select_tool_fields(tool))
        for name, tool in native.items()
    }
    yield from _compare_values("the tool names differ", sorted(expected), sorted(sandboxed), [])
    common_names = expected.keys() & sandboxed.keys()
    yield from _compare_values(
        "the tool definitions differ",
        {name: expected[name] for name in common_names},
        {name: select_tool_fields(sandboxed[name]) for name in common_names},
        server.masks,
    )


def _normalize_requests(requests: list[Json], masks: list[Mask]) -> list[Json]:
    """Sorts the requests, since a server may send them concurrently. By RFC 9110, no `Accept` header means `*/*`."""
    completed = [request | {"headers": {"accept": "*/*"} | request["headers"]} for request in requests]
    return sorted(_apply_masks(completed, masks), key=lambda request: json.dumps(request, sort_keys=True))


def _compare_values(summary: str, expected: Json, actual: Json, masks: list[Mask]) -> Iterator[str]:
    expected_lines, actual_lines = (_format_lines(_apply_masks(value, masks)) for value in (expected, actual))
    if expected_lines != actual_lines:
        diff = list(difflib.unified_diff(expected_lines, actual_lines, "native", "toolpen", lineterm="", n=2))
        yield "\n".join([summary, *(line[:_MAX_LINE_LENGTH] for line in diff[:_MAX_DIFF_LINES])])


def _apply_masks(value: Json, masks: list[Mask]) -> Json:
    """Replaces each match in every string. Also writes 1.0 as 1 and omits an empty `_meta`, which mean the same."""
    if isinstance(value, dict):
        return {key: _apply_masks(item, masks) for key, item in value.items() if (key, item) != ("_meta", {})}
    if isinstance(value, list):
        return [_apply_masks(item, masks) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str):
        for mask in masks:
            value = re.sub(mask.pattern, "<masked>", value)
    return value


def _format_lines(value: Json) -> list[str]:
    """Also breaks after each newline inside a string, so that the diff of a long text shows the changed line."""
    return json.dumps(value, indent=1, sort_keys=True, ensure_ascii=False).replace("\\n", "\\n\n").split("\n")


def _contains_token(value: Json, token: str) -> bool:
    text = _join_strings(value)
    basic_credentials = [base64.b64decode(match) for match in re.findall(r"Basic ((?:[\w+/=]{4})+)$", text, re.M)]
    return token in text or any(token.encode() in credentials for credentials in basic_credentials)


def _is_failure(result: Json) -> bool:
    return "error" in result or bool(result["isError"])


def _join_strings(value: Json) -> str:
    if isinstance(value, dict | list):
        return "\n".join(map(_join_strings, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""


def _abbreviate(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)[:2000]
