"""Tests of `--tools search` and `--tools both`."""

import pytest

from harness import HANDSHAKE_AND_STATELESS, STATELESS_REVISION, RpcError, build_hostile_plugin
from harness.oauth import MockIssuer
from protocol import ranking

SEARCH_TOOLS = ["toolpen_find", "toolpen_call"]


def find_tool_names(client, query, **arguments):
    return [tool["name"] for tool in client.call_tool("toolpen_find", query=query, **arguments).structured["tools"]]


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_tool_is_found_with_schema_and_called(home, revision):
    home.add_plugin("demo")
    client = home.serve_stdio("--tools", "search", revision=revision)
    tools = client.list_tools()
    assert list(tools) == SEARCH_TOOLS
    assert tools["toolpen_call"]["annotations"]["destructiveHint"]
    assert tools["toolpen_find"]["annotations"]["readOnlyHint"]
    assert "demo_code_review" in client.list_prompts()
    [top_match] = client.call_tool("toolpen_find", query="adding numbers", limit=1).structured["tools"]
    assert (top_match["name"], top_match["inputSchema"]["required"]) == ("demo_add", ["a", "b"])
    assert client.call_tool("toolpen_call", name="demo_add", arguments={"a": 1, "b": 2}).text == "3"
    assert client.call_tool("toolpen_call", name="demo_add", arguments='{"a": 1, "b": 2}').text == "3"


def test_new_tool_is_callable_without_relisting(home):
    home.add_plugin("demo")
    client = home.serve_stdio("--tools", "both")
    assert list(client.list_tools()) == [*SEARCH_TOOLS, "demo_add", "demo_echo"]
    home.add_plugin("demo", "later")
    assert "later_echo" in find_tool_names(client, "later")
    assert client.call_tool("toolpen_call", name="later_echo", arguments={"text": "hi"}).text == "hi"
    (home.plugin_directory / "later.wasm").unlink()
    assert find_tool_names(client, "later") == []


def test_search_tools_are_disabled_by_default(home):
    client = home.serve_stdio()
    assert client.list_tools() == {}
    with pytest.raises(RpcError):
        client.call_tool("toolpen_find", query="a")


def test_search_enforces_filters_and_grants(home):
    directory = home.make_directory("notes", {"a.txt": "private"})
    home.add_plugin("files")
    home.write_settings('[plugins.files]\ntools = ["read_*"]')
    client = home.serve_stdio("--tools", "search", "--folder", directory)
    names = find_tool_names(client, "write a file", limit=50)
    assert names and all(name.startswith("files_read_") for name in names)
    path = {"path": str(directory / "a.txt")}
    assert (
        "no tool" in client.call_tool("toolpen_call", name="files_write_file", arguments={**path, "content": ""}).error
    )
    assert "toolpen grant files" in client.call_tool("toolpen_call", name="files_read_text_file", arguments=path).error


def test_search_enforces_oauth_scopes(home):
    home.add_plugin("demo")
    issuer = MockIssuer(home)
    server = issuer.start_server('plugins.demo.scope = "math"', "--tools", "search")
    add_call = {"name": "demo_add", "arguments": {"a": 1, "b": 2}}
    unscoped_client = server.connect(STATELESS_REVISION, token=issuer.issue_token())
    assert find_tool_names(unscoped_client, "add") == []
    call = unscoped_client.build_request("tools/call", {"name": "toolpen_call", "arguments": add_call})
    assert server.post(call, unscoped_client.transport.headers).status == 403
    scoped_client = server.connect(STATELESS_REVISION, token=issuer.issue_token(scope="math"))
    assert (find_tool_names(scoped_client, "add"), scoped_client.call_tool("toolpen_call", add_call).text) == (
        ["demo_add"],
        "3",
    )


def test_invalid_calls_return_actionable_errors(home):
    home.add_plugin("demo")
    client = home.serve_stdio("--tools", "search")
    assert "Did you mean `demo_add`?" in client.call_tool("toolpen_call", name="add").error
    assert "demo_add" in client.call_tool("toolpen_call", name="demo_add", arguments={"a": 1}).error
    assert client.call_tool("toolpen_call", name="toolpen_call", arguments={"name": "toolpen_call"}).failed
    assert "query" in client.call_tool("toolpen_find").error
    assert "query" in client.call_tool("toolpen_find", query="a" * 1001).error
    assert "No tool matches" in client.call_tool("toolpen_find", query="zebra").text


def test_names_are_tokenized_and_ties_are_ordered_deterministically(home):
    tied_tools = [{"name": f"twin{letter}", "description": "Is alike."} for letter in "dcba"]
    home.add_plugin(
        build_hostile_plugin(
            tools=[{"name": "getUserProfile"}, {"name": "turn_off"}, {"name": "turn_on"}, *tied_tools]
        ),
        "p",
    )
    client = home.serve_stdio("--tools", "search")
    assert find_tool_names(client, "profiles") == ["p_getUserProfile"]
    assert find_tool_names(client, "p_turn_on")[0] == "p_turn_on"
    assert find_tool_names(client, "alike") == ["p_twina", "p_twinb", "p_twinc", "p_twind"]


def test_top_five_recall_among_1000_tools(home):
    ranking.install_plugins(home)
    assert (
        sum(len(plugin["tools"]) for plugin in home.run_command("list", "--json", timeout=280).json["plugins"]) == 1000
    )
    client = home.serve_stdio("--tools", "search")
    missed = [
        (expected, query) for expected, query in ranking.QUERIES if expected not in find_tool_names(client, query)
    ]
    print(f"Missed {len(missed)} of {len(ranking.QUERIES)}:", *missed, sep="\n")
    assert len(missed) <= len(ranking.QUERIES) // 10
