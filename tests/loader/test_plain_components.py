"""Plain components, which do not use toolpen's WIT."""

import json

import pytest

from harness import Client, Home, Json, compile_wat

CORE_MODULE = """
    (core module $module
        (memory (export "memory") 1)
        (global $free (mut i32) (i32.const 64))
        (func (export "realloc") (param i32 i32 i32 i32) (result i32)
            global.get $free
            (global.set $free
                (i32.and (i32.add (global.get $free) (i32.add (local.get 3) (i32.const 7))) (i32.const -8))))
        (func (export "same") (param i32) (result i32) local.get 0)
        (func (export "first-byte") (param i32) (result i32) (i32.load8_u (local.get 0)))
        (func (export "one") (result i32) i32.const 1)
        (func (export "two") (result i32) i32.const 2)
        (func (export "infinity") (result f64) f64.const inf)
        (func (export "nothing"))
        (func (export "trap") unreachable))
    (core instance $core (instantiate $module))
    (alias core export $core "memory" (core memory $memory))
    (alias core export $core "realloc" (core func $realloc))
"""

NAMED_TYPES = """
    (type $color' (enum "red" "dark-green")) (export $color "color" (type $color'))
    (type $mode' (flags "read" "write")) (export $mode "mode" (type $mode'))
    (type $point' (record (field "x-pos" s64) (field "label" (option string)))) (export $point "point" (type $point'))
    (type $shape' (variant (case "empty") (case "dot" $point))) (export $shape "shape" (type $shape'))
"""


def make_wat_lifted_function(core_function: str, signature: str = "", label: str = "") -> str:
    lift = f'(canon lift (core func $core "{core_function}") (memory $memory) (realloc $realloc))'
    return f"(func {label} {signature} {lift})"


def make_wat_function_export(name: str, core_function: str, signature: str = "") -> str:
    return make_wat_lifted_function(core_function, signature, f'(export "{name}")')


def make_wat_echo_export(name: str, wit_type: str, core_function: str = "same") -> str:
    """Returns an export that echoes its `value` parameter.

    The padding forces the parameters into linear memory, where the first one has the same layout as the result.
    """
    padding = f"(option (tuple {'u8 ' * 16}))"
    return make_wat_function_export(
        name, core_function, f'(param "value" {wit_type}) (param "padding" {padding}) (result {wit_type})'
    )


def make_wat_interface_export(name: str, **functions: str) -> str:
    """Returns an exported interface. `functions` maps each function name to its core function, `one` or `two`."""
    exports = " ".join(f'(export "{function}" (func ${number}))' for function, number in functions.items())
    return f'(instance (export "{name}") {exports})'


def build_component(*parts: str) -> bytes:
    numbers = [make_wat_lifted_function(number, "(result u8)", f"${number}") for number in ("one", "two")]
    return compile_wat(f"(component {CORE_MODULE} {NAMED_TYPES} {' '.join([*numbers, *parts])})")


def serve_component(home: Home, *parts: str) -> Client:
    home.add_plugin(build_component(*parts), "plain")
    return home.serve_stdio()


# Maps each WIT type to values that must round-trip unchanged.
ROUND_TRIP_VALUES: dict[str, list[Json]] = {
    "(tuple u64 s64)": [[2**64 - 1, -(2**63)], [2**53 + 1, 2**63 - 1]],
    "(tuple bool char f32 f64)": [[True, "😀", 0.1, 1e-300]],
    "(list u8)": [[], [0, 255]],
    "(list $color)": [["red", "dark-green"]],
    "(list $mode)": [[[], ["read", "write"]]],
    "(list $shape)": [["empty", {"dot": {"x-pos": -1, "label": "é"}}]],
    "(option (option string))": [None, {"some": None}, {"some": "none"}],
    "(list (result u8 (error string)))": [[{"ok": 1}, {"err": "no"}]],
}


def test_every_wit_type_round_trips_as_json(home: Home) -> None:
    client = serve_component(
        home, *(make_wat_echo_export(f"echo{number}", wit_type) for number, wit_type in enumerate(ROUND_TRIP_VALUES))
    )
    for number, values in enumerate(ROUND_TRIP_VALUES.values()):
        for value in values:
            assert json.loads(client.call_tool(f"plain_echo{number}", value=value).text) == value


