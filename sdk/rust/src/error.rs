use crate::bindings::types::Failure;
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of a call. A model reads the message, so state the cause and the remedy.
///
/// `?` turns a string or any other error into [`Error::Failed`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The arguments are invalid, and the caller can correct them.
    BadArguments(String),
    NotFound(String),
    Failed(String),
    /// The client has not answered a question yet. Return this, and the host reruns the call with the answer.
    Pending,
    /// The client cannot answer this kind of question. Fall back, or return this.
    Unsupported,
}

impl Error {
    pub fn bad_arguments(message: impl Into<String>) -> Self {
        Self::BadArguments(message.into())
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::NotFound(message.into())
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(message.into())
    }

    pub(crate) fn into_failure(self) -> Failure {
        match self {
            Self::BadArguments(message) => Failure::BadArguments(message),
            Self::NotFound(message) => Failure::NotFound(message),
            Self::Failed(message) => Failure::Failed(message),
            Self::Pending | Self::Unsupported => Failure::Unanswered,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::BadArguments(message) | Self::NotFound(message) | Self::Failed(message) => message,
            Self::Pending => "The client has not answered yet.",
            Self::Unsupported => "The client cannot answer this kind of question.",
        })
    }
}

// `Error` cannot be a `std::error::Error` itself, or this would overlap `From<T> for T`.
impl<E> From<E> for Error
where
    Box<dyn std::error::Error>: From<E>,
{
    fn from(error: E) -> Self {
        let error: Box<dyn std::error::Error> = error.into();
        let causes = std::iter::successors(Some(&*error), |error| error.source());
        Self::Failed(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}
