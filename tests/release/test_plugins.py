"""Plugins that commit 9fdc1cd built in each language run with its grants and stored data, through every interface."""

import hashlib
import json

import pytest

from harness import HANDSHAKE_AND_STATELESS, RpcError
from release.pinned_home import PINNED_PLUGINS_DIRECTORY

# The first test of a language compiles its interpreter.
pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(params=["rust", "python", "js"])
def home_with_scenario_plugin(request, pinned_release_home):
    """`pinned_release_home` with the scenario plugin of one language, whose tools have no prefix."""
    if request.param != "rust":
        built = PINNED_PLUGINS_DIRECTORY / f"scenario-{request.param}.wasm"
        assert built.exists(), f"{built} is missing: run `make pinned-plugins`"
        installed = pinned_release_home.plugin_directory / "scenario.wasm"
        old_digest, new_digest = (hashlib.sha256(path.read_bytes()).hexdigest() for path in (installed, built))
        installed.write_bytes(built.read_bytes())
        pinned_release_home.write_settings(
            pinned_release_home.settings_path.read_text().replace(old_digest, new_digest)
        )
    assert pinned_release_home.run_command("list", timeout=1200).text
    return pinned_release_home


def test_description_and_tools(home_with_scenario_plugin):
    description = home_with_scenario_plugin.run_command("inspect", "scenario", "--json").json
    assert (description["version"], description["approved"], len(description["asks"])) == ("1.2.3", True, 6)
    client = home_with_scenario_plugin.serve_stdio()
    echo = client.list_tools()["echo"]
    assert (echo["title"], echo["annotations"]["readOnlyHint"]) == ("Echo", True)
    assert echo["inputSchema"]["properties"] == {"text": {"type": "string", "description": "Any text."}}

    text = '\ufeffé 😀 "\\\n\0'
    assert client.call_tool("echo", text=text).text == text
    assert client.call_tool("greet", name="Ada", tone="loud", repeatCount=2).text == "HELLO, ADA! HELLO, ADA!"
    assert client.call_tool("midpoint", start={"x": 0, "y": 1}, end={"x": 1, "y": 3}).structured == {"x": 0.5, "y": 2}
    assert client.call_tool("count_nodes", tree={"children": [{"children": []}]}).text == "2"
    types = [block["type"] for block in client.call_tool("every_content").raw["content"]]
    assert types == ["text", "image", "audio", "resource", "resource", "resource_link"]
    for way in ("bad_arguments", "not_found", "failed", "foreign", "crash"):
        assert "Try é." in client.call_tool("fail", way=way, message="Try é.").error

    client.request("tools/call", {"name": "work", "arguments": {"steps": 1}, "_meta": {"progressToken": "t"}})
    assert [report["message"] for report in client.get_notifications("progress")] == ["step 1"]
    client.request("logging/setLevel", {"level": "info"})
    assert client.call_tool("log", message="Careful").text == "logged"
    assert [(entry["level"], entry["data"]) for entry in client.get_notifications("message")] == [
        ("warning", "Careful")
    ]


def test_grants_and_store(home_with_scenario_plugin, mock_download_server):
    client = home_with_scenario_plugin.serve_stdio()
    assert client.call_tool("surroundings").structured["name"] == "Ada"

    opened, granted = (home_with_scenario_plugin.user_directory / name for name in ("open", "granted"))
    directories = client.call_tool("folders").structured["result"]
    assert {(entry["path"], entry["writable"]) for entry in directories} == {(str(opened), True), (str(granted), True)}
    assert client.call_tool("read_text", path="~/open/a.txt").text == "from open"
    assert not client.call_tool("write", path=str(granted / "b.txt"), text="é" * 100_000).failed
    assert not client.call_tool("write", path=str(granted / "new.txt"), text="new").failed
    assert [(granted / name).read_text() for name in ("b.txt", "new.txt")] == ["é" * 100_000, "new"]
    assert client.call_tool("list", path=str(granted)).text == "b.txt\nnew.txt"
    assert client.call_tool("read", path=str(home_with_scenario_plugin.settings_path)).failed

    body = "0123456789" * 20_000
    assert client.call_tool("fetch", url=mock_download_server.url, method="PUT", body=body).structured["text"] == body

    assert client.call_tool("store_get", key="greeting").structured == {"value": "héllo"}
    assert client.call_tool("store_increment", key="count", delta=1).text == "42"
    assert client.call_tool("store_append", key="list", item="a").text == "1"
    assert not client.call_tool("store_delete", key="greeting").failed
    assert client.call_tool("store_keys").structured == {"result": ["count", "list", "note:plan"]}


