"""One test suite for the Rust, Python and JS SDKs, whose scenario guests expose the same interface."""

import json
import time
from collections.abc import Callable
from typing import Any

import pytest

from harness import (
    HANDSHAKE_AND_STATELESS,
    Client,
    Home,
    Json,
    MockRequest,
    MockResponse,
    MockServer,
    RpcError,
    ToolResult,
    create_python_client,
)

ServeScenario = Callable[..., Client]
WRITE_GRANT = 'files = "write"'


@pytest.fixture(params=["rust", "python", "js"])
def serve_scenario_plugin(request: pytest.FixtureRequest, home: Home) -> ServeScenario:
    """Returns a function that serves one language's guest, with no tool prefix and with access to ~/open."""

    def start_server(settings: str = "", **options: Any) -> Client:
        home.write_settings(f'folders = ["~/open"]\n[plugins.scenario]\nprefix = ""\n{settings}')
        return home.serve_stdio(**options)

    home.add_plugin(f"scenario-{request.param}", "scenario")
    home.make_directory("open")
    return start_server


def get_guest_error(result: ToolResult) -> str:
    """Returns the error text without the host's trailing note on the guest's ungranted permissions."""
    return result.error.split("\n\n")[0]


@pytest.mark.anyio
@pytest.mark.parametrize("language", ["rust", "python", "js", "c"])
async def test_hello_example_works_with_official_client(home: Home, language: str) -> None:
    home.add_plugin(f"hello-{language}", "hello")
    home.run_command("list")
    async with create_python_client(home) as client:
        [tool] = (await client.list_tools()).tools
        result = await client.call_tool("hello_greet", {"name": 'Zoë "😀"'})
    assert (tool.name, tool.description) == ("hello_greet", "Greets someone by name.")
    assert tool.input_schema == {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    assert [part.text for part in result.content] == ['Hello, Zoë "😀"!']


def test_inspect_shows_description_and_requested_permissions(serve_scenario_plugin: ServeScenario, home: Home) -> None:
    output = home.run_command("inspect", "scenario").text
    requested_permissions = ["api.example.com", "Authorization", "SCENARIO_NAME", "SCENARIO_TOKEN", "to summarise text"]
    for expected in [
        "Shows every feature of the SDK.",
        "1.2.3",
        "to read and write the files that you name",
        *requested_permissions,
    ]:
        assert expected in output


def test_schemas_are_derived_from_types(serve_scenario_plugin: ServeScenario) -> None:
    tools = serve_scenario_plugin().list_tools()
    schemas = {name: tool["inputSchema"] for name, tool in tools.items()}
    assert (tools["echo"]["title"], tools["echo"]["description"]) == ("Echo", "Returns the text that it is given.")
    hints = {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True, "openWorldHint": False}
    assert tools["echo"]["annotations"].items() >= hints.items()
    assert schemas["echo"]["properties"] == {"text": {"type": "string", "description": "Any text."}}
    assert schemas["nothing"]["properties"] == {}
    assert schemas["add"]["properties"]["a"]["type"] == "integer"
    assert schemas["greet"]["required"] == ["name"]
    assert schemas["greet"]["properties"]["repeatCount"]["default"] == 1
    assert schemas["hand_written"]["properties"]["region"]["x-mcp-header"] == "Region"
    assert tools["hand_written"]["_meta"]["example.com/kind"] == "hand-written"
    assert "outputSchema" not in tools["add"]


def test_only_recursive_types_use_schema_references(serve_scenario_plugin: ServeScenario) -> None:
    client = serve_scenario_plugin()
    tools = client.list_tools()
    points = [*tools["midpoint"]["inputSchema"]["properties"].values(), tools["midpoint"]["outputSchema"]]
    assert [point["properties"]["x"]["description"] for point in points] == ["Across."] * 3
    assert [name for name, tool in tools.items() if "$" in json.dumps(tool).replace("+$", "")] == ["count_nodes"]
    assert "$schema" not in tools["count_nodes"]["inputSchema"]

    leaf: Json = {"children": []}
    assert client.call_tool("count_nodes", tree={"children": [leaf, {"children": [leaf]}]}).text == "4"
    assert "children" in client.call_tool("count_nodes", tree={"children": [{"children": [{}]}]}).error


def test_arguments_and_return_values_are_converted(serve_scenario_plugin: ServeScenario) -> None:
    client = serve_scenario_plugin()
    special_text = '\ufeffé 😀 "\\\n\0'
    assert client.call_tool("echo", text=special_text).text == special_text
    assert client.call_tool("add", a=1, b=2.0).text == "3"
    assert client.call_tool("is_positive", number=1).text == "true"
    assert client.call_tool("nothing").text == ""
    assert client.call_tool("greet", name="Ada").text == "Hello, Ada!"
    assert client.call_tool("greet", name="Ada", tone=None).text == "Hello, Ada!"
    assert client.call_tool("greet", name="Ada", tone="loud", repeatCount=2).text == "HELLO, ADA! HELLO, ADA!"
    assert "tone" in client.call_tool("greet", name="Ada", tone="shrill").error
    assert client.call_tool("hand_written", region="north").text == "north"
    assert client.call_tool("midpoint", start={"x": 0, "y": 1}, end={"x": 1, "y": 3}).structured == {"x": 0.5, "y": 2}
    assert client.call_tool("split", text="a b").structured == {"result": ["a", "b"]}
    assert client.call_tool("split", text="").structured == {"result": []}


def test_every_content_type_is_returned(serve_scenario_plugin: ServeScenario) -> None:
    client = serve_scenario_plugin()
    blob = {"uri": "scenario://bytes", "mimeType": "application/octet-stream", "blob": "BwgJ"}
    assert client.call_tool("every_content").raw["content"] == [
        {"type": "text", "text": "text", "annotations": {"priority": 0.5}},
        {"type": "image", "data": "AQID", "mimeType": "image/png"},
        {"type": "audio", "data": "BAUG", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "scenario://text", "mimeType": "text/plain", "text": "embedded"}},
        {"type": "resource", "resource": blob},
        {"type": "resource_link", "uri": "scenario://text", "name": "text", "mimeType": "text/plain"},
    ]
    full_result = client.call_tool("whole_result")
    assert (full_result.text, full_result.structured, full_result.raw["_meta"]["example.com/seen"]) == (
        "three",
        {"count": 3},
        True,
    )


