"""Language-specific SDK behavior, tested inside real plugins."""

import json
import random
import tarfile
import uuid

import pytest

from harness import REPO_ROOT, Client, Home, Json, MockResponse, MockServer, RpcError


def serve_scenario_plugin(home: Home, language: str, settings: str = "") -> Client:
    home.add_plugin(f"scenario-{language}", "scenario")
    home.write_settings(f'[plugins.scenario]\nprefix = ""\n{settings}')
    return home.serve_stdio()


def test_python_imports_modules_during_call(home: Home) -> None:
    client = serve_scenario_plugin(home, "python")
    modules = ["sqlite3", "xml.dom.minidom", "email.mime.text", "statistics", "csv", "dateutil.rrule", "ssl", "absent"]
    assert client.call_tool("import_late", modules=modules).structured == {"result": ["ssl", "absent"]}
    for encoding in ("cp1252", "utf-8-sig", "idna", "mac-roman", "shift_jis_2004"):
        assert client.call_tool("recode", text="é", encoding=encoding).text == "é".encode(encoding).hex()
    assert client.call_tool("weekday", date="31.12.1999").text == "Friday"
    assert (
        client.call_tool("in_zone", moment="2020-07-01T12:00:00Z", zone="Asia/Tokyo").text
        == "2020-07-01T21:00:00+09:00"
    )
    assert client.call_tool("in_zone", moment="noon", zone="UTC").error.count("moment") == 1


def test_python_bundles_only_package_data(home: Home) -> None:
    packaged_text = "Packed with the plugin.\n"
    assert serve_scenario_plugin(home, "python").call_tool("own_files").structured == {
        "result": [packaged_text, packaged_text, "plugin.py"]
    }


def test_python_runs_async_tools(home: Home) -> None:
    assert serve_scenario_plugin(home, "python").call_tool("race", delays=[0.5, 0]).structured == {"result": [0, 0.5]}


def test_python_urllib_reaches_granted_hosts_only(home: Home) -> None:
    responses = {"/old": MockResponse(status=302, headers={"Location": "/new"}), "/gone": MockResponse(status=404)}
    mock, denied_server = (
        MockServer(home, lambda request: responses.get(request.target, MockResponse(request.body or b"new"))),
        MockServer(home),
    )
    client = serve_scenario_plugin(home, "python", f'net = ["{mock.host}"]')
    assert client.call_tool("urlopen", url=f"{mock.url}/old").text == "200 new"
    assert client.call_tool("urlopen", url=mock.url, body="é").text == "200 é"
    assert client.call_tool("urlopen", url=f"{mock.url}/gone").text == "raised 404"
    for url in (denied_server.url, f"https://{denied_server.host}"):
        assert f"--net {denied_server.host}" in client.call_tool("urlopen", url=url).error
    assert denied_server.connection_count == 0


def test_js_provides_standard_globals(home: Home) -> None:
    client = serve_scenario_plugin(home, "js", 'env = { SCENARIO_NAME = "Ada" }')
    first, second = client.call_tool("globals").structured, client.call_tool("globals").structured
    assert uuid.UUID(first.pop("uuid")) != uuid.UUID(second["uuid"])
    assert first == {"digest": 0xBA, "query": "a b", "base64": "w6k=", "letters": "né", "joined": "/a/c", "name": "Ada"}


def test_js_applies_zod_refinements_and_coercions(home: Home) -> None:
    client = serve_scenario_plugin(home, "js")
    assert client.call_tool("halve", number=4).text == "2"
    assert client.call_tool("halve", number=3).error == "number: must be even"
    prompt = client.request("prompts/get", {"name": "count", "arguments": {"to": "2"}})
    assert prompt["messages"][0]["content"]["text"] == "Count to 3."
    with pytest.raises(RpcError, match="to: expected integer"):
        client.request("prompts/get", {"name": "count", "arguments": {"to": "many"}})


def test_js_build_does_not_run_validators_or_handlers(home: Home) -> None:
    assert serve_scenario_plugin(home, "js").call_tool("count_runs", text="a").text == "2"


def test_js_returns_arbitrary_utf16_strings(home: Home) -> None:
    rng, client = random.Random(5), serve_scenario_plugin(home, "js")
    for length in [*range(60), 20_000]:
        units = rng.choices([0, 0x41, 0x7F, 0xE9, 0x20AC, 0xD83D, 0xDE00, 0xFEFF], k=length)
        expected = b"".join(unit.to_bytes(2, "little") for unit in units).decode("utf-16-le", "replace")
        assert client.call_tool("from_code_units", units=units).text == expected


def test_js_package_includes_type_declarations() -> None:
    [tarball] = (REPO_ROOT / "target/dist").glob("toolpen-*.tgz")
    with tarfile.open(tarball) as package:
        entries = json.load(package.extractfile("package/package.json"))["exports"]
        assert {entry.replace("./", "package/") for entry in entries.values()} <= set(package.getnames())
    assert entries["types"].endswith(".d.ts")


def test_c_json_round_trips_random_values(home: Home) -> None:
    rng = random.Random(3)

    def make_random_text() -> str:
        return "".join(rng.choices('ab"\\/\b\f\n\r\t\x1f{}[]:,é€😀', k=rng.randrange(8)))

    def make_random_json_value(depth: int = 2) -> Json:
        nested = (
            [
                {"text": make_random_json_value(depth - 1), make_random_text(): make_random_json_value(depth - 1)},
                [make_random_json_value(depth - 1)],
            ]
            if depth
            else []
        )
        return rng.choice(["text", make_random_text(), None, 1.5, *nested])

    client = serve_scenario_plugin(home, "c", 'instance = "kept"')
    assert client.call_tool("pick", text=None).structured == {
        "text": "none",
        "number": -1,
        "flag": False,
        "inner": "none",
    }
    for _ in range(200):
        expected = {
            "text": make_random_text(),
            "number": rng.uniform(-1e9, 1e9),
            "flag": rng.random() < 0.5,
            "inner": make_random_text(),
        }
        fields = [
            *(expected | {"inner": {"x": make_random_json_value(), "text": expected["inner"]}}).items(),
            ("a", make_random_json_value()),
            ("z", make_random_json_value()),
        ]
        assert client.call_tool("pick", dict(rng.sample(fields, len(fields)))).structured == expected


@pytest.mark.parametrize("failure_kind", ["bad_arguments", "not_found", "failed", "crash"])
def test_c_failures_are_tool_errors(home: Home, failure_kind: str) -> None:
    assert f"It was {failure_kind}." in serve_scenario_plugin(home, "c").call_tool("fail", way=failure_kind).error
