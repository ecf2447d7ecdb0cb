//! Parses a journal file, and closes one whose process was killed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::format::{FileMutation, FileWriteTimes, JOURNAL_FORMAT_VERSION, JournalRecord};
use crate::audit::log_entry::CallIdentity;
use crate::audit::log_files::private_append_options;
use crate::audit::snapshot::{FileFingerprint, FileSnapshot, capture_fingerprint_after_write};
use crate::model::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JournalStatus {
    /// It has no `End` record: the call is running, or its process was killed.
    Open,
    /// The process was killed, or an undo failed midway.
    Incomplete,
    Complete,
}

pub struct Journal {
    pub path: PathBuf,
    /// Never empty.
    pub calls: Vec<CallIdentity>,
    pub status: JournalStatus,
    operations: Vec<JournaledOperation>,
    /// The offset and size of each saved file.
    contents: HashMap<Digest, (u64, u64)>,
    /// The length of the file without a torn last record.
    valid_length: u64,
    committed_operations: HashSet<usize>,
}

struct JournaledOperation {
    time: SystemTime,
    /// Empty if the operation was cancelled.
    mutations: Vec<FileMutation>,
}

impl Journal {
    /// Returns `None` if the file has no complete header, or another format version.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        Self::parse(path, &File::open(path)?)
    }

    fn parse(path: &Path, file: &File) -> io::Result<Option<Self>> {
        let file_length = file.metadata()?.len();
        let mut reader = BufReader::new(file);
        let mut journal = Self {
            path: path.to_owned(),
            calls: Vec::new(),
            status: JournalStatus::Open,
            operations: Vec::new(),
            contents: HashMap::new(),
            valid_length: 0,
            committed_operations: HashSet::new(),
        };
        let mut open_writes = HashMap::new();
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let Ok(record) = serde_json::from_slice(&line) else { break };
            let mut end = journal.valid_length + line.len() as u64;
            match record {
                JournalRecord::Version(JOURNAL_FORMAT_VERSION) => {}
                _ if journal.valid_length == 0 => break,
                JournalRecord::Contents { digest, size } => {
                    if size > file_length.saturating_sub(end) {
                        break;
                    }
                    reader.seek_relative(size as i64)?;
                    journal.contents.insert(digest, (end, size));
                    end += size;
                }
                record => journal.apply_record(record, &mut open_writes),
            }
            journal.valid_length = end;
            line.clear();
        }
        Ok((!journal.calls.is_empty()).then_some(journal))
    }

    /// `open_writes` has, for each path, the indexes of the operations that await a `WriteResult`.
    fn apply_record(&mut self, record: JournalRecord, open_writes: &mut HashMap<PathBuf, Vec<usize>>) {
        match record {
            JournalRecord::Version(_) | JournalRecord::Contents { .. } => {}
            JournalRecord::Call(call) => self.calls.push(call),
            JournalRecord::Operation { time, mutations } => {
                for path in mutations.iter().filter_map(get_open_write_path) {
                    open_writes.entry(path.to_owned()).or_default().push(self.operations.len());
                }
                self.operations.push(JournaledOperation { time, mutations });
                self.status = JournalStatus::Open;
            }
            JournalRecord::Cancel(index) => {
                if let Some(operation) = self.operations.get_mut(index) {
                    operation.mutations.clear();
                }
            }
            JournalRecord::Commit(index) => {
                self.committed_operations.insert(index);
            }
            JournalRecord::WriteResult { path, after, times } => {
                for index in open_writes.remove(&path).unwrap_or_default() {
                    for mutation in &mut self.operations[index].mutations {
                        if let FileMutation::Change(change) = mutation
                            && change.path == path
                            && change.after.is_none()
                        {
                            (change.after, change.write_times) = (after.clone(), Some(times));
                        }
                    }
                }
            }
            JournalRecord::End { is_complete: true } => self.status = JournalStatus::Complete,
            JournalRecord::End { is_complete: false } => self.status = JournalStatus::Incomplete,
        }
    }

    /// If the process that wrote this open journal has exited, completes its records from the current state of the
    /// files and returns `true`.
    pub fn recover(&mut self) -> io::Result<bool> {
        let mut file = private_append_options().open(&self.path)?;
        if file.try_lock().is_err() {
            return Ok(false);
        }
        // The call may have ended since the journal was read.
        self.reload(&file)?;
        if self.status != JournalStatus::Open {
            return Ok(false);
        }
        let read_fingerprint = |path: &Path| FileSnapshot::capture_path(path).ok().map(|entry| entry.fingerprint);
        let last_write_time = file.metadata()?.modified()?;
        let mut records = Vec::new();
        for (index, operation) in self.operations.iter().enumerate() {
            let is_unperformed_rename = |mutation: &FileMutation| matches!(mutation, FileMutation::Rename { source, .. } if read_fingerprint(source) != Some(FileFingerprint::Absent));
            if !self.committed_operations.contains(&index) && operation.mutations.iter().any(is_unperformed_rename) {
                JournalRecord::Cancel(index).encode(&mut records)?;
                continue;
            }
            JournalRecord::Commit(index).encode(&mut records)?;
            for path in operation.mutations.iter().filter_map(get_open_write_path) {
                let after = capture_fingerprint_after_write(path, last_write_time).ok().flatten();
                let times = FileWriteTimes::captured_now(last_write_time);
                JournalRecord::WriteResult { path: path.to_owned(), after, times }.encode(&mut records)?;
            }
        }
        JournalRecord::End { is_complete: false }.encode(&mut records)?;
        file.set_len(self.valid_length)?;
        file.write_all(&records)?;
        self.reload(&file)?;
        Ok(true)
    }

    fn reload(&mut self, mut file: &File) -> io::Result<()> {
        file.rewind()?;
        *self = Self::parse(&self.path, file)?.ok_or(io::ErrorKind::InvalidData)?;
        Ok(())
    }

    /// Excludes this journal, which must not be open, from pruning until the result is dropped.
    pub fn lock_against_pruning(&self) -> io::Result<File> {
        let file = File::open(&self.path)?;
        file.lock_shared()?;
        // The previous holder of the lock may have deleted the file.
        self.path.metadata().map(|_| file)
    }

    pub fn first_call(&self) -> &CallIdentity {
        &self.calls[0]
    }

    pub fn contains_call(&self, id: &str) -> bool {
        self.calls.iter().any(|call| call.id == id)
    }

    /// Returns the mutations that were not cancelled, in order, each with its start time.
    pub fn iter_mutations(&self) -> impl Iterator<Item = (SystemTime, &FileMutation)> {
        self.operations
            .iter()
            .flat_map(|operation| operation.mutations.iter().map(|mutation| (operation.time, mutation)))
    }

    pub fn get_last_change_time(&self) -> SystemTime {
        let last_change = self.operations.iter().rfind(|operation| !operation.mutations.is_empty());
        last_change.or(self.operations.last()).map_or(SystemTime::UNIX_EPOCH, |operation| operation.time)
    }

    pub(super) fn operation_count(&self) -> usize {
        self.operations.len()
    }

    pub fn valid_byte_length(&self) -> u64 {
        self.valid_length
    }

    /// Whether the journal has all that is needed to recreate an entry with this fingerprint.
    pub fn can_restore(&self, fingerprint: &FileFingerprint) -> bool {
        match fingerprint {
            FileFingerprint::Absent | FileFingerprint::Directory | FileFingerprint::Symlink { .. } => true,
            FileFingerprint::File { digest, .. } => self.contents.contains_key(digest),
            FileFingerprint::UnhashedFile { .. } | FileFingerprint::Special => false,
        }
    }

    pub fn read_contents(&self, digest: &Digest) -> io::Result<Vec<u8>> {
        let corrupt = || io::Error::other(format!("the saved copy in {} is corrupt", self.path.display()));
        let &(offset, size) = self.contents.get(digest).ok_or_else(corrupt)?;
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(offset))?;
        let mut contents = Vec::new();
        file.take(size).read_to_end(&mut contents)?;
        if Digest::from_bytes(&contents) == *digest { Ok(contents) } else { Err(corrupt()) }
    }
}

