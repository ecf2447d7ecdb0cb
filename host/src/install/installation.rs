//! Changes a plugin's file together with its origin record, grants and state.
//!
//! These are separate files, so each operation orders its steps: a step that can be reverted comes before the settings
//! are written, nothing is deleted until they are, and a rerun after any step completes the operation.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::filesystem::{delete_file, list_plugin_files, lock_installations, move_path};
use super::origin::{Origin, PendingPluginUpdate, PluginOriginRecord};
use super::revoke::delete_unused_secrets;
use super::source::Source;
use super::source_history::{read_plugin_source_identity, record_plugin_source_change};
use super::state_archive::{archive_plugin_state, unarchive_plugin_state};
use crate::config::edit::edit_settings;
use crate::config::{Config, PluginSettings};
use crate::home::{Home, write_atomically};
use crate::model::Digest;
use crate::permissions::PermissionSet;

/// What is installed under one plugin name, which may be nothing.
pub struct PluginInstallation {
    pub name: String,
    pub file: Option<PathBuf>,
    /// Also `None` if `file` cannot be read.
    pub digest: Option<Digest>,
    /// `None` for a plugin that was dropped in or built.
    pub origin: Option<Origin>,
    /// Whether an `uninstall` was interrupted.
    pub is_partly_removed: bool,
}

/// The state directories that an installation moved.
#[derive(Default)]
pub struct MovedStateDirectories {
    /// The new path of the previous plugin's state.
    pub archive_path: Option<PathBuf>,
    /// Whether the plugin got its archived state back.
    pub is_unarchived: bool,
}

impl PluginInstallation {
    pub fn find(home: &Home, name: &str) -> Result<Self> {
        let files = list_plugin_files(home).filter(|(plugin, _)| plugin == name);
        let mut files: BTreeSet<_> = files.map(|(_, path)| path).collect();
        let file = files.pop_first();
        if let (Some(first), Some(second)) = (&file, files.first()) {
            bail!("{} and {} are both the plugin {name}; rename or delete one", first.display(), second.display());
        }
        let removed_file = get_removed_file_path(home, name);
        let is_partly_removed = file.is_none() && removed_file.symlink_metadata().is_ok();
        let digest = file.as_deref().and_then(hash_file);
        let origin = Origin::read(home, name, if is_partly_removed { hash_file(&removed_file) } else { digest })?;
        Ok(Self { name: name.into(), file, digest, origin, is_partly_removed })
    }

    /// Like `find`, but first completes an interrupted removal, and completes or reverts an interrupted update.
    pub fn find_and_recover(home: &Home, name: &str) -> Result<Self> {
        let _lock = lock_installations(home)?;
        let installation = Self::find(home, name)?;
        if installation.is_partly_removed {
            installation.remove_files(home)?;
        } else if !installation.resolve_pending_update(home)? {
            return Ok(installation);
        }
        Self::find(home, name)
    }

    /// Returns the origin of the installed version, if it is from `source`.
    pub fn get_origin_from(&self, source: &Source) -> Option<&Origin> {
        self.origin.as_ref().filter(|origin| origin.source.compute_id() == source.compute_id())
    }

    /// Installs `component`. An approval of the file that it replaces does not apply to it.
    pub fn install(&self, home: &Home, origin: &Origin, component: &[u8]) -> Result<MovedStateDirectories> {
        let _lock = self.lock_and_verify_unchanged(home)?;
        if self.file.is_some() {
            return self.replace_file(home, origin, component, None).map(|()| MovedStateDirectories::default());
        }
        // The loader ignores hidden files, so no server runs the plugin before its grants and state are in order.
        let staged_file = home.plugin_directory().join(format!(".{}.wasm.new", self.name));
        write_atomically(&staged_file, component)?;
        let result = self.assign_name(home, origin).and_then(|moves| {
            move_path(&staged_file, &home.plugin_directory().join(format!("{}.wasm", self.name)))?;
            Ok(moves)
        });
        result.inspect_err(|_| delete_file(&staged_file).unwrap_or_default())
    }

    /// Installs `component` in place of a plugin from another source. It gets that plugin's state, but not its grants.
    pub fn replace_source(&self, home: &Home, origin: &Origin, component: &[u8]) -> Result<()> {
        let _lock = self.lock_and_verify_unchanged(home)?;
        let Some(file) = &self.file else { bail!("there is no plugin {} to replace", self.name) };
        let inherited_source_id = Some(read_plugin_source_identity(home, &self.name)?.source_id);
        let origin = Origin { inherited_source_id, ..origin.clone() };
        edit_settings(home, |settings| settings.revoke(&self.name))?;
        delete_unused_secrets(home, &self.name)?;
        let record = match self.origin.clone() {
            Some(old_origin) => {
                let pending = Some(PendingPluginUpdate { origin: origin.clone(), transfers_approval: false });
                PluginOriginRecord { origin: old_origin, pending }
            }
            None => PluginOriginRecord { origin: origin.clone(), pending: None },
        };
        record.write(home, &self.name)?;
        write_atomically(file, component)?;
        origin.write(home, &self.name)
    }

    /// Replaces the file with `component` and transfers its approval. Fails if the plugin's settings are no longer
    /// the `shown_settings` that the user accepted.
    pub fn update(
        &self,
        home: &Home,
        origin: &Origin,
        component: &[u8],
        shown_settings: &PluginSettings,
    ) -> Result<()> {
        let _lock = self.lock_and_verify_unchanged(home)?;
        self.replace_file(home, origin, component, Some(shown_settings))
    }

