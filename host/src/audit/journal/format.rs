//! The records of a journal file. Each is one JSON line; only `Contents` is followed by raw bytes.

use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::audit::log_entry::CallIdentity;
use crate::audit::snapshot::{FileFingerprint, RestorableAttributes};
use crate::model::Digest;

pub const JOURNAL_FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JournalRecord {
    /// The first record.
    Version(u32),
    /// A call that the operations belong to. The calls of one journal are undone as a group.
    Call(CallIdentity),
    /// Followed by `size` bytes.
    Contents { digest: Digest, size: u64 },
    /// An operation that is about to run. Other records refer to it by its index among the operations.
    Operation { time: SystemTime, mutations: Vec<FileMutation> },
    /// The operation failed and changed nothing.
    Cancel(usize),
    /// The operation succeeded. Written only for a `FileMutation::Rename`, which fingerprints cannot confirm.
    Commit(usize),
    /// The final state of the latest change of `path` whose `after` was unknown. It stays unknown if
    /// another process has written to the file.
    WriteResult { path: PathBuf, after: Option<FileFingerprint>, times: FileWriteTimes },
    /// The last record, unless an incomplete undo is resumed.
    End { is_complete: bool },
}

impl JournalRecord {
    pub fn encode(&self, buffer: &mut Vec<u8>) -> io::Result<()> {
        serde_json::to_writer(&mut *buffer, self)?;
        buffer.push(b'\n');
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileMutation {
    Change(EntryChange),
    /// A rename to an absent `destination`, of an entry that is not copied to the journal.
    Rename {
        source: PathBuf,
        destination: PathBuf,
        fingerprint: FileFingerprint,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct EntryChange {
    pub path: PathBuf,
    pub before: FileFingerprint,
    /// Belongs to `before`.
    pub attributes: Option<RestorableAttributes>,
    /// Unknown for a write in place, until its `WriteResult`.
    pub after: Option<FileFingerprint>,
    /// Set by the reader from the `WriteResult`.
    #[serde(skip)]
    pub write_times: Option<FileWriteTimes>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FileWriteTimes {
    /// The call did not write to the file after this.
    pub last_write: SystemTime,
    /// When the result was read from the file.
    pub captured: SystemTime,
}

impl FileWriteTimes {
    pub fn captured_now(last_write: SystemTime) -> Self {
        Self { last_write, captured: SystemTime::now() }
    }
}
