"""A plugin requests permissions, only the user grants them, and a grant is bound to the approved digest."""

import hashlib
import json
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from harness import (
    HANDSHAKE_AND_STATELESS,
    HANDSHAKE_REVISION,
    STATELESS_REVISION,
    Client,
    Home,
    Json,
    MockServer,
    RpcError,
    build_hostile_plugin,
    call_hostile_tool,
    wait_until,
)

READ_PERMISSION = {"right": "read", "reason": "to read your notes"}
parametrize_revision_style = pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)


@pytest.fixture
def note_file_path(home: Home) -> Path:
    """Returns a file in an open directory, and installs a plugin `p` that requests read access."""
    home.add_plugin(build_hostile_plugin(asks=[READ_PERMISSION]), "p")
    home.write_settings('# My notes.\nfolders = ["~/notes"]\n')
    return home.make_directory("notes", {"a.txt": "hello"}) / "a.txt"


def can_plugin_read_file(client: Client, note_path: Path) -> bool:
    return not client.call_tool("p_read", path=str(note_path)).failed


def serve_with_consent_answer(home: Home, revision: str, choice: str) -> Client:
    return home.serve_stdio(revision=revision, elicit=lambda _: {"action": "accept", "content": {"allow": choice}})


def get_plugin_settings(home: Home) -> Json:
    return tomllib.loads(home.settings_path.read_text()).get("plugins", {}).get("p", {})


def compute_plugin_digest(home: Home) -> str:
    return hashlib.sha256((home.plugin_directory / "p.wasm").read_bytes()).hexdigest()


def test_copied_plugin_has_no_permissions_by_default(hostile_plugin_home: Home) -> None:
    mock, root = MockServer(hostile_plugin_home), hostile_plugin_home.make_directory("root")
    asks = [
        {"right": "write"},
        {"right": "host", "host": "*"},
        {"right": "variable", "name": "HOME"},
        {"right": "sampling"},
    ]
    hostile_plugin_home.add_plugin(build_hostile_plugin(asks=asks), "hostile")
    client = hostile_plugin_home.serve_stdio("--folder", root, roots=[root], sample=lambda _: None)

    assert json.loads(call_hostile_tool(client, "environment").text) == {"variables": {}, "arguments": []}
    assert json.loads(call_hostile_tool(client, "preopens").text) == []
    assert "toolpen grant hostile" in call_hostile_tool(client, "http", url=mock.url).error
    assert "toolpen grant hostile" in call_hostile_tool(client, "sample").error
    assert (mock.connection_count, client.get_server_requests("sampling/createMessage")) == (0, [])
    assert call_hostile_tool(client, "random", bytes=16).text == "16"
    assert call_hostile_tool(client, "set", key="own").text == "done"


def test_grant_and_revoke_apply_to_running_server(home: Home, note_file_path: Path) -> None:
    client = home.serve_stdio()
    assert "toolpen grant p" in client.call_tool("p_read", path=str(note_file_path)).error

    assert "to read your notes" in home.run_command("grant", "p", "--yes").text
    assert get_plugin_settings(home) == {"files": "read", "sha256": compute_plugin_digest(home)}
    wait_until(lambda: can_plugin_read_file(client, note_file_path))

    assert home.run_command("revoke", "p").status == 0
    wait_until(lambda: not can_plugin_read_file(client, note_file_path))
    assert get_plugin_settings(home) == {} and home.settings_path.read_text().startswith("# My notes.\n")


def test_grant_requires_terminal_or_yes(home: Home, note_file_path: Path) -> None:
    assert "--yes" in home.run_command("grant", "p", input="y\n").error
    assert get_plugin_settings(home) == {}


def test_changed_digest_suspends_grants_until_approved(home: Home, note_file_path: Path) -> None:
    home.run_command("grant", "p", "--yes")
    client = home.serve_stdio()
    assert can_plugin_read_file(client, note_file_path)

    home.add_plugin(build_hostile_plugin(asks=[READ_PERMISSION], version="2"), "p")
    wait_until(lambda: client.call_tool("p_version").text == "2")
    assert "toolpen grant p" in client.call_tool("p_read", path=str(note_file_path)).error
    home.run_command("grant", "p", "--yes")
    wait_until(lambda: can_plugin_read_file(client, note_file_path))


