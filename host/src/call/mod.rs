//! The one path of every call of a plugin, whoever makes it. [`call`] lists its steps.

mod client;
mod consent;
mod context;
mod execute;
mod listing;
mod record;
mod route;
mod server;
mod subscriptions;
mod validate;

use std::sync::Arc;

pub use self::client::{Client, InternalCallClient};
pub use self::context::{CallContext, Caller, OAuthScopes, SharedCallServices};
pub use self::listing::{describe_plugin, refresh_store_dependent_listings, wait_for_plugin_listings};
use self::record::CallRecord;
pub use self::server::{start_servers_for_resources, wait_for_server_listings};
pub use self::subscriptions::{BackgroundLogMessage, ResourceSubscription};
use crate::catalog::{CatalogItemKind, Plugin};
use crate::model::{CallFailure, CallOutput, Json, QuestionsByKey};

/// What to call.
pub enum CallTarget<'a> {
    /// A tool or prompt by its listed name, or a resource by its URI.
    Item { kind: CatalogItemKind, key: &'a str },
    /// The completions for one argument of a prompt or template. The call's arguments are the other ones.
    Completion { kind: CatalogItemKind, key: &'a str, argument: &'a str, partial_value: &'a str },
    /// A plugin's listing, which it produces with no permissions.
    Listing(&'a Arc<Plugin>),
}

pub enum CallError {
    Failed(CallFailure),
    /// No plugin has the target. The message suggests a similar one.
    UnknownTarget(String),
    /// The caller lacks this OAuth scope.
    InsufficientScope(String),
    /// The [`Client`] cannot wait for answers. It has to repeat the call with them.
    InputRequired(QuestionsByKey),
    /// The [`Client`] found its request invalid, and chose the error code.
    Rejected {
        code: i32,
        message: String,
    },
}

impl From<CallFailure> for CallError {
    fn from(failure: CallFailure) -> Self {
        Self::Failed(failure)
    }
}

/// The output of a call. The call is logged when this is dropped, so drop it before sending the response.
pub struct CompletedCall {
    pub output: CallOutput,
    size_limit: usize,
    record: CallRecord,
}

impl CompletedCall {
    /// Applies `result-size` to the output's length as it is sent, which escapes and base64 increase.
    pub fn check_encoded_size(mut self, size: usize) -> Result<(), CallFailure> {
        if size <= self.size_limit { Ok(()) } else { Err(self.record.record_oversized_result()) }
    }
}

/// Calls a plugin. Dropping the future cancels the call.
pub async fn call(
    context: &mut CallContext<'_>,
    target: CallTarget<'_>,
    arguments: Json,
) -> Result<CompletedCall, CallError> {
    let target = route::resolve_call_target(context, target).await?;
    let mut record = CallRecord::begin(context, target.route.clone());
    let run_steps = async {
        let Some(input) = validate::validate_call_input(context, &target, arguments).await? else {
            return Ok((CallOutput::Completion(Vec::new()), usize::MAX));
        };
        let mut authorization = consent::obtain_consent(context, &target).await?;
        let reporter = context.client.create_reporter(target.plugin.name());
        // A plugin that asks the client questions runs again with the answers. A server resumes instead.
        let output = loop {
            if let Some(route) = target.route.as_ref().filter(|route| route.plugin.listing().is_server) {
                let call =
                    server::call_server(context, route, &mut authorization, &reporter, &mut record, &input.action);
                break Box::pin(call).await?;
            }
            let roots = execute::list_roots(context, &authorization.policy).await?;
            let admitted = execute::wait_for_call_admission(context, &target.plugin, &authorization.policy).await?;
            // A server that is being described is not in the catalog, and the loader has chosen its permissions.
            if target.route.is_some() {
                consent::apply_permission_revocations(context, &mut authorization).await;
            }
            let environment =
                execute::build_guest_call_context(context, &authorization.policy, roots, &reporter, &mut record);
            let outcome =
                execute::execute_admitted_call(context, &target.plugin, admitted, environment, &input.action).await;
            if outcome.effects.questions.is_empty() {
                break outcome.result?;
            }
            context.client.ask(outcome.effects.questions).await?;
        };
        let output =
            validate::validate_call_output(context, &target, &authorization.policy, output, input.note).await?;
        Ok((output, authorization.policy.settings.get_result_limit(&input.action)))
    };
    let result = run_steps.await;
    record.record_result(result.as_ref().map(|(output, _)| output));
    result.map(|(output, size_limit)| CompletedCall { output, size_limit, record })
}
