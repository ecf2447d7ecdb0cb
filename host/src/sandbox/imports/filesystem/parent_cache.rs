//! The handle of the last parent directory, which a search needs for each of its files.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cap_std::fs::Dir;
use parking_lot::Mutex;

/// Another process can move a directory while a read is preempted between its check and its open, which takes longer.
const PARENT_HANDLE_TIME_TO_LIVE: Duration = Duration::from_micros(500);

/// Only reads use it. A change resolves its path under the file tree lock.
#[derive(Default)]
pub struct ParentDirectoryCache(Mutex<Option<CachedParentDirectory>>);

struct CachedParentDirectory {
    root: Arc<Dir>,
    path: String,
    handle: Arc<Dir>,
    opened_at: Instant,
}

impl ParentDirectoryCache {
    /// `open` opens the guest path `path`, which is beneath `root`.
    pub fn get_or_open(
        &self,
        root: &Arc<Dir>,
        path: &str,
        open: impl FnOnce() -> io::Result<Arc<Dir>>,
    ) -> io::Result<Arc<Dir>> {
        let (mut cached, now) = (self.0.lock(), Instant::now());
        if let Some(cached) = &*cached
            && cached.path == path
            && Arc::ptr_eq(&cached.root, root)
            && now - cached.opened_at < PARENT_HANDLE_TIME_TO_LIVE
        {
            return Ok(cached.handle.clone());
        }
        let handle = open()?;
        // On Windows, an open handle would keep other programs from moving the directory.
        if cfg!(unix) {
            let (root, path, handle) = (root.clone(), path.into(), handle.clone());
            *cached = Some(CachedParentDirectory { root, path, handle, opened_at: now });
        }
        Ok(handle)
    }

    pub fn clear(&self) {
        *self.0.lock() = None;
    }
}
