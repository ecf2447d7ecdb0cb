"""Differential tests of the files plugin against the reference filesystem server, each in its own directory."""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import REPO_ROOT, Client, Home, Json
from plugins.files_helpers import serve_files_plugin

FIXTURE_FILES: dict[str, str | bytes] = {
    "notes.txt": "one\ntwo\nthree\n",
    "open end.txt": "one\ntwo\nthree",
    "Long.txt": "".join(f"line {number}\n" for number in range(1, 201)),
    "empty": "",
    "crlf.txt": "one\r\ntwo\r\nthree",
    "marked.txt": "\ufeffone\n",
    "latin.txt": b"caf\xe9\n",
    "wide.txt": "one\n".encode("utf-16"),
    "fence.md": "```\nold\n```\n",
    "cafe\u0301.txt": "decomposed",
    "9\u202fAM.txt": "narrow",
    "media/a.PNG": b"\x89PNG\x00",
    "media/b.mp3": b"ID3\x00" * 400,
    "media/c d.bin": b"\x00\xff",
    "media/Zed/.keep": "",
    "src/main.rs": "fn main() {\n    if x {\n        one();\n    }\n}\n",
    "src/deep/lib.rs": "",
    "src/deep/.hidden.rs": "",
    "order/_b": "",
    "order/1": "",
    "repo/.gitignore": "*.log\n",
    "repo/a.log": "",
}


def make_edit_call(path: str, *pairs: tuple[str, str], **options: bool) -> tuple[str, Json]:
    return "edit_file", {"path": path, "edits": [{"oldText": old, "newText": new} for old, new in pairs], **options}


EQUIVALENT_CALLS: list[tuple[str, Json]] = [
    ("list_allowed_directories", {}),
    *[
        ("read_text_file", {"path": path})
        for path in ("notes.txt", "empty", "crlf.txt", "café.txt", "link", "absolute", "ROOT/empty")
    ],
    *[
        ("read_text_file", {"path": path})
        for path in ("missing", "src", "../outside", "out", "dangling", "notes.txt/a")
    ],
    *[("read_text_file", {"path": "notes.txt", "head": count}) for count in (0, 1, 3, 99)],
    *[("read_text_file", {"path": "open end.txt", "tail": count}) for count in (1, 3, 99)],
    ("read_text_file", {"path": "crlf.txt", "tail": 2}),
    ("read_text_file", {"path": "empty", "tail": 2}),
    ("read_text_file", {"path": "notes.txt", "head": 1, "tail": 1}),
    ("read_file", {"path": "Long.txt", "head": 150}),
    ("read_multiple_files", {"paths": ["notes.txt", "empty", "ROOT/open end.txt"]}),
    ("read_multiple_files", {"paths": []}),
    *[("read_media_file", {"path": f"media/{name}"}) for name in ("a.PNG", "b.mp3", "c d.bin", "missing")],
    *[
        ("write_file", {"path": path, "content": "né\nw"})
        for path in ("new", "notes.txt", "link", "absolute", "café.txt")
    ],
    *[("write_file", {"path": path, "content": "new"}) for path in ("no/new", "src", "../outside", "out")],
    ("write_file", {"path": "notes.txt", "content": "a\r\nb\r\n"}),
    make_edit_call("notes.txt", ("two", "2\n$& 2"), ("three\n", "")),
    make_edit_call("notes.txt", ("two", "2"), dryRun=True),
    make_edit_call("notes.txt", ("two", "2"), ("missing", "")),
    make_edit_call("notes.txt", ("one\ntwo\nthree\n", "")),
    make_edit_call("notes.txt"),
    make_edit_call("open end.txt", ("three", "three\n")),
    make_edit_call("empty", ("", "first\n")),
    make_edit_call("fence.md", ("old", "new")),
    make_edit_call("notes.txt", ("two", "2"), ("2", "two"), dryRun=False),
    make_edit_call("Long.txt", ("line 20\n", ""), ("line 29\n", "x\n"), ("line 39\n", "y\nz\n"), ("line 200", "end")),
    make_edit_call("src/main.rs", ("one();  ", "two();")),
    *[("create_directory", {"path": path}) for path in ("a/b/c", "src", "notes.txt", "../made", ".")],
    *[
        ("move_file", {"source": "notes.txt", "destination": destination})
        for destination in ("src/n", "empty", "src", "no/n", "../n")
    ],
    *[("move_file", {"source": source, "destination": "moved"}) for source in ("src", "missing", "../outside")],
    *[("list_directory", {"path": path}) for path in (".", "repo", "hollow", "notes.txt", "missing", "..")],
    *[("list_directory_with_sizes", {"path": path}) for path in ("media", "src", "hollow")],
    ("list_directory_with_sizes", {"path": "media", "sortBy": "size"}),
    *[("directory_tree", {"path": path}) for path in ("ROOT/src", "ROOT/hollow", "ROOT/notes.txt")],
    ("directory_tree", {"path": "ROOT", "excludePatterns": ["repo", "deep/lib.rs", "**/*.txt"]}),
    *[
        ("search_files", {"path": ".", "pattern": glob, "excludePatterns": ["repo"]})
        for glob in ("**/*.rs", "src/*", "**/[ab].{PNG,mp3}", "no", "link", "absolute", "out", "dangling", "src/**")
    ],
    ("search_files", {"path": "src", "pattern": "**/*", "excludePatterns": ["deep"]}),
    ("get_file_info", {"path": "missing"}),
]

