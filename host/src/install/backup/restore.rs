//! Makes a home match a backup archive, and keeps everything that it replaces.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::format::{
    BACKUP_PLUGINS_PATH, BACKUP_SECRETS_PATH, BACKUP_SETTINGS_PATH, BACKUP_STATE_PATH, REPLACED_BY_RESTORE_DIRECTORY,
    RESTORE_STAGING_DIRECTORY, extract_archive, is_local_state_entry,
};
use crate::config::{Config, read_optional_file};
use crate::home::{Home, create_private_directory, lock_file, write_atomically};
use crate::install::filesystem::{delete_file, find_unused_path, list_plugin_files, lock_installations, move_path};

/// How often a plugin's state is moved aside again if a running server recreates its directory.
const MAX_STATE_DIRECTORY_SWAP_ATTEMPTS: usize = 10;

pub struct RestoreSummary {
    pub plugin_count: usize,
    pub includes_secrets: bool,
    /// Holds the replaced files in the layout of a home. `None` if the home was empty.
    pub replaced_directory: Option<PathBuf>,
}

struct BackupRestorer<'a> {
    home: &'a Home,
    /// The extracted archive.
    staging_directory: PathBuf,
    replaced_directory: PathBuf,
}

/// Replaces the settings, plugins and state of `home`, and the secrets that the archive has.
///
/// The whole archive is extracted and validated before anything changes.
pub fn restore_backup(home: &Home, archive_path: &Path) -> Result<RestoreSummary> {
    let _lock = lock_installations(home)?;
    let timestamp = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "");
    let restoration = BackupRestorer {
        home,
        staging_directory: home.state_directory().join(RESTORE_STAGING_DIRECTORY),
        replaced_directory: find_unused_path(
            home.state_directory().join(REPLACED_BY_RESTORE_DIRECTORY).join(timestamp),
        ),
    };
    // A restore that was killed may have left it.
    fs::remove_dir_all(&restoration.staging_directory).ok();
    let result = restoration.restore_archive(archive_path);
    fs::remove_dir_all(&restoration.staging_directory).ok();
    result
}

