"""`toolpen log` shows each call that used a permission or was denied one."""

import hashlib
import json
import shutil
import stat
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from harness import TOOLPEN_BINARY, Home, Json, MockServer, get_plugin_path, make_guest_step, read_audit_log, wait_until

SEGMENT_SIZE = 4 << 20


@pytest.fixture
def project_directory(hostile_plugin_home: Home) -> Path:
    hostile_plugin_home.add_plugin("files")
    hostile_plugin_home.write_settings("""
        folders = ["~/project"]
        plugins.files.files = "write"
        plugins.hostile.files = "write"
    """)
    return hostile_plugin_home.make_directory("project", {"note.txt": "private contents\n"})


def list_audit_log_segments(home: Home) -> list[Path]:
    return sorted((home.path / "audit").glob("log-*.jsonl"))


def test_entry_identifies_call_and_files_without_contents(home: Home, project_directory: Path) -> None:
    client = home.serve_stdio()
    note = str(project_directory / "note.txt")
    assert client.call_tool("files_edit_file", path=note, edits=[{"oldText": "private", "newText": "edited"}]).text

    [entry] = read_audit_log(home)
    assert abs(datetime.fromisoformat(entry["time"]) - datetime.now(UTC)) < timedelta(minutes=10)
    assert entry["digest"] == hashlib.sha256(get_plugin_path("files").read_bytes()).hexdigest()
    assert (entry["version"], entry["plugin"], entry["tool"], entry["outcome"]) == (1, "files", "edit_file", "ok")
    assert (entry["files_read"], entry["files_changed"]) == ([note], [note])

    text = home.run_command("log").text
    assert f"{entry['id']}  files edit_file  ok  client {entry['client']}  digest {entry['digest'][:12]}" in text
    assert f"changed   {note}" in text
    [segment] = list_audit_log_segments(home)
    assert "private" not in segment.read_text() and "edited" not in segment.read_text()


def test_log_and_journal_are_private(home: Home, project_directory: Path) -> None:
    assert home.serve_stdio().call_tool("hostile_write", path=str(project_directory / "note.txt"), text="new").text
    paths = [home.path / "audit", *(home.path / "audit").rglob("*")]
    assert len(paths) == 4
    for path in paths:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_call_that_uses_no_permission_is_not_logged(home: Home, project_directory: Path) -> None:
    client = home.serve_stdio()
    assert client.call_tool("demo_add", a=1, b=2).text == "3"
    assert client.call_tool("hostile_echo").text
    result = home.run_command("log")
    assert result.text == "" and "No call has used a permission" in result.stderr


def test_hosts_and_denials_are_logged_without_urls_or_tokens(hostile_plugin_home: Home) -> None:
    mock = MockServer(hostile_plugin_home)
    url = f"http://127.0.0.1:{mock.port}/private-path?key=private-query"
    assert hostile_plugin_home.serve_stdio().call_tool("hostile_http", url=url).failed
    hostile_plugin_home.write_settings(f"""
        [plugins.hostile]
        net = ["127.0.0.1:{mock.port}"]
        headers."127.0.0.1:{mock.port}".Authorization = "Bearer private-token"
    """)
    assert hostile_plugin_home.serve_stdio().call_tool("hostile_http", url=url).text

    denied, allowed = read_audit_log(hostile_plugin_home)
    assert denied["hosts"] == [] and "127.0.0.1" in denied["denials"][0] and denied["outcome"] != "ok"
    assert allowed["hosts"] == [f"127.0.0.1:{mock.port}"] and allowed["denials"] == []
    assert "private-" not in list_audit_log_segments(hostile_plugin_home)[0].read_text()


def test_plugin_and_time_filters(home: Home, project_directory: Path) -> None:
    client = home.serve_stdio()
    for tool in ("files_read_text_file", "hostile_read"):
        assert client.call_tool(tool, path=str(project_directory / "note.txt")).text
    [segment] = list_audit_log_segments(home)
    first, second = read_audit_log(home)
    segment.write_text(segment.read_text().replace(first["time"], "2020-06-01T23:30:00.000Z", 1))
    home.env["TZ"] = "UTC-2"

    def list_audit_entry_ids(*options: str) -> list[Json]:
        return [entry["id"] for entry in read_audit_log(home, *options)]

    assert list_audit_entry_ids("--plugin", "files") == [first["id"]]
    assert list_audit_entry_ids("--plugin", "files", "--since", "1h") == []
    for since in ("1h", "2020-06-02 01:31", "2020-06-01T23:31:00Z"):
        assert list_audit_entry_ids("--since", since) == [second["id"]], since
    assert list_audit_entry_ids("--since", "2020-06-02") == [first["id"], second["id"]]
    assert "such as 10m" in home.run_command("log", "--since", "soon").error