def test_string_result_is_text_and_record_is_structured(home: Home) -> None:
    client = serve_component(
        home,
        make_wat_echo_export("text", "string"),
        make_wat_echo_export("move", "$point"),
        make_wat_function_export("far", "infinity", "(result f64)"),
    )
    assert client.call_tool("plain_text", value='"é"\n').text == '"é"\n'
    assert client.call_tool("plain_far").text == '"inf"'

    tool = client.list_tools()["plain_move"]
    point = tool["inputSchema"]["properties"]["value"]
    assert (tool["inputSchema"]["required"], point["required"], tool["outputSchema"]) == (["value"], ["x-pos"], point)
    moved = client.call_tool("plain_move", value={"x-pos": 2**63 - 1})
    assert moved.structured == json.loads(moved.text) == {"x-pos": 2**63 - 1, "label": None}


def test_ok_result_is_unwrapped_and_err_is_tool_error(home: Home) -> None:
    client = serve_component(
        home,
        make_wat_echo_export("texts", "(result string (error string))"),
        make_wat_echo_export("records", "(result $point (error $shape))"),
        make_wat_echo_export("bare", "(result)", "first-byte"),
        make_wat_function_export("rest", "nothing"),
        make_wat_function_export("crash", "trap"),
    )
    assert client.call_tool("plain_texts", value={"ok": "fine"}).text == "fine"
    assert client.call_tool("plain_texts", value={"err": "It broke."}).error == "It broke."
    assert client.call_tool("plain_records", value={"ok": {"x-pos": 1}}).structured == {"x-pos": 1, "label": None}
    assert client.call_tool("plain_records", value={"err": "empty"}).error == '"empty"'
    assert client.call_tool("plain_bare", value="ok").text == client.call_tool("plain_rest").text == "ok"
    assert "no reason" in client.call_tool("plain_bare", value="err").error
    assert "unreachable" in client.call_tool("plain_crash").error


def test_unambiguous_arguments_are_coerced_and_others_are_rejected(home: Home) -> None:
    client = serve_component(
        home,
        make_wat_echo_export("move", "$point"),
        make_wat_echo_export("paint", "(list $color)"),
        make_wat_echo_export("count", "(list u8)"),
    )
    moved = {"x-pos": 2**53 + 1, "label": None}
    for coercible_value in ({"x_pos": 2**53 + 1}, {"xPos": str(2**53 + 1)}, json.dumps(moved)):
        assert client.call_tool("plain_move", value=coercible_value).structured == moved
    assert client.call_tool("plain_paint", value=["Dark_Green"]).text == '["dark-green"]'
    assert client.call_tool("plain_count", value=[1.0, "2"]).text == "[1,2]"

    for tool, value, expected_words in [
        ("paint", ["blue"], ["value", "dark-green"]),
        ("count", [256], ["value", "255"]),
        ("move", {"x-pos": 1, "y-pos": 2}, ["y-pos"]),
        ("move", {"x-pos": 1.5}, ["x-pos", "integer"]),
        ("move", {"x-pos": 1e18}, ["value", "no fraction or exponent"]),
    ]:
        error = client.call_tool(f"plain_{tool}", value=value).error
        assert all(word in error for word in expected_words), error


def test_interface_prefix_is_added_only_on_name_collision(home: Home) -> None:
    client = serve_component(
        home,
        make_wat_interface_export("local:shop/orders@1.0.0", count="one", cancel="one"),
        make_wat_interface_export("local:shop/users@1.0.0", count="two"),
        make_wat_interface_export("local:shop/items@1.0.0", size="one"),
        make_wat_interface_export("local:shop/items@2.0.0", size="two"),
    )
    results = {name: client.call_tool(name).text for name in client.list_tools()}
    sizes = [results.pop(name) for name in sorted(results) if "size" in name]
    assert (results, sizes) == ({"plain_cancel": "1", "plain_orders_count": "1", "plain_users_count": "2"}, ["1", "2"])


