"""The JavaScript runtime's core behaves as Node does in the cases in `javascript_runtime`."""

import json
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness import DEFAULT_TIMEOUT, Home
from harness.package_registries import add_server, call_probe, create_javascript_server

PROJECT_DIRECTORY = Path(__file__).parent / "javascript_runtime"
SQLITE_BUSY = 5


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    with Home(tmp_path_factory.mktemp("javascript-runtime")) as home:
        (home.user_directory / "data").mkdir()
        grants = ["--files=write", f"--folder={home.user_directory / 'data'}"]
        arguments = [f"npm:{PROJECT_DIRECTORY}", "--name=cases", "--yes", *grants]
        assert home.run_command("add", *arguments, timeout=10 * DEFAULT_TIMEOUT).text
        yield home


@pytest.fixture(scope="module")
def client(shared_home):
    return shared_home.serve_stdio()


def run_in_node(case):
    command = ["node", PROJECT_DIRECTORY / "server.js", case]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=DEFAULT_TIMEOUT)


@pytest.mark.parametrize(
    "case",
    [
        *("callbackOrder", "randomTimeouts", "timerMethods", "asyncContext", "handledErrors"),
        *("bufferConversions", "regularExpressions", "jsonStrings", "paths", "files", "stackOverflow", "functionText"),
        *("vmTimeout", "dynamicModules", "sqlite"),
    ],
)
def test_result_equals_that_of_node(client, case):
    assert json.loads(client.call_tool("cases_run", case=case).text) == json.loads(run_in_node(case).stdout)


@pytest.mark.parametrize(
    ("case", "expected_status", "expected_output"),
    [
        ("exitCall", 3, "marker exit 3"),
        ("uncaughtError", 1, "TypeError: marker uncaught"),
        ("unhandledRejection", 1, "RangeError: marker rejected"),
        ("failingHandler", 7, "Error: marker handler"),
        ("emptyEventLoop", 5, "marker before exit"),
    ],
)
def test_process_ends_as_in_node(shared_home, case, expected_status, expected_output):
    node = run_in_node(case)
    assert node.returncode == expected_status and expected_output in node.stderr
    result = shared_home.run_command("call", "cases_run", json.dumps({"case": case}))
    assert f"status {expected_status}" in result.error and expected_output in result.stderr


def test_server_on_piped_streams_keeps_reading_after_backpressure(home):
    prelude = """
        import { PassThrough, Readable } from "node:stream";
        const input = process.stdin.pipe(new PassThrough({ highWaterMark: 1 }));
        await new Promise((resolve) => Readable.from(["\\n"]).on("close", resolve).pipe(process.stdout));
    """
    script = home.scratch_directory / "piped.mjs"
    server = create_javascript_server().replace("process.stdin.on", "input.on")
    script.write_text(prelude + server + "input.pause(); setTimeout(() => input.resume(), 20);")
    assert add_server(home, f"npm:{script}").text
    assert call_probe(home) == 1


def test_server_restarts_after_running_out_of_memory(client):
    assert "memory" in client.call_tool("cases_run", case="outOfMemory").error
    assert client.call_tool("cases_run", case="paths").text


def test_each_start_has_new_random_values_and_the_current_time(shared_home):
    arguments, start_time_ms = json.dumps({"case": "randomValues"}), int(time.time() * 1000)
    first, second = (shared_home.run_command("call", "cases_run", arguments).json for _ in range(2))
    assert all(left != right for left, right in zip(first, second, strict=True))
    assert start_time_ms <= first[-1] <= time.time() * 1000


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
def test_sqlite_shares_a_file_with_a_native_process(shared_home, client, journal_mode):
    path = shared_home.user_directory / "data" / f"{journal_mode}.sqlite"

    def run_sql(sql):
        return json.loads(client.call_tool("cases_run", case="runSql", path=str(path), sql=sql).text)

    with closing(sqlite3.connect(path, isolation_level=None)) as native:
        native.executescript(f"PRAGMA journal_mode = {journal_mode}; CREATE TABLE items (id); BEGIN EXCLUSIVE")
        native.execute("INSERT INTO items VALUES (1)")
        assert run_sql("SELECT id FROM items")[2] == SQLITE_BUSY
        native.execute("COMMIT")

    assert run_sql("BEGIN IMMEDIATE") == []
    assert run_sql("INSERT INTO items VALUES (2)") == []
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as native:
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            native.execute("BEGIN IMMEDIATE")
        assert run_sql("COMMIT") == []
        assert run_sql("SELECT id FROM items") == [[1], [2]]
        if journal_mode == "delete":
            assert native.execute("SELECT id FROM items").fetchall() == [(1,), (2,)]