# Each key is the prefix of a row in the table of differences in docs/files.md.
DIVERGENT_CALLS: dict[str, tuple[str, Json]] = {
    "Binary or non-UTF-8 text": ("read_text_file", {"path": "latin.txt"}),
    "UTF-16 with": ("read_text_file", {"path": "wide.txt"}),
    "A byte-order mark": ("read_text_file", {"path": "marked.txt"}),
    "`tail` on": ("read_text_file", {"path": "notes.txt", "tail": 2}),
    "`head` on": ("read_text_file", {"path": "crlf.txt", "head": 2}),
    "A negative": ("read_text_file", {"path": "notes.txt", "head": 1.5}),
    "Writing or editing a CRLF": make_edit_call("crlf.txt", ("two", "2")),
    "`oldText` in several": make_edit_call("notes.txt", ("t", "T")),
    "An empty `oldText`": make_edit_call("notes.txt", ("", "zero\n")),
    "`oldText` with other": make_edit_call("src/main.rs", ("if x {\n  one();\n}", "if y {\n  two();\n}")),
    "A glob without": ("search_files", {"path": ".", "pattern": "*.rs"}),
    "`!glob`": ("search_files", {"path": "src", "pattern": "+(main|lib).rs"}),
    "`.git`": ("search_files", {"path": ".", "pattern": "**/*.log"}),
    "A narrow": ("read_text_file", {"path": "9 AM.txt"}),
    "`edit_file` through": make_edit_call("link", ("two", "2")),
    "`move_file` on": ("move_file", {"source": "link", "destination": "moved"}),
    "`list_directory_with_sizes` by": ("list_directory_with_sizes", {"path": "order"}),
    "`get_file_info`": ("get_file_info", {"path": "notes.txt"}),
}


@dataclass
class FileServerUnderTest:
    client: Client
    root: Path

    def reset_files(self) -> None:
        for path in self.root.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for name, contents in FIXTURE_FILES.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        (self.root / "hollow").mkdir()
        (self.root.parent / "outside").write_text("outside")
        links = {"link": "notes.txt", "out": "../outside", "dangling": "none", "absolute": self.root / "notes.txt"}
        for name, target in links.items():
            (self.root / name).symlink_to(target)

    def get_tool_call_outcome(self, tool: str, arguments: Json) -> Json:
        """Calls `tool` on fresh fixture files, and returns the result and the resulting disk state."""
        self.reset_files()
        result = self.client.call_tool(tool, json.loads(json.dumps(arguments).replace("ROOT", str(self.root))))
        fields = ["content"] if tool == "read_media_file" else ["content", "structuredContent"]
        result_fields = "error" if result.failed else [result.raw[field] for field in fields]
        disk_state = {
            os.path.relpath(path, self.root): path.is_symlink() or (path.read_bytes() if path.is_file() else None)
            for path in self.root.parent.rglob("*")
        }
        return json.loads(json.dumps(result_fields).replace(str(self.root), "ROOT")), disk_state


@pytest.fixture(scope="module")
def toolpen_and_reference_servers(
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[tuple[FileServerUnderTest, FileServerUnderTest]]:
    with Home(tmp_path_factory.mktemp("files")) as home:
        plugin, reference = home.make_directory("ours/root"), home.make_directory("theirs/root")
        reference_client = Client(home.spawn_process("mcp-server-filesystem", reference))
        home.callback(reference_client.close)
        yield (
            FileServerUnderTest(serve_files_plugin(home, plugin), plugin),
            FileServerUnderTest(reference_client, reference),
        )


def test_every_reference_tool_and_argument_exists(
    toolpen_and_reference_servers: tuple[FileServerUnderTest, FileServerUnderTest],
) -> None:
    plugin, reference = (server.client.list_tools() for server in toolpen_and_reference_servers)
    assert set(plugin) - set(reference) == {"search_in_files"}
    assert set(reference) == {tool for tool, _ in EQUIVALENT_CALLS}
    for name, tool in reference.items():
        plugin_schema, reference_schema = plugin[name]["inputSchema"], tool["inputSchema"]
        assert set(reference_schema["properties"]) <= set(plugin_schema["properties"])
        assert plugin_schema.get("required", []) == reference_schema.get("required", [])
        assert plugin[name]["annotations"].items() >= tool["annotations"].items()


@pytest.mark.parametrize(("tool", "arguments"), EQUIVALENT_CALLS)
def test_outcome_matches_reference(
    toolpen_and_reference_servers: tuple[FileServerUnderTest, FileServerUnderTest], tool: str, arguments: Json
) -> None:
    plugin, reference = (server.get_tool_call_outcome(tool, arguments) for server in toolpen_and_reference_servers)
    assert plugin == reference


def test_file_info_matches_reference_except_times_and_permissions(
    toolpen_and_reference_servers: tuple[FileServerUnderTest, FileServerUnderTest],
) -> None:
    for path in ("Long.txt", "link", "hollow"):
        texts = (
            server.get_tool_call_outcome("get_file_info", {"path": path})[0][0][0]["text"]
            for server in toolpen_and_reference_servers
        )
        plugin, reference = (dict(line.split(": ", 1) for line in text.split("\n")) for text in texts)
        assert [*plugin, "permissions"] == list(reference)
        assert all(plugin[field] == reference[field] for field in ("size", "isFile", "isDirectory"))


@pytest.mark.parametrize("docs_row", DIVERGENT_CALLS)
def test_each_documented_difference_exists(
    toolpen_and_reference_servers: tuple[FileServerUnderTest, FileServerUnderTest], docs_row: str
) -> None:
    plugin, reference = (
        server.get_tool_call_outcome(*DIVERGENT_CALLS[docs_row]) for server in toolpen_and_reference_servers
    )
    assert plugin != reference
    assert f"\n| {docs_row}" in (REPO_ROOT / "docs/files.md").read_text()
