//! SQLite's locking protocol on the host's byte-range locks, so that it excludes native SQLite processes too.

use std::ffi::c_int;

use libsqlite3_sys::{
    SQLITE_LOCK_EXCLUSIVE, SQLITE_LOCK_NONE, SQLITE_LOCK_PENDING, SQLITE_LOCK_RESERVED, SQLITE_LOCK_SHARED,
};

pub use crate::wit::toolpen::runtime::file_locks::LockError;
use crate::wit::toolpen::runtime::file_locks::{LockFile, LockKind};

// The offsets and lengths that SQLite's file format reserves for locks.
const PENDING_RANGE: (u64, u64) = (0x4000_0000, 1);
const RESERVED_RANGE: (u64, u64) = (0x4000_0001, 1);
const SHARED_RANGE: (u64, u64) = (0x4000_0002, 510);

pub struct DatabaseLock {
    file: LockFile,
    level: c_int,
}

impl DatabaseLock {
    pub fn open(path: &str) -> Result<Self, LockError> {
        Ok(Self { file: LockFile::open(path)?, level: SQLITE_LOCK_NONE })
    }

    pub fn raise_level(&mut self, level: c_int) -> Result<(), LockError> {
        match level {
            _ if level <= self.level => return Ok(()),
            SQLITE_LOCK_SHARED => {
                // A writer that holds the pending byte keeps new readers out.
                self.set_lock(LockKind::Shared, PENDING_RANGE)?;
                let result = self.set_lock(LockKind::Shared, SHARED_RANGE);
                self.set_lock(LockKind::Unlocked, PENDING_RANGE).and(result)?;
            }
            SQLITE_LOCK_RESERVED => self.set_lock(LockKind::Exclusive, RESERVED_RANGE)?,
            _ => {
                self.set_lock(LockKind::Exclusive, PENDING_RANGE)?;
                self.level = SQLITE_LOCK_PENDING;
                self.set_lock(LockKind::Exclusive, SHARED_RANGE)?;
            }
        }
        self.level = level;
        Ok(())
    }

    /// `level` is `SQLITE_LOCK_SHARED` or `SQLITE_LOCK_NONE`.
    pub fn lower_level(&mut self, level: c_int) -> Result<(), LockError> {
        if level >= self.level {
            return Ok(());
        }
        if level == SQLITE_LOCK_NONE {
            self.set_lock(LockKind::Unlocked, SHARED_RANGE)?;
        } else if self.level == SQLITE_LOCK_EXCLUSIVE {
            self.set_lock(LockKind::Shared, SHARED_RANGE)?;
        }
        if self.level > SQLITE_LOCK_SHARED {
            self.set_lock(LockKind::Unlocked, PENDING_RANGE)?;
            self.set_lock(LockKind::Unlocked, RESERVED_RANGE)?;
        }
        self.level = level;
        Ok(())
    }

    /// Returns whether any connection is writing.
    pub fn is_reserved(&self) -> Result<bool, LockError> {
        Ok(self.level > SQLITE_LOCK_SHARED
            || self.file.is_locked(LockKind::Shared, RESERVED_RANGE.0, RESERVED_RANGE.1)?)
    }

    fn set_lock(&self, kind: LockKind, (start, length): (u64, u64)) -> Result<(), LockError> {
        self.file.set_lock(kind, start, length)
    }
}
