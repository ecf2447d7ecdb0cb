"""An invalid plugin file is rejected with its cause, and other plugins keep working."""

import json
import os
from collections.abc import Callable

import pytest

from harness import Home, build_hostile_plugin, compile_wat, get_plugin_path, make_guest_step, wait_until

MISSING_IMPORT = '(component (import "acme:gadgets/lever@1.0.0" (instance (export "pull" (func)))))'

INVALID_PLUGINS: dict[str, tuple[Callable[[], bytes], str]] = {
    "empty": (lambda: b"", "empty"),
    "not wasm": (lambda: b"<html>404</html>", "not a WebAssembly file"),
    "a core module": (lambda: compile_wat("(module)"), "core module"),
    "truncated": (lambda: get_plugin_path("demo").read_bytes()[:100_000], "truncated"),
    "a missing import": (lambda: compile_wat(MISSING_IMPORT), "acme:gadgets/lever"),
    "traps during describe": (
        lambda: build_hostile_plugin(steps=[make_guest_step("panic", text="no comment")]),
        "no comment",
    ),
    "exhausts memory during describe": (
        lambda: build_hostile_plugin(steps=[make_guest_step("allocate", mib=3000)]),
        "memory",
    ),
}


def get_load_error_log(home: Home) -> str:
    """Asserts that only `demo` is served, and returns the server log with the load error for bad.wasm."""
    client = home.serve_stdio()
    assert client.call_tool("demo_add", a=1, b=2).text == "3"
    wait_until(lambda: "bad.wasm" in client.log)
    assert list(client.list_tools()) == ["demo_add", "demo_echo"]
    return client.log


@pytest.mark.parametrize("case", INVALID_PLUGINS)
def test_invalid_file_is_rejected_with_cause(home: Home, case: str) -> None:
    contents, cause = INVALID_PLUGINS[case]
    home.add_plugin("demo")
    home.add_plugin(contents(), "bad")
    assert cause in get_load_error_log(home)
    assert cause in " ".join(home.run_command("list").stdout.split())
    assert cause in home.run_command("inspect", "bad").error


@pytest.mark.parametrize(
    "blocking_step", [make_guest_step("spin"), make_guest_step("sleep", ms=3_600_000)], ids=["spins", "sleeps"]
)
def test_describe_step_times_out(home: Home, blocking_step: object) -> None:
    home.add_plugin("demo")
    home.add_plugin(build_hostile_plugin(steps=[blocking_step]), "bad")
    home.write_settings('plugins.bad.timeout = "1s"')
    client = home.serve_stdio(precompile=False)
    assert client.call_tool("demo_add", a=1, b=2).text == "3"
    wait_until(lambda: "bad.wasm" in client.log)
    assert "time" in client.log


def test_describe_step_runs_without_grants(home: Home) -> None:
    note_path = home.make_directory("notes", {"a.txt": "the secret"}) / "a.txt"
    home.add_plugin(build_hostile_plugin(steps=[make_guest_step("environment")]), "env")
    home.add_plugin(build_hostile_plugin(steps=[make_guest_step("preopens")]), "dirs")
    home.write_settings(f'folders = ["{note_path.parent}"]\nplugins.dirs.files = "read"\nplugins.env.env.KEY = "value"')
    assert json.loads(home.run_command("inspect", "dirs", "--json").json["summary"]) == []
    assert json.loads(home.run_command("inspect", "env", "--json").json["summary"])["variables"] == {}


def test_non_regular_files_do_not_block_loading(home: Home) -> None:
    home.add_plugin("demo")
    os.mkfifo(home.plugin_directory / "bad.wasm")
    (home.plugin_directory / "folder.wasm").mkdir()
    (home.plugin_directory / "dangling.wasm").symlink_to("nowhere")
    client = home.serve_stdio()
    assert list(client.list_tools()) == ["demo_add", "demo_echo"]
    assert client.call_tool("demo_add", a=1, b=2).text == "3"


def test_oversized_file_is_rejected_without_reading(home: Home) -> None:
    home.add_plugin("demo")
    os.truncate(home.add_plugin("demo", "bad"), 50 << 30)
    assert "plugin-size" in get_load_error_log(home)


def build_compile_bomb() -> bytes:
    """Returns a 100 KB component that takes gigabytes and minutes to compile: many locals live across many blocks."""
    local_count = 5000
    branches = "".join(
        f"(if (local.get {index}) (then (local.set {index + 1} (call $f (local.get 0)))))"
        for index in range(local_count)
    )
    additions = "".join(f"local.get {index} i32.add " for index in range(local_count))
    function = (
        f"(func $f (param i32) (result i32) (local {'i32 ' * local_count}) (loop {branches} (br_if 0 (local.get 0)))"
    )
    return compile_wat(f"(component (core module {function} local.get 0 {additions})))")


@pytest.mark.parametrize(("limit", "value"), [("compile-timeout", "300ms"), ("compile-memory", "128MiB")])
def test_compile_limits_reject_expensive_file(home: Home, limit: str, value: str) -> None:
    home.add_plugin("demo")
    assert "demo" in home.run_command("list").text
    home.write_settings(f'limits.{limit} = "{value}"')
    home.add_plugin(build_compile_bomb(), "bad")
    assert limit in get_load_error_log(home)
