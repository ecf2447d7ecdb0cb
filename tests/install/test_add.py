"""Tests of `toolpen add`, `update` and `remove` with file and URL sources."""

import hashlib
import itertools
import json
import ssl

import pytest
import trustme

from harness import MockResponse, MockServer, build_hostile_plugin, compile_wat, wait_until
from harness.terminal import run_in_pseudoterminal
from install.publishing import (
    CosignSigner,
    block_external_requests,
    build_plugin_v1,
    build_plugin_v2,
    call_notes_tool,
    inspect_notes_plugin,
    publish_plugin_file,
    run_failing_command,
    snapshot_home,
)

SET_ARGUMENTS = '{"key": "k", "text": "kept"}'
GET_ARGUMENTS = '{"key": "k"}'


@pytest.fixture(autouse=True)
def block_network(home):
    block_external_requests(home)


def compute_sha256(component):
    return hashlib.sha256(component).hexdigest()


def start_https_server(home, handler):
    certificate_authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate_authority.issue_cert("127.0.0.1").configure_cert(context)
    certificate_authority.cert_pem.write_to_path(home.scratch_directory / "ca.pem")
    home.env["SSL_CERT_FILE"] = str(home.scratch_directory / "ca.pem")
    return MockServer(home, handler, context)


def test_add_without_terminal_or_yes_grants_nothing(home):
    file = publish_plugin_file(home, build_plugin_v1())
    assert "To read your notes." in home.run_command("add", "published/a/notes.wasm").text
    plugin = inspect_notes_plugin(home)
    assert (plugin["grants"], plugin["source"], plugin["sha256"]) == ([], str(file), compute_sha256(build_plugin_v1()))
    assert call_notes_tool(home, "version") == "1.0"


def test_add_with_yes_grants_requested_permissions_and_is_idempotent(home):
    command = ["add", publish_plugin_file(home, build_plugin_v1(), "My Notés.WASM"), "--name", "notes", "--yes"]
    assert home.run_command(*command).text
    assert inspect_notes_plugin(home)["grants"] == [{"files": "read"}]
    before = snapshot_home(home)
    assert home.run_command(*command).text
    assert snapshot_home(home) == before


@pytest.mark.parametrize(("answer", "grants"), [("y", [{"files": "read"}]), ("", [])])
def test_add_on_terminal_shows_progress_and_prompts(cold_cache_home, answer, grants):
    home = cold_cache_home
    output = run_in_pseudoterminal(home, "add", publish_plugin_file(home, build_plugin_v1()), input=f"{answer}\n").text
    assert "Compiling" in output and "Allow this? [y/N]" in output
    assert inspect_notes_plugin(home)["grants"] == grants


def test_running_server_applies_add_update_and_remove(home):
    client = home.serve_stdio()
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1())).stderr == ""
    assert client.call_tool("notes_set", key="k", text="kept").text == "done"
    publish_plugin_file(home, build_plugin_v2())
    assert home.run_command("update", "--yes").text
    wait_until(lambda: client.call_tool("notes_version").text == "2.0")
    assert client.call_tool("notes_get", key="k").text == "kept"
    assert home.run_command("remove", "notes").text
    wait_until(lambda: not client.list_tools())
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1(), "b/notes.wasm")).text
    assert client.call_tool("notes_get", key="k").text == "nothing"


@pytest.mark.parametrize(
    "invalid_contents", [b"", b"<html>", compile_wat("(module)"), "half"], ids=["empty", "page", "module", "half"]
)
def test_invalid_plugin_file_leaves_home_unchanged(home, invalid_contents):
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1()), "--yes").text
    file = publish_plugin_file(home, build_plugin_v1()[:50_000] if invalid_contents == "half" else invalid_contents)
    assert "was not installed" in run_failing_command(home, "add", file, "--yes")
    assert "was not installed" in run_failing_command(home, "update", "notes", "--yes")
    assert "was not installed" in run_failing_command(home, "add", file, "--name", "other")


def test_invalid_settings_fail_add_update_and_remove(home):
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1())).text
    home.write_settings("folders = [")
    file = publish_plugin_file(home, build_plugin_v2())
    for command in [("add", file), ("update", "--yes"), ("remove", "notes")]:
        assert "line 1" in run_failing_command(home, *command)


