//! Runs the actions of an undo. Each is journaled like a plugin's operation, so the undo can be undone.

use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use cap_fs_ext::MetadataExt;
use cap_std::fs::{Dir, OpenOptions};

use super::attributes::restore_attributes;
use super::plan::UndoAction;
use super::protection::UndoProtection;
use super::simulation::SimulatedTree;
use super::steps::{RestoreStep, UndoStep};
use crate::atomic_file::{FileReplacement, NewFileAccess};
use crate::audit::escape::escape_path_for_terminal;
use crate::audit::journal::{Journal, JournalRecorder, PendingJournalOperation};
use crate::audit::snapshot::{
    DirectoryEntryLocation, FileFingerprint, FileSnapshot, OwnedEntryLocation, open_entry_no_follow, stat_entry,
};
use crate::home::{create_private_directory, lock_file};

const FILE_LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const FILE_LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct UndoExecutor<'a> {
    pub journal: &'a Journal,
    pub recorder: JournalRecorder,
    pub protection: &'a UndoProtection,
    pub tree_lock_path: &'a Path,
    /// One message for each piece of metadata that could not be restored.
    pub warnings: Vec<String>,
}

impl UndoExecutor<'_> {
    pub fn apply_action(&mut self, action: &UndoAction<'_>) -> Result<()> {
        let _locks = self.lock_against_plugin_writes(action)?;
        // A plugin may have created entries since the plan was built.
        let problem = self.protection.check_step(&SimulatedTree::default(), &action.step);
        if let Some(problem) = problem.context("cannot check for protected paths")? {
            bail!("{} {}", escape_path_for_terminal(&problem.path), problem.reason);
        }
        match &action.step {
            UndoStep::Restore(step) => self
                .restore_entry(step, &action.expected)
                .with_context(|| format!("cannot restore {}", escape_path_for_terminal(step.path()))),
            UndoStep::Rename { source, destination, .. } => {
                self.rename_entry(source, destination, &action.expected).with_context(|| {
                    format!(
                        "cannot move {} to {}",
                        escape_path_for_terminal(source),
                        escape_path_for_terminal(destination)
                    )
                })
            }
        }
    }

    /// Takes the locks of the filesystem imports, in their order, so that no plugin changes the entry between the
    /// check and the change, or commits a draft that it started from the previous contents.
    fn lock_against_plugin_writes(&self, action: &UndoAction<'_>) -> Result<(Option<File>, File)> {
        let draft_lock = match (&action.step, &action.expected) {
            (UndoStep::Restore(step), FileFingerprint::File { .. }) if cfg!(unix) => lock_file_for_undo(step.path())
                .with_context(|| format!("cannot lock {}", escape_path_for_terminal(step.path())))?,
            _ => None,
        };
        let tree_lock = self
            .tree_lock_path
            .parent()
            .map_or(Ok(()), create_private_directory)
            .and_then(|()| lock_file(self.tree_lock_path))
            .with_context(|| format!("cannot lock {}", self.tree_lock_path.display()))?;
        Ok((draft_lock, tree_lock))
    }

    fn rename_entry(&mut self, source: &Path, destination: &Path, expected: &FileFingerprint) -> io::Result<()> {
        let (source, destination) = (open_parent(source)?, open_parent(destination)?);
        let (source, destination) = (source.location(), destination.location());
        verify_file_fingerprint(source, expected)?;
        verify_file_fingerprint(destination, &FileFingerprint::Absent)?;
        let operation = self.recorder.begin_inode_rename(source, destination, false)?;
        self.end_journal_operation(operation, source.parent.rename(source.name, destination.parent, destination.name))
    }

    fn restore_entry(&mut self, step: &RestoreStep<'_>, expected: &FileFingerprint) -> io::Result<()> {
        let entry = open_parent(step.path())?;
        let (entry, target) = (entry.location(), step.target());
        verify_file_fingerprint(entry, expected)?;
        // No system call replaces a directory with a file, or the reverse.
        let needs_removal = matches!(target, FileFingerprint::Absent | FileFingerprint::Directory)
            || *expected == FileFingerprint::Directory;
        if needs_removal && *expected != FileFingerprint::Absent {
            let operation = self.recorder.begin_change(entry, Some(FileFingerprint::Absent))?;
            let result = match expected {
                FileFingerprint::Directory => entry.parent.remove_dir(entry.name),
                _ => entry.parent.remove_file(entry.name),
            };
            self.end_journal_operation(operation, result)?;
        }
        match target {
            FileFingerprint::Absent => Ok(()),
            FileFingerprint::Directory => self.restore_directory(entry, step),
            FileFingerprint::Symlink { target: link_target } => {
                let operation = self.recorder.begin_change(entry, Some(target.clone()))?;
                let result = self.create_and_rename(entry, |name| create_symlink(entry.parent, name, link_target));
                self.end_journal_operation(operation, result)
            }
            FileFingerprint::File { digest, .. } => {
                self.restore_file(entry, step, &self.journal.read_contents(digest)?)
            }
            FileFingerprint::UnhashedFile { .. } | FileFingerprint::Special => {
                Err(io::Error::other("the journal has no copy"))
            }
        }
    }

    fn restore_directory(&mut self, entry: DirectoryEntryLocation<'_>, step: &RestoreStep<'_>) -> io::Result<()> {
        let operation = self.recorder.begin_change(entry, Some(FileFingerprint::Directory))?;
        let mut builder = cap_std::fs::DirBuilder::new();
        #[cfg(unix)]
        if let Some(attributes) = step.target_attributes() {
            cap_std::fs::DirBuilderExt::mode(&mut builder, attributes.mode | 0o700);
        }
        self.end_journal_operation(operation, entry.parent.create_dir_with(entry.name, &builder))?;
        self.restore_attributes(&open_entry_no_follow(entry, OpenOptions::new().read(true))?, step, false);
        Ok(())
    }

    fn restore_file(
        &mut self,
        entry: DirectoryEntryLocation<'_>,
        step: &RestoreStep<'_>,
        contents: &[u8],
    ) -> io::Result<()> {
        let current = stat_entry(entry)?;
        let is_edit = current.as_ref().is_some_and(|metadata| metadata.is_file()) && step.changes_only_contents();
        let begin_replacement = |name| FileReplacement::begin(entry.parent.try_clone()?, name, NewFileAccess::Default);
        // A file that the call removed and that is now a link has nothing in common with the one to restore.
        let is_link = current.as_ref().is_some_and(|metadata| !metadata.is_file() || metadata.nlink() > 1);
        let temporary_name = self.get_temporary_name();
        let replacement = match (is_link, is_edit) {
            (true, true) => return self.write_in_place(entry, contents),
            (true, false) => begin_replacement(temporary_name.as_ref())?,
            (false, _) => match begin_replacement(entry.name) {
                Err(error) if is_edit && error.kind() == ErrorKind::PermissionDenied => {
                    return self.write_in_place(entry, contents);
                }
                replacement => replacement?,
            },
        };
        replacement.file().write_all(contents)?;
        // An edited file gets a new modification time, or else build tools would keep their outputs of the edit.
        self.restore_attributes(replacement.file(), step, current.is_none());
        let operation = self.recorder.begin_change(entry, Some(FileFingerprint::of_file(replacement.file())?))?;
        let result =
            if is_link { self.create_and_rename(entry, |_| replacement.commit()) } else { replacement.commit() };
        self.end_journal_operation(operation, result)
    }

    /// For a file that a rename cannot replace without separating hard links or changing the owner.
    fn write_in_place(&mut self, entry: DirectoryEntryLocation<'_>, contents: &[u8]) -> io::Result<()> {
        let mut file = open_entry_no_follow(entry, OpenOptions::new().write(true))?;
        let operation = self.recorder.begin_change(entry, None)?;
        self.recorder.commit(operation)?;
        let result = file.write_all(contents).and_then(|()| file.set_len(contents.len() as u64));
        self.recorder.update_last_write_time();
        result.and_then(|()| file.sync_all())
    }

    /// Lets `create` make an entry with a temporary name, and renames that over `entry`.
    fn create_and_rename(
        &self,
        entry: DirectoryEntryLocation<'_>,
        create: impl FnOnce(&OsStr) -> io::Result<()>,
    ) -> io::Result<()> {
        let name = self.get_temporary_name();
        // A resumed undo has the same name, and removes what the killed one left.
        entry.parent.remove_file(&name).ok();
        create(name.as_ref())?;
        entry.parent.rename(&name, entry.parent, entry.name).inspect_err(|_| drop(entry.parent.remove_file(&name)))
    }

    fn get_temporary_name(&self) -> String {
        format!(".toolpen-undo-{}", self.recorder.call().id)
    }

    fn restore_attributes(&mut self, file: &File, step: &RestoreStep<'_>, includes_time: bool) {
        let Some(attributes) = step.target_attributes() else { return };
        let path = escape_path_for_terminal(step.path());
        let failures = restore_attributes(file, attributes, includes_time);
        self.warnings
            .extend(failures.iter().map(|(name, error)| format!("cannot restore the {name} of {path}: {error}")));
    }

    fn end_journal_operation(&mut self, operation: PendingJournalOperation, result: io::Result<()>) -> io::Result<()> {
        match result {
            Ok(()) => self.recorder.commit(operation),
            Err(error) => self.recorder.cancel(operation).and(Err(error)),
        }
    }
}

