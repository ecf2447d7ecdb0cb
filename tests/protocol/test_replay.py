"""Elicitation and sampling requests from plugins, in every revision and on every transport."""

import base64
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
    ToolResult,
    make_guest_step,
)

ELICITATION_REVISIONS = REVISIONS[2:]
TWO_ROUND_TOOL = "test_input_required_result_multi_round"
ELICITATION_TOOL = "test_input_required_result_elicitation"


@pytest.fixture(autouse=True)
def install_conformance_plugin(home: Home) -> None:
    home.add_plugin("conformance")
    home.write_settings('[plugins.conformance]\nprefix = ""\nsampling = true\nfiles = "read"')


def make_accept_response(**fields: Json) -> Json:
    return {"action": "accept", "content": fields}


def fill_elicitation_form(server_request: Json) -> Json:
    """Accepts the form, setting each required field to its name in upper case."""
    return make_accept_response(**{name: name.upper() for name in server_request["requestedSchema"]["required"]})


def sample_uppercase(server_request: Json) -> Json:
    text = server_request["messages"][0]["content"]["text"].upper()
    return {"role": "assistant", "model": "mock", "content": {"type": "text", "text": text}}


def send_tool_call_without_retry(client: Client, tool: str, arguments: Json = None, **params: Json) -> Json:
    response = client.wait_for_response(
        client.send_request("tools/call", {"name": tool, "arguments": arguments or {}, **params})
    )
    if "error" in response:
        raise RpcError(response["error"])
    return response["result"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_concurrent_sampling_requests_get_matching_results(connect_mcp_client) -> None:
    client = connect_mcp_client(sample=sample_uppercase)
    calls = {prompt: client.start_call("test_sampling", prompt=prompt) for prompt in ("one", "two", "three")}
    for prompt, call in calls.items():
        assert client.finish_call(call).text == f"LLM response: {prompt.upper()}"
    assert [server_request["maxTokens"] for server_request in client.get_server_requests("sampling/createMessage")] == [
        100
    ] * 3


@pytest.mark.parametrize("revision", ELICITATION_REVISIONS)
def test_tools_prompts_and_resources_send_each_request_once(connect_mcp_client) -> None:
    client = connect_mcp_client(elicit=fill_elicitation_form, sample=sample_uppercase)
    assert client.call_tool(TWO_ROUND_TOOL).text == "NAME likes COLOR."
    assert [server_request["message"] for server_request in client.get_server_requests("elicitation/create")] == [
        "Plugin conformance asks: Step 1: What is your name?",
        "Plugin conformance asks: Step 2: What is your favorite color?",
    ]
    [message] = client.request("prompts/get", {"name": "test_input_required_result_prompt"})["messages"]
    assert message["content"]["text"] == client.read_resource("test://with-a-question")[0]["text"] == "Context: CONTEXT"
    assert (
        client.call_tool("test_input_required_result_capabilities").text
        == "Hello, NAME!\nWHAT IS THE CAPITAL OF FRANCE?"
    )


@pytest.mark.parametrize("revision", ELICITATION_REVISIONS)
def test_declined_cancelled_and_invalid_form_responses(connect_mcp_client) -> None:
    answers = [{"action": "decline"}, {"action": "cancel"}, make_accept_response(username=1, email="")]
    client = connect_mcp_client(elicit=lambda _: answers.pop(0))
    for action in ("decline", "cancel"):
        assert client.call_tool("test_elicitation", message="Who?").text == f"User response: action={action}"
    assert "does not fit the form" in client.call_tool("test_elicitation", message="Who?").error


@pytest.mark.parametrize("revision", ELICITATION_REVISIONS)
def test_multi_select_is_normalized_to_list(connect_mcp_client, revision: str) -> None:
    chosen = ["value1", "value3"]
    answer = make_accept_response(
        titledSingle="value2", titledMulti=chosen if revision >= HANDSHAKE_REVISION else "value1, value3"
    )
    result = connect_mcp_client(elicit=lambda _: answer).call_tool("test_elicitation_sep1330_enums")
    assert json.loads(result.text.partition("content=")[2]) == {"titledSingle": "value2", "titledMulti": chosen}


@pytest.mark.parametrize("revision", REVISIONS)
def test_missing_capability_gives_error_or_plugin_fallback(connect_mcp_client, revision: str) -> None:
    client = connect_mcp_client()
    assert client.call_tool("test_input_required_result_capabilities").text == "Nothing could be asked."
    tools = {"elicitation": ELICITATION_TOOL, "sampling": "test_missing_capability"}
    for capability, tool in (tools | {"roots": "test_input_required_result_list_roots"}).items():
        if revision == STATELESS_REVISION:
            with pytest.raises(RpcError) as raised:
                client.call_tool(tool)
            assert (raised.value.code, raised.value.data) == (-32021, {"requiredCapabilities": {capability: {}}})
        else:
            assert capability in client.call_tool(tool).error
    assert client.server_requests == []


@pytest.mark.parametrize("revision", REVISIONS[:2])
def test_elicitation_is_not_sent_in_revision_without_it(connect_mcp_client) -> None:
    assert "elicitation" in connect_mcp_client(elicit=fill_elicitation_form).call_tool(ELICITATION_TOOL).error


@pytest.mark.parametrize("revision", [HANDSHAKE_REVISION])
def test_client_error_is_propagated_and_progress_is_not_repeated(connect_mcp_client) -> None:
    def reject_request(_: Json) -> Json:
        raise RpcError({"code": -1, "message": "The user said no."})

    client = connect_mcp_client(sample=reject_request, elicit=fill_elicitation_form)
    assert "The user said no." in client.call_tool("test_sampling", prompt="").error
    client.request("tools/call", {"name": "test_streaming_elicitation", "_meta": {"progressToken": 1}})
    assert [notification["progress"] for notification in client.get_notifications("progress")] == [1, 2]


@pytest.mark.parametrize("revision", [HANDSHAKE_REVISION])
def test_pending_elicitation_does_not_block_and_is_cancelled_with_call(connect_mcp_client) -> None:
    client = connect_mcp_client(elicit=lambda _: None)
    call = client.start_call(ELICITATION_TOOL)
    server_request = client.wait_until(
        lambda: next((item for item in client.received_messages if item.get("method") == "elicitation/create"), None)
    )
    assert client.call_tool("test_simple_text").text
    client.cancel(call)
    assert client.wait_until(lambda: client.get_notifications("cancelled"))[0]["requestId"] == server_request["id"]
    assert not client.has_response(call)


@pytest.mark.parametrize("revision", [STATELESS_REVISION])
def test_request_state_carries_encrypted_earlier_answers(connect_mcp_client) -> None:
    client = connect_mcp_client(elicit=fill_elicitation_form)
    second_round = send_tool_call_without_retry(
        client,
        TWO_ROUND_TOOL,
        inputResponses={"step1": make_accept_response(name="Ada Lovelace"), "other": make_accept_response()},
    )
    state, answers = second_round["requestState"], {"step2": make_accept_response(color="green")}
    assert list(second_round["inputRequests"]) == ["step2"]
    assert b"Lovelace" not in state.encode() + base64.urlsafe_b64decode(state + "==")

    for invalid_answers in ({}, {"step2": "green"}, {"step2": {"roots": []}}):
        repeated_round = send_tool_call_without_retry(
            client, TWO_ROUND_TOOL, requestState=state, inputResponses=invalid_answers
        )
        assert list(repeated_round["inputRequests"]) == ["step2"]
    assert list(send_tool_call_without_retry(client, TWO_ROUND_TOOL, inputResponses=answers)["inputRequests"]) == [
        "step1"
    ]
    result = ToolResult(
        send_tool_call_without_retry(client, TWO_ROUND_TOOL, requestState=state, inputResponses=answers)
    )
    assert result.text == "Ada Lovelace likes green."


@pytest.mark.parametrize("revision", [STATELESS_REVISION])
def test_request_state_is_bound_to_its_request(connect_mcp_client, home: Home) -> None:
    client = connect_mcp_client(elicit=fill_elicitation_form)
    arguments, answers = {"message": "Who?"}, {"form": {"action": "decline"}}
    state = send_tool_call_without_retry(client, "test_elicitation", arguments)["requestState"]
    tampered_state = state[:10] + ("A" if state[10] != "A" else "B") + state[11:]
    for caller, tool, call_arguments, request_state in [
        (client, "test_elicitation", arguments, tampered_state),
        (client, "test_elicitation", arguments, state[:-4]),
        (client, "test_elicitation", arguments, ""),
        (client, "test_elicitation", arguments | {"message": "Who else?"}, state),
        (client, "test_streaming_elicitation", arguments, state),
        (connect_mcp_client(elicit=fill_elicitation_form), "test_elicitation", arguments, state),
    ]:
        with pytest.raises(RpcError, match="requestState") as raised:
            send_tool_call_without_retry(
                caller, tool, call_arguments, requestState=request_state, inputResponses=answers
            )
        assert raised.value.code == -32602

    result = send_tool_call_without_retry(
        client, "test_elicitation", arguments, requestState=state, inputResponses=answers
    )
    assert ToolResult(result).text == "User response: action=decline"

    home.add_plugin("hostile")
    arguments = {"key": "form", "text": "Who?"}
    state = send_tool_call_without_retry(client, "hostile_ask_form", arguments)["requestState"]
    reordered = dict(reversed(arguments.items()))
    result = send_tool_call_without_retry(
        client, "hostile_ask_form", reordered, requestState=state, inputResponses=answers
    )
    assert "Declined" in ToolResult(result).text


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_reusing_a_question_key_counts_against_the_limit(home: Home, revision: str) -> None:
    home.add_plugin("hostile")
    home.write_settings('[plugins.hostile]\nfiles = "read"\nsampling = true')
    answer = {"role": "assistant", "content": {"type": "text", "text": "x"}, "model": "m"}
    client = home.serve_stdio(revision=revision, roots=[], sample=lambda _: answer)
    steps = [make_guest_step("sample", key="same", text="x"), make_guest_step("roots", key="same")]
    assert "at most 32 questions" in client.call_tool("hostile_steps", steps=steps).error
    assert len(client.get_server_requests("sampling/createMessage")) == 16
