//! Records a call in the metrics, the server's log and the audit log, however it ends. No argument or result is recorded.

use std::sync::Arc;
use std::time::Instant;

use super::{CallContext, CallError};
use crate::audit::{AuditLog, AuditedCallInfo, CallAudit};
use crate::catalog::Route;
use crate::log::CALL_LOG_TARGET;
use crate::model::{CallFailure, CallOutput, User};
use crate::sandbox::{DenialList, reject_oversized_result};
use crate::text::{to_single_line, truncate};

/// Writes its entries when it is dropped.
pub struct CallRecord {
    /// `None` for a listing, which no user asked for and which is not recorded.
    route: Option<Route>,
    client_name: Arc<str>,
    user: User,
    started_at: Instant,
    outcome: &'static str,
    audit_log: Arc<AuditLog>,
    audit: Option<CallAudit>,
    pub denials: DenialList,
}

impl CallRecord {
    pub fn begin(context: &CallContext<'_>, route: Option<Route>) -> Self {
        Self {
            route,
            client_name: context.client.get_name(),
            user: context.caller.view.user.clone(),
            started_at: Instant::now(),
            outcome: "cancelled",
            audit_log: context.services.audit_log.clone(),
            audit: None,
            denials: DenialList::default(),
        }
    }

    /// Creates the call's audit entry on first use, so that a call with no permission and no denial has none.
    pub fn get_audit(&mut self) -> Option<CallAudit> {
        let route = self.route.as_ref()?;
        let begin_audit = || {
            self.audit_log.begin_call(AuditedCallInfo {
                client: self.client_name.to_string(),
                user: self.user.clone(),
                plugin: route.plugin.name().into(),
                digest: route.plugin.policy.digest,
                tool: route.unprefixed_name().into(),
            })
        };
        Some(self.audit.get_or_insert_with(begin_audit).clone())
    }

    pub fn record_result(&mut self, result: Result<&CallOutput, &CallError>) {
        self.outcome = match result {
            Ok(CallOutput::Tool(result)) if result.is_error => "failed",
            Ok(_) => "ok",
            Err(CallError::Failed(failure)) => failure.kind.as_str(),
            Err(CallError::InputRequired(_)) => "input-required",
            Err(_) => "refused",
        };
    }

    pub fn record_oversized_result(&mut self) -> CallFailure {
        let route = self.route.as_ref().expect("a listing is not sent to a client");
        let failure = reject_oversized_result(&route.plugin.policy, &self.denials);
        self.outcome = failure.kind.as_str();
        failure
    }
}

impl Drop for CallRecord {
    fn drop(&mut self) {
        let denials = self.denials.take_labels();
        if (self.audit.is_some() || !denials.is_empty())
            && let Some(audit) = self.get_audit()
        {
            denials.iter().for_each(|label| audit.record_denial(label));
            audit.finish(self.outcome);
        }
        let Some(route) = &self.route else { return };
        let (policy, duration) = (&route.plugin.policy, self.started_at.elapsed());
        crate::metrics::record_call_metrics(&policy.name, self.outcome, duration);
        tracing::info!(
            target: CALL_LOG_TARGET,
            plugin = policy.name,
            digest = %policy.digest,
            tool = to_single_line(&truncate(route.unprefixed_name(), 200)),
            duration_ms = duration.as_secs_f64() * 1000.0,
            outcome = self.outcome,
            denied = denials.join("; "),
        );
    }
}