def test_embedded_doc_comments_become_descriptions(home: Home) -> None:
    docs = {
        "worlds": {"shop": {"docs": "Keeps a shop.", "funcs": {"rest": "Does nothing."}}},
        "interfaces": {"orders": {"funcs": {"count": {"docs": "Counts the orders."}}}},
    }
    section = f'(@custom "package-docs" "\\01" {json.dumps(json.dumps(docs))})'
    client = serve_component(
        home,
        make_wat_function_export("rest", "nothing"),
        make_wat_interface_export("local:shop/orders", count="one", undo="two"),
        section,
    )
    assert {name: tool["description"] for name, tool in client.list_tools().items()} == {
        "plain_rest": "Does nothing.",
        "plain_count": "Counts the orders.",
        "plain_undo": "Calls the function undo of local:shop/orders.",
    }
    assert "Keeps a shop." in home.run_command("inspect", "plain").text


def test_inspect_reports_why_function_is_skipped(home: Home) -> None:
    client = serve_component(
        home,
        """(type $file' (resource (rep i32))) (export $file "file" (type $file'))""",
        make_wat_function_export("close", "same", '(param "file" (own $file)) (result u32)'),
        make_wat_function_export("open", "one", "(result (own $file))"),
        make_wat_interface_export("wasi:cli/run@0.2.0", run="one"),
        make_wat_function_export("run", "two", "(result u8)"),
    )
    assert {name: client.call_tool(name).text for name in client.list_tools()} == {"plain_run": "2"}
    lines = home.run_command("inspect", "plain").text.splitlines()
    for name, reason in [("close", "takes a resource"), ("open", "returns a resource"), ("cli/run", "entry point")]:
        assert any(name in line and reason in line for line in lines), lines


@pytest.mark.parametrize("version", ["0.2.0", "0.2.3", "0.2.12", "0.2.99"])
def test_every_wasi_0_2_version_links(home: Home, version: str) -> None:
    home.add_plugin(
        compile_wat(f"""(component
            (import "wasi:random/random@{version}" (instance $random (export "get-random-u64" (func (result u64)))))
            (core func $lowered (canon lower (func $random "get-random-u64")))
            (core module $module (import "" "draw" (func $draw (result i64)))
                (func (export "draw") (result i64) call $draw))
            (core instance $core (instantiate $module (with "" (instance (export "draw" (func $lowered))))))
            (func (export "draw") (result u64) (canon lift (core func $core "draw"))))"""),
        "plain",
    )
    client = home.serve_stdio()
    assert int(client.call_tool("plain_draw").text) != int(client.call_tool("plain_draw").text)


@pytest.mark.parametrize("version", ["0.2.0-draft", "0.2.0-rc.1"])
def test_wasi_config_exposes_only_granted_variables(home: Home, version: str) -> None:
    error = '(variant (case "upstream" string) (case "io" string))'
    home.add_plugin(
        compile_wat(f"""(component
            (import "wasi:config/store@{version}" (instance $store
                (type $error' {error}) (export "error" (type $error (eq $error')))
                (export "get" (func (param "key" string) (result (result (option string) (error $error)))))))
            (alias export $store "error" (type $error))
            {CORE_MODULE}
            (core func $lowered (canon lower (func $store "get") (memory $memory) (realloc $realloc)))
            (core module $caller (import "" "get" (func $get (param i32 i32 i32)))
                (func (export "get") (param i32 i32) (result i32)
                    (call $get (local.get 0) (local.get 1) (i32.const 0)) i32.const 0))
            (core instance $calling (instantiate $caller (with "" (instance (export "get" (func $lowered))))))
            (func (export "get") (param "key" string) (result (result (option string) (error $error)))
                (canon lift (core func $calling "get") (memory $memory) (realloc $realloc))))"""),
        "plain",
    )
    home.write_settings('[plugins.plain]\nenv = { CITY = "Zürich" }')
    client = home.serve_stdio()
    assert [client.call_tool("plain_get", key=key).text for key in ("CITY", "HOME")] == ['"Zürich"', "null"]