def test_entry_of_large_search_is_bounded_and_counts_rest(home: Home, project_directory: Path) -> None:
    home.make_directory("project", {f"many/{index}.txt": "text" for index in range(1000)})
    assert (
        home.serve_stdio()
        .call_tool("files_search_in_files", path=str(project_directory / "many"), pattern="absent")
        .text
    )
    [entry] = read_audit_log(home)
    assert entry["omitted"]["files_read"] > 0
    assert len(entry["files_read"]) + entry["omitted"]["files_read"] >= 1000
    assert list_audit_log_segments(home)[0].stat().st_size < 20_000
    assert len(home.run_command("log").text.splitlines()) == 12


def test_control_characters_in_names_stay_text(home: Home, project_directory: Path) -> None:
    path = project_directory / "a\n2027 forged\x1b[2J\u202e\x9b.txt"
    assert home.serve_stdio().call_tool("hostile_write", path=str(path), text="new").text
    assert read_audit_log(home)[0]["files_changed"] == [str(path)]
    assert len(home.run_command("log").text.splitlines()) == 2
    for command in (["log"], ["log", "--json"], ["undo", "--yes"]):
        output = home.run_command(*command).text
        assert not {"\x1b", "\u202e", "\x9b"} & set(output) and "\n2027 forged" not in output


def test_several_processes_share_log(home: Home, project_directory: Path) -> None:
    clients = [home.serve_stdio() for _ in range(3)]
    path = str(project_directory / "note.txt")
    calls = [(client, client.start_call("hostile_read", path=path)) for _ in range(40) for client in clients]
    assert all(client.finish_call(call_id).text for client, call_id in calls)
    assert len({entry["id"] for entry in read_audit_log(home)}) == len(calls)


def test_logging_continues_after_torn_line_and_after_deletion(home: Home, project_directory: Path) -> None:
    client = home.serve_stdio()
    path = str(project_directory / "note.txt")
    assert client.call_tool("hostile_read", path=path).text
    with list_audit_log_segments(home)[0].open("a") as segment:
        segment.write('{"version":1,"time":"20')
    assert client.call_tool("hostile_read", path=path).text
    assert len(read_audit_log(home)) == 2

    shutil.rmtree(home.path / "audit")
    assert client.call_tool("hostile_write", path=path, text="new").text
    assert [entry["tool"] for entry in read_audit_log(home)] == ["write"]


def test_follow_continues_across_rotation(home: Home, project_directory: Path) -> None:
    client = home.serve_stdio()
    output_path = home.scratch_directory / "follow.jsonl"
    with output_path.open("w") as output:
        command = [TOOLPEN_BINARY, "log", "--follow", "--json"]
        follower = subprocess.Popen(command, env=home.env, stdout=output, stderr=subprocess.DEVNULL)
    home.callback(follower.wait)
    home.callback(follower.kill)

    paths = [str(project_directory / f"{index}.txt") for index in range(10)]
    for index, path in enumerate(paths):
        assert client.call_tool("hostile_write", path=path, text="new").text
        wait_until(lambda index=index: output_path.read_text().count("\n") > index)
        with list_audit_log_segments(home)[-1].open("a") as segment:
            segment.write(" " * SEGMENT_SIZE + "\n")
    assert [json.loads(line)["files_changed"] for line in output_path.read_text().splitlines()] == [[p] for p in paths]
    assert len(list_audit_log_segments(home)) == 8


def test_cancelled_call_is_logged(home: Home, project_directory: Path) -> None:
    client = home.serve_stdio()
    path = project_directory / "new.txt"
    steps = [make_guest_step("write", path=str(path), text="new"), make_guest_step("spin")]
    call_id = client.start_call("hostile_steps", steps=steps)
    wait_until(path.exists)
    client.cancel(call_id)
    [entry] = wait_until(lambda: read_audit_log(home))
    assert (entry["outcome"], entry["files_changed"]) == ("cancelled", [str(path)])
