//! Lets a compilation reuse the compiled functions of an earlier one.
//!
//! Most of a Python or JS plugin is its interpreter, which is the same from build to build. Cranelift
//! looks a function up by the hash of its body and of the compiler's settings.

use std::borrow::Cow;
use std::collections::HashMap;

use bytes::{Buf, BufMut, Bytes};
use parking_lot::Mutex;

#[derive(Debug, Default)]
pub struct IncrementalCompileCache {
    previous: HashMap<Bytes, Bytes>,
    used: Mutex<HashMap<Bytes, Bytes>>,
}

impl IncrementalCompileCache {
    /// Parses the output of [`Self::to_bytes`].
    pub fn from_bytes(mut bytes: Bytes) -> Self {
        let mut read_field = || {
            let length = bytes.try_get_u32_le().ok()? as usize;
            (length <= bytes.len()).then(|| bytes.split_to(length))
        };
        Self { previous: std::iter::from_fn(|| Some((read_field()?, read_field()?))).collect(), used: Mutex::default() }
    }

    /// Serializes only the functions that this compilation used, so that the cache does not grow.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for field in self.used.lock().iter().flat_map(|(key, code)| [key, code]) {
            bytes.put_u32_le(field.len() as u32);
            bytes.put_slice(field);
        }
        bytes
    }
}

impl wasmtime::CacheStore for IncrementalCompileCache {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        let (key, code) = self.previous.get_key_value(key)?;
        self.used.lock().insert(key.clone(), code.clone());
        Some(Cow::Borrowed(code))
    }

    fn insert(&self, key: &[u8], code: Vec<u8>) -> bool {
        self.used.lock().insert(Bytes::copy_from_slice(key), code.into());
        true
    }
}
