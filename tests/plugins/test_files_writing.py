"""Tests of the files plugin: writing, editing and moving."""

import random
import subprocess
from itertools import cycle
from pathlib import Path

import pytest

from harness import Client, Home, ToolResult
from plugins.files_helpers import RESULT_SIZE_LIMIT, serve_files_plugin


@pytest.fixture
def writable_directory(home: Home) -> Path:
    return home.make_directory("work")


@pytest.fixture
def files_plugin_client(home: Home, writable_directory: Path) -> Client:
    return serve_files_plugin(home, writable_directory)


def edit_file(client: Client, *pairs: tuple[str, str], **options: bool) -> ToolResult:
    return client.call_tool(
        "edit_file", options, path="f", edits=[{"oldText": old, "newText": new} for old, new in pairs]
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_encoding_line_endings_and_mode_are_preserved(
    files_plugin_client: Client, writable_directory: Path, newline: str
) -> None:
    file = writable_directory / "real"
    (writable_directory / "f").symlink_to("real")
    for bom, encoding in [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]:
        file.write_bytes(f"{bom}é{newline}b{newline}c".encode(encoding))
        file.chmod(0o751)
        assert "+new" in edit_file(files_plugin_client, ("é\nb", "é\nnew\nb")).text
        assert file.read_bytes() == f"{bom}é{newline}new{newline}b{newline}c".encode(encoding)
        assert not files_plugin_client.call_tool("write_file", path="f", content=f"{bom}x\ny\n").failed
        assert file.read_bytes() == f"{bom}x{newline}y{newline}".encode(encoding)
        assert not files_plugin_client.call_tool("write_file", path="f", content="z\n").failed
        assert file.read_bytes() == f"{bom}z{newline}".encode(encoding)
        assert file.stat().st_mode & 0o777 == 0o751
    assert (writable_directory / "f").is_symlink() and len(list(writable_directory.iterdir())) == 2


def test_mixed_line_endings_are_preserved(files_plugin_client: Client, writable_directory: Path) -> None:
    (writable_directory / "f").write_bytes(b"a\nb\r\nc\nd\r\ne\n")
    assert not edit_file(files_plugin_client, ("b\nc\nd\n", "b\nnew\nc\nd\n")).failed
    assert (writable_directory / "f").read_bytes() == b"a\nb\r\nnew\r\nc\nd\r\ne\n"


def test_ambiguous_or_unmatched_edit_changes_nothing_and_reports_lines(
    files_plugin_client: Client, writable_directory: Path
) -> None:
    text = "import os\n\ndef total(items):\n    return sum(items)\n\nx = 1\nif x:\n    x = 1\naaa\n"
    (writable_directory / "f").write_text(text)
    for old, expected in {
        "x = 1": "lines 6, 8.",
        "  x = 1  ": "lines 6, 8.",
        "aa": "lines 9, 9.",
        "def total(item):\n    return sum(item)": "line 3, where the file has:\n3: def total(items):\n4:     return",
        "sum(itms)": "line 4,",
        "if x:\nx = 1": "line 7,",
        "§§§": "nothing in the file is close",
        "": "is empty",
    }.items():
        error = edit_file(files_plugin_client, ("import os", "import sys"), (old, "new")).error
        assert expected in error and "edit 2" in error
    assert "+import sys" in edit_file(files_plugin_client, ("import os", "import sys"), dryRun=True).text
    assert [file.read_text() for file in writable_directory.iterdir()] == [text]


def test_edit_adapts_to_file_indentation(files_plugin_client: Client, writable_directory: Path) -> None:
    (writable_directory / "f").write_text("class A:\n\tdef f():\n\t\tone()\n\tg = 1\n")
    assert not edit_file(
        files_plugin_client, ("def f():\n    one()\n", "def f():\n    one()\n\n    two()\ndef h(): pass\n")
    ).failed
    assert (
        writable_directory / "f"
    ).read_text() == "class A:\n\tdef f():\n\t\tone()\n\n\t\ttwo()\n\tdef h(): pass\n\tg = 1\n"


def test_random_edits_match_str_replace_and_diff_applies(files_plugin_client: Client, writable_directory: Path) -> None:
    rng = random.Random(2)

    def make_random_text(count: int) -> str:
        return "".join(rng.choice([f"é{rng.randrange(10**6)}", "\n", "\n", " ", "same\n"]) for _ in range(count))

    for _ in range(60):
        before = after = "start\n" + make_random_text(rng.choice([5, 60, 400]))
        pairs = []
        for _ in range(6):
            start = rng.randint(len("start\n"), len(after))
            old = after[start : start + rng.randint(1, 30)]
            if after.find(old) == after.rfind(old):
                pairs.append((old, make_random_text(rng.randint(0, 4))))
                after = after.replace(*pairs[-1])
        newline = rng.choice(["\n", "\r\n"])
        (writable_directory / "f").write_bytes(before.replace("\n", newline).encode())
        diff = edit_file(files_plugin_client, *pairs).text
        assert (writable_directory / "f").read_bytes() == after.replace("\n", newline).encode()
        (writable_directory / "patched").write_text(before)
        patch = subprocess.run(
            ["patch", "--fuzz=0", writable_directory / "patched"], input=diff, text=True, capture_output=True
        )
        assert "offset" not in patch.stdout
        assert (writable_directory / "patched").read_text() == after


def test_100_mb_file_is_edited_within_default_memory_limit(
    files_plugin_client: Client, writable_directory: Path
) -> None:
    filler = b"the same line, again and again, for many megabytes\n" * 2_000_000
    (writable_directory / "f").write_bytes(b"first\n" + filler + b"last\n")
    assert (
        "@@ -1999998,5 +1999999,5 @@"
        in edit_file(files_plugin_client, ("first", "first\nsecond"), ("last", "the end")).text
    )
    assert (writable_directory / "f").read_bytes() == b"first\nsecond\n" + filler + b"the end\n"


def test_long_diff_is_truncated_but_edit_is_complete(files_plugin_client: Client, writable_directory: Path) -> None:
    (writable_directory / "f").write_text("old\n")
    diff = edit_file(files_plugin_client, ("old\n", "new\n" * 100_000)).text
    assert len(diff) < RESULT_SIZE_LIMIT + 200 and "Only the diff is cut" in diff
    assert (writable_directory / "f").read_text() == "new\n" * 100_000


def test_concurrent_edits_of_one_file_are_all_applied(files_plugin_client: Client, writable_directory: Path) -> None:
    (writable_directory / "f").write_text("".join(f"<{number}>\n" for number in range(300)))
    (writable_directory / "link").symlink_to("f")
    edits = [[{"oldText": f"<{number}>", "newText": f"[{number}]"}] for number in range(300)]
    for call in [
        files_plugin_client.start_call("edit_file", path=path, edits=edit_list)
        for edit_list, path in zip(edits, cycle(["f", "link"]))
    ]:
        assert not files_plugin_client.finish_call(call).failed
    assert (writable_directory / "f").read_text() == "".join(f"[{number}]\n" for number in range(300))


def test_killed_write_is_atomic(home: Home, writable_directory: Path) -> None:
    old = "first\n" + "a line\n" * 6_000_000
    (writable_directory / "f").write_text(old)
    client = serve_files_plugin(home, writable_directory)
    assert not edit_file(client, ("first", "first"), dryRun=True).failed
    call = client.start_call("edit_file", path="f", edits=[{"oldText": "first", "newText": "1"}])
    io_stats_path = Path(f"/proc/{client.transport.process.pid}/io")

    def get_bytes_written() -> int:
        return int(io_stats_path.read_text().split()[3])

    initial_bytes = get_bytes_written()
    while get_bytes_written() < initial_bytes + (1 << 20) and not client.has_response(call):
        pass
    client.kill()
    assert (writable_directory / "f").read_text() in (old, old.replace("first", "1"))


def test_timed_out_edit_is_atomic(home: Home, writable_directory: Path) -> None:
    old, timeout_count = "first\n" + "a line\n" * 6_000_000, 0
    for milliseconds in (2, 20, 60, 150):
        (writable_directory / "f").write_text(old)
        result = edit_file(
            serve_files_plugin(home, writable_directory, settings=f'timeout = "{milliseconds}ms"'), ("first", "1")
        )
        timeout_count += result.failed and "timed out" in result.error
        assert (writable_directory / "f").read_text() in (old, old.replace("first", "1"))
    assert timeout_count and [file.name for file in writable_directory.iterdir()] == ["f"]


def test_concurrent_moves_do_not_overwrite_destination(files_plugin_client: Client, writable_directory: Path) -> None:
    for number in range(20):
        (writable_directory / f"{number}").write_text(f"{number}")
    calls = [
        files_plugin_client.start_call("move_file", source=f"{number}", destination="taken") for number in range(20)
    ]
    assert [files_plugin_client.finish_call(call).failed for call in calls].count(False) == 1
    assert sorted(int(file.read_text()) for file in writable_directory.iterdir()) == list(range(20))


def test_failed_operation_reports_cause_and_leaves_no_files(
    files_plugin_client: Client, writable_directory: Path
) -> None:
    (writable_directory / "sub").mkdir()
    (writable_directory / "f").write_text("text")
    assert "create_directory" in files_plugin_client.call_tool("write_file", path="no/f", content="").error
    assert "create_directory" in files_plugin_client.call_tool("move_file", source="f", destination="no/f").error
    assert "no such file" in files_plugin_client.call_tool("move_file", source="missing", destination="new").error
    assert "allowed directory" in files_plugin_client.call_tool("move_file", source=".", destination="sub/in").error
    assert "already exists" in files_plugin_client.call_tool("create_directory", path="f").error
    assert files_plugin_client.call_tool("move_file", source="sub", destination="sub/in").failed
    for name, target in {"relative": "f", "absolute": writable_directory / "f"}.items():
        (writable_directory / name).symlink_to(target)
        for source in (name, f"{writable_directory}/{name}"):
            assert "symbolic link" in files_plugin_client.call_tool("move_file", source=source, destination="new").error
    assert sorted(path.name for path in writable_directory.rglob("*")) == ["absolute", "f", "relative", "sub"]


def test_write_tools_report_read_only_grant(home: Home, writable_directory: Path) -> None:
    (writable_directory / "f").write_text("old")
    client = serve_files_plugin(home, writable_directory, grant="read")
    for result in (
        client.call_tool("write_file", path="f", content="new"),
        edit_file(client, ("old", "new")),
        client.call_tool("create_directory", path="sub"),
        client.call_tool("move_file", source="f", destination="g"),
    ):
        assert "read-only" in result.error and "toolpen grant files" in result.error
    assert "+new" in edit_file(client, ("old", "new"), dryRun=True).text
    assert {file.name: file.read_text() for file in writable_directory.iterdir()} == {"f": "old"}
