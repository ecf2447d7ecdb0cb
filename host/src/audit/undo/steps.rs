//! Turns a journal into the steps that revert it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::audit::journal::{EntryChange, FileMutation, Journal, JournalStatus};
use crate::audit::path_map::list_keys_affected_by_rename;
use crate::audit::snapshot::{FileFingerprint, RestorableAttributes};

pub enum UndoStep<'a> {
    Restore(RestoreStep<'a>),
    /// In the direction of the undo: `source` is the path that the call renamed the entry to.
    Rename {
        source: &'a Path,
        destination: &'a Path,
        fingerprint: &'a FileFingerprint,
    },
}

/// Takes one path from the result of several changes to its state before the first, with no intermediate state.
pub struct RestoreStep<'a> {
    /// With their start times, oldest first. Never empty.
    pub changes: Vec<(SystemTime, &'a EntryChange)>,
}

impl<'a> RestoreStep<'a> {
    pub fn path(&self) -> &'a Path {
        &self.changes[0].1.path
    }

    pub fn target(&self) -> &'a FileFingerprint {
        &self.changes[0].1.before
    }

    pub fn target_attributes(&self) -> Option<&'a RestorableAttributes> {
        self.changes[0].1.attributes.as_ref()
    }

    /// Whether the path was a file throughout.
    pub fn changes_only_contents(&self) -> bool {
        let is_file = |state: &FileFingerprint| {
            matches!(state, FileFingerprint::File { .. } | FileFingerprint::UnhashedFile { .. })
        };
        self.changes.iter().all(|(_, change)| is_file(&change.before) && change.after.as_ref().is_none_or(is_file))
    }

    /// Whether the changes cancel out, as for a temporary file.
    fn has_no_effect(&self, status: JournalStatus) -> bool {
        let mut changes = self.changes.iter().map(|(_, change)| change);
        match status {
            JournalStatus::Complete => {
                self.changes.last().is_some_and(|(_, last)| last.after.as_ref() == Some(self.target()))
            }
            // The last operation of a killed process may not have run.
            _ => changes.all(|change| change.after.as_ref() == Some(&change.before)),
        }
    }
}

/// Why the step for `path` is refused or skipped.
pub struct UndoPathProblem {
    pub path: PathBuf,
    pub reason: String,
}

/// Returns the steps in the order in which they run.
///
/// Changes of one path merge into one step at the position of the first, unless a rename that affects the path lies
/// between them. That order creates a directory before its entries and removes it after them.
pub fn build_undo_steps(journal: &Journal) -> Vec<UndoStep<'_>> {
    let mut steps = Vec::new();
    let mut step_indexes = BTreeMap::<PathBuf, usize>::new();
    for (time, mutation) in journal.iter_mutations() {
        match mutation {
            FileMutation::Change(change) => {
                let index = *step_indexes.entry(change.path.clone()).or_insert(steps.len());
                match steps.get_mut(index) {
                    Some(UndoStep::Restore(step)) => step.changes.push((time, change)),
                    _ => steps.push(UndoStep::Restore(RestoreStep { changes: vec![(time, change)] })),
                }
            }
            FileMutation::Rename { source, destination, fingerprint } => {
                for path in list_keys_affected_by_rename(&step_indexes, source, destination) {
                    step_indexes.remove(&path);
                }
                steps.push(UndoStep::Rename { source: destination, destination: source, fingerprint });
            }
        }
    }
    steps.retain(|step| !matches!(step, UndoStep::Restore(step) if step.has_no_effect(journal.status)));
    steps.reverse();
    steps
}
