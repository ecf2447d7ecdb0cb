//! Protocol errors.

use serde_json::{Value, json};

use super::{Revision, RpcError};
use crate::call::CallError;
use crate::model::{CallFailure, CallFailureKind, QuestionKind};
use crate::text::truncate;

impl RpcError {
    fn with_data(self, data: Value) -> Self {
        Self { data: Some(data.into()), ..self }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_REQUEST, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    pub(super) fn missing_param(param: &str) -> Self {
        Self::invalid_params(format!("The request's params have no `{param}`."))
    }

    pub fn unsupported_version(requested: &str) -> Self {
        let (supported, requested) = (Revision::NEWEST_FIRST.map(Revision::as_str), truncate(requested, 100));
        let message = format!(
            "The protocol version {requested} is not served this way. Use {}, or send `initialize` for one of {}.",
            supported[0],
            supported[1..].join(", ")
        );
        Self::new(Self::UNSUPPORTED_VERSION, message)
            .with_data(json!({ "supported": supported, "requested": requested }))
    }

    pub(super) fn insufficient_scope(scope: &str) -> Self {
        let message = format!("This needs the scope `{scope}`, which the access token lacks.");
        Self::new(Self::INSUFFICIENT_SCOPE, message).with_data(json!({ "scope": scope }))
    }

    pub(super) fn resource_not_found(revision: Revision, uri: &str, message: String) -> Self {
        let code = if revision.is_stateless() { Self::INVALID_PARAMS } else { Self::RESOURCE_NOT_FOUND };
        Self::new(code, message).with_data(json!({ "uri": truncate(uri, 2000) }))
    }
}

impl From<RpcError> for CallError {
    fn from(RpcError { code, message, .. }: RpcError) -> Self {
        Self::Rejected { code, message }
    }
}

impl From<CallFailure> for RpcError {
    fn from(CallFailure { kind, message }: CallFailure) -> Self {
        match kind {
            CallFailureKind::BadArguments | CallFailureKind::NotFound => Self::invalid_params(message),
            CallFailureKind::Busy => Self::new(Self::BUSY, message),
            CallFailureKind::Failed | CallFailureKind::Crashed | CallFailureKind::TimedOut => {
                Self::new(Self::INTERNAL, message)
            }
            CallFailureKind::Unsupported(kind) => {
                let required = match kind {
                    QuestionKind::Form => json!({ "elicitation": {} }),
                    QuestionKind::Url => json!({ "elicitation": { "url": {} } }),
                    QuestionKind::Sampling => json!({ "sampling": {} }),
                    QuestionKind::Roots => json!({ "roots": {} }),
                };
                Self::new(Self::MISSING_CAPABILITY, message).with_data(json!({ "requiredCapabilities": required }))
            }
        }
    }
}
