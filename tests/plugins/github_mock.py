"""A mock of the GitHub REST API (version 2022-11-28) endpoints that the plugin uses, based on GitHub's docs."""

import base64
import json
import re
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from harness import Home, Json, MockRequest, MockResponse, MockServer

TOKEN = "token-of-the-test"
API_ROOT = "/api/v3"
TIMESTAMP = "2026-01-02T03:04:05Z"


def make_json_response(body: Json, status: int = 200, **headers: object) -> MockResponse:
    response_headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return MockResponse(
        json.dumps(body).encode(), status, {"content-type": "application/json; charset=utf-8", **response_headers}
    )


def make_error_response(status: int, message: str, errors: Json = None, **headers: object) -> MockResponse:
    return make_json_response(
        {"message": message, "status": str(status)} | ({"errors": errors} if errors else {}), status, **headers
    )


class MockGitHub(MockServer):
    """A mock GitHub API with one repository, example/tea."""

    def __init__(self, home: Home) -> None:
        super().__init__(home, self._handle_request)
        self.queued_responses: list[MockResponse] = []
        """Returned in order for the next requests, before any routing."""
        self.files: dict[str, bytes | Json] = {}
        """Maps each path to file contents, or to the fields of a symlink or submodule."""
        self.issues: list[Json] = []
        self.lists: dict[str, list[Json]] = {}
        """Maps each list endpoint, such as issues/1/comments or search/code, to its items."""

    def add_issue(self, title: str, labels: Json = (), **fields: Json) -> Json:
        number = len(self.issues) + 1
        issue = {"number": number, "title": title, "state": "open", "body": None, "assignees": [], "comments": 0}
        issue |= {"user": {"login": "example"}, "labels": [{"id": 1, "name": name} for name in labels]}
        self.issues.append(issue | {"created_at": TIMESTAMP, "html_url": f"{self.url}/example/tea/{number}"} | fields)
        return self.issues[-1]

    def add_pull_request(self, title: str, head: str = "topic", base: str = "trunk", **fields: Json) -> Json:
        branches = {"head": {"label": f"example:{head}"}, "base": {"label": f"example:{base}"}}
        return self.add_issue(title, **{"merged_at": None, "draft": False, **branches, **fields})

    def add_comment(self, number: int, body: str, **fields: Json) -> Json:
        self.issues[number - 1]["comments"] += 1
        comment = {
            "body": body,
            "user": {"login": "example"},
            "created_at": TIMESTAMP,
            "html_url": f"{self.url}/comment",
        }
        self.lists.setdefault(f"issues/{number}/comments", []).append(comment | fields)
        return comment

    def _handle_request(self, request: MockRequest) -> MockResponse:
        if self.queued_responses:
            return self.queued_responses.pop(0)
        if not request.headers["User-Agent"]:
            return MockResponse(b"Request forbidden by administrative rules.", 403)
        if request.headers["X-GitHub-Api-Version"] != "2022-11-28":
            return make_error_response(400, "Not a supported version")
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return make_error_response(401, "Bad credentials")
        url = urlsplit(request.target)
        path, query = url.path.removeprefix(f"{API_ROOT}/"), dict(parse_qsl(url.query))
        if path.startswith("search/"):
            items, link = self._paginate(self.lists.get(path, []), query, url.path)
            return make_json_response(
                {"total_count": len(self.lists.get(path, [])), "incomplete_results": False, "items": items}, **link
            )
        if not (route_match := re.fullmatch(r"repos/example/tea(?:/(.*[^/]))?", path)):
            return make_error_response(404, "Not Found")
        if request.method == "POST":
            return self._handle_post(route_match[1].split("/"), json.loads(request.body))
        return self._handle_get(unquote(route_match[1] or ""), query, request)

    def _handle_get(self, path: str, query: dict[str, str], request: MockRequest) -> MockResponse:
        match path.split("/"):
            case [""]:
                return make_json_response({"full_name": "example/tea", "default_branch": "trunk"})
            case ["contents", *parts]:
                return self._get_contents("/".join(parts), request.headers["Accept"])
            case ["issues" | "pulls" as kind]:
                all_items = [
                    item
                    for item in self._list_issues_for_endpoint(kind)[::-1]
                    if item and query.get("state", "open") in (item["state"], "all")
                ]
            case ["issues" | "pulls" as kind, number] if matches := self._list_issues_for_endpoint(kind)[
                int(number) - 1 :
            ]:
                return make_json_response(matches[0]) if matches[0] else make_error_response(404, "Not Found")
            case _ if path in self.lists:
                all_items = self.lists[path]
            case _:
                return make_error_response(404, "Not Found")
        items, link = self._paginate(
            all_items,
            query,
            f"{API_ROOT}/repositories/1/{path}",
            page_parameter="after" if path == "issues" else "page",
        )
        return make_json_response(items, **link)

    def _list_issues_for_endpoint(self, kind: str) -> list[Json]:
        """Returns the issues as the endpoint `kind` lists them. Pull requests are issues with a `pull_request` key."""
        if kind == "pulls":
            return [issue if "head" in issue else None for issue in self.issues]
        return [
            {key: value for key, value in issue.items() if key not in ("head", "base", "merged_at")}
            | ({"pull_request": {"merged_at": issue["merged_at"]}} if "head" in issue else {})
            for issue in self.issues
        ]

    def _paginate(
        self, items: list[Json], query: dict[str, str], path: str, page_parameter: str = "page"
    ) -> tuple[Json, Json]:
        """Returns one page of `items` and its Link header. `page_parameter` selects page numbers or opaque cursors."""
        number = int(query.get(page_parameter, "1").removeprefix("Y3+/="))
        pages = {"prev": number - 1} if number > 1 else {}
        pages |= {"next": number + 1} if 30 * number < len(items) else {}
        page_tokens = {
            relation: f"Y3+/={page}" if page_parameter == "after" else page for relation, page in pages.items()
        }
        links = [
            f'<{self.url}{path}?{urlencode(query | {page_parameter: page_token}, safe=",")}>; rel="{item}"'
            for item, page_token in page_tokens.items()
        ]
        return items[30 * (number - 1) :][:30], {"link": ", ".join(links)} if links else {}

    def _get_contents(self, path: str, accept: str) -> MockResponse:
        def make_contents_entry(path: str) -> Json:
            node = self.files.get(path, {"type": "dir"})
            fields = {"type": "file", "size": len(node)} if isinstance(node, bytes) else {"size": 0, **node}
            return {"name": path.rpartition("/")[2], "path": path, "sha": "abc123", **fields}

        if isinstance(data := self.files.get(path), bytes):
            if accept == "application/vnd.github.raw+json":
                return MockResponse(data)
            if len(data) > 1 << 20:
                return make_json_response(make_contents_entry(path) | {"encoding": "none", "content": ""})
            return make_json_response(
                make_contents_entry(path) | {"encoding": "base64", "content": base64.encodebytes(data).decode()}
            )
        if data:
            return make_json_response(make_contents_entry(path))
        prefix = f"{path}/".lstrip("/")
        names = sorted({name.removeprefix(prefix).split("/")[0] for name in self.files if name.startswith(prefix)})
        entries = [make_contents_entry(prefix + name) for name in names[:1000]]
        if not entries:
            return make_error_response(404, "Not Found")
        return make_json_response(
            make_contents_entry(path) | {"entries": entries}
            if accept == "application/vnd.github.object+json"
            else entries
        )

    def _handle_post(self, path: list[str], fields: Json) -> MockResponse:
        match path:
            case ["issues"]:
                return make_json_response(self.add_issue(**fields), 201)
            case ["pulls"] if fields["head"] == fields["base"]:
                errors = [
                    {"code": "custom", "message": "No commits between them"},
                    {"code": "invalid", "field": "head"},
                ]
                return make_error_response(422, "Validation Failed", errors)
            case ["pulls"]:
                return make_json_response(self.add_pull_request(**fields), 201)
            case ["issues", number, "comments"]:
                return make_json_response(self.add_comment(int(number), **fields), 201)
        return make_error_response(404, "Not Found")
