//! Locks that serialize plugins' file changes across calls and processes.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use cap_std::fs::Metadata;
use parking_lot::Mutex;

use super::resolve::FileId;
use crate::home::{FILE_TREE_LOCK_FILE_NAME, Home, create_private_directory, open_lock_file};
use crate::model::Digest;

/// Keeps a checked path valid until its change is made.
///
/// A rename, a new directory, or a change of an entry that can complete a git directory takes the lock exclusively,
/// and every other change shares it. Without it, one call could move the directory `a` to `.cargo` between another
/// call's check and creation of `a/config.toml`. It is held for one operation and never while guest code runs, so
/// waiting for it may block.
pub struct FileTreeLock {
    _file: File,
}

impl FileTreeLock {
    pub fn acquire(home: &Home, is_exclusive: bool) -> io::Result<Self> {
        let (file, _) = open_home_lock_file(home, FILE_TREE_LOCK_FILE_NAME)?;
        if is_exclusive { file.lock() } else { file.lock_shared() }.map(|()| Self { _file: file })
    }
}

/// Excludes other drafts of one file.
pub struct FileDraftLock {
    _file: File,
    lock_file_path: Option<PathBuf>,
}

impl FileDraftLock {
    /// Locks the file itself, which also excludes servers with another home. Returns `None` if it is locked.
    pub fn try_lock_file(file: File) -> io::Result<Option<Self>> {
        Ok(try_lock(&file)?.then_some(Self { _file: file, lock_file_path: None }))
    }

    /// Locks a file in the home that stands for `path`. Returns `None` if it is locked.
    pub fn try_lock_path(home: &Home, path: &str) -> io::Result<Option<Self>> {
        let (file, lock_file_path) = open_home_lock_file(home, &Digest::from_bytes(path.as_bytes()).to_short_hex())?;
        if !try_lock(&file)? {
            return Ok(None);
        }
        // The previous holder may have removed the lock file after it was opened here.
        let get_id = |file: &File| Metadata::from_file(file).map(|metadata| FileId::of(&metadata));
        let is_current = File::open(&lock_file_path).and_then(|current| get_id(&current)).ok() == Some(get_id(&file)?);
        Ok(is_current.then(|| Self { _file: file, lock_file_path: Some(lock_file_path) }))
    }
}

impl Drop for FileDraftLock {
    fn drop(&mut self) {
        if let Some(path) = &self.lock_file_path {
            _ = std::fs::remove_file(path);
        }
    }
}

/// A [`FileDraftLock`] that is released when its draft is dropped or its call ends, whichever is first.
pub type DraftLockSlot = Mutex<Option<FileDraftLock>>;

/// Releases the locks of a call's drafts when the call ends, since a kept instance can hold a draft indefinitely.
#[derive(Default)]
pub struct CallDraftLocks(Mutex<Vec<Weak<DraftLockSlot>>>);

impl CallDraftLocks {
    pub fn register_lock(&self, lock: FileDraftLock) -> Arc<DraftLockSlot> {
        let slot = Arc::new(Mutex::new(Some(lock)));
        let mut slots = self.0.lock();
        slots.retain(|slot| slot.strong_count() > 0);
        slots.push(Arc::downgrade(&slot));
        slot
    }
}

impl Drop for CallDraftLocks {
    fn drop(&mut self) {
        for slot in self.0.get_mut().iter().filter_map(Weak::upgrade) {
            *slot.lock() = None;
        }
    }
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn open_home_lock_file(home: &Home, name: &str) -> io::Result<(File, PathBuf)> {
    let path = home.lock_directory().join(name);
    let file = match open_lock_file(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create_private_directory(&home.lock_directory()).and_then(|()| open_lock_file(&path))
        }
        file => file,
    };
    let file = file.map_err(|error| io::Error::other(format!("cannot open {}: {error}", path.display())))?;
    Ok((file, path))
}
