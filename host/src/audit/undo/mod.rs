//! Reverts the file changes of a call: `history` selects its journal, `steps` inverts it, `plan` checks every step,
//! and `apply` runs them under a journal of their own.

mod apply;
mod attributes;
mod budget;
mod history;
mod plan;
mod preview;
mod protection;
mod simulation;
mod steps;
#[cfg(all(test, unix))]
mod tests;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use self::apply::UndoExecutor;
use self::history::JournalHistory;
use self::plan::{UndoPlan, build_undo_plan};
pub use self::protection::UndoProtection;
use self::steps::UndoPathProblem;
use super::call::AuditLog;
use super::journal::{Journal, JournalRecorder, JournalStatus};
use super::log_entry::{AuditLogEntry, CallActivity, CallIdentity, generate_call_id};
use super::log_files::private_append_options;
use crate::audit::escape::escape_path_for_terminal;
use crate::home::{FILE_TREE_LOCK_FILE_NAME, Home, create_private_directory, inherit_parent_owner};
use crate::model::RESERVED_PLUGIN_NAME;
use crate::text::to_single_line;

const MAX_LISTED_UNDO_PROBLEMS: usize = 20;
/// A call that has timed out closes its journal when its last system call returns.
const UNDO_WAIT_FOR_CALL_TIMEOUT: Duration = Duration::from_secs(2);

/// Adds a log entry for each call that had changed a file when its process was killed.
pub fn recover_interrupted_calls(home: &Home) -> Result<()> {
    JournalHistory::load(&AuditLog::new(home)).map(drop)
}

/// The exclusive right to undo calls in a home, and its journals.
pub struct UndoSession {
    log: Arc<AuditLog>,
    history: JournalHistory,
    protection: UndoProtection,
    tree_lock_path: PathBuf,
    _lock: File,
}

impl UndoSession {
    pub fn open(home: &Home, protection: UndoProtection) -> Result<Self> {
        Self::in_directory(&home.audit_directory(), home.lock_directory().join(FILE_TREE_LOCK_FILE_NAME), protection)
    }

    fn in_directory(directory: &Path, tree_lock_path: PathBuf, protection: UndoProtection) -> Result<Self> {
        let lock_path = directory.join("undo.lock");
        let lock = create_private_directory(directory)
            .and_then(|()| private_append_options().create(true).open(&lock_path))
            .and_then(|lock| inherit_parent_owner(&lock_path).map(|()| lock))
            .with_context(|| format!("cannot create {}", lock_path.display()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another `toolpen undo` is running; try again when it has ended"),
            result => result.with_context(|| format!("cannot lock {}", lock_path.display()))?,
        }
        let log = AuditLog::in_directory(directory);
        Ok(Self { history: JournalHistory::load(&log)?, log, protection, tree_lock_path, _lock: lock })
    }

    /// Waits briefly if the call that `id` selects is still running.
    pub fn wait_for_call(&mut self, id: Option<&str>) -> Result<()> {
        let deadline = Instant::now() + UNDO_WAIT_FOR_CALL_TIMEOUT;
        while self.select_journal(id)?.status == JournalStatus::Open && Instant::now() < deadline {
            std::thread::sleep(UNDO_WAIT_FOR_CALL_TIMEOUT / 20);
            self.history = JournalHistory::load(&self.log)?;
        }
        Ok(())
    }

    fn select_journal(&self, id: Option<&str>) -> Result<&Journal> {
        let Some(id) = id else {
            return self
                .history
                .iter_undoable_calls()
                .next()
                .context("nothing to undo: no call in the journal has changes left to revert");
        };
        self.history.find_call(id).with_context(|| {
            format!(
                "the undo journal has no call `{}`; `toolpen log` shows the IDs, but a call has no journal if it changed \
                 no file or its journal has expired",
                to_single_line(id)
            )
        })
    }

    /// Checks that call `id`, or the last call that is not undone, can be reverted. Changes nothing.
    pub fn prepare_undo(&self, id: Option<&str>) -> Result<PreparedUndo<'_>> {
        let journal = self.select_journal(id)?;
        let call_id = &journal.first_call().id;
        ensure!(journal.status != JournalStatus::Open, "call {call_id} is still running; undo it when it has ended");
        if let Some(undo) = self.history.find_undo(journal, JournalStatus::Complete) {
            bail!("call {call_id} is already undone; `toolpen undo {}` applies it again", undo.first_call().id);
        }
        let incomplete_undo = self.history.find_undo(journal, JournalStatus::Incomplete);
        let journal_lock =
            journal.lock_against_pruning().with_context(|| format!("cannot lock the journal of call {call_id}"))?;
        let plan = build_undo_plan(&self.history, journal, incomplete_undo, &self.protection)?;
        let format_refusal = |problems, remedy| {
            let mut earlier = self
                .history
                .iter_undoable_calls()
                .filter(|other| other.get_last_change_time() < journal.get_last_change_time());
            let hint = earlier
                .next()
                .filter(|_| id.is_none())
                .map(|other| format!("\n`toolpen undo {}` reverts the call before it.", other.first_call().id));
            format!(
                "cannot undo {}:\n{}{remedy}{}",
                describe_journaled_calls(journal),
                format_undo_problems(problems),
                hint.unwrap_or_default()
            )
        };
        ensure!(
            plan.conflicts.is_empty(),
            format_refusal(&plan.conflicts, "No file was changed. Revert the later changes first.")
        );
        ensure!(
            !plan.actions.is_empty() || plan.unrestorable.is_empty() || incomplete_undo.is_some(),
            format_refusal(&plan.unrestorable, "No file was changed.")
        );
        Ok(PreparedUndo { session: self, journal, incomplete_undo, plan, _journal_lock: journal_lock })
    }
}

