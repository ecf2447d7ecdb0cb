//! Writes the journal of one call.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;

use super::directory::JournalDirectory;
use super::format::{EntryChange, FileMutation, FileWriteTimes, JOURNAL_FORMAT_VERSION, JournalRecord};
use super::reader::Journal;
use crate::audit::log_entry::{CallActivity, CallIdentity};
use crate::audit::log_files::private_append_options;
use crate::audit::path_map::{list_keys_affected_by_rename, rebase_path};
use crate::audit::snapshot::{
    DirectoryEntryLocation, FileFingerprint, FileSnapshot, MAX_SNAPSHOT_FILE_BYTES, WRITE_TIME_TOLERANCE,
    capture_fingerprint_after_write, stat_entry,
};
use crate::home::inherit_parent_owner;
use crate::model::Digest;

/// Beyond this, files change without a saved copy.
pub const MAX_JOURNAL_CONTENT_BYTES: u64 = 128 << 20;
/// Beyond this, which takes about 150,000 operations, changes are refused.
const MAX_JOURNAL_RECORD_BYTES: u64 = 64 << 20;
/// A later call starts a new journal, so that calls which never stop overlapping do not fill one.
const MAX_CALLS_PER_JOURNAL: usize = 256;
/// A larger file is journaled as a `FileMutation::Rename` when it moves to a new name.
const MAX_COPIED_RENAME_BYTES: u64 = 256 << 10;

pub struct JournalRecorder {
    directory: Arc<JournalDirectory>,
    call: CallIdentity,
    /// The other calls of the group.
    overlapping_calls: Vec<CallIdentity>,
    /// Created by the first operation.
    file: Option<File>,
    file_length: u64,
    content_bytes: u64,
    operation_count: usize,
    saved_digests: HashSet<Digest>,
    /// The paths that the call has changed since the last rename that affected them.
    tracked: BTreeMap<PathBuf, JournaledFileState>,
    /// Only the lists of changed and too large files are used.
    activity: CallActivity,
    has_changes: bool,
    last_write_time: SystemTime,
    /// A lower bound of the journal file's modification time.
    file_modification_time: SystemTime,
}

enum JournaledFileState {
    /// The state in which the call's last operation left the entry.
    Known(FileFingerprint),
    /// The call can write to the file at any time. `is_reported` holds from `report_changes` until its next write.
    OpenForWriting { before: FileFingerprint, is_too_large: bool, is_reported: bool },
}

/// An operation that is journaled, and must be passed to `commit` or `cancel`.
pub struct PendingJournalOperation {
    index: usize,
    mutations: Vec<FileMutation>,
    too_large_paths: Vec<PathBuf>,
    closed_writes: Vec<(PathBuf, FileFingerprint)>,
}

/// The records of an operation, before they are written.
#[derive(Default)]
struct JournalOperationBuilder {
    mutations: Vec<FileMutation>,
    contents: Vec<(Digest, Vec<u8>)>,
    too_large_paths: Vec<PathBuf>,
    /// The files that were open for writing until this operation, and stay open if it fails.
    closed_writes: Vec<(PathBuf, FileFingerprint)>,
}

impl JournalRecorder {
    pub fn new(directory: Arc<JournalDirectory>, call: CallIdentity) -> Self {
        Self {
            directory,
            call,
            overlapping_calls: Vec::new(),
            file: None,
            file_length: 0,
            content_bytes: 0,
            operation_count: 0,
            saved_digests: HashSet::new(),
            tracked: BTreeMap::new(),
            activity: CallActivity::default(),
            has_changes: false,
            last_write_time: SystemTime::now(),
            file_modification_time: SystemTime::now(),
        }
    }

    pub fn for_group(directory: Arc<JournalDirectory>, first: CallIdentity, others: Vec<CallIdentity>) -> Self {
        Self { overlapping_calls: others, ..Self::new(directory, first) }
    }

    /// Returns false if the journal cannot be written, or has used half of a size limit.
    pub fn try_add_call(&mut self, call: &CallIdentity) -> bool {
        let is_added = self.overlapping_calls.len() < MAX_CALLS_PER_JOURNAL
            && self.content_bytes < MAX_JOURNAL_CONTENT_BYTES / 2
            && self.file_length - self.content_bytes < MAX_JOURNAL_RECORD_BYTES / 2
            && (self.file_length == 0 || self.write_record(&JournalRecord::Call(call.clone())).is_ok());
        self.overlapping_calls.extend(is_added.then(|| call.clone()));
        is_added
    }

    /// Creates the file at once, since an undo that has nothing to change still marks its call as undone.
    pub fn create_for_undo(directory: Arc<JournalDirectory>, call: CallIdentity) -> io::Result<Self> {
        let mut recorder = Self::new(directory, call);
        recorder.write_operation(JournalOperationBuilder::default())?;
        inherit_parent_owner(&recorder.directory.path().join(&recorder.call.id))?;
        Ok(recorder)
    }

