"""Tests of the files plugin: reading, filename matching and resources."""

import base64
import os
import random
import re
import unicodedata

import pytest

from harness import HANDSHAKE_AND_STATELESS, Home, RpcError
from plugins.files_helpers import RESULT_SIZE_LIMIT, serve_files_plugin, split_trailing_note

FOUR_LINES = "one\ntwo\nthree\nfour\n"


def test_every_tool_has_description_and_annotations(home: Home) -> None:
    tools = serve_files_plugin(home).list_tools()
    write_tools = {name for name, tool in tools.items() if not tool["annotations"]["readOnlyHint"]}
    assert write_tools == {"write_file", "edit_file", "create_directory", "move_file"}
    assert all(tool["description"] and tool["annotations"]["openWorldHint"] is False for tool in tools.values())


@pytest.mark.parametrize("revision", HANDSHAKE_AND_STATELESS)
def test_access_is_confined_to_root(home: Home, revision: str) -> None:
    root, sibling = (
        home.make_directory("my café", {"a.txt": "inside"}),
        home.make_directory("my café2", {"a.txt": "secret"}),
    )
    (root / "out").symlink_to("../my café2")
    (root / "dangling").symlink_to("../my café2/new.txt")
    home.add_plugin("files")
    home.write_settings('[plugins.files]\nfiles = "write"')
    client = home.serve_stdio(revision=revision, roots=[root])
    for path in (str(root / "a.txt"), "a.txt", "~/my café/a.txt", (root / "a.txt").as_uri()):
        assert client.call_tool("files_read_text_file", path=path).text == "inside"
    for path in (f"{sibling}/a.txt", f"{root}/../my café2/a.txt", "out/a.txt", "out/new.txt", "dangling"):
        assert "secret" not in client.call_tool("files_read_text_file", path=path).error
        assert client.call_tool("files_write_file", path=path, content="x").failed
    assert client.call_tool("files_create_directory", path="out/new").failed
    assert client.call_tool("files_move_file", source="a.txt", destination="out/moved.txt").failed
    assert client.call_tool("files_search_in_files", path=".", pattern="secret").text == "No matches found"
    assert {file.name: file.read_text() for file in sibling.iterdir()} == {"a.txt": "secret"}


def test_denial_error_gives_grant_command(home: Home) -> None:
    home.add_plugin("files")
    directory = home.make_directory("work", {"a.txt": "a"})
    assert (
        "toolpen grant files"
        in home.serve_stdio("--folder", directory).call_tool("files_read_text_file", path="a.txt").error
    )


def test_line_ranges_work_with_bom_and_crlf(home: Home) -> None:
    variants = {
        "plain": FOUR_LINES,
        "crlf": FOUR_LINES.replace("\n", "\r\n"),
        "marked": "\ufeff" + FOUR_LINES,
        "both": "\ufeff" + FOUR_LINES.replace("\n", "\r\n"),
    }
    client = serve_files_plugin(home, home.make_directory("work", variants))
    for path, text in variants.items():
        assert client.call_tool("read_text_file", path=path).text == text.removeprefix("\ufeff")
        assert client.call_tool("read_text_file", path=path, head=2).text == "one\ntwo"
        assert client.call_tool("read_text_file", path=path, tail=2).text == "three\nfour\n"
        assert client.call_tool("read_text_file", path=path, startLine=2, endLine=3).text == "two\nthree"
        assert client.call_tool("read_text_file", path=path, startLine=3, head=1.0).text == "three"
        assert "has 4 lines" in client.call_tool("read_text_file", path=path, startLine=5).error
    assert "before startLine" in client.call_tool("read_text_file", path="plain", startLine=3, endLine=2).error
    assert "only one of" in client.call_tool("read_text_file", path="plain", tail=1, startLine=2).error


def test_random_line_ranges_match_list_slices(home: Home) -> None:
    rng = random.Random(1)
    directory = home.make_directory("work")
    client = serve_files_plugin(home, directory)
    for _ in range(25):
        lines = ["é€x"[rng.randrange(3)] * rng.choice([0, 1, 40, 900]) + "\n" for _ in range(rng.randint(1, 200))]
        lines[-1] = lines[-1].rstrip("\n") + rng.choice(["\n", "!"])
        (directory / "f").write_text("".join(lines))
        first_line, count = rng.randint(1, len(lines)), rng.randint(1, 220)
        part = client.call_tool("read_text_file", path="f", startLine=first_line, endLine=first_line + count - 1).text
        assert part == "".join(lines[first_line - 1 :][:count]).removesuffix("\n")
        assert client.call_tool("read_text_file", path="f", tail=count).text == "".join(lines[-count:])