def test_sha256_option_pins_plugin(home):
    file = publish_plugin_file(home, build_plugin_v1())
    assert compute_sha256(build_plugin_v1()) in run_failing_command(
        home, "add", file, "--sha256", compute_sha256(build_plugin_v2())
    )
    assert home.run_command("add", file, "--sha256", compute_sha256(build_plugin_v1()).upper()).text
    publish_plugin_file(home, build_plugin_v2())
    assert "pinned" in home.run_command("update", "--yes").text
    assert call_notes_tool(home, "version") == "1.0"


def test_update_prompts_and_keeps_grants_without_adding_any(home):
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1()), "--yes").text
    assert "up to date" in home.run_command("update").text
    publish_plugin_file(home, build_plugin_v2())
    assert "Adds.\\nAnd tells." in run_failing_command(home, "update", "notes")
    assert "was not updated" in run_in_pseudoterminal(home, "update", input="n\n").text
    assert call_notes_tool(home, "version") == "1.0"
    assert "toolpen grant notes" in run_in_pseudoterminal(home, "update", input="y\n").text
    plugin = inspect_notes_plugin(home)
    assert (plugin["version"], plugin["approved"], plugin["grants"]) == ("2.0", True, [{"files": "read"}])


def test_update_does_not_restore_invalidated_approval(home):
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1()), "--yes").text
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v2())).text
    assert not inspect_notes_plugin(home)["approved"]
    publish_plugin_file(home, build_hostile_plugin(version="3.0"))
    assert home.run_command("update", "--yes").text
    assert not inspect_notes_plugin(home)["approved"]


def test_failed_update_does_not_block_other_updates(home):
    deleted_file = publish_plugin_file(home, build_plugin_v1(), "gone.wasm")
    for file in (deleted_file, publish_plugin_file(home, build_plugin_v1())):
        assert home.run_command("add", file).text
    home.add_plugin("demo")
    deleted_file.unlink()
    publish_plugin_file(home, build_plugin_v2())
    assert "not updated: gone\n" in home.run_command("update", "--yes").error
    assert call_notes_tool(home, "version") == "2.0"


def test_manually_copied_plugin_is_not_overwritten(home):
    file = publish_plugin_file(home, build_plugin_v1())
    assert home.run_command("add", file).text
    home.add_plugin("demo", "notes")
    assert "has no source" in run_failing_command(home, "update", "notes", "--yes")
    assert "already a plugin notes" in run_failing_command(home, "add", file)


def test_archived_state_is_restored_only_for_same_source(home):
    original_source, other_source = (
        publish_plugin_file(home, build_plugin_v1()),
        publish_plugin_file(home, build_plugin_v1(), "b/notes.wasm"),
    )
    assert home.run_command("add", original_source, "--yes").text
    call_notes_tool(home, "set", SET_ARGUMENTS)
    assert "already a plugin notes" in run_failing_command(home, "add", other_source)
    assert "is archived" in home.run_command("remove", "notes").text
    assert home.run_command("add", other_source).text
    assert (call_notes_tool(home, "get", GET_ARGUMENTS), inspect_notes_plugin(home)["grants"]) == ("nothing", [])
    assert home.run_command("remove", "notes").text
    assert home.run_command("add", original_source).text
    assert (call_notes_tool(home, "get", GET_ARGUMENTS), inspect_notes_plugin(home)["grants"]) == ("kept", [])


@pytest.mark.parametrize("was_added", [True, False])
def test_new_source_inherits_nothing_from_manually_deleted_plugin(home, was_added):
    plugin_with_secret = build_hostile_plugin(asks=[{"right": "variable", "name": "TOKEN", "secret": True}])
    if was_added:
        assert home.run_command("add", publish_plugin_file(home, plugin_with_secret)).text
    else:
        home.add_plugin(plugin_with_secret, "notes")
    assert home.run_command("grant", "notes", "--yes", input="hunter2\n").text
    call_notes_tool(home, "set", SET_ARGUMENTS)
    (home.plugin_directory / "notes.wasm").unlink()
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1(), "b/notes.wasm"), "--yes").text
    assert (call_notes_tool(home, "get", GET_ARGUMENTS), inspect_notes_plugin(home)["grants"]) == (
        "nothing",
        [{"files": "read"}],
    )
    assert not (home.path / "secrets/notes").exists()


