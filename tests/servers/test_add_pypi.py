"""`toolpen add pypi:` against a mock index, and `toolpen build` for a server's script."""

import pytest

from harness import TOOLPEN_BINARY, wait_until
from harness.package_registries import (
    PythonIndex,
    add_server,
    call_probe,
    create_python_server,
    create_tarball,
    read_package_files,
)


@pytest.fixture
def index(home):
    index = PythonIndex(home)
    home.env = {name: value for name, value in home.env.items() if not name.startswith(("UV_", "PIP_"))}
    home.env |= {"UV_DEFAULT_INDEX": f"{index.url}/simple", "PATH": ""}
    return index


def publish_server(index, version="1.0", expression="1", prelude="", requires=()):
    files = {"notes/__init__.py": create_python_server(expression, prelude)}
    return index.publish("notes-mcp", version, files, requires=requires, scripts={"notes": "notes:main"})


def test_a_package_is_locked_until_an_update(home, index):
    index.publish("library", "1.0")
    publish_server(index, expression="[library.VERSION, sys.argv[1:]]", prelude="import library", requires=["library"])
    assert add_server(home, "pypi:Notes_MCP==1.0", "--", "--flag").text
    assert "up to date" in home.run_command("update", "--yes").text
    index.publish("library", "2.0")
    publish_server(index, "2.0")
    assert add_server(home, "pypi:notes-mcp==1.0").text
    assert call_probe(home) == ["1.0", ["--flag"]]
    assert "from 1.0 to 2.0" in home.run_command("update", "--yes").text
    assert call_probe(home) == ["2.0", ["--flag"]]


def test_a_server_that_a_newer_dependency_breaks_gets_the_versions_of_its_release(home, index):
    index.publish("library", "1.0")
    index.publish("library", "2.0", {"library.py": ""}, year=2022)
    publish_server(index, expression="VERSION", prelude="from library import VERSION", requires=["library"])
    assert add_server(home, "pypi:notes-mcp").text
    assert call_probe(home) == "1.0"
    assert "up to date" in home.run_command("update", "--yes").text


def test_a_package_without_a_console_script_runs_as_a_module(home, index):
    index.publish("notes", files={"notes/__init__.py": "", "notes/__main__.py": create_python_server("__package__")})
    assert add_server(home, "pypi:notes").text
    assert call_probe(home) == "notes"


def test_a_native_dependency_is_named_instead_of_selecting_an_older_server(home, index):
    index.publish("native", tag="cp314-cp314-manylinux_2_17_x86_64")
    publish_server(index, "1.0")
    publish_server(index, "2.0", requires=["native"])
    assert "native code that the Python runtime lacks, in native 1.0" in add_server(home, "pypi:notes-mcp").error
    assert not list(home.plugin_directory.iterdir())


def test_no_build_script_runs(home, index):
    marker = home.user_directory / "script-ran"
    index.publish_file("unbuilt", "unbuilt-1.0.tar.gz", create_tarball({"setup.py": f"open('{marker}', 'w')"}))
    publish_server(index, requires=["unbuilt"])
    assert "unbuilt" in add_server(home, "pypi:notes-mcp").error
    files = {"server.py": "import unbuilt", "uv.toml": "[pip]\nno-binary = ['unbuilt']"}
    assert "unbuilt" in add_server(home, f"pypi:{home.make_directory('app', files)}").error
    assert not marker.exists()


def test_a_wheel_that_differs_from_its_hash_is_refused(home, index):
    path = publish_server(index)
    other_index = PythonIndex(home)
    index.files[path] = other_index.files[publish_server(other_index, expression="2")]
    assert "hash" in add_server(home, "pypi:notes-mcp").error.lower()
    assert not list(home.plugin_directory.iterdir())


def test_a_private_index_from_pip_conf_is_used(home, index):
    private_index = PythonIndex(home, credentials="user:fake-password")
    publish_server(private_index)
    del home.env["UV_DEFAULT_INDEX"]
    url = f"http://user:fake-password@{private_index.host}/simple"
    home.make_directory(".config/pip", {"pip.conf": f"[global]\nindex-url = {url}\n"})
    assert add_server(home, "pypi:notes-mcp").text
    assert b"fake-password" not in (home.plugin_directory / "mock.wasm").read_bytes()


