//! `wasi:keyvalue` on the plugin's own store.

use indexmap::IndexSet;
use wasmtime::Result;
use wasmtime::component::Resource;

use crate::sandbox::bindings::wasi::keyvalue::store::{self, Error};
use crate::sandbox::bindings::wasi::keyvalue::{atomics, batch};
use crate::sandbox::denial::{Denial, Limit};
use crate::sandbox::store_data::StoreData;
use crate::state::{Bucket, StoreWriteOutcome, WriteBatch};

const MAX_BUCKET_NAME_LENGTH: usize = 128;
const MAX_STORE_KEY_LENGTH: usize = 1024;
const KEYS_PER_PAGE: usize = 1000;

type OptionalStoreValue = Option<Vec<u8>>;
type StoreResult<T> = Result<Result<T, Error>>;

/// A key's value at one moment. Its bytes count against the guest's memory.
pub struct CasSnapshot {
    bucket: Bucket,
    key: String,
    value: OptionalStoreValue,
}

impl CasSnapshot {
    fn size(&self) -> usize {
        self.value.as_ref().map_or(0, Vec::len)
    }
}

fn build_store_error(message: impl ToString) -> Error {
    Error::Other(message.to_string())
}

fn log_store_error(error: anyhow::Error) -> Error {
    let message = format!("The store failed: {error:#}.");
    crate::log::warn(&message);
    build_store_error(message)
}

fn validate_store_keys<'a>(mut keys: impl Iterator<Item = &'a String>) -> Result<(), Error> {
    if keys.any(|key| key.len() > MAX_STORE_KEY_LENGTH) {
        Err(build_store_error(format!("A key has at most {MAX_STORE_KEY_LENGTH} bytes.")))
    } else {
        Ok(())
    }
}

impl StoreData {
    fn get_bucket(&self, handle: &Resource<Bucket>) -> Result<Bucket> {
        Ok(self.table.get(handle)?.clone())
    }

    fn build_limit_denial_error(&mut self, limit: Limit) -> Error {
        build_store_error(self.host.deny(Denial::Limit(limit)).unwrap_or_else(|error| error.to_string()))
    }

    async fn read_store_values(&mut self, bucket: Bucket, keys: Vec<String>) -> Result<Vec<OptionalStoreValue>, Error> {
        validate_store_keys(keys.iter())?;
        self.host.services.store.get(bucket, keys).await.map_err(log_store_error)
    }

    async fn read_store_value(&mut self, bucket: Bucket, key: String) -> Result<OptionalStoreValue, Error> {
        Ok(self.read_store_values(bucket, vec![key]).await?.pop().flatten())
    }

    /// Returns false where `only_if` did not hold.
    async fn write(
        &mut self,
        bucket: Bucket,
        changes: Vec<(String, OptionalStoreValue)>,
        only_if: Option<(String, OptionalStoreValue)>,
    ) -> Result<bool, Error> {
        validate_store_keys(changes.iter().map(|(key, _)| key))?;
        let quota = self.host.active_call().map_err(build_store_error)?.context.policy.settings.storage.bytes();
        match self
            .host
            .services
            .store
            .write(bucket, WriteBatch { changes, condition: only_if, quota })
            .await
            .map_err(log_store_error)?
        {
            StoreWriteOutcome::OverQuota => Err(self.build_limit_denial_error(Limit::Storage)),
            written => Ok(written == StoreWriteOutcome::Committed),
        }
    }

    async fn apply_store_changes(
        &mut self,
        bucket: &Resource<Bucket>,
        changes: Vec<(String, OptionalStoreValue)>,
    ) -> StoreResult<()> {
        Ok(self.write(self.get_bucket(bucket)?, changes, None).await.map(drop))
    }

    async fn create_cas_snapshot(&mut self, bucket: Bucket, key: String) -> StoreResult<Resource<CasSnapshot>> {
        let snapshot = match self.read_store_value(bucket.clone(), key.clone()).await {
            Ok(value) => CasSnapshot { bucket, key, value },
            Err(error) => return Ok(Err(error)),
        };
        Ok(if self.memory.try_reserve(snapshot.size()) {
            Ok(self.table.push(snapshot)?)
        } else {
            Err(self.build_limit_denial_error(Limit::Memory))
        })
    }

    fn release_cas_snapshot(&mut self, snapshot: Resource<CasSnapshot>) -> Result<CasSnapshot> {
        let snapshot = self.table.delete(snapshot)?;
        self.memory.release(snapshot.size());
        Ok(snapshot)
    }

    async fn add_to_counter(&mut self, bucket: Bucket, key: String, delta: i64) -> Result<i64, Error> {
        loop {
            let expected = self.read_store_value(bucket.clone(), key.clone()).await?;
            let number = expected.as_deref().map_or(Some(0), |bytes| str::from_utf8(bytes).ok()?.parse::<i64>().ok());
            let sum = number
                .ok_or_else(|| build_store_error("The key holds something other than a counter."))?
                .checked_add(delta);
            let sum = sum.ok_or_else(|| build_store_error("The counter would overflow."))?;
            if self
                .write(bucket.clone(), vec![(key.clone(), Some(sum.to_string().into()))], Some((key.clone(), expected)))
                .await?
            {
                return Ok(sum);
            }
        }
    }
}

