"""Loopback mocks of an npm registry and a Python package index, and minimal MCP servers to publish there."""

import base64
import hashlib
import io
import json
import ssl
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from .home import CommandResult, Home
from .mock import MockRequest, MockResponse, MockServer
from .wire import Json

# The first test to add a server compiles its runtime.
ADD_TIMEOUT = 600

Files = Mapping[str, str | bytes]


def create_javascript_server(expression: str = "1", prelude: str = "", tool: str = "probe") -> str:
    """Returns a script, valid as CommonJS and as ESM, whose one tool returns `expression` as JSON."""
    return f"""{prelude}
const respond = async ({{ method, params }}) => ({{
  initialize: async () => ({{
    protocolVersion: "2025-06-18", capabilities: {{ tools: {{}} }}, serverInfo: {{ name: "mock", version: "1" }},
  }}),
  "tools/list": async () => ({{ tools: [{{ name: "{tool}", inputSchema: {{ type: "object" }} }}] }}),
  "tools/call": async () => ({{ content: [{{ type: "text", text: JSON.stringify({expression}) }}] }}),
}})[method]?.();
let pending = "";
process.stdin.on("data", (chunk) => {{
  const lines = (pending + chunk).split("\\n");
  pending = lines.pop();
  for (const message of lines.map((line) => JSON.parse(line)).filter((message) => "id" in message)) {{
    respond(message).catch((error) => ({{ isError: true, content: [{{ type: "text", text: error.stack }}] }}))
      .then((result) => result ? {{ result }} : {{ error: {{ code: -32601, message: "Method not found" }} }})
      .then((body) => process.stdout.write(JSON.stringify({{ jsonrpc: "2.0", id: message.id, ...body }}) + "\\n"));
  }}
}});
"""


def create_python_server(expression: str = "1", prelude: str = "", tool: str = "probe") -> str:
    """Returns a module with a `main` function, whose one tool returns `expression` as JSON."""
    return f"""{prelude}
import json, sys

def respond(method):
    if method == "initialize":
        server_info = dict(name="mock", version="1")
        return dict(result=dict(protocolVersion="2025-06-18", capabilities=dict(tools={{}}), serverInfo=server_info))
    if method == "tools/list":
        return dict(result=dict(tools=[dict(name="{tool}", inputSchema=dict(type="object"))]))
    if method == "tools/call":
        return dict(result=dict(content=[dict(type="text", text=json.dumps({expression}))]))
    return dict(error=dict(code=-32601, message="Method not found"))

def main():
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            print(json.dumps(dict(jsonrpc="2.0", id=message["id"], **respond(message["method"]))), flush=True)

if __name__ == "__main__":
    main()
"""


def add_server(home: Home, source: str, *options: str | Path) -> CommandResult:
    """Runs `toolpen add` with the plugin name `mock`."""
    return home.run_command("add", source, "--name", "mock", "--yes", *options, timeout=ADD_TIMEOUT)


def call_probe(home: Home) -> Json:
    """Returns the value that the tool of the plugin `mock` computes."""
    return home.run_command("call", "mock_probe", timeout=ADD_TIMEOUT).json


def read_package_files(home: Home) -> dict[str, bytes]:
    """Returns the files that are packed in the plugin `mock`."""
    _, _, archive = (home.plugin_directory / "mock.wasm").read_bytes().partition(b"toolpen:package/files@1")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        return {member.name: file.read() for member in files if (file := files.extractfile(member))}


def create_tarball(files: Files, extra_members: Sequence[tarfile.TarInfo] = ()) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, contents in files.items():
            data = contents.encode() if isinstance(contents, str) else contents
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
        for member in extra_members:
            archive.addfile(member)
    return buffer.getvalue()