def test_grants_without_digest_apply_by_name(home: Home, note_file_path: Path) -> None:
    home.write_settings('folders = ["~/notes"]\nplugins.p.files = "read"')
    home.add_plugin(build_hostile_plugin(asks=[READ_PERMISSION], version="2"), "p")
    assert can_plugin_read_file(home.serve_stdio(), note_file_path)


def test_file_and_network_combination_shows_warning(home: Home, note_file_path: Path) -> None:
    home.add_plugin(
        build_hostile_plugin(asks=[READ_PERMISSION, {"right": "host", "host": "api.example.com", "reason": "to sync"}]),
        "both",
    )
    for command in (["inspect"], ["grant", "--yes"]):
        output = " ".join(home.run_command(*command, "both").text.split())
        assert "api.example.com" in output and "to sync" in output and "send any file" in output
        assert "send any file" not in " ".join(home.run_command(*command, "p").text.split())


@parametrize_revision_style
@pytest.mark.parametrize(
    ("choice", "is_granted", "is_persisted"),
    [("this connection", True, False), ("always", True, True), ("no", False, False)],
)
def test_first_call_prompts_for_consent(
    home: Home, note_file_path: Path, revision: str, choice: str, is_granted: bool, is_persisted: bool
) -> None:
    client = serve_with_consent_answer(home, revision, choice)
    assert [can_plugin_read_file(client, note_file_path) for _ in range(3)] == [is_granted] * 3

    (server_request,) = client.get_server_requests("elicitation/create")
    assert "to read your notes" in server_request["message"] and not server_request["message"].startswith(
        "Plugin p asks:"
    )
    assert server_request["requestedSchema"]["properties"]["allow"]["enum"] == ["this connection", "always", "no"]
    assert get_plugin_settings(home) == (
        {"files": "read", "sha256": compute_plugin_digest(home)} if is_persisted else {}
    )
    assert can_plugin_read_file(home.serve_stdio(), note_file_path) == is_persisted


@parametrize_revision_style
@pytest.mark.parametrize(
    "answer",
    [
        {"action": "decline", "content": {"allow": "always"}},
        {"action": "cancel"},
        {"action": "accept"},
        {"action": "accept", "content": {"allow": "yes"}},
    ],
    ids=["declined", "cancelled", "empty", "unknown"],
)
def test_only_explicit_approval_grants(home: Home, note_file_path: Path, revision: str, answer: Json) -> None:
    client = home.serve_stdio(revision=revision, elicit=lambda _: answer)
    assert "toolpen grant p" in client.call_tool("p_read", path=str(note_file_path)).error
    assert get_plugin_settings(home) == {}


def test_concurrent_calls_share_one_consent_prompt(home: Home, note_file_path: Path) -> None:
    client = serve_with_consent_answer(home, HANDSHAKE_REVISION, "this connection")
    calls = [client.start_call("p_read", path=str(note_file_path)) for _ in range(10)]
    assert {client.finish_call(call).text for call in calls} == {"hello"}
    assert len(client.server_requests) == 1


@parametrize_revision_style
def test_consent_does_not_apply_to_replaced_plugin(home: Home, note_file_path: Path, revision: str) -> None:
    def replace_plugin_then_accept(_: Json) -> Json:
        client.elicit = lambda _: {"action": "decline"}
        home.add_plugin(build_hostile_plugin(asks=[READ_PERMISSION], prompts=[{"name": "new"}]), "p")
        wait_until(client.list_prompts)
        return {"action": "accept", "content": {"allow": "always"}}

    client = home.serve_stdio(revision=revision, elicit=replace_plugin_then_accept)
    # The call may be rejected, or run with either version.
    with suppress(RpcError):
        client.call_tool("p_count")
    assert not can_plugin_read_file(client, note_file_path)
    assert get_plugin_settings(home).get("sha256") != compute_plugin_digest(home)