def test_remove_preserves_other_settings_and_archived_state(home):
    home.write_settings('# Mine\n[plugins.notes]\ntimeout = "5s"\nfiles = "read"\n')
    for _ in range(2):
        home.add_plugin(build_plugin_v1(), "Notes")
        call_notes_tool(home, "set", SET_ARGUMENTS)
        assert home.run_command("remove", "notes.wasm").text
    assert home.settings_path.read_text() == '# Mine\n[plugins.notes]\ntimeout = "5s"\n'
    assert len(list(home.path.glob("state/.removed/*/store.sqlite"))) == 2
    assert not list(home.plugin_directory.iterdir())


def test_origin_record_with_newer_format_is_rejected(home):
    assert home.run_command("add", publish_plugin_file(home, build_plugin_v1())).text
    origin_record = home.path / "state/.origins/notes.json"
    origin_record.write_text(json.dumps({**json.loads(origin_record.read_text()), "format": 2}))
    assert "upgrade toolpen" in run_failing_command(home, "update")
    assert call_notes_tool(home, "version") == "1.0"


def test_https_download_follows_redirect(home):
    redirect = MockResponse(status=302, headers={"Location": "/blob"})
    https_server = start_https_server(
        home, lambda request: MockResponse(build_plugin_v1()) if request.target == "/blob" else redirect
    )
    assert home.run_command("add", f"{https_server.url}/v1/notes.wasm?raw=1").text
    assert inspect_notes_plugin(home)["source"] == f"{https_server.url}/v1/notes.wasm?raw=1"
    del home.env["SSL_CERT_FILE"]
    assert "certificate" in run_failing_command(home, "update")


def test_https_redirect_to_http_is_rejected(home):
    http_server = MockServer(home, lambda _: MockResponse(build_plugin_v1()))
    https_server = start_https_server(
        home, lambda _: MockResponse(status=302, headers={"Location": f"{http_server.url}/notes.wasm"})
    )
    assert "not https://" in run_failing_command(home, "add", f"{https_server.url}/notes.wasm")
    assert http_server.connection_count == 0


@pytest.mark.parametrize(
    ("response", "error"),
    [
        (MockResponse(status=404), "404 Not Found"),
        (MockResponse(b"\0asm", headers={"Content-Length": "1000"}), "incomplete or corrupt"),
        (MockResponse(b"\0asm", headers={"Content-Length": str(1 << 40)}), "plugin-size"),
        (MockResponse(itertools.repeat(b"x" * 65536)), "plugin-size"),
        (MockResponse(status=302, headers={"Location": "/again"}), "too many redirects"),
    ],
)
def test_failed_download_leaves_home_unchanged(home, response, error):
    home.write_settings('limits.plugin-size = "2MiB"')
    assert error in run_failing_command(home, "add", f"{MockServer(home, lambda _: response).url}/notes.wasm", "--yes")


@pytest.mark.parametrize("uses_http", [False, True])
def test_detached_signature_is_verified_on_add_and_update(home, uses_http):
    file, signer, other_signer = (
        publish_plugin_file(home, build_plugin_v1()),
        CosignSigner(home, "publisher"),
        CosignSigner(home, "stranger"),
    )

    def serve_file(request):
        requested_file = file.parent / request.target[1:]
        return MockResponse(requested_file.read_bytes()) if requested_file.exists() else MockResponse(status=404)

    source = f"{MockServer(home, serve_file).url}/notes.wasm" if uses_http else file
    assert "notes.wasm.sigstore.json" in run_failing_command(home, "add", source, "--key", signer.public_key_path)
    signer.sign_file(file)
    assert "no valid signature" in run_failing_command(home, "add", source, "--key", other_signer.public_key_path)
    assert "signature is valid" in home.run_command("add", source, "--key", signer.public_key_path).text
    signer.public_key_path.unlink()
    publish_plugin_file(home, build_plugin_v2())
    assert "no valid signature" in run_failing_command(home, "update", "--yes")
    assert "no valid signature" in run_failing_command(home, "add", source)
    signer.sign_file(file)
    assert "Updated" in home.run_command("update", "--yes").text


def test_an_option_overrides_the_request_for_the_same_setting(home):
    file = publish_plugin_file(home, build_plugin_v2())
    assert "--yes" in run_failing_command(home, "add", file, "--files", "write")
    assert home.run_command("add", file, "--files", "write", "--yes").text
    assert inspect_notes_plugin(home)["grants"] == [{"files": "write"}, {"host": "example.com"}]