@pytest.mark.parametrize("line", ["a short line, é €\n", "€" * 200_000 + "\n"], ids=["short lines", "long lines"])
def test_pagination_returns_whole_file(home: Home, line: str) -> None:
    text = "x" + line * (3 * RESULT_SIZE_LIMIT // len(line.encode()) + 1)
    client = serve_files_plugin(home, home.make_directory("work", {"big": text}))
    pages, continuation = [], {}
    while "[Cut here" in (page := client.call_tool("read_text_file", continuation, path="big").text):
        body, note = split_trailing_note(page)
        ((argument, number),) = re.findall(r"(startLine|offset)=(\d+)", note)
        # After a mid-line truncation, the trailing newline belongs to the note.
        is_mid_line = not text.startswith("".join(pages) + body)
        pages.append(body[:-1] if is_mid_line else body)
        assert len(pages[-1].encode()) <= RESULT_SIZE_LIMIT
        continuation = {argument: int(number)}
    assert len(pages) >= 3
    assert "".join(pages) + page == text
    assert "Cut at the top" in client.call_tool("read_text_file", path="big", tail=10**6).text


def test_5_gb_file_is_read_with_8_mib_memory_limit(home: Home) -> None:
    directory = home.make_directory("work")
    lines = [f"line {number}\n" for number in range(50_000)]
    with (directory / "huge.log").open("wb") as log:
        log.write("".join(lines).encode())
        log.seek(5 << 30)
        log.write("".join(lines).encode())
    client = serve_files_plugin(home, directory, settings='memory = "8MiB"')
    body, note = split_trailing_note(client.call_tool("read_text_file", path="huge.log").text)
    returned_line_count = body.count("\n")
    assert body == "".join(lines[:returned_line_count])
    assert "5.00 GB" in note and f"startLine={returned_line_count + 1}" in note
    assert client.call_tool("read_text_file", path="huge.log", tail=10).text == "".join(lines[-10:])
    assert "16.00 MB" in client.call_tool("read_media_file", path="huge.log").error
    assert "128.00 MB" in client.call_tool("edit_file", path="huge.log", edits=[{"oldText": "a", "newText": "b"}]).error


def test_listing_includes_every_entry_type_and_skips_non_unicode_names(home: Home) -> None:
    names = [f"file{number:04}" for number in range(2000)]
    directory = home.make_directory("work", dict.fromkeys([*names, "sub/a", os.fsdecode(b"caf\xe9")], ""))
    os.mkfifo(directory / "pipe")
    (directory / "link").symlink_to("sub")
    listing = serve_files_plugin(home, directory).call_tool("list_directory", path=str(directory)).text
    assert listing.split("\n") == [*(f"[FILE] {name}" for name in [*names, "link", "pipe"]), "[DIR] sub"]


def test_non_text_file_error_includes_cause(home: Home) -> None:
    files = {"latin": "café\n".encode("latin-1"), "binary": b"\x00\x01", "wide": "café\n".encode("utf-16"), "sub/a": ""}
    directory = home.make_directory("work", files)
    os.mkfifo(directory / "pipe")
    client = serve_files_plugin(home, directory)
    for path, cause in {"latin": "not UTF-8", "binary": "binary", "sub": "directory", "pipe": "not a regular"}.items():
        assert cause in client.call_tool("read_text_file", path=path).error
        assert cause in client.call_tool("edit_file", path=path, edits=[{"oldText": "caf", "newText": "x"}]).error
    assert "not a regular" in client.call_tool("write_file", path="pipe", content="x").error
    body, note = split_trailing_note(client.call_tool("read_text_file", path="wide").text)
    assert body == "café\n" and "UTF-16" in note
    assert (directory / "latin").read_bytes() == files["latin"]


def test_read_multiple_files_reports_truncation(home: Home) -> None:
    client = serve_files_plugin(home, home.make_directory("work", {"big": "line\n" * 100_000}))
    text = client.call_tool("read_multiple_files", paths=["big"] * 50).text
    assert len(text) < 5 * RESULT_SIZE_LIMIT and text.endswith("Call again for the last 47 paths, from big.]")


def test_filename_matching_normalizes_unicode_and_spaces(home: Home) -> None:
    stored_name = unicodedata.normalize("NFD", "été/Shot 9.41\u202fAM é.txt")
    directory = home.make_directory("work", {stored_name: "old", "a\u202fb": "", "a\u00a0b": "", "README.md": ""})
    client = serve_files_plugin(home, directory)
    requested_name = "été/Shot 9.41 AM é.txt"
    assert client.call_tool("read_text_file", path=requested_name).text == "old"
    assert client.call_tool("search_files", path=".", pattern="* AM é.txt").text == str(directory / stored_name)
    assert not client.call_tool("write_file", path=requested_name, content="new").failed
    assert [file.read_text() for file in (directory / stored_name).parent.iterdir()] == ["new"]
    assert not client.call_tool("move_file", source=requested_name, destination=requested_name).failed
    assert [file.name for file in (directory / stored_name).parent.iterdir()] == ["Shot 9.41 AM é.txt"]
    error = client.call_tool("read_text_file", path="a b").error
    assert "a\u202fb" in error and "a\u00a0b" in error
    assert f"Did you mean {directory}/README.md?" in client.call_tool("read_text_file", path="readme.md").error


def test_files_are_resources_with_completion(home: Home) -> None:
    directory = home.make_directory("work", {"a b/é#.txt": "\ufefftext", "a.png": b"\x89PNG\x00", "b": ""})
    client = serve_files_plugin(home, directory)
    assert client.read_resource((directory / "a b/é#.txt").as_uri())[0]["text"] == "text"
    assert client.read_resource((directory / "a b").as_uri())[0]["text"] == "[FILE] é#.txt"
    (image,) = client.read_resource((directory / "a.png").as_uri())
    assert (image["mimeType"], base64.b64decode(image["blob"])) == ("image/png", b"\x89PNG\x00")
    for path in (directory / "missing", home.settings_path):
        with pytest.raises(RpcError):
            client.read_resource(path.as_uri())

    def complete_path(prefix: str) -> list[str]:
        (template,) = client.list_resource_templates()
        params = {"ref": {"type": "ref/resource", "uri": template}, "argument": {"name": "path", "value": prefix}}
        return client.request("completion/complete", params)["completion"]["values"]

    assert complete_path("") == [f"{directory}/"]
    assert complete_path(f"{directory}/A") == [f"{directory}/a b/", f"{directory}/a.png"]
    assert complete_path(f"{home.path}/") == []
