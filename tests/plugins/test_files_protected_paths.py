"""The files plugin skips and counts the paths that the host protects."""

import json
from pathlib import Path

import pytest

from harness import Home
from plugins.files_helpers import serve_files_plugin, split_trailing_note


@pytest.fixture
def project_with_protected_files(home: Home) -> Path:
    hidden = dict.fromkeys([".env", ".ssh/notes", ".git/config"], "token secret\n")
    return home.make_directory("work", hidden | {".git/HEAD": "token head\n", "z.txt": "token public\n"})


def test_content_search_skips_and_counts_hidden_entries(home: Home, project_with_protected_files: Path) -> None:
    client = serve_files_plugin(home, project_with_protected_files)
    body, note = split_trailing_note(client.call_tool("search_in_files", path=".", pattern="token").text)
    assert body == f"{project_with_protected_files}/z.txt:1:token public\n"
    assert note.startswith("2 could not be read") and ".env" in note and "unprotect" in note
    text = client.call_tool("search_in_files", path=".", pattern="token", includeIgnored=True).text
    assert "token head" in text and "token secret" not in text and "[3 could not be read" in text


def test_tree_and_name_search_do_not_enter_hidden_directories(home: Home, project_with_protected_files: Path) -> None:
    client = serve_files_plugin(home, project_with_protected_files)
    body, note = split_trailing_note(client.call_tool("directory_tree", path=".").text)
    assert {"name": "z.txt", "type": "file"} in json.loads(body) and "notes" not in body
    assert note.startswith("1 could not be read") and ".ssh" in note
    body, note = split_trailing_note(client.call_tool("search_files", path=".", pattern="{notes,*.txt}").text)
    assert body == f"{project_with_protected_files}/z.txt\n" and note.startswith("1 could not be read")


def test_multi_file_read_continues_after_hidden_files(home: Home, project_with_protected_files: Path) -> None:
    text = (
        serve_files_plugin(home, project_with_protected_files)
        .call_tool("read_multiple_files", paths=[".env", ".ssh/notes", "z.txt"])
        .text
    )
    assert "token public" in text and "token secret" not in text
    assert text.endswith("[2 could not be read.]")


@pytest.mark.parametrize("source", [".env", ".git/HEAD", "hard-link", "app"])
def test_move_of_protected_source_leaves_no_destination(
    home: Home, project_with_protected_files: Path, source: str
) -> None:
    (project_with_protected_files / "hard-link").hardlink_to(project_with_protected_files / ".ssh/notes")
    (project_with_protected_files / "app").mkdir()
    (project_with_protected_files / "app/.env").touch()
    paths = set(project_with_protected_files.rglob("*"))
    home.add_plugin("files")
    home.write_settings('plugins.files.files = "write"')
    client = home.serve_stdio(roots=[project_with_protected_files])
    error = client.call_tool("files_move_file", source=source, destination="moved").error
    assert "built-in rule" in error and "symbolic link" not in error
    assert set(project_with_protected_files.rglob("*")) == paths
