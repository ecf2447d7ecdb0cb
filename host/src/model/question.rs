//! Questions that a call can send to the client, and their answers.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::ChatMessage;

/// The key prefix of the host's own questions, which a plugin cannot use.
pub const HOST_QUESTION_KEY_PREFIX: &str = "toolpen";

/// How long a user has to answer.
pub const USER_ANSWER_TIMEOUT: Duration = Duration::from_mins(30);

pub type QuestionsByKey = BTreeMap<String, Question>;
pub type AnswersByKey = BTreeMap<String, Answer>;

#[derive(Clone, Debug)]
pub enum Question {
    Form { message: String, schema: Value },
    Url { message: String, url: String },
    Sampling { messages: Vec<ChatMessage>, system_prompt: Option<String>, max_tokens: u32, options: SamplingOptions },
    Roots,
}

impl Question {
    pub fn kind(&self) -> QuestionKind {
        match self {
            Self::Form { .. } => QuestionKind::Form,
            Self::Url { .. } => QuestionKind::Url,
            Self::Sampling { .. } => QuestionKind::Sampling,
            Self::Roots => QuestionKind::Roots,
        }
    }
}

/// The options that a plugin may set on a sampling request. `includeContext` is excluded, because it would disclose
/// the user's conversation to the plugin.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SamplingOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_sequences: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_preferences: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Map<String, Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QuestionKind {
    Form,
    Url,
    Sampling,
    Roots,
}

/// The kinds of question that a client can answer.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClientCapabilities {
    pub form: bool,
    pub url: bool,
    pub sampling: bool,
    pub roots: bool,
}

impl ClientCapabilities {
    pub fn supports(self, kind: QuestionKind) -> bool {
        match kind {
            QuestionKind::Form => self.form,
            QuestionKind::Url => self.url,
            QuestionKind::Sampling => self.sampling,
            QuestionKind::Roots => self.roots,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Answer {
    Elicitation(ElicitationResult),
    Sampled { message: ChatMessage, model: String, stop_reason: Option<String> },
    Roots(Vec<Root>),
}

impl Answer {
    pub fn is_answer_to(&self, question: &Question) -> bool {
        matches!(
            (self, question),
            (Self::Elicitation(_), Question::Form { .. } | Question::Url { .. })
                | (Self::Sampled { .. }, Question::Sampling { .. })
                | (Self::Roots(_), Question::Roots)
        )
    }
}

#[derive(Clone, Debug)]
pub enum ElicitationResult {
    Accepted(Map<String, Value>),
    Declined,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Root {
    pub uri: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}
