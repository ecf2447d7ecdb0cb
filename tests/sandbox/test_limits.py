"""Each limit is enabled by default, is configurable, and terminates only the call that exceeds it."""

import json

import pytest

from harness import Home, Json, call_hostile_tool, compile_wat, make_guest_step

MIB = 1 << 20


@pytest.mark.parametrize(
    "blocking_step",
    [
        make_guest_step("spin"),
        make_guest_step("spin_in_host"),
        make_guest_step("sleep", ms=3_600_000),
        make_guest_step("flood", count=2**60, bytes=100),
    ],
    ids=lambda step: step["do"],
)
def test_timeout_terminates_call(hostile_plugin_home: Home, blocking_step: Json) -> None:
    hostile_plugin_home.write_settings('plugins.hostile = { timeout = "1s", calls = 1 }')
    client = hostile_plugin_home.serve_stdio()
    error = call_hostile_tool(client, "steps", steps=[blocking_step]).error
    assert "1s" in error and "timeout" in error
    # The plugin has one slot, so a response proves that the instance was freed.
    assert client.call_tool("hostile_count").text == "1"


@pytest.mark.parametrize(
    ("setting", "action", "argument", "allowed_value", "excessive_value"),
    [
        (None, "allocate", "mib", 200, 3000),
        ('plugins.hostile.memory = "16MiB"', "allocate", "mib", 8, 17),
        (None, "recurse", "depth", 5000, 2**60),
        ('limits.stack = "64KiB"', "recurse", "depth", 100, 5000),
        (None, "handles", "count", 500, 1100),
        ("plugins.hostile.handles = 50", "handles", "count", 20, 51),
        (None, "big", "bytes", 9 * MIB, 10 * MIB),
        ('plugins.hostile.result-size = "10KiB"', "big", "bytes", 9000, 11_000),
    ],
)
def test_size_limits_are_enforced(
    hostile_plugin_home: Home, setting: str | None, action: str, argument: str, allowed_value: int, excessive_value: int
) -> None:
    limit_name = {"allocate": "memory", "recurse": "stack", "handles": "handles", "big": "result-size"}[action]
    hostile_plugin_home.write_settings(setting or "")
    client = hostile_plugin_home.serve_stdio()
    assert limit_name in call_hostile_tool(client, action, **{argument: excessive_value}).error
    assert not call_hostile_tool(client, action, **{argument: allowed_value}).failed


def build_growing_component(declarations: str, grow_instructions: list[str]) -> bytes:
    """Returns a plain component whose `grow(by)` runs each of `grow_instructions` and counts the successes."""
    function_body = "".join(
        f"(i32.ne ({instruction} (local.get 0)) (i32.const -1)) i32.add " for instruction in grow_instructions
    )
    return compile_wat(f"""(component
        (core module $m {declarations} (func (export "grow") (param i32) (result i32) (i32.const 0) {function_body}))
        (core instance $i (instantiate $m))
        (func (export "grow") (param "by" u32) (result u32) (canon lift (core func $i "grow"))))""")


MEMORY, TABLE = "(memory 0)", "(table 0 funcref)"


@pytest.mark.parametrize(
    ("declarations", "grow_instructions", "delta"),
    [
        (MEMORY * 2, ["memory.grow 0", "memory.grow 1"], 10),
        (TABLE * 2, ["table.grow 0 (ref.null func)", "table.grow 1 (ref.null func)"], 80_000),
    ],
    ids=["memories", "tables"],
)
def test_memory_limit_sums_memories_and_tables(
    hostile_plugin_home: Home, declarations: str, grow_instructions: list[str], delta: int
) -> None:
    """Each grow instruction allocates 640 KB."""
    hostile_plugin_home.add_plugin(build_growing_component(declarations, grow_instructions), "standard")
    hostile_plugin_home.add_plugin(build_growing_component(declarations, grow_instructions), "limited")
    hostile_plugin_home.write_settings('plugins.limited.memory = "1MiB"')
    client = hostile_plugin_home.serve_stdio()
    assert call_hostile_tool(client, "grow", "standard", by=delta).text == "2"
    limited_result = call_hostile_tool(client, "grow", "limited", by=delta)
    assert "memory" in limited_result.error if limited_result.failed else limited_result.text == "1"
    huge_result = call_hostile_tool(client, "grow", "standard", by=2**31 - 1)
    assert huge_result.failed or huge_result.text == "0"


@pytest.mark.parametrize(
    "memory_hungry_step",
    [
        make_guest_step("random", bytes=3 << 30),
        make_guest_step("hoard", count=1000, bytes=MIB),
        make_guest_step("flood", count=1000, bytes=MIB, **{"with": "log"}),
        make_guest_step("flood", count=1000, bytes=MIB, **{"with": "progress"}),
    ],
    ids=lambda step: step.get("with", step["do"]),
)
def test_guest_cannot_inflate_host_memory(hostile_plugin_home: Home, memory_hungry_step: Json) -> None:
    client = hostile_plugin_home.serve_stdio()
    call_hostile_tool(client, "steps", steps=[memory_hungry_step])
    assert client.get_peak_memory_mib() < 400


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_host_does_not_buffer_guest_output(hostile_plugin_home: Home, stream: str) -> None:
    client = hostile_plugin_home.serve_stdio()
    call_hostile_tool(client, "count")
    before = client.get_peak_memory_mib()
    assert call_hostile_tool(client, "flood", count=40, bytes=MIB, **{"with": stream}).text == "done"
    assert client.get_peak_memory_mib() - before < 30


@pytest.mark.parametrize("size", [0, 1000])
@pytest.mark.parametrize(("channel", "notification_name"), [("log", "message"), ("progress", "progress")])
def test_log_and_progress_volume_is_limited(
    hostile_plugin_home: Home, channel: str, notification_name: str, size: int
) -> None:
    hostile_plugin_home.write_settings('plugins.hostile.log-size = "10KiB"')
    client = hostile_plugin_home.serve_stdio()
    client.request("logging/setLevel", {"level": "debug"})
    flood_params = {"name": "hostile_flood", "arguments": {"with": channel, "count": 100_000, "bytes": size}}
    assert not client.finish_call(
        client.send_request("tools/call", flood_params | {"_meta": {"progressToken": 1}})
    ).failed
    assert 1000 < len(json.dumps(client.get_notifications(notification_name))) < 30_000


def test_result_size_limit_counts_encoded_size(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings('plugins.hostile.result-size = "100KiB"')
    assert (
        "result-size"
        in call_hostile_tool(
            hostile_plugin_home.serve_stdio(), "result", content=[{"type": "image", "text": "x" * 90_000}]
        ).error
    )


def test_crash_report_is_truncated(hostile_plugin_home: Home) -> None:
    steps = [make_guest_step("flood", count=100, bytes=10_000), make_guest_step("panic", text="the cause")]
    error = call_hostile_tool(hostile_plugin_home.serve_stdio(), "steps", steps=steps).error
    assert "the cause" in error and len(error) < 10_000
