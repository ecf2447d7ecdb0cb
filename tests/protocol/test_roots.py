"""The open directories are the configured directories plus the client's roots, in both revision styles."""

import json
import threading
import time
from pathlib import Path

import pytest

from harness import (
    DEFAULT_TIMEOUT,
    HANDSHAKE_AND_STATELESS,
    REVISIONS,
    STATELESS_REVISION,
    Client,
    Home,
    Json,
    RpcError,
    ToolResult,
    wait_until,
)

parametrize_revision_style = pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)


@pytest.fixture(autouse=True)
def install_files_plugin(home: Home) -> None:
    home.add_plugin("files")
    write_settings(home)


def write_settings(home: Home, settings: str = "") -> None:
    home.write_settings(f'{settings}\nplugins.files.files = "write"')


def make_note_directory(home: Home, name: str) -> Path:
    return home.make_directory(name, {"note.txt": f"in {name}"})


def read_note(client: Client, directory: Path) -> ToolResult:
    return client.call_tool("files_read_text_file", path=str(directory / "note.txt"))


@pytest.mark.parametrize("revision", REVISIONS)
def test_file_tools_work_only_inside_root(home: Home, revision: str) -> None:
    root, outside = make_note_directory(home, "root"), make_note_directory(home, "outside")
    client = home.serve_stdio(revision=revision, roots=[root])

    assert read_note(client, root).text == "in root"
    assert not client.call_tool("files_write_file", path=str(root / "new.txt"), content="new").failed
    assert (root / "new.txt").read_text() == "new"
    assert "new.txt" in client.call_tool("files_list_directory", path=str(root)).text
    assert str(root) in client.call_tool("files_list_allowed_directories").text

    error = read_note(client, outside).error
    assert str(outside) in error and str(root) in error and "in outside" not in error


@parametrize_revision_style
@pytest.mark.parametrize(
    ("name", "uri_segment"),
    [("my notes", "my%20notes"), ("café", "caf%C3%A9"), ("café", "café"), ("c:", "c%3A/"), ("a%20b", "a%2520b")],
)
def test_root_uri_is_percent_decoded_once(home: Home, revision: str, name: str, uri_segment: str) -> None:
    root = make_note_directory(home, name)
    assert (
        read_note(
            home.serve_stdio(revision=revision, roots=[f"{home.user_directory.as_uri()}/{uri_segment}"]), root
        ).text
        == f"in {name}"
    )


@parametrize_revision_style
def test_invalid_directory_is_skipped_and_logged(home: Home, revision: str) -> None:
    root, configured = make_note_directory(home, "root"), make_note_directory(home, "configured")
    write_settings(home, 'folders = ["~/missing-folder", "~/configured"]')
    invalid_roots = ["other-scheme://repo/x", home.user_directory / "missing-root", root / "note.txt"]
    client = home.serve_stdio(revision=revision, roots=[*invalid_roots, root])

    assert read_note(client, root).text == "in root"
    assert read_note(client, configured).text == "in configured"
    for expected_text in ("missing-folder", "other-scheme://repo/x", "missing-root", "note.txt"):
        assert expected_text in client.log


def test_first_call_waits_for_roots(home: Home) -> None:
    root, call_sent = make_note_directory(home, "root"), threading.Event()
    client = home.serve_stdio(roots=lambda _: call_sent.wait(DEFAULT_TIMEOUT) and {"roots": [{"uri": root.as_uri()}]})
    call = client.start_call("files_read_text_file", path=str(root / "note.txt"))
    client.request("ping")
    call_sent.set()
    assert client.finish_call(call).text == "in root"


def test_unresponsive_client_causes_only_one_roots_timeout(home: Home) -> None:
    configured = make_note_directory(home, "configured")
    client = home.serve_stdio("--folder", configured, roots=lambda _: None)
    assert read_note(client, configured).text == "in configured"
    # Ten more `roots/list` timeouts would take 20 s.
    start_time = time.monotonic()
    assert all(read_note(client, configured).text == "in configured" for _ in range(10))
    assert time.monotonic() - start_time < 15
    assert len(client.get_server_requests("roots/list")) == 1


def test_roots_error_falls_back_to_configured_directories(home: Home) -> None:
    def reject_roots_request(_: Json) -> Json:
        raise RpcError({"code": -32601, "message": "no roots here"})

    configured = make_note_directory(home, "configured")
    assert (
        read_note(home.serve_stdio("--folder", configured, roots=reject_roots_request), configured).text
        == "in configured"
    )


