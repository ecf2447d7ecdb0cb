"""A harness that runs the real toolpen binary. Example:

def test_add(home: Home) -> None:
    home.add_plugin("demo")
    assert home.serve_stdio().call_tool("demo_add", a=1, b=2).text == "3"
"""

from .audit import read_audit_log
from .client import Client, RpcError, ToolResult, Transport
from .guests import build_hostile_plugin, call_hostile_tool, compile_wat, make_guest_step
from .home import CommandResult, Home
from .http import HttpServer, serve_http
from .mock import MockRequest, MockResponse, MockServer
from .paths import BUILT_PLUGINS_DIRECTORY, REPO_ROOT, TOOLPEN_BINARY, TOOLS_DIRECTORY, get_plugin_path
from .sdks import TypeScriptClient, create_python_client
from .stdio import StdioTransport
from .waiting import DEFAULT_TIMEOUT, wait_until
from .wire import HANDSHAKE_AND_STATELESS, HANDSHAKE_REVISION, REVISIONS, STATELESS_REVISION, Json

__all__ = [
    "BUILT_PLUGINS_DIRECTORY",
    "DEFAULT_TIMEOUT",
    "HANDSHAKE_AND_STATELESS",
    "HANDSHAKE_REVISION",
    "REPO_ROOT",
    "REVISIONS",
    "STATELESS_REVISION",
    "TOOLPEN_BINARY",
    "TOOLS_DIRECTORY",
    "Client",
    "CommandResult",
    "Home",
    "HttpServer",
    "Json",
    "MockRequest",
    "MockResponse",
    "MockServer",
    "RpcError",
    "StdioTransport",
    "ToolResult",
    "Transport",
    "TypeScriptClient",
    "build_hostile_plugin",
    "call_hostile_tool",
    "compile_wat",
    "create_python_client",
    "get_plugin_path",
    "make_guest_step",
    "read_audit_log",
    "serve_http",
    "wait_until",
]
