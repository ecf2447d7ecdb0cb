//! Writes a build to the plugin directory, and transfers the user's approval from the project's previous build.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::PluginProject;
use crate::config::edit::edit_settings;
use crate::home::{Home, write_atomically};
use crate::install::{PluginInstallation, lock_installations};
use crate::model::Digest;
use crate::permissions::PermissionSet;

/// The effect of a build on `sha256` in the plugin's settings.
pub enum ApprovalChange {
    /// It is unset, or already this build's digest.
    Unchanged,
    Renewed,
    /// It is the digest of a file that this project did not build, so this build has no grants.
    DigestMismatch,
}

/// Fails if `toolpen add` installed a plugin named `name`, whose file and state a build would take over.
pub fn ensure_name_not_used_by_added_plugin(home: &Home, name: &str) -> Result<()> {
    if let Some(origin) = PluginInstallation::find(home, name)?.origin {
        bail!(
            "there is already a plugin {name}, from {}; run `toolpen remove {name}` first, or rename the project's \
             directory",
            origin.source
        );
    }
    Ok(())
}

/// Returns the plugin's path. An approval is renewed only if it is for the last build from the project's directory, so
/// a dropped-in plugin, or another project of the same name, never passes on its grants.
pub fn install_built_plugin(
    home: &Home,
    project: &PluginProject,
    component: &[u8],
) -> Result<(PathBuf, ApprovalChange)> {
    let _lock = lock_installations(home)?;
    ensure_name_not_used_by_added_plugin(home, &project.name)?;
    let plugin_path = home.plugin_directory().join(format!("{}.wasm", project.name));
    let record_path = home.state_directory().join(".builds").join(&project.name);
    let format_record = |digest: Digest| format!("{digest} {:?}\n", project.directory);
    let digest = Digest::from_bytes(component);

    let change = edit_settings(home, |settings| -> Result<_> {
        let record = fs::read_to_string(&record_path).unwrap_or_default();
        let change = match settings.before.plugin(&project.name).sha256.filter(|approved| *approved != digest) {
            None => ApprovalChange::Unchanged,
            Some(approved) if record.split_inclusive('\n').any(|line| line == format_record(approved)) => {
                // Both builds are recorded until the settings are written, so a rerun renews the approval too.
                write_atomically(&record_path, (format_record(approved) + &format_record(digest)).as_bytes())?;
                ApprovalChange::Renewed
            }
            Some(_) => ApprovalChange::DigestMismatch,
        };
        write_atomically(&plugin_path, component)?;
        if let ApprovalChange::Renewed = change {
            settings.grant(&project.name, digest, &PermissionSet::default());
        }
        Ok(change)
    })??;
    write_atomically(&record_path, format_record(digest).as_bytes())?;
    Ok((plugin_path, change))
}