@parametrize_revision_style
def test_settings_options_and_roots_are_combined(home: Home, revision: str) -> None:
    directories = [make_note_directory(home, name) for name in ("setting", "option", "root")]
    write_settings(home, 'folders = ["~/setting"]')
    client = home.serve_stdio("--folder", "option", revision=revision, roots=[directories[2]])
    assert [read_note(client, directory).text for directory in directories] == ["in setting", "in option", "in root"]


@parametrize_revision_style
def test_removed_root_is_closed_for_next_call(home: Home, revision: str) -> None:
    first_root, second_root = make_note_directory(home, "a"), make_note_directory(home, "b")
    client = home.serve_stdio(revision=revision, roots=[first_root])
    assert read_note(client, first_root).text == "in a"

    client.set_roots([second_root])
    assert read_note(client, first_root).failed
    assert read_note(client, second_root).text == "in b"

    client.set_roots([])
    assert "--folder" in read_note(client, second_root).error


def test_removed_root_stays_closed_if_client_stops_responding(home: Home) -> None:
    root = make_note_directory(home, "root")
    client = home.serve_stdio(roots=[root])
    assert read_note(client, root).text == "in root"
    client.roots = lambda _: None
    client.notify("notifications/roots/list_changed")
    assert read_note(client, root).failed


def test_directory_removed_from_settings_is_closed(home: Home) -> None:
    configured = make_note_directory(home, "configured")
    write_settings(home, 'folders = ["~/configured"]')
    client = home.serve_stdio()
    assert read_note(client, configured).text == "in configured"
    write_settings(home)
    wait_until(lambda: read_note(client, configured).failed)


@parametrize_revision_style
def test_error_without_open_directory_names_option_and_setting(home: Home, revision: str) -> None:
    error = read_note(home.serve_stdio(revision=revision), make_note_directory(home, "notes")).error
    assert "--folder" in error and "folders" in error


@parametrize_revision_style
def test_roots_are_restricted_to_roots_within(home: Home, revision: str) -> None:
    inside, sibling, outside = (make_note_directory(home, name) for name in ("code/app", "code-old", "private"))
    (home.user_directory / "code/link").symlink_to(outside)
    write_settings(home, 'roots-within = ["~/code"]')

    client = home.serve_stdio(revision=revision, roots=[inside, sibling, home.user_directory / "code/link"])
    assert read_note(client, inside).text == "in code/app"
    assert (
        read_note(client, sibling).failed
        and read_note(client, outside).failed
        and read_note(client, home.user_directory / "code/link").failed
    )

    client.set_roots([home.user_directory])
    assert read_note(client, inside).text == "in code/app"
    assert read_note(client, outside).failed


@parametrize_revision_style
def test_symlinked_root_opens_at_given_and_resolved_path(home: Home, revision: str) -> None:
    real, link = make_note_directory(home, "real"), home.user_directory / "link"
    link.symlink_to(real)
    client = home.serve_stdio(revision=revision, roots=[link])
    assert read_note(client, link).text == read_note(client, real).text == "in real"


def test_stateless_client_is_asked_for_roots_only_if_needed(home: Home) -> None:
    home.add_plugin("demo")
    home.add_plugin("hostile")
    root = make_note_directory(home, "root")
    client = home.serve_stdio(revision=STATELESS_REVISION, roots=[root])
    assert client.call_tool("demo_add", a=1, b=2).text == "3"
    assert json.loads(client.call_tool("hostile_preopens").text) == []
    assert client.server_requests == []
    assert read_note(client, root).text == "in root"
    assert len(client.get_server_requests("roots/list")) == 1


def test_roots_response_is_accepted_without_request_state(home: Home) -> None:
    root = make_note_directory(home, "root")
    client = home.serve_stdio(revision=STATELESS_REVISION, roots=[])
    call = {"name": "files_read_text_file", "arguments": {"path": str(root / "note.txt")}}
    (key,) = client.wait_for_response(client.send_request("tools/call", call))["result"]["inputRequests"]
    answers = {key: {"roots": [{"uri": root.as_uri()}]}}
    assert ToolResult(client.request("tools/call", call | {"inputResponses": answers})).text == "in root"
