"""A server's requests to the client: elicitation, sampling and roots."""

import json
import time

import pytest

from harness import HANDSHAKE_AND_STATELESS, STATELESS_REVISION, RpcError, ToolResult, wait_until
from harness import make_guest_step as make_step
from servers.stdio_server import (
    ASK_NAME,
    COUNT,
    NAME_ANSWER,
    call_steps,
    install_server,
    list_received,
    run_steps,
    start_steps,
)

both_revisions = pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)

SAMPLING_PARAMS = {"messages": [{"role": "user", "content": {"type": "text", "text": "Hi"}}], "maxTokens": 5}
SAMPLE = make_step(
    "request", method="sampling/createMessage", params=SAMPLING_PARAMS | {"includeContext": "allServers"}
)
SAMPLED = {"role": "assistant", "content": {"type": "text", "text": "Hello"}, "model": "m", "stopReason": "endTurn"}
OPEN_URL = make_step(
    "request",
    method="elicitation/create",
    params={"mode": "url", "message": "Sign in", "url": "https://login.example/start", "elicitationId": "1"},
)
LIST_ROOTS = make_step("request", method="roots/list", params={})


def answer_question(params):
    return {"action": "accept"} if params.get("mode") == "url" else NAME_ANSWER


@both_revisions
def test_questions_suspend_a_call_that_runs_once(home, connect_mcp_client):
    install_server(home, 'sampling = true\nnet = ["login.example"]')
    client = connect_mcp_client(elicit=answer_question, sample=lambda _: SAMPLED)
    outputs = run_steps(client, COUNT, ASK_NAME, SAMPLE, OPEN_URL, COUNT)
    assert outputs == [1, NAME_ANSWER, SAMPLED, {"action": "accept"}, 2]
    messages = [params["message"] for params in client.get_server_requests("elicitation/create")]
    assert messages == ["Plugin srv asks: Your name?", "Plugin srv asks: Sign in"]
    assert client.get_server_requests("sampling/createMessage") == [SAMPLING_PARAMS]


@both_revisions
def test_stateless_server_gets_answers_in_a_repeated_request(home, revision):
    install_server(home, revision=STATELESS_REVISION)
    client = home.serve_stdio(revision=revision, elicit=answer_question, sample=lambda _: SAMPLED)
    assert run_steps(client, ASK_NAME) == [NAME_ANSWER]
    assert "toolpen grant srv --sampling" in call_steps(client, SAMPLE).error


@both_revisions
def test_waiting_for_a_person_is_not_a_timeout(home, revision):
    install_server(home)
    home.run_command("list")
    install_server(home, 'timeout = "1s"')
    client = home.serve_stdio(revision=revision, elicit=lambda _: time.sleep(1.5) or NAME_ANSWER)
    assert run_steps(client, ASK_NAME, COUNT) == [NAME_ANSWER, 1]


@both_revisions
def test_concurrent_calls_each_get_their_own_answer(home, revision):
    install_server(home)
    client = home.serve_stdio(
        revision=revision, elicit=lambda it: {"action": "accept", "content": {"name": it["message"]}}
    )
    questions = [ASK_NAME | {"params": ASK_NAME["params"] | {"message": str(index)}} for index in range(5)]
    sleeping_id = start_steps(client, make_step("sleep", ms=20_000))
    call_ids = [start_steps(client, question) for question in questions]
    names = [json.loads(client.finish_call(call_id).text)[0]["content"]["name"] for call_id in call_ids]
    assert names == [f"Plugin srv asks: {index}" for index in range(5)]
    assert not client.has_response(sleeping_id)
    client.cancel(sleeping_id)


def test_repeated_request_never_runs_the_call_again(home):
    install_server(home)
    client = home.serve_stdio(revision=STATELESS_REVISION, elicit=answer_question)
    params = {"name": "srv_run", "arguments": {"steps": [COUNT, ASK_NAME]}}

    def send_round(**retry):
        return client.wait_for_response(client.send_request("tools/call", params | retry))["result"]

    first = send_round()
    without_answer = send_round(requestState=first["requestState"])
    assert without_answer["inputRequests"] == first["inputRequests"]
    retry = {
        "requestState": without_answer["requestState"],
        "inputResponses": dict.fromkeys(first["inputRequests"], NAME_ANSWER),
    }
    assert json.loads(ToolResult(send_round(**retry)).text) == [1, NAME_ANSWER]
    assert "It was not run again" in ToolResult(send_round(**retry)).error
    assert run_steps(client, COUNT) == [2]


def test_questions_need_grants_and_capabilities(home):
    install_server(home)
    client = home.serve_stdio(elicit=lambda _: {"action": "accept", "content": {"name": 5}}, sample=lambda _: SAMPLED)
    sampling, url, roots, form = (
        error["message"] for error in run_steps(client, SAMPLE, OPEN_URL, LIST_ROOTS, ASK_NAME)
    )
    assert "toolpen grant srv --sampling" in sampling
    assert "toolpen grant srv --net login.example" in url
    assert "toolpen grant srv --files read" in roots
    assert "does not fit the form" in form
    assert len(client.server_requests) == 1
    assert "this client does not support" in run_steps(home.serve_stdio(), ASK_NAME)[0]["message"]


def test_number_of_questions_is_limited(home):
    install_server(home)
    outputs = run_steps(home.serve_stdio(elicit=answer_question), *[ASK_NAME] * 33)
    assert outputs[:32] == [NAME_ANSWER] * 32
    assert "at most 32 questions" in outputs[32]["message"]


def test_refusal_of_the_client_reaches_the_server(home):
    def refuse_question(_):
        raise RpcError({"code": -1, "message": "not now"})

    install_server(home)
    assert "not now" in run_steps(home.serve_stdio(elicit=refuse_question), ASK_NAME)[0]["message"]


def test_withdrawn_question_is_cancelled(home):
    install_server(home)
    client = home.serve_stdio(elicit=lambda _: None)
    sleep = make_step("sleep", ms=200)
    assert run_steps(client, ASK_NAME | {"waits": False}, sleep, make_step("withdraw"), sleep, COUNT) == [1]
    assert len(client.get_notifications("cancelled")) == 1


@both_revisions
def test_server_follows_the_roots(home, revision):
    first, second = (home.make_directory(name, {"file": name}) for name in ("first", "second"))
    install_server(home, 'files = "read"')
    client = home.serve_stdio(revision=revision, roots=[first])
    read_first, read_second = (make_step("read", path=str(root / "file")) for root in (first, second))
    assert run_steps(client, COUNT, LIST_ROOTS, read_first) == [1, {"roots": [{"uri": first.as_uri()}]}, "first"]

    client.set_roots([second])
    assert "outside the open directories" in call_steps(client, read_first).error
    assert run_steps(client, COUNT, LIST_ROOTS, read_second) == [2, {"roots": [{"uri": second.as_uri()}]}, "second"]
    assert len(wait_until(lambda: list_received(client, "notifications/roots/list_changed"))) == 1
