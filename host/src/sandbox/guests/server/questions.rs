//! Answers a server's requests for roots, elicitation and sampling, the last two through one of its running calls.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::decoding::{decode_messages, take_field};
use super::session::{CallState, PendingQuestion, ServerSession};
use crate::model::{Answer, ClientCapabilities, Content, ElicitationResult, Media, Question, QuestionKind, RpcError};
use crate::permissions::Access;
use crate::sandbox::denial::Denial;
use crate::sandbox::outcome::build_unanswered_question_failure;
use crate::sandbox::questions::{self, MAX_QUESTIONS_PER_CALL, MAX_SAMPLING_REQUEST_BYTES, QuestionRefusal};
use crate::text::truncate;

/// How many times a call lets the guest run if that reads its stdin, but keeps computing.
const MAX_ATTRIBUTION_POLL_COUNT: usize = 32;
/// How often a waiting call checks whether the other calls have ended.
const ATTRIBUTION_CHECK_INTERVAL: Duration = Duration::from_millis(50);
const MAX_REQUIRED_URLS: usize = 8;

impl ServerSession {
    /// `call_id` is known only for a stateless server, whose requests are part of a call's result.
    pub async fn answer_request(&self, method: &str, params: &str, call_id: Option<u64>) -> Result<Value, RpcError> {
        let result = match method {
            "roots/list" => self.list_roots(),
            "elicitation/create" => self.elicit_input(params, call_id).await,
            "sampling/createMessage" => self.sample_message(params, call_id).await,
            _ => {
                return Err(RpcError::new(
                    RpcError::METHOD_NOT_FOUND,
                    format!("There is no method `{}`.", truncate(method, 100)),
                ));
            }
        };
        result.map_err(|refusal| RpcError::new(RpcError::INVALID_REQUEST, self.explain_refusal(refusal)))
    }

    /// A server's request names no call, and goes with the newest. So that this is usually the right one, a call whose
    /// client can be asked is sent or resumed only once the server has handled the other calls as far as it can.
    pub async fn wait_until_call_is_attributable(&self, call_id: u64) {
        let ClientCapabilities { form, url, sampling, .. } = self.state.borrow().calls[&call_id].capabilities;
        let has_other_call = || self.state.borrow().calls.iter().any(|(id, call)| *id != call_id && call.is_delivered);
        let (mut poll_count, mut computing_count) = (self.guest_poll_count.subscribe(), 0);
        while (form || url || sampling) && !self.is_stateless() && has_other_call() {
            poll_count.mark_unchanged();
            // A guest that is not blocked runs again meanwhile.
            tokio::task::yield_now().await;
            let is_computing = poll_count.has_changed().unwrap_or_default();
            if !self.connection.stdin.is_awaited() {
                tokio::time::timeout(ATTRIBUTION_CHECK_INTERVAL, poll_count.changed()).await.ok();
            } else if is_computing && computing_count < MAX_ATTRIBUTION_POLL_COUNT {
                computing_count += 1;
            } else {
                break;
            }
        }
        let calls = &mut self.state.borrow_mut().calls;
        let call = calls.get_mut(&call_id).expect("the call is registered");
        call.is_delivered = true;
        call.round.iter_mut().for_each(|round| round.sent_at = Some(Instant::now()));
    }

    /// Returns a paragraph for each URL that the user has to open before a call can succeed.
    pub fn describe_required_urls(&self, error_data: &Value) -> Vec<String> {
        let describe = |params: &Value| match self.build_url_question(params) {
            Ok(Question::Url { message, url }) => Some(format!("\n\n{message}\n{url}")),
            Ok(_) => None,
            Err(refusal) => Some(format!("\n\n{}", self.explain_refusal(refusal))),
        };
        error_data["elicitations"]
            .as_array()
            .into_iter()
            .flatten()
            .take(MAX_REQUIRED_URLS)
            .filter_map(describe)
            .collect()
    }

    fn explain_refusal(&self, refusal: QuestionRefusal) -> String {
        match refusal {
            QuestionRefusal::Invalid(reason) => reason,
            QuestionRefusal::Denied(denial) => self.deny(denial),
        }
    }

    /// The call path has already asked the client for its roots, in order to open them.
    fn list_roots(&self) -> Result<Value, QuestionRefusal> {
        if self.policy().permissions.file_access().is_none() {
            return Err(QuestionRefusal::Denied(Denial::Files(Access::Read)));
        }
        self.context.audit.iter().for_each(|audit| audit.record_permission_use("roots"));
        let state = &mut *self.state.borrow_mut();
        state.roots_request_count += 1;
        Ok(json!({ "roots": *state.directories.roots }))
    }

    async fn elicit_input(&self, params: &str, call_id: Option<u64>) -> Result<Value, QuestionRefusal> {
        let params = parse_params(params)?;
        if params["mode"] == "url" {
            let question = self.build_url_question(&params)?;
            drop(params);
            let mut result = encode_answer(self.ask_client(question, call_id).await?);
            result.as_object_mut().map(|fields| fields.shift_remove("content"));
            return Ok(result);
        }
        let (message, schema) = (params["message"].as_str().unwrap_or_default(), params["requestedSchema"].to_string());
        let (question, form) = questions::build_form_question(self.policy(), message, &schema)?;
        // Many questions can wait at once, and parsed JSON is much larger than its text.
        drop((params, schema));
        let answer = self.ask_client(question, call_id).await?;
        form.check_answer(&answer)?;
        Ok(encode_answer(answer))
    }

