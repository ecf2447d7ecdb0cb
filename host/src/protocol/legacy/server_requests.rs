//! Requests from the server to the client, and their responses.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::forms::normalize_form_result;
use crate::model::{CallFailure, CallFailureKind, Question, QuestionsByKey, USER_ANSWER_TIMEOUT, encode_jsonrpc_call};
use crate::protocol::dispatch::RequestContext;
use crate::protocol::{ClientSender, Session, questions};
use crate::text::truncate;

#[derive(Default)]
pub(super) struct PendingServerRequests {
    last_id: u64,
    pending: HashMap<u64, ResponseHandler>,
}

pub(super) enum ResponseHandler {
    /// Updates the roots, if they have not changed since this generation.
    Roots(u64),
    Answer(oneshot::Sender<Result<Value, Value>>),
}

impl Session {
    /// Returns the ID of the request.
    pub(super) fn send_request(
        &self,
        sender: &dyn ClientSender,
        method: &str,
        params: &Value,
        handler: ResponseHandler,
    ) -> u64 {
        let id = {
            let requests = &mut *self.legacy.server_requests.lock();
            // Only the latest response about roots counts, and a client need not respond at all.
            if matches!(handler, ResponseHandler::Roots(_)) {
                requests.pending.retain(|_, earlier| !matches!(earlier, ResponseHandler::Roots(_)));
            }
            requests.last_id += 1;
            requests.pending.insert(requests.last_id, handler);
            requests.last_id
        };
        sender.send(encode_jsonrpc_call(Some(&id.into()), method, params));
        id
    }

    pub(in crate::protocol) fn receive_response(&self, id: &Value, result: Result<Value, Value>) {
        match id.as_u64().and_then(|id| self.take_response_handler(id)) {
            Some(ResponseHandler::Roots(generation)) => self.store_roots(generation, result),
            Some(ResponseHandler::Answer(receiver)) => drop(receiver.send(result)),
            None => {}
        }
    }

    fn take_response_handler(&self, id: u64) -> Option<ResponseHandler> {
        self.legacy.server_requests.lock().pending.remove(&id)
    }

    /// Whether a call may be waiting for a response that the client has yet to send.
    pub fn is_awaiting_client_response(&self) -> bool {
        !self.legacy.server_requests.lock().pending.is_empty()
    }
}

impl RequestContext {
    /// Asks all `questions` concurrently, and returns the client's result for each key.
    pub(in crate::protocol) async fn send_questions(
        &self,
        questions: QuestionsByKey,
    ) -> Result<Vec<(String, Value)>, CallFailure> {
        let ask = async |(key, question): (String, Question)| Ok((key, self.send_question(&question).await?));
        futures::future::try_join_all(questions.into_iter().map(ask)).await
    }

    async fn send_question(&self, question: &Question) -> Result<Value, CallFailure> {
        let (method, params) = questions::encode_question(self.client.revision, question);
        let (response_sender, response) = oneshot::channel();
        let id = self.session.send_request(&*self.sender, method, &params, ResponseHandler::Answer(response_sender));
        let _cancel_on_drop = CancelRequestGuard(self, id);
        let fail = |reason: String| CallFailureKind::Failed.with_message(format!("The client {reason}."));
        let result =
            match self.session.closed.run_until_cancelled(tokio::time::timeout(USER_ANSWER_TIMEOUT, response)).await {
                Some(Ok(Ok(Ok(result)))) => normalize_form_result(self.client.revision, question, result),
                Some(Ok(Ok(Err(error)))) => {
                    let message = truncate(error["message"].as_str().unwrap_or("it gave no reason"), 1000);
                    return Err(fail(format!("refused {method}: {message}")));
                }
                _ => return Err(fail(format!("did not answer {method}"))),
            };
        match questions::decode_answer(&result) {
            Some(answer) if answer.is_answer_to(question) => Ok(result),
            _ => Err(fail(format!("answered {method} with something that toolpen cannot read"))),
        }
    }
}

/// Sends `notifications/cancelled` for a request whose call ends before the client responds.
struct CancelRequestGuard<'a>(&'a RequestContext, u64);

impl Drop for CancelRequestGuard<'_> {
    fn drop(&mut self) {
        let Self(context, id) = *self;
        if context.session.take_response_handler(id).is_some() {
            context.sender.send(encode_jsonrpc_call(None, "notifications/cancelled", json!({ "requestId": id })));
        }
    }
}
