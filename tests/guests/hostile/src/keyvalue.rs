//! `wasi:keyvalue` actions. Tests also use them to signal a running call.

use std::time::Duration;

use serde_json::json;

use crate::toolpen::plugin::types::Failure;
use crate::wasi::keyvalue::atomics::{self, Cas, CasError};
use crate::wasi::keyvalue::batch;
use crate::wasi::keyvalue::store::{self, Bucket};
use crate::{ActionResult, JsonArguments, NamedTestAction, build_done_result, to_failure};

pub const KEY_VALUE_ACTIONS: &[NamedTestAction] = &[
    ("get", get_stored_value),
    ("set", |args| {
        open_bucket(args)?
            .set(args.get_str("key"), &build_padded_value(args))
            .map_err(to_failure)
            .and(build_done_result())
    }),
    ("delete", |args| open_bucket(args)?.delete(args.get_str("key")).map_err(to_failure).and(build_done_result())),
    ("set_many", set_many_store_keys),
    ("keys", list_keys),
    ("increment", |args| {
        Ok(atomics::increment(&open_bucket(args)?, args.get_str("key"), 1).map_err(to_failure)?.to_string())
    }),
    ("append_value", append_to_stored_value),
    ("await_key", wait_for_store_key),
];

fn open_bucket(args: &JsonArguments) -> Result<Bucket, Failure> {
    store::open(args.get_str("bucket")).map_err(to_failure)
}

/// Returns `text` followed by `bytes` bytes of padding.
fn build_padded_value(args: &JsonArguments) -> Vec<u8> {
    [args.get_str("text").into(), vec![b'x'; args.get_u64("bytes") as usize]].concat()
}

fn get_stored_value(args: &JsonArguments) -> ActionResult {
    let value = open_bucket(args)?.get(args.get_str("key")).map_err(to_failure)?;
    Ok(value.map_or("nothing".into(), |bytes| String::from_utf8_lossy(&bytes).into()))
}

fn set_many_store_keys(args: &JsonArguments) -> ActionResult {
    let build_entry = |index| (format!("{}{index}", args.get_str("key")), build_padded_value(args));
    let entries: Vec<_> = (0..args.get_u64("count")).map(build_entry).collect();
    batch::set_many(&open_bucket(args)?, &entries).map_err(to_failure).and(build_done_result())
}

fn list_keys(args: &JsonArguments) -> ActionResult {
    let (bucket, mut keys, mut cursor) = (open_bucket(args)?, Vec::new(), None);
    loop {
        let page = bucket.list_keys(cursor.as_deref()).map_err(to_failure)?;
        keys.extend(page.keys);
        cursor = page.cursor;
        if cursor.is_none() {
            return Ok(json!(keys).to_string());
        }
    }
}

/// Appends to the value of `key` in a compare-and-swap loop.
fn append_to_stored_value(args: &JsonArguments) -> ActionResult {
    let mut cas = Cas::new(&open_bucket(args)?, args.get_str("key")).map_err(to_failure)?;
    loop {
        let new_value = [cas.current().map_err(to_failure)?.unwrap_or_default(), build_padded_value(args)].concat();
        match atomics::swap(cas, &new_value) {
            Ok(()) => return build_done_result(),
            Err(CasError::CasFailed(retry_cas)) => cas = retry_cas,
            Err(error) => return Err(to_failure(error)),
        }
    }
}

fn wait_for_store_key(args: &JsonArguments) -> ActionResult {
    let bucket = open_bucket(args)?;
    while !bucket.exists(args.get_str("key")).map_err(to_failure)? {
        std::thread::sleep(Duration::from_millis(20));
    }
    build_done_result()
}
