"""Tests of `toolpen connect`."""

import json
import tomllib

import pytest

from harness import HANDSHAKE_REVISION, TOOLPEN_BINARY, Client

CLIENT_CONFIGS = {
    "claude-desktop": (".config/Claude/claude_desktop_config.json", "mcpServers"),
    "claude-code": (".claude.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", "servers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "cline": (".cline/data/settings/cline_mcp_settings.json", "mcpServers"),
    "continue": (".continue/mcpServers/toolpen.json", "mcpServers"),
}
CLIENTS_WITHOUT_LIST_REFRESH = {"claude-desktop", "cursor", "codex", "continue"}


def prepare_client_config_file(home, client_name, text=None):
    if text is not None:
        home.make_directory("", {CLIENT_CONFIGS[client_name][0]: text})
    return home.user_directory / CLIENT_CONFIGS[client_name][0]


def parse_toolpen_config_entry(text, client_name):
    return (tomllib if client_name == "codex" else json).loads(text)[CLIENT_CONFIGS[client_name][1]]["toolpen"]


@pytest.mark.parametrize("client_name", CLIENT_CONFIGS)
def test_written_entry_starts_server_with_directory_and_home(home, client_name):
    directory = home.make_directory('my "nötes"\\', {"a.txt": "hello"})
    home.add_plugin("files")
    assert home.run_command("grant", "files", "--yes").text
    printed_config = home.run_command("connect", client_name, "--folder", directory.name, "--print").text
    assert not prepare_client_config_file(home, client_name).exists()
    result = home.run_command("connect", client_name, "--folder", directory.name)
    written_config = prepare_client_config_file(home, client_name).read_text()
    entry = parse_toolpen_config_entry(written_config, client_name)
    assert entry == parse_toolpen_config_entry(printed_config, client_name)
    assert "already" in home.run_command("connect", client_name, "--folder", f"~/{directory.name}").text
    assert prepare_client_config_file(home, client_name).read_text() == written_config

    home.env = entry["env"]
    server = Client(home.spawn_process(entry["command"], *entry["args"]), HANDSHAKE_REVISION)
    home.callback(server.close)
    assert server.call_tool("files_read_text_file", path=str(directory / "a.txt")).text == "hello"
    assert (
        ("toolpen_call" in server.list_tools())
        == ("allows every tool" in result.stderr)
        == (client_name in CLIENTS_WITHOUT_LIST_REFRESH)
    )


def test_rerun_replaces_command_line_and_preserves_other_fields(home):
    existing_entry = {"command": "old", "args": ["serve", "--folder", "/"], "autoApprove": ["a"]}
    existing_entry["env"] = {"TOKEN": "t", "TOOLPEN_HOME": "/old"}
    file = prepare_client_config_file(home, "cline", json.dumps({"mcpServers": {"toolpen": existing_entry}}))
    del home.env["TOOLPEN_HOME"]
    assert home.run_command("connect", "cline", "--tools", "search", "--plugins", "drop").text
    args = ["serve", "--plugins", str(home.user_directory / "drop"), "--tools", "search"]
    expected = {"command": str(TOOLPEN_BINARY), "args": args, "autoApprove": ["a"], "env": {"TOKEN": "t"}}
    assert parse_toolpen_config_entry(file.read_text(), "cline") == expected


VSCODE_CONFIG = """// Mine
{
\t"servers": {
\t\t/* first */
\t\t"other": { "command": "é", "n": 1.50e3 }, // why
\t},
\t"inputs": [],
}
"""
CODEX_CONFIG = """# Mine
model = 'é'   # why

[mcp_servers.other]
command = "other"

[profiles.a]
x = 1
"""


@pytest.mark.parametrize(
    ("client_name", "text"),
    [("vscode", VSCODE_CONFIG), ("vscode", "// Nothing yet\n"), ("codex", CODEX_CONFIG), ("codex", "# Nothing yet\n")],
    ids=["json", "json-comment", "toml", "toml-comment"],
)
@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "windows"])
def test_existing_lines_and_line_endings_are_preserved(home, client_name, text, bom, newline):
    file = prepare_client_config_file(home, client_name, bom + text.replace("\n", newline))
    lines = file.read_bytes().decode().splitlines(keepends=True)
    assert home.run_command("connect", client_name).text
    after = file.read_bytes().decode()
    remaining_lines = iter(after.splitlines(keepends=True))
    assert after.startswith(lines[0]) and all(line in remaining_lines for line in lines)
    assert after.count("\n") == after.count(newline)
    assert "already" in home.run_command("connect", client_name).text


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { other = { command = "x" } }',
        'mcp_servers.other.command = "x"',
        "[mcp_servers.other]\ncommand='x'",
    ],
)
def test_every_toml_table_syntax_is_supported(home, text):
    file = prepare_client_config_file(home, "codex", text)
    assert home.run_command("connect", "codex").text
    assert tomllib.loads(file.read_text())["mcp_servers"]["other"] == {"command": "x"}
    assert parse_toolpen_config_entry(file.read_text(), "codex")["env"] == {"TOOLPEN_HOME": str(home.path)}


@pytest.mark.parametrize(
    ("client_name", "text"),
    [
        ("cursor", '{"mcpServers": {'),
        ("cursor", '{"a": 1 "b": 2}'),
        ("cursor", "[]"),
        ("cursor", '{"mcpServers": []}'),
        ("cursor", '{"mcpServers": {}, "mcpServers": {}}'),
        ("cursor", '{"mcpServers": {"toolpen": {"url": "https://example.com/mcp"}}}'),
        ("cursor", "{}".encode("utf-16")),
        pytest.param("cursor", "[" * 100_000, id="deep"),
        ("codex", 'token = "hunter2'),
        ("codex", "mcp_servers = 1"),
        ("codex", '[mcp_servers.toolpen]\nurl = "https://example.com/mcp"'),
    ],
)
def test_invalid_config_file_is_not_modified(home, client_name, text):
    file = prepare_client_config_file(home, client_name, text)
    before = file.read_bytes()
    error = home.run_command("connect", client_name).error
    assert str(file) in error and "hunter2" not in error
    assert file.read_bytes() == before


def test_symlinked_config_keeps_symlink_and_mode(home):
    target = home.make_directory("dotfiles", {"claude.json": ""}) / "claude.json"
    target.chmod(0o640)
    prepare_client_config_file(home, "claude-code").symlink_to(target)
    assert home.run_command("connect", "claude-code").text
    assert parse_toolpen_config_entry(target.read_text(), "claude-code")["type"] == "stdio"
    assert target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("client_name", "variable", "path"),
    [
        ("vscode", "XDG_CONFIG_HOME", "Code/User/mcp.json"),
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("cline", "CLINE_DIR", "data/settings/cline_mcp_settings.json"),
        ("continue", "CONTINUE_GLOBAL_DIR", "mcpServers/toolpen.json"),
    ],
)
def test_client_environment_variable_overrides_config_path(home, client_name, variable, path):
    home.env[variable] = str(home.user_directory / "elsewhere")
    assert home.run_command("connect", client_name).text
    assert parse_toolpen_config_entry((home.user_directory / "elsewhere" / path).read_text(), client_name)


def test_unopenable_directory_is_rejected(home):
    for directory in ["missing", home.path, home.make_directory("${env:HOME}")]:
        assert str(directory) in home.run_command("connect", "cursor", "--folder", directory).error
    assert not prepare_client_config_file(home, "cursor").exists()