impl BackupRestorer<'_> {
    fn restore_archive(&self, archive_path: &Path) -> Result<RestoreSummary> {
        let stage = || {
            let manifest = extract_archive(archive_path, &self.staging_directory)?;
            let settings = read_optional_file(&self.staging_directory.join(BACKUP_SETTINGS_PATH))?;
            Config::parse(&settings, BACKUP_SETTINGS_PATH.as_ref()).context("its settings are invalid")?;
            anyhow::Ok(manifest)
        };
        let manifest =
            stage().with_context(|| format!("cannot restore {}, so nothing was changed", archive_path.display()))?;
        let plugin_count = self.replace_home().with_context(|| {
            let previous = self.replaced_directory.display();
            format!("the restore is incomplete; run it again. The files that it replaced are in {previous}")
        })?;
        let replaced_directory = Some(self.replaced_directory.clone()).filter(|directory| directory.exists());
        Ok(RestoreSummary { plugin_count, includes_secrets: manifest.includes_secrets, replaced_directory })
    }

    /// Returns the number of plugins. The old plugin files go first and the new ones come last, so that no file is
    /// installed together with the grants or state of another plugin of its name.
    fn replace_home(&self) -> Result<usize> {
        let _settings_lock = lock_file(&self.home.root().join(".lock")).context("cannot lock the settings")?;
        let (staged_plugins, replaced_plugins) =
            (self.staging_directory.join(BACKUP_PLUGINS_PATH), self.replaced_directory.join(BACKUP_PLUGINS_PATH));
        let mut deleted_plugins = Vec::new();
        for (_, path) in list_plugin_files(self.home).filter(|(_, path)| path.is_file()) {
            let file_name = path.file_name().expect("it is a directory entry").to_owned();
            copy_file(&path, &replaced_plugins.join(&file_name))?;
            // An unchanged plugin keeps running.
            if !has_same_contents(&path, &staged_plugins.join(&file_name)) {
                deleted_plugins.push((replaced_plugins.join(file_name), path));
            }
        }
        let result = deleted_plugins.iter().try_for_each(|(_, path)| delete_file(path));
        if let Err(error) = result.and_then(|()| self.replace_settings()) {
            let mut missing_plugins = deleted_plugins.iter().filter(|(_, path)| !path.exists());
            missing_plugins.try_for_each(|(copy, path)| copy_file(copy, path))?;
            return Err(error);
        }
        self.replace_secrets(Path::new(BACKUP_SECRETS_PATH))?;
        self.replace_state()?;
        let file_names = list_file_names(&staged_plugins)?;
        for file_name in &file_names {
            let (source, destination) = (staged_plugins.join(file_name), self.home.plugin_directory().join(file_name));
            if !has_same_contents(&source, &destination) {
                copy_file(&source, &destination)?;
            }
        }
        Ok(file_names.len())
    }

    fn replace_settings(&self) -> Result<()> {
        let (staged, current) = (self.staging_directory.join(BACKUP_SETTINGS_PATH), self.home.settings_path());
        if current.exists() {
            copy_file(&current, &self.replaced_directory.join(BACKUP_SETTINGS_PATH))?;
        }
        if staged.exists() {
            copy_file(&staged, &current)
        } else if current.exists() {
            // A running server would take a missing or empty file for an unfinished save.
            write_atomically(&current, b"# The restored backup had no settings.\n")
        } else {
            Ok(())
        }
    }

    /// Writes the archive's secrets under `relative_path`. Secrets that it lacks are kept.
    fn replace_secrets(&self, relative_path: &Path) -> Result<()> {
        let (staged, current) = (self.staging_directory.join(relative_path), self.home.root().join(relative_path));
        if !staged.is_file() {
            return list_file_names(&staged)?
                .iter()
                .try_for_each(|name| self.replace_secrets(&relative_path.join(name)));
        }
        if has_same_contents(&staged, &current) {
            return Ok(());
        }
        if current.exists() {
            copy_file(&current, &self.replaced_directory.join(relative_path))?;
        }
        // A symlink is replaced, so that its target outside the home does not change.
        if current.is_symlink() {
            delete_file(&current)?;
        }
        copy_file(&staged, &current)
    }

    /// Moves whole directories, so a running server's last write is in the replaced copy and its next one reopens.
    fn replace_state(&self) -> Result<()> {
        let staged_state = self.staging_directory.join(BACKUP_STATE_PATH);
        let mut names = list_file_names(&self.home.state_directory())?;
        names.extend(list_file_names(&staged_state)?);
        for name in names.iter().filter(|name| !is_local_state_entry(&name.to_string_lossy())) {
            let current = self.home.state_directory().join(name);
            for attempt in 1.. {
                move_path(&current, &find_unused_path(self.replaced_directory.join(BACKUP_STATE_PATH).join(name)))?;
                match move_path(&staged_state.join(name), &current) {
                    Ok(_) => break,
                    Err(error) if attempt == MAX_STATE_DIRECTORY_SWAP_ATTEMPTS || !current.exists() => {
                        return Err(error);
                    }
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }
}

/// Returns an empty set if `directory` does not exist.
fn list_file_names(directory: &Path) -> Result<BTreeSet<OsString>> {
    match directory.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeSet::new()),
        result => result.and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect()),
    }
    .with_context(|| format!("cannot list {}", directory.display()))
}

fn has_same_contents(first: &Path, second: &Path) -> bool {
    matches!((fs::read(first), fs::read(second)), (Ok(first), Ok(second)) if first == second)
}

/// Copies and does not rename, since the paths may be on different file systems.
fn copy_file(source: &Path, destination: &Path) -> Result<()> {
    create_private_directory(destination.parent().expect("the path is inside a directory"))?;
    write_atomically(destination, &fs::read(source).with_context(|| format!("cannot read {}", source.display()))?)
}
