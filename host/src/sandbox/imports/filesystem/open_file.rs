//! Reads and writes through an open file, which a kept instance can hold across calls.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;
use parking_lot::Mutex;

use super::entry::JournaledFileLocation;
use super::error::{FileError, FileErrorCode, FileResult};
use super::guard::FileAccessGuard;
use super::operation::{AccessCheckTarget, ModifyOperation, OpenedFileWithPath, ReadOperation};
use super::server::{Mount, StorageQuota};

/// The most that one read allocates.
pub const MAX_FILE_READ_BYTES: usize = 64 * 1024;

/// Gives an instance's streams, which cannot access the store, the guard of the active call.
#[derive(Clone, Default)]
pub struct FileGuardSlot(Arc<InstanceFileState>);

#[derive(Default)]
struct InstanceFileState {
    /// Only the active call, or a server's file system, holds a strong reference.
    guard: Mutex<Weak<FileAccessGuard>>,
    stream_count: AtomicUsize,
}

/// Counts a WASI 0.3 stream, which holds a file or a directory open without an entry in the resource table.
pub struct FileStreamPermit(FileGuardSlot);

impl FileGuardSlot {
    pub(super) fn set_guard(&self, guard: &Arc<FileAccessGuard>) {
        *self.0.guard.lock() = Arc::downgrade(guard);
    }

    pub(super) fn get_guard(&self) -> FileResult<Arc<FileAccessGuard>> {
        Ok(self.0.guard.lock().upgrade().ok_or(FileErrorCode::BadDescriptor)?)
    }

    pub(super) fn try_acquire_stream_permit(&self, limit: usize) -> Option<FileStreamPermit> {
        let permit = FileStreamPermit(self.clone());
        (self.0.stream_count.fetch_add(1, Ordering::Relaxed) < limit).then_some(permit)
    }
}

impl Drop for FileStreamPermit {
    fn drop(&mut self) {
        self.0.0.stream_count.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy)]
pub enum WritePosition {
    Offset(u64),
    End,
}

pub struct OpenFile {
    pub held: Arc<OpenedFileWithPath>,
    pub is_readable: bool,
    pub is_writable: bool,
    /// A file in a mount is checked only when it is opened.
    pub is_in_mount: bool,
    storage_quota: Option<Arc<StorageQuota>>,
    guard_slot: FileGuardSlot,
    /// The guard that last allowed reading. The weak reference keeps its address from being reused.
    read_checked_by: Mutex<Weak<FileAccessGuard>>,
    write_check: Mutex<Option<CachedWriteAccessCheck>>,
}

/// The result of the last check for writing. It holds until the call ends or changes a name.
struct CachedWriteAccessCheck {
    guard: Weak<FileAccessGuard>,
    name_change_count: u64,
    /// `None` if the file has been deleted.
    location: Option<JournaledFileLocation>,
}

impl OpenFile {
    /// `guard` has just allowed the open.
    pub fn new(
        held: OpenedFileWithPath,
        [is_readable, is_writable]: [bool; 2],
        mount: Option<&Mount>,
        guard: &Arc<FileAccessGuard>,
        guard_slot: FileGuardSlot,
    ) -> Self {
        let (held, storage_quota) = (Arc::new(held), mount.and_then(|mount| mount.quota.clone()));
        storage_quota.iter().for_each(|quota| quota.register_open_file(&held));
        Self {
            held,
            is_readable,
            is_writable,
            is_in_mount: mount.is_some(),
            storage_quota,
            guard_slot,
            read_checked_by: Mutex::new(Arc::downgrade(guard)),
            write_check: Mutex::default(),
        }
    }

    /// Reads up to `length` bytes. The result is empty at the end of the file.
    pub fn read(&self, length: usize, offset: u64) -> FileResult<Vec<u8>> {
        if !self.is_readable {
            return Err(FileErrorCode::BadDescriptor.into());
        }
        self.verify_read_access()?;
        Ok(read_at(&self.held.file, length.min(MAX_FILE_READ_BYTES), offset)?)
    }

    fn verify_read_access(&self) -> FileResult<()> {
        if self.is_in_mount {
            return Ok(());
        }
        let guard = self.guard_slot.get_guard()?;
        let mut checked_by = self.read_checked_by.lock();
        if checked_by.as_ptr() != Arc::as_ptr(&guard) {
            self.allow_if_deleted(
                guard.check::<ReadOperation>(AccessCheckTarget::Held(&self.held)).map(|it| it.record_read()),
            )?;
            *checked_by = Arc::downgrade(&guard);
        }
        Ok(())
    }

