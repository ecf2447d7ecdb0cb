"""Compiled code is cached by digest, shared between processes, rebuilt when corrupt and evicted when unused."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import Home, build_hostile_plugin, make_guest_step, wait_until

ADD_COMMAND = ("call", "demo_add", '{"a": 1, "b": 2}')
ZERO_COMPILE_TIMEOUT = 'limits.compile-timeout = "1ns"'


def list_cache_files(home: Home) -> set[Path]:
    return {path for path in home.cache_directory.rglob("*") if path.is_file()}


def test_identical_bytes_are_compiled_once_under_any_name(cold_cache_home: Home) -> None:
    file = cold_cache_home.add_plugin("demo")
    cold_cache_home.write_settings(ZERO_COMPILE_TIMEOUT)
    assert "compile-timeout" in cold_cache_home.run_command(*ADD_COMMAND).error
    cold_cache_home.write_settings("")
    assert cold_cache_home.run_command(*ADD_COMMAND).text == "3\n"

    cold_cache_home.write_settings(ZERO_COMPILE_TIMEOUT)
    file.rename(cold_cache_home.plugin_directory / "other.wasm")
    assert cold_cache_home.run_command("call", "other_add", ADD_COMMAND[2]).text == "3\n"


def test_changed_bytes_with_same_size_and_mtime_are_recompiled(home: Home) -> None:
    for version in "12":
        file = home.plugin_directory / "p.wasm"
        file.write_bytes(build_hostile_plugin(version=version, tools=[{"name": "version", "do": "version"}]))
        os.utime(file, (1_000_000_000, 1_000_000_000))
        assert home.run_command("call", "p_version").text == f"{version}\n"


def test_concurrent_processes_share_cache(cold_cache_home: Home) -> None:
    cold_cache_home.add_plugin("demo")
    clients = [cold_cache_home.serve_stdio(precompile=False) for _ in range(4)]
    assert [client.call_tool("demo_add", a=1, b=2).text for client in clients] == ["3"] * 4
    assert [client.log for client in clients] == [""] * 4
    cold_cache_home.write_settings(ZERO_COMPILE_TIMEOUT)
    assert cold_cache_home.run_command(*ADD_COMMAND).text == "3\n"


CORRUPTIONS: dict[str, Callable[[bytes], bytes]] = {
    "emptied": lambda _: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "overwritten in the middle": lambda data: (
        data[: len(data) // 8].ljust(len(data) // 2, b"\xcc") + data[len(data) // 2 :]
    ),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_entry_is_rebuilt(cold_cache_home: Home, corruption: str) -> None:
    cold_cache_home.add_plugin("demo")
    assert cold_cache_home.run_command(*ADD_COMMAND).text == "3\n"
    largest_file = max(list_cache_files(cold_cache_home), key=lambda path: path.stat().st_size)
    for files_to_corrupt in ({largest_file}, list_cache_files(cold_cache_home)):
        for path in files_to_corrupt:
            path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
        assert cold_cache_home.run_command(*ADD_COMMAND).text == "3\n"
    cold_cache_home.write_settings(ZERO_COMPILE_TIMEOUT)
    assert cold_cache_home.run_command(*ADD_COMMAND).text == "3\n"


def test_cache_can_be_deleted_while_server_runs(cold_cache_home: Home) -> None:
    cold_cache_home.add_plugin("demo")
    client = cold_cache_home.serve_stdio()
    assert "demo_add" in client.list_tools()
    cold_cache_home.cache_directory.rename(cold_cache_home.scratch_directory / "deleted")
    assert client.call_tool("demo_add", a=1, b=2).text == "3"


def test_unused_entries_are_evicted(cold_cache_home: Home) -> None:
    unused_plugin = cold_cache_home.add_plugin("hello-rust")
    cold_cache_home.run_command("list")
    stale_file = max(list_cache_files(cold_cache_home), key=lambda path: path.stat().st_size)
    unused_plugin.unlink()
    cold_cache_home.add_plugin("demo")
    cold_cache_home.run_command("list")
    last_year = time.time() - 365 * 24 * 3600
    for path in cold_cache_home.cache_directory.rglob("*"):
        os.utime(path, (last_year, last_year))

    cold_cache_home.write_settings(ZERO_COMPILE_TIMEOUT)
    client = cold_cache_home.serve_stdio(precompile=False)
    wait_until(lambda: not stale_file.exists())
    assert client.call_tool("demo_add", a=1, b=2).text == "3"
    assert cold_cache_home.run_command(*ADD_COMMAND).text == "3\n"


def test_slow_plugins_with_cold_cache_do_not_block_client(cold_cache_home: Home) -> None:
    """Twenty plugins with a slow describe step simulate large plugins, which would take minutes to compile."""
    names = {f"p{number}_t" for number in range(20)}
    slow_plugin = build_hostile_plugin(steps=[make_guest_step("sleep", ms=7000)], tools=[{"name": "t"}])
    for name in names:
        cold_cache_home.add_plugin(slow_plugin, name.removesuffix("_t"))

    client = cold_cache_home.serve_stdio(precompile=False)
    assert client.list_tools() == {}
    client.wait_until(lambda: client.get_notifications("tools/list_changed"))
    wait_until(lambda: client.list_tools().keys() == names)
    assert cold_cache_home.serve_stdio(precompile=False).list_tools().keys() == names
