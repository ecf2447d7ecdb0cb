//! Builds the outcome of a call: why it failed, what it was denied, and what the user can do about it.

use wasmtime::component::ResourceTableError;
use wasmtime::{Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::denial::{Denial, Limit, format_missing_grant, format_raise_limit_hint, log_and_record_denials};
use super::guests::{GuestError, GuestResult};
use super::imports::OpenDirectories;
use super::store_data::{MemoryLimitTrap, StoreData};
use crate::config::Policy;
use crate::home::Home;
use crate::model::{CallFailure, CallFailureKind, CallOutput, Content, QuestionKind, QuestionsByKey};
use crate::permissions::Permission;
use crate::text::{escape_control_characters, truncate};

pub const MAX_FAILURE_MESSAGE_LENGTH: usize = 16 * 1024;
const CRASH_OUTPUT_LINE_COUNT: usize = 8;

pub struct CallOutcome {
    pub result: Result<CallOutput, CallFailure>,
    pub effects: CallSideEffects,
}

/// What a call did apart from returning a result.
#[derive(Default)]
pub struct CallSideEffects {
    /// If there are any, the result is discarded and the call runs again with their answers.
    pub questions: QuestionsByKey,
    /// The guest's stdout and stderr, and its backtrace after a trap.
    pub printed_output: String,
    pub has_changed_lists: bool,
    pub changed_resources: Vec<String>,
}

impl From<CallFailure> for CallOutcome {
    fn from(failure: CallFailure) -> Self {
        Self { result: Err(failure), effects: CallSideEffects::default() }
    }
}

/// Ends the active call. `result` is `None` after a timeout. The directories are returned for a kept instance.
pub fn build_call_outcome(data: &mut StoreData, result: Option<GuestResult>) -> (CallOutcome, OpenDirectories) {
    let mut active = data.host.active.take().expect("a call has begun");
    let (mut printed_output, mut denials) = data.host.recorder.take_recording();
    let policy = &*active.context.policy;
    let mut exceed_limit = |limit: Limit| {
        denials.push(Denial::Limit(limit));
        CallFailureKind::Failed.with_message(limit.explain(policy))
    };
    let mut result = match result {
        Some(Ok(Ok(output))) => Ok(output),
        Some(Ok(Err(GuestError::Reported(kind, message)))) => {
            Err(kind.with_message(truncate(&message, MAX_FAILURE_MESSAGE_LENGTH)))
        }
        Some(Ok(Err(GuestError::Unanswered))) => {
            Err(build_unanswered_question_failure(policy, active.unsupported_question))
        }
        Some(Ok(Err(GuestError::OutputTooLarge))) => Err(exceed_limit(Limit::ResultSize)),
        Some(Ok(Err(GuestError::InvalidOutput(reason)))) => Err(build_invalid_output_failure(policy, &reason)),
        Some(Err(trap)) if let Some(limit) = find_exceeded_limit(&trap) => Err(exceed_limit(limit)),
        Some(Err(trap)) => {
            let failure = build_crash_failure(policy, &trap, &printed_output);
            printed_output.extend(trap.downcast_ref::<WasmBacktrace>().map(|backtrace| format!("{backtrace}\n")));
            Err(failure)
        }
        None => Err(build_timeout_failure(policy)),
    };

    explain_denials(&mut result, &denials, policy, &data.host.services.home, &active.directories);
    log_and_record_denials(&active.context, &denials);
    active.effects.printed_output = printed_output;
    (CallOutcome { result, effects: active.effects }, active.directories)
}

/// Appends the remedies for `denials` to `result`, if it is a failure or a tool's error.
pub fn explain_denials(
    result: &mut Result<CallOutput, CallFailure>,
    denials: &[Denial],
    policy: &Policy,
    home: &Home,
    directories: &OpenDirectories,
) {
    match result {
        Err(failure) if failure.kind != CallFailureKind::BadArguments || !denials.is_empty() => {
            append_denial_hints(&mut failure.message, denials, policy, home, directories);
        }
        Ok(CallOutput::Tool(result)) if result.is_error => match result.content.last_mut() {
            Some(Content::Text { text, .. }) => append_denial_hints(text, denials, policy, home, directories),
            _ => {
                let mut remedies = String::new();
                append_denial_hints(&mut remedies, denials, policy, home, directories);
                result.content.extend((!remedies.is_empty()).then(|| Content::text(remedies.trim_start())));
            }
        },
        _ => {}
    }
}

pub fn find_exceeded_limit(trap: &wasmtime::Error) -> Option<Limit> {
    if matches!(trap.downcast_ref(), Some(ResourceTableError::Full)) {
        return Some(Limit::Handles);
    }
    if trap.is::<MemoryLimitTrap>() {
        return Some(Limit::Memory);
    }
    // Wasmtime has no public type for this error.
    trap.root_cause().to_string().contains("fuel allocated for hostcalls").then_some(Limit::ResultSize)
}

pub fn build_invalid_output_failure(policy: &Policy, reason: &str) -> CallFailure {
    CallFailureKind::Failed.with_message(format!("Plugin {} returned something invalid: {reason}.", policy.name))
}

pub fn build_timeout_failure(policy: &Policy) -> CallFailure {
    let (name, limit, remedy) = (&policy.name, policy.settings.timeout, format_raise_limit_hint("timeout", policy));
    CallFailureKind::TimedOut.with_message(format!("Plugin {name} timed out after {limit}. {remedy}"))
}

pub fn build_unanswered_question_failure(policy: &Policy, unsupported: Option<QuestionKind>) -> CallFailure {
    let requirement = match unsupported {
        Some(QuestionKind::Form) => "to ask the user (elicitation), which this client does not support",
        Some(QuestionKind::Url) => "the user to open a URL (URL elicitation), which this client does not support",
        Some(QuestionKind::Sampling) => "the client's model (sampling), which this client does not support",
        Some(QuestionKind::Roots) => "the client's roots, which this client does not support",
        None => "an answer from the client, and has none",
    };
    let kind = unsupported.map_or(CallFailureKind::Failed, CallFailureKind::Unsupported);
    kind.with_message(format!("Plugin {} needs {requirement}.", policy.name))
}

fn build_crash_failure(policy: &Policy, trap: &wasmtime::Error, printed_output: &str) -> CallFailure {
    let mut message = format!("Plugin {} crashed: {}.", policy.name, describe_trap(trap));
    append_last_output(&mut message, printed_output, CRASH_OUTPUT_LINE_COUNT);
    CallFailureKind::Crashed.with_message(message)
}

pub fn describe_trap(trap: &wasmtime::Error) -> String {
    let cause: String = match (trap.downcast_ref(), trap.downcast_ref()) {
        (Some(Trap::StackOverflow), _) => {
            "its call stack overflowed. The user can raise `stack` under [limits] in toolpen.toml".into()
        }
        (_, Some(I32Exit(status))) => format!("it exited with status {status}"),
        _ if trap.is::<WasmBacktrace>() => trap.root_cause().to_string(),
        _ => format!("{trap:#}"),
    };
    truncate(&cause, 1000).into()
}

pub fn append_last_output(message: &mut String, printed_output: &str, line_count: usize) {
    // Rust's hint to set RUST_BACKTRACE does not apply, since a plugin does not inherit the environment.
    let is_informative = |line: &&str| !line.trim().is_empty() && !line.contains("RUST_BACKTRACE");
    let lines = printed_output.lines().rev().filter(is_informative).take(line_count);
    let mut last_lines: Vec<_> =
        lines.map(|line| escape_control_characters(&truncate(line, 500)).into_owned()).collect();
    if !last_lines.is_empty() {
        last_lines.reverse();
        *message = format!("{message} Its last output was:\n{}", last_lines.join("\n"));
    }
}

/// Appends to the `message` of a failed call how to allow what was denied, unless the message already says so.
pub fn append_denial_hints(
    message: &mut String,
    denials: &[Denial],
    policy: &Policy,
    home: &Home,
    directories: &OpenDirectories,
) {
    let mut remedies: Vec<_> = denials.iter().map(|denial| denial.explain(policy, home, directories)).collect();

    // Without a denial to name the cause, a requested permission that is missing may be the cause.
    if denials.is_empty() {
        // A user who has granted other hosts, such as a self-hosted server, is not advised to grant the requested one.
        let has_alternative_host = |permission: &Permission| match permission {
            Permission::Host(host) | Permission::Header { host, .. } => {
                policy.permissions.host_rules().next().is_some()
                    && policy.permissions.is_undecided(&Permission::Host(host.clone()))
            }
            _ => false,
        };
        let undecided = policy.list_undecided_requests().map(|request| &request.permission);
        let missing: Vec<_> = undecided.filter(|it| !has_alternative_host(it)).map(ToString::to_string).collect();
        remedies
            .extend((!missing.is_empty()).then(|| format_missing_grant(policy, home, &missing.join(", or to "), &[])));
    }
    for remedy in remedies {
        if !message.contains(&remedy) {
            message.push_str("\n\n");
            message.push_str(&remedy);
        }
    }
}