impl store::Host for StoreData {
    fn open(&mut self, identifier: String) -> StoreResult<Resource<Bucket>> {
        if identifier.len() > MAX_BUCKET_NAME_LENGTH {
            return Ok(Err(Error::NoSuchStore));
        }
        let active = self.host.active_call()?;
        active.has_opened_store = true;
        let name = if identifier == "default" { String::new() } else { identifier };
        let bucket = Bucket { plugin: active.context.policy.name.clone(), user: active.context.user.clone(), name };
        Ok(Ok(self.table.push(bucket)?))
    }
}

impl store::HostBucket for StoreData {
    async fn get(&mut self, bucket: Resource<Bucket>, key: String) -> StoreResult<OptionalStoreValue> {
        Ok(self.read_store_value(self.get_bucket(&bucket)?, key).await)
    }

    async fn set(&mut self, bucket: Resource<Bucket>, key: String, value: Vec<u8>) -> StoreResult<()> {
        self.apply_store_changes(&bucket, vec![(key, Some(value))]).await
    }

    async fn delete(&mut self, bucket: Resource<Bucket>, key: String) -> StoreResult<()> {
        self.apply_store_changes(&bucket, vec![(key, None)]).await
    }

    async fn exists(&mut self, bucket: Resource<Bucket>, key: String) -> StoreResult<bool> {
        Ok(self.read_store_value(self.get_bucket(&bucket)?, key).await.map(|value| value.is_some()))
    }

    async fn list_keys(&mut self, bucket: Resource<Bucket>, cursor: Option<String>) -> StoreResult<store::KeyResponse> {
        let bucket = self.get_bucket(&bucket)?;
        let keys = self.host.services.store.list_keys(bucket, cursor, KEYS_PER_PAGE).await.map_err(log_store_error);
        Ok(keys.map(|keys| store::KeyResponse { cursor: keys.get(KEYS_PER_PAGE - 1).cloned(), keys }))
    }

    fn drop(&mut self, bucket: Resource<Bucket>) -> Result<()> {
        self.table.delete(bucket)?;
        Ok(())
    }
}

impl atomics::Host for StoreData {
    async fn increment(&mut self, bucket: Resource<Bucket>, key: String, delta: i64) -> StoreResult<i64> {
        Ok(self.add_to_counter(self.get_bucket(&bucket)?, key, delta).await)
    }

    async fn swap(&mut self, cas: Resource<CasSnapshot>, value: Vec<u8>) -> Result<Result<(), atomics::CasError>> {
        let CasSnapshot { bucket, key, value: expected } = self.release_cas_snapshot(cas)?;
        Ok(match self.write(bucket.clone(), vec![(key.clone(), Some(value))], Some((key.clone(), expected))).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(self
                .create_cas_snapshot(bucket, key)
                .await?
                .map_or_else(atomics::CasError::StoreError, atomics::CasError::CasFailed)),
            Err(error) => Err(atomics::CasError::StoreError(error)),
        })
    }
}

impl atomics::HostCas for StoreData {
    async fn new(&mut self, bucket: Resource<Bucket>, key: String) -> StoreResult<Resource<CasSnapshot>> {
        self.create_cas_snapshot(self.get_bucket(&bucket)?, key).await
    }

    async fn current(&mut self, cas: Resource<CasSnapshot>) -> StoreResult<OptionalStoreValue> {
        Ok(Ok(self.table.get(&cas)?.value.clone()))
    }

    async fn drop(&mut self, cas: Resource<CasSnapshot>) -> Result<()> {
        self.release_cas_snapshot(cas).map(drop)
    }
}

impl batch::Host for StoreData {
    async fn get_many(
        &mut self,
        bucket: Resource<Bucket>,
        keys: Vec<String>,
    ) -> StoreResult<Vec<Option<(String, Vec<u8>)>>> {
        let distinct: IndexSet<_> = keys.iter().cloned().collect();
        let values = match self.read_store_values(self.get_bucket(&bucket)?, distinct.iter().cloned().collect()).await {
            Ok(values) => values,
            Err(error) => return Ok(Err(error)),
        };
        let value_of = |key: &String| distinct.get_index_of(key).and_then(|index| values[index].as_ref());
        // One large value under a repeated key would otherwise be copied without bound.
        let size = keys.iter().filter_map(value_of).map(Vec::len).sum();
        if !self.memory.try_reserve(size) {
            return Ok(Err(self.build_limit_denial_error(Limit::Memory)));
        }
        self.memory.release(size);
        Ok(Ok(keys.into_iter().map(|key| value_of(&key).cloned().map(|value| (key, value))).collect()))
    }

    async fn set_many(&mut self, bucket: Resource<Bucket>, entries: Vec<(String, Vec<u8>)>) -> StoreResult<()> {
        self.apply_store_changes(&bucket, entries.into_iter().map(|(key, value)| (key, Some(value))).collect()).await
    }

    async fn delete_many(&mut self, bucket: Resource<Bucket>, keys: Vec<String>) -> StoreResult<()> {
        self.apply_store_changes(&bucket, keys.into_iter().map(|key| (key, None)).collect()).await
    }
}
