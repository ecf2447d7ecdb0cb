//! Sends questions to the user or the client's model during a call.
//!
//! **Ask before any side effect.** A new question fails with [`Error::Pending`]. Propagate it with
//! `?`: toolpen asks the client and reruns the call from the start, and the same `key` then returns
//! the answer. Code before the last question runs more than once.
//!
//! To send several questions in one round trip, call all the functions before the first `?`.

use crate::arguments::from_json;
use crate::bindings::client::{self, Unanswered};
use crate::schema::build_form_schema;
use crate::{Content, Error, Message, Result};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use client::Root;

/// The kinds of question that this call supports, given the client's capabilities and the plugin's grants.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    pub form: bool,
    pub url: bool,
    pub sampling: bool,
    pub roots: bool,
}

/// Returns the kinds of question that this call supports.
pub fn can() -> Abilities {
    let flags = client::can();
    Abilities {
        form: flags.contains(client::Abilities::FORM),
        url: flags.contains(client::Abilities::URL),
        sampling: flags.contains(client::Abilities::SAMPLING),
        roots: flags.contains(client::Abilities::ROOTS),
    }
}

/// The user's response to a question.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply<T> {
    Accepted(T),
    Declined,
    /// The user dismissed the question without choosing.
    Cancelled,
}

impl<T> Reply<T> {
    pub fn accepted(self) -> Option<T> {
        match self {
            Self::Accepted(value) => Some(value),
            Self::Declined | Self::Cancelled => None,
        }
    }

    fn from_wit(reply: Result<client::Reply, Unanswered>, parse: impl FnOnce(&str) -> Result<T>) -> Result<Self> {
        Ok(match reply.map_err(convert_unanswered_to_error)? {
            client::Reply::Accepted(json) => Self::Accepted(parse(&json)?),
            client::Reply::Declined => Self::Declined,
            client::Reply::Cancelled => Self::Cancelled,
        })
    }
}

/// Shows a form with the fields of `T`: strings, numbers, booleans, enums and lists of enums.
/// Never ask for a secret this way.
pub fn ask_form<T: DeserializeOwned + JsonSchema>(key: &str, message: &str) -> Result<Reply<T>> {
    ask_form_with(key, message, &build_form_schema::<T>())
}

/// Like [`ask_form`], with an explicit JSON Schema.
pub fn ask_form_with<T: DeserializeOwned>(key: &str, message: &str, schema: &Value) -> Result<Reply<T>> {
    Reply::from_wit(client::ask_form(key, message, &schema.to_string()), from_json)
}

/// Asks the user to open a URL. Requires a grant for its host.
pub fn ask_url(key: &str, message: &str, url: &str) -> Result<Reply<()>> {
    Reply::from_wit(client::ask_url(key, message, url), |_| Ok(()))
}

/// A question for the client's model. A string converts into one.
#[derive(Clone, Debug)]
pub struct Sampling(client::SamplingRequest);

impl Sampling {
    pub fn new(messages: impl IntoIterator<Item = impl Into<Message>>) -> Self {
        let messages = messages.into_iter().map(|message| message.into().0).collect();
        Self(client::SamplingRequest { messages, system_prompt: None, max_tokens: 1024, extra: None })
    }

    pub fn system_prompt(self, prompt: impl Into<String>) -> Self {
        Self(client::SamplingRequest { system_prompt: Some(prompt.into()), ..self.0 })
    }

    /// The default is 1,024.
    pub fn max_tokens(self, max_tokens: u32) -> Self {
        Self(client::SamplingRequest { max_tokens, ..self.0 })
    }

    /// Sets additional MCP fields, such as `temperature` or `modelPreferences`.
    pub fn extra(self, fields: Value) -> Self {
        Self(client::SamplingRequest { extra: Some(fields.to_string()), ..self.0 })
    }
}

impl<T: Into<Message>> From<T> for Sampling {
    fn from(message: T) -> Self {
        Self::new([message])
    }
}

/// The answer of the client's model.
#[derive(Clone, Debug)]
pub struct Sampled {
    pub content: Content,
    pub model: String,
    pub stop_reason: Option<String>,
}

impl Sampled {
    /// Empty if the model returned an image or audio.
    pub fn text(&self) -> &str {
        self.content.as_text().unwrap_or_default()
    }
}

/// Asks the client's model. Requires the `sampling` grant.
pub fn sample(key: &str, request: impl Into<Sampling>) -> Result<Sampled> {
    let client::Sampled { message, model, stop_reason } =
        client::sample(key, &request.into().0).map_err(convert_unanswered_to_error)?;
    Ok(Sampled { content: Content(message.content), model, stop_reason })
}

/// Returns the client's roots, unmodified. Requires a file grant.
/// Most plugins should use [`folders`](crate::files::folders).
pub fn roots(key: &str) -> Result<Vec<Root>> {
    client::roots(key).map_err(convert_unanswered_to_error)
}

fn convert_unanswered_to_error(reason: Unanswered) -> Error {
    match reason {
        Unanswered::Pending => Error::Pending,
        Unanswered::Unsupported => Error::Unsupported,
        Unanswered::Refused(message) => Error::Failed(message),
    }
}
