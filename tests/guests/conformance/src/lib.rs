//! The tools, resources and prompts that MCP's conformance suite expects, under the names that it calls.

mod client_requests;
mod content;
mod input_required;
mod notifications;
mod schemas;

use toolpen::Ask;

toolpen::plugin! {
    summary: "The fixtures of MCP's conformance suite.",
    asks: [Ask::sampling("to test sampling"), Ask::read_files("to test asking for roots")],
}
