//! A server: a WASI command that speaks MCP on its stdin and stdout, with toolpen as its client.
//!
//! Each instance has a thread, which `supervisor` starts. On it, the guest and one task for each call take turns, and
//! share a `session::ServerSession` without locks. Other threads reach the instance through a [`ServerInstance`].

mod calls;
mod command;
mod connection;
mod decoding;
mod execution;
mod framing;
mod go;
mod handle;
mod handshake;
mod incoming;
mod lifecycle;
mod listing;
mod observer;
mod questions;
mod requests;
mod session;
mod stdio;
mod supervisor;
mod value_count;

pub use self::command::{ServerCommand, is_server_component, wrap_core_command};
pub use self::handle::{ServerCall, ServerCallStep, ServerInstance, ServerPurpose, ServerRequest};
pub use self::observer::ServerObserver;
pub use self::supervisor::{describe_server, start_server};
