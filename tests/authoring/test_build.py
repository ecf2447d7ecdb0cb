"""Tests of `toolpen new` and `toolpen build`, using a copy of the binary outside the checkout."""

import hashlib
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

import harness.home
from harness import REPO_ROOT, TOOLPEN_BINARY, CommandResult, Home, wait_until

# The first build in each language downloads its toolchain.
BUILD_TIMEOUT = 900
pytestmark = pytest.mark.timeout(BUILD_TIMEOUT)

# Per language: docs page, code fence language, main file, and the statement that imports `part{number}`.
LANGUAGES = {
    "rust": ("rust.md", "rust", "src/lib.rs", "mod part{number};"),
    "python": ("python.md", "python", "plugin.py", "import part{number}"),
    "js": ("javascript.md", "js", "plugin.js", 'import "./part{number}.js";'),
    "c": ("c.md", "c", "plugin.c", ""),
}


@pytest.fixture(scope="module")
def installed_toolpen_binary(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return Path(shutil.copy(TOOLPEN_BINARY, tmp_path_factory.mktemp("bin")))


@pytest.fixture(autouse=True)
def use_installed_binary(home: Home, installed_toolpen_binary: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(harness.home, "TOOLPEN_BINARY", installed_toolpen_binary)
    # The SDK's dependencies are already compiled in this directory.
    home.env["CARGO_BUILD_BUILD_DIR"] = str(REPO_ROOT / "target/guests")


def create_plugin_project(home: Home, language: str, name: str = "hello") -> Path:
    assert "toolpen build" in home.run_command("new", name, "--lang", language).text
    return home.user_directory / name


def build_plugin_project(home: Home, project: Path) -> CommandResult:
    return home.run_command("build", cwd=project, timeout=BUILD_TIMEOUT)


def call_greet_tool(home: Home, plugin: str = "hello") -> str:
    return home.run_command("call", f"{plugin}_greet", '{"name": "Ada"}').text.strip()


def replace_in_file(source: Path, old: str, replacement: str) -> None:
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, replacement))


def compute_plugin_digest(home: Home) -> str:
    return hashlib.sha256((home.plugin_directory / "hello.wasm").read_bytes()).hexdigest()