fn get_open_write_path(mutation: &FileMutation) -> Option<&Path> {
    match mutation {
        FileMutation::Change(change) if change.after.is_none() && change.write_times.is_none() => Some(&change.path),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TEST_JOURNAL_HEADER: &str = concat!(
        "{\"version\":1}\n",
        r#"{"call":{"id":"a","client":"c","plugin":"p","digest":null,"tool":"t"}}"#,
        "\n",
        r#"{"call":{"id":"b","client":"c","plugin":"p","digest":null,"tool":"t"}}"#,
        "\n"
    );

    fn write_journal(bytes: &[u8]) -> tempfile::NamedTempFile {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        file
    }

    #[test]
    fn a_journal_can_hold_several_calls() {
        let journal = Journal::read(write_journal(TEST_JOURNAL_HEADER.as_bytes()).path()).unwrap().unwrap();
        assert_eq!(["a", "b", "c"].map(|id| journal.contains_call(id)), [true, true, false]);
    }

    #[test]
    fn another_format_version_is_not_parsed() {
        let file = write_journal(TEST_JOURNAL_HEADER.replace(":1}", ":2}").as_bytes());
        assert!(Journal::read(file.path()).unwrap().is_none());
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn truncated_contents_are_ignored(contents: Vec<u8>, missing_count in 0usize..40) {
            let (digest, mut bytes) = (Digest::from_bytes(&contents), TEST_JOURNAL_HEADER.as_bytes().to_vec());
            JournalRecord::Contents { digest, size: contents.len() as u64 }.encode(&mut bytes).unwrap();
            bytes.extend(&contents);
            let file = write_journal(&bytes[..bytes.len() - missing_count]);
            let journal = Journal::read(file.path()).unwrap().unwrap();
            prop_assert_eq!(journal.read_contents(&digest).ok(), (missing_count == 0).then_some(contents));
        }
    }
}
