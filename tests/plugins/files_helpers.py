"""Helpers for the tests of the files plugin."""

from pathlib import Path

from harness import Client, Home

RESULT_SIZE_LIMIT = 256 << 10


def serve_files_plugin(home: Home, *directories: Path, grant: str = "write", settings: str = "") -> Client:
    home.add_plugin("files")
    home.write_settings(f'[plugins.files]\nfiles = "{grant}"\nprefix = ""\n{settings}')
    return home.serve_stdio(*(part for directory in directories for part in ("--folder", directory)))


def split_trailing_note(text: str) -> tuple[str, str]:
    """Splits `text` into the result body and its trailing bracketed note."""
    body, _, note = text.rpartition("\n[")
    return body, note
