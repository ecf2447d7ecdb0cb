//! The audit log and the undo journal, both under `Home::audit_directory`.
//!
//! The call path creates a [`CallAudit`] with [`AuditLog::begin_call`], and ends it with [`CallAudit::finish`]. In
//! between, the imports report what they do to it.
//!
//! # Journaling a file change
//!
//! On the call's own thread, after the permission check and directly before the system call:
//!
//! ```text
//! let change = audit.begin_remove(DirectoryEntryLocation { parent: &parent, name, path: &real_path })?;
//! parent.remove_file(name)?;
//! change.commit();
//! ```
//!
//! | Operation | Method |
//! |---|---|
//! | Create a file or a link, truncate, write in place | [`CallAudit::begin_write`] |
//! | Atomic replace, also of an absent file | [`CallAudit::begin_replace`] |
//! | Unlink a file or a symlink, remove a directory | [`CallAudit::begin_remove`] |
//! | Create a directory | [`CallAudit::begin_create_directory`] |
//! | Rename anything, also over an existing entry | [`CallAudit::begin_rename`] |
//!
//! - If the method fails, the operation must not run: the journal is unwritable, or the call has finished. A file
//!   that is too large for the journal is no error.
//! - A [`PendingFileChange`] that is dropped without `commit` records that the operation failed and changed nothing.
//! - A lock that serializes changes of the file must be held from before the method until after `commit`.

mod call;
mod escape;
mod group;
mod instance;
mod journal;
mod log_entry;
mod log_files;
mod path_map;
mod snapshot;
mod undo;

pub use call::{AuditLog, AuditedCallInfo, CallAudit};
pub use escape::escape_line_for_terminal;
pub use group::PendingFileChange;
pub use instance::InstanceAudit;
pub use log_entry::AuditLogEntry;
pub use log_files::AuditLogReader;
pub use snapshot::DirectoryEntryLocation;
pub use undo::{UndoProtection, UndoReport, UndoSession, recover_interrupted_calls};
