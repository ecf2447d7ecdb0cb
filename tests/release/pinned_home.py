"""The home in fixtures.tar.xz, which commit 9fdc1cd wrote, and the data that generate_fixtures.py stored in it."""

import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path

from harness import REPO_ROOT, Client, Home, serve_http
from harness.oauth import MockIssuer

FIXTURES_PATH = Path(__file__).with_name("fixtures.tar.xz")
PINNED_PLUGINS_DIRECTORY = REPO_ROOT / "target/pinned-release"

ENVIRONMENT = {"RELEASE_TOKEN": "t" * 32, "RELEASE_SEALING_KEY": "k" * 32, "RELEASE_GREETING": "hello"}
SHARED_STORE_SETTING = 'store = "${RELEASE_STORE}"\n'

USERS = ["ada@example.com", "bob:é"]
BUCKETS = ["", "other", "a:b/é"]
KEY = "clé\0'; --"
LARGE_VALUE_SIZE = 900_000

GRAPH = {
    "entities": [
        {"name": "Ada", "entityType": "person", "observations": ["Wrote the first program", "Likes café au lait"]},
        {"name": "Engine", "entityType": "machine", "observations": []},
    ],
    "relations": [{"from": "Ada", "to": "Engine", "relationType": "programs"}],
}


def format_expected_bucket_value(user: str, bucket: str) -> str:
    """Returns the value that the plugin `buckets` stored under `KEY`. The `user` of stdio is empty."""
    return f"{user} in {bucket} 😀"


def list_template_files(scratch_directory: Path) -> list[Path]:
    """Returns the text files that contain paths or ports, which the archive has as `{placeholders}`."""
    home = scratch_directory / "toolpen"
    return [home / "toolpen.toml", *home.glob("state/.origins/*"), *home.glob("state/.builds/*")]


def install_binary(home: Home, binary: Path) -> Path:
    """Copies `binary` to the prefix in the scratch directory, whose first-party `memory` is that of the fixtures."""
    directory = home.scratch_directory / "prefix/bin"
    directory.mkdir(parents=True)
    return Path(shutil.copy(binary, directory / "toolpen"))


def extract_fixtures(home: Home, **hosts: str) -> None:
    """Extracts the archive over `home`, and substitutes its scratch directory and `hosts` for the placeholders."""
    with tarfile.open(FIXTURES_PATH) as archive:
        archive.extractall(home.scratch_directory, filter="data")
    home.env |= ENVIRONMENT
    substitute_placeholders(home, scratch=str(home.scratch_directory), **hosts)


def substitute_placeholders(home: Home, **values: str) -> None:
    for path in list_template_files(home.scratch_directory):
        text = path.read_text()
        for name, value in values.items():
            text = text.replace(f"{{{name}}}", value)
        path.write_text(text)


def issue_user_token(issuer: MockIssuer, user: str, scope: str = "mcp storage") -> str:
    """Returns a token that satisfies `[http.oauth]` in the fixtures' settings."""
    return issuer.issue_token(aud="toolpen-api", sub="not-the-user-claim", email=user, scope=scope)


def connect_all_users(home: Home, issuer: MockIssuer) -> Iterator[tuple[str, Client]]:
    """Yields the stdio user and each of `USERS` with a client."""
    yield "", home.serve_stdio()
    issuer.server = serve_http(home, auth=True)
    for user in USERS:
        yield user, issuer.server.connect(token=issue_user_token(issuer, user))