    /// Continues the journal of an incomplete undo.
    pub fn resume(directory: Arc<JournalDirectory>, journal: &Journal) -> io::Result<Self> {
        let file = private_append_options().open(&journal.path)?;
        file.lock()?;
        file.set_len(journal.valid_byte_length())?;
        Ok(Self {
            file: Some(file),
            file_length: journal.valid_byte_length(),
            content_bytes: journal.valid_byte_length(),
            operation_count: journal.operation_count(),
            ..Self::new(directory, journal.first_call().clone())
        })
    }

    pub fn call(&self) -> &CallIdentity {
        &self.call
    }

    fn is_open_for_writing(&self, path: &Path) -> bool {
        matches!(self.tracked.get(path), Some(JournaledFileState::OpenForWriting { .. }))
    }

    /// Notes another write to `path`. Returns false if it is not open for writing, and so has to be journaled.
    pub fn try_continue_write(&mut self, path: &Path) -> bool {
        let Some(JournaledFileState::OpenForWriting { is_reported, .. }) = self.tracked.get_mut(path) else {
            return false;
        };
        *is_reported = false;
        self.update_last_write_time();
        true
    }

    /// Notes that the call is changing a file now. If its process is killed, the journal's modification time stands
    /// for `last_write_time`.
    pub fn update_last_write_time(&mut self) {
        let now = SystemTime::now();
        self.last_write_time = now;
        if now > self.file_modification_time + WRITE_TIME_TOLERANCE / 5
            && self.file.as_ref().is_some_and(|file| file.set_modified(now).is_ok())
        {
            self.file_modification_time = now;
        }
    }

    /// Journals an operation that leaves `entry` in the state `after`, or, for `None`, opens it for writing.
    pub fn begin_change(
        &mut self,
        entry: DirectoryEntryLocation<'_>,
        after: Option<FileFingerprint>,
    ) -> io::Result<PendingJournalOperation> {
        let mut operation = JournalOperationBuilder::default();
        self.add_change(&mut operation, entry.path, FileSnapshot::capture(entry)?, after)?;
        self.write_operation(operation)
    }

    /// Journals a rename as a change of both entries where a copy is cheap. An undo then takes each path to its old
    /// state in one step, also if the call wrote a temporary file and renamed it over another.
    pub fn begin_rename(
        &mut self,
        source: DirectoryEntryLocation<'_>,
        destination: DirectoryEntryLocation<'_>,
    ) -> io::Result<PendingJournalOperation> {
        let source_metadata = stat_entry(source)?.ok_or(ErrorKind::NotFound)?;
        let destination_metadata = stat_entry(destination)?;
        if destination_metadata.as_ref().is_some_and(|metadata| is_same_inode(metadata, &source_metadata)) {
            // A rename between two names of one inode does nothing, unless it changes the letter case of one name.
            return match source.path == destination.path || has_hard_links(&source_metadata) {
                true => self.write_operation(JournalOperationBuilder::default()),
                false => self.begin_inode_rename(source, destination, false),
            };
        }
        let size_limit = if destination_metadata.is_some() { MAX_SNAPSHOT_FILE_BYTES } else { MAX_COPIED_RENAME_BYTES };
        let size_limit = size_limit.min(MAX_JOURNAL_CONTENT_BYTES.saturating_sub(self.content_bytes) / 2);
        if !source_metadata.is_dir() && !has_hard_links(&source_metadata) && source_metadata.len() <= size_limit {
            let snapshot = FileSnapshot::capture(source)?;
            if let FileFingerprint::File { .. } | FileFingerprint::Symlink { .. } = snapshot.fingerprint {
                // A descriptor that is open for writing follows the file to its new name.
                let after = (!self.is_open_for_writing(source.path)).then(|| snapshot.fingerprint.clone());
                // An undo runs in reverse, so it recreates the source before it removes the destination.
                let mut operation = JournalOperationBuilder::default();
                self.add_change(&mut operation, destination.path, FileSnapshot::capture(destination)?, after)?;
                self.add_change(&mut operation, source.path, snapshot, Some(FileFingerprint::Absent))?;
                return self.write_operation(operation);
            }
        }
        self.begin_inode_rename(source, destination, destination_metadata.is_some())
    }

