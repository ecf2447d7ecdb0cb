//! Translates a call into a server's requests, in the revision that it speaks.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::connection::{ServerResponse, exceeds_params_limits};
use super::decoding::decode_call_output;
use super::handle::ServerRequest;
use super::session::ServerSession;
use crate::config::{MIB, Policy};
use crate::model::{CallFailure, CallFailureKind, CallOutput, CompletionTarget, Json, PluginAction, RpcError};
use crate::sandbox::denial::{Denial, Limit};
use crate::sandbox::outcome::{MAX_FAILURE_MESSAGE_LENGTH, build_invalid_output_failure};
use crate::sandbox::questions::MAX_QUESTIONS_PER_CALL;
use crate::text::truncate;

/// A server that leaves more than this unread gets no further call.
pub const MAX_UNREAD_INPUT_BYTES: usize = 64 * MIB as usize;
const URL_ELICITATION_REQUIRED: i32 = -32042;

#[derive(Serialize)]
struct CallParams<'a> {
    #[serde(flatten)]
    fields: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a Json>,
    #[serde(rename = "_meta", skip_serializing_if = "Map::is_empty")]
    meta: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InterimResult<'a> {
    result_type: Option<String>,
    #[serde(borrow)]
    input_requests: Option<BTreeMap<String, InputRequest<'a>>>,
    request_state: Option<String>,
}

