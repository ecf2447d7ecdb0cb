"""Each revision gets messages in its own format. `Client` validates every message against the revision's types."""

import json

import pytest

from harness import (
    HANDSHAKE_AND_STATELESS,
    HANDSHAKE_REVISION,
    REVISIONS,
    STATELESS_REVISION,
    Client,
    Home,
    Json,
    RpcError,
    build_hostile_plugin,
    make_guest_step,
    wire,
)

HANDSHAKE_REVISIONS = [revision for revision in REVISIONS if revision != STATELESS_REVISION]


def get_rpc_error(client: Client, method: str, params: Json = None) -> RpcError:
    with pytest.raises(RpcError) as raised:
        client.request(method, params)
    return raised.value


def test_harness_rejects_messages_invalid_for_revision() -> None:
    audio = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "audio", "data": "", "mimeType": "audio/wav"}]}}
    wire.validate_mcp_message(audio, "2025-03-26", "tools/call")
    with pytest.raises(ValueError):
        wire.validate_mcp_message(audio, "2024-11-05", "tools/call")
    with pytest.raises(AssertionError):
        wire.validate_mcp_message({"jsonrpc": "2.0", "id": 1, "method": "roots/list"}, STATELESS_REVISION, None)


@pytest.mark.parametrize("revision", REVISIONS)
def test_demo_plugin_works_in_every_revision(home: Home, revision: str) -> None:
    home.add_plugin("demo")
    client = home.serve_stdio(revision=revision)

    assert list(client.list_tools()) == ["demo_add", "demo_echo"]
    assert client.call_tool("demo_add", a=1, b=2).text == "3"
    special_text = 'a "quote", a \\, a\nnewline, a \0, é and 🦀'
    assert client.call_tool("demo_echo", text=special_text).text == special_text

    assert client.list_resources() == {}
    assert list(client.list_resource_templates()) == ["greeting://{name}"]
    assert client.read_resource("greeting://Zo%C3%AB")[0]["text"] == "Hello, Zoë!"

    (argument,) = client.list_prompts()["demo_code_review"]["arguments"]
    assert (argument["name"], argument["required"]) == ("code", True)
    prompt = client.request("prompts/get", {"name": "demo_code_review", "arguments": {"code": "x = 1"}})
    assert "x = 1" in prompt["messages"][0]["content"]["text"]


@pytest.mark.parametrize("revision", HANDSHAKE_REVISIONS)
def test_handshake_and_ping(home: Home, revision: str) -> None:
    client = home.serve_stdio(revision=revision)
    assert client.initialize_result["protocolVersion"] == revision
    assert client.initialize_result["serverInfo"]["name"] == "toolpen"
    # Also declared with no plugins, because one may be added later.
    assert all(
        client.initialize_result["capabilities"][kind]["listChanged"] for kind in ("tools", "prompts", "resources")
    )
    assert client.request("ping") == {}


def test_unknown_revision_negotiates_latest_handshake_revision(home: Home) -> None:
    client = home.serve_stdio(handshake=False)
    assert client.request("ping") == {}
    params = {"protocolVersion": "2031-01-01", "capabilities": {}, "clientInfo": {"name": "future", "version": "1"}}
    assert client.request("initialize", params)["protocolVersion"] == HANDSHAKE_REVISION