class NpmRegistry(MockServer):
    """With `token`, it refuses requests that lack it."""

    def __init__(self, home: Home, token: str | None = None, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(home, self._respond, tls)
        self._token = token
        self.packuments: dict[str, Json] = {}
        self.tarballs: dict[str, bytes] = {}

    def publish(
        self,
        name: str,
        version: str = "1.0.0",
        files: Files | None = None,
        *,
        tag: str = "latest",
        tarball: bytes | None = None,
        **fields: Any,
    ) -> Json:
        """Returns the version's metadata, which a test may change. By default the package exports its version."""
        manifest = {"name": name, "version": version, **fields}
        files = {"package.json": json.dumps(manifest), **(files or {"index.js": f"module.exports = '{version}'"})}
        path = f"/{name}/-/{version}.tgz"
        self.tarballs[path] = tarball or create_tarball(files)
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(self.tarballs[path]).digest()).decode()
        packument = self.packuments.setdefault(name, {"dist-tags": {}, "versions": {}})
        packument["dist-tags"][tag] = version
        packument["versions"][version] = {**manifest, "dist": {"tarball": self.url + path, "integrity": integrity}}
        return packument["versions"][version]

    def publish_server(
        self, name: str, code: str, version: str = "1.0.0", files: Files | None = None, **fields: Any
    ) -> Json:
        files = {"cli.js": f"#!/usr/bin/env node\n{code}", **(files or {})}
        return self.publish(name, version, files, **{"bin": "./cli.js", **fields})

    def _respond(self, request: MockRequest) -> MockResponse:
        path = unquote(urlsplit(request.target).path)
        if self._token and request.headers["Authorization"] != f"Bearer {self._token}":
            return MockResponse(status=401)
        if path in self.tarballs:
            return MockResponse(self.tarballs[path])
        packument = self.packuments.get(path[1:])
        return MockResponse(json.dumps(packument).encode(), status=200 if packument else 404)


class PythonIndex(MockServer):
    """With `credentials`, as `USER:PASSWORD`, it refuses requests that lack them."""

    def __init__(self, home: Home, credentials: str | None = None) -> None:
        super().__init__(home, self._respond)
        self._authorization = credentials and f"Basic {base64.b64encode(credentials.encode()).decode()}"
        self._listings: dict[str, list[Json]] = {}
        self.files: dict[str, bytes] = {}

    def publish(
        self,
        name: str,
        version: str = "1.0",
        files: Files | None = None,
        *,
        requires: Sequence[str] = (),
        scripts: Mapping[str, str] | None = None,
        tag: str = "py3-none-any",
        year: int = 2020,
    ) -> str:
        """Returns the wheel's key in `files`. By default the package has a module whose `VERSION` is its version."""
        module = name.replace("-", "_")
        metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
        metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
        entry_points = ["[console_scripts]", *(f"{key} = {target}" for key, target in (scripts or {}).items())]
        directory = f"{module}-{version}.dist-info"
        contents = {
            **(files or {f"{module}.py": f"VERSION = '{version}'"}),
            f"{directory}/METADATA": "\n".join([*metadata, ""]),
            f"{directory}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
            f"{directory}/entry_points.txt": "\n".join([*entry_points, ""]),
        }
        record = "".join(f"{path},,\n" for path in [*contents, f"{directory}/RECORD"])
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as wheel:
            for path, data in {**contents, f"{directory}/RECORD": record}.items():
                wheel.writestr(path, data)
        return self.publish_file(name, f"{module}-{version}-{tag}.whl", buffer.getvalue(), year)

    def publish_file(self, name: str, file_name: str, contents: bytes, year: int = 2020) -> str:
        path = f"/files/{file_name}"
        self.files[path] = contents
        entry = {"filename": file_name, "url": path, "upload-time": f"{year}-01-01T00:00:00Z"}
        entries = self._listings.setdefault(f"/simple/{name}/", [])
        entries.append({**entry, "hashes": {"sha256": hashlib.sha256(contents).hexdigest()}})
        return path

    def _respond(self, request: MockRequest) -> MockResponse:
        if self._authorization and request.headers["Authorization"] != self._authorization:
            return MockResponse(status=401)
        if request.target in self._listings:
            body = json.dumps({"files": self._listings[request.target]}).encode()
            return MockResponse(body, headers={"Content-Type": "application/vnd.pypi.simple.v1+json"})
        return MockResponse(self.files.get(request.target, b""), status=200 if request.target in self.files else 404)
