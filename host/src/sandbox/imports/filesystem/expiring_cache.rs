//! A small cache whose entries are dropped when they expire, so that an idle process holds none of their descriptors.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MAX_CACHE_ENTRY_COUNT: usize = 8;

pub struct ExpiringCache<Key, Value> {
    time_to_live: Duration,
    /// Oldest first, each with its creation time.
    entries: Mutex<Vec<(Instant, Key, Value)>>,
}

impl<Key: Send, Value: Clone + Send> ExpiringCache<Key, Value> {
    pub const fn new(time_to_live: Duration) -> Self {
        Self { time_to_live, entries: Mutex::new(Vec::new()) }
    }

    pub fn find(&self, is_match: impl Fn(&Key) -> bool) -> Option<Value> {
        self.remove_expired_entries();
        self.entries.lock().iter().find(|(_, key, _)| is_match(key)).map(|(.., value)| value.clone())
    }

    /// Does nothing if the cache is full, or outside a Tokio runtime.
    pub fn insert(&'static self, key: Key, value: Value) {
        let mut entries = self.entries.lock();
        let Some(runtime) =
            tokio::runtime::Handle::try_current().ok().filter(|_| entries.len() < MAX_CACHE_ENTRY_COUNT)
        else {
            return;
        };
        entries.push((Instant::now(), key, value));
        runtime.spawn(async {
            tokio::time::sleep(self.time_to_live).await;
            self.remove_expired_entries();
        });
    }

    fn remove_expired_entries(&self) {
        self.entries.lock().retain(|(created_at, ..)| created_at.elapsed() < self.time_to_live);
    }
}
