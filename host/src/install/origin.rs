//! The record of an added plugin's source, at `state/.origins/NAME.json`.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::filesystem::delete_file;
use super::record::{read_install_record, write_install_record};
use super::signature::PublicKey;
use super::source::Source;
use crate::home::Home;
use crate::model::Digest;

#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub source: Source,
    pub sha256: Digest,
    /// The user gave `--sha256`, so `update` skips the plugin.
    #[serde(rename = "pinned")]
    pub is_pinned: bool,
    pub key: Option<PublicKey>,
    /// The value of `--bin`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bin: Option<String>,
    /// The source ID under which a shared store has the state that `--replace` took over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited_source_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct PluginOriginRecord {
    pub origin: Origin,
    /// Present while the plugin file is being replaced, so that both files have an origin if the process is killed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<PendingPluginUpdate>,
}

#[derive(Serialize, Deserialize)]
pub struct PendingPluginUpdate {
    pub origin: Origin,
    /// Whether the update changes `sha256` in the settings from the old digest to the new one.
    pub transfers_approval: bool,
}

impl Origin {
    /// `digest` is that of the plugin file, if there is one. A file that was replaced by hand has no origin.
    pub fn read(home: &Home, name: &str, digest: Option<Digest>) -> Result<Option<Self>> {
        let Some(PluginOriginRecord { origin, pending }) = PluginOriginRecord::read(home, name)? else {
            return Ok(None);
        };
        let mut candidates = [origin].into_iter().chain(pending.map(|update| update.origin));
        Ok(candidates.find(|origin| digest.is_none_or(|digest| digest == origin.sha256)))
    }

    pub(super) fn write(&self, home: &Home, name: &str) -> Result<()> {
        PluginOriginRecord { origin: self.clone(), pending: None }.write(home, name)
    }
}

impl PluginOriginRecord {
    pub fn read(home: &Home, name: &str) -> Result<Option<Self>> {
        read_install_record(
            &get_origin_record_path(home, name),
            "delete it, and the plugin will have no source to update from",
        )
    }

    pub fn write(&self, home: &Home, name: &str) -> Result<()> {
        write_install_record(&get_origin_record_path(home, name), self)
    }

    pub fn delete(home: &Home, name: &str) -> Result<()> {
        delete_file(&get_origin_record_path(home, name))
    }
}

/// A plugin name has no dot, so `.origins` is no plugin's state directory.
fn get_origin_record_path(home: &Home, name: &str) -> PathBuf {
    home.state_directory().join(".origins").join(format!("{name}.json"))
}
