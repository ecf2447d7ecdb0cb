"""Tests of the github plugin against a mock API on loopback."""

import re
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import Client, Home, Json, MockResponse, MockServer
from plugins.github_mock import API_ROOT, TIMESTAMP, TOKEN, MockGitHub, make_error_response, make_json_response

REPO_ARGUMENTS = {"repo": "example/tea"}
RESULT_SIZE_LIMIT = 64 << 10


@pytest.fixture
def mock_github(home: Home) -> MockGitHub:
    return MockGitHub(home)


@pytest.fixture
def github_plugin_client(home: Home, mock_github: MockGitHub) -> Client:
    home.add_plugin("github")
    home.env["GITHUB_TOKEN"] = TOKEN
    home.write_settings(f"""
        [plugins.github]
        prefix = ""
        net = ["{mock_github.host}"]
        env = {{ GITHUB_API_URL = "{mock_github.url}{API_ROOT}/" }}
        headers."{mock_github.host}".Authorization = "Bearer ${{GITHUB_TOKEN}}"
    """)
    return home.serve_stdio()


def read_all_pages(client: Client, tool: str, **arguments: Json) -> list[str]:
    """Follows the cursors of `tool` and returns the text of each page without its pagination note."""
    texts, cursors = [], [""]
    while cursors:
        text, _, note = client.call_tool(tool, arguments, cursor=cursors[0]).text.partition("\n\n[There is more.")
        assert len(text.encode()) <= RESULT_SIZE_LIMIT
        texts.append(text)
        cursors = re.findall(r'cursor="(.*)"', note)
    return texts


def get_last_request_query(github: MockGitHub) -> dict[str, list[str]]:
    return parse_qs(urlsplit(github.requests[-1].target).query)


def test_only_write_tools_lack_read_only_hint(github_plugin_client: Client) -> None:
    hints = {name: tool["annotations"] for name, tool in github_plugin_client.list_tools().items()}
    write_tools = {name for name, hint in hints.items() if not hint["readOnlyHint"]}
    assert write_tools == {"create_issue", "create_pull_request", "add_comment"}
    assert all(hint["openWorldHint"] for hint in hints.values())
    assert not any(hints[name]["idempotentHint"] or hints[name]["destructiveHint"] for name in write_tools)


def test_search_supports_every_kind(github_plugin_client: Client, mock_github: MockGitHub) -> None:
    repository = {"full_name": "example/tea", "description": None}
    details = {
        "description": "Brews",
        "language": "Rust",
        "stargazers_count": 7,
        "pushed_at": TIMESTAMP,
        "archived": True,
    }
    mock_github.lists["search/repositories"] = [repository | details] * 31
    mock_github.lists["search/code"] = [
        {"path": "a.rs", "repository": repository, "text_matches": [{"fragment": "fn a"}]}
    ]
    mock_github.lists["search/issues"] = [
        mock_github.add_issue("Cold", pull_request={"merged_at": TIMESTAMP}, state="closed")
    ]
    query = 'c++ "a&b=c" #é, language:rust'
    first_page, second_page = read_all_pages(
        github_plugin_client, "search", kind="repositories", query=query, sort="stars"
    )
    assert first_page.count("example/tea") == 30
    assert second_page == f"Matches: 31.\n\nexample/tea (stars: 7; Rust; pushed at {TIMESTAMP}; archived)\nBrews"
    assert get_last_request_query(mock_github) == {"q": [query], "sort": ["stars"], "page": ["2"]}
    assert github_plugin_client.call_tool("search", kind="code", query="a").text.endswith("--- example/tea: a.rs\nfn a")
    assert mock_github.requests[-1].headers["Accept"] == "application/vnd.github.text-match+json"
    assert "#1 Cold\nmerged" in github_plugin_client.call_tool("search", kind="pull_requests", query="a").text
    assert get_last_request_query(mock_github) == {"q": ["is:pull-request a"]}
    mock_github.queued_responses.append(
        make_json_response({"total_count": 5000, "incomplete_results": True, "items": []})
    )
    assert re.search(
        "first 1000.*may be missing", github_plugin_client.call_tool("search", kind="issues", query="a").text
    )


