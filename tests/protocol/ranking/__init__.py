"""A dataset of 1,000 tools, and model-labelled queries that each have one expected tool."""

import re
from pathlib import Path

from harness import build_hostile_plugin

DATA_DIRECTORY = Path(__file__).parent

CRUD_TOOL_TEMPLATES = {
    "create_{}": "Creates a new {}.",
    "get_{}": "Returns the details of one {} by its ID.",
    "list_{plural}": "Lists each {}, with optional filters.",
    "update_{}": "Updates the fields of an existing {}.",
    "delete_{}": "Deletes one {}.",
}


def read_non_comment_lines(file):
    return [line for line in (DATA_DIRECTORY / file).read_text().splitlines() if not line.startswith("#")]


def generate_search_corpus_plugins():
    """Yields the name, summary and tools of each plugin."""
    for line in read_non_comment_lines("tools.txt"):
        heading, records, extra_tools = line.split(" | ")
        tools = [tool.split(" ", 1) for tool in extra_tools.split("; ")]
        for record in records.split(", "):
            key = record.lower().replace(" ", "_").replace("-", "")
            plural = re.sub("(?<=[^aeo])ys$", "ies", key + ("es" if key.endswith(("ch", "sh", "s", "x")) else "s"))
            tools += [
                (name.format(key, plural=plural), text.format(record)) for name, text in CRUD_TOOL_TEMPLATES.items()
            ]
        yield *heading.split(": "), [{"name": name, "description": text} for name, text in tools]


def install_plugins(home):
    for name, summary, tools in generate_search_corpus_plugins():
        home.add_plugin(build_hostile_plugin(summary=summary, tools=tools), name)


QUERIES = [line.split(" ", 1) for line in read_non_comment_lines("queries.txt")]