def test_every_failure_kind_becomes_tool_error_with_message(serve_scenario_plugin: ServeScenario) -> None:
    client = serve_scenario_plugin()
    for failure_kind in ("bad_arguments", "not_found", "failed"):
        assert get_guest_error(client.call_tool("fail", way=failure_kind, message="Try é.")) == "Try é."
    for failure_kind in ("foreign", "crash"):
        assert "Try é." in client.call_tool("fail", way=failure_kind, message="Try é.").error


def test_call_command_shows_crash_location(serve_scenario_plugin: ServeScenario, home: Home) -> None:
    result = home.run_command("call", "scenario_fail", '{"way": "crash", "message": "Oh no"}')
    assert "Oh no" in result.error
    assert any(f"values.{suffix}" in result.stderr for suffix in ("rs:", 'py", line', "ts:")), result.stderr


def test_progress_and_log_notifications_are_sent(serve_scenario_plugin: ServeScenario) -> None:
    client = serve_scenario_plugin()
    client.request("tools/call", {"name": "work", "arguments": {"steps": 2}, "_meta": {"progressToken": "t"}})
    steps = [
        (notification["progress"], notification["total"], notification["message"])
        for notification in client.get_notifications("progress")
    ]
    assert steps == [(1, 2, "step 1"), (2, 2, "step 2")]

    client.request("logging/setLevel", {"level": "info"})
    assert client.call_tool("log", message="Mind the gap").text == "logged"
    assert [(notification["level"], notification["data"]) for notification in client.get_notifications("message")] == [
        ("warning", "Mind the gap")
    ]


def test_time_random_and_environment_are_evaluated_per_call(serve_scenario_plugin: ServeScenario) -> None:
    client = serve_scenario_plugin('env = { SCENARIO_NAME = "Ada" }')
    before = time.time()
    results = [client.call_tool("surroundings").structured for _ in range(3)]
    assert all(before - 0.01 <= item["time"] <= time.time() and item["name"] == "Ada" for item in results)
    assert len({item["random"] for item in results}) == 3
    assert serve_scenario_plugin().call_tool("surroundings").structured["name"] is None


