//! Attributes what a server's instance does to the calls that are running, or else to a background entry.

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::call::{AuditLog, AuditedCallInfo, CallAudit};
use super::group::PendingFileChange;

/// The `tool` of the entries for what an instance does while no call runs.
const BACKGROUND_TOOL_NAME: &str = "(background)";
/// Consecutive background entries double in duration, so that a timer cannot push other calls out of the journal.
const MIN_BACKGROUND_ENTRY_DURATION: Duration = Duration::from_secs(1);
const MAX_BACKGROUND_ENTRY_DURATION: Duration = Duration::from_mins(30);

pub struct InstanceAudit {
    log: Arc<AuditLog>,
    weak_self: Weak<Self>,
    state: Mutex<InstanceAuditState>,
}

struct InstanceAuditState {
    running_calls: Vec<CallAudit>,
    background: Option<CallAudit>,
    background_info: AuditedCallInfo,
    next_background_duration: Duration,
}

impl InstanceAudit {
    /// `info` identifies the background entries; its `tool` is ignored.
    pub fn new(log: Arc<AuditLog>, info: AuditedCallInfo) -> Arc<Self> {
        let state = Mutex::new(InstanceAuditState {
            running_calls: Vec::new(),
            background: None,
            background_info: AuditedCallInfo { tool: BACKGROUND_TOOL_NAME.into(), ..info },
            next_background_duration: MIN_BACKGROUND_ENTRY_DURATION,
        });
        Arc::new_cyclic(|weak_self| Self { log, weak_self: weak_self.clone(), state })
    }

    pub fn add_call(&self, call: &CallAudit) {
        let mut state = self.state.lock();
        state.finish_background();
        state.next_background_duration = MIN_BACKGROUND_ENTRY_DURATION;
        call.client_name().clone_into(&mut state.background_info.client);
        state.running_calls.retain(CallAudit::is_running);
        if let Some(other) = state.running_calls.last() {
            call.join_group_of(other);
        }
        state.running_calls.push(call.clone());
    }

    pub fn remove_call(&self, call: &CallAudit) {
        self.state.lock().running_calls.retain(|running| running.id() != call.id());
    }

    /// Passes each running call to `record`, or else the background entry.
    pub fn record_activity(&self, record: impl Fn(&CallAudit)) {
        self.get_current_calls(&mut self.state.lock()).iter().for_each(record);
    }

    /// Journals a change with `begin`. A cancelled call can finish at any moment, and `begin` then runs again.
    pub fn begin_change(
        &self,
        begin: impl Fn(&CallAudit) -> io::Result<PendingFileChange>,
    ) -> io::Result<PendingFileChange> {
        let mut state = self.state.lock();
        loop {
            let call = self.get_current_calls(&mut state).last().expect("there is a call or a background entry");
            match begin(call) {
                Err(_) if !call.is_running() => {}
                result => return result,
            }
        }
    }

    fn get_current_calls<'a>(&self, state: &'a mut InstanceAuditState) -> &'a [CallAudit] {
        state.running_calls.retain(CallAudit::is_running);
        if !state.running_calls.is_empty() {
            return &state.running_calls;
        }
        std::slice::from_ref(state.background.get_or_insert_with(|| {
            let (call, duration) = (self.log.begin_call(state.background_info.clone()), state.next_background_duration);
            state.next_background_duration = (duration * 2).min(MAX_BACKGROUND_ENTRY_DURATION);
            self.finish_background_after(duration, call.id().to_owned());
            call
        }))
    }

    fn finish_background_after(&self, delay: Duration, call_id: String) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let audit = self.weak_self.clone();
        let finish = move || {
            let Some(audit) = audit.upgrade() else { return };
            let mut state = audit.state.lock();
            if state.background.as_ref().is_some_and(|call| call.id() == call_id) {
                state.finish_background();
            }
        };
        runtime.spawn(async move {
            tokio::time::sleep(delay).await;
            tokio::task::spawn_blocking(finish);
        });
    }
}

impl InstanceAuditState {
    fn finish_background(&mut self) {
        if let Some(call) = self.background.take() {
            call.finish("ok");
        }
    }
}

impl Drop for InstanceAuditState {
    fn drop(&mut self) {
        self.finish_background();
    }
}
