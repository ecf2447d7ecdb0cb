"""Writes fixtures.tar.xz by using the toolpen of commit 9fdc1cd as a user would. `make pinned-fixtures` runs it.

The archive has a home (`toolpen/`), the user's directory with projects and published files (`user/`), a first-party
plugin (`prefix/`), and the commands that recreate the keys of a shared store (`valkey.json`).
"""

import hashlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import harness.home
import harness.http
from harness import Home, Json, MockResponse, MockServer
from harness.oauth import MockIssuer
from harness.valkey import ValkeyServer
from install.publishing import CosignSigner, OciRegistry, block_external_requests
from release.pinned_home import (
    BUCKETS,
    ENVIRONMENT,
    FIXTURES_PATH,
    GRAPH,
    KEY,
    LARGE_VALUE_SIZE,
    SHARED_STORE_SETTING,
    connect_all_users,
    format_expected_bucket_value,
    install_binary,
    list_template_files,
)

BUILD_TIMEOUT = 1800

# Every setting that the release documents, except `store` and those that `toolpen grant` adds below.
SETTINGS = """\
# A comment of the user's.
folders = ["~/open"]
roots-within = ["~/projects"]

[limits]
calls = 32
queue = 100
stack = "2MiB"
plugin-size = "100MiB"
compile-timeout = "20m"
compile-memory = "4GiB"

[http]
url = "https://mcp.example.test/mcp"
hosts = ["alias.example.test"]
origins = ["https://app.example.test"]
token = "${RELEASE_TOKEN}"
sealing-key = "${RELEASE_SEALING_KEY}"
connections = 100
streams = 50
requests = 100
sessions = 100
body-size = "8MiB"
buffer = "64MiB"
idle-timeout = "5m"
session-timeout = "2h"
shutdown-timeout = "30s"

[http.oauth]
issuer = "http://{issuer}/realm"
audience = "toolpen-api"
scopes = ["mcp"]
user-claim = "email"
jwks-url = "http://{issuer}/keys"
refresh = "10m"

[plugins.scenario]
prefix = ""
timeout = "2m"

[plugins.buckets]
tools = ["get", "set*", "buckets_keys", "delete", "count", "http", "environment"]
instance = "kept"
scope = "storage"
timeout = "2m"
memory = "64MiB"
handles = 100
result-size = "2MB"
log-size = "64KiB"
body-size = "1MiB"
storage = "1MiB"
calls = 4
env = { GREETING = "${RELEASE_GREETING}, $${literal}" }
"""


