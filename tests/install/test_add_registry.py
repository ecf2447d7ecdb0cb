"""Tests of `toolpen add oci://…` against a local Docker registry, with artifacts from oras and cosign."""

import hashlib
import json
import os

import pytest

from install.publishing import (
    CosignSigner,
    OciRegistry,
    block_external_requests,
    build_plugin_v1,
    build_plugin_v2,
    call_notes_tool,
    inspect_notes_plugin,
    run_failing_command,
    run_program,
)

# The password is "sesame".
HTPASSWD = "reader:$2b$04$PVBp6tpQFNW38EpSaoNYr.bbQDc0b/joijiSnKn/ndx9uwfgzMUxS"


@pytest.fixture
def oci_registry(home):
    block_external_requests(home)
    return OciRegistry(home)


def test_update_follows_tag_and_other_tag_counts_as_same_source(home, oci_registry):
    reference = oci_registry.push("team/notes:stable", build_plugin_v1())
    assert home.run_command("add", reference, "--yes").text
    assert inspect_notes_plugin(home)["source"] == reference
    call_notes_tool(home, "set", '{"key": "k", "text": "kept"}')
    oci_registry.push("team/notes:stable", build_plugin_v2())
    assert "+ tool new" in home.run_command("update", "--yes").text
    assert (call_notes_tool(home, "version"), inspect_notes_plugin(home)["approved"]) == ("2.0", True)
    assert "- tool new" in home.run_command("add", oci_registry.push("team/notes:1", build_plugin_v1()), "--yes").text
    assert call_notes_tool(home, "get", '{"key": "k"}') == "kept"
    assert "already a plugin" in run_failing_command(
        home, "add", oci_registry.push("others/notes:1", build_plugin_v1())
    )


def test_digest_reference_is_not_updated(home, oci_registry):
    oci_registry.push("notes:1", build_plugin_v1())
    digest = run_program(home, "oras", "resolve", "--plain-http", f"{oci_registry.host}/notes:1").strip()
    assert home.run_command("add", f"oci://{oci_registry.host}/notes@{digest}").text
    oci_registry.push("notes:1", build_plugin_v2())
    assert "up to date" in home.run_command("update", "--yes").text


def test_missing_non_wasm_oversized_or_corrupt_artifact_is_rejected(home, oci_registry):
    reference = oci_registry.push("notes:1", build_plugin_v1())
    assert "no such artifact" in run_failing_command(home, "add", f"oci://{oci_registry.host}/notes:2")
    image = oci_registry.push("image:1", b"layer", "application/vnd.oci.image.layer.v1.tar")
    assert "not a Wasm artifact" in run_failing_command(home, "add", image)
    [blob] = oci_registry.directory.glob(
        f"docker/registry/v2/blobs/sha256/*/{hashlib.sha256(build_plugin_v1()).hexdigest()}/data"
    )
    blob.write_bytes(build_plugin_v2())
    assert "incomplete or corrupt" in run_failing_command(home, "add", reference)
    home.write_settings('limits.plugin-size = "1KiB"')
    assert "plugin-size" in run_failing_command(home, "add", reference)


def test_private_registry_uses_docker_login_or_credential_helper(home):
    block_external_requests(home)
    registry = OciRegistry(home, HTPASSWD)
    run_program(home, "oras", "login", "--plain-http", "-u", "reader", "-p", "sesame", registry.host)
    assert home.run_command("add", registry.push("notes:1", build_plugin_v1())).text

    config = home.user_directory / ".docker/config.json"
    config.unlink()
    assert f"docker login {registry.host}" in run_failing_command(home, "update")

    credentials = json.dumps({"Username": "reader", "Secret": "sesame"})
    bin_directory = home.make_directory(
        "bin", {"docker-credential-test": f"#!/bin/sh\ncat >/dev/null\necho '{credentials}'\n"}
    )
    (bin_directory / "docker-credential-test").chmod(0o755)
    home.env["PATH"] += f"{os.pathsep}{bin_directory}"
    home.env["DOCKER_CONFIG"] = str(home.make_directory("elsewhere", {"config.json": '{"credsStore": "test"}'}))
    assert "up to date" in home.run_command("update").text


@pytest.mark.parametrize("bundle_format_option", ["--new-bundle-format=true", "--new-bundle-format=false"])
def test_signature_is_verified_on_add_and_update(home, oci_registry, bundle_format_option):
    reference, signer, other_signer = (
        oci_registry.push("notes:1", build_plugin_v1()),
        CosignSigner(home, "ours"),
        CosignSigner(home, "theirs"),
    )
    assert "no valid signature" in run_failing_command(home, "add", reference, "--key", signer.public_key_path)
    signer.sign_artifact(reference, bundle_format_option)
    assert "no valid signature" in run_failing_command(home, "add", reference, "--key", other_signer.public_key_path)
    assert "signature is valid" in home.run_command("add", reference, "--key", signer.public_key_path).text
    oci_registry.push("notes:1", build_plugin_v2())
    assert "no valid signature" in run_failing_command(home, "update", "--yes")
    signer.sign_artifact(reference, bundle_format_option)
    assert "Updated" in home.run_command("update", "--yes").text
    home.env["PATH"] = str(home.user_directory)
    assert "needs cosign" in run_failing_command(home, "update")
