"""Each installation method produces a binary that passes the README's quick start outside the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness import HANDSHAKE_REVISION, REPO_ROOT, TOOLPEN_BINARY, Client, get_plugin_path
from harness.terminal import run_in_pseudoterminal

pytestmark = pytest.mark.timeout(1200)


def run_program(*command, cwd=REPO_ROOT, env=None):
    process = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def run_make(home, *goals):
    """Runs make with the binary and plugins that the other tests use."""
    return run_program(
        "make",
        "--old-file=first-party",
        "--old-file=runtimes",
        f"BINARY={TOOLPEN_BINARY}",
        f"STAGE={home.scratch_directory / 'stage'}",
        *goals,
    )


def run_cargo_install(home, *source, variant):
    """Runs `cargo install`, reusing the dependencies compiled for the checkout.

    Each `variant` gets a distinct profile, so that cargo does not confuse this copy of the crate with the checkout's or
    another test's.
    """
    options = [
        "--debug",
        "--locked",
        "--root",
        home.user_directory / "cargo",
        "--target-dir",
        home.scratch_directory / "target",
    ]
    profile = f"profile.dev.package.toolpen.codegen-units={16 + variant}"
    env = {**os.environ, "CARGO_BUILD_BUILD_DIR": str(REPO_ROOT / "target"), "CARGO_INCREMENTAL": "0"}
    run_program("cargo", "install", *options, "--config", profile, *source, cwd=home.user_directory, env=env)
    return home.user_directory / "cargo"


def verify_quick_start(home, prefix, plugin):
    """Runs the README's quick start with an empty home and only toolpen on PATH. `plugin` replaces `files`."""
    notes = home.make_directory("notes", {"a.txt": "hello"})
    home.env = {"HOME": str(home.user_directory), "PATH": str(prefix / "bin")}
    commands = re.search(r"```sh\n(.*?)```", (REPO_ROOT / "README.md").read_text(), re.DOTALL)[1].splitlines()
    for program, *arguments in (shlex.split(command, comments=True) for command in commands):
        if program == "toolpen":
            arguments = [plugin if argument == "files" else argument for argument in arguments]
            assert run_in_pseudoterminal(home, *arguments, input="y\n", program=program).text
    [config_path] = home.user_directory.rglob("claude_desktop_config.json")
    entry = json.loads(config_path.read_text())["mcpServers"]["toolpen"]
    assert entry["command"] == str(prefix / "bin/toolpen")
    client = Client(home.spawn_process(entry["command"], *entry["args"]), HANDSHAKE_REVISION)
    home.callback(client.close)
    assert client.call_tool("files_read_text_file", path=str(notes / "a.txt")).text == "hello"
    for language in ["rust", "python", "js", "c"]:
        run_program("toolpen", "new", language, "--lang", language, cwd=home.user_directory, env=home.env)
        assert any((home.user_directory / language).iterdir())


def list_files(directory):
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {path for path in paths if not {"__pycache__", "node_modules"} & set(path.parts)}


def test_install_from_crate(home):
    run_program(
        "cargo",
        "package",
        "-p",
        "toolpen",
        "--no-verify",
        "--allow-dirty",
        "--locked",
        "--target-dir",
        home.scratch_directory,
    )
    [crate] = home.scratch_directory.glob("package/*.crate")
    # `-m` resets the mtimes; with the archived ones, cargo would treat the previous run's build as fresh.
    run_program("tar", "-xmf", crate, cwd=home.user_directory)
    source = home.user_directory / crate.stem
    for embedded_directory in ["runtimes", "sdk", "wit"]:
        assert list_files(source / embedded_directory) == list_files(REPO_ROOT / embedded_directory)
    verify_quick_start(home, run_cargo_install(home, "--path", source, variant=1), get_plugin_path("files"))


def test_install_from_git(home):
    # The URL is constant, because cargo keeps a separate build for each URL.
    source = REPO_ROOT / "target/git-source"
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(REPO_ROOT, source, symlinks=True, ignore=shutil.ignore_patterns("target", "node_modules", ".git"))
    git_config = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in [["init"], ["add", "."], ["commit", "-m", "Copy the working tree"]]:
        run_program("git", *git_config, *command, cwd=source)
    verify_quick_start(
        home, run_cargo_install(home, "--git", source.as_uri(), "toolpen", variant=2), get_plugin_path("files")
    )


def test_make_install_and_uninstall(home):
    prefix = home.user_directory / "my programs"
    run_make(home, "install", f"PREFIX={prefix}")
    verify_quick_start(home, prefix, "files")
    # Reinstalls over the binary of the running server.
    run_make(home, "install", f"PREFIX={prefix}")
    assert list_files(prefix / "share/toolpen/runtimes") == list_files(REPO_ROOT / "target/share/toolpen/runtimes")
    server_directory = home.make_directory("server", {"exit.mjs": "throw new Error(`Node ${process.versions.node}`);"})
    added = subprocess.run(
        [prefix / "bin/toolpen", "add", f"npm:{server_directory}/exit.mjs"],
        env=home.env,
        capture_output=True,
        text=True,
    )
    assert "Error: Node 26." in added.stderr
    completions = prefix / "share/bash-completion/completions/toolpen"
    script = '. "$0"; COMP_WORDS=(toolpen conn); COMP_CWORD=1; _toolpen toolpen conn toolpen; echo $COMPREPLY'
    assert run_program("bash", "-c", script, completions) == "connect\n"
    assert "sha256" in (prefix / "share/man/man1/toolpen-add.1").read_text()
    run_make(home, "uninstall", f"PREFIX={prefix}")
    assert list_files(prefix) == set()


def test_dist_archive_works_from_extraction_directory(home):
    run_make(home, "dist", f"DIST={home.scratch_directory / 'dist'}")
    [archive] = (home.scratch_directory / "dist").iterdir()
    run_program("tar", "-xf", archive, cwd=home.user_directory)
    prefix = home.user_directory / archive.name.removesuffix(".tar.gz")
    assert {file.stem for file in prefix.glob("share/toolpen/plugins/*")} == {"files", "fetch", "memory", "github"}
    verify_quick_start(home, prefix, "files")
