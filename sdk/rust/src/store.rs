//! The plugin's key-value store. It persists across calls, reloads and restarts, and needs no grant.
//!
//! Values are stored as JSON. A write is on disk when it returns.

use crate::bindings::keyvalue::atomics::{self, Cas, CasError};
use crate::bindings::keyvalue::store::{self, Bucket};
use crate::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::time::{Duration, Instant};
use wasip2::random::insecure::get_insecure_random_u64;

const MAX_UPDATE_RETRY_BACKOFF: Duration = Duration::from_secs(3);

pub fn get<T: DeserializeOwned>(key: &str) -> Result<Option<T>> {
    deserialize_stored_value(key, get_bytes(key)?)
}

pub fn set<T: Serialize + ?Sized>(key: &str, value: &T) -> Result<()> {
    set_bytes(key, &serde_json::to_vec(value)?)
}

/// Returns the stored bytes, without decoding them.
pub fn get_bytes(key: &str) -> Result<Option<Vec<u8>>> {
    open_bucket()?.get(key).map_err(convert_store_error)
}

/// Stores `value` without encoding it.
pub fn set_bytes(key: &str, value: &[u8]) -> Result<()> {
    open_bucket()?.set(key, value).map_err(convert_store_error)
}

/// Deleting a key that does not exist is not an error.
pub fn delete(key: &str) -> Result<()> {
    open_bucket()?.delete(key).map_err(convert_store_error)
}

/// Returns every key, in byte order.
pub fn keys() -> Result<Vec<String>> {
    let bucket = open_bucket()?;
    let (mut keys, mut cursor) = (Vec::new(), None);
    loop {
        let page = bucket.list_keys(cursor.as_deref()).map_err(convert_store_error)?;
        keys.extend(page.keys);
        cursor = page.cursor;
        if cursor.is_none() {
            return Ok(keys);
        }
    }
}

/// Atomically replaces the value of `key` with the result of `change`, and returns it. If another call
/// wrote first, `change` runs again. If `change` fails, nothing is written.
pub fn update<T: Serialize + DeserializeOwned>(key: &str, mut change: impl FnMut(Option<T>) -> Result<T>) -> Result<T> {
    let bucket = open_bucket()?;
    let mut backoff_factor = 1.0_f64;
    loop {
        let start_time = Instant::now();
        let snapshot = Cas::new(&bucket, key).map_err(convert_store_error)?;
        let value = change(deserialize_stored_value(key, snapshot.current().map_err(convert_store_error)?)?)?;
        match atomics::swap(snapshot, &serde_json::to_vec(&value)?) {
            Ok(()) => return Ok(value),
            Err(CasError::CasFailed(_)) => backoff_factor = (2.0 * backoff_factor).min(8.0),
            Err(CasError::StoreError(error)) => return Err(convert_store_error(error)),
        }
        drop(value);
        // Randomized backoff: if all failed writers retried at once, all but one would fail again.
        let jitter = get_insecure_random_u64() as f64 / u64::MAX as f64;
        std::thread::sleep(
            start_time.elapsed().mul_f64(backoff_factor * jitter).min(MAX_UPDATE_RETRY_BACKOFF.mul_f64(jitter)),
        );
    }
}

/// Adds `delta` to a counter, which starts at zero, and returns the new value.
pub fn increment(key: &str, delta: i64) -> Result<i64> {
    atomics::increment(&open_bucket()?, key, delta).map_err(convert_store_error)
}

fn open_bucket() -> Result<Bucket> {
    store::open("").map_err(convert_store_error)
}

fn deserialize_stored_value<T: DeserializeOwned>(key: &str, stored: Option<Vec<u8>>) -> Result<Option<T>> {
    let value = stored.map(|bytes| serde_json::from_slice(&bytes)).transpose();
    value.map_err(|error| Error::failed(format!("The value stored under {key:?} has another type: {error}")))
}

fn convert_store_error(error: store::Error) -> Error {
    match error {
        store::Error::Other(message) => Error::Failed(message),
        store::Error::NoSuchStore | store::Error::AccessDenied => Error::failed("The plugin's store is not available."),
    }
}
