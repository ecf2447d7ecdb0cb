"""`store.sqlite` alone holds all acknowledged writes, and a server follows what a user does to the file."""

import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from harness import serve_http, wait_until


def get_store_path(home):
    return home.path / "state/hostile/store.sqlite"


def count_entries_in_store_copy(home):
    copy = shutil.copy(get_store_path(home), home.make_directory("copy"))
    with closing(sqlite3.connect(copy)) as database:
        return database.execute("SELECT count(*) FROM entries").fetchone()[0]


def test_a_copy_is_complete_after_toolpen_call(hostile_plugin_home):
    assert hostile_plugin_home.run_command("call", "hostile_set", '{"key": "a"}').text.startswith("done\n")
    assert count_entries_in_store_copy(hostile_plugin_home) == 1


@pytest.mark.parametrize("stop_signal", [None, signal.SIGTERM, signal.SIGKILL], ids=["stdin", "SIGTERM", "SIGKILL"])
def test_a_copy_is_complete_however_the_servers_stop(hostile_plugin_home, stop_signal):
    clients = [hostile_plugin_home.serve_stdio() for _ in range(2)]
    calls = [(client, client.start_call("hostile_set", key=f"k{index}")) for index, client in enumerate(clients * 25)]
    assert {client.finish_call(call).text for client, call in calls} == {"done"}
    for client in clients:
        if stop_signal:
            process = client.transport.process
            process.send_signal(stop_signal)
            assert process.wait() in (0, -stop_signal)
            # The harness takes any other signal for a crash.
            process.returncode = -signal.SIGKILL
        client.close()
    assert count_entries_in_store_copy(hostile_plugin_home) == 50


def test_a_copy_is_complete_after_an_http_server_stops(hostile_plugin_home):
    server = serve_http(hostile_plugin_home)
    assert server.connect().call_tool("hostile_set", key="a").text == "done"
    server.process.terminate()
    server.process.wait()
    assert count_entries_in_store_copy(hostile_plugin_home) == 1


def test_a_copy_can_be_put_back(hostile_plugin_home):
    assert hostile_plugin_home.run_command("call", "hostile_set", '{"key": "a", "text": "old"}').text
    copy = get_store_path(hostile_plugin_home).read_bytes()
    assert hostile_plugin_home.run_command("call", "hostile_set", '{"key": "a", "text": "new", "bytes": 50000}').text
    get_store_path(hostile_plugin_home).write_bytes(copy)
    assert hostile_plugin_home.serve_stdio().call_tool("hostile_get", key="a").text == "old"


@pytest.mark.parametrize("pattern", ["store.sqlite", "store.sqlite*", "*"])
def test_writes_after_the_file_is_deleted_are_stored(hostile_plugin_home, pattern):
    clients = [hostile_plugin_home.serve_stdio() for _ in range(2)]
    assert [client.call_tool("hostile_increment", key="n").text for client in clients] == ["1", "2"]
    for path in get_store_path(hostile_plugin_home).parent.glob(pattern):
        path.unlink()
    assert [client.call_tool("hostile_increment", key="n").text for client in clients * 2] == ["1", "2", "3", "4"]
    for client in clients:
        client.close()
    assert hostile_plugin_home.serve_stdio().call_tool("hostile_get", key="n").text == "4"


def test_a_reader_in_another_program_does_not_block_writes(hostile_plugin_home):
    client = hostile_plugin_home.serve_stdio()
    assert client.call_tool("hostile_set", key="a").text == "done"
    with closing(sqlite3.connect(get_store_path(hostile_plugin_home), isolation_level=None)) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT count(*) FROM entries").fetchall() == [(1,)]
        assert client.call_tool("hostile_set_many", key="b", count=2).text == "done"
        assert client.call_tool("hostile_set", key="c").text == "done"
    assert client.call_tool("hostile_set", key="d").text == "done"
    assert wait_until(lambda: client.log.count("Failed to checkpoint")) == 1
    assert count_entries_in_store_copy(hostile_plugin_home) == 5
