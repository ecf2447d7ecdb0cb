//! Detects that a file has changed without reading it.

use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Changes whenever a file's contents do. On Unix it uses the change time, which no program can set back.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FileChangeStamp {
    pub size: u64,
    inode: u64,
    pub changed_at: SystemTime,
}

impl FileChangeStamp {
    pub fn read(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::from_metadata)
    }

    #[cfg(unix)]
    pub fn from_metadata(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let changed_at = UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        Self { size: metadata.len(), inode: metadata.ino(), changed_at }
    }

    #[cfg(not(unix))]
    pub fn from_metadata(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), inode: 0, changed_at: metadata.modified().unwrap_or(UNIX_EPOCH) }
    }

    /// Within one tick of the file system's clock, a file can change again and keep its stamp.
    pub fn is_reliable(&self) -> bool {
        let is_coarse = self.changed_at.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
        let tick = if is_coarse { Duration::from_secs(2) } else { Duration::from_millis(20) };
        self.changed_at.elapsed().unwrap_or_else(|error| error.duration()) > tick
    }
}