    pub fn verify_lock_access(&self, is_exclusive: bool) -> FileResult<()> {
        if is_exclusive && !self.is_writable {
            return Err(FileErrorCode::ReadOnly.into());
        }
        if is_exclusive && !self.is_in_mount {
            let guard = self.guard_slot.get_guard()?;
            self.allow_if_deleted(guard.check::<ModifyOperation>(AccessCheckTarget::Held(&self.held)))?;
        }
        self.verify_read_access()
    }

    /// Writes all of `bytes`, and advances `position`.
    pub fn write(&self, mut bytes: &[u8], position: &mut WritePosition) -> FileResult<()> {
        let (start, byte_count) = (*position, bytes.len() as u64);
        let compute_end = |length: u64| match start {
            WritePosition::Offset(offset) => offset.saturating_add(byte_count),
            WritePosition::End => length.saturating_add(byte_count),
        };
        self.modify(compute_end, |file| {
            while !bytes.is_empty() {
                let length = write_at(file, bytes, *position)?;
                bytes = bytes.get(length..).filter(|_| length > 0).ok_or(io::ErrorKind::WriteZero)?;
                if let WritePosition::Offset(offset) = position {
                    *offset = offset.saturating_add(length as u64);
                }
            }
            Ok(())
        })
    }

    pub fn set_size(&self, size: u64) -> FileResult<()> {
        self.modify(|_| size, |file| file.set_len(size))
    }

    /// `compute_end` maps the length of the file to the offset at which `change` ends.
    fn modify(
        &self,
        compute_end: impl FnOnce(u64) -> u64,
        change: impl FnOnce(&File) -> io::Result<()>,
    ) -> FileResult<()> {
        if !self.is_writable {
            return Err(FileErrorCode::BadDescriptor.into());
        }
        let guard = self.guard_slot.get_guard()?;
        if let Some(quota) = &self.storage_quota {
            let length = self.held.file.metadata()?.len();
            guard.record_if_denied(quota.reserve(compute_end(length).saturating_sub(length)))?;
            return Ok(change(&self.held.file)?);
        }
        let name_change_count = guard.name_change_count();
        let mut write_check = self.write_check.lock();
        write_check.take_if(|check| {
            check.guard.as_ptr() != Arc::as_ptr(&guard) || check.name_change_count != name_change_count
        });
        if write_check.is_none() {
            let checked = guard.check::<ModifyOperation>(AccessCheckTarget::Held(&self.held));
            let location = self.allow_if_deleted(checked.map(|entry| entry.to_journaled_file_location()))?;
            *write_check = Some(CachedWriteAccessCheck { guard: Arc::downgrade(&guard), name_change_count, location });
        }
        let change = || Ok(change(&self.held.file)?);
        match write_check.as_ref().and_then(|check| check.location.as_ref()) {
            Some(location) => guard.run_journaled(|audit| audit.begin_write(location.as_borrowed_location()), change),
            None => change(),
        }
    }

    /// A file with no name left, such as a temporary file, stays usable: nothing else can observe it.
    fn allow_if_deleted<T>(&self, checked: FileResult<T>) -> FileResult<Option<T>> {
        match checked {
            Err(FileError::Code(FileErrorCode::NoEntry)) if Metadata::from_file(&self.held.file)?.nlink() == 0 => {
                Ok(None)
            }
            checked => checked.map(Some),
        }
    }
}

fn read_at(file: &File, length: usize, offset: u64) -> io::Result<Vec<u8>> {
    if length == 0 {
        return Ok(Vec::new());
    }
    cfg_select! {
        unix => {
            let mut bytes = Vec::with_capacity(length);
            rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), offset)?;
            bytes.truncate(length);
            Ok(bytes)
        }
        windows => {
            let mut bytes = vec![0; length];
            let length = std::os::windows::fs::FileExt::seek_read(file, &mut bytes, offset)?;
            bytes.truncate(length);
            Ok(bytes)
        }
    }
}

fn write_at(file: &File, bytes: &[u8], position: WritePosition) -> io::Result<usize> {
    let offset = match position {
        WritePosition::Offset(offset) => offset,
        WritePosition::End => {
            // Only this form is atomic with respect to other writers.
            #[cfg(target_os = "linux")]
            match rustix::io::pwritev2(file, &[io::IoSlice::new(bytes)], 0, rustix::io::ReadWriteFlags::APPEND) {
                Err(rustix::io::Errno::NOSYS | rustix::io::Errno::NOTSUP) => {}
                result => return Ok(result?),
            }
            file.metadata()?.len()
        }
    };
    cfg_select! {
        unix => std::os::unix::fs::FileExt::write_at(file, bytes, offset),
        windows => std::os::windows::fs::FileExt::seek_write(file, bytes, offset),
    }
}
