//! `files.draft`: replaces a file atomically, and excludes other drafts of it in every process.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use wasmtime::Result;
use wasmtime::component::Resource;

use super::entry::FileVersion;
use super::error::{FileError, FileErrorCode, FileResult};
use super::guard::FileAccessGuard;
use super::locate::{PathError, locate_path_in_open_directories};
use super::lock::DraftLockSlot;
use super::operation::{AccessCheckTarget, ModifyOperation, RelativePathBase};
use super::resolve::EntryPath;
use crate::atomic_file::FileReplacement;
use crate::permissions::Access;
use crate::permissions::paths::strip_directory_prefix;
use crate::sandbox::bindings::toolpen::plugin::files;
use crate::sandbox::store_data::StoreData;

/// A blocking wait for the lock would ignore the call's timeout and cancellation, so the lock is polled.
const DRAFT_LOCK_POLL_INTERVAL: Duration = Duration::from_millis(2);

pub struct Draft {
    /// `None` after a failed write, so that partial contents are never committed.
    replacement: Option<FileReplacement>,
    path: EntryPath,
    /// The path as `files.locate` returns it, for error messages.
    requested_path: String,
    /// `None` if the file did not exist when the draft was opened.
    original_version: Option<FileVersion>,
    /// Empty after the call that opened the draft has ended.
    lock: Arc<DraftLockSlot>,
}

impl Draft {
    pub(super) async fn open(guard: &FileAccessGuard, path: &str) -> Result<Self, PathError> {
        let located = locate_path_in_open_directories(guard, path, Access::Write)?;
        let try_open = || -> FileResult<Option<Self>> {
            let entry = guard.check::<ModifyOperation>(located.to_target())?;
            let Some((lock, original_version)) = entry.try_lock_for_replacement()? else { return Ok(None) };
            Ok(Some(Self {
                replacement: Some(entry.begin_replacement()?),
                path: entry.path().clone(),
                requested_path: located.absolute.clone(),
                original_version,
                lock: guard.draft_locks().register_lock(lock),
            }))
        };
        loop {
            if let Some(draft) = try_open().map_err(|error| to_path_error(&located.absolute, error))? {
                return Ok(draft);
            }
            tokio::time::sleep(DRAFT_LOCK_POLL_INTERVAL).await;
        }
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<(), PathError> {
        let result = self.take_replacement().and_then(|replacement| {
            replacement.file().write_all(bytes)?;
            self.replacement = Some(replacement);
            Ok(())
        });
        result.map_err(|error| to_path_error(&self.requested_path, error))
    }

    /// Checks the path again, since the draft may be from an earlier call, and its directory may have been moved.
    pub(super) fn commit(mut self, guard: &FileAccessGuard) -> Result<(), PathError> {
        let result = self.take_replacement().and_then(|replacement| {
            let index = self.path.directory_index;
            let path =
                guard.directories().get(index).and_then(|it| strip_directory_prefix(&self.path.real, &it.resolved));
            let path = path.ok_or(FileErrorCode::NoEntry)?;
            let target =
                AccessCheckTarget::Path { base: RelativePathBase::OpenDirectory(index), path, follows_symlink: false };
            let entry = guard.check::<ModifyOperation>(target)?;
            let _lock = match self.lock.lock().take() {
                Some(lock) => lock,
                None => {
                    let message = "another draft of it is open; open a new draft and retry";
                    entry.try_lock_for_replacement()?.ok_or_else(|| io::Error::other(message))?.0
                }
            };
            entry.commit_replacement(replacement, self.original_version)
        });
        result.map_err(|error| to_path_error(&self.requested_path, error))
    }

    fn take_replacement(&mut self) -> FileResult<FileReplacement> {
        Ok(self.replacement.take().ok_or_else(|| io::Error::other("an earlier write failed"))?)
    }
}

fn to_path_error(path: &str, error: FileError) -> PathError {
    match error {
        FileError::Denied(denial) => PathError::Denied(denial, Some(path.into())),
        FileError::Code(FileErrorCode::NoEntry) => {
            PathError::Message(format!("Cannot write {path}: its directory does not exist."))
        }
        error => PathError::Message(format!("Cannot write {path}: {error}.")),
    }
}

impl files::HostDraft for StoreData {
    async fn open(&mut self, path: String) -> Result<Result<Resource<Draft>, String>> {
        let guard = self.host.get_file_guard()?;
        let draft = Draft::open(&guard, &path).await;
        Ok(match self.format_path_error(draft)? {
            Ok(draft) => Ok(self.table.push(draft)?),
            Err(message) => Err(message),
        })
    }

    fn write(&mut self, draft: Resource<Draft>, bytes: Vec<u8>) -> Result<Result<(), String>> {
        let result = self.table.get_mut(&draft)?.append(&bytes);
        self.format_path_error(result)
    }

    fn commit(&mut self, draft: Resource<Draft>) -> Result<Result<(), String>> {
        let result = self.table.delete(draft)?.commit(&*self.host.get_file_guard()?);
        self.format_path_error(result)
    }

    fn drop(&mut self, draft: Resource<Draft>) -> Result<()> {
        Ok(self.table.delete(draft).map(drop)?)
    }
}
