//! `toolpen:runtime/file-locks`: advisory byte-range locks, which SQLite needs and WASI lacks.

use std::collections::HashSet;
use std::sync::Arc;

use wasmtime::Result;
use wasmtime::component::Resource;

use super::descriptor::Descriptor;
use super::error::{FileError, FileErrorCode, FileResult};
use super::open_file::OpenFile;
use crate::range_lock::{RangeLock, RangeLockKind};
use crate::sandbox::bindings::runtime::file_locks::{self, LockError, LockKind};
use crate::sandbox::store_data::StoreData;

/// Each range takes kernel memory. SQLite uses five.
const MAX_DISTINCT_LOCK_RANGES: usize = 64;

pub struct RangeLockFile {
    file: Arc<OpenFile>,
    used_ranges: HashSet<(u64, u64)>,
}

impl RangeLockFile {
    fn set_lock(&mut self, kind: LockKind, start: u64, length: u64) -> FileResult<bool> {
        // Unlocking the middle of a range splits it, so that also counts.
        if self.used_ranges.len() == MAX_DISTINCT_LOCK_RANGES && !self.used_ranges.contains(&(start, length)) {
            return Err(FileErrorCode::Overflow.into());
        }
        self.used_ranges.insert((start, length));
        if kind != LockKind::Unlocked {
            self.file.verify_lock_access(kind == LockKind::Exclusive)?;
        }
        Ok(to_range_lock(kind, start, length).try_acquire(&self.file.held.file)?)
    }
}

impl file_locks::Host for StoreData {}

impl file_locks::HostLockFile for StoreData {
    fn open(&mut self, path: String) -> Result<Result<Resource<RangeLockFile>, LockError>> {
        let opened =
            self.guard_descriptor(Descriptor::Virtual("/".into())).and_then(|root| root.open_for_locking(&path));
        to_lock_result(
            opened.and_then(|file| Ok(self.table.push(RangeLockFile { file, used_ranges: HashSet::new() })?)),
        )
    }

    fn set_lock(
        &mut self,
        handle: Resource<RangeLockFile>,
        kind: LockKind,
        start: u64,
        length: u64,
    ) -> Result<Result<(), LockError>> {
        let result = to_lock_result(self.table.get_mut(&handle)?.set_lock(kind, start, length))?;
        Ok(result.and_then(|is_available| is_available.then_some(()).ok_or(LockError::Busy)))
    }

    fn is_locked(
        &mut self,
        handle: Resource<RangeLockFile>,
        kind: LockKind,
        start: u64,
        length: u64,
    ) -> Result<Result<bool, LockError>> {
        let file = &self.table.get(&handle)?.file;
        to_lock_result(file.verify_lock_access(false).and_then(|()| {
            Ok(kind != LockKind::Unlocked && !to_range_lock(kind, start, length).is_available(&file.held.file)?)
        }))
    }

    fn drop(&mut self, handle: Resource<RangeLockFile>) -> Result<()> {
        Ok(self.table.delete(handle).map(drop)?)
    }
}

fn to_lock_result<T>(result: FileResult<T>) -> Result<Result<T, LockError>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(FileError::Trap(trap)) => Err(trap),
        Err(FileError::Denied(_) | FileError::Code(FileErrorCode::ReadOnly)) => Ok(Err(LockError::Denied)),
        Err(_) => Ok(Err(LockError::Io)),
    }
}

fn to_range_lock(kind: LockKind, start: u64, length: u64) -> RangeLock {
    let kind = match kind {
        LockKind::Shared => RangeLockKind::Shared,
        LockKind::Exclusive => RangeLockKind::Exclusive,
        LockKind::Unlocked => RangeLockKind::Unlocked,
    };
    RangeLock { kind, start, length }
}
