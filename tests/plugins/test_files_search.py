"""Tests of the files plugin: listing and searching."""

import json
import os
import random
import re
import subprocess
from pathlib import Path

from harness import Client, Home, Json
from plugins.files_helpers import RESULT_SIZE_LIMIT, serve_files_plugin, split_trailing_note


def search_relative_paths(client: Client, tool: str, directory: Path, **arguments: Json) -> list[str]:
    return client.call_tool(tool, arguments, path=str(directory)).text.replace(f"{directory}/", "").split("\n")


def test_glob_finds_nested_files_despite_symlink_loop(home: Home) -> None:
    deep_path = "d/" * 200 + "deep.rs"
    directory = home.make_directory("work", {"top.rs": "", deep_path: "", "d/other.py": "", "skip/a.rs": ""})
    (directory / "d/loop").symlink_to("..")
    client = serve_files_plugin(home, directory)
    assert search_relative_paths(client, "search_files", directory, pattern="*.rs", excludePatterns=["skip/"]) == [
        deep_path,
        "top.rs",
    ]
    assert search_relative_paths(client, "search_files", directory, pattern="./*.rs") == ["top.rs"]
    assert search_relative_paths(client, "search_files", directory, pattern=f"{directory}/*/*.{{py,rs}}") == [
        "d/other.py",
        "skip/a.rs",
    ]
    assert "Invalid pattern" in client.call_tool("search_files", path=".", pattern="[a").error


def test_ignore_rules_match_git(home: Home) -> None:
    rng = random.Random(3)
    rules = ["*.log", "!keep.log", "/a", "b/", "a/*.txt", "**/c/x.txt", "!b", "x.*", "# c", "c/**", "!*.txt", "[ab]"]
    client = serve_files_plugin(home, home.make_directory("work"))
    for number in range(15):
        directories = ["".join(f"{rng.choice('abc')}/" for _ in range(rng.randint(0, 3))) for _ in range(30)]
        files = {directory + rng.choice(["x.txt", "y.txt", "x.log", "keep.log"]): "" for directory in directories}
        for directory in ["", *directories[:3]]:
            newline, bom = rng.choice(["\n", "\r\n"]), rng.choice(["", "\ufeff"])
            files[f"{directory}.gitignore"] = bom + newline.join(rng.sample(rules, 3)) + newline
        repo = home.make_directory(f"work/{number}", files)
        subprocess.run(["git", "init", "-q", repo], env=home.env, check=True)
        git_command = ["git", "-C", repo, "ls-files", "--others", "--exclude-standard"]
        expected = subprocess.check_output(git_command, env=home.env, text=True).split()
        assert sorted(search_relative_paths(client, "search_files", repo, pattern="*.*")) == sorted(expected)
        assert set(files) < set(search_relative_paths(client, "search_files", repo, pattern="*", includeIgnored=True))


def test_parent_ignore_rules_stop_at_repository_boundary(home: Home) -> None:
    files = {".gitignore": "*.log\n", "sub/a.log": "x", "repo/.git/HEAD": "x", "repo/sub/b.log": "x"}
    directory = home.make_directory("work", files)
    client = serve_files_plugin(home, directory)
    assert "includeIgnored=true" in client.call_tool("search_files", path="sub", pattern="*.log").text
    assert client.call_tool("directory_tree", path="sub").text == "[]"
    assert search_relative_paths(client, "search_files", directory / "repo/sub", pattern="*.log") == ["b.log"]
    assert search_relative_paths(client, "search_in_files", directory, pattern="x") == ["repo/sub/b.log:1:x"]


def test_content_search_handles_bom_crlf_and_utf16(home: Home) -> None:
    text = "café 1\nother\ncafé 22\n"
    variants = {
        "crlf.txt": text.replace("\n", "\r\n"),
        "marked.txt": "\ufeff" + text,
        "plain.txt": text,
        "unended.txt": text.rstrip(),
        "wide.txt": text.encode("utf-16"),
    }
    special_files = {
        "binary": "café 1\n\0",
        "latin": text.encode("latin-1"),
        "long": "é" * 9000 + "needle" + "é" * 9000,
    }
    directory = home.make_directory("work", variants | special_files)
    os.mkfifo(directory / "pipe")
    client = serve_files_plugin(home, directory)
    expected = [f"{name}:{line}" for name in variants for line in ("1:café 1", "3:café 22")]
    assert (
        search_relative_paths(client, "search_in_files", directory, pattern=r"^CAFÉ \d+$", ignoreCase=True) == expected
    )
    context_lines = search_relative_paths(client, "search_in_files", directory, pattern="22", include="pl*", context=1)
    assert context_lines == ["plain.txt-2-other", "plain.txt:3:café 22"]
    latin1_matches = search_relative_paths(client, "search_in_files", directory, pattern="22", include="latin")
    assert latin1_matches == ["latin:3:[this line is not UTF-8]"]
    (long_match,) = search_relative_paths(client, "search_in_files", directory, pattern="needle")
    assert re.fullmatch("long:1:…é+needleé+…", long_match) and len(long_match) < 300
    assert "binary file" in client.call_tool("search_in_files", path="binary", pattern="caf").error
    assert "regular expression" in client.call_tool("search_in_files", path=".", pattern="(").error


def test_file_larger_than_memory_limit_is_searched(home: Home) -> None:
    directory = home.make_directory("work", {"log": "a line of hay\n" * 2_000_000 + "needle\n"})
    client = serve_files_plugin(home, directory, settings='memory = "8MiB"')
    assert client.call_tool("search_in_files", path="log", pattern="ne+dle").text == f"{directory}/log:2000001:needle"
    assert client.call_tool("read_text_file", path="log", startLine=2_000_001).text == "needle\n"


def test_long_results_are_paginated_without_loss(home: Home) -> None:
    names = [f"{number:04}{'x' * 200}" for number in range(1300)]
    client = serve_files_plugin(home, home.make_directory("work", {f"sub/{name}": "hit" for name in names}))
    for tool, arguments in {
        "list_directory": {},
        "list_directory_with_sizes": {},
        "search_files": {"pattern": "*"},
        "search_in_files": {"pattern": "hit"},
    }.items():
        first_page = client.call_tool(tool, arguments, path="sub").text
        (offset,) = re.findall(r"offset=(\d+)", first_page)
        second_page = client.call_tool(tool, arguments, path="sub", offset=int(offset)).text
        assert len(first_page) < RESULT_SIZE_LIMIT + 200 and "offset" not in second_page
        assert re.findall(r"\d{4}x+", first_page + second_page) == names
    body, note = split_trailing_note(client.call_tool("directory_tree", path=".").text)
    listed_names = [entry["name"] for entry in json.loads(body)[0]["children"]]
    assert listed_names == names[: len(listed_names)] and names[len(listed_names)] in note
    assert json.loads(client.call_tool("directory_tree", path=".", depth=1).text) == [
        {"name": "sub", "type": "directory"}
    ]
