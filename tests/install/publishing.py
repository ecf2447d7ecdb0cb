"""Two versions of a test plugin, and helpers that publish and sign them."""

import socket
import subprocess
from functools import cache

from harness import MockResponse, MockServer, build_hostile_plugin, wait_until

INPUT_SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}, "text": {"type": "string"}}}
COMMON_TOOLS = [{"name": name, "do": name, "input": INPUT_SCHEMA} for name in ("set", "get", "version")]
READ_PERMISSION = {"right": "read", "reason": "To read your notes."}


@cache
def build_plugin_v1():
    tools = [*COMMON_TOOLS, {"name": "old"}, {"name": "sum", "description": "Adds."}]
    return build_hostile_plugin(version="1.0", summary="Keeps notes.", tools=tools, asks=[READ_PERMISSION])


@cache
def build_plugin_v2():
    tools = [
        *COMMON_TOOLS,
        {"name": "new", "description": "Is new."},
        {"name": "sum", "description": "Adds.\nAnd tells."},
    ]
    host_permission = {"right": "host", "host": "example.com", "reason": "To back up."}
    return build_hostile_plugin(
        version="2.0", summary="Keeps notes.", tools=tools, asks=[READ_PERMISSION, host_permission]
    )


def publish_plugin_file(home, component, path="a/notes.wasm"):
    return home.make_directory("published", {path: component}) / path


def call_notes_tool(home, tool, arguments="{}"):
    return home.run_command("call", f"notes_{tool}", arguments).text.strip()


def inspect_notes_plugin(home):
    return home.run_command("inspect", "notes", "--json").json


def snapshot_home(home):
    """Returns the contents of every file in `home`, excluding the cache and the lock file."""
    files = [path for path in home.path.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path: path.read_bytes() for path in files if home.cache_directory not in path.parents}


def run_failing_command(home, *command):
    """Runs `command`, asserts that it fails without modifying `home`, and returns its output."""
    before = snapshot_home(home)
    error = home.run_command(*command).error
    assert snapshot_home(home) == before
    return error


def block_external_requests(home):
    """Routes non-loopback requests to a mock proxy that rejects them, and fails the test if there are any."""
    proxy = MockServer(home, lambda _: MockResponse(status=403))
    home.env |= {"HTTPS_PROXY": proxy.url, "HTTP_PROXY": proxy.url, "NO_PROXY": "127.0.0.1,localhost"}

    @home.callback
    def assert_no_proxied_requests():
        assert [request.target for request in proxy.requests] == []


def run_program(home, *command, cwd=None):
    env = {**home.env, "COSIGN_PASSWORD": ""}
    process = subprocess.run(command, env=env, cwd=cwd or home.user_directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


class CosignSigner:
    def __init__(self, home, name):
        run_program(home, "cosign", "generate-key-pair", "--output-key-prefix", name)
        self.home, self.public_key_path = home, home.user_directory / f"{name}.pub"
        self.options = ["--yes", "--key", f"{name}.key", "--use-signing-config=false", "--tlog-upload=false"]

    def sign_file(self, path):
        run_program(self.home, "cosign", "sign-blob", *self.options, "--bundle", f"{path}.sigstore.json", path)

    def sign_artifact(self, reference, *options):
        run_program(self.home, "cosign", "sign", *self.options, *options, reference.removeprefix("oci://"))


class OciRegistry:
    """A local Docker registry. With `htpasswd`, it requires authentication."""

    def __init__(self, home, htpasswd=None):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        self.home, self.host = home, f"127.0.0.1:{address[1]}"
        self.directory = home.make_directory(f"registry-{address[1]}", {"htpasswd": htpasswd or ""})
        (self.directory / "config.yml").write_text(
            f"version: 0.1\nhttp: {{addr: '{self.host}'}}\nstorage: {{filesystem: {{rootdirectory: .}}}}\n"
            + ("auth: {htpasswd: {realm: test, path: htpasswd}}\n" if htpasswd else "")
        )
        log = home.enter_context((self.directory / "log").open("w"))
        server = subprocess.Popen(
            ["docker-registry", "serve", "config.yml"], cwd=self.directory, stdout=log, stderr=log
        )
        home.callback(server.wait)
        home.callback(server.kill)
        wait_until(lambda: "listening on" in (self.directory / "log").read_text())

    def push(self, name, component, layer_media_type="application/wasm"):
        config = '{"architecture": "wasm", "os": "wasip2"}'
        directory = self.home.make_directory("pushed", {"plugin.wasm": component, "config.json": config})
        artifact = ["--config", "config.json:application/vnd.wasm.config.v0+json", f"plugin.wasm:{layer_media_type}"]
        run_program(self.home, "oras", "push", "--plain-http", f"{self.host}/{name}", *artifact, cwd=directory)
        return f"oci://{self.host}/{name}"
