//! The record that a plugin name has changed its source, at `state/.sources/NAME.json`.
//!
//! A shared store selects a plugin's keys by it. `add` and `remove` write only this file, so they work while the store
//! is unreachable, and never affect the keys that other replicas use.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::origin::Origin;
use super::record::{read_install_record, write_install_record};
use crate::home::Home;
use crate::state::PluginSourceIdentity;

#[derive(Serialize, Deserialize)]
struct PluginSourceHistory {
    /// The source that had the name before this record existed, if any.
    initial_source_id: Option<String>,
    /// Distinguishes successive plugins that have no origin.
    change_count: u64,
}

pub fn read_plugin_source_identity(home: &Home, name: &str) -> Result<PluginSourceIdentity> {
    let history = read_plugin_source_history(home, name)?;
    let source_id = match Origin::read(home, name, None)? {
        Some(origin) => origin.inherited_source_id.unwrap_or_else(|| origin.source.compute_id()),
        None => format!("dropped-{}", history.as_ref().map_or(0, |history| history.change_count)),
    };
    let is_tracked = history.is_some();
    let initial_source_id = history.and_then(|history| history.initial_source_id).unwrap_or_else(|| source_id.clone());
    Ok(PluginSourceIdentity { source_id, initial_source_id, is_tracked })
}

/// Call it before the origin record changes. `had_plugin` is false if nothing had `name`.
pub fn record_plugin_source_change(home: &Home, name: &str, had_plugin: bool) -> Result<()> {
    let history = match read_plugin_source_history(home, name)? {
        Some(history) => PluginSourceHistory { change_count: history.change_count + 1, ..history },
        None => {
            let source_id = read_plugin_source_identity(home, name)?.source_id;
            PluginSourceHistory { initial_source_id: had_plugin.then_some(source_id), change_count: 1 }
        }
    };
    write_install_record(&get_source_history_path(home, name), history)
}

fn read_plugin_source_history(home: &Home, name: &str) -> Result<Option<PluginSourceHistory>> {
    read_install_record(&get_source_history_path(home, name), "delete it, then remove the plugin and add it again")
}

fn get_source_history_path(home: &Home, name: &str) -> PathBuf {
    home.state_directory().join(".sources").join(format!("{name}.json"))
}
