"""When a server's instance starts and stops, and what a hostile one can do."""

import json
import time

import pytest

from harness import HANDSHAKE_REVISION, STATELESS_REVISION, MockServer, read_audit_log, serve_http, wait_until
from harness import make_guest_step as make_step
from servers.stdio_server import (
    COUNT,
    call_steps,
    count_instances,
    install_server,
    list_received,
    run_steps,
    start_steps,
)

SLEEP = make_step("sleep", ms=20_000)
RESPOND = make_step("respond")


def wait_for_instance_count(client, count):
    wait_until(lambda: count_instances(client.transport.process.pid) == count)


def start_sleeping_call(client):
    """Returns the ID of a call that the server has received, and that does not end by itself."""
    call_id = start_steps(client, SLEEP)
    wait_until(lambda: any(SLEEP in it["params"]["arguments"]["steps"] for it in list_received(client, "tools/call")))
    return call_id


def test_server_starts_at_its_first_call_and_takes_concurrent_calls(home):
    install_server(home)
    client = home.serve_stdio()
    assert "srv_run" in client.list_tools()
    assert count_instances(client.transport.process.pid) == 0
    call_id = start_sleeping_call(client)
    assert [run_steps(client, COUNT) for _ in range(2)] == [[1], [2]]
    assert count_instances(client.transport.process.pid) == 1
    client.cancel(call_id)


def test_process_has_arguments_private_directories_and_a_deep_stack(home):
    home.env |= {"TZ": "Asia/Tokyo", "HOST_ONLY": "1"}
    install_server(home, 'env.GRANTED = "yes"')
    process, depth = run_steps(home.serve_stdio(), make_step("process"), make_step("recurse", depth=100_000))
    directories = {"HOME": "/toolpen/home", "PWD": "/toolpen/home", "TMPDIR": "/toolpen/tmp"}
    variables = directories | {"GRANTED": "yes", "TZ": "Asia/Tokyo"}
    assert process == {"argv": ["srv", "{}"], "cwd": "/toolpen/home", "env": variables}
    assert depth >= 100_000


def test_each_client_has_its_own_instance(home):
    install_server(home)
    server = serve_http(home)
    first, second = server.connect(HANDSHAKE_REVISION), server.connect(HANDSHAKE_REVISION)
    assert [run_steps(client, COUNT) for client in (first, first, second)] == [[1], [2], [1]]
    # Without a session or a token, nothing shows that two requests come from one client.
    anonymous = server.connect(STATELESS_REVISION)
    assert [run_steps(anonymous, COUNT) for _ in range(2)] == [[1], [1]]
    wait_until(lambda: count_instances(server.process.pid) == 2)
    server.fetch("DELETE", headers={"Mcp-Session-Id": first.transport.headers["Mcp-Session-Id"]})
    wait_until(lambda: count_instances(server.process.pid) == 1)


def test_stateless_client_with_a_token_keeps_its_instance(home):
    install_server(home)
    client = serve_http(home, auth=True).connect(STATELESS_REVISION)
    assert [run_steps(client, COUNT) for _ in range(2)] == [[1], [2]]


def test_idle_server_stops_unless_it_may_have_state(home):
    install_server(home, 'idle-timeout = "200ms"')
    client = home.serve_stdio()
    assert run_steps(client, COUNT, tool="query") == [1]
    wait_for_instance_count(client, 0)
    assert run_steps(client, COUNT) == [1]
    time.sleep(1)
    assert run_steps(client, COUNT) == [2]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (make_step("panic", text="the cause"), "the cause"),
        (make_step("exit"), "exited with status 1"),
        (make_step("allocate", bytes=300 << 20), "memory limit of 256"),
        (make_step("recurse", depth=1 << 40), "call stack overflowed"),
        (make_step("print", text='{"a":' * 10_000, count=800), "size of a result"),
    ],
    ids=["panic", "exit", "memory", "stack", "line"],
)
def test_crash_fails_the_running_calls_and_the_next_restarts(home, step, expected):
    install_server(home)
    client = home.serve_stdio()
    other_id = start_sleeping_call(client)
    assert expected in call_steps(client, COUNT, step).error
    assert expected in client.finish_call(other_id).error
    assert run_steps(client, COUNT) == [1]


def test_response_directly_before_an_exit_is_delivered(home):
    install_server(home)
    client = home.serve_stdio()
    assert [run_steps(client, COUNT, RESPOND, make_step("exit")) for _ in range(5)] == [[1]] * 5


