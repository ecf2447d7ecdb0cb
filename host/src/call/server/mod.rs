//! The steps of a call that differ for a server: its instance outlasts the call, and a question suspends the call.

mod observer;
mod start;

use std::sync::Arc;

use self::observer::CatalogServerObserver;
pub use self::start::{correct_server_listings, start_servers_for_resources, wait_for_server_listings};
use super::consent::{CallAuthorization, apply_permission_revocations};
use super::execute::{AdmittedCall, build_guest_call_context, list_roots, wait_for_call_admission};
use super::record::CallRecord;
use super::{CallContext, CallError};
use crate::catalog::{CatalogItem, Route};
use crate::model::{CallFailureKind, CallOutput, CallReporter, PluginAction, TaskSupport};
use crate::sandbox::{ServerCall, ServerCallStep, ServerRequest};

/// An instance can stop between being chosen for a call and receiving it.
const MAX_DELIVERY_ATTEMPTS: usize = 3;

pub async fn call_server(
    context: &mut CallContext<'_>,
    route: &Route,
    authorization: &mut CallAuthorization,
    reporter: &Option<Arc<dyn CallReporter>>,
    record: &mut CallRecord,
    action: &Arc<PluginAction>,
) -> Result<CallOutput, CallError> {
    let pool = &context.services.sandbox.pool;
    let mut call =
        context.client.replace_suspended_call(None).map(|token| take_suspended_call(context, &token)).transpose()?;
    let mut attempt_count = 0;
    loop {
        // A call that resumes needs no slot, since the calls that hold the slots may be waiting for it.
        let admitted = match call {
            Some(_) => None,
            None => Some(wait_for_call_admission(context, &route.plugin, &authorization.policy).await?),
        };
        // The instance keeps these roots after the call, so they are read after the wait.
        let roots = match list_roots(context, &authorization.policy).await {
            Ok(roots) => roots,
            Err(error) => return Err(suspend_if_input_required(context, call, error)),
        };
        apply_permission_revocations(context, authorization).await;
        let mut environment = build_guest_call_context(context, &authorization.policy, roots, reporter, record);
        // Also without a permission, since the paths that it is denied belong to this call's entry.
        environment.audit = record.get_audit();
        let mut current = match (call, &admitted) {
            (Some(call), _) => call,
            (None, Some(AdmittedCall { program, .. })) => {
                let create_observer = || CatalogServerObserver::create(context, &route.plugin, &authorization.policy);
                let instance =
                    pool.get_or_start_server(context.caller.client_id, program, &environment, create_observer)?;
                instance.create_call(build_server_request(route, action))
            }
            (None, None) => unreachable!("a new call is admitted"),
        };
        let step = current.run_round(environment).await;
        drop(admitted.map(|admitted| admitted.permit));
        call = match step {
            ServerCallStep::Finished(result) => {
                context.client.show_printed_output(&current.close().await);
                return Ok(result?);
            }
            ServerCallStep::NotDelivered(failure) => {
                attempt_count += 1;
                if attempt_count == MAX_DELIVERY_ATTEMPTS {
                    return Err(failure.into());
                }
                None
            }
            ServerCallStep::Suspended(questions) => {
                let asked = tokio::select! {
                    asked = context.client.ask(questions) => asked,
                    () = current.wait_until_questions_withdrawn() => Ok(()),
                };
                match asked {
                    Ok(()) => {}
                    Err(CallError::Failed(failure)) => current.fail_questions(failure.message),
                    Err(error) => return Err(suspend_if_input_required(context, Some(current), error)),
                }
                Some(current)
            }
        };
    }
}

fn build_server_request(route: &Route, action: &Arc<PluginAction>) -> ServerRequest {
    let tool = if let CatalogItem::Tool(tool) = route.item() { Some(tool) } else { None };
    ServerRequest {
        action: action.clone(),
        may_change_state: tool.is_some_and(|tool| tool.hints.read_only != Some(true)),
        requires_task: tool.is_some_and(|tool| tool.task_support == Some(TaskSupport::Required)),
    }
}

/// Leaves `call` in its instance if the client is going to repeat its request. Otherwise `call` is cancelled.
fn suspend_if_input_required(context: &mut CallContext<'_>, call: Option<ServerCall>, error: CallError) -> CallError {
    if let (Some(call), CallError::InputRequired(_)) = (call, &error) {
        let token = context.services.sandbox.pool.suspend_server_call(context.caller.client_id, call);
        context.client.replace_suspended_call(Some(token));
    }
    error
}

fn take_suspended_call(context: &CallContext<'_>, token: &str) -> Result<ServerCall, CallError> {
    let message = "The call that asked these questions is no longer waiting: it has ended, its server has stopped, or it \
                   runs on another replica. It was not run again. Send the request without `requestState` for a new call.";
    let call = context.services.sandbox.pool.take_suspended_server_call(token);
    call.ok_or_else(|| CallFailureKind::Failed.with_message(message).into())
}
