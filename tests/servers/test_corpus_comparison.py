"""The corpus's comparison reports each kind of difference, and its documented tables are current."""

import copy
import json
from pathlib import Path

import pytest

from corpus.comparison import check_native_observation, check_placeholder_requests, compare_observations
from corpus.definition import Mask, load_definitions
from corpus.observation import Observation
from corpus.report import DOCUMENT_PATH, RESULTS_PATH, render_document

[SERVER] = load_definitions(["github"], Path("/"))
[TOKEN] = SERVER.tokens.values()


@pytest.fixture
def native():
    request = {
        "request": "POST https://api.github.com/repos/octo/demo/issues",
        "headers": {"authorization": f"Bearer {TOKEN}"},
        "body": "{}",
    }
    return Observation(
        tools={"create_issue": {"description": "Creates\u200b one", "inputSchema": {"type": "object"}}},
        results=[{"content": [{"type": "text", "text": "issues/42 at 10:00"}], "isError": False}],
        requests=[request],
    )


@pytest.fixture
def sandboxed(native):
    observation = copy.deepcopy(native)
    tool = {"description": "Creates one", "inputSchema": {"type": "object", "properties": {}}}
    observation.tools = {"github_create_issue": tool}
    return observation


def get_summaries(problems):
    return [problem.splitlines()[0] for problem in problems]


def test_prefix_and_sanitizing_are_not_differences(native, sandboxed):
    assert list(check_native_observation(SERVER, native)) == []
    assert list(compare_observations(SERVER, native, sandboxed)) == []


@pytest.mark.parametrize(
    ("modify", "expected_summary"),
    [
        (lambda side: side.tools.clear(), "the tool names differ"),
        (lambda side: side.tools["github_create_issue"].update(description="x"), "the tool definitions differ"),
        (lambda side: side.tools["github_create_issue"]["inputSchema"].clear(), "the tool definitions differ"),
        (lambda side: side.results[0].update(isError=True), "the result of create_issue differs"),
        (lambda side: side.requests[0].update(body="[]"), "the requests differ"),
        (lambda side: side.requests[0]["headers"].update(authorization="Bearer placeholder"), "the requests differ"),
        (lambda side: side.requests.append(side.requests[0]), "the requests differ"),
        (lambda side: side.files.update(extra="x"), "the files differ"),
        (lambda side: setattr(side, "stderr", TOKEN), "appears in a result, a file or the log"),
        (lambda side: setattr(side, "error", "timed out"), "the run in toolpen failed"),
    ],
    ids=["name", "description", "schema", "result", "body", "header", "request-count", "file", "token", "error"],
)
def test_difference_is_reported(native, sandboxed, modify, expected_summary):
    modify(sandboxed)
    [summary] = get_summaries(compare_observations(SERVER, native, sandboxed))
    assert expected_summary in summary


@pytest.mark.parametrize(
    ("modify", "expected_summary"),
    [
        (lambda side: side.results[0].update(isError=True), "is an error or lacks"),
        (lambda side: side.results[0].update(content=[]), "is an error or lacks"),
        (lambda side: side.requests[0].update(request="GET https://api.github.com/"), "has no route"),
        (lambda side: side.requests.clear(), "no native request contains the token"),
    ],
    ids=["error", "empty", "route", "token"],
)
def test_native_run_without_real_work_is_not_a_baseline(native, modify, expected_summary):
    modify(native)
    [summary] = get_summaries(check_native_observation(SERVER, native))
    assert expected_summary in summary


def test_mask_hides_only_its_match(native, sandboxed):
    server = SERVER.model_copy(update={"masks": [Mask(pattern=r"\d\d:\d\d", reason="The time of day.")]})
    sandboxed.results[0]["content"][0]["text"] = "issues/42 at 10:01"
    assert list(compare_observations(server, native, sandboxed)) == []
    sandboxed.results[0]["content"][0]["text"] = "issues/43 at 10:01"
    assert get_summaries(compare_observations(server, native, sandboxed)) == ["the result of create_issue differs"]


def test_token_in_unsubstituted_request_is_reported(native, sandboxed):
    [summary] = get_summaries(check_placeholder_requests(SERVER, native, sandboxed))
    assert "the server holds the token" in summary
    sandboxed.requests[0]["headers"]["authorization"] = "Bearer placeholder"
    assert list(check_placeholder_requests(SERVER, native, sandboxed)) == []


def test_documented_tables_match_recorded_results():
    document = DOCUMENT_PATH.read_text()
    assert render_document(document, json.loads(RESULTS_PATH.read_text())) == document
