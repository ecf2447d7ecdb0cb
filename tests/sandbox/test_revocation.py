"""Once `revoke` or `remove` returns, no call starts with the old permissions."""

import pytest

from harness import HANDSHAKE_AND_STATELESS, build_hostile_plugin, make_guest_step

COMMANDS = [["revoke", "p"], ["revoke", "p", "--files", "write"], ["remove", "p"]]
parametrize_command = pytest.mark.parametrize("command", COMMANDS, ids=" ".join)


@pytest.fixture
def write_target_path(home):
    """Returns a path that plugin `p` asks for permission to write."""
    home.add_plugin(build_hostile_plugin(asks=[{"right": "write"}]), "p")
    home.write_settings('folders = ["~/notes"]\n[plugins.p]\ncalls = 1')
    return home.make_directory("notes") / "new.txt"


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
@pytest.mark.parametrize("choice", ["this connection", "always"])
def test_revoke_ends_consent(home, write_target_path, revision, choice):
    choices = [choice, "no"]
    client = home.serve_stdio(
        revision=revision, elicit=lambda _: {"action": "accept", "content": {"allow": choices.pop(0)}}
    )
    assert not client.call_tool("p_write", path=str(write_target_path), text="first").failed
    assert home.run_command("revoke", "p").status == 0
    assert client.call_tool("p_write", path=str(write_target_path), text="second").failed
    assert write_target_path.read_text() == "first"


def test_revoke_that_removes_the_last_setting_applies_at_once(home, write_target_path):
    home.write_settings('plugins.p.files = "write"')
    client = home.serve_stdio("--folder", write_target_path.parent)
    assert not client.call_tool("p_write", path=str(write_target_path), text="first").failed
    assert home.run_command("revoke", "p").status == 0
    assert client.call_tool("p_write", path=str(write_target_path), text="second").failed


@parametrize_command
def test_call_that_waits_for_an_answer_loses_the_permission(home, write_target_path, command):
    assert home.run_command("grant", "p", "--yes").status == 0
    statuses = []

    def revoke_grant_then_accept(_):
        statuses.append(home.run_command(*command).status)
        return {"action": "accept", "content": {}}

    steps = [
        make_guest_step("ask_form", text="Go on?"),
        make_guest_step("write", path=str(write_target_path), text="x"),
    ]
    assert home.serve_stdio(elicit=revoke_grant_then_accept).call_tool("p_steps", steps=steps).failed
    assert (statuses, write_target_path.exists()) == ([0], False)


@parametrize_command
def test_queued_call_loses_the_permission(home, write_target_path, command):
    assert home.run_command("grant", "p", "--yes").status == 0
    client = home.serve_stdio()
    steps = [make_guest_step("progress", done=1), make_guest_step("sleep", ms=600_000)]
    params = {"name": "p_steps", "arguments": {"steps": steps}, "_meta": {"progressToken": 1}}
    running = client.send_request("tools/call", params)
    client.wait_until(lambda: client.get_notifications("progress"))
    queued = client.start_call("p_write", path=str(write_target_path), text="x")
    client.request("ping")

    assert home.run_command(*command).status == 0
    client.cancel(running)
    assert client.finish_call(queued).failed
    assert not write_target_path.exists()