def test_read_file_returns_files_and_directories(github_plugin_client: Client, mock_github: MockGitHub) -> None:
    large_text = "".join(f"línea {number}\n" for number in range(90_000)) + "€" * 50_000
    mock_github.files = {
        "a b/é#?%.md": "\ufeffthé\r\n".encode(),
        "empty": b"",
        "large": large_text.encode(),
        "logo": b"\x89PNG\0",
        "link": {"type": "symlink", "target": "/elsewhere"},
        "module": {"type": "submodule", "submodule_git_url": "git://example.com/m.git"},
    }
    assert (
        github_plugin_client.call_tool("read_file", REPO_ARGUMENTS, path="/a b/é#?%.md", ref="fix/a&b").text
        == "thé\r\n"
    )
    assert get_last_request_query(mock_github) == {"ref": ["fix/a&b"]}
    assert github_plugin_client.call_tool("read_file", REPO_ARGUMENTS).text.startswith("a b/\nempty (0 bytes)\n")
    assert github_plugin_client.call_tool("read_file", REPO_ARGUMENTS, path="empty").text == ""
    assert "".join(read_all_pages(github_plugin_client, "read_file", **REPO_ARGUMENTS, path="large")) == large_text
    assert "binary" in github_plugin_client.call_tool("read_file", REPO_ARGUMENTS, path="logo").error
    assert "link to /elsewhere" in github_plugin_client.call_tool("read_file", REPO_ARGUMENTS, path="link").text
    assert "m.git at abc123" in github_plugin_client.call_tool("read_file", REPO_ARGUMENTS, path="module").text
    mock_github.files = {f"{number}": b"" for number in range(1001)} | {"huge": bytes(17 << 20)}
    assert "only 1000 entries" in github_plugin_client.call_tool("read_file", REPO_ARGUMENTS).text
    assert "16 MB" in github_plugin_client.call_tool("read_file", REPO_ARGUMENTS, path="huge").error


def test_arguments_cannot_inject_other_endpoint(github_plugin_client: Client, mock_github: MockGitHub) -> None:
    for repo in ("tea", "../user", "example/..", "example/tea/hooks", "example/tea?a=b"):
        assert "owner/name" in github_plugin_client.call_tool("read_file", repo=repo).error
    for path in ("../../../../user", ".\t./hooks"):
        assert "cannot contain" in github_plugin_client.call_tool("read_file", REPO_ARGUMENTS, path=path).error
    assert (
        "not a cursor"
        in github_plugin_client.call_tool("list_issues", REPO_ARGUMENTS, cursor=f"{mock_github.url}/user").error
    )
    assert not mock_github.requests
    assert github_plugin_client.call_tool("read_file", REPO_ARGUMENTS, path="%2e%2e/hooks").failed
    assert mock_github.requests[0].target == f"{API_ROOT}/repos/example/tea/contents/%252e%252e/hooks"


def test_list_issues_paginates_and_separates_pull_requests(
    github_plugin_client: Client, mock_github: MockGitHub
) -> None:
    for number in range(1, 101):
        add_item = mock_github.add_issue if number <= 65 else mock_github.add_pull_request
        add_item(f"Title {number}", state="closed" if number == 1 else "open")

    def list_issue_numbers(**arguments: str) -> list[int]:
        text = "\n".join(read_all_pages(github_plugin_client, "list_issues", **REPO_ARGUMENTS, **arguments))
        return [int(number) for number in re.findall(r"^#(\d+)", text, re.MULTILINE)]

    assert list_issue_numbers() == list(range(65, 1, -1))
    assert list_issue_numbers(kind="pull_requests") == list(range(100, 65, -1))
    assert list_issue_numbers(state="closed") == [1]