@pytest.mark.parametrize(("header", "expected"), [("", "2.0"), ('# dependencies = ["library<2"]', "1.0")])
def test_a_script_declares_its_dependencies_or_they_are_inferred(home, index, header, expected):
    index.publish("library", "1.0")
    index.publish("library", "2.0")
    prelude = (
        f"\ufeff# /// script\r\n{header}\r\n# ///\r\nimport helper\ntry:\n  import absent\nexcept ImportError: pass"
    )
    files = {"tool.py": create_python_server("helper.VERSION", prelude), "helper.py": "from library import VERSION"}
    home.make_directory("", {**files, "unrelated.py": "import absent"})
    assert add_server(home, "pypi:./tool.py").text
    assert call_probe(home) == expected
    assert "project/unrelated.py" not in read_package_files(home)


def test_a_project_follows_its_lock_and_is_packed_without_hidden_files(home, index):
    index.publish("library", "1.0")
    index.publish("library", "2.0")
    code = create_python_server("[library.VERSION, version('app')]", "import library\nfrom importlib.metadata import *")
    files = {
        "pyproject.toml": "[project]\nname='app'\nversion='3.1'\ndependencies=['library']\nscripts={app='app:main'}",
        "uv.lock": "[[package]]\nname = 'library'\nversion = '1.0'",
        "src/app/__init__.py": code,
        **dict.fromkeys([".env", "venv/pyvenv.cfg", "venv/lib/a.py"], ""),
    }
    home.make_directory("app", files)
    assert add_server(home, "pypi:./app").text
    assert call_probe(home) == ["1.0", "3.1"]
    packed = {path for path in read_package_files(home) if path.startswith("project/")}
    assert packed == {"project/pyproject.toml", "project/uv.lock", "project/src/app/__init__.py"}


def test_a_requirement_on_a_url_is_refused(home, index):
    home.make_directory("app", {"server.py": "", "requirements.txt": f"library @ {index.url}/library.tar.gz"})
    assert "not a package in an index" in add_server(home, "pypi:./app").error
    assert not index.requests


def test_watch_reloads_a_script_on_each_save_and_keeps_its_grants(home, index):
    script = home.make_directory("app") / "tool.py"
    script.write_text(create_python_server())
    assert add_server(home, f"pypi:{script}", "--env", "REGION=eu").text
    watcher = home.spawn_process(TOOLPEN_BINARY, "build", "--watch", script)
    home.callback(watcher.process.kill)
    wait_until(lambda: "Waiting" in watcher.log)
    script.write_text(create_python_server("os.environ['REGION']", "import os"))
    wait_until(lambda: watcher.log.count("Waiting") > 1)
    assert call_probe(home) == "eu"


def test_a_project_cannot_make_uv_start_a_build(home, index):
    index.publish_file("unbuilt", "unbuilt-1.0.tar.gz", create_tarball({"setup.py": ""}))
    # With these variables the dynamic loader of any process creates a file. `LD_PRELOAD` would run code instead.
    variables = f"{{ LD_DEBUG = 'files', LD_DEBUG_OUTPUT = '{home.user_directory}/build-ran' }}"
    settings = f"extra-build-variables.unbuilt = {variables}\n[pip]\nno-binary = ['unbuilt']\nno-build-isolation = true"
    directory = home.make_directory("app", {"server.py": "import unbuilt", "uv.toml": settings})
    assert "unbuilt" in add_server(home, f"pypi:{directory}").error
    assert not list(home.user_directory.glob("build-ran*"))


@pytest.mark.parametrize(("file_name", "table"), [("uv.toml", "index"), ("pyproject.toml", "tool.uv.index")])
def test_the_index_of_a_project_is_used(home, index, file_name, table):
    index.publish("library", "1.0")
    settings = f"[[{table}]]\nurl = '{home.env.pop('UV_DEFAULT_INDEX')}'\ndefault = true"
    files = {"server.py": create_python_server("library.VERSION", "import library"), file_name: settings}
    assert add_server(home, f"pypi:{home.make_directory('app', files)}").text
    assert "site-packages/library.py" in read_package_files(home)
