//! The journal of one call, or of the calls that overlap in one instance, which are undone together.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::journal::{JournalDirectory, JournalRecorder, PendingJournalOperation};
use super::log_entry::{CallActivity, CallIdentity};

#[derive(Clone)]
pub(super) struct CallGroup(Arc<Mutex<CallGroupState>>);

struct CallGroupState {
    /// Created by the first change.
    recorder: Option<Box<JournalRecorder>>,
    /// The number of `PendingFileChange` values that exist.
    pending_count: usize,
    running_calls: Vec<RunningCall>,
}

struct RunningCall {
    identity: CallIdentity,
    /// The files that changed while the call ran.
    changes: CallActivity,
}

impl CallGroup {
    pub fn new(identity: CallIdentity) -> Self {
        let running_calls = vec![RunningCall { identity, changes: CallActivity::default() }];
        Self(Arc::new(Mutex::new(CallGroupState { recorder: None, pending_count: 0, running_calls })))
    }

    pub fn is_running(&self, call_id: &str) -> bool {
        self.0.lock().running_calls.iter().any(|call| call.identity.id == call_id)
    }

    /// Whether the group has one running call and no change.
    pub fn is_unused(&self) -> bool {
        let state = self.0.lock();
        state.recorder.is_none() && state.running_calls.len() == 1
    }

    /// Returns false if the group has ended or its journal is full.
    pub fn try_add_call(&self, identity: &CallIdentity) -> bool {
        let mut state = self.0.lock();
        let is_added = !state.running_calls.is_empty()
            && state.recorder.as_mut().is_none_or(|recorder| recorder.try_add_call(identity));
        if is_added {
            state.distribute_changes();
            state.running_calls.push(RunningCall { identity: identity.clone(), changes: CallActivity::default() });
        }
        is_added
    }

    /// Returns the files that changed while the call ran, or `None` if the group has no journal.
    pub fn remove_call(&self, call_id: &str) -> Option<CallActivity> {
        let mut state = self.0.lock();
        let index = state.running_calls.iter().position(|call| call.identity.id == call_id)?;
        if state.running_calls.len() == 1 {
            state.close_unless_pending();
        }
        state.distribute_changes();
        let call = state.running_calls.remove(index);
        state.recorder.is_some().then_some(call.changes)
    }

    pub fn update_last_write_time(&self) {
        self.0.lock().recorder.iter_mut().for_each(|recorder| recorder.update_last_write_time());
    }

    pub fn begin_operation(
        &self,
        directory: &Arc<JournalDirectory>,
        record: impl FnOnce(&mut JournalRecorder) -> io::Result<Option<PendingJournalOperation>>,
    ) -> io::Result<PendingFileChange> {
        let CallGroupState { recorder, pending_count, running_calls } = &mut *self.0.lock();
        let (first, others) = running_calls.split_first().ok_or_else(|| io::Error::other("the call has ended"))?;
        let operation = record(recorder.get_or_insert_with(|| {
            let others = others.iter().map(|call| call.identity.clone()).collect();
            Box::new(JournalRecorder::for_group(directory.clone(), first.identity.clone(), others))
        }))?;
        *pending_count += 1;
        Ok(PendingFileChange { group: self.clone(), operation, has_succeeded: false })
    }
}

impl CallGroupState {
    /// Otherwise the last operation to return closes the journal, so that it has the files' final state.
    fn close_unless_pending(&mut self) {
        if let Some(recorder) = self.recorder.as_mut().filter(|_| self.pending_count == 0) {
            warn_on_journal_error(recorder.close(true));
        }
    }

    /// The host cannot tell which running call made a change, so each lists it.
    fn distribute_changes(&mut self) {
        let Some(recorder) = &mut self.recorder else { return };
        let mut changes = CallActivity::default();
        recorder.report_changes(&mut changes);
        for call in &mut self.running_calls {
            call.changes.files_changed.insert_all(&changes.files_changed);
            call.changes.files_too_large.insert_all(&changes.files_too_large);
        }
    }
}

/// A journaled operation that has not returned yet. It is `Send + 'static`.
#[must_use = "call `commit` after the operation has succeeded"]
pub struct PendingFileChange {
    group: CallGroup,
    /// `None` for a repeated `begin_write`.
    operation: Option<PendingJournalOperation>,
    has_succeeded: bool,
}

impl PendingFileChange {
    /// Records that the operation succeeded.
    pub fn commit(mut self) {
        self.has_succeeded = true;
    }
}

impl Drop for PendingFileChange {
    fn drop(&mut self) {
        let mut state = self.group.0.lock();
        state.recorder.iter_mut().for_each(|recorder| recorder.update_last_write_time());
        if let Some((recorder, operation)) = state.recorder.as_mut().zip(self.operation.take()) {
            warn_on_journal_error(if self.has_succeeded {
                recorder.commit(operation)
            } else {
                recorder.cancel(operation)
            });
        }
        state.pending_count -= 1;
        if state.running_calls.is_empty() {
            state.close_unless_pending();
        }
    }
}

fn warn_on_journal_error(result: io::Result<()>) {
    if let Err(error) = result {
        crate::log::warn(&format!("the undo journal of a call is incomplete: {error}"));
    }
}