def test_files_are_read_listed_and_replaced(serve_scenario_plugin: ServeScenario, home: Home) -> None:
    large_text = "0123456789é" * 30_000
    directory = home.make_directory(
        "open", {"é b.txt": "\ufeffone\r\n", "raw": b"\xff\0", "empty": "", "sub/large": large_text}
    )
    client = serve_scenario_plugin(WRITE_GRANT)
    assert client.call_tool("folders").structured["result"] == [{"path": str(directory), "writable": True}]
    assert client.call_tool("locate", path="~/open/sub/../raw").text == str(directory / "raw")
    assert client.call_tool("list", path=str(directory)).text.split("\n") == ["empty", "raw", "sub/", "é b.txt"]
    assert client.call_tool("read_text", path="é b.txt").text == "one\r\n"
    assert client.call_tool("read_text", path="empty").text == ""
    assert client.call_tool("read_text", path="sub/large").text == large_text
    assert client.call_tool("read", path="raw").text == "ff00"

    (directory / "raw").chmod(0o751)
    assert client.call_tool("write", path="raw", text=large_text).text == ""
    assert ((directory / "raw").read_text(), (directory / "raw").stat().st_mode & 0o777) == (large_text, 0o751)


def test_file_errors_include_cause(serve_scenario_plugin: ServeScenario, home: Home) -> None:
    secret = home.make_directory("closed", {"secret": "hidden"}) / "secret"
    (home.make_directory("open", {"raw": b"\xff\0", "sub/file": ""}) / "way-out").symlink_to("../closed/secret")
    assert "toolpen grant" in get_guest_error(serve_scenario_plugin().call_tool("read_text", path="raw"))
    client = serve_scenario_plugin('files = "read"')
    assert "UTF-8" in client.call_tool("read_text", path="raw").error
    for tool, path in [("read", "missing"), ("read", "sub"), ("list", "raw"), ("read", "way-out"), ("read", secret)]:
        assert str(path) in get_guest_error(client.call_tool(tool, path=str(path)))
    assert "toolpen grant" in get_guest_error(client.call_tool("write", path="raw", text=""))


def test_fetch_sends_request_and_returns_response(serve_scenario_plugin: ServeScenario, home: Home) -> None:
    mock = MockServer(
        home, lambda request: MockResponse(request.body or "é".encode(), 418, {"Content-Type": "text/x-tea"})
    )
    client = serve_scenario_plugin(f'net = ["{mock.host}"]')
    url = f"{mock.url}/a%20b?q=1"
    assert client.call_tool("fetch", url=url).structured == {
        "status": 418,
        "url": url,
        "type": "text/x-tea",
        "text": "é",
    }

    body = "0123456789" * 150_000
    assert (
        client.call_tool("fetch", url=url, method="PUT", headers={"X-Kind": "tea"}, body=body).structured["text"]
        == body
    )
    get_request, put_request = mock.requests
    assert (get_request.method, get_request.target, get_request.headers["Transfer-Encoding"]) == (
        "GET",
        "/a%20b?q=1",
        None,
    )
    assert (put_request.method, put_request.headers["X-Kind"], put_request.headers["Content-Length"]) == (
        "PUT",
        "tea",
        str(len(body)),
    )


def test_fetch_follows_redirects_and_drops_cross_origin_credentials(
    serve_scenario_plugin: ServeScenario, home: Home
) -> None:
    other_server, denied_server = MockServer(home), MockServer(home)

    def handle_redirect(request: MockRequest) -> MockResponse:
        redirects = {
            "/start": (307, "/next"),
            "/next": (303, other_server.url),
            "/loop": (302, "/loop"),
            "/out": (302, denied_server.url),
        }
        status, location = redirects[request.target]
        return MockResponse(b"moved", status, {"Location": location})

    first_server = MockServer(home, handle_redirect)
    client = serve_scenario_plugin(f'net = ["{first_server.host}", "{other_server.host}"]')
    result = client.call_tool(
        "fetch", url=f"{first_server.url}/start", method="POST", headers={"Authorization": "x"}, body="b"
    )
    assert (result.structured["text"], result.structured["url"].rstrip("/")) == ("hello", other_server.url)
    recorded_requests = [
        (item.method, item.body, item.headers["Authorization"])
        for item in first_server.requests + other_server.requests
    ]
    assert recorded_requests == [("POST", b"b", "x"), ("POST", b"b", "x"), ("GET", b"", None)]

    assert "redirect" in client.call_tool("fetch", url=f"{first_server.url}/loop").error
    assert f"--net {denied_server.host}" in client.call_tool("fetch", url=f"{first_server.url}/out").error
    assert (
        f"--net {denied_server.host}"
        in client.call_tool("fetch", url=denied_server.url, method="POST", body="b" * 200_000).error
    )
    assert denied_server.connection_count == 0


