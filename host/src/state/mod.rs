//! Key-value storage for plugins, isolated by plugin and user.

mod redis;
mod sqlite;

use anyhow::Result;
use async_trait::async_trait;

pub use self::redis::{PluginSourceIdentity, RedisStore};
pub use self::sqlite::{DATABASE_FILE_NAME, SqliteStore, copy_database, is_database_sidecar};
use crate::model::User;

/// The bytes that each entry adds to the usage beyond its key and value, so that empty entries count too.
const STORE_ENTRY_OVERHEAD_BYTES: usize = 32;

#[derive(Clone, Debug)]
pub struct Bucket {
    pub plugin: String,
    pub user: User,
    pub name: String,
}

impl Bucket {
    /// Returns the bytes that an entry counts against the quota.
    fn compute_entry_size(&self, key: &str, value_length: usize) -> usize {
        STORE_ENTRY_OVERHEAD_BYTES + self.name.len() + key.len() + value_length
    }
}

/// The changes of one transaction.
pub struct WriteBatch {
    /// A value of `None` deletes the key.
    pub changes: Vec<(String, Option<Vec<u8>>)>,
    /// Nothing is written unless this key has this value.
    pub condition: Option<(String, Option<Vec<u8>>)>,
    /// The limit on all buckets of the plugin and user. A write that reduces the usage is always allowed.
    pub quota: usize,
}

#[derive(Debug, PartialEq)]
pub enum StoreWriteOutcome {
    Committed,
    Conflict,
    OverQuota,
}

#[async_trait]
pub trait KeyValueStore: Send + Sync {
    /// Reads the values of distinct `keys` from one snapshot.
    async fn get(&self, bucket: Bucket, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>>;

    /// Returns up to `limit` keys that follow `after` in byte order.
    async fn list_keys(&self, bucket: Bucket, after: Option<String>, limit: usize) -> Result<Vec<String>>;

    /// Returns once the write is durable.
    async fn write(&self, bucket: Bucket, batch: WriteBatch) -> Result<StoreWriteOutcome>;
}

/// The read-only store of a plugin's describe step, which has no user.
pub struct EmptyStore;

#[async_trait]
impl KeyValueStore for EmptyStore {
    async fn get(&self, _: Bucket, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>> {
        Ok(vec![None; keys.len()])
    }

    async fn list_keys(&self, _: Bucket, _: Option<String>, _: usize) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn write(&self, _: Bucket, _: WriteBatch) -> Result<StoreWriteOutcome> {
        anyhow::bail!("a plugin cannot write to its store while it describes itself")
    }
}
