//! The shared store of several replicas, in Valkey or Redis.
//!
//! A bucket is a hash of its values and a sorted set of its keys. Each write is one Lua script, so it is atomic.
//!
//! The first source that uses a plugin name has the keys `toolpen:NAME:USER:…`, and `toolpen:NAME:owner` holds its ID.
//! Any other source has `toolpen:NAME:@ID:USER:…`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{Client, Cmd, FromRedisValue, RedisError, RedisResult, Script, cmd};

use super::{Bucket, KeyValueStore, StoreWriteOutcome, WriteBatch};

/// The timeout for connecting, and for each response.
const REDIS_TIMEOUT: Duration = Duration::from_secs(10);

/// The arguments are the quota, the size of an empty entry, whether there is a condition, and then triples of key,
/// whether it has a value, and the value: first the condition, if any, and then the changes.
const REDIS_WRITE_LUA_SCRIPT: &str = "#!lua
    local values, keys, usage = KEYS[1], KEYS[2], KEYS[3]
    local quota, overhead, first = tonumber(ARGV[1]), tonumber(ARGV[2]), 4
    if ARGV[3] == '1' then
        if redis.call('HGET', values, ARGV[4]) ~= (ARGV[5] == '1' and ARGV[6]) then return 'conflict' end
        first = 7
    end
    local size_delta, sizes = 0, {}
    for index = first, #ARGV, 3 do
        local key = ARGV[index]
        local old_size = sizes[key]
            or redis.call('HEXISTS', values, key) * (overhead + #key + redis.call('HSTRLEN', values, key))
        sizes[key] = ARGV[index + 1] * (overhead + #key + #ARGV[index + 2])
        size_delta = size_delta + sizes[key] - old_size
    end
    if size_delta > 0 and (redis.call('GET', usage) or 0) + size_delta > quota then return 'over quota' end
    for index = first, #ARGV, 3 do
        if ARGV[index + 1] == '1' then
            redis.call('HSET', values, ARGV[index], ARGV[index + 2])
            redis.call('ZADD', keys, 0, ARGV[index])
        else
            redis.call('HDEL', values, ARGV[index])
            redis.call('ZREM', keys, ARGV[index])
        end
    end
    redis.call('INCRBY', usage, size_delta)
    return 'done'";

/// The source of the plugin that has a name in this home.
pub struct PluginSourceIdentity {
    pub source_id: String,
    /// The source that had the name first in this home. It becomes the owner if the store has none yet.
    pub initial_source_id: String,
    /// False if the plugin was dropped in, or added before sources were tracked. It then has the owner's keys
    /// whichever source owns them, since replicas may have installed one plugin in different ways.
    pub is_tracked: bool,
}

/// Returns the identity for a plugin name.
type PluginSourceResolver = Box<dyn Fn(&str) -> Result<PluginSourceIdentity> + Send + Sync>;

pub struct RedisStore {
    client: Client,
    /// `None` before the first command and after an error.
    connection: Mutex<Option<ConnectionManager>>,
    write_script: Script,
    resolve_source: PluginSourceResolver,
}

impl RedisStore {
    /// Connects at the first command. No error contains `url`, which may include a password.
    pub fn new(url: &str, resolve_source: PluginSourceResolver) -> Result<Self> {
        let client = Client::open(url).ok().context("`store` must be a URL like \"redis://:PASSWORD@HOST:6379\"")?;
        Ok(Self {
            client,
            connection: Mutex::default(),
            write_script: Script::new(REDIS_WRITE_LUA_SCRIPT),
            resolve_source,
        })
    }

    fn get_connection(&self) -> RedisResult<ConnectionManager> {
        let mut cached = self.connection.lock();
        if let Some(connection) = &*cached {
            return Ok(connection.clone());
        }
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(2)
            .set_connection_timeout(Some(REDIS_TIMEOUT))
            .set_response_timeout(Some(REDIS_TIMEOUT));
        Ok(cached.insert(ConnectionManager::new_lazy_with_config(self.client.clone(), config)?).clone())
    }

    /// Runs `request`, and once more on a new connection if it fails with an error that `is_retryable` accepts.
    ///
    /// Every error discards the connection. After a failover it may lead to a demoted or unresponsive server, while
    /// the URL leads to the new primary.
    async fn send_with_retry<T, F: Future<Output = RedisResult<T>>>(
        &self,
        request: impl Fn(ConnectionManager) -> F,
        is_retryable: fn(&RedisError) -> bool,
    ) -> Result<T> {
        let mut is_first_attempt = true;
        loop {
            let error = match request(self.get_connection()?).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            self.connection.lock().take();
            if !(std::mem::take(&mut is_first_attempt) && is_retryable(&error)) {
                return Err(anyhow!("{error}, at the server that the setting `store` names"));
            }
        }
    }

    async fn send_idempotent<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let request = |mut connection| async move { command.query_async(&mut connection).await };
        self.send_with_retry(request, |error| !error.is_timeout()).await
    }

    /// Returns the prefix of all keys of `plugin`, and records the owner of its name if the store has none.
    async fn resolve_key_prefix(&self, plugin: &str) -> Result<String> {
        let PluginSourceIdentity { source_id, initial_source_id, is_tracked } = (self.resolve_source)(plugin)?;
        let owner_key = format!("toolpen:{plugin}:owner");
        let mut owner: Option<String> = self.send_idempotent(cmd("GET").arg(&owner_key)).await?;
        if owner.is_none() {
            owner = self.send_idempotent(cmd("SET").arg((&owner_key, &initial_source_id, "NX", "GET"))).await?;
        }
        let is_owner = !is_tracked || owner.unwrap_or(initial_source_id) == source_id;
        Ok(if is_owner { format!("toolpen:{plugin}") } else { format!("toolpen:{plugin}:@{source_id}") })
    }

    async fn resolve_key_names(&self, bucket: &Bucket) -> Result<[String; 3]> {
        Ok(format_redis_key_names(&self.resolve_key_prefix(&bucket.plugin).await?, bucket))
    }
}

/// Returns the keys of the hash and the sorted set of `bucket`, and of its user's usage counter.
fn format_redis_key_names(prefix: &str, Bucket { user, name, .. }: &Bucket) -> [String; 3] {
    let prefix = format!("{prefix}:{}", utf8_percent_encode(user.as_str(), NON_ALPHANUMERIC));
    [format!("{prefix}:values:{name}"), format!("{prefix}:keys:{name}"), format!("{prefix}:usage")]
}

/// Whether the server rejected a command without running it, as it does during a failover.
fn is_failover_rejection(error: &RedisError) -> bool {
    matches!(error.code(), Some("READONLY" | "MASTERDOWN" | "LOADING"))
}

#[async_trait]
impl KeyValueStore for RedisStore {
    async fn get(&self, bucket: Bucket, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let [values, ..] = self.resolve_key_names(&bucket).await?;
        self.send_idempotent(cmd("HMGET").arg(values).arg(keys)).await
    }

    async fn list_keys(&self, bucket: Bucket, after: Option<String>, limit: usize) -> Result<Vec<String>> {
        let [_, keys, _] = self.resolve_key_names(&bucket).await?;
        let start = after.map_or("-".into(), |key| format!("({key}"));
        self.send_idempotent(cmd("ZRANGE").arg((keys, start, "+", "BYLEX", "LIMIT", 0, limit))).await
    }

    async fn write(
        &self,
        bucket: Bucket,
        WriteBatch { changes, condition, quota }: WriteBatch,
    ) -> Result<StoreWriteOutcome> {
        // This read also replaces a closed connection. The script cannot: after an I/O error it may have run.
        let key_names = self.resolve_key_names(&bucket).await?;
        let mut invocation = self.write_script.prepare_invoke();
        invocation.key(&key_names).arg((quota, bucket.compute_entry_size("", 0), condition.is_some()));
        for (key, value) in condition.into_iter().chain(changes) {
            invocation.arg((key, value.is_some(), value.unwrap_or_default()));
        }
        let invocation = &invocation;
        let request = |mut connection| async move { invocation.invoke_async::<String>(&mut connection).await };
        Ok(match self.send_with_retry(request, is_failover_rejection).await?.as_str() {
            "done" => StoreWriteOutcome::Committed,
            "conflict" => StoreWriteOutcome::Conflict,
            "over quota" => StoreWriteOutcome::OverQuota,
            _ => bail!("the store's write script returned an unexpected response"),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::User;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn keys_of_different_users_never_collide(parts in prop::array::uniform3("(a|:|%3A|:keys:|:usage){0,2}")) {
            let format_keys = |user: &str, name: &str| {
                format_redis_key_names("p", &Bucket { plugin: "p".into(), user: User::named(user), name: name.into() })
            };
            let [user, middle, name] = parts;
            let first = format_keys(&user, &format!("{middle}:values:{name}"));
            let second = format_keys(&format!("{user}:values:{middle}"), &name);
            prop_assert!(first.iter().all(|key| !second.contains(key)));
        }
    }
}