/// An undo that has passed all checks.
pub struct PreparedUndo<'a> {
    session: &'a UndoSession,
    journal: &'a Journal,
    incomplete_undo: Option<&'a Journal>,
    plan: UndoPlan<'a>,
    /// The undo's own writes can trigger pruning while it still reads `journal`.
    _journal_lock: File,
}

pub struct UndoReport {
    /// The call ID of the undo itself.
    pub undo_id: String,
    pub warnings: Vec<String>,
}

impl PreparedUndo<'_> {
    pub fn call_id(&self) -> &str {
        &self.journal.first_call().id
    }

    /// The diff can contain control characters from the files.
    pub fn format_preview(&self) -> Result<String> {
        let mut preview = format!("Undo {}:\n\n", describe_journaled_calls(self.journal));
        preview += &preview::format_preview(&self.plan, self.journal)?;
        if self.plan.actions.is_empty() {
            preview += "The files already have their previous contents.\n";
        }
        if self.incomplete_undo.is_some() {
            preview += "\nThis completes an earlier undo that was interrupted.\n";
        }
        if self.journal.status == JournalStatus::Incomplete && self.journal.first_call().undoes.is_none() {
            preview += "\nThe server was killed during this call.\n";
        }
        if let Some(problems) = self.format_unrestorable() {
            preview += &format!("\nThese cannot be restored:\n{problems}");
        }
        Ok(preview)
    }

    /// Lists the files that the undo leaves as they are.
    pub fn format_unrestorable(&self) -> Option<String> {
        (!self.plan.unrestorable.is_empty()).then(|| format_undo_problems(&self.plan.unrestorable))
    }

    /// Runs and logs the undo.
    pub fn apply(&self) -> Result<UndoReport> {
        let mut executor = self.create_executor()?;
        let result = self.plan.actions.iter().try_for_each(|action| executor.apply_action(action));
        let UndoExecutor { mut recorder, warnings, .. } = executor;
        let closed = recorder.close(result.is_ok()).context("cannot complete the journal of the undo");
        let mut activity = CallActivity::default();
        recorder.report_changes(&mut activity);
        let outcome = if result.is_ok() { "ok" } else { "error" };
        let entry = AuditLogEntry::new(recorder.call().clone(), SystemTime::now(), outcome, activity);
        let logged = self.session.log.append_entry(&entry).context("cannot write the audit log");
        result.with_context(|| format!("the undo is incomplete, and `toolpen undo {}` resumes it", self.call_id()))?;
        closed.and(logged).map(|()| UndoReport { undo_id: entry.call.id, warnings })
    }

    fn create_executor(&self) -> Result<UndoExecutor<'_>> {
        let journals = self.session.log.journals.clone();
        let recorder = match self.incomplete_undo {
            Some(undo) => JournalRecorder::resume(journals, undo),
            None => {
                let call = CallIdentity {
                    id: generate_call_id(),
                    client: RESERVED_PLUGIN_NAME.into(),
                    user: None,
                    plugin: RESERVED_PLUGIN_NAME.into(),
                    digest: None,
                    tool: "undo".into(),
                    undoes: Some(self.call_id().into()),
                };
                JournalRecorder::create_for_undo(journals, call)
            }
        };
        let recorder = recorder.context("cannot start the journal of the undo")?;
        Ok(UndoExecutor {
            journal: self.journal,
            recorder,
            protection: &self.session.protection,
            tree_lock_path: &self.session.tree_lock_path,
            warnings: Vec::new(),
        })
    }
}

fn describe_journaled_calls(journal: &Journal) -> String {
    let describe = |call: &CallIdentity| match &call.undoes {
        Some(undone_id) => format!("call {} (the undo of {undone_id})", call.id),
        None => to_single_line(&format!("call {} ({} {}, from {})", call.id, call.plugin, call.tool, call.client)),
    };
    journal.calls.iter().map(describe).collect::<Vec<_>>().join(" and ")
}

fn format_undo_problems(problems: &[UndoPathProblem]) -> String {
    let format_line =
        |problem: &UndoPathProblem| format!("  {} {}\n", escape_path_for_terminal(&problem.path), problem.reason);
    let mut lines: String = problems.iter().take(MAX_LISTED_UNDO_PROBLEMS).map(format_line).collect();
    if let count @ 1.. = problems.len().saturating_sub(MAX_LISTED_UNDO_PROBLEMS) {
        lines += &format!("  … and {count} more\n");
    }
    lines
}
