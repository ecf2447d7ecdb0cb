//! All journals of a home: which call is the last, which are undone, and which were interrupted.

use std::collections::HashSet;
use std::io::ErrorKind;

use anyhow::{Context, Result};

use super::steps::{UndoStep, build_undo_steps};
use crate::audit::call::AuditLog;
use crate::audit::journal::{FileMutation, Journal, JournalStatus};
use crate::audit::log_entry::{AuditLogEntry, CallActivity};
use crate::audit::snapshot::{FileFingerprint, MAX_SNAPSHOT_FILE_BYTES};

pub struct JournalHistory {
    /// Ordered by the time of the last change, newest first.
    journals: Vec<Journal>,
    undone_ids: HashSet<String>,
}

impl JournalHistory {
    /// Also prunes the journals, and logs each call whose process was killed.
    pub fn load(log: &AuditLog) -> Result<Self> {
        let describe_failure = || format!("cannot read the undo journal in {}", log.journals.path().display());
        let mut journals = Vec::new();
        for path in log.journals.prune().with_context(describe_failure)? {
            match read_and_recover_journal(&path, log) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                journal => journals.extend(journal.with_context(describe_failure)?),
            }
        }
        journals.sort_by_cached_key(|journal| std::cmp::Reverse(journal.get_last_change_time()));

        let mut history = Self { journals, undone_ids: HashSet::new() };
        history.undone_ids = history
            .journals
            .iter()
            .filter(|journal| history.has_effective_undo(journal))
            .map(|journal| journal.first_call().id.clone())
            .collect();
        Ok(history)
    }

    fn has_effective_undo(&self, journal: &Journal) -> bool {
        self.find_undo(journal, JournalStatus::Complete).is_some()
    }

    /// Returns an undo of `journal` that has this `status` and is not undone itself.
    pub fn find_undo(&self, journal: &Journal, status: JournalStatus) -> Option<&Journal> {
        self.journals.iter().find(|undo| {
            undo.status == status
                && undo.first_call().undoes.as_deref().is_some_and(|id| journal.contains_call(id))
                && !self.has_effective_undo(undo)
        })
    }

    pub fn is_undone(&self, journal: &Journal) -> bool {
        self.undone_ids.contains(&journal.first_call().id)
    }

    pub fn find_call(&self, id: &str) -> Option<&Journal> {
        self.journals.iter().find(|journal| journal.contains_call(id))
    }

    /// Returns the journals of plugins' calls, newest first.
    pub fn iter_plugin_calls(&self) -> impl Iterator<Item = &Journal> {
        self.journals.iter().filter(|journal| journal.first_call().undoes.is_none())
    }

    /// Returns the calls that changed a file and are not undone, newest first.
    pub fn iter_undoable_calls(&self) -> impl Iterator<Item = &Journal> {
        self.iter_plugin_calls().filter(|journal| !self.is_undone(journal) && !build_undo_steps(journal).is_empty())
    }
}

fn read_and_recover_journal(path: &std::path::Path, log: &AuditLog) -> std::io::Result<Option<Journal>> {
    let Some(mut journal) = Journal::read(path)? else { return Ok(None) };
    if journal.status == JournalStatus::Open && journal.recover()? {
        for call in &journal.calls {
            let activity = summarize_journal_changes(&journal);
            log.append_entry(&AuditLogEntry::new(
                call.clone(),
                journal.get_last_change_time(),
                "interrupted",
                activity,
            ))?;
        }
    }
    Ok(Some(journal))
}

fn summarize_journal_changes(journal: &Journal) -> CallActivity {
    let mut activity = CallActivity::default();
    for step in build_undo_steps(journal) {
        match step {
            UndoStep::Restore(restore) => {
                activity.files_changed.insert_path(restore.path());
                if !journal.can_restore(restore.target()) && is_file_too_large_to_journal(restore.target()) {
                    activity.files_too_large.insert_path(restore.path());
                }
            }
            UndoStep::Rename { source, destination, .. } => {
                activity.files_changed.insert_path(destination);
                activity.files_changed.insert_path(source);
            }
        }
    }
    activity
}

/// For a fingerprint that the journal cannot restore, whether its size is the reason.
pub fn is_file_too_large_to_journal(fingerprint: &FileFingerprint) -> bool {
    match fingerprint {
        FileFingerprint::File { .. } => true,
        FileFingerprint::UnhashedFile { size, .. } => *size > MAX_SNAPSHOT_FILE_BYTES,
        _ => false,
    }
}

/// Returns the number of renames in `journal`.
pub fn count_renames(journal: &Journal) -> usize {
    journal.iter_mutations().filter(|(_, mutation)| matches!(mutation, FileMutation::Rename { .. })).count()
}