def test_discover_lists_supported_versions(home: Home) -> None:
    client = home.serve_stdio(revision=STATELESS_REVISION)
    discovery = client.request("server/discover")
    assert STATELESS_REVISION in discovery["supportedVersions"]
    assert discovery["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "toolpen"
    assert discovery["capabilities"]["tools"]["listChanged"]

    error = get_rpc_error(client, "tools/list", {"_meta": {"io.modelcontextprotocol/protocolVersion": "2031-01-01"}})
    assert (error.code, error.data["requested"]) == (-32022, "2031-01-01")
    assert STATELESS_REVISION in error.data["supported"]


@pytest.mark.parametrize("method", ["ping", "logging/setLevel", "resources/subscribe"])
def test_methods_removed_in_2026_07_28_are_not_found(home: Home, method: str) -> None:
    assert get_rpc_error(home.serve_stdio(revision=STATELESS_REVISION), method).code == -32601


@pytest.mark.parametrize("revision", REVISIONS)
def test_newer_fields_are_omitted_in_older_revisions(home: Home, revision: str) -> None:
    icons = {"icons": [{"src": "data:image/png;base64,AA=="}]}
    tool = {"name": "t", "title": "T", "read_only": True, "output": {"type": "object"}, "extra": icons, "do": "result"}
    home.add_plugin(build_hostile_plugin(tools=[tool]), "p")
    client = home.serve_stdio(revision=revision)
    page, result = client.request("tools/list"), client.call_tool("p_t", structured={"n": 1}).raw

    for container, field, first_revision in [
        (page["tools"][0], "annotations", "2025-03-26"),
        (page["tools"][0], "title", "2025-06-18"),
        (page["tools"][0], "outputSchema", "2025-06-18"),
        (result, "structuredContent", "2025-06-18"),
        (page["tools"][0], "icons", "2025-11-25"),
        (result, "resultType", STATELESS_REVISION),
        (page, "ttlMs", STATELESS_REVISION),
        (page, "cacheScope", STATELESS_REVISION),
    ]:
        assert (field in container) == (revision >= first_revision), field
    assert json.loads(result["content"][0]["text"]) == {"n": 1}


@pytest.mark.parametrize("revision", REVISIONS)
def test_every_content_type_is_delivered_in_every_revision(hostile_plugin_home: Home, revision: str) -> None:
    kinds = ["text", "image", "audio", "embedded", "link"]
    content = [{"type": kind, "text": "abc", "uri": f"thing://{kind}"} for kind in kinds]
    text, image, audio, embedded, link, _unknown_argument_note = (
        hostile_plugin_home.serve_stdio(revision=revision).call_tool("hostile_result", content=content).raw["content"]
    )

    assert (text["text"], image["data"], embedded["resource"]["text"]) == ("abc", "YWJj", "abc")
    assert (audio["type"] == "audio") == (revision >= "2025-03-26") and "YWJj" in json.dumps(audio)
    assert (link["type"] == "resource_link") == (revision >= "2025-06-18") and "thing://link" in json.dumps(link)


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_unknown_target_is_protocol_error_with_name(home: Home, revision: str) -> None:
    home.add_plugin("demo")
    client = home.serve_stdio(revision=revision)
    for method, params, code, expected_text in [
        ("tools/call", {"name": "demo_subtract"}, -32602, "demo_subtract"),
        ("prompts/get", {"name": "demo_poem"}, -32602, "demo_poem"),
        ("prompts/get", {"name": "demo_code_review"}, -32602, "code"),
        ("resources/read", {"uri": "nowhere://x"}, -32602 if revision == STATELESS_REVISION else -32002, "nowhere://x"),
        ("tools/list", {"cursor": "no such cursor"}, -32602, "cursor"),
        ("tools/fetch", None, -32601, "tools/fetch"),
    ]:
        error = get_rpc_error(client, method, params)
        assert error.code == code and expected_text in error.message


@pytest.mark.parametrize("failure", ["bad-arguments", "not-found", "failed"])
def test_guest_failure_is_tool_error(hostile_plugin_home: Home, failure: str) -> None:
    assert (
        "the reason"
        in hostile_plugin_home.serve_stdio().call_tool("hostile_result", failure=failure, text="the reason").error
    )


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_long_lists_are_paginated(home: Home, revision: str) -> None:
    names = [f"t{number}" for number in range(1100)]
    entries = [{"name": name} for name in names]
    home.add_plugin(
        build_hostile_plugin(tools=entries, prompts=entries, resources=[{"uri": f"x:{name}"} for name in names]), "p"
    )
    client = home.serve_stdio(revision=revision)

    assert "nextCursor" in client.request("tools/list")
    assert set(client.list_tools()) == set(client.list_prompts()) == {f"p_{name}" for name in names}
    assert set(client.list_resources()) == {f"x:{name}" for name in names}


@pytest.mark.parametrize("revision", REVISIONS)
def test_progress_is_monotonic_and_precedes_result(hostile_plugin_home: Home, revision: str) -> None:
    client = hostile_plugin_home.serve_stdio(revision=revision)
    steps = [make_guest_step("progress", done=done, total=3, text="working") for done in (1, 2, 2, 1, 3)]
    assert client.call_tool("hostile_steps", steps=steps).text == "done"
    assert client.get_notifications("progress") == [], "the client gave no token"

    client.request(
        "tools/call", {"name": "hostile_steps", "arguments": {"steps": steps}, "_meta": {"progressToken": 7}}
    )
    notifications = client.get_notifications("progress")
    assert [(item["progressToken"], item["progress"], item["total"]) for item in notifications] == [
        (7, 1, 3),
        (7, 2, 3),
        (7, 3, 3),
    ]
    assert ("message" in notifications[0]) == (revision >= "2025-03-26")
    assert "result" in client.received_messages[-1]


@pytest.mark.parametrize("id", [0, -1, 2**53 + 1, "", 'a "string" id'])
def test_request_id_is_echoed_unchanged(home: Home, id: int | str) -> None:
    client = home.serve_stdio(revision=STATELESS_REVISION)
    client.transport.send(client.build_request("tools/list", id=id))
    assert client.wait_for_response(id)["result"]["tools"] == []


def test_batch_request_gets_one_batch_response(hostile_plugin_home: Home) -> None:
    client = hostile_plugin_home.serve_stdio(revision="2025-03-26")
    slow_request = client.build_request("tools/call", {"name": "hostile_sleep", "arguments": {"ms": 50}})
    fast_request, unknown_request = client.build_request("ping"), client.build_request("tools/fetch")
    notification = {"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}
    client.transport.send([notification])
    client.transport.send([slow_request, notification, fast_request, unknown_request])

    assert client.finish_call(slow_request["id"]).text == "done"
    assert client.wait_for_response(unknown_request["id"])["error"]["code"] == -32601
    (batch,) = client.received_messages[1:]
    assert {response["id"] for response in batch} == {slow_request["id"], fast_request["id"], unknown_request["id"]}


def test_cancelled_call_does_not_block_its_batch(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings('plugins.hostile.timeout = "1h"')
    client = hostile_plugin_home.serve_stdio(revision="2025-03-26")
    blocked_request, fast_request = (
        client.build_request("tools/call", {"name": "hostile_spin"}),
        client.build_request("ping"),
    )
    client.transport.send([blocked_request, fast_request])
    client.cancel(blocked_request["id"])
    assert client.wait_for_result(fast_request["id"]) == {}
    assert not client.has_response(blocked_request["id"])


def test_batch_is_rejected_in_revision_without_batching(home: Home) -> None:
    client = home.serve_stdio(revision="2025-06-18")
    client.transport.send([client.build_request("ping")])
    (error_response,) = client.wait_until(lambda: client.received_messages[1:])
    assert error_response["error"]["code"] == -32600 and "batch" in error_response["error"]["message"].lower()
