"""The loader works under the limits of the operating system, and recovers from I/O failures."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import TOOLPEN_BINARY, Client, compile_wat, wait_until


def build_plugin_returning_constant(value):
    """Returns a plain component with a data segment, for which wasmtime keeps a descriptor open."""
    return compile_wat(f"""(component
        (core module $m (memory 1) (data (i32.const 0) "data") (func (export "f") (result i32) i32.const {value}))
        (core instance $i (instantiate $m))
        (func (export "get") (result u32) (canon lift (core func $i "f"))))""")


def serve_after_shell_setup(home, setup, *wrapper):
    """Starts a server from a shell that first runs `setup`."""
    transport = home.spawn_process(*wrapper, "sh", "-c", f'{setup} && exec "$0" serve', TOOLPEN_BINARY)
    home.callback(transport.process.kill)
    return Client(transport)


def test_compilation_is_retried_once_the_cache_is_writable(cold_cache_home):
    home = cold_cache_home
    home.cache_directory.write_text("not a directory")
    home.add_plugin(build_plugin_returning_constant(7), "p")
    client = home.serve_stdio(precompile=False)
    wait_until(lambda: "cannot be written" in client.log)
    assert client.list_tools() == {}

    home.cache_directory.unlink()
    wait_until(client.list_tools)
    assert client.call_tool("p_get").text == "7"


def test_more_plugins_than_descriptors_can_be_called(home):
    descriptor_limit = 128
    for number in range(descriptor_limit + 1):
        home.add_plugin(build_plugin_returning_constant(number), f"p{number}")
    assert len(home.run_command("list", "--json").json["plugins"]) == descriptor_limit + 1
    client = serve_after_shell_setup(home, f"ulimit -n {descriptor_limit}")
    for number in [*range(descriptor_limit + 1), 0, 1]:
        assert client.call_tool(f"p{number}_get").text == str(number)


@pytest.mark.parametrize(
    ("limit", "sysctl"), [("watches", "fs.inotify.max_user_watches"), ("instances", "fs.inotify.max_user_instances")]
)
def test_exhausted_inotify_limit_is_named(home, limit, sysctl):
    # The limit is lowered only inside a new user namespace.
    unshare = ["unshare", "--user", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("user namespaces are unavailable")
    client = serve_after_shell_setup(home, f"echo 0 > /proc/sys/user/max_inotify_{limit}", *unshare)
    wait_until(lambda: sysctl in client.log)
    home.add_plugin("demo")
    wait_until(client.list_tools)


def test_removing_a_plugin_frees_its_kept_instance(home):
    home.add_plugin("hostile")
    home.write_settings('[plugins.hostile]\ninstance = "kept"')
    client = home.serve_stdio()

    def get_resident_mib():
        page_count = int(Path(f"/proc/{client.transport.process.pid}/statm").read_text().split()[1])
        return page_count * os.sysconf("SC_PAGE_SIZE") >> 20

    assert not client.call_tool("hostile_allocate", mib=200).failed
    before = get_resident_mib()
    assert before > 200
    assert home.run_command("remove", "hostile").status == 0
    wait_until(lambda: get_resident_mib() < before - 150)
