"""Two replicas behind nginx with a real Valkey, configured as in docs/deploy.md."""

import grp
import itertools
import json
import os
import pwd
import re
import shutil
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client

from harness import (
    DEFAULT_TIMEOUT,
    HANDSHAKE_REVISION,
    REPO_ROOT,
    STATELESS_REVISION,
    Home,
    HttpServer,
    create_python_client,
    make_guest_step,
    serve_http,
    wait_until,
)
from harness.http import HttpEndpoint, build_stateless_request, find_free_port

DEPLOY_DOCS = (REPO_ROOT / "docs/deploy.md").read_text()
TOKEN = "t" * 32


def start_listening_process(home: Home, port: int, program: str, *args: str | Path) -> subprocess.Popen:
    # conda-forge's nginx locates its files relative to argv[0], so the symlink is resolved.
    service = home.spawn_process(Path(shutil.which(program)).resolve(), *args)
    home.callback(service.close)
    home.callback(service.process.terminate)
    service.open(lambda _: None)

    def is_listening() -> bool:
        assert service.process.poll() is None, service.log
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_listening)
    return service.process


class ReplicatedDeployment:
    """Valkey and two replicas. Each replica has its own home, as it would on a separate machine."""

    def __init__(self, home: Home) -> None:
        self.home, self.store_port = home, find_free_port()
        self.start_store()
        self.replicas = [self.start_replica(name) for name in ("one", "two")]

    def start_store(self) -> None:
        options = (
            f"--bind 127.0.0.1 --port {self.store_port} --requirepass hunter2 --appendonly yes --appendfsync always"
        )
        self.store = start_listening_process(self.home, self.store_port, "valkey-server", *options.split())

    def start_replica(self, name: str, sealing_key: str = "k" * 32) -> HttpServer:
        replica_home = self.home.enter_context(Home(self.home.scratch_directory / name))
        for plugin in ("hostile", "neighbour"):
            replica_home.add_plugin("hostile", plugin)
        settings = re.search(r"```toml\n(store = .*?)```", DEPLOY_DOCS, re.DOTALL)[1]
        replica_home.write_settings(settings + '[plugins.neighbour]\nstorage = "100KiB"')
        replica_home.env["TOOLPEN_STORE"] = f"redis://:hunter2@127.0.0.1:{self.store_port}"
        replica_home.env |= {"TOOLPEN_SEALING_KEY": sealing_key, "TOOLPEN_TOKEN": TOKEN}
        replica = serve_http(replica_home, auth=True)
        replica.token = TOKEN
        return replica

    def start_proxy(self) -> HttpEndpoint:
        """Starts nginx with TLS, and returns an additional plain HTTP endpoint for `Client`."""
        directory, port, self.tls_port = self.home.make_directory("nginx"), find_free_port(), find_free_port()
        self.certificate = directory / "certificate.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        files = ["-keyout", directory / "key.pem", "-out", self.certificate]
        subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
        server_config = re.search(r"```nginx\n(.*?)```", DEPLOY_DOCS, re.DOTALL)[1]
        for documented_value, test_value in [
            ("10.0.0.1:8080", self.replicas[0].address),
            ("10.0.0.2:8080", self.replicas[1].address),
            ("listen 443 ssl;", f"listen 127.0.0.1:{self.tls_port} ssl; listen 127.0.0.1:{port};"),
            ("/etc/ssl/toolpen", str(directory)),
        ]:
            assert documented_value in server_config
            server_config = server_config.replace(documented_value, test_value)
        temp_path_directives = (
            f"{kind}_temp_path {directory};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        user = f"{pwd.getpwuid(os.getuid()).pw_name} {grp.getgrgid(os.getgid()).gr_name}"
        main_config = f"user {user}; daemon off; master_process off; pid {directory}/pid; events {{}}"
        (directory / "nginx.conf").write_text(
            f"{main_config} http {{ access_log off; {' '.join(temp_path_directives)} {server_config} }}"
        )
        start_listening_process(self.home, port, "nginx", "-e", "stderr", "-c", directory / "nginx.conf")
        return HttpEndpoint(self.home, f"http://127.0.0.1:{port}/mcp", TOKEN)

    def have_all_replicas_served(self) -> bool:
        return all(b'outcome="ok"' in replica.fetch("GET", "/metrics").body for replica in self.replicas)


@pytest.fixture
def replicated_deployment(home: Home) -> ReplicatedDeployment:
    return ReplicatedDeployment(home)


def test_replay_started_on_one_replica_finishes_on_another(replicated_deployment: ReplicatedDeployment) -> None:
    proxy, (first, second) = replicated_deployment.start_proxy(), replicated_deployment.replicas
    steps = [make_guest_step("ask_form", key="first"), make_guest_step("ask_form", key="second")]

    def run_elicitation_round(endpoint: HttpEndpoint, previous_result: dict | None = None) -> dict:
        params = {"name": "hostile_steps", "arguments": {"steps": steps}}
        if previous_result:
            answers = {
                key: {"action": "accept", "content": {"allow": "always"}} for key in previous_result["inputRequests"]
            }
            params |= {"requestState": previous_result["requestState"], "inputResponses": answers}
        return endpoint.post(build_stateless_request("tools/call", params, {"elicitation": {}})).json

    # After the second round, the first answer exists only in the encrypted `requestState`.
    input_required = run_elicitation_round(first, run_elicitation_round(first)["result"])["result"]
    assert list(input_required["inputRequests"]) == ["second"]
    first.process.kill()
    first.process.wait()
    assert "always" in run_elicitation_round(proxy, input_required)["result"]["content"][0]["text"]
    assert second.get_metric('calls_total{plugin="hostile",outcome="ok"}') == 1

    other_key_replica = replicated_deployment.start_replica("three", sealing_key="x" * 32)
    assert "requestState" in run_elicitation_round(other_key_replica, input_required)["error"]["message"]


def test_killing_replica_loses_no_acknowledged_write(replicated_deployment: ReplicatedDeployment) -> None:
    proxy, acknowledged_keys, stop_event = replicated_deployment.start_proxy(), [], threading.Event()

    def write_store_keys_until_stopped(writer: int) -> None:
        numbers = itertools.count()
        while not stop_event.is_set():
            key = f"{writer}-{next(numbers)}"
            response = proxy.post(
                build_stateless_request("tools/call", {"name": "hostile_set", "arguments": {"key": key}})
            )
            if response.status != 502:
                assert response.json["result"]["content"][0]["text"] == "done"
                acknowledged_keys.append(key)

    with ThreadPoolExecutor() as pool:
        writers = pool.map(write_store_keys_until_stopped, range(4))
        try:
            wait_until(lambda: len(acknowledged_keys) > 100 and replicated_deployment.have_all_replicas_served())
            replicated_deployment.replicas[0].process.kill()
            before = len(acknowledged_keys)
            wait_until(lambda: len(acknowledged_keys) > before + 100)
        finally:
            stop_event.set()
        list(writers)
    assert set(json.loads(proxy.connect(STATELESS_REVISION).call_tool("hostile_keys").text)) >= set(acknowledged_keys)


@pytest.mark.anyio
async def test_sessions_are_sticky_and_proxy_terminates_tls(
    home: Home, replicated_deployment: ReplicatedDeployment
) -> None:
    proxy = replicated_deployment.start_proxy()
    for revision, sse in [
        (HANDSHAKE_REVISION, False),
        ("2025-03-26", False),
        ("2024-11-05", True),
        (HANDSHAKE_REVISION, True),
    ]:
        client = proxy.connect(revision, sse=sse, elicit=lambda _: {"action": "decline"})
        assert [client.call_tool("hostile_increment", key=f"{revision}{sse}").text for _ in range(9)] == list(
            "123456789"
        )
        assert revision < HANDSHAKE_REVISION or "Declined" in client.call_tool("hostile_ask_form").text

    ssl_context = ssl.create_default_context(cafile=replicated_deployment.certificate)
    async with httpx2.AsyncClient(
        verify=ssl_context, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=DEFAULT_TIMEOUT
    ) as http_client:
        transport = streamable_http_client(
            f"https://127.0.0.1:{replicated_deployment.tls_port}/mcp", http_client=http_client
        )
        async with create_python_client(home, server=transport, revision=STATELESS_REVISION) as client:
            assert (await client.call_tool("hostile_increment", {"key": f"{HANDSHAKE_REVISION}True"})).content[
                0
            ].text == "10"


def test_state_is_shared_between_replicas(replicated_deployment: ReplicatedDeployment) -> None:
    first, second = (replica.connect(STATELESS_REVISION) for replica in replicated_deployment.replicas)
    for key, text in [("clé\0 (", "value"), ("empty", "")]:
        first.call_tool("hostile_set", key=key, text=text)
        assert second.call_tool("hostile_get", key=key).text == text
        assert second.call_tool("hostile_get", bucket="other", key=key).text == "nothing"
        assert second.call_tool("neighbour_get", key=key).text == "nothing"
        second.call_tool("hostile_delete", key=key)
        assert first.call_tool("hostile_get", key=key).text == "nothing"

    first.call_tool("hostile_set_many", key="k", count=2500)
    assert json.loads(second.call_tool("hostile_keys").text) == sorted(f"k{number}" for number in range(2500))

    calls = [
        (client, client.start_call("hostile_append_value", key="log", text="x")) for client in [first, second] * 20
    ]
    assert {client.finish_call(call).text for client, call in calls} == {"done"}
    assert first.call_tool("hostile_get", key="log").text == "x" * 40


def test_storage_quota_applies_across_replicas_and_buckets(replicated_deployment: ReplicatedDeployment) -> None:
    first, second = (replica.connect(STATELESS_REVISION) for replica in replicated_deployment.replicas)
    assert first.call_tool("neighbour_set", key="a", bytes=60_000).text == "done"
    assert second.call_tool("neighbour_set", key="a", bytes=70_000).text == "done"
    assert "storage" in first.call_tool("neighbour_set", bucket="other", key="b", bytes=60_000).error
    assert "storage" in first.call_tool("neighbour_set_many", key="k" * 100, count=500).error
    assert json.loads(second.call_tool("neighbour_keys").text) == ["a"]
    second.call_tool("neighbour_delete", key="a")
    assert first.call_tool("neighbour_set", key="b", bytes=100_000).text == "done"


def test_replica_recovers_after_store_crash(replicated_deployment: ReplicatedDeployment) -> None:
    replica = replicated_deployment.replicas[0]
    client, other_client = (replica.connect(STATELESS_REVISION) for replica in replicated_deployment.replicas)
    assert client.call_tool("hostile_set", key="a", text="kept").text == "done"
    assert other_client.call_tool("hostile_get", key="a").text == "kept"
    replicated_deployment.store.kill()
    replicated_deployment.store.wait()
    error = client.call_tool("hostile_set", key="a", text="lost").error
    assert "`store`" in error and "hunter2" not in error + replica.log
    assert client.call_tool("hostile_count").text == "1"

    replicated_deployment.start_store()
    assert client.call_tool("hostile_get", key="a").text == "kept"
    assert other_client.call_tool("hostile_set", key="a", text="new").text == "done"
