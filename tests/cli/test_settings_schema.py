"""Tests of the JSON Schema for toolpen.toml."""

import json
import re
import tomllib

import pytest
from jsonschema import Draft7Validator

from harness import REPO_ROOT

SCHEMA = json.loads((REPO_ROOT / "docs/toolpen.schema.json").read_text())


def test_published_schema_matches_generated_schema(home):
    assert home.run_command("generate", "schema").json == SCHEMA, "run `make schema`"
    Draft7Validator.check_schema(SCHEMA)


def test_schema_accepts_documented_examples():
    examples = re.findall(r"```toml\n(.*?)```", (REPO_ROOT / "docs/settings.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        Draft7Validator(SCHEMA).validate(tomllib.loads(example))


@pytest.mark.parametrize(
    "settings", ['folder = ["/"]', 'plugins.a.files = "all"', 'plugins.a.net = "example.com"', "limits.calls = 0"]
)
def test_schema_and_toolpen_reject_the_same_settings(home, settings):
    home.write_settings(settings)
    assert "line 1" in home.run_command("list").error
    assert not Draft7Validator(SCHEMA).is_valid(tomllib.loads(settings))
