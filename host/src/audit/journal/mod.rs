//! The undo journal: one file under `audit/journal/` for each call, or group of calls, that changed files.
//!
//! A record is written before the operation that it describes, so a killed server loses none. Nothing is synced to
//! disk: after a power loss a journal may be truncated, and saved contents are verified against their digest.

mod directory;
mod format;
mod reader;
mod recorder;

pub(super) use directory::JournalDirectory;
pub(super) use format::{EntryChange, FileMutation};
pub(super) use reader::{Journal, JournalStatus};
pub(super) use recorder::{JournalRecorder, MAX_JOURNAL_CONTENT_BYTES, PendingJournalOperation};