    fn build_url_question(&self, params: &Value) -> Result<Question, QuestionRefusal> {
        let [message, url] = ["message", "url"].map(|name| params[name].as_str().unwrap_or_default());
        questions::build_url_question(self.policy(), message, url, self.context.audit.as_ref())
    }

    async fn sample_message(&self, params: &str, call_id: Option<u64>) -> Result<Value, QuestionRefusal> {
        if !self.policy().permissions.allows_sampling() {
            return Err(QuestionRefusal::Denied(Denial::Sampling));
        }
        self.context.audit.iter().for_each(|audit| audit.record_permission_use("sampling"));
        let mut params = if params.len() <= MAX_SAMPLING_REQUEST_BYTES { parse_params(params)? } else { Value::Null };
        let messages =
            questions::check_sampling_messages(take_field(&mut params, "messages").and_then(decode_messages).ok())?;
        let refuse = |reason: String| QuestionRefusal::Invalid(format!("The sampling request is not valid: {reason}."));
        let question = Question::Sampling {
            messages,
            system_prompt: take_field(&mut params, "systemPrompt").map_err(refuse)?,
            max_tokens: take_field(&mut params, "maxTokens").map_err(refuse)?,
            options: Deserialize::deserialize(params).map_err(|error: serde_json::Error| refuse(error.to_string()))?,
        };
        Ok(encode_answer(self.ask_client(question, call_id).await?))
    }

    async fn ask_client(&self, question: Question, call_id: Option<u64>) -> Result<Answer, QuestionRefusal> {
        let _pause = TimerPause::new(self, self.state.borrow().last_call_id);
        // If the call that carries the question ends first, another takes it over.
        loop {
            let (answer, receiver) = oneshot::channel();
            self.add_question_to_call(PendingQuestion { question: question.clone(), answer }, call_id)
                .map_err(QuestionRefusal::Invalid)?;
            if let Ok(result) = receiver.await {
                return result.map_err(QuestionRefusal::Invalid);
            }
        }
    }

    fn add_question_to_call(&self, pending: PendingQuestion, call_id: Option<u64>) -> Result<(), String> {
        let (calls, kind) = (&mut self.state.borrow_mut().calls, pending.question.kind());
        let is_candidate =
            |(id, call): &(&u64, &mut CallState)| call.is_delivered && call_id.is_none_or(|known| known == **id);
        let mut candidates: Vec<_> = calls.iter_mut().filter(is_candidate).map(|(_, call)| call).collect();
        if candidates.is_empty() {
            return Err("A server can ask the client only while one of its calls is running.".into());
        }
        if !candidates.iter().any(|call| call.capabilities.supports(kind)) {
            candidates.iter_mut().for_each(|call| call.unsupported_question = Some(kind));
            return Err(self.explain_unsupported_question(kind));
        }
        candidates.retain(|call| call.capabilities.supports(kind) && call.question_count < MAX_QUESTIONS_PER_CALL);
        // A call that is suspended is the last choice.
        let call = candidates.into_iter().max_by_key(|call| call.round.as_ref().map(|round| round.sent_at));
        let call = call.ok_or_else(|| format!("A call can ask at most {MAX_QUESTIONS_PER_CALL} questions."))?;
        call.question_count += 1;
        call.questions.send(pending).map_err(|_| "The call has ended.".into())
    }

    fn explain_unsupported_question(&self, kind: QuestionKind) -> String {
        build_unanswered_question_failure(self.policy(), Some(kind)).message
    }
}

/// Pauses the timeout of every call up to one ID, since any of them may be the one that waits for the answer.
struct TimerPause<'a>(&'a ServerSession, u64);

impl<'a> TimerPause<'a> {
    fn new(session: &'a ServerSession, newest_call_id: u64) -> Self {
        session.open_questions.send_modify(|ids| ids.push(newest_call_id));
        Self(session, newest_call_id)
    }
}

impl Drop for TimerPause<'_> {
    fn drop(&mut self) {
        self.0.open_questions.send_modify(|ids| {
            ids.swap_remove(ids.iter().position(|id| *id == self.1).expect("the pause added its ID"));
        });
    }
}

fn parse_params(params: &str) -> Result<Value, QuestionRefusal> {
    serde_json::from_str(params)
        .map_err(|error| QuestionRefusal::Invalid(format!("The params are not valid: {error}.")))
}

fn encode_answer(answer: Answer) -> Value {
    let encode_media = |kind: &str, media: Media| json!({ "type": kind, "data": BASE64_STANDARD.encode(media.data), "mimeType": media.mime_type });
    match answer {
        Answer::Roots(roots) => json!({ "roots": roots }),
        Answer::Elicitation(ElicitationResult::Accepted(fields)) => json!({ "action": "accept", "content": fields }),
        Answer::Elicitation(ElicitationResult::Declined) => json!({ "action": "decline" }),
        Answer::Elicitation(ElicitationResult::Cancelled) => json!({ "action": "cancel" }),
        Answer::Sampled { message, model, stop_reason } => {
            let content = match message.content {
                Content::Text { text, .. } => json!({ "type": "text", "text": text }),
                Content::Image(media) => encode_media("image", media),
                Content::Audio(media) => encode_media("audio", media),
                Content::Embedded(_) | Content::Link(_) => unreachable!("a client samples no resource"),
            };
            let mut result = json!({ "role": message.role, "content": content, "model": model });
            stop_reason.into_iter().for_each(|reason| result["stopReason"] = reason.into());
            result
        }
    }
}