    /// Journals a rename that an undo reverts by another rename.
    pub fn begin_inode_rename(
        &mut self,
        source: DirectoryEntryLocation<'_>,
        destination: DirectoryEntryLocation<'_>,
        replaces_destination: bool,
    ) -> io::Result<PendingJournalOperation> {
        let mut operation = JournalOperationBuilder::default();
        if replaces_destination {
            let snapshot = FileSnapshot::capture(destination)?;
            self.add_change(&mut operation, destination.path, snapshot, Some(FileFingerprint::Absent))?;
        }
        operation.mutations.push(FileMutation::Rename {
            source: source.path.to_owned(),
            destination: destination.path.to_owned(),
            fingerprint: FileSnapshot::capture(source)?.fingerprint,
        });
        for path in list_keys_affected_by_rename(&self.tracked, source.path, destination.path) {
            if path.starts_with(source.path) && self.is_open_for_writing(&path) {
                let snapshot = FileSnapshot::capture_path(&path)?;
                self.close_write(&path, Some(&snapshot.fingerprint))?;
                operation.closed_writes.push((path.clone(), snapshot.fingerprint.clone()));
                self.push_change(
                    &mut operation,
                    rebase_path(&path, source.path, destination.path),
                    snapshot,
                    None,
                    true,
                );
            }
        }
        self.write_operation(operation)
    }

    fn add_change(
        &mut self,
        operation: &mut JournalOperationBuilder,
        path: &Path,
        snapshot: FileSnapshot,
        after: Option<FileFingerprint>,
    ) -> io::Result<()> {
        if self.is_open_for_writing(path) {
            self.close_write(path, Some(&snapshot.fingerprint))?;
            operation.closed_writes.push((path.to_owned(), snapshot.fingerprint.clone()));
        }
        // An undo skips the intermediate states of a path, so their contents are not needed.
        let is_intermediate =
            matches!(self.tracked.get(path), Some(JournaledFileState::Known(known)) if *known == snapshot.fingerprint);
        self.push_change(operation, path.to_owned(), snapshot, after, !is_intermediate);
        Ok(())
    }

    fn push_change(
        &self,
        operation: &mut JournalOperationBuilder,
        path: PathBuf,
        FileSnapshot { fingerprint, attributes, contents }: FileSnapshot,
        after: Option<FileFingerprint>,
        needs_contents: bool,
    ) {
        match fingerprint {
            FileFingerprint::File { size, digest, .. } if needs_contents && !self.saved_digests.contains(&digest) => {
                let unwritten_bytes: u64 = operation.contents.iter().map(|(_, contents)| contents.len() as u64).sum();
                if self.content_bytes + unwritten_bytes + size <= MAX_JOURNAL_CONTENT_BYTES {
                    operation.contents.push((digest, contents));
                } else {
                    operation.too_large_paths.push(path.clone());
                }
            }
            FileFingerprint::UnhashedFile { size, .. } if needs_contents && size > MAX_SNAPSHOT_FILE_BYTES => {
                operation.too_large_paths.push(path.clone());
            }
            _ => {}
        }
        let change = EntryChange { path, before: fingerprint, attributes, after, write_times: None };
        operation.mutations.push(FileMutation::Change(change));
    }

    /// Records `after` as the result of the writes to `path`, which must be open for writing.
    fn close_write(&mut self, path: &Path, after: Option<&FileFingerprint>) -> io::Result<()> {
        let Some(JournaledFileState::OpenForWriting { before, is_too_large, is_reported }) = self.tracked.remove(path)
        else {
            return Ok(());
        };
        let is_changed = after != Some(&before);
        self.has_changes |= is_changed;
        if is_changed && !is_reported {
            self.record_changed_path(path, is_too_large);
        }
        self.tracked.extend(after.map(|after| (path.to_owned(), JournaledFileState::Known(after.clone()))));
        let times = FileWriteTimes::captured_now(self.last_write_time);
        self.write_record(&JournalRecord::WriteResult { path: path.to_owned(), after: after.cloned(), times })
    }

    fn record_changed_path(&mut self, path: &Path, is_too_large: bool) {
        self.has_changes = true;
        self.activity.files_changed.insert_path(path);
        if is_too_large {
            self.activity.files_too_large.insert_path(path);
        }
    }

    fn write_operation(&mut self, operation: JournalOperationBuilder) -> io::Result<PendingJournalOperation> {
        let JournalOperationBuilder { mutations, contents, too_large_paths, closed_writes } = operation;
        if self.file_length - self.content_bytes > MAX_JOURNAL_RECORD_BYTES {
            return Err(io::Error::other("the call has made more changes than the undo journal can hold"));
        }
        let content_bytes: usize = contents.iter().map(|(_, bytes)| bytes.len()).sum();
        let mut buffer = Vec::with_capacity(content_bytes + 1024);
        if self.file_length == 0 {
            JournalRecord::Version(JOURNAL_FORMAT_VERSION).encode(&mut buffer)?;
            for call in [&self.call].into_iter().chain(&self.overlapping_calls) {
                JournalRecord::Call(call.clone()).encode(&mut buffer)?;
            }
        }
        for (digest, bytes) in &contents {
            JournalRecord::Contents { digest: *digest, size: bytes.len() as u64 }.encode(&mut buffer)?;
            buffer.extend_from_slice(bytes);
        }
        JournalRecord::Operation { time: SystemTime::now(), mutations: mutations.clone() }.encode(&mut buffer)?;
        self.write_bytes(&buffer)?;
        self.directory.count_written_bytes(buffer.len() as u64);
        self.content_bytes += content_bytes as u64;
        self.saved_digests.extend(contents.into_iter().map(|(digest, _)| digest));
        self.operation_count += 1;
        Ok(PendingJournalOperation { index: self.operation_count - 1, mutations, too_large_paths, closed_writes })
    }