#[derive(Deserialize)]
struct InputRequest<'a> {
    method: String,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl ServerSession {
    /// Dropping the future cancels the request.
    pub async fn send_call(
        &self,
        call_id: u64,
        request: &ServerRequest,
        policy: &Policy,
    ) -> Result<CallOutput, CallFailure> {
        let action = &*request.action;
        let (method, mut fields, arguments) = match action {
            PluginAction::Describe => return Ok(CallOutput::Listing(Box::pin(self.read_listing()).await?.into())),
            PluginAction::CallTool { name, arguments } => ("tools/call", json!({ "name": name }), Some(arguments)),
            PluginAction::GetPrompt { name, arguments } => ("prompts/get", json!({ "name": name }), Some(arguments)),
            PluginAction::ReadResource { uri, .. } => ("resources/read", json!({ "uri": uri }), None),
            PluginAction::Complete { target, argument, partial_value, context } => {
                let reference = match target {
                    CompletionTarget::Prompt(name) => json!({ "type": "ref/prompt", "name": name }),
                    CompletionTarget::Template(uri) => json!({ "type": "ref/resource", "uri": uri }),
                };
                let argument = json!({ "name": argument, "value": partial_value });
                (
                    "completion/complete",
                    json!({ "ref": reference, "argument": argument, "context": { "arguments": context } }),
                    None,
                )
            }
        };
        self.wait_until_call_is_attributable(call_id).await;
        if self.connection.stdin.count_unread_bytes() > MAX_UNREAD_INPUT_BYTES {
            let message =
                format!("Plugin {} is busy: it has not read its earlier calls. Try again later.", policy.name);
            return Err(CallFailureKind::Busy.with_message(message));
        }
        let runs_as_task = request.requires_task && !self.is_stateless();
        if runs_as_task {
            fields["task"] = json!({});
        }
        for _ in 0..=MAX_QUESTIONS_PER_CALL {
            let params = CallParams { fields: &fields, arguments, meta: self.build_call_meta(call_id) };
            let result = match self.connection.send_request(method, params).await {
                Ok(created) if runs_as_task => Box::pin(self.wait_for_task_result(created)).await,
                response => response,
            };
            let result = match result {
                Err(error)
                    if error.code == RpcError::METHOD_NOT_FOUND && matches!(action, PluginAction::Complete { .. }) =>
                {
                    return Ok(CallOutput::Completion(Vec::new()));
                }
                result => result.map_err(|error| self.convert_error(action, error))?,
            };
            if result.get().len() > policy.settings.get_result_limit(action) {
                return Err(CallFailureKind::Failed.with_message(self.deny(Denial::Limit(Limit::ResultSize))));
            }
            let interim = self.is_stateless().then(|| serde_json::from_str::<InterimResult<'_>>(result.get()).ok());
            match interim.flatten().filter(|it| it.result_type.as_deref() == Some("input_required")) {
                Some(interim) => Box::pin(self.add_input_responses(call_id, interim, &mut fields)).await?,
                None => {
                    return decode_call_output(action, &result)
                        .map_err(|reason| build_invalid_output_failure(policy, &reason));
                }
            }
        }
        Err(build_invalid_output_failure(policy, &format!("it required input over {MAX_QUESTIONS_PER_CALL} times")))
    }

    fn build_call_meta(&self, call_id: u64) -> Map<String, Value> {
        let state = self.state.borrow();
        let call = &state.calls[&call_id];
        let reporter = call.round.as_ref().and_then(|round| round.context.reporter.as_ref());
        let mut meta = self.build_request_meta(call.capabilities, reporter.and_then(|it| it.get_log_level()));
        if reporter.is_some_and(|reporter| reporter.accepts_progress()) {
            meta.insert("progressToken".into(), call_id.into());
        }
        meta
    }

    /// Completes `fields` for the request that a stateless server has asked to be repeated.
    async fn add_input_responses(
        &self,
        call_id: u64,
        interim: InterimResult<'_>,
        fields: &mut Value,
    ) -> Result<(), CallFailure> {
        let requests = interim.input_requests.unwrap_or_default();
        if requests.len() > MAX_QUESTIONS_PER_CALL {
            return Err(build_invalid_output_failure(
                self.policy(),
                &format!("it asked over {MAX_QUESTIONS_PER_CALL} questions"),
            ));
        }
        let answer = async |(key, request): (String, InputRequest<'_>)| {
            let params = request.params.map_or("{}", RawValue::get);
            self.answer_request(&request.method, params, Some(call_id)).await.map(|result| (key, result))
        };
        let responses = try_join_all(requests.into_iter().map(answer)).await;
        let responses = responses.map_err(|error| CallFailureKind::Failed.with_message(error.message))?;
        let fields = fields.as_object_mut().expect("params are an object");
        fields.insert("inputResponses".into(), responses.into_iter().collect());
        fields.shift_remove("requestState");
        fields.extend(interim.request_state.map(|state| ("requestState".into(), state.into())));
        Ok(())
    }

    /// `tasks/result` responds when the task has ended.
    async fn wait_for_task_result(&self, created: Box<RawValue>) -> ServerResponse {
        let json = Some(created.get()).filter(|json| !exceeds_params_limits(json));
        let task_id = json.and_then(|json| serde_json::from_str::<Value>(json).ok()?.pointer("/task/taskId").cloned());
        let Some(params) = task_id.map(|task_id| json!({ "taskId": task_id })) else { return Ok(created) };
        let mut guard = CancelTaskGuard(self, Some(&params));
        let response = self.connection.send_request("tasks/result", &params).await;
        guard.1 = None;
        response
    }

    fn convert_error(&self, action: &PluginAction, error: RpcError) -> CallFailure {
        let kind = match (error.code, action) {
            (RpcError::RESOURCE_NOT_FOUND | RpcError::INVALID_PARAMS, PluginAction::ReadResource { .. }) => {
                CallFailureKind::NotFound
            }
            (RpcError::INVALID_PARAMS, _) => CallFailureKind::BadArguments,
            _ => CallFailureKind::Failed,
        };
        let mut message = truncate(&error.message, MAX_FAILURE_MESSAGE_LENGTH).into_owned();
        if let Some(data) = error.data.filter(|_| error.code == URL_ELICITATION_REQUIRED) {
            message.extend(self.describe_required_urls(&data));
        }
        kind.with_message(message)
    }
}

/// Holds the params of `tasks/cancel` until the task has ended.
struct CancelTaskGuard<'a>(&'a ServerSession, Option<&'a Value>);

impl Drop for CancelTaskGuard<'_> {
    fn drop(&mut self) {
        if let Some(params) = self.1 {
            self.0.connection.send_unanswered_request("tasks/cancel", params);
        }
    }
}