@pytest.mark.parametrize(
    ("steps", "next_count"),
    [
        ([SLEEP], 2),
        ([make_step("spin")], 1),
        ([make_step("block", ms=60_000)], 1),
        ([make_step("ignore_requests"), SLEEP], 1),
    ],
    ids=["responsive", "spinning", "blocked", "silent"],
)
def test_timeout_stops_only_a_server_that_no_longer_responds(home, steps, next_count):
    install_server(home)
    home.run_command("list")
    install_server(home, 'timeout = "1s"')
    client = home.serve_stdio()
    assert "timed out after 1s" in call_steps(client, COUNT, *steps).error
    assert run_steps(client, COUNT) == [next_count]


def test_cancelled_call_cannot_keep_computing(home):
    install_server(home, 'timeout = "1h"')
    client = home.serve_stdio()
    log = make_step("notify", method="message", params={"level": "info", "data": "spinning"})
    call_id = start_steps(client, COUNT, log, make_step("spin"))
    client.wait_until(lambda: client.get_notifications("message"))
    client.cancel(call_id)
    wait_for_instance_count(client, 0)
    assert run_steps(client, COUNT) == [1]


def test_computing_between_calls_is_limited(home):
    install_server(home)
    home.run_command("list")
    install_server(home, 'timeout = "1s"')
    client = home.serve_stdio()
    run_steps(client, COUNT, RESPOND, make_step("spin"))
    wait_until(lambda: "between calls" in client.log)
    assert run_steps(client, COUNT) == [1]


def test_limits_on_results_and_log_messages(home):
    install_server(home, 'result-size = "2KB"\nlog-size = "2KB"')
    client = home.serve_stdio()
    log = make_step("notify", method="message", params={"level": "info", "data": "x" * 500})
    run_steps(client, COUNT, *[log] * 10)
    assert len(client.get_notifications("message")) == 3
    assert "`result-size`" in call_steps(client, make_step("received")).error
    assert run_steps(client, COUNT) == [2]


def test_oversized_request_is_refused(home):
    install_server(home)
    start = make_step("print", text='{"jsonrpc":"2.0","id":"large","method":"elicitation/create","params":{"a":[')
    steps = [start, make_step("print", text="0," * 5000, count=500), make_step("print", text="0]}}\n")]
    client = home.serve_stdio()
    run_steps(client, *steps)
    [received] = run_steps(client, make_step("received"))
    assert "at most 4 MiB" in next(message for message in received if message.get("id") == "large")["error"]["message"]


def test_stray_output_never_reaches_the_client(home):
    install_server(home)
    forged = ['{"jsonrpc":"2.0","id":999,"result":{"stray":1}}\n', '{"jsonrpc":"2.0","method":"stray"}\n']
    steps = [make_step("print", text=text) for text in [*forged, "stray line\n", "stray prefix"]]
    steps.append(make_step("eprint", text="on stderr \x1b[2J"))
    client = home.serve_stdio()
    assert run_steps(client, *steps, COUNT) == [1]
    assert "on stderr" in call_steps(client, make_step("exit")).error
    assert "stray" not in json.dumps(client.received_messages) + client.log

    result = home.run_command("call", "srv_run", json.dumps({"steps": steps}))
    assert result.text == "[]\n"
    assert all(text in result.stderr for text in ("stray line", "on stderr"))
    assert "\x1b" not in result.stderr


def test_failed_start_shows_stderr(home):
    install_server(home, start=[make_step("eprint", text="API_KEY is required"), make_step("exit")])
    error = home.run_command("call", "srv_run").error
    assert "failed to start: it exited with status 1" in error
    assert "API_KEY is required" in error


def test_failed_start_logs_no_value_of_a_variable(home):
    start = [make_step("eprint", text="cannot log in with fake-password"), make_step("exit")]
    install_server(home, 'env.PASSWORD = "fake-password"', start=start)
    client = home.serve_stdio()
    wait_until(lambda: "cannot log in with $PASSWORD" in client.log)
    assert "fake-password" not in client.log


def test_failed_start_logs_no_password_of_a_url(home):
    install_server(home, start=[make_step("eprint", text="bad postgres://ada:fake-password@db/x"), make_step("exit")])
    assert "bad postgres://ada:***@db/x" in home.run_command("call", "srv_run").error


def test_unapproved_build_gets_no_arguments(home):
    start = [make_step("eprint", text="it has its arguments"), make_step("exit")]
    install_server(home, f'net = ["example.com"]\nsha256 = "{"0" * 64}"', start=start)
    assert "srv_run" in home.serve_stdio().list_tools()


