"""Helpers for the hostile guest, and for plugins written in WAT."""

import json
import time

import wasmtime

from .client import Client, ToolResult
from .paths import get_plugin_path
from .wire import Json

_BLANK_LISTING = b"{}".ljust(1 << 16)


def build_hostile_plugin(**listing: Json) -> bytes:
    """Returns the guest in tests/guests/hostile with its embedded listing replaced by `listing`.

    `tools`, `prompts`, `resources`, `templates` and `asks` are lists of objects, with the fields that listing.rs reads.
    `steps` run during the plugin's describe step. `summary` and `version` are strings.
    """
    prefix, suffix = get_plugin_path("hostile").read_bytes().split(_BLANK_LISTING)
    text = json.dumps(listing, separators=(",", ":")).encode()
    assert len(text) <= len(_BLANK_LISTING), "the listing is too long"
    return prefix + text.ljust(len(_BLANK_LISTING)) + suffix


def make_guest_step(action: str, **arguments: Json) -> Json:
    """Returns one element for the hostile guest's `steps` argument."""
    return {"do": action, **arguments}


def call_hostile_tool(client: Client, action: str, plugin: str = "hostile", **arguments: Json) -> ToolResult:
    """Calls the tool `action` of `plugin`, and asserts that `demo` responds correctly during and after the call."""
    call_id = client.start_call(f"{plugin}_{action}", arguments)
    while True:
        is_finished = client.has_response(call_id)
        assert client.call_tool("demo_add", a=call_id, b=1).text == str(call_id + 1)
        if is_finished:
            return client.finish_call(call_id)
        time.sleep(0.01)


def compile_wat(text: str) -> bytes:
    return bytes(wasmtime.wat2wasm(text))
