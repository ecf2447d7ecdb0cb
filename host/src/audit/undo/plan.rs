//! Checks the steps of an undo against the filesystem and against other calls.

use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::budget::UndoContentBudget;
use super::history::{JournalHistory, count_renames, is_file_too_large_to_journal};
use super::protection::UndoProtection;
use super::simulation::{SimulatedEntryOrigin, SimulatedTree};
use super::steps::{RestoreStep, UndoPathProblem, UndoStep, build_undo_steps};
use crate::audit::journal::{EntryChange, FileMutation, Journal};
use crate::audit::snapshot::FileFingerprint;

#[derive(Default)]
pub struct UndoPlan<'a> {
    pub actions: Vec<UndoAction<'a>>,
    /// Why the undo is refused.
    pub conflicts: Vec<UndoPathProblem>,
    /// The entries that stay as they are, because the journal has no copy, or because they may be the only copy of
    /// such an entry.
    pub unrestorable: Vec<UndoPathProblem>,
}

pub struct UndoAction<'a> {
    pub step: UndoStep<'a>,
    /// The state in which the step must find its entry.
    pub expected: FileFingerprint,
    pub origin: SimulatedEntryOrigin,
    /// Whether the undo's own journal can keep what the step replaces.
    pub is_reversible: bool,
}

const CHANGED_SINCE_CALL_MESSAGE: &str = "has changed since the call";

/// `incomplete_undo` is an earlier attempt, whose work is skipped.
pub fn build_undo_plan<'a>(
    history: &'a JournalHistory,
    journal: &'a Journal,
    incomplete_undo: Option<&'a Journal>,
    protection: &'a UndoProtection,
) -> Result<UndoPlan<'a>> {
    let run_planner = |skips_irreversible_actions| {
        let planner = UndoPlanner {
            history,
            journal,
            other_changes: index_changes_by_other_calls(history, journal),
            incomplete_undo,
            protection,
            budget: UndoContentBudget::new(incomplete_undo),
            skips_irreversible_actions,
            skipped_paths: Vec::new(),
            tree: SimulatedTree::default(),
            plan: UndoPlan::default(),
        };
        planner.plan_steps()
    };
    let plan = run_planner(false)?;
    // The contents that an irreversible action discards may be the only copy of an unrestorable file.
    let can_lose_data = !plan.unrestorable.is_empty() && plan.actions.iter().any(|action| !action.is_reversible);
    if can_lose_data { run_planner(true) } else { Ok(plan) }
}

/// A change by another call.
struct ChangeByOtherCall<'a> {
    journal: &'a Journal,
    start_time: SystemTime,
    change: &'a EntryChange,
}

fn index_changes_by_other_calls<'a>(
    history: &'a JournalHistory,
    journal: &Journal,
) -> HashMap<&'a Path, Vec<ChangeByOtherCall<'a>>> {
    let mut changes = HashMap::<_, Vec<_>>::new();
    for other in history.iter_plugin_calls().filter(|other| other.path != journal.path) {
        for (start_time, mutation) in other.iter_mutations() {
            if let FileMutation::Change(change) = mutation
                && change.after.as_ref() != Some(&change.before)
            {
                changes.entry(change.path.as_path()).or_default().push(ChangeByOtherCall {
                    journal: other,
                    start_time,
                    change,
                });
            }
        }
    }
    changes
}

struct UndoPlanner<'a> {
    history: &'a JournalHistory,
    journal: &'a Journal,
    other_changes: HashMap<&'a Path, Vec<ChangeByOtherCall<'a>>>,
    incomplete_undo: Option<&'a Journal>,
    protection: &'a UndoProtection,
    budget: UndoContentBudget,
    skips_irreversible_actions: bool,
    /// The paths of the irreversible actions that were skipped.
    skipped_paths: Vec<&'a Path>,
    tree: SimulatedTree,
    plan: UndoPlan<'a>,
}

