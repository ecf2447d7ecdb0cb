//! Creates, lists and prunes journal files.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use crate::audit::log_files::private_append_options;
use crate::home::create_private_directory;

const MAX_JOURNAL_DIRECTORY_BYTES: u64 = 512 << 20;
const MAX_JOURNAL_COUNT: usize = 1000;
const MAX_JOURNAL_AGE: Duration = Duration::from_hours(30 * 24);

/// Pruning reads the metadata of every journal, so a process prunes only after it has written this much.
const JOURNAL_PRUNE_INTERVAL_BYTES: u64 = 16 << 20;
/// What a new journal counts towards `JOURNAL_PRUNE_INTERVAL_BYTES`, so that 128 small ones also reach it.
const ACCOUNTED_BYTES_PER_NEW_JOURNAL: u64 = JOURNAL_PRUNE_INTERVAL_BYTES / 128;

pub struct JournalDirectory {
    path: PathBuf,
    bytes_since_pruning: AtomicU64,
}

impl JournalDirectory {
    pub fn new(audit_directory: &Path) -> Self {
        Self { path: audit_directory.join("journal"), bytes_since_pruning: JOURNAL_PRUNE_INTERVAL_BYTES.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates the journal of the call `id`. Its lock tells readers that the call is running.
    pub(super) fn create_journal(&self, id: &str) -> io::Result<File> {
        self.count_written_bytes(ACCOUNTED_BYTES_PER_NEW_JOURNAL);
        let create = || private_append_options().create_new(true).open(self.path.join(id));
        let file = match create() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                create_private_directory(&self.path).and_then(|()| create())
            }
            file => file,
        }?;
        file.lock()?;
        Ok(file)
    }

    /// Prunes if it is due.
    pub(super) fn count_written_bytes(&self, byte_count: u64) {
        if self.bytes_since_pruning.fetch_add(byte_count, Ordering::Relaxed) + byte_count
            >= JOURNAL_PRUNE_INTERVAL_BYTES
        {
            self.bytes_since_pruning.store(0, Ordering::Relaxed);
            if let Err(error) = self.prune() {
                crate::log::warn(&format!("cannot prune the undo journal in {}: {error}", self.path.display()));
            }
        }
    }

    /// Deletes the oldest journals that exceed a limit, except those that a running call or an undo has locked.
    /// Returns the paths of the rest.
    pub fn prune(&self) -> io::Result<Vec<PathBuf>> {
        let entries = match std::fs::read_dir(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut journals: Vec<(SystemTime, u64, PathBuf)> = entries
            .filter_map(|entry| {
                let entry = entry.ok()?;
                let metadata = entry.metadata().ok().filter(|metadata| metadata.is_file())?;
                Some((metadata.modified().ok()?, metadata.len(), entry.path()))
            })
            .collect();
        journals.sort_unstable_by_key(|(modified, ..)| std::cmp::Reverse(*modified));

        let (now, mut total_bytes, mut remaining) = (SystemTime::now(), 0, Vec::new());
        for (index, (modified, size, path)) in journals.into_iter().enumerate() {
            total_bytes += size;
            let is_expired = now.duration_since(modified).is_ok_and(|age| age > MAX_JOURNAL_AGE);
            let exceeds_limit = is_expired || index >= MAX_JOURNAL_COUNT || total_bytes > MAX_JOURNAL_DIRECTORY_BYTES;
            if exceeds_limit
                && let Ok(file) = File::open(&path)
                && file.try_lock().is_ok()
            {
                // Another process may be pruning too.
                std::fs::remove_file(&path).ok();
            } else {
                remaining.push(path);
            }
        }
        Ok(remaining)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_enforces_each_limit_and_keeps_running_calls() {
        let root = tempfile::tempdir().unwrap();
        let directory = JournalDirectory::new(root.path());
        let create = |id: &str, size, age| {
            let file = directory.create_journal(id).unwrap();
            file.set_len(size).unwrap();
            file.set_modified(SystemTime::now() - age).unwrap();
            file
        };
        let exists = |id: &str| directory.path().join(id).exists();

        let _running = create("running", 0, MAX_JOURNAL_AGE * 2);
        create("expired", 0, MAX_JOURNAL_AGE * 2);
        create("older", MAX_JOURNAL_DIRECTORY_BYTES / 2 + 1, Duration::from_hours(2));
        create("newer", MAX_JOURNAL_DIRECTORY_BYTES / 2, Duration::from_hours(1));
        directory.prune().unwrap();
        assert_eq!(["running", "expired", "older", "newer"].map(exists), [true, false, false, true]);

        for index in 0..MAX_JOURNAL_COUNT {
            create(&index.to_string(), 0, Duration::ZERO);
        }
        assert_eq!(directory.prune().unwrap().len(), MAX_JOURNAL_COUNT + 1);
        assert!(!exists("newer"));
    }
}
