"""Helpers for the server in tests/guests/stdio-server, whose tools run the steps that a test passes."""

import json
from pathlib import Path

from harness import Client, Home, Json, ToolResult
from harness import make_guest_step as make_step

COUNT = make_step("count")
FORM_SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
ASK_NAME = make_step(
    "request", method="elicitation/create", params={"message": "Your name?", "requestedSchema": FORM_SCHEMA}
)
NAME_ANSWER = {"action": "accept", "content": {"name": "Ada"}}


def install_server(home: Home, settings: str = "", **options: Json) -> None:
    """Installs the server as `srv`. `settings` go into its table, and main.rs describes `options`."""
    if not (home.plugin_directory / "srv.wasm").exists():
        home.add_plugin("stdio-server", "srv")
    home.write_settings(f"[plugins.srv]\nargs = [{json.dumps(json.dumps(options))}]\n{settings}\n")


def start_steps(client: Client, *steps: Json, tool: str = "run") -> int:
    return client.start_call(f"srv_{tool}", steps=steps)


def call_steps(client: Client, *steps: Json, tool: str = "run") -> ToolResult:
    return client.finish_call(start_steps(client, *steps, tool=tool))


def run_steps(client: Client, *steps: Json, tool: str = "run") -> list[Json]:
    """Returns the outputs of `steps`. Asserts that the call succeeded."""
    return json.loads(call_steps(client, *steps, tool=tool).text)


def list_received(client: Client, method: str) -> list[Json]:
    """Returns each message for `method` that the client's instance has received."""
    [messages] = run_steps(client, make_step("received"), tool="query")
    return [message for message in messages if message.get("method") == method]


def count_instances(process_id: int) -> int:
    """Returns the number of servers that a toolpen process runs, each of which has a thread."""
    count = 0
    for name_file in Path(f"/proc/{process_id}/task").glob("*/comm"):
        try:
            count += name_file.read_text() == "server\n"
        except OSError:
            continue
    return count