impl<'a> UndoPlanner<'a> {
    fn plan_steps(mut self) -> Result<UndoPlan<'a>> {
        // A restore that has run is recognized by its result, but only until a later rename moves that result.
        let mut renames_to_skip = self.incomplete_undo.map_or(0, count_renames);
        for step in build_undo_steps(self.journal) {
            let (path, result) = match step {
                UndoStep::Restore(step) if renames_to_skip > 0 => {
                    if !self.journal.can_restore(step.target()) {
                        self.add_unrestorable(&step);
                    }
                    continue;
                }
                UndoStep::Rename { .. } if renames_to_skip > 0 => {
                    renames_to_skip -= 1;
                    continue;
                }
                UndoStep::Restore(step) => (step.path(), self.plan_restore(step)),
                UndoStep::Rename { source, destination, fingerprint } => {
                    (source, self.plan_rename(source, destination, fingerprint))
                }
            };
            result.with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(self.plan)
    }

    fn plan_restore(&mut self, step: RestoreStep<'a>) -> std::io::Result<()> {
        let (path, target) = (step.path(), step.target());
        let current = self.tree.read_fingerprint(path)?;
        if current == FileFingerprint::Absent {
            // The earlier attempt may itself have restored a symlink among the ancestors.
            let accepts_symlink = self.incomplete_undo.is_some() && current == *target;
            if let Some(conflict) = self.check_ancestors(path, current != *target)?.filter(|_| !accepts_symlink) {
                self.add_conflict(conflict);
                return Ok(());
            }
        }
        if current == *target {
            return Ok(());
        }
        if !self.is_left_by_incomplete_undo(path, &current)
            && let Err(reason) = self.check_for_external_changes(&step, &current)
        {
            self.add_conflict(UndoPathProblem { path: path.to_owned(), reason });
        } else if !self.journal.can_restore(target) {
            self.add_unrestorable(&step);
            return Ok(());
        } else if let FileFingerprint::File { digest, .. } = target
            && let Err(error) = self.journal.read_contents(digest)
        {
            self.add_conflict(UndoPathProblem {
                path: path.to_owned(),
                reason: format!("cannot be restored: {error}"),
            });
        } else if self.skipped_paths.iter().any(|skipped| skipped.starts_with(path)) {
            // The directory that contains a skipped file also stays.
            return Ok(());
        } else if current == FileFingerprint::Directory
            && let Some(child_name) = self.tree.list_children(path)?.into_keys().next()
        {
            self.add_conflict(UndoPathProblem {
                path: path.join(child_name),
                reason: "is new, in a directory that the call created".into(),
            });
        }
        let is_reversible = self.budget.try_reserve(&current);
        if !is_reversible && self.skips_irreversible_actions {
            let reason = "is not reverted, since it may be the only copy and the undo journal cannot keep it";
            self.plan.unrestorable.push(UndoPathProblem { path: path.to_owned(), reason: reason.into() });
            self.skipped_paths.push(path);
            return Ok(());
        }
        let step = UndoStep::Restore(step);
        if let Some(conflict) = self.protection.check_step(&self.tree, &step)? {
            self.add_conflict(conflict);
        }
        // Also after a conflict, so that it does not cause others.
        let origin = self.tree.resolve_origin(path);
        self.tree.set_fingerprint(path, target.clone());
        self.plan.actions.push(UndoAction { step, expected: current, origin, is_reversible });
        Ok(())
    }

    fn add_unrestorable(&mut self, step: &RestoreStep<'_>) {
        let reason = match step.target() {
            FileFingerprint::Special => "was not a regular file",
            target if is_file_too_large_to_journal(target) => "was too large for the undo journal",
            _ => "was not readable",
        };
        self.plan.unrestorable.push(UndoPathProblem { path: step.path().to_owned(), reason: reason.into() });
    }

    /// Whether the earlier attempt was interrupted within its step for `path`, and left it in the state `current`.
    fn is_left_by_incomplete_undo(&self, path: &Path, current: &FileFingerprint) -> bool {
        let last_mutation = self.incomplete_undo.and_then(|undo| undo.iter_mutations().last());
        matches!(last_mutation, Some((_, FileMutation::Change(change))) if change.path == path && change.after.as_ref() == Some(current))
    }

