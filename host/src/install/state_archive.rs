//! The state of removed plugins, under `state/.removed/`.

use std::path::PathBuf;

use anyhow::Result;

use super::filesystem::{find_unused_path, move_path};
use super::source::Source;
use crate::home::Home;

/// Moves the state of the plugin `name` to the archive of `source`. Returns its new path, or `None` if it has no state.
pub fn archive_plugin_state(home: &Home, name: &str, source: Option<&Source>) -> Result<Option<PathBuf>> {
    let destination = find_unused_path(state_archive_path(home, name, source));
    Ok(move_path(&home.state_directory().join(name), &destination)?.then_some(destination))
}

/// Moves the archived state of `source` back, unless the plugin `name` has state. Returns whether it did.
pub fn unarchive_plugin_state(home: &Home, name: &str, source: &Source) -> Result<bool> {
    let destination = home.state_directory().join(name);
    Ok(!destination.exists() && move_path(&state_archive_path(home, name, Some(source)), &destination)?)
}

/// Returns the archive directory for the state of `source`. State without a source is never unarchived.
fn state_archive_path(home: &Home, name: &str, source: Option<&Source>) -> PathBuf {
    let source_id = source.map_or("dropped".into(), Source::compute_id);
    home.state_directory().join(".removed").join(format!("{name}-{source_id}"))
}
