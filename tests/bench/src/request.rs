//! A request together with its expected result.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::jsonrpc::STATELESS_PROTOCOL_VERSION;

pub struct CheckedRequest {
    pub method: &'static str,
    /// A serialized JSON object.
    pub params: String,
    expected: ExpectedResult,
}

/// What must be true of a result, in addition to its not being an error.
pub enum ExpectedResult {
    TextEquals(String),
    TextContains(String),
    FileEquals(PathBuf, String),
    PathExists(PathBuf),
}

impl CheckedRequest {
    pub fn new(method: &'static str, params: Value, expected: ExpectedResult) -> Self {
        Self { method, params: params.to_string(), expected }
    }

    pub fn new_tool_call(tool_name: &str, arguments: Value, expected: ExpectedResult) -> Self {
        Self { method: "tools/call", params: format!(r#"{{"name":"{tool_name}","arguments":{arguments}}}"#), expected }
    }

    pub fn new_echo_call(tool_name: &str, text: String) -> Self {
        Self::new_tool_call(tool_name, json!({ "text": text }), ExpectedResult::TextEquals(text))
    }

    /// Adds the `_meta` fields that replace the handshake in [`STATELESS_PROTOCOL_VERSION`].
    pub fn into_stateless(mut self) -> Self {
        let meta = format!(
            r#","_meta":{{"{0}protocolVersion":"{STATELESS_PROTOCOL_VERSION}","{0}clientCapabilities":{{}}}}"#,
            "io.modelcontextprotocol/"
        );
        self.params.insert_str(self.params.len() - 1, &meta);
        self
    }

    pub fn check_result(&self, result: &RawValue) -> Result<()> {
        let text = extract_text(result)?;
        let is_expected = match &self.expected {
            ExpectedResult::TextEquals(expected) => text == *expected,
            ExpectedResult::TextContains(substring) => text.contains(substring),
            ExpectedResult::FileEquals(path, expected) => {
                std::fs::read_to_string(path).is_ok_and(|contents| contents == *expected)
            }
            ExpectedResult::PathExists(path) => path.exists(),
        };
        ensure!(is_expected, "unexpected result for {:.200}: {text:.400}", self.params);
        Ok(())
    }
}

#[derive(Deserialize)]
struct McpContentResult<'a> {
    #[serde(default, rename = "isError")]
    is_error: bool,
    #[serde(borrow, alias = "contents", alias = "messages")]
    content: Vec<ContentItem<'a>>,
}

#[derive(Deserialize)]
struct ContentItem<'a> {
    #[serde(borrow, default, alias = "data")]
    text: Cow<'a, str>,
    /// Set in a prompt message, which wraps its content item.
    content: Option<Box<ContentItem<'a>>>,
}

/// Returns the text of the first content item in the result of a tool, resource or prompt.
pub fn extract_text(result: &RawValue) -> Result<Cow<'_, str>> {
    let parsed = serde_json::from_str::<McpContentResult>(result.get()).ok().filter(|parsed| !parsed.is_error);
    let item = parsed.and_then(|parsed| parsed.content.into_iter().next());
    let item = item.with_context(|| format!("the call failed: {:.400}", result.get()))?;
    Ok(item.content.map_or(item.text, |inner| inner.text))
}

/// Returns a different text each time, so that a cached or misrouted result fails its check.
pub fn generate_unique_text() -> String {
    static UNIQUE_TEXT_COUNTER: AtomicU64 = AtomicU64::new(0);
    format!("hello {:010}", UNIQUE_TEXT_COUNTER.fetch_add(1, Ordering::Relaxed))
}

/// Returns a unique text of about `size` bytes that needs JSON escapes as often as source code does.
pub fn generate_long_text(size: usize) -> String {
    const SAMPLE_SOURCE_LINE: &str = "    let greeting = format!(\"Hello, {name}!\"); // as they say in the café\n";
    generate_unique_text() + &SAMPLE_SOURCE_LINE.repeat(size / SAMPLE_SOURCE_LINE.len())
}
