"""Runs a Python MCP server on WASI. `toolpen_snapshot` imports it when the runtime is built."""