def test_store_persists_and_loses_no_update(serve_scenario_plugin: ServeScenario) -> None:
    client = serve_scenario_plugin()
    assert client.call_tool("store_get", key="é").structured == {"value": None}
    assert not client.call_tool("store_set", key="é", value="😀").failed
    assert [client.call_tool("store_increment", key="count", delta=delta).text for delta in (2, -5)] == ["2", "-3"]
    append_calls = [client.start_call("store_append", key="list", item=str(number)) for number in range(12)]
    assert sorted(int(client.finish_call(append_call).text) for append_call in append_calls) == list(range(1, 13))

    client = serve_scenario_plugin('storage = "1KiB"')
    assert client.call_tool("store_get", key="é").structured == {"value": "😀"}
    assert client.call_tool("store_get", key="count").structured == {"value": -3}
    assert "storage" in get_guest_error(client.call_tool("store_set", key="large", value="x" * 2000))
    assert client.call_tool("store_increment", key="é", delta=1).failed
    assert not client.call_tool("store_delete", key="count").failed
    assert client.call_tool("store_keys").structured == {"result": ["list", "é"]}


def test_resources_and_templates_are_served(serve_scenario_plugin: ServeScenario) -> None:
    client = serve_scenario_plugin()
    metadata = {"name": "text", "title": "Text", "description": "A fixed text.", "mimeType": "text/plain"}
    assert client.list_resources()["scenario://text"] == {"uri": "scenario://text", **metadata}
    assert list(client.list_resource_templates()) == ["scenario://notes/{title}"]
    assert client.read_resource("scenario://text") == [
        {"uri": "scenario://text", "mimeType": "text/plain", "text": "Some text."}
    ]
    assert client.read_resource("scenario://bytes")[0]["blob"] == "BwgJ"
    [data] = client.read_resource("scenario://data")
    assert (data["mimeType"], json.loads(data["text"])) == ("application/json", {"count": 3})

    with pytest.raises(RpcError, match="There is no note a b") as raised:
        client.read_resource("scenario://notes/a%20b")
    assert raised.value.code == -32002
    client.request("resources/subscribe", {"uri": "scenario://notes/plan"})
    client.call_tool("save_note", title="plan", text="Rest.")
    assert client.wait_until(lambda: client.get_notifications("resources/updated")) == [
        {"uri": "scenario://notes/plan"}
    ]
    assert client.read_resource("scenario://notes/plan")[0]["text"] == "Rest."


def test_prompts_and_completions_are_served(serve_scenario_plugin: ServeScenario) -> None:
    client = serve_scenario_plugin()

    def get_prompt_messages(name: str, **arguments: str) -> Json:
        result = client.request("prompts/get", {"name": name, "arguments": arguments})
        return [(item["role"], item["content"].get("text")) for item in result["messages"]]

    def get_completions(ref: Json, name: str, prefix: str, **context: str) -> Json:
        params = {"ref": ref, "argument": {"name": name, "value": prefix}, "context": {"arguments": context}}
        return client.request("completion/complete", params)["completion"]["values"]

    city, country = client.list_prompts()["visit"]["arguments"]
    assert (city["description"], city["required"], country.get("required", False)) == ("Where to go.", True, False)
    assert get_prompt_messages("visit", city="7") == [("user", "Tell me about 7.")]
    assert get_prompt_messages("visit", city="Rome", country="Italy") == [("user", "Tell me about Rome, Italy.")]
    assert get_prompt_messages("conversation") == [("user", None), ("assistant", "A fine picture.")]

    prompt_ref = {"type": "ref/prompt", "name": "visit"}
    assert get_completions(prompt_ref, "city", "Par") == ["Paris", "Parma"]
    assert get_completions(prompt_ref, "city", "Par", country="Italy") == ["Parma"]
    assert get_completions(prompt_ref, "country", "") == []
    client.call_tool("save_note", title="plan", text="")
    assert get_completions({"type": "ref/resource", "uri": "scenario://notes/{title}"}, "title", "p") == ["plan"]