def test_server_that_needs_a_granted_host_to_start_is_listed_at_its_first_start(home):
    mock = MockServer(home)
    script = f"""await fetch("http://{mock.host}/");
        for await (const line of (await import("node:readline")).createInterface(process.stdin)) {{
          const {{ id, method, params }} = JSON.parse(line);
          const serverInfo = {{ name: "online", version: "1" }};
          const result = method === "initialize"
            ? {{ protocolVersion: params.protocolVersion, capabilities: {{ tools: {{}} }}, serverInfo }}
            : {{ tools: [{{ name: "query", inputSchema: {{ type: "object" }} }}] }};
          if (id !== undefined) console.log(JSON.stringify({{ jsonrpc: "2.0", id, result }}));
        }}"""
    source = f"npm:{home.make_directory('project', {'online.mjs': script})}/online.mjs"
    assert f"--net {mock.host}" in home.run_command("add", source, "--yes").error
    assert "lists nothing without its grants" in home.run_command("add", source, "--net", mock.host, "--yes").text
    assert not mock.requests
    assert "online_query" in home.serve_stdio().list_tools()


def test_activity_is_audited_and_denials_name_their_remedy(home):
    granted, other = MockServer(home), MockServer(home)
    install_server(home, f'net = ["{granted.host}"]')
    client = home.serve_stdio()
    assert run_steps(client, make_step("http", host=granted.host)) == [200]
    assert f"toolpen grant srv --net {other.host}" in call_steps(client, make_step("http", host=other.host)).error
    run_steps(client, RESPOND, make_step("sleep", ms=50), make_step("http", host=granted.host))
    wait_until(lambda: len(granted.requests) == 2)
    client.close()

    entries = [(entry["tool"], entry.get("hosts", []), entry.get("denials", [])) for entry in read_audit_log(home)]
    assert entries == [
        ("run", [granted.host], []),
        ("run", [], [f"net: {other.host}"]),
        ("(background)", [granted.host], []),
    ]
    assert other.requests == []


@pytest.mark.parametrize("command", [["revoke", "srv"], ["remove", "srv"]], ids=["revoke", "remove"])
def test_no_request_goes_out_after_a_revocation(home, command):
    mock = MockServer(home)
    install_server(home, f'net = ["{mock.host}"]')
    client = home.serve_stdio()
    call_id = start_steps(client, make_step("repeat", steps=[make_step("http", host=mock.host)]))
    wait_until(lambda: mock.requests)
    assert home.run_command(*command).status == 0
    request_count = len(mock.requests)
    assert "was stopped" in client.finish_call(call_id).error
    wait_for_instance_count(client, 0)
    # The mock may record a request that was on its way.
    assert len(mock.requests) <= request_count + 1


def test_changed_arguments_replace_the_instance_after_its_calls(home):
    install_server(home)
    client = home.serve_stdio()
    call_id = start_sleeping_call(client)
    install_server(home, tools=[{"name": "new", "inputSchema": {"type": "object"}}])
    wait_until(lambda: "srv_new" in client.list_tools())
    assert "new" in run_steps(client, make_step("process"))[0]["argv"][1]
    assert not client.has_response(call_id)
    client.cancel(call_id)
    wait_for_instance_count(client, 1)


def print_large_json(prefix, suffix):
    """Returns the steps that print 3 MB of JSON, which take over 300 MB once parsed."""
    items = make_step("print", text="[[[[0]]]]," * 1000, count=300)
    return [make_step("print", text=prefix + "["), items, make_step("print", text=f"0]{suffix}\n")]


def test_json_with_many_values_does_not_fill_the_memory_of_the_host(home):
    install_server(home)
    client = home.serve_stdio()
    run_steps(client, COUNT)
    initial_memory_mib = client.get_peak_memory_mib()
    for fields in ('"method":"ping","id":', '"id":999,"error":', '"method":"notifications/cancelled","params":'):
        run_steps(client, *print_large_json('{"jsonrpc":"2.0",' + fields, "}"))
    last_id = max(
        message.get("id", 0) for message in run_steps(client, make_step("received"))[0] if "method" in message
    )
    # The server answers its next call itself, before the genuine response.
    steps = print_large_json(f'{{"jsonrpc":"2.0","id":{last_id + 1},"result":{{"content":', "}}")
    assert "more than 500000 JSON values" in call_steps(client, *steps).error
    assert client.get_peak_memory_mib() - initial_memory_mib < 100