def build_rust_plugins(source: Path) -> Path:
    """Returns the output directory. Panic messages contain source paths, so those are remapped."""
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    registry = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")) / "registry/src"
    remapped = {registry: "registry", source: "toolpen", sysroot: "rust"}
    flags = ["-Ctarget-feature=+simd128", *(f"--remap-path-prefix={old}={new}" for old, new in remapped.items())]
    command = ["cargo", "build", "--release", "--locked", "-p", "scenario-rust", "-p", "memory", "-p", "hostile"]
    environment = os.environ | {"CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags)}
    subprocess.run(command, cwd=source / "plugins", env=environment, check=True)
    return source / "target/guests/wasm32-wasip2/release"


def create_plugin_projects(home: Home, source: Path) -> None:
    """Runs `toolpen new` for each language, and builds the two C projects."""
    for language in ("rust", "python", "js", "c"):
        assert home.run_command("new", f"projects/starter-{language}", "--lang", language).text
    shutil.copytree(source / "tests/guests/scenario-c", home.user_directory / "projects/scenario-c")
    for name in ("starter-c", "scenario-c"):
        assert home.run_command("build", f"projects/{name}", timeout=BUILD_TIMEOUT).text
    assert home.run_command("grant", "starter-c", "--files", "read", "--yes").text


def add_plugins(home: Home, built: Path, site: MockServer, registry: OciRegistry) -> None:
    """Installs a plugin from each kind of source, and grants each kind of permission."""
    starter = (home.plugin_directory / "starter-c.wasm").read_bytes()
    files = {"scenario.wasm": (built / "scenario_rust.wasm").read_bytes(), "pinned.wasm": starter}
    published = home.make_directory("published", files)
    signer = CosignSigner(home, "publisher")
    signer.sign_file(published / "scenario.wasm")
    secrets = "api-secret\nAda\nscenario-secret\n"
    key = ["--key", signer.public_key_path]
    assert home.run_command("add", published / "scenario.wasm", *key, "--yes", input=secrets).text
    assert home.run_command("grant", "scenario", "--net", site.host, "--yes").text
    assert home.run_command("grant", "scenario", "--folder", home.make_directory("granted"), "--yes").text
    assert home.run_command("add", published / "pinned.wasm", "--sha256", hashlib.sha256(starter).hexdigest()).text
    for source in (f"{site.url}/downloaded.wasm", registry.push("team/pulled:1", starter), "memory"):
        assert home.run_command("add", source).text
    for name in ("downloaded", "pulled"):
        assert home.run_command("grant", name, "--files", "read", "--yes").text

    # The hostile guest reads its listing from this placeholder in its data section.
    placeholder = b"{}".ljust(1 << 16)
    header = {"right": "header", "host": site.host, "name": "Authorization", "prefix": "Bearer "}
    listing = json.dumps({"asks": [{"right": "host", "host": site.host}, header]}).encode().ljust(len(placeholder))
    home.add_plugin((built / "hostile.wasm").read_bytes().replace(placeholder, listing), "buckets")
    assert home.run_command("grant", "buckets", "--yes", input="site-secret\n").text


def store_knowledge_graph(home: Home, plugin: str) -> None:
    for kind, items in GRAPH.items():
        assert home.run_command("call", f"{plugin}_create_{kind}", json.dumps({kind: items})).text


def populate_plugin_stores(home: Home, issuer: MockIssuer) -> None:
    store_knowledge_graph(home, "memory")
    for user, client in connect_all_users(home, issuer):
        # Over 1,000 pages in total, so SQLite moves some of the data from the write-ahead log to the database file.
        for text in "ab":
            size = LARGE_VALUE_SIZE - 1
            assert client.call_tool("buckets_set", key="large", text=text, bytes=size).text == "done"
        for bucket in BUCKETS:
            value = format_expected_bucket_value(user, bucket)
            assert client.call_tool("buckets_set", bucket=bucket, key=KEY, text=value).text == "done"
        if not user:
            assert not client.call_tool("store_set", key="greeting", value="héllo").failed
            assert client.call_tool("store_increment", key="count", delta=41).text == "41"
            assert not client.call_tool("save_note", title="plan", text="Rest.").failed
            client.close()
    issuer.server.process.terminate()
    issuer.server.process.wait()


def dump_shared_store(home: Home, issuer: MockIssuer) -> list[list[str]]:
    """Stores the same data in Valkey, and returns the commands that recreate its keys."""
    valkey, settings = ValkeyServer(home), home.settings_path.read_text()
    home.env["RELEASE_STORE"] = valkey.url
    home.settings_path.write_text(SHARED_STORE_SETTING + settings)
    populate_plugin_stores(home, issuer)
    home.settings_path.write_text(settings)
    commands = []
    for key in sorted(valkey.run_command("KEYS", "*")):
        match valkey.run_command("TYPE", key):
            case "hash":
                commands.append(["HSET", key, *valkey.run_command("HGETALL", key)])
            case "zset":
                commands += [["ZADD", key, "0", member] for member in valkey.run_command("ZRANGE", key, 0, -1)]
            case _:
                commands.append(["SET", key, valkey.run_command("GET", key)])
    return commands


def list_schema_properties(schema: Json) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    return set(schema.get("properties", {})).union(*map(list_schema_properties, schema.values()))


def validate_release_fixtures(home: Home) -> None:
    """Fails unless the settings are complete, and one store has data both in its file and only in its log."""
    settings = SHARED_STORE_SETTING + home.settings_path.read_text()
    for name in list_schema_properties(home.run_command("generate", "schema").json):
        assert re.search(rf"(^|[\[.]){name}( =|[\].])", settings, re.MULTILINE), f"the settings lack `{name}`"
    with tempfile.TemporaryDirectory() as directory:
        copy = shutil.copy(home.path / "state/buckets/store.sqlite", directory)
        with closing(sqlite3.connect(copy)) as database:
            assert 0 < database.execute("SELECT count(*) FROM entries").fetchone()[0] < 3 * (len(BUCKETS) + 1)


def write_fixture_archive(home: Home, source: Path, placeholders: dict[str, str]) -> None:
    scratch = home.scratch_directory
    for path in list_template_files(scratch):
        text = path.read_text()
        for name, value in placeholders.items():
            text = text.replace(value, f"{{{name}}}")
        path.write_text(text)
    patterns = ["toolpen/**/*", "user/projects/**/*", "user/published/*", "user/*.pub", "prefix/share/**/*", "*.json"]
    paths = [path for pattern in patterns for path in sorted(scratch.glob(pattern)) if path.is_file()]
    with tarfile.open(FIXTURES_PATH, "w:xz", preset=9) as archive:
        for path in paths:
            if home.cache_directory in path.parents:
                continue
            for local_path in (scratch, source, Path.home()):
                assert f"{local_path}/".encode() not in path.read_bytes(), f"{path} contains {local_path}"
            entry = tarfile.TarInfo(str(path.relative_to(scratch)))
            entry.size, entry.mode = path.stat().st_size, path.stat().st_mode & 0o777
            with path.open("rb") as contents:
                archive.addfile(entry, contents)


def main(binary: Path, source: Path) -> None:
    built = build_rust_plugins(source)
    with tempfile.TemporaryDirectory() as scratch, Home(Path(scratch), shared_cache=False) as home:
        harness.home.TOOLPEN_BINARY = harness.http.TOOLPEN_BINARY = install_binary(home, binary)
        first_party = home.scratch_directory / "prefix/share/toolpen/plugins"
        first_party.mkdir(parents=True)
        shutil.copy(built / "memory.wasm", first_party)
        cache = source / "target/fixture-cache"
        cache.mkdir(exist_ok=True)
        home.cache_directory.symlink_to(cache)

        issuer, registry = MockIssuer(home), OciRegistry(home)
        site = MockServer(home, lambda _: MockResponse((home.plugin_directory / "starter-c.wasm").read_bytes()))
        home.env |= ENVIRONMENT
        home.make_directory("open")
        home.write_settings(SETTINGS.replace("{issuer}", issuer.mock.host))
        create_plugin_projects(home, source)
        block_external_requests(home)
        add_plugins(home, built, site, registry)

        assert home.run_command("add", "memory", "--name", "removed").text
        store_knowledge_graph(home, "removed")
        assert home.run_command("remove", "removed").text
        populate_plugin_stores(home, issuer)
        (home.scratch_directory / "valkey.json").write_text(json.dumps(dump_shared_store(home, issuer)))

        validate_release_fixtures(home)
        hosts = {"issuer": issuer.mock.host, "site": site.host, "registry": registry.host}
        write_fixture_archive(home, source, {"scratch": str(home.scratch_directory), **hosts})


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
