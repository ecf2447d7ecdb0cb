"""Runs the programs in examples/agent with the real SDKs and binary against a scripted model."""

import base64
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable

import pytest

from harness import DEFAULT_TIMEOUT, REPO_ROOT, TOOLPEN_BINARY, Home, Json, MockRequest, MockResponse, MockServer

LOGO = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
QUESTION = "When is the café open?"

# The tool calls of one turn, or the final answer.
ModelTurn = list[tuple[str, Json]] | str


class ScriptedModel:
    """A model that follows a script, but calls only offered tools and builds its answer from the tool results."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.results: dict[str, str] = {}
        self.offered_tools: list[set[str]] = []
        self._turns = self._generate_turns()

    def get_next_turn(self, offered_tools: set[str], results: dict[str, str]) -> ModelTurn:
        self.offered_tools.append(offered_tools)
        self.results = results
        return next(self._turns)

    def _generate_turns(self):
        yield [("files_search_in_files", {"path": ".", "pattern": "Open"})]
        matched_path = self.results["files_search_in_files"].split(":")[0]
        yield [("files_read_media_file", {"path": "logo.png"}), ("files_read_text_file", {"path": matched_path})]
        yield [("files_write_file", {"path": "menu.md", "content": ""})]
        self.home.add_plugin("demo")
        self.home.run_command("list")
        while "demo_add" not in self.offered_tools[-1]:
            # The number of turns is limited, and the server needs time to detect the new file.
            time.sleep(0.5)
            yield [("files_list_allowed_directories", {})]
        yield [("demo_add", {"a": 40, "b": 2})]
        yield f"{self.results['files_read_text_file'].strip()} {self.results['demo_add']}"


def extract_message_text(content: Json) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def make_json_response(body: Json) -> MockResponse:
    return MockResponse(json.dumps(body).encode(), headers={"Content-Type": "application/json"})


def handle_chat_completions(model: ScriptedModel, request: MockRequest) -> MockResponse:
    body = json.loads(request.body)
    messages = body["messages"]
    results = {
        item["tool_call_id"].split("-")[0]: extract_message_text(item["content"])
        for item in messages
        if item["role"] == "tool"
    }
    turn = model.get_next_turn({tool["function"]["name"] for tool in body["tools"]}, results)
    if isinstance(turn, str):
        choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": turn}}
    else:
        functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in turn]
        calls = [{"id": f"{item['name']}-{len(messages)}", "type": "function", "function": item} for item in functions]
        choice = {"finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": calls}}
    completion = {"id": f"c{len(messages)}", "object": "chat.completion", "created": 0, "model": body["model"]}
    return make_json_response(completion | {"choices": [{"index": 0, **choice}]})


def find_content_blocks(body: Json, block_type: str) -> list[Json]:
    content_lists = (message["content"] for message in body["messages"] if isinstance(message["content"], list))
    return [block for content in content_lists for block in content if block["type"] == block_type]


def handle_anthropic_messages(model: ScriptedModel, request: MockRequest) -> MockResponse:
    body = json.loads(request.body)
    tools = body["tools"] + [block["tool"]["definition"] for block in find_content_blocks(body, "tool_addition")]
    results = {
        item["tool_use_id"].split("-")[0]: extract_message_text(item["content"])
        for item in find_content_blocks(body, "tool_result")
    }
    turn, number = model.get_next_turn({tool["name"] for tool in tools}, results), len(body["messages"])
    if isinstance(turn, str):
        turn_fields = {"stop_reason": "end_turn", "content": [{"type": "text", "text": turn}]}
    else:
        calls = [{"type": "tool_use", "id": f"{name}-{number}", "name": name, "input": item} for name, item in turn]
        turn_fields = {"stop_reason": "tool_use", "content": calls}
    message = {"id": f"m{number}", "type": "message", "role": "assistant", "model": body["model"]}
    return make_json_response(message | turn_fields | {"usage": {"input_tokens": 1, "output_tokens": 1}})


def run_agent_example(
    home: Home, program: str, handler: Callable[[ScriptedModel, MockRequest], MockResponse], **variables: str
) -> MockRequest:
    """Runs `program`, makes the assertions common to all SDKs, and returns the last API request.

    "URL" in a value of `variables` is replaced by the mock endpoint's URL.
    """
    directory = home.make_directory(
        "my café", {"notes/hours.md": "Open at nine.\n", "menu.md": "Tea", "logo.png": LOGO}
    )
    home.add_plugin("files")
    home.write_settings('[plugins.files]\nfiles = "read"')
    home.run_command("list")
    model = ScriptedModel(home)
    endpoint = MockServer(home, lambda request: handler(model, request))
    env = {name: value for name, value in home.env.items() if not name.startswith(("OPENAI_", "AZURE_", "ANTHROPIC_"))}
    env |= {name: value.replace("URL", endpoint.url) for name, value in variables.items()}
    env |= {"MODEL": "scripted", "PATH": f"{TOOLPEN_BINARY.parent}{os.pathsep}{env['PATH']}"}
    command = [sys.executable, REPO_ROOT / "examples/agent" / program, directory.name, QUESTION]
    process = subprocess.run(
        command, env=env, cwd=home.user_directory, capture_output=True, text=True, timeout=DEFAULT_TIMEOUT
    )
    assert (process.returncode, process.stdout) == (0, "Open at nine. 42\n"), process.stderr
    assert "demo_add" not in model.offered_tools[0]
    assert "read-only" in model.results["files_write_file"] and (directory / "menu.md").read_text() == "Tea"
    assert QUESTION in [message["content"] for message in json.loads(endpoint.requests[0].body)["messages"]]
    return endpoint.requests[-1]


@pytest.mark.parametrize(
    ("variables", "target", "credential"),
    [
        (
            {"OPENAI_BASE_URL": "URL/v1", "OPENAI_API_KEY": "key"},
            "/v1/chat/completions",
            ("Authorization", "Bearer key"),
        ),
        (
            {"AZURE_OPENAI_ENDPOINT": "URL", "AZURE_OPENAI_API_KEY": "key", "OPENAI_API_VERSION": "2024-10-21"},
            "/openai/deployments/scripted/chat/completions?api-version=2024-10-21",
            ("api-key", "key"),
        ),
    ],
    ids=["compatible", "azure"],
)
def test_openai_agents_example(home: Home, variables: dict[str, str], target: str, credential: tuple[str, str]) -> None:
    request = run_agent_example(home, "with_openai.py", handle_chat_completions, **variables)
    assert (request.target, request.headers[credential[0]]) == (target, credential[1])
    body = json.loads(request.body)
    (image,) = find_content_blocks(body, "image_url")
    assert image["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(LOGO).decode()}"
    # The API accepts images only in user messages, and no message between tool calls and their results.
    assert [message["role"] for message in body["messages"][4:8]] == ["assistant", "tool", "tool", "user"]
    assert body["messages"][7]["content"] == [image]


def test_anthropic_tool_runner_example(home: Home) -> None:
    request = run_agent_example(
        home, "with_anthropic.py", handle_anthropic_messages, ANTHROPIC_BASE_URL="URL", ANTHROPIC_API_KEY="key"
    )
    results = find_content_blocks(json.loads(request.body), "tool_result")
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(LOGO).decode()}
    assert results[1]["content"] == [{"type": "image", "source": source}]
    assert [result["tool_use_id"].split("-")[0] for result in results if result.get("is_error")] == ["files_write_file"]