def test_read_issue_returns_complete_long_conversation(github_plugin_client: Client, mock_github: MockGitHub) -> None:
    mock_github.add_issue("Cold tea", ["bug"], body="It is cold.", user=None)
    bodies = [f"comment {number} " + "é" * 2000 for number in range(40)]
    for body in bodies:
        mock_github.add_comment(1, body)
    text = "".join(read_all_pages(github_plugin_client, "read_issue", **REPO_ARGUMENTS, number=1))
    assert text.startswith(f"#1 Cold tea\nopen; by ghost at {TIMESTAMP}; labels: bug; comments: 40\n")
    assert text.count("It is cold.") == 1 and re.findall(r"comment \d+ é+", text) == bodies


def test_read_issue_returns_each_pull_request_part(github_plugin_client: Client, mock_github: MockGitHub) -> None:
    mock_github.add_pull_request("Warm it", draft=True, mergeable=False)
    file_change = {"filename": "a.rs", "status": "modified", "additions": 1, "deletions": 0}
    review_fields = {"user": {"login": "example"}, "body": "Why?", "html_url": mock_github.url}
    mock_github.lists = {
        "pulls/1/files": [file_change | {"patch": "@@ -0,0 +1 @@\n+warm"}, file_change | {"filename": "logo.png"}],
        "pulls/1/reviews": [review_fields | {"state": "CHANGES_REQUESTED", "submitted_at": TIMESTAMP}],
        "pulls/1/comments": [review_fields | {"path": "a.rs", "line": 1, "created_at": TIMESTAMP}],
    }
    for part, expected in {
        "conversation": f"open; draft; by example at {TIMESTAMP}; example:topic into example:trunk; has conflicts",
        "diff": "--- a.rs: modified, +1 -0\n@@ -0,0 +1 @@\n+warm\n\n--- logo.png: modified, +1 -0\n(No diff",
        "reviews": f"--- example at {TIMESTAMP}: CHANGES_REQUESTED\nWhy?",
        "review_comments": f"--- example at {TIMESTAMP} on a.rs:1\nWhy?",
    }.items():
        assert expected in github_plugin_client.call_tool("read_issue", REPO_ARGUMENTS, number=1, part=part).text


def test_issues_pull_requests_and_comments_are_created(github_plugin_client: Client, mock_github: MockGitHub) -> None:
    body = 'A "quote", a \\ and\né'
    assert github_plugin_client.call_tool(
        "create_issue", REPO_ARGUMENTS, title="Cold", body=body, labels=["bug"]
    ).text.startswith("Opened #1 Cold")
    assert (
        "topic into example:trunk"
        in github_plugin_client.call_tool("create_pull_request", REPO_ARGUMENTS, title="Warm", head="topic").text
    )
    assert (
        github_plugin_client.call_tool("add_comment", REPO_ARGUMENTS, number=2, body=body).text
        == f"Commented: {mock_github.url}/comment"
    )
    assert mock_github.issues[0]["body"] == mock_github.lists["issues/2/comments"][0]["body"] == body
    mock_github.queued_responses.append(make_json_response(mock_github.add_issue("Bare"), 201))
    assert (
        "left out the labels"
        in github_plugin_client.call_tool("create_issue", REPO_ARGUMENTS, title="Bare", labels=["bug"]).text
    )
    error = github_plugin_client.call_tool(
        "create_pull_request", REPO_ARGUMENTS, title="None", head="a", base="a"
    ).error
    assert "422" in error and "Validation Failed. No commits between them. head: invalid." in error


def test_redirect_is_followed_without_leaking_token(
    github_plugin_client: Client, mock_github: MockGitHub, home: Home
) -> None:
    for status in (301, 307):
        mock_github.queued_responses.append(
            make_error_response(status, "Moved", location=f"{mock_github.url}{API_ROOT}/repos/example/tea/issues")
        )
        assert "Opened" in github_plugin_client.call_tool("create_issue", repo="example/old", title="Once").text
    assert len(mock_github.issues) == 2
    mock_github.queued_responses.append(
        make_error_response(301, "Moved", location=f"{mock_github.url}{API_ROOT}/repos/example/tea/issues/2")
    )
    assert github_plugin_client.call_tool("read_issue", repo="example/old", number=9).text.startswith("#2 Once")
    other_server = MockServer(home)
    mock_github.queued_responses += [make_error_response(307, "Moved", location=other_server.url)] * 2
    assert (
        github_plugin_client.call_tool("list_issues", REPO_ARGUMENTS).failed
        and github_plugin_client.call_tool("create_issue", REPO_ARGUMENTS, title="No").failed
    )
    assert other_server.connection_count == 0
    assert TOKEN not in f"{github_plugin_client.received_messages}{github_plugin_client.log}"


