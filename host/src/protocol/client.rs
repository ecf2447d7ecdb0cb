//! An MCP client as the call path sees it. Its questions become requests from the server, or on a stateless revision
//! an `input_required` result that makes the client repeat its request with the answers.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use super::dispatch::RequestContext;
use super::notifications::ClientReporter;
use super::request::RetryParams;
use super::request_state::RequestState;
use super::{RpcError, headers, questions};
use crate::call::{CallError, Client};
use crate::catalog::{CatalogItem, Route};
use crate::model::{
    AnswersByKey, CallReporter, ClientCapabilities, HOST_QUESTION_KEY_PREFIX, PluginAction, Question, QuestionsByKey,
    Root,
};

/// The most answers that one retry can add, to a plugin's questions and the host's.
const MAX_INPUT_RESPONSES: usize = 64;

pub(super) struct McpClient<'a> {
    request: &'a RequestContext,
    /// `None` for a request that cannot ask questions.
    retry: Option<RetryParams>,
    state: RequestState,
    /// The call that `state` is bound to, on a stateless revision.
    bound_call: Option<(Route, Arc<PluginAction>)>,
}

impl<'a> McpClient<'a> {
    pub fn new(request: &'a RequestContext, retry: Option<RetryParams>) -> Self {
        Self { request, retry, state: RequestState::default(), bound_call: None }
    }

    /// Returns the fields of the `input_required` result that asks `questions`.
    pub fn encode_input_requests(&self, questions: QuestionsByKey) -> Value {
        let encode = |(key, question): (String, Question)| {
            let (method, params) = questions::encode_question(self.request.client.revision, &question);
            (key, json!({ "method": method, "params": params }))
        };
        let requests: Map<_, _> = questions.into_iter().map(encode).collect();
        let state = self.request.session.server.cipher.encrypt(&self.state, &self.build_aead_associated_data());
        json!({ "inputRequests": requests, "requestState": state })
    }

    /// Binds a request state to one user, one function and one input, in any key order.
    fn build_aead_associated_data(&self) -> Vec<u8> {
        let (route, action) = self.bound_call.as_ref().expect("the call has begun");
        let mut input = match &**action {
            PluginAction::CallTool { arguments, .. } => json!({ "tool": arguments }),
            PluginAction::GetPrompt { arguments, .. } => json!({ "prompt": arguments }),
            PluginAction::ReadResource { uri, .. } => json!({ "resource": uri }),
            PluginAction::Complete { .. } | PluginAction::Describe => unreachable!("these actions ask no questions"),
        };
        input.sort_all_objects();
        let user = self.request.session.caller.view.user.as_str();
        json!([user, route.plugin.name(), route.unprefixed_name(), input]).to_string().into()
    }

    /// Restores the answers of earlier rounds, and adds those of this retry.
    fn restore_request_state(
        &mut self,
        RetryParams { input_responses, request_state }: RetryParams,
    ) -> Result<(), RpcError> {
        if let Some(encrypted) = request_state {
            let state = self.request.session.server.cipher.decrypt(&encrypted, &self.build_aead_associated_data());
            self.state = state.ok_or_else(|| {
                RpcError::invalid_params(
                    "The `requestState` has expired, was changed, or belongs to another request. Send the request without it.",
                )
            })?;
        }
        // A question whose answer is missing or invalid is asked again.
        let responses = input_responses.into_iter().flatten();
        let answers = responses.filter(|(_, result)| questions::decode_answer(result).is_some());
        self.state.results.extend(answers.take(MAX_INPUT_RESPONSES));
        Ok(())
    }
}

#[async_trait]
impl Client for McpClient<'_> {
    fn get_name(&self) -> Arc<str> {
        self.request.client.name.clone()
    }

    fn get_version(&self) -> Option<Arc<str>> {
        self.request.client.version.clone()
    }

    fn begin_call(&mut self, route: &Route, action: &Arc<PluginAction>) -> Result<(), CallError> {
        if let (Some(mirrored), CatalogItem::Tool(tool), PluginAction::CallTool { arguments, .. }) =
            (self.request.session.parameter_headers.get(), route.item(), &**action)
        {
            headers::check_parameter_headers(tool, arguments, mirrored)?;
        }
        if let Some(retry) =
            self.retry.as_mut().filter(|_| self.request.client.revision.is_stateless()).map(std::mem::take)
        {
            self.bound_call = Some((route.clone(), action.clone()));
            self.restore_request_state(retry)?;
        }
        Ok(())
    }

    fn get_capabilities(&self) -> ClientCapabilities {
        if self.retry.is_some() { self.request.client.capabilities } else { ClientCapabilities::default() }
    }

    fn get_declared_capabilities(&self) -> ClientCapabilities {
        self.request.client.capabilities
    }

    fn replace_suspended_call(&mut self, token: Option<String>) -> Option<String> {
        std::mem::replace(&mut self.state.suspended_call, token)
    }

    fn get_answers(&self) -> (AnswersByKey, usize) {
        let results = self.state.results.iter();
        let answers = results.filter_map(|(key, result)| Some((key.clone(), questions::decode_answer(result)?)));
        (answers.collect(), self.state.question_count)
    }

    async fn ask(&mut self, questions: QuestionsByKey) -> Result<(), CallError> {
        self.state.question_count += questions.keys().filter(|key| !key.starts_with(HOST_QUESTION_KEY_PREFIX)).count();
        if self.request.client.revision.is_stateless() {
            return Err(CallError::InputRequired(questions));
        }
        self.state.results.extend(self.request.send_questions(questions).await?);
        Ok(())
    }

    async fn list_roots(&mut self) -> Result<Arc<[Root]>, CallError> {
        let RequestContext { client, session, sender, .. } = self.request;
        if client.capabilities.roots && !client.revision.is_stateless() {
            return Ok(session.wait_for_roots(&**sender).await);
        }
        let key = format!("{HOST_QUESTION_KEY_PREFIX}/roots");
        if !self.get_capabilities().roots {
            return Ok(Arc::default());
        }
        match self.state.results.get(&key) {
            None => Err(CallError::InputRequired([(key, Question::Roots)].into())),
            result => Ok(questions::decode_roots(result)),
        }
    }

    fn create_reporter(&self, plugin: &str) -> Option<Arc<dyn CallReporter>> {
        ClientReporter::create_for_request(self.request, plugin)
    }

    fn backpressure_signal(&self) -> Option<&watch::Receiver<bool>> {
        self.request.sender.backpressure_signal()
    }
}