fn open_parent(path: &Path) -> io::Result<OwnedEntryLocation<'_>> {
    OwnedEntryLocation::open(path)?
        .ok_or_else(|| io::Error::other("its directory was moved or replaced during the undo"))
}

/// Returns `None` if the file cannot be opened, which the later check reports, or if its file system has no locks.
fn lock_file_for_undo(path: &Path) -> io::Result<Option<File>> {
    let Ok(file) = open_entry_no_follow(open_parent(path)?.location(), OpenOptions::new().read(true)) else {
        return Ok(None);
    };
    let deadline = Instant::now() + FILE_LOCK_TIMEOUT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(_)) => return Ok(None),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => std::thread::sleep(FILE_LOCK_POLL_INTERVAL),
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("another process holds its lock")),
        }
    }
}

fn verify_file_fingerprint(entry: DirectoryEntryLocation<'_>, expected: &FileFingerprint) -> io::Result<()> {
    match FileSnapshot::capture(entry)?.fingerprint == *expected {
        true => Ok(()),
        false => Err(io::Error::other("another process changed it during the undo")),
    }
}

fn create_symlink(parent: &Dir, name: &OsStr, target: &Path) -> io::Result<()> {
    cfg_select! {
        windows => cap_fs_ext::DirExt::symlink(parent, target, name),
        _ => parent.symlink_contents(target, name),
    }
}