def test_api_error_gives_cause_and_remedy_without_retry(github_plugin_client: Client, mock_github: MockGitHub) -> None:
    responses = {
        "Bad credentials. The token is": make_error_response(401, "Bad credentials"),
        "permissions: issues=write": make_error_response(
            403, "Not accessible", x_accepted_github_permissions="issues=write"
        ),
        "authorize the token": make_error_response(
            403, "Protected", x_github_sso=f"required; url={mock_github.url}/sso"
        ),
        "private repository": make_error_response(404, "Not Found"),
        "Issues are disabled": make_error_response(410, "Issues are disabled for this repo"),
        "may have been created": MockResponse(b"<html>Bad gateway</html>", 502),
    }
    for expected, response in responses.items():
        mock_github.queued_responses.append(response)
        assert expected in github_plugin_client.call_tool("create_issue", REPO_ARGUMENTS, title="Cold").error
    assert len(mock_github.requests) == len(responses)


def parse_retry_seconds(error: str) -> int:
    (seconds,) = re.findall(r"rate limit is reached. Try again in (\d+) seconds", error)
    return int(seconds)


@pytest.mark.parametrize("status", [200, 403, 429])
def test_no_request_is_sent_while_rate_limited(
    github_plugin_client: Client, mock_github: MockGitHub, home: Home, status: int
) -> None:
    rate_limit_headers = {
        "x_ratelimit_limit": 5000,
        "x_ratelimit_remaining": 0,
        "x_ratelimit_reset": int(time.time()) + 900,
    }
    mock_github.queued_responses.append(
        make_json_response([], **rate_limit_headers)
        if status == 200
        else make_error_response(status, "Limit exceeded", **rate_limit_headers)
    )
    assert github_plugin_client.call_tool("list_issues", REPO_ARGUMENTS).failed == (status != 200)
    for caller in (github_plugin_client, home.serve_stdio()):
        assert 600 < parse_retry_seconds(caller.call_tool("list_issues", REPO_ARGUMENTS).error) <= 901
    assert len(mock_github.requests) == 1
    assert github_plugin_client.call_tool("search", kind="code", query="a").text == "Matches: 0."


@pytest.mark.parametrize(("headers", "wait_seconds"), [({"retry_after": 300}, 300), ({}, 60)])
def test_secondary_rate_limit_blocks_every_tool(
    github_plugin_client: Client, mock_github: MockGitHub, headers: Json, wait_seconds: int
) -> None:
    mock_github.queued_responses.append(
        make_error_response(403, "You have exceeded a secondary rate limit.", **headers)
    )
    assert (
        wait_seconds / 2
        < parse_retry_seconds(github_plugin_client.call_tool("list_issues", REPO_ARGUMENTS).error)
        <= wait_seconds + 1
    )
    assert parse_retry_seconds(github_plugin_client.call_tool("search", kind="code", query="a").error)
    assert len(mock_github.requests) == 1


def test_short_rate_limit_is_retried_after_delay(github_plugin_client: Client, mock_github: MockGitHub) -> None:
    assert github_plugin_client.call_tool("list_issues", REPO_ARGUMENTS).text == "None."
    mock_github.queued_responses.append(make_error_response(429, "Slow down", retry_after=1))
    start_time = time.monotonic()
    assert "Opened #1" in github_plugin_client.call_tool("create_issue", REPO_ARGUMENTS, title="Once").text
    assert time.monotonic() - start_time >= 1 and len(mock_github.issues) == 1