    /// Deletes the file, grants and secrets. Returns the path of the archived state, if the plugin had state.
    pub fn uninstall(&self, home: &Home) -> Result<Option<PathBuf>> {
        let _lock = self.lock_and_verify_unchanged(home)?;
        self.remove_files(home)
    }

    /// Acquires the installation lock, and fails if the plugin file has changed since `find`.
    fn lock_and_verify_unchanged(&self, home: &Home) -> Result<File> {
        let lock = lock_installations(home)?;
        let current = Self::find(home, &self.name)?;
        ensure!(
            (&current.file, current.digest) == (&self.file, self.digest),
            "another process has changed plugin {}, so nothing was done; try again",
            self.name
        );
        Ok(lock)
    }

    /// Gives the name to `origin`. What belonged to another source is revoked or archived.
    fn assign_name(&self, home: &Home, origin: &Origin) -> Result<MovedStateDirectories> {
        let mut archive_path = None;
        if self.get_origin_from(&origin.source).is_none() {
            let is_revoked = edit_settings(home, |settings| {
                let approved = settings.before.plugin(&self.name).sha256;
                let is_for_other_plugin = self.origin.is_some() || approved.is_some_and(|it| it != origin.sha256);
                is_for_other_plugin && settings.revoke(&self.name)
            })?;
            if is_revoked || self.origin.is_some() {
                delete_unused_secrets(home, &self.name)?;
            }
            archive_path = archive_plugin_state(home, &self.name, self.origin.as_ref().map(|origin| &origin.source))?;
            record_plugin_source_change(home, &self.name, self.origin.is_some())?;
        }
        origin.write(home, &self.name)?;
        Ok(MovedStateDirectories {
            archive_path,
            is_unarchived: unarchive_plugin_state(home, &self.name, &origin.source)?,
        })
    }

    /// With `shown_settings`, an approval of the old file is transferred to `component`.
    fn replace_file(
        &self,
        home: &Home,
        origin: &Origin,
        component: &[u8],
        shown_settings: Option<&PluginSettings>,
    ) -> Result<()> {
        let (Some(file), Some(old_origin)) = (&self.file, self.get_origin_from(&origin.source)) else {
            bail!("plugin {} is not from {}; remove it first", self.name, origin.source);
        };
        let origin = &Origin { inherited_source_id: old_origin.inherited_source_id.clone(), ..origin.clone() };
        let transfers_approval = shown_settings.is_some_and(|settings| settings.sha256 == Some(old_origin.sha256));
        let pending = Some(PendingPluginUpdate { origin: origin.clone(), transfers_approval });
        PluginOriginRecord { origin: old_origin.clone(), pending }.write(home, &self.name)?;
        let replace = || {
            edit_settings(home, |settings| {
                shown_settings.map_or(Ok(()), |shown| settings.ensure_unchanged(&self.name, shown))?;
                if transfers_approval {
                    settings.grant(&self.name, origin.sha256, &PermissionSet::default());
                }
                anyhow::Ok(())
            })??;
            write_atomically(file, component)
        };
        if let Err(error) = replace() {
            // If this fails too, the record stays pending, and the next `add` or `update` resolves it.
            Self::find(home, &self.name).and_then(|current| current.resolve_pending_update(home)).ok();
            return Err(error);
        }
        origin.write(home, &self.name)
    }

    /// Makes the origin record and the approval match the installed file. Returns whether an update was pending.
    fn resolve_pending_update(&self, home: &Home) -> Result<bool> {
        let pending = PluginOriginRecord::read(home, &self.name)?.and_then(|record| record.pending);
        let (Some(pending), Some(origin)) = (pending, &self.origin) else { return Ok(false) };
        if pending.transfers_approval && origin.sha256 != pending.origin.sha256 {
            edit_settings(home, |settings| {
                if settings.before.plugin(&self.name).sha256 == Some(pending.origin.sha256) {
                    settings.grant(&self.name, origin.sha256, &PermissionSet::default());
                }
            })?;
        }
        origin.write(home, &self.name).map(|()| true)
    }

    fn remove_files(&self, home: &Home) -> Result<Option<PathBuf>> {
        // Invalid settings fail the command before a server sees the plugin disappear.
        Config::load(&home.settings_path())?;
        let removed_file = get_removed_file_path(home, &self.name);
        if let Some(file) = &self.file {
            ensure!(file.is_symlink() || !file.is_dir(), "{} is a directory; delete or rename it", file.display());
            move_path(file, &removed_file)?;
        }
        let revoked = edit_settings(home, |settings| {
            // They can contain a password, which the next plugin of this name must not inherit.
            settings.set_arguments(&self.name, &[]);
            settings.revoke(&self.name)
        });
        if let Err(error) = revoked {
            self.file.iter().try_for_each(|file| move_path(&removed_file, file).map(drop))?;
            return Err(error);
        }
        delete_unused_secrets(home, &self.name)?;
        let archive_path = archive_plugin_state(home, &self.name, self.origin.as_ref().map(|origin| &origin.source))?;
        record_plugin_source_change(home, &self.name, true)?;
        PluginOriginRecord::delete(home, &self.name)?;
        delete_file(&removed_file)?;
        Ok(archive_path)
    }
}

/// Returns the hidden path that the plugin file has from the first step of a removal until the last.
fn get_removed_file_path(home: &Home, name: &str) -> PathBuf {
    home.plugin_directory().join(format!(".{name}.wasm.removed"))
}

/// Returns `None` if `path` is not a readable regular file.
fn hash_file(path: &Path) -> Option<Digest> {
    path.is_file().then(|| File::open(path).and_then(Digest::from_reader).ok()).flatten()
}
