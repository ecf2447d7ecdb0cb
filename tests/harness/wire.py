"""Validates server messages against the official Python SDK's types for the revision in use."""

import json
import runpy
from collections.abc import Mapping
from functools import cache
from typing import Any, get_args

from mcp_types import methods
from pydantic import TypeAdapter

from .paths import TOOLS_DIRECTORY

Json = Any

REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
HANDSHAKE_REVISION = "2025-11-25"
STATELESS_REVISION = "2026-07-28"
HANDSHAKE_AND_STATELESS = [HANDSHAKE_REVISION, STATELESS_REVISION]


def validate_mcp_message(message: Json, revision: str, request_method: str | None) -> None:
    """Raises unless `message` is valid in `revision`. For a response, `request_method` is its request's method."""
    assert message["jsonrpc"] == "2.0"
    assert len(message.keys() & {"method", "result", "error"}) == 1
    if "error" in message:
        assert type(message["error"]["code"]) is int and type(message["error"]["message"]) is str
    elif "result" in message:
        assert request_method, "received a result for an unknown request id"
        result = message["result"]
        if revision == STATELESS_REVISION:
            assert "resultType" in result
        _validate_against_sdk_type(
            methods.SERVER_RESULTS, request_method, revision, result, result.get("resultType") == "input_required"
        )
    else:
        types_by_method = methods.SERVER_REQUESTS if "id" in message else methods.SERVER_NOTIFICATIONS
        _validate_against_sdk_type(types_by_method, message["method"], revision, message)


def _validate_against_sdk_type(
    types_by_method: Mapping[tuple[str, str], Any],
    method: str,
    revision: str,
    value: Json,
    is_input_required: bool = False,
) -> None:
    assert (method, revision) in types_by_method, f"{revision} has no {method}"
    message_type = types_by_method[method, revision]
    # Validating against the union would accept an invalid result as `InputRequiredResult`, whose fields are all
    # optional.
    (model,) = (
        model
        for model in get_args(message_type) or [message_type]
        if (model.__name__ == "InputRequiredResult") == is_input_required
    )
    if revision < HANDSHAKE_REVISION:
        model = _load_sdk_types_for_revision(revision)[model.__name__]
    _get_type_adapter(model).validate_json(json.dumps(value), strict=True)


@cache
def _get_type_adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)


@cache
def _load_sdk_types_for_revision(revision: str) -> dict[str, Any]:
    """Loads the types of the SDK release that was current for `revision`. make/tools.mk installs them."""
    return runpy.run_path(str(TOOLS_DIRECTORY / "mcp" / revision / "mcp/types.py"))
