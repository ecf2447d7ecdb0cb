//! The result types of tools, resources, prompts and completion, and the conversions into them.

use crate::bindings::{prompts, tools};
use crate::return_type::FromData;
use crate::{Content, Contents, Message, Result};
use serde::Serialize;
use serde_json::Value;

/// A complete tool result, for combining content, structured output and metadata.
#[derive(Clone, Debug)]
pub struct ToolResult(pub(crate) tools::ToolResult);

impl ToolResult {
    pub fn new(content: impl IntoIterator<Item = Content>) -> Self {
        let content = content.into_iter().map(|block| block.0).collect();
        Self(tools::ToolResult { content, structured: None, is_error: false, extra: None })
    }

    /// Adds structured output. Declare its schema with the tool's `output_schema`.
    pub fn structured(self, data: &impl Serialize) -> Result<Self> {
        Ok(Self(tools::ToolResult { structured: Some(serde_json::to_string(data)?), ..self.0 }))
    }

    /// Marks the result as an error. Use it for an error that needs more than the message of an [`Error`](crate::Error).
    pub fn error(self) -> Self {
        Self(tools::ToolResult { is_error: true, ..self.0 })
    }

    /// Sets additional MCP fields, such as `_meta`.
    pub fn extra(self, fields: Value) -> Self {
        Self(tools::ToolResult { extra: Some(fields.to_string()), ..self.0 })
    }
}

impl<T: Into<Content>> From<T> for ToolResult {
    fn from(content: T) -> Self {
        Self::new([content.into()])
    }
}

impl From<Vec<Content>> for ToolResult {
    fn from(content: Vec<Content>) -> Self {
        Self::new(content)
    }
}

impl From<()> for ToolResult {
    fn from((): ()) -> Self {
        Self::new([])
    }
}

macro_rules! impl_from_scalar {
    ($($scalar:ty)*) => {$(
        impl From<$scalar> for ToolResult {
            fn from(value: $scalar) -> Self {
                value.to_string().into()
            }
        }
    )*};
}
impl_from_scalar!(bool char f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

impl FromData for ToolResult {
    fn from_data(data: &impl Serialize) -> Result<Self> {
        Self::new([]).structured(data)
    }
}

/// A complete prompt result, for adding a description or metadata to the messages.
#[derive(Clone, Debug)]
pub struct PromptResult(pub(crate) prompts::PromptResult);

impl PromptResult {
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        let messages = messages.into_iter().map(|message| message.0).collect();
        Self(prompts::PromptResult { description: None, messages, extra: None })
    }

    pub fn description(self, description: impl Into<String>) -> Self {
        Self(prompts::PromptResult { description: Some(description.into()), ..self.0 })
    }

    /// Sets additional MCP fields, such as `_meta`.
    pub fn extra(self, fields: Value) -> Self {
        Self(prompts::PromptResult { extra: Some(fields.to_string()), ..self.0 })
    }
}

impl<T: Into<Message>> From<T> for PromptResult {
    fn from(message: T) -> Self {
        Self::new([message.into()])
    }
}

impl From<Vec<Message>> for PromptResult {
    fn from(messages: Vec<Message>) -> Self {
        Self::new(messages)
    }
}

pub struct ResourceResult(pub(crate) Vec<Contents>);

impl From<Vec<Contents>> for ResourceResult {
    fn from(contents: Vec<Contents>) -> Self {
        Self(contents)
    }
}

impl From<Contents> for ResourceResult {
    fn from(contents: Contents) -> Self {
        Self(vec![contents])
    }
}

impl From<String> for ResourceResult {
    fn from(text: String) -> Self {
        Contents::text(text).into()
    }
}

impl From<&str> for ResourceResult {
    fn from(text: &str) -> Self {
        Contents::text(text).into()
    }
}

impl From<Vec<u8>> for ResourceResult {
    fn from(bytes: Vec<u8>) -> Self {
        Contents::bytes(bytes).into()
    }
}

impl From<&[u8]> for ResourceResult {
    fn from(bytes: &[u8]) -> Self {
        Contents::bytes(bytes).into()
    }
}

impl FromData for ResourceResult {
    fn from_data(data: &impl Serialize) -> Result<Self> {
        Ok(Contents::text(serde_json::to_string(data)?).mime_type("application/json").into())
    }
}

pub struct CompletionValues(pub(crate) Vec<String>);

impl<T: Into<String>> From<Vec<T>> for CompletionValues {
    fn from(values: Vec<T>) -> Self {
        Self(values.into_iter().map(Into::into).collect())
    }
}
