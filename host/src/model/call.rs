//! The input and output of one call of a plugin.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ChatMessage, Content, Json, OptionalExtraFields, ResourceContents};

/// A function of a plugin, with its input. Names are the plugin's own, without the listed prefix.
#[derive(Clone, Debug)]
pub enum PluginAction {
    CallTool { name: String, arguments: Json },
    ReadResource { listed_uri: String, uri: String, variables: Json },
    GetPrompt { name: String, arguments: Json },
    Complete { target: CompletionTarget, argument: String, partial_value: String, context: Json },
    Describe,
}

#[derive(Clone, Debug)]
pub enum CompletionTarget {
    Prompt(String),
    Template(String),
}

#[derive(Debug)]
pub enum CallOutput {
    Tool(ToolResult),
    Resource(Vec<ResourceContents>),
    Prompt(PromptResult),
    Completion(Vec<String>),
    Listing(Box<super::Listing>),
}

#[derive(Debug, Default)]
pub struct ToolResult {
    pub content: Vec<Content>,
    pub structured: Option<Json>,
    pub is_error: bool,
    pub extra: OptionalExtraFields,
}

impl ToolResult {
    pub fn error(message: impl Into<String>) -> Self {
        Self { content: vec![Content::text(message)], is_error: true, ..Self::default() }
    }
}

#[derive(Debug)]
pub struct PromptResult {
    pub description: Option<String>,
    pub messages: Vec<ChatMessage>,
    pub extra: OptionalExtraFields,
}

/// Why a call produced no output. The message is written for a model.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct CallFailure {
    pub kind: CallFailureKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallFailureKind {
    BadArguments,
    NotFound,
    Failed,
    Crashed,
    TimedOut,
    /// Too many calls are waiting.
    Busy,
    /// The plugin needs an answer that this client cannot give.
    Unsupported(super::QuestionKind),
}

impl CallFailureKind {
    pub fn with_message(self, message: impl fmt::Display) -> CallFailure {
        CallFailure { kind: self, message: message.to_string() }
    }

    /// Returns the name that logs and metrics use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::BadArguments => "bad-arguments",
            Self::NotFound => "not-found",
            Self::Failed => "failed",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed-out",
            Self::Busy => "busy",
            Self::Unsupported(_) => "unsupported",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

/// Receives the progress and log messages of a running call.
pub trait CallReporter: Send + Sync {
    fn report_progress(&self, done: f64, total: Option<f64>, message: Option<&str>);
    /// `logger` names a part of the plugin.
    fn report_log(&self, level: LogLevel, logger: Option<&str>, data: &Value);
    fn accepts_progress(&self) -> bool;
    /// Returns the lowest level that it passes on, or `None` if it discards every log message.
    fn get_log_level(&self) -> Option<LogLevel>;
}
