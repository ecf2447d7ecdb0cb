"""Loads the server definitions in servers/ECOSYSTEM/NAME.toml."""

import hashlib
import json
import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import BaseModel, ConfigDict, model_validator

from harness import Json

DEFINITIONS_DIRECTORY = Path(__file__).parent / "servers"
MOCK_ADDRESS = "127.0.0.1:8099"

Need = Literal["subprocess", "native"]
Database = Literal["postgresql", "mongodb"]
DATABASE_PORTS: dict[Database, int] = {"postgresql": 5439, "mongodb": 27019}


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Secret(_StrictModel):
    host: str
    prefix: str = ""
    """What the server expects a token to start with."""

    def build_token(self, variable: str) -> str:
        return f"{self.prefix}fake{hashlib.sha256(variable.encode()).hexdigest()[:28]}"


class Route(_StrictModel):
    request: str
    """`METHOD URL`, where `*` in the method, path or query matches any text."""
    request_body_contains: str = ""
    body: str = "{}"
    status: int = 200
    content_type: str = "application/json"
    headers: dict[str, str] = {}

    @property
    def url(self) -> SplitResult:
        return urlsplit(self.request.split(" ", 1)[1])

    def matches(self, request_line: str, request_body: str) -> bool:
        pattern = ".*".join(map(re.escape, self.request.split("*")))
        return re.fullmatch(pattern, request_line) is not None and self.request_body_contains in request_body


class Call(_StrictModel):
    tool: str
    arguments: dict[str, Json] = {}
    expected_text: str | None = None
    """Text in the result that shows that the server did its work."""
    expected_failure: str | None = None
    """For a call that needs what the sandbox lacks: a regex for the cause. Such a call is not made natively."""

    @model_validator(mode="after")
    def check_expectation(self) -> Self:
        if bool(self.expected_text) == bool(self.expected_failure):
            raise ValueError(f"the call of {self.tool} needs either expected_text or expected_failure")
        return self


class Mask(_StrictModel):
    pattern: str
    """A regex for a value that differs between two native runs, or that describes the platform."""
    reason: str


class ServerDefinition(_StrictModel):
    name: str
    source: str
    directory: Path
    """The value of `$DIR`."""
    bin: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    secrets: dict[str, Secret] = {}
    files: dict[str, str] = {}
    """The initial contents of `$DIR`."""
    opens_directory: bool = False
    settings: str = ""
    """Lines for the plugin's table in toolpen.toml, for the grants that `toolpen add` has no option for."""
    database: Database | None = None
    needs: Need | None = None
    expected_add_failure: str | None = None
    """A regex for the dependency that `toolpen add` must name when it refuses the package."""
    native_constraints: list[str] = []
    """Requirements without which the server crashes under CPython."""
    is_held_out: bool = False
    checks_every_feature: bool = False
    checks_placeholder: bool = False
    routes: list[Route] = []
    calls: list[Call] = []
    masks: list[Mask] = []

    @model_validator(mode="after")
    def check_calls(self) -> Self:
        if not self.needs and not any(call.expected_text for call in self.calls):
            raise ValueError(f"{self.name} needs a call with expected_text")
        if self.needs and not self.expected_add_failure and not any(call.expected_failure for call in self.calls):
            raise ValueError(f"{self.name} needs a call with expected_failure, or expected_add_failure")
        return self

    @property
    def ecosystem(self) -> str:
        return self.source.split(":")[0]

    @property
    def requirement(self) -> str:
        return self.source.split(":", 1)[1]

    @property
    def package(self) -> str:
        return self.requirement.rsplit("@" if self.ecosystem == "npm" else "==", 1)[0]

    @property
    def tokens(self) -> dict[str, str]:
        return {variable: secret.build_token(variable) for variable, secret in self.secrets.items()}


def load_definitions(patterns: list[str], directories_root: Path) -> list[ServerDefinition]:
    """Returns the servers whose name, ecosystem or `ECOSYSTEM/NAME` matches one of the glob `patterns`."""
    paths = sorted(DEFINITIONS_DIRECTORY.glob("*/*.toml"))
    selected: dict[Path, None] = {}
    for pattern in patterns or ["*"]:
        matches = [
            path
            for path in paths
            if any(
                fnmatchcase(key, pattern) for key in (path.stem, path.parent.name, f"{path.parent.name}/{path.stem}")
            )
        ]
        if not matches:
            raise SystemExit(f"error: no file in {DEFINITIONS_DIRECTORY} matches {pattern!r}")
        selected |= dict.fromkeys(matches)
    return [_load_definition(path, directories_root / path.stem) for path in selected]


def _load_definition(path: Path, directory: Path) -> ServerDefinition:
    text = json.dumps(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    fields = json.loads(text.replace("$MOCK", MOCK_ADDRESS).replace("$DIR", json.dumps(str(directory))[1:-1]))
    return ServerDefinition(name=path.stem, directory=directory, opens_directory="$DIR" in text, **fields)
