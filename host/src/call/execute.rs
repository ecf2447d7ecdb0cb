//! Admits a call, and executes one round of it in the sandbox.

use std::sync::Arc;

use super::listing::refresh_plugin_listing;
use super::record::CallRecord;
use super::{CallContext, CallError, SharedCallServices};
use crate::catalog::{LoaderSnapshot, Plugin};
use crate::config::{DirectoryPath, Policy};
use crate::model::{CallFailure, CallFailureKind, CallReporter, HOST_QUESTION_KEY_PREFIX, PluginAction, Root};
use crate::sandbox::{
    CallAdmissionOptions, CallOutcome, CallPermit, DirectorySources, GuestCallContext, LinkedComponent,
};

/// A call that can start at once.
pub struct AdmittedCall {
    pub permit: CallPermit,
    pub program: Arc<LinkedComponent>,
}

/// Asks for the client's roots only if they could open a directory.
pub async fn list_roots(context: &mut CallContext<'_>, policy: &Policy) -> Result<Option<Arc<[Root]>>, CallError> {
    let accepts_roots =
        || context.caller.is_local || context.caller.view.catalog().snapshot.config.roots_within.is_some();
    if policy.permissions.file_access().is_some() && accepts_roots() {
        context.client.list_roots().await.map(Some)
    } else {
        Ok(None)
    }
}

/// Waits for everything that a call can wait for: the concurrency limits, a slow client, and loading the code.
pub async fn wait_for_call_admission(
    context: &CallContext<'_>,
    plugin: &Plugin,
    policy: &Policy,
) -> Result<AdmittedCall, CallFailure> {
    let (sandbox, caller) = (&context.services.sandbox, context.caller);
    let limits = caller.view.catalog().snapshot.config.limits.clone();
    let options = CallAdmissionOptions { client_id: caller.client_id, ignores_queue_limit: caller.is_local };
    let permit = sandbox.admit(policy, &limits, options).await?;
    if let Some(signal) = context.client.backpressure_signal().filter(|signal| *signal.borrow()) {
        signal.clone().wait_for(|is_backlogged| !is_backlogged).await.ok();
    }
    Ok(AdmittedCall { permit, program: sandbox.get_program(&plugin.build.code).await? })
}

pub fn build_guest_call_context(
    context: &CallContext<'_>,
    policy: &Arc<Policy>,
    roots: Option<Arc<[Root]>>,
    reporter: &Option<Arc<dyn CallReporter>>,
    record: &mut CallRecord,
) -> GuestCallContext {
    let (mut answers, question_count) = context.client.get_answers();
    answers.retain(|key, _| !key.starts_with(HOST_QUESTION_KEY_PREFIX));
    let has_file_access = policy.permissions.file_access().is_some();
    GuestCallContext {
        policy: policy.clone(),
        user: context.caller.view.user.clone(),
        directories: if has_file_access {
            list_directory_sources(context.services, &context.caller.view.catalog().snapshot, policy, roots)
        } else {
            Default::default()
        },
        capabilities: context.client.get_capabilities(),
        answers,
        question_count,
        reporter: reporter.clone(),
        audit: (!policy.permissions.is_empty()).then(|| record.get_audit()).flatten(),
        denials: record.denials.clone(),
    }
}

pub fn list_directory_sources(
    services: &SharedCallServices,
    snapshot: &LoaderSnapshot,
    policy: &Policy,
    roots: Option<Arc<[Root]>>,
) -> DirectorySources {
    let to_paths = |directories: &Vec<DirectoryPath>| directories.iter().map(|it| it.0.clone()).collect::<Vec<_>>();
    let mut configured = to_paths(&snapshot.config.folders);
    configured.extend(services.directories.iter().cloned());
    configured.extend(policy.permissions.directories().map(Into::into));
    DirectorySources {
        configured,
        roots: roots.unwrap_or_default(),
        roots_within: snapshot.config.roots_within.as_ref().map(to_paths),
        plugin_links: snapshot.symlinks.clone(),
        secret_files: snapshot.config.list_secret_files(&services.home),
    }
}

/// Runs the plugin once, and publishes the changes that it announces.
pub async fn execute_admitted_call(
    context: &CallContext<'_>,
    plugin: &Arc<Plugin>,
    AdmittedCall { permit, program }: AdmittedCall,
    environment: GuestCallContext,
    action: &Arc<PluginAction>,
) -> CallOutcome {
    let outcome = context.services.sandbox.execute(permit, &program, environment, action).await;
    context.client.show_printed_output(&outcome.effects.printed_output);
    if !matches!(**action, PluginAction::Describe) {
        let view = &context.caller.view;
        if outcome.effects.has_changed_lists {
            refresh_plugin_listing(context.services, view, plugin).await;
        }
        outcome.effects.changed_resources.iter().for_each(|uri| view.publish_resource_update(plugin, uri));
    }
    outcome
}

/// Runs `task` on a blocking thread, under the plugin's concurrency limit and timeout, because a plugin can make any
/// work on its schemas slow.
pub async fn run_blocking_task<T: Send + 'static>(
    services: &SharedCallServices,
    policy: &Policy,
    ignores_queue_limit: bool,
    task: impl FnOnce() -> T + Send + 'static,
) -> Result<T, CallFailure> {
    let limits = services.registry.catalog().snapshot.config.limits.clone();
    let permit =
        services.sandbox.admit(policy, &limits, CallAdmissionOptions { client_id: None, ignores_queue_limit }).await?;
    let worker = tokio::task::spawn_blocking(move || (task(), permit).0);
    match tokio::time::timeout(policy.settings.timeout.0, worker).await {
        Ok(result) => result.map_err(|panic| CallFailureKind::Crashed.with_message(panic)),
        Err(_) => Err(CallFailureKind::TimedOut
            .with_message(format!("A schema of plugin {} took too long to check.", policy.name))),
    }
}
