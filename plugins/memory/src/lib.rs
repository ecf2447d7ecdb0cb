//! The tools of the reference knowledge-graph server with the same names and parameters, on the plugin's store.

mod graph;
mod import;
mod page;
mod read;
mod write;

use toolpen::serde::Serialize;
use toolpen::{Result, ToolResult, serde_json};

toolpen::plugin! {
    summary: "Remembers entities, facts about them and their relations, from one conversation to the next.",
}

/// Returns `text_value` as indented JSON text. As in the reference server, it may be only a part of `structured`.
fn build_json_result(text_value: &impl Serialize, structured: &impl Serialize) -> Result<ToolResult> {
    ToolResult::from(serde_json::to_string_pretty(text_value)?).structured(structured)
}