def test_resources_prompts_and_completion(home_with_scenario_plugin):
    client = home_with_scenario_plugin.serve_stdio()
    assert client.read_resource("scenario://text")[0]["text"] == "Some text."
    assert client.read_resource("scenario://bytes")[0]["blob"] == "BwgJ"
    assert json.loads(client.read_resource("scenario://data")[0]["text"]) == {"count": 3}
    assert "scenario://notes/{title}" in client.list_resource_templates()
    assert client.read_resource("scenario://notes/plan")[0]["text"] == "Rest."
    with pytest.raises(RpcError, match="There is no note a b"):
        client.read_resource("scenario://notes/a%20b")
    client.request("resources/subscribe", {"uri": "scenario://notes/plan"})
    assert not client.call_tool("save_note", title="plan", text="Work.").failed
    client.wait_until(lambda: client.get_notifications("resources/updated"))

    prompt = client.request("prompts/get", {"name": "visit", "arguments": {"city": "Rome", "country": "Italy"}})
    assert prompt["messages"][0]["content"]["text"] == "Tell me about Rome, Italy."
    params = {"ref": {"type": "ref/prompt", "name": "visit"}, "argument": {"name": "city", "value": "Par"}}
    assert client.request("completion/complete", params)["completion"]["values"] == ["Paris", "Parma"]

    assert "hidden" not in client.list_tools()
    assert not client.call_tool("unlock").failed
    client.wait_until(lambda: client.get_notifications("tools/list_changed"))
    assert client.call_tool("hidden").text == "Found."


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_requests_to_the_client(home_with_scenario_plugin, revision):
    def answer_elicitation(params):
        content = {"content": {"name": "Ada", "size": "large", "count": 2}} if "requestedSchema" in params else {}
        return {"action": "accept", **content}

    def answer_sampling(params):
        text = params["messages"][0]["content"]["text"].upper()
        return {"role": "assistant", "model": "mock", "content": {"type": "text", "text": text}}

    root = home_with_scenario_plugin.make_directory("projects/root")
    client = home_with_scenario_plugin.serve_stdio(
        revision=revision, elicit=answer_elicitation, sample=answer_sampling, roots=[root]
    )
    assert client.call_tool("can").structured == {"form": True, "url": True, "sampling": True, "roots": True}
    assert client.call_tool("ask_form").text == "2 large for Ada"
    # The URL is only shown to this client, which opens nothing.
    assert client.call_tool("ask_url", url="https://api.example.com/in").text == "accepted"
    assert client.call_tool("sample_both", first="a", second="b").text == "A\nB"
    assert client.call_tool("roots").structured == {"result": [root.as_uri()]}


def test_c_plugins(pinned_release_home):
    client = pinned_release_home.serve_stdio()
    assert client.call_tool("starter-c_greet", name='Zoë "😀"').text == 'Hello, Zoë "😀"!'
    picked = client.call_tool("scenario-c_pick", text="é\n", number=1.5, flag=True, inner={"text": "deep"})
    assert picked.structured == {"text": "é\n", "number": 1.5, "flag": True, "inner": "deep"}
    for way in ("bad_arguments", "not_found", "failed", "abort"):
        assert f"It was {way}." in client.call_tool("scenario-c_fail", way=way).error
