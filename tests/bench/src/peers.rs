//! The servers that toolpen is compared with by default.

use crate::paths::{get_cargo_target_path, get_checkout_path};
use crate::server::{ServerCommand, ServerKind};

const REFERENCE_FILES_SCRIPT: &str = "tests/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js";

pub fn list_builtin_peers() -> Vec<ServerCommand> {
    vec![
        ServerCommand::new("rmcp", ServerKind::Rmcp, get_cargo_target_path("bench/peers/release/rmcp-echo"))
            .with_make_goal("bench-peer-rmcp"),
        build_node_command("TypeScript SDK", ServerKind::TypeScriptSdk, "tests/bench/peers/echo.mjs"),
        ServerCommand::new("Python SDK", ServerKind::PythonSdk, get_cargo_target_path("tools/venv/bin/python"))
            .with_arguments([get_checkout_path("tests/bench/peers/echo.py")])
            .with_make_goal("bench-peer-python"),
        build_hyper_mcp_command(),
        build_act_command(),
        build_node_command("reference server", ServerKind::ReferenceFiles, REFERENCE_FILES_SCRIPT),
    ]
}

fn build_node_command(name: &str, kind: ServerKind, script_path: &str) -> ServerCommand {
    ServerCommand::new(name, kind, "node")
        .with_arguments([get_checkout_path(script_path)])
        .with_make_goal("bench-peer-node")
}

/// Configured, like toolpen, to print no log line for a successful call.
fn build_hyper_mcp_command() -> ServerCommand {
    let directory = get_cargo_target_path("bench/hyper-mcp");
    let mut command = ServerCommand::new("hyper-mcp", ServerKind::WebAssemblyPeer, directory.join("bin/hyper-mcp"))
        .with_arguments(["--config-file".into(), directory.join("config.json")])
        .with_env("RUST_LOG", "warn")
        .with_env("HYPER_MCP_LOG_PATH", directory.join("log"))
        .with_make_goal("bench-peer-hyper-mcp");
    command.needs_padded_requests = true;
    command
}

fn build_act_command() -> ServerCommand {
    ServerCommand::new("ACT", ServerKind::WebAssemblyPeer, get_cargo_target_path("bench/act/bin/act"))
        .with_arguments(["run", "--mcp", "--no-audit"])
        .with_arguments([get_cargo_target_path("bench/plugins/act-echo.wasm")])
        .with_env("XDG_DATA_HOME", get_cargo_target_path("bench/act/data"))
        .with_make_goal("bench-peer-act")
}
