//! Keeps the SQLite databases in a server's directories consistent while they are archived.
//!
//! A server's files are untrusted, so they are locked and copied, and never opened with the host's SQLite.

use std::fs::{DirEntry, File};
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::format::BACKUP_STATE_PATH;
use crate::home::SERVER_STATE_DIRECTORY_NAME;
use crate::range_lock::{RangeLock, RangeLockKind};

const SQLITE_FILE_HEADER: &[u8; 16] = b"SQLite format 3\0";
/// What a reader holds. A writer needs the range exclusively before it changes the database file.
const SQLITE_SHARED_LOCK: RangeLock = RangeLock { kind: RangeLockKind::Shared, start: 0x4000_0002, length: 510 };
const DATABASE_LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const DATABASE_LOCK_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// If the archive entry `name` is a directory of a server, locks each database among its `entries` until the result is
/// dropped. So a database and its rollback journal are copied in the same state.
pub fn lock_server_databases(name: &Path, entries: &[DirEntry]) -> Result<Vec<File>> {
    if !name.starts_with(BACKUP_STATE_PATH) || name.iter().nth(2).is_none_or(|it| it != SERVER_STATE_DIRECTORY_NAME) {
        return Ok(Vec::new());
    }
    let mut databases = Vec::new();
    for path in entries.iter().filter(|entry| entry.file_type().is_ok_and(|it| it.is_file())).map(DirEntry::path) {
        let mut header = [0; SQLITE_FILE_HEADER.len()];
        let Ok(mut file) = File::open(&path) else { continue };
        if file.read_exact(&mut header).is_ok() && header == *SQLITE_FILE_HEADER {
            wait_for_shared_lock(&file, &path)?;
            databases.push(file);
        }
    }
    Ok(databases)
}

fn wait_for_shared_lock(file: &File, path: &Path) -> Result<()> {
    let deadline = Instant::now() + DATABASE_LOCK_TIMEOUT;
    loop {
        match SQLITE_SHARED_LOCK.try_acquire(file) {
            Ok(false) => std::thread::sleep(DATABASE_LOCK_POLL_INTERVAL),
            Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error.into()),
            _ => return Ok(()),
        }
        ensure!(
            Instant::now() < deadline,
            "a running server keeps the database {} locked; close its client and try again",
            path.display()
        );
    }
}
