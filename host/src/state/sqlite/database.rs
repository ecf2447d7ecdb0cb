//! One plugin's SQLite file: opening, checkpointing and copying it.

use std::ffi::c_int;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags, ffi};

use crate::home::{create_private_directory, lock_file};

pub const DATABASE_FILE_NAME: &str = "store.sqlite";

const DATABASE_LOCK_FILE_NAME: &str = "lock";
const WAL_FILE_NAMES: [&str; 2] = ["store.sqlite-wal", "store.sqlite-shm"];

/// Stored in `PRAGMA user_version`. A change to the schema needs the next number and a migration.
const DATABASE_SCHEMA_VERSION: i64 = 1;

const DATABASE_SCHEMA_SQL: &str = "
    CREATE TABLE entries (user TEXT, bucket TEXT, key TEXT, value BLOB NOT NULL, PRIMARY KEY (user, bucket, key));
    CREATE TABLE usage (user TEXT PRIMARY KEY, bytes INTEGER NOT NULL);";

/// On macOS, `fsync` does not flush the drive's cache; `fullfsync` uses `F_FULLFSYNC`. Other systems ignore it.
const DURABILITY_PRAGMAS: &str = "PRAGMA fullfsync = ON; PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL;";

const SQLITE_BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const WAL_CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(2);
const WAL_CHECKPOINT_RETRY_INTERVAL: Duration = Duration::from_millis(1);

pub struct Database {
    pub connection: Connection,
    /// Whether the write-ahead log may hold commits that the database file lacks.
    pub needs_checkpoint: bool,
    /// Whether the last checkpoint timed out. Later ones then do not wait, since a reader may stay open indefinitely.
    is_checkpoint_blocked: bool,
}

impl Database {
    /// Opens or creates the database in `directory`.
    pub fn open(directory: &Path) -> Result<Self> {
        create_private_directory(directory)?;
        // The switch to WAL mode ignores the busy timeout, so two processes must not run it at once.
        let _lock = lock_file(&directory.join(DATABASE_LOCK_FILE_NAME))?;
        let path = directory.join(DATABASE_FILE_NAME);
        if !path.try_exists()? {
            // They belong to a deleted database, which another process may still have open.
            for name in WAL_FILE_NAMES {
                fs::remove_file(directory.join(name)).ok();
            }
        }
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(SQLITE_BUSY_TIMEOUT)?;
        let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(
            version <= DATABASE_SCHEMA_VERSION,
            "it has format version {version}, from a newer toolpen; upgrade toolpen to use it"
        );
        connection.execute_batch(DURABILITY_PRAGMAS)?;
        if version == 0 {
            let transaction = connection.transaction()?;
            transaction.execute_batch(DATABASE_SCHEMA_SQL)?;
            transaction.pragma_update(None, "user_version", DATABASE_SCHEMA_VERSION)?;
            transaction.commit()?;
        }
        let mut database = Self { connection, needs_checkpoint: true, is_checkpoint_blocked: false };
        // A process that was killed may have left commits in the log.
        database.checkpoint();
        Ok(database)
    }

    /// Whether the open file was deleted, renamed or replaced. Always false on Windows, which forbids all three.
    ///
    /// SQLite compares the inodes itself: closing a second descriptor of the file would release its POSIX locks.
    pub fn has_moved(&self) -> bool {
        let mut has_moved: c_int = 0;
        // SAFETY: the handle is open, and this opcode writes one `int` through the pointer.
        unsafe {
            let (handle, output) = (self.connection.handle(), (&raw mut has_moved).cast());
            ffi::sqlite3_file_control(handle, c"main".as_ptr(), ffi::SQLITE_FCNTL_HAS_MOVED, output);
        }
        has_moved != 0
    }

    /// Moves all commits into the database file and empties the log, so that the file alone is a complete copy
    /// however the process exits, and no stale log is applied to a file that a user copies back.
    ///
    /// A failure is only logged: the commits are durable in the log, and the next checkpoint moves them.
    pub fn checkpoint(&mut self) {
        if !self.needs_checkpoint {
            return;
        }
        let timeout = if self.is_checkpoint_blocked { Duration::ZERO } else { WAL_CHECKPOINT_TIMEOUT };
        let result = self.truncate_wal(timeout);
        self.needs_checkpoint = result.is_err();
        if let (Err(error), false) = (result, self.is_checkpoint_blocked) {
            let path = self.connection.path().unwrap_or(DATABASE_FILE_NAME);
            tracing::warn!("Failed to checkpoint {path}, so its latest writes are only in {path}-wal: {error:#}");
        }
        self.is_checkpoint_blocked = self.needs_checkpoint;
    }

    fn truncate_wal(&self, timeout: Duration) -> Result<()> {
        let deadline = Instant::now() + timeout;
        // SQLite skips the busy handler while another process checkpoints, so this loop does all the waiting.
        self.connection.busy_timeout(Duration::ZERO)?;
        let is_busy = loop {
            match self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0)) {
                Ok(true) if Instant::now() < deadline => std::thread::sleep(WAL_CHECKPOINT_RETRY_INTERVAL),
                result => break result,
            }
        };
        self.connection.busy_timeout(SQLITE_BUSY_TIMEOUT)?;
        ensure!(!is_busy?, "another process has a transaction open");
        Ok(())
    }
}

/// Whether `file_name` is a lock or log file next to a database, which [`copy_database`] makes redundant.
pub fn is_database_sidecar(file_name: &str) -> bool {
    file_name == DATABASE_LOCK_FILE_NAME || WAL_FILE_NAMES.contains(&file_name)
}

/// Writes a consistent snapshot of the database at `source` to `destination`, while other processes may write.
pub fn copy_database(source: &Path, destination: &Path) -> Result<()> {
    let source = Connection::open_with_flags(source, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    source.busy_timeout(SQLITE_BUSY_TIMEOUT)?;
    let mut destination = Connection::open(destination)?;
    // One step copies all pages in one read transaction. With several, each concurrent write would restart the copy.
    let result = Backup::new(&source, &mut destination)?.step(-1)?;
    ensure!(result == StepResult::Done, "another process has locked it; try again");
    Ok(destination.close().map_err(|(_, error)| error)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commits_are_flushed_to_the_drive() {
        let directory = tempfile::tempdir().unwrap();
        let connection = Database::open(directory.path()).unwrap().connection;
        let get_pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0)).unwrap();
        assert_eq!((get_pragma("fullfsync"), get_pragma("synchronous")), (1, 2));
    }
}