def test_plugin_changes_its_lists_at_runtime(serve_scenario_plugin: ServeScenario) -> None:
    client = serve_scenario_plugin()

    def get_hidden_item_visibility() -> list[bool]:
        return [
            "hidden" in client.list_tools(),
            "hidden" in client.list_prompts(),
            "scenario://hidden" in client.list_resources(),
        ]

    assert get_hidden_item_visibility() == [False] * 3
    client.call_tool("unlock")
    client.wait_until(
        lambda: all(client.get_notifications(f"{kind}/list_changed") for kind in ("tools", "prompts", "resources"))
    )
    assert get_hidden_item_visibility() == [True] * 3
    assert client.call_tool("hidden").text == "Found."


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_form_and_url_elicitation(serve_scenario_plugin: ServeScenario, revision: str) -> None:
    responses = [
        {"action": "accept", "content": {"name": "Ada", "size": "large", "count": 2}},
        {"action": "accept", "content": {"name": "Bo", "size": "small"}},
        {"action": "decline"},
        {"action": "cancel"},
        {"action": "accept"},
    ]

    def handle_elicitation(server_request: Json) -> Json:
        return (
            responses.pop(0)
            if server_request["message"].startswith("Plugin scenario asks: ")
            else {"action": "decline"}
        )

    client = serve_scenario_plugin('net = ["example.com"]', revision=revision, elicit=handle_elicitation)
    assert client.call_tool("can").structured == {"form": True, "url": True, "sampling": False, "roots": False}
    orders = [client.call_tool("ask_form").text for _ in range(4)]
    assert orders == ["2 large for Ada", "1 small for Bo", "declined", "cancelled"]
    form = client.get_server_requests("elicitation/create")[-1]["requestedSchema"]
    assert (form["required"], form["properties"]["name"]["description"]) == (["name", "size"], "Who it is for.")
    assert (form["properties"]["size"]["enum"], form["properties"]["count"]["type"]) == (["small", "large"], "integer")

    # The URL is only sent to this test's client, which does not open it.
    assert client.call_tool("ask_url", url="https://example.com/in").text == "accepted"
    assert "--net example.org" in client.call_tool("ask_url", url="https://example.org/in").error


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_sampling_and_roots_requests(serve_scenario_plugin: ServeScenario, home: Home, revision: str) -> None:
    def sample_uppercase(params: Json) -> Json:
        text = params["messages"][0]["content"]["text"].upper()
        return {"role": "assistant", "model": "mock", "content": {"type": "text", "text": text}}

    root = home.make_directory("root")
    client = serve_scenario_plugin(
        f"sampling = true\n{WRITE_GRANT}", revision=revision, sample=sample_uppercase, roots=[root]
    )
    assert client.call_tool("sample", question="why").text == "mock: WHY"
    [sampling_request] = client.get_server_requests("sampling/createMessage")
    assert (sampling_request["systemPrompt"], sampling_request["maxTokens"]) == ("Be brief.", 50)
    assert client.call_tool("sample_both", first="a", second="b").text == "A\nB"
    assert client.call_tool("roots").structured == {"result": [root.as_uri()]}


def test_concurrent_requests_share_round_and_missing_capability_is_reported(
    serve_scenario_plugin: ServeScenario,
) -> None:
    client = serve_scenario_plugin("sampling = true", revision="2026-07-28", sample=lambda _: None)
    input_required = client.wait_for_response(client.start_call("sample_both", first="a", second="b"))["result"]
    assert len(input_required["inputRequests"]) == 2
    with pytest.raises(RpcError) as raised:
        client.call_tool("ask_form")
    assert raised.value.code == -32021