    /// Follows the changes of `step` backwards from `current`. A gap between them is somebody else's change.
    fn check_for_external_changes(&self, step: &RestoreStep<'_>, current: &FileFingerprint) -> Result<(), String> {
        let mut state = current;
        for &(start_time, change) in step.changes.iter().rev() {
            let mut is_explained = *state == change.before || change.after.as_ref() == Some(state);
            for other in self.iter_concurrent_changes(start_time, change).filter(|_| *state != change.before) {
                if !self.history.is_undone(other.journal) {
                    return Err(format!("was also changed by call {}", other.journal.first_call().id));
                }
                is_explained |= other.start_time > start_time && *state == other.change.before;
            }
            if !is_explained {
                return Err(self.describe_later_change(step.path(), state));
            }
            state = &change.before;
        }
        Ok(())
    }

    /// Returns the changes by other calls that the result of `change` may include. Only a write in place has any,
    /// since its result is read when its call ends.
    fn iter_concurrent_changes(
        &self,
        start_time: SystemTime,
        change: &EntryChange,
    ) -> impl Iterator<Item = &ChangeByOtherCall<'a>> {
        let capture_time = change.write_times.map(|times| times.captured);
        self.other_changes.get(change.path.as_path()).into_iter().flatten().filter(move |other| {
            let other_end_time = match (other.change.write_times, &other.change.after) {
                (Some(times), _) => times.last_write,
                (None, Some(_)) => other.start_time,
                (None, None) => SystemTime::now(),
            };
            capture_time.is_some_and(|time| other.start_time < time && other_end_time > start_time)
        })
    }

    fn describe_later_change(&self, path: &Path, state: &FileFingerprint) -> String {
        let mut others = self.other_changes.get(path).into_iter().flatten();
        let last_change_time = self.journal.get_last_change_time();
        let cause = others.find(|other| {
            other.start_time > last_change_time
                && other.change.after.as_ref() == Some(state)
                && !self.history.is_undone(other.journal)
        });
        match (cause, state) {
            (Some(other), _) => format!("{CHANGED_SINCE_CALL_MESSAGE}, last by call {}", other.journal.first_call().id),
            (None, FileFingerprint::Absent) => "has been deleted or moved since the call".into(),
            (None, _) => CHANGED_SINCE_CALL_MESSAGE.into(),
        }
    }

    fn plan_rename(
        &mut self,
        source: &'a Path,
        destination: &'a Path,
        fingerprint: &'a FileFingerprint,
    ) -> std::io::Result<()> {
        let step = UndoStep::Rename { source, destination, fingerprint };
        let current = self.tree.read_fingerprint(source)?;
        if current != *fingerprint {
            self.add_conflict(UndoPathProblem {
                path: source.to_owned(),
                reason: self.describe_later_change(source, &current),
            });
        } else if self.tree.read_fingerprint(destination)? != FileFingerprint::Absent {
            self.add_conflict(UndoPathProblem { path: destination.to_owned(), reason: "exists again".into() });
        } else if let Some(conflict) = self.check_ancestors(destination, true)? {
            self.add_conflict(conflict);
        } else if let Some(conflict) = self.protection.check_step(&self.tree, &step)? {
            self.add_conflict(conflict);
        }
        let origin = self.tree.resolve_origin(source);
        self.tree.rename(source, destination);
        self.plan.actions.push(UndoAction { step, expected: current, origin, is_reversible: true });
        Ok(())
    }

    /// Reports an ancestor of `path` that is a symlink, or, with `must_exist`, anything but a directory.
    fn check_ancestors(&self, path: &Path, must_exist: bool) -> std::io::Result<Option<UndoPathProblem>> {
        let mut conflict = None;
        for ancestor in path.ancestors().skip(1) {
            let reason = match self.tree.read_fingerprint(ancestor)? {
                FileFingerprint::Directory => break,
                FileFingerprint::Symlink { .. } => "has become a symlink since the call",
                _ if must_exist => "is no longer a directory",
                _ => continue,
            };
            conflict = Some(UndoPathProblem { path: ancestor.to_owned(), reason: reason.into() });
        }
        Ok(conflict)
    }

    fn add_conflict(&mut self, conflict: UndoPathProblem) {
        if self.plan.conflicts.last().is_none_or(|last| last.path != conflict.path) {
            self.plan.conflicts.push(conflict);
        }
    }
}
