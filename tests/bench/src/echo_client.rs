//! A stdio client that calls a server's echo tool.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use crate::request::ExpectedResult::{TextContains, TextEquals};
use crate::request::{CheckedRequest, generate_long_text, generate_unique_text};
use crate::server::ServerCommand;
use crate::stdio::StdioClient;

pub struct EchoClient {
    pub client: StdioClient,
    tool_name: String,
    may_wrap_result: bool,
}

impl EchoClient {
    /// Starts `server` and calls its echo tool for `warm_up_duration`, so that a JIT compiler has optimized it.
    pub fn connect(server: &ServerCommand, warm_up_duration: Duration) -> Result<Self> {
        let mut client = StdioClient::connect(server)?;
        let (tool_names, _) = client.list_tools()?;
        let tool_name = tool_names.into_iter().find(|name| name.ends_with("echo") || name.ends_with("greet"));
        let tool_name =
            tool_name.with_context(|| format!("{} lists no tool whose name ends in `echo`", server.name))?;
        let mut echo_client = Self { client, tool_name, may_wrap_result: server.may_wrap_result };
        echo_client.measure_throughput(warm_up_duration)?;
        Ok(echo_client)
    }

    /// The `greet` tool of the hello examples serves as an echo with a fixed prefix and suffix.
    fn create_request_builder(&self, generate_text: fn() -> String) -> impl Fn() -> CheckedRequest + use<> {
        let (tool_name, may_wrap_result) = (self.tool_name.clone(), self.may_wrap_result);
        move || match generate_text() {
            name if tool_name.ends_with("greet") => {
                let expected = TextEquals(format!("Hello, {name}!"));
                CheckedRequest::new_tool_call(&tool_name, json!({ "name": name }), expected)
            }
            text if may_wrap_result => {
                CheckedRequest::new_tool_call(&tool_name, json!({ "text": text }), TextContains(text))
            }
            text => CheckedRequest::new_echo_call(&tool_name, text),
        }
    }

    pub fn measure_throughput(&mut self, duration: Duration) -> Result<f64> {
        self.client.measure_throughput(duration, self.create_request_builder(generate_unique_text))
    }

    pub fn measure_paced_latencies(&mut self, duration: Duration) -> Result<Vec<f64>> {
        self.client.measure_paced_latencies(duration, self.create_request_builder(generate_unique_text))
    }

    pub fn measure_median_latency(&mut self, duration: Duration) -> Result<f64> {
        self.client.measure_median_latency(duration, self.create_request_builder(generate_unique_text))
    }

    pub fn measure_megabyte_latency(&mut self, duration: Duration) -> Result<f64> {
        self.client.measure_median_latency(duration, self.create_request_builder(|| generate_long_text(1_000_000)))
    }
}
