//! The local store: one SQLite database for each plugin, at `state/NAME/store.sqlite`.

mod database;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use indexmap::IndexMap;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use self::database::Database;
pub use self::database::{DATABASE_FILE_NAME, copy_database, is_database_sidecar};
use super::{Bucket, KeyValueStore, StoreWriteOutcome, WriteBatch};

const MAX_OPEN_DATABASES: usize = 32;

/// `None` until the first operation opens the file.
type SharedDatabase = Arc<tokio::sync::Mutex<Option<Database>>>;

pub struct SqliteStore {
    state_directory: PathBuf,
    /// By plugin name, with the most recently used last.
    databases: Mutex<IndexMap<String, SharedDatabase>>,
}

impl SqliteStore {
    pub fn new(state_directory: PathBuf) -> Self {
        Self { state_directory, databases: Mutex::default() }
    }

    /// Returns the cache entry of `plugin`, and evicts the least recently used entry if the cache is full.
    fn get_database(&self, plugin: &str) -> SharedDatabase {
        let mut databases = self.databases.lock();
        let database = databases.shift_remove(plugin).unwrap_or_default();
        if databases.len() >= MAX_OPEN_DATABASES {
            databases.shift_remove_index(0);
        }
        databases.insert(plugin.into(), database.clone());
        database
    }

    /// Runs `operation` on a blocking thread. Reopens the database if its file was moved or deleted.
    async fn run_operation<T: Send + 'static>(
        &self,
        shared: SharedDatabase,
        bucket: Bucket,
        operation: impl FnOnce(&mut Database, &Bucket) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut cached = shared.lock_owned().await;
        let directory = self.state_directory.join(&bucket.plugin);
        tokio::task::spawn_blocking(move || {
            let database = match cached.take().filter(|database| !database.has_moved()) {
                Some(database) => database,
                None => Database::open(&directory)
                    .with_context(|| format!("cannot open {}", directory.join(DATABASE_FILE_NAME).display()))?,
            };
            Ok(operation(cached.insert(database), &bucket)?)
        })
        .await?
    }
}

#[async_trait]
impl KeyValueStore for SqliteStore {
    async fn get(&self, bucket: Bucket, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>> {
        self.run_operation(self.get_database(&bucket.plugin), bucket, move |database, bucket| {
            let snapshot = database.connection.transaction()?;
            keys.iter().map(|key| query_stored_value(&snapshot, bucket, key)).collect()
        })
        .await
    }

    async fn list_keys(&self, bucket: Bucket, after: Option<String>, limit: usize) -> Result<Vec<String>> {
        // The first string after `key` in byte order is `key` with a NUL appended.
        let first_key = after.map(|key| key + "\0").unwrap_or_default();
        self.run_operation(self.get_database(&bucket.plugin), bucket, move |database, bucket| {
            (database.connection)
                .prepare_cached("SELECT key FROM entries WHERE user = ? AND bucket = ? AND key >= ? ORDER BY key")?
                .query_map(params![bucket.user.as_str(), bucket.name, first_key], |row| row.get(0))?
                .take(limit)
                .collect()
        })
        .await
    }

    async fn write(&self, bucket: Bucket, batch: WriteBatch) -> Result<StoreWriteOutcome> {
        let shared = self.get_database(&bucket.plugin);
        let commit = move |database: &mut Database, bucket: &Bucket| {
            let outcome = commit_write_batch(&mut database.connection, bucket, &batch)?;
            database.needs_checkpoint |= outcome == StoreWriteOutcome::Committed;
            Ok(outcome)
        };
        let outcome = self.run_operation(shared.clone(), bucket, commit).await?;
        if outcome == StoreWriteOutcome::Committed {
            // The mutex is fair, so the writes that are already queued commit first and share one checkpoint.
            // A spawned task completes even if the call is cancelled.
            tokio::spawn(async move {
                let mut cached = shared.lock_owned().await;
                if cached.as_ref().is_some_and(|database| database.needs_checkpoint) {
                    tokio::task::spawn_blocking(move || cached.iter_mut().for_each(Database::checkpoint)).await.ok();
                }
            })
            .await?;
        }
        Ok(outcome)
    }
}

fn query_stored_value(connection: &Connection, bucket: &Bucket, key: &str) -> rusqlite::Result<Option<Vec<u8>>> {
    connection
        .prepare_cached("SELECT value FROM entries WHERE user = ? AND bucket = ? AND key = ?")?
        .query_row(params![bucket.user.as_str(), bucket.name, key], |row| row.get(0))
        .optional()
}

fn commit_write_batch(
    connection: &mut Connection,
    bucket: &Bucket,
    batch: &WriteBatch,
) -> rusqlite::Result<StoreWriteOutcome> {
    let user = bucket.user.as_str();
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if let Some((key, expected)) = &batch.condition
        && query_stored_value(&transaction, bucket, key)? != *expected
    {
        return Ok(StoreWriteOutcome::Conflict);
    }
    let mut size_delta = 0;
    for (key, value) in &batch.changes {
        let old_length: Option<u32> = transaction
            .prepare_cached("DELETE FROM entries WHERE user = ? AND bucket = ? AND key = ? RETURNING length(value)")?
            .query_row(params![user, bucket.name, key], |row| row.get(0))
            .optional()?;
        size_delta -= old_length.map_or(0, |length| bucket.compute_entry_size(key, length as usize)) as i64;
        if let Some(value) = value {
            let mut insert = transaction.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?)")?;
            insert.execute(params![user, bucket.name, key, value])?;
            size_delta += bucket.compute_entry_size(key, value.len()) as i64;
        }
    }
    let used_bytes: i64 = transaction
        .prepare_cached(
            "INSERT INTO usage VALUES (?1, ?2) ON CONFLICT DO UPDATE SET bytes = bytes + ?2 RETURNING bytes",
        )?
        .query_row(params![user, size_delta], |row| row.get(0))?;
    if size_delta > 0 && used_bytes as usize > batch.quota {
        return Ok(StoreWriteOutcome::OverQuota);
    }
    transaction.commit()?;
    Ok(StoreWriteOutcome::Committed)
}