def test_consent_for_new_digest_grants_only_listed_permissions(home: Home, note_file_path: Path) -> None:
    mock = MockServer(home)
    home.run_command("grant", "p", "--files", "read", "--net", mock.host, "--yes")
    home.add_plugin(build_hostile_plugin(asks=[READ_PERMISSION], version="2"), "p")
    client = serve_with_consent_answer(home, HANDSHAKE_REVISION, "always")
    client.call_tool("p_count")
    is_host_in_prompt = any(
        mock.host in server_request["message"] for server_request in client.get_server_requests("elicitation/create")
    )
    assert home.serve_stdio().call_tool("p_http", url=mock.url).failed != is_host_in_prompt


def test_consent_answer_without_request_state_grants_nothing(home: Home, note_file_path: Path) -> None:
    """Only the encrypted `requestState` binds an answer to the digest and permissions that the user was shown."""
    client = serve_with_consent_answer(home, STATELESS_REVISION, "no")
    call = {"name": "p_read", "arguments": {"path": str(note_file_path)}}
    (key,) = client.wait_for_response(client.send_request("tools/call", call))["result"]["inputRequests"]
    home.add_plugin(build_hostile_plugin(asks=[{"right": "write"}], version="2", prompts=[{"name": "new"}]), "p")
    wait_until(client.list_prompts)
    answers = {key: {"action": "accept", "content": {"allow": "always"}}}
    assert client.finish_call(client.send_request("tools/call", call | {"inputResponses": answers})).failed
    assert get_plugin_settings(home) == {}


@parametrize_revision_style
def test_sampling_and_url_elicitation_require_grants(hostile_plugin_home: Home, revision: str) -> None:
    sampling_result = {"role": "assistant", "model": "m", "content": {"type": "text", "text": "sampled"}}
    options = {"revision": revision, "sample": lambda _: sampling_result, "elicit": lambda _: {"action": "accept"}}
    # The URL is only sent to the test client, which does not open it.
    url = "https://login.example.com/start"
    client = hostile_plugin_home.serve_stdio(**options)
    assert "toolpen grant hostile" in call_hostile_tool(client, "sample").error
    assert "--net login.example.com" in call_hostile_tool(client, "ask_url", url=url).error
    assert client.server_requests == []

    hostile_plugin_home.write_settings('plugins.hostile = { sampling = true, net = ["login.example.com"] }')
    client = hostile_plugin_home.serve_stdio(**options)
    assert "sampled" in call_hostile_tool(client, "sample", extra={"includeContext": "allServers"}).text
    assert client.get_server_requests("sampling/createMessage")[0].get("includeContext", "none") == "none"
    assert "Accepted" in call_hostile_tool(client, "ask_url", url=url).text
    for invalid_url in (
        "https://login.example.com@evil.example/",
        "file:///etc/passwd",
        "javascript://login.example.com/",
    ):
        assert call_hostile_tool(client, "ask_url", url=invalid_url).failed
    assert [server_request["url"] for server_request in client.get_server_requests("elicitation/create")] == [url]


def test_env_exposes_only_listed_variables(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.make_directory("keys", {"token": b"\xef\xbb\xbffrom a file\r\n"})
    hostile_plugin_home.env |= {"LISTED": "from the shell", "UNLISTED": "private"}
    hostile_plugin_home.write_settings(
        'plugins.hostile.env = { A = "plain", B = "${LISTED}", C = "${file:~/keys/token}" }'
    )
    variables = json.loads(call_hostile_tool(hostile_plugin_home.serve_stdio(), "environment").text)["variables"]
    assert variables == {"A": "plain", "B": "from the shell", "C": "from a file"}


def test_missing_variable_fails_only_its_plugin_and_is_reported(hostile_plugin_home: Home) -> None:
    hostile_plugin_home.write_settings('plugins.hostile.env.KEY = "${NOT_SET}"')
    client = hostile_plugin_home.serve_stdio()
    assert client.call_tool("demo_add", a=1, b=2).text == "3"
    assert "NOT_SET" in hostile_plugin_home.run_command("call", "hostile_count").error
    assert "NOT_SET" in hostile_plugin_home.run_command("list").stdout
