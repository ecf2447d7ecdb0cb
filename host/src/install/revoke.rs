//! Removes a plugin's grants, and then the secrets that they referred to.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::filesystem::{delete_file, list_plugin_names};
use crate::config::edit::edit_settings;
use crate::config::{Config, PluginSettings};
use crate::home::Home;

/// Removes all grants of the plugin `name` and deletes its secrets. Returns whether it had any grants.
///
/// The settings are written first, so a failure to write them deletes nothing, and a rerun deletes what remains.
pub fn revoke_grants(home: &Home, name: &str) -> Result<bool> {
    let (had_settings, had_grants) =
        edit_settings(home, |settings| (settings.before.plugins.contains_key(name), settings.revoke(name)))?;
    // Otherwise `name` may be a typo, and `secrets/NAME` a directory of the user's.
    if had_settings || list_plugin_names(home).contains(name) {
        delete_unused_secrets(home, name)?;
    }
    Ok(had_grants)
}

/// Deletes the files in `secrets/NAME/` that no setting refers to, and the directory if it is then empty.
pub fn delete_unused_secrets(home: &Home, name: &str) -> Result<()> {
    let directory = home.secrets_directory().join(name);
    if !directory.is_dir() {
        return Ok(());
    }
    // `toolpen grant` writes a secret and its reference under the same lock.
    edit_settings(home, |settings| {
        let referenced_files = list_referenced_files(home, &settings.before);
        for entry in directory.read_dir().with_context(|| format!("cannot list {}", directory.display()))? {
            let entry = entry?;
            if !entry.file_type()?.is_dir() && !referenced_files.contains(&entry.path()) {
                delete_file(&entry.path())?;
            }
        }
        fs::remove_dir(&directory).ok();
        Ok(())
    })?
}

/// Returns the path in each `${file:…}` of `config`.
fn list_referenced_files(home: &Home, config: &Config) -> Vec<PathBuf> {
    let permission_sets: Vec<_> = config.plugins.values().map(PluginSettings::list_permissions).collect();
    let plugin_values = permission_sets.iter().flat_map(|set| set.entries().filter_map(|(_, value)| value));
    let server_values = [&config.store, &config.http.token, &config.http.sealing_key].into_iter().flatten();
    plugin_values.chain(server_values).flat_map(|value| value.list_files(home)).collect()
}
