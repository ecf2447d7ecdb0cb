//! One line of the audit log, and the bounds on its size.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::SystemTime;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::model::Digest;
use crate::text::truncate;

pub(super) const AUDIT_LOG_FORMAT_VERSION: u32 = 1;

const MAX_AUDIT_LIST_BYTES: usize = 16 << 10;
const MAX_AUDIT_ITEM_CHARACTERS: usize = 1024;

/// Identifies a call in the log and in the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallIdentity {
    pub id: String,
    pub client: String,
    /// Absent for the owner of the home.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    pub plugin: String,
    /// Absent for an undo.
    pub digest: Option<Digest>,
    pub tool: String,
    /// For an undo, the ID of the call that it reverts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
}

/// Returns 12 random hexadecimal digits.
pub(super) fn generate_call_id() -> String {
    // Each `RandomState` has new keys, and costs no system call.
    format!("{:012x}", RandomState::new().hash_one(std::process::id()) >> 16)
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditLogEntry {
    /// Must stay the first field: the reader finds the start of an entry by it.
    version: u32,
    /// When the call ended, in RFC 3339 and UTC.
    pub time: String,
    #[serde(flatten)]
    pub call: CallIdentity,
    pub outcome: String,
    pub files_read: Vec<String>,
    pub files_changed: Vec<String>,
    /// The changed files whose previous contents did not fit in the journal.
    pub files_too_large: Vec<String>,
    #[serde(default)]
    pub files_denied: Vec<String>,
    pub hosts: Vec<String>,
    pub permissions: Vec<String>,
    pub denials: Vec<String>,
    /// For each list that reached its size limit, the number of items left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub omitted: BTreeMap<String, u64>,
}

impl AuditLogEntry {
    pub(super) fn new(call: CallIdentity, time: SystemTime, outcome: &str, activity: CallActivity) -> Self {
        let mut omitted = BTreeMap::new();
        let mut take_items = |name: &str, list: BoundedList| {
            if list.omitted_count > 0 {
                omitted.insert(name.to_owned(), list.omitted_count);
            }
            list.items.into_iter().collect()
        };
        Self {
            version: AUDIT_LOG_FORMAT_VERSION,
            time: humantime::format_rfc3339_millis(time).to_string(),
            call,
            outcome: outcome.to_owned(),
            files_read: take_items("files_read", activity.files_read),
            files_changed: take_items("files_changed", activity.files_changed),
            files_too_large: take_items("files_too_large", activity.files_too_large),
            files_denied: take_items("files_denied", activity.files_denied),
            hosts: take_items("hosts", activity.hosts),
            permissions: take_items("permissions", activity.permissions),
            denials: take_items("denials", activity.denials),
            omitted,
        }
    }

    pub fn parse_time(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339(&self.time).ok()
    }

    pub(super) fn has_supported_version(&self) -> bool {
        self.version == AUDIT_LOG_FORMAT_VERSION
    }
}

/// The lists of an `AuditLogEntry` while the call runs.
#[derive(Default)]
pub(super) struct CallActivity {
    pub files_read: BoundedList,
    pub files_changed: BoundedList,
    pub files_too_large: BoundedList,
    pub files_denied: BoundedList,
    pub hosts: BoundedList,
    pub permissions: BoundedList,
    pub denials: BoundedList,
}

impl CallActivity {
    pub fn is_empty(&self) -> bool {
        [&self.files_read, &self.files_changed, &self.files_denied, &self.hosts, &self.permissions, &self.denials]
            .iter()
            .all(|list| list.items.is_empty())
    }
}

/// Keeps distinct items up to `MAX_AUDIT_LIST_BYTES`, and only counts later ones.
#[derive(Default)]
pub(super) struct BoundedList {
    pub items: IndexSet<String>,
    byte_count: usize,
    omitted_count: u64,
}

impl BoundedList {
    pub fn insert(&mut self, item: &str) {
        let item = if item.len() > MAX_AUDIT_ITEM_CHARACTERS {
            truncate(item, MAX_AUDIT_ITEM_CHARACTERS)
        } else {
            item.into()
        };
        if self.items.contains(&*item) {
            return;
        }
        if self.byte_count >= MAX_AUDIT_LIST_BYTES {
            self.omitted_count += 1;
        } else {
            self.byte_count += item.len() + r#""","#.len();
            self.items.insert(item.into_owned());
        }
    }

    pub fn insert_all(&mut self, other: &Self) {
        other.items.iter().for_each(|item| self.insert(item));
        self.omitted_count += other.omitted_count;
    }

    pub fn insert_path(&mut self, path: &Path) {
        self.insert(&path.to_string_lossy());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_counts_new_items_and_ignores_listed_ones() {
        let mut list = BoundedList::default();
        for index in (0..50_000).chain(0..10) {
            list.insert(&format!("/project/{index}.txt"));
        }
        assert!(list.byte_count < MAX_AUDIT_LIST_BYTES + 100);
        assert_eq!(list.items.len() as u64 + list.omitted_count, 50_000);
    }
}