    fn write_record(&mut self, record: &JournalRecord) -> io::Result<()> {
        let mut buffer = Vec::new();
        record.encode(&mut buffer)?;
        self.write_bytes(&buffer)
    }

    fn write_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut append = || {
            let file = match &mut self.file {
                Some(file) => file,
                empty => empty.insert(self.directory.create_journal(&self.call.id)?),
            };
            // A torn record would hide all later ones.
            file.write_all(bytes).inspect_err(|_| drop(file.set_len(self.file_length)))
        };
        append().map_err(|error| {
            io::Error::other(format!("cannot write the undo journal in {}: {error}", self.directory.path().display()))
        })?;
        self.file_length += bytes.len() as u64;
        Ok(())
    }

    pub fn commit(&mut self, operation: PendingJournalOperation) -> io::Result<()> {
        let mut has_rename = false;
        for mutation in operation.mutations {
            match mutation {
                FileMutation::Change(EntryChange { path, before, after, .. }) => {
                    let is_too_large = operation.too_large_paths.contains(&path);
                    let entry = match after {
                        Some(after) => {
                            self.record_changed_path(&path, is_too_large);
                            JournaledFileState::Known(after)
                        }
                        None => JournaledFileState::OpenForWriting { before, is_too_large, is_reported: false },
                    };
                    self.tracked.insert(path, entry);
                }
                FileMutation::Rename { source, destination, .. } => {
                    for path in list_keys_affected_by_rename(&self.tracked, &source, &destination) {
                        self.tracked.remove(&path);
                    }
                    self.record_changed_path(&source, false);
                    self.record_changed_path(&destination, false);
                    has_rename = true;
                }
            }
        }
        if has_rename { self.write_record(&JournalRecord::Commit(operation.index)) } else { Ok(()) }
    }

    pub fn cancel(&mut self, operation: PendingJournalOperation) -> io::Result<()> {
        self.write_record(&JournalRecord::Cancel(operation.index))?;
        for (path, before) in operation.closed_writes {
            let change = EntryChange { path, before, attributes: None, after: None, write_times: None };
            let reopening =
                JournalOperationBuilder { mutations: vec![FileMutation::Change(change)], ..Default::default() };
            let reopening = self.write_operation(reopening)?;
            self.commit(reopening)?;
        }
        Ok(())
    }

    /// Adds the files that have changed, or were opened for writing, since the last report to `activity`.
    pub fn report_changes(&mut self, activity: &mut CallActivity) {
        for (path, entry) in &mut self.tracked {
            if let JournaledFileState::OpenForWriting { is_too_large, is_reported, .. } = entry
                && !std::mem::replace(is_reported, true)
            {
                self.activity.files_changed.insert_path(path);
                if *is_too_large {
                    self.activity.files_too_large.insert_path(path);
                }
            }
        }
        activity.files_changed = std::mem::take(&mut self.activity.files_changed);
        activity.files_too_large = std::mem::take(&mut self.activity.files_too_large);
    }

    /// Records the final state of the files that are open for writing, and releases the journal.
    pub fn close(&mut self, is_complete: bool) -> io::Result<()> {
        if self.file.is_none() {
            return Ok(());
        }
        let result = self.write_final_records(is_complete);
        self.file = None;
        result
    }

    fn write_final_records(&mut self, is_complete: bool) -> io::Result<()> {
        let open_paths: Vec<_> = self.tracked.keys().filter(|path| self.is_open_for_writing(path)).cloned().collect();
        for path in open_paths {
            self.close_write(&path, capture_fingerprint_after_write(&path, self.last_write_time)?.as_ref())?;
        }
        if self.has_changes || self.call.undoes.is_some() {
            self.write_record(&JournalRecord::End { is_complete })
        } else {
            std::fs::remove_file(self.directory.path().join(&self.call.id))
        }
    }
}

fn has_hard_links(metadata: &Metadata) -> bool {
    !metadata.is_dir() && metadata.nlink() > 1
}

fn is_same_inode(first: &Metadata, second: &Metadata) -> bool {
    (first.dev(), first.ino()) == (second.dev(), second.ino())
}