def get_approved_digest(home: Home) -> str:
    return tomllib.loads(home.settings_path.read_text())["plugins"]["hello"]["sha256"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_new_and_build_produce_callable_tool(home: Home, language: str) -> None:
    project = create_plugin_project(home, language, "my café/1st Try")
    assert "1st-try.wasm" in home.run_command("build", project, timeout=BUILD_TIMEOUT).text
    assert call_greet_tool(home, "1st-try") == "Hello, Ada!"
    assert [path.name for path in home.plugin_directory.iterdir()] == ["1st-try.wasm"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_documented_code_builds_and_runs(home: Home, language: str) -> None:
    docs_page, fence_language, main_file, include_statement = LANGUAGES[language]
    project = create_plugin_project(home, language)
    main_path = project / main_file
    blocks = re.findall(
        rf"^```{fence_language}\n(.*?)^```", (REPO_ROOT / "docs" / docs_page).read_text(), re.MULTILINE | re.DOTALL
    )
    for number, block in enumerate(blocks):
        # Uses a BOM and CRLF, as a Windows editor would.
        main_path.with_stem(f"part{number}").write_text(block, encoding="utf-8-sig", newline="\r\n")
    main_path.write_text("\n".join(include_statement.format(number=number) for number in range(len(blocks))))

    build_result = build_plugin_project(home, project)
    assert build_result.text
    assert "warning" not in build_result.stderr
    if language == "js":
        assert subprocess.run(["tsc", "--project", project], capture_output=True, text=True).stdout == ""

    client = home.serve_stdio(elicit=lambda _: {"action": "accept", "content": {"sure": True}})
    assert client.call_tool("hello_greet", name="Ada").text == "Hello, Ada!"
    assert client.call_tool("hello_split_bill", total="9", people=2).structured == {"each": 4.5}
    if language != "c":
        assert "hello_download" in client.list_tools()
        client.call_tool("hello_save", title="plan", text="Rest.")
        assert client.read_resource("notes://plan")[0]["text"] == "Rest."
        assert client.call_tool("hello_delete", title="plan").text == "Deleted."


@pytest.mark.parametrize(
    ("language", "invalid_code", "message"),
    [
        ("rust", "const A: u8 = missing;", r"(?s)cannot find value `missing`.*src/lib\.rs:1"),
        ("python", "def (", r'(?s)hello/plugin\.py", line 1.*SyntaxError'),
        ("js", 'import "missing";', r"(?s)missing.*plugin\.js:1"),
        ("js", 'import { readFileSync } from "node:fs"; readFileSync("a");', "Node's fs module.*use `files`"),
        ("c", "int a = missing;", r"plugin\.c:1.*undeclared identifier 'missing'"),
    ],
)
def test_compile_error_is_reported_and_previous_build_is_kept(
    home: Home, language: str, invalid_code: str, message: str
) -> None:
    project = create_plugin_project(home, language)
    before = home.add_plugin("hello-rust", "hello").read_bytes()
    main_path = project / LANGUAGES[language][2]
    main_path.write_text(f"{invalid_code}\n{main_path.read_text()}")
    assert re.search(message, re.sub(r"\x1b\[[\d;]*m", "", build_plugin_project(home, project).error))
    assert (home.plugin_directory / "hello.wasm").read_bytes() == before


def test_unsupported_python_packages_are_reported(home: Home) -> None:
    project = create_plugin_project(home, "python")
    replace_in_file(project / "pyproject.toml", "dependencies = []", 'dependencies = ["rpds-py"]')
    (project / "requirements.txt").write_text("urllib3\n")
    replace_in_file(project / "plugin.py", "from toolpen", "import rpds\nfrom toolpen")
    error = build_plugin_project(home, project).error
    assert "rpds.rpds is native code, which a plugin cannot load. Use a pure-Python package" in error
    assert re.search("urllib3 opens sockets.*toolpen.http.fetch", error)


@pytest.mark.parametrize(
    ("language", "command"),
    [
        ("rust", "sh.rustup.rs"),
        ("python", "apt install python3-pip"),
        ("js", "brew install node"),
        ("c", "apt install python3-pip"),
    ],
)
def test_missing_toolchain_error_gives_install_command(cold_cache_home: Home, language: str, command: str) -> None:
    cold_cache_home.env["PATH"] = ""
    assert command in build_plugin_project(cold_cache_home, create_plugin_project(cold_cache_home, language)).error


def shadow_with_failing_program(home: Home, name: str) -> None:
    directory = home.make_directory("bin", {name: "#!/bin/sh\nexit 1\n"})
    (directory / name).chmod(0o755)
    home.env["PATH"] = f"{directory}:{home.env['PATH']}"


def test_failed_node_version_check_names_required_version(home: Home) -> None:
    shadow_with_failing_program(home, "node")
    assert "install Node.js 26 or later" in build_plugin_project(home, create_plugin_project(home, "js")).error


def test_c_build_ignores_zig_on_path(home: Home) -> None:
    shadow_with_failing_program(home, "zig")
    assert "hello.wasm" in build_plugin_project(home, create_plugin_project(home, "c")).text


def test_new_and_build_reject_invalid_targets(home: Home) -> None:
    existing_directory = home.make_directory("taken", {"plugin.txt": "mine"})
    assert "exists already" in home.run_command("new", "taken", "--lang", "c").error
    assert "reserved" in home.run_command("new", "toolpen", "--lang", "c").error
    assert "toolpen new" in home.run_command("build", existing_directory).error
    assert "toolpen new" in home.run_command("build", "absent").error
    assert [path.name for path in home.user_directory.rglob("*")] == ["taken", "plugin.txt"]


def test_rebuild_renews_approval_for_same_project(home: Home) -> None:
    project = create_plugin_project(home, "c")
    assert build_plugin_project(home, project).text
    assert not home.settings_path.exists()
    home.write_settings("# My settings\n")
    assert home.run_command("grant", "hello", "--files", "read", "--yes").text
    first_digest = get_approved_digest(home)

    replace_in_file(project / "plugin.c", "Hello", "Hi")
    assert build_plugin_project(home, project).text
    assert first_digest != get_approved_digest(home) == compute_plugin_digest(home)
    assert home.settings_path.read_text().startswith("# My settings\n")

    # Another project with the same name never gets the approval, even after repeated builds.
    renewed_digest, same_name_project = get_approved_digest(home), create_plugin_project(home, "c", "downloads/hello")
    for word in ("Hey", "Ho"):
        (same_name_project / "plugin.c").write_text((project / "plugin.c").read_text().replace("Hi", word))
        assert "toolpen grant hello" in build_plugin_project(home, same_name_project).text
        assert renewed_digest == get_approved_digest(home) != compute_plugin_digest(home)


def test_build_does_not_inherit_approval_of_copied_plugin(home: Home) -> None:
    project = create_plugin_project(home, "c")
    assert build_plugin_project(home, project).text
    home.add_plugin("hello-rust", "hello")
    assert home.run_command("grant", "hello", "--files", "read", "--yes").text
    copied_plugin_digest = get_approved_digest(home)
    assert "toolpen grant hello" in build_plugin_project(home, project).text
    assert copied_plugin_digest == get_approved_digest(home) != compute_plugin_digest(home)


def test_watch_reloads_plugin_on_each_save(home: Home, installed_toolpen_binary: Path) -> None:
    source = create_plugin_project(home, "c") / "plugin.c"
    client = home.serve_stdio()
    log = home.scratch_directory / "watch.log"
    with log.open("w") as output:
        command = [installed_toolpen_binary, "build", source.parent, "--watch"]
        watcher = home.enter_context(subprocess.Popen(command, env=home.env, stdout=output, stderr=output))
    home.callback(watcher.kill)

    def greeting_equals(expected: str) -> bool:
        return "hello_greet" in client.list_tools() and client.call_tool("hello_greet", name="Ada").text == expected

    wait_until(lambda: greeting_equals("Hello, Ada!"), BUILD_TIMEOUT)
    replace_in_file(source, "toolpen_text", "misspelt")
    wait_until(lambda: "misspelt" in log.read_text())
    assert greeting_equals("Hello, Ada!")

    # Saves as editors do: writes a temporary file, then renames it.
    temporary_file = source.with_name(".plugin.c.swp")
    temporary_file.write_text(source.read_text().replace('misspelt("Hello', 'toolpen_text("Hi'))
    temporary_file.replace(source)
    wait_until(lambda: greeting_equals("Hi, Ada!"))
