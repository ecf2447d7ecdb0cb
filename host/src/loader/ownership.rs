//! The record under `state/.owners/` of which plugin owns each listed name and URI, and when each file first appeared.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::{ItemNameOwners, RouteFirstSeenTimes};
use crate::home::{Home, write_atomically};
use crate::model::Digest;

/// A change to the stored fields needs the next number and a migration.
const OWNERSHIP_FORMAT_VERSION: u32 = 1;

/// By file name.
pub type FirstSeenTimesByPluginFile = BTreeMap<String, RouteFirstSeenTimes>;

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct StoredNameOwnership {
    format: u32,
    first_seen: FirstSeenTimesByPluginFile,
    owners: Arc<ItemNameOwners>,
}

pub struct NameOwnershipRecord {
    pub first_seen: FirstSeenTimesByPluginFile,
    pub owners: Arc<ItemNameOwners>,
    path: PathBuf,
    stored: StoredNameOwnership,
}

impl NameOwnershipRecord {
    /// Without a readable record, the change times of the files decide until the next save.
    pub fn load(home: &Home) -> Self {
        // Each `--plugins` directory has its own record. That of the home's directory does not depend on its path.
        let name = match home.plugin_directory() {
            directory if directory == home.root().join("plugins") => "plugins".into(),
            directory => Digest::from_bytes(directory.as_os_str().as_encoded_bytes()).to_string(),
        };
        let path = home.state_directory().join(".owners").join(name + ".json");
        let stored = std::fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let stored = stored.unwrap_or(StoredNameOwnership { format: OWNERSHIP_FORMAT_VERSION, ..Default::default() });
        Self { first_seen: stored.first_seen.clone(), owners: stored.owners.clone(), path, stored }
    }

    /// A record from a newer toolpen is not overwritten.
    pub fn save_if_changed(&mut self) {
        let is_unchanged = (&self.first_seen, &self.owners) == (&self.stored.first_seen, &self.stored.owners);
        if is_unchanged || self.stored.format > OWNERSHIP_FORMAT_VERSION {
            return;
        }
        let record = StoredNameOwnership {
            format: OWNERSHIP_FORMAT_VERSION,
            first_seen: self.first_seen.clone(),
            owners: self.owners.clone(),
        };
        match serde_json::to_vec(&record).map_err(Into::into).and_then(|json| write_atomically(&self.path, &json)) {
            Ok(()) => self.stored = record,
            Err(error) => crate::log::warn(&format!("The owners of tool names may change at a restart: {error:#}")),
        }
    }
}
