"""`grant` and `revoke` change exactly the permissions that their options name."""

import tomllib

import pytest

from harness import MockServer, build_hostile_plugin


def read_plugin_grants(home, plugin="p"):
    settings = tomllib.loads(home.settings_path.read_text())["plugins"][plugin]
    return {key: value for key, value in settings.items() if key != "sha256"}


def run_grant_command(home, *options, input=""):
    return home.run_command("grant", "p", "--yes", *options, input=input).text


@pytest.fixture(autouse=True)
def install_plugin(home):
    home.add_plugin("hostile", "p")


def test_granted_directory_is_open_to_that_plugin_only_until_revoked(home):
    home.add_plugin("hostile", "other")
    home.write_settings('[plugins.other]\nfiles = "read"')
    note = home.make_directory("notes", {"a.txt": "hello"}) / "a.txt"
    run_grant_command(home, "--folder", "~/notes")
    assert read_plugin_grants(home) == {"files": "read", "folders": [str(note.parent)]}

    client = home.serve_stdio()
    assert "hello" in client.call_tool("p_read", path=str(note)).text
    assert client.call_tool("other_read", path=str(note)).failed

    assert home.run_command("revoke", "p").status == 0
    run_grant_command(home, "--files", "read")
    assert read_plugin_grants(home) == {"files": "read"}
    assert client.call_tool("p_read", path=str(note)).failed


def test_plugin_directories_apply_only_to_the_approved_build(home):
    note = home.make_directory("notes", {"a.txt": "hello"}) / "a.txt"
    run_grant_command(home, "--folder", "~/notes")
    home.add_plugin(build_hostile_plugin(version="2"), "p")
    assert home.serve_stdio().call_tool("p_read", path=str(note)).failed


@pytest.mark.parametrize(
    ("before", "granted", "expected"),
    [
        (["*"], ["example.com"], ["example.com"]),
        (["*", "localhost"], ["*.example.com"], ["localhost", "*.example.com"]),
        (["*.Example.com", "other.test"], ["api.example.com"], ["other.test", "api.example.com"]),
        (["example.com"], ["example.com:8443"], ["example.com:8443"]),
        (["*"], ["localhost:8080"], ["*", "localhost:8080"]),
        (["*"], ["*", "intranet.test"], ["*", "intranet.test"]),
    ],
)
def test_narrower_host_replaces_wider_one(home, before, granted, expected):
    home.write_settings(f"[plugins.p]\nnet = {before}")
    output = run_grant_command(home, *[word for host in granted for word in ("--net", host)])
    assert read_plugin_grants(home) == {"net": expected}
    assert ("no longer" in output) == any(host not in expected for host in before)


def test_narrower_file_grant_replaces_wider_one(home):
    inner = home.make_directory("notes/work")
    home.write_settings('[plugins.p]\nfiles = "write"\nfolders = ["~/notes"]')
    run_grant_command(home, "--files", "read", "--folder", inner)
    assert read_plugin_grants(home) == {"files": "read", "folders": [str(inner)]}


ALL_GRANTS = """
    [plugins.p]
    files = "write"
    folders = ["~/notes"]
    unprotect = [".vscode/"]
    net = ["A.test", "b.test"]
    sampling = true
    headers."a.test".Authorization = "x"
    env.REGION = "eu"
    timeout = "5s"
"""


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        (["--files", "write"], {"files": "read"}),
        (["--files", "read"], {"files": None}),
        (["--folder", "notes"], {"folders": None}),
        (["--unprotect", ".vscode/"], {"unprotect": None}),
        (["--net", "a.test"], {"net": ["b.test"]}),
        (["--sampling"], {"sampling": None}),
        (["--token", "authorization"], {"headers": None}),
        (["--token", "REGION"], {"env": None}),
    ],
)
def test_revoke_option_removes_one_permission(home, options, changed):
    home.write_settings(ALL_GRANTS)
    expected = {key: value for key, value in (read_plugin_grants(home) | changed).items() if value is not None}
    assert "can no longer" in home.run_command("revoke", "p", *options).text
    assert read_plugin_grants(home) == expected


def test_revoke_fails_if_a_wider_grant_would_still_allow_it(home):
    home.write_settings('[plugins.p]\nnet = ["*"]')
    assert "every public address" in home.run_command("revoke", "p", "--net", "example.com").error
    assert read_plugin_grants(home) == {"net": ["*"]}


def test_grant_replaces_a_stored_token_and_revoke_deletes_it(home):
    mock = MockServer(home)
    host = mock.url.removeprefix("http://").rstrip("/")
    header = {"right": "header", "host": host, "name": "Authorization", "prefix": "Bearer "}
    home.add_plugin(build_hostile_plugin(asks=[{"right": "host", "host": host}, header]), "p")
    run_grant_command(home, input="first-token\n")
    client = home.serve_stdio()

    def get_sent_header():
        assert not client.call_tool("p_http", url=mock.url).failed
        return mock.requests[-1].headers.get("authorization")

    assert get_sent_header() == "Bearer first-token"
    assert "--token Authorization" in run_grant_command(home)
    run_grant_command(home, "--token", "Authorization", input="second-token\n")
    assert get_sent_header() == "Bearer second-token"

    assert home.run_command("revoke", "p", "--token", host).status == 0
    assert get_sent_header() is None
    assert list(home.path.glob("secrets/p/*")) == []


def test_headers_with_similar_names_get_separate_secret_files(home):
    headers = [("a.test", "x.b.test-key"), ("a.test-x.b.test", "key")]
    asks = [{"right": "header", "host": host, "name": name} for host, name in headers]
    home.add_plugin(build_hostile_plugin(asks=asks), "p")
    run_grant_command(home, input="first\nsecond\n")
    assert sorted(file.read_text() for file in (home.path / "secrets/p").iterdir()) == ["first", "second"]


@pytest.mark.parametrize(
    ("before", "granted", "expected"),
    [
        (".vscode/", ".vscode/settings.json", [".vscode/settings.json"]),
        ("*.key", "/deploy.key", ["/deploy.key"]),
        ("/.env", ".env", ["/.env", ".env"]),
        (".vscode/", "!mcp.json", [".vscode/", "!mcp.json"]),
    ],
)
def test_narrower_unprotect_pattern_replaces_wider_one(home, before, granted, expected):
    home.write_settings(f'[plugins.p]\nfiles = "read"\nunprotect = ["{before}"]')
    run_grant_command(home, "--unprotect", granted)
    assert read_plugin_grants(home)["unprotect"] == expected


@pytest.mark.parametrize("pattern", [".vscode", ".vscode/settings.json", "!mcp.json"])
def test_revoke_fails_if_the_paths_would_stay_unprotected(home, pattern):
    home.write_settings('[plugins.p]\nunprotect = [".vscode/", "!mcp.json"]')
    assert ".vscode/" in home.run_command("revoke", "p", "--unprotect", pattern).error
    assert read_plugin_grants(home) == {"unprotect": [".vscode/", "!mcp.json"]}


def test_top_level_setting_in_a_table_gets_advice_to_move_it(home):
    home.write_settings('[plugins.p]\nprotect = ["*.tfstate"]')
    assert "above the first" in home.run_command("list").error
