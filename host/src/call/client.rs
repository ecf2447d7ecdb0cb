//! What the call path needs from whoever makes a call.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;

use super::CallError;
use crate::catalog::Route;
use crate::model::{
    AnswersByKey, CallFailureKind, CallReporter, ClientCapabilities, PluginAction, QuestionsByKey, Root,
};

/// The client's side of one call. The default methods are those of a client that can answer no question.
#[async_trait]
pub trait Client: Send + Sync {
    /// Returns the name for the audit log.
    fn get_name(&self) -> Arc<str>;

    fn get_version(&self) -> Option<Arc<str>> {
        None
    }

    /// Receives the validated input before the plugin runs, and may reject it.
    fn begin_call(&mut self, _route: &Route, _action: &Arc<PluginAction>) -> Result<(), CallError> {
        Ok(())
    }

    /// Returns toolpen's `note` on the arguments for the tool result, unless the client displays it separately.
    fn intercept_argument_note(&self, note: String) -> Option<String> {
        Some(note)
    }

    fn get_capabilities(&self) -> ClientCapabilities {
        ClientCapabilities::default()
    }

    /// Returns what the client can answer in any of its requests, which a server is told when it starts.
    fn get_declared_capabilities(&self) -> ClientCapabilities {
        self.get_capabilities()
    }

    /// Stores the token of a server's call that waits for the client to repeat its request with the answers. Returns
    /// the previous token, which a repeated request starts with.
    fn replace_suspended_call(&mut self, _token: Option<String>) -> Option<String> {
        None
    }

    /// Returns the answers so far, and the number of questions that the plugin has asked to get them.
    fn get_answers(&self) -> (AnswersByKey, usize) {
        Default::default()
    }

    /// Returns once [`Self::get_answers`] has an answer for each of `questions`.
    async fn ask(&mut self, _questions: QuestionsByKey) -> Result<(), CallError> {
        Err(CallFailureKind::Failed.with_message("This client cannot answer questions.").into())
    }

    async fn list_roots(&mut self) -> Result<Arc<[Root]>, CallError> {
        Ok(Arc::default())
    }

    /// Returns the receiver of the progress and log messages of `plugin`, if the client wants any.
    fn create_reporter(&self, _plugin: &str) -> Option<Arc<dyn CallReporter>> {
        None
    }

    /// No plugin starts for this client while the signal is true.
    fn backpressure_signal(&self) -> Option<&watch::Receiver<bool>> {
        None
    }

    /// Receives the plugin's stdout and stderr, which must not reach an MCP client.
    fn show_printed_output(&self, _text: &str) {}
}

/// The client of the calls that toolpen makes itself.
pub struct InternalCallClient;

impl Client for InternalCallClient {
    fn get_name(&self) -> Arc<str> {
        "toolpen".into()
    }
}
