//! Translates the requests that run a plugin into calls, and their results into replies.

use super::RpcError;
use super::client::McpClient;
use super::dispatch::{HandlerResult, RequestContext};
use super::gateway::{self, ToolCallResult, ToolListingMode};
use super::reply::ResultKind;
use super::request::{CompleteParams, CompletionReference, InvokeParams};
use crate::call::{CallContext, CallError, CallTarget, CompletedCall, call, start_servers_for_resources};
use crate::catalog::CatalogItemKind;
use crate::model::{CallFailureKind, CallOutput, Json, ToolResult};

/// The allowance for the parts of a reply other than its result.
const REPLY_ENVELOPE_BYTES: usize = 1024;

impl RequestContext {
    pub(super) async fn handle_invoke(
        &self,
        InvokeParams { kind, key, arguments, retry }: InvokeParams,
    ) -> HandlerResult {
        let mut client = McpClient::new(self, Some(retry));
        let (context, arguments) = (&mut self.create_call_context(&mut client), arguments.unwrap_or_default());
        let result = if kind == CatalogItemKind::Tool && self.session.server.tool_mode != ToolListingMode::All {
            match Box::pin(gateway::call_tool(context, &key, arguments)).await {
                Ok(ToolCallResult::Search(output)) => return self.build_reply(ResultKind::Complete, &output),
                Ok(ToolCallResult::Plugin(completed)) => Ok(*completed),
                Err(error) => Err(error),
            }
        } else {
            call(context, CallTarget::Item { kind, key: &key }, arguments).await
        };
        self.encode_call_result(result, &mut client, kind, &key)
    }

    pub(super) async fn handle_complete(
        &self,
        CompleteParams { reference, argument, context }: CompleteParams,
    ) -> HandlerResult {
        let (kind, key) = match &reference {
            CompletionReference::Prompt { name } => (CatalogItemKind::Prompt, name),
            CompletionReference::Resource { uri } if uri.contains('{') => (CatalogItemKind::Template, uri),
            CompletionReference::Resource { uri } => (CatalogItemKind::Resource, uri),
        };
        let target = CallTarget::Completion { kind, key, argument: &argument.name, partial_value: &argument.value };
        let other_arguments = Json::from_value(&context.and_then(|context| context.arguments).unwrap_or_default());
        let mut client = McpClient::new(self, None);
        let result = call(&mut self.create_call_context(&mut client), target, other_arguments).await;
        self.encode_call_result(result, &mut client, kind, key)
    }

    /// A server has to run in order to announce changes of its resources.
    pub(super) async fn start_servers_for_resources(&self, uris: &[String]) {
        start_servers_for_resources(&mut self.create_call_context(&mut McpClient::new(self, None)), uris).await;
    }

    pub(super) fn create_call_context<'a>(&'a self, client: &'a mut McpClient<'_>) -> CallContext<'a> {
        CallContext {
            services: &self.session.server.services,
            caller: &self.session.caller,
            scopes: &self.scopes,
            client,
        }
    }

    fn encode_call_result(
        &self,
        result: Result<CompletedCall, CallError>,
        client: &mut McpClient<'_>,
        kind: CatalogItemKind,
        key: &str,
    ) -> HandlerResult {
        let revision = self.client.revision;
        let failure = match result {
            Ok(completed) => {
                let is_resource = matches!(completed.output, CallOutput::Resource(_));
                let result_kind = if is_resource { ResultKind::Cacheable } else { ResultKind::Complete };
                let reply = self.build_reply(result_kind, &completed.output)?;
                match completed.check_encoded_size(reply.json.len().saturating_sub(REPLY_ENVELOPE_BYTES)) {
                    Ok(()) => return Ok(reply),
                    Err(failure) => failure,
                }
            }
            Err(CallError::Failed(failure)) => failure,
            Err(CallError::InputRequired(questions)) => {
                return self.build_reply(ResultKind::InputRequired, &client.encode_input_requests(questions));
            }
            Err(CallError::UnknownTarget(message)) if kind == CatalogItemKind::Resource => {
                return Err(RpcError::resource_not_found(revision, key, message));
            }
            Err(CallError::UnknownTarget(message)) => return Err(RpcError::invalid_params(message)),
            Err(CallError::InsufficientScope(scope)) => return Err(RpcError::insufficient_scope(&scope)),
            Err(CallError::Rejected { code, message }) => return Err(RpcError::new(code, message)),
        };
        match (failure.kind, kind) {
            (CallFailureKind::Busy, _) => Err(failure.into()),
            (CallFailureKind::Unsupported(_), _) if revision.is_stateless() => Err(failure.into()),
            (_, CatalogItemKind::Tool) => {
                self.build_reply(ResultKind::Complete, &CallOutput::Tool(ToolResult::error(failure.message)))
            }
            (CallFailureKind::NotFound, CatalogItemKind::Resource) => {
                Err(RpcError::resource_not_found(revision, key, failure.message))
            }
            _ => Err(failure.into()),
        }
    }
}
