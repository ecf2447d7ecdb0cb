//! A test plugin whose `toolpen:plugin/tools.call` export is async. The component model lifts only a function with an
//! async type that way, so `build.rs` changes the type in a copy of the WIT.

use exports::toolpen::plugin::tools::{Annotations, Guest, Tool, ToolResult};
use toolpen::plugin::types::{Content, Failure, Text};
use wasip3::clocks::monotonic_clock;

wit_bindgen::generate!({
    inline: "
        package test:async-plugin;
        world async-plugin {
            import toolpen:plugin/report@0.1.0;
            export toolpen:plugin/tools@0.1.0;
        }
    ",
    path: concat!(env!("OUT_DIR"), "/wit"),
    generate_all,
});

struct AsyncPlugin;
export!(AsyncPlugin);

impl Guest for AsyncPlugin {
    fn list_tools() -> Vec<Tool> {
        vec![Tool {
            name: "echo".into(),
            title: None,
            description: Some("Sleeps, reports progress and returns its arguments.".into()),
            input_schema: r#"{"type":"object"}"#.into(),
            output_schema: None,
            annotations: Annotations { read_only: Some(true), destructive: None, idempotent: None, open_world: None },
            extra: None,
        }]
    }

    async fn call(_name: String, arguments: String) -> Result<ToolResult, Failure> {
        monotonic_clock::wait_for(1_000_000).await;
        toolpen::plugin::report::progress(1.0, None, None);
        let content = vec![Content::Text(Text { text: arguments, extra: None })];
        Ok(ToolResult { content, structured: None, is_error: false, extra: None })
    }
}
