//! File operations that installing, uninstalling and restoring share.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::home::{Home, create_private_directory, lock_file};
use crate::loader::is_plugin_file;
use crate::model::normalize_plugin_name;

/// Returns the names of the plugins in the plugin directory, without compiling them.
pub fn list_plugin_names(home: &Home) -> BTreeSet<String> {
    list_plugin_files(home).map(|(name, _)| name).collect()
}

/// Returns the name and path of each plugin in the plugin directory.
pub fn list_plugin_files(home: &Home) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let paths = home.plugin_directory().read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let paths = paths.filter(|path| is_plugin_file(path));
    paths.filter_map(|path| Some((normalize_plugin_name(&path.file_stem()?.to_string_lossy()).ok()?, path)))
}

/// Serialises the commands that change several files of a plugin. Acquire it before the lock of the settings.
pub fn lock_installations(home: &Home) -> Result<File> {
    home.create()?;
    let path = home.state_directory().join(".lock");
    let lock = create_private_directory(&home.state_directory()).and_then(|()| lock_file(&path));
    lock.with_context(|| format!("cannot lock {}", path.display()))
}

/// Succeeds if `path` does not exist.
pub fn delete_file(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot delete {}", path.display())),
    }
}

/// Deletes the entries of `directory` that were modified more than `lifetime` ago, as far as it can.
pub fn delete_old_entries(directory: &Path, lifetime: Duration) {
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        let Ok(metadata) = entry.metadata() else { continue };
        if metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > lifetime)) {
            if metadata.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) }.ok();
        }
    }
}

/// Renames `source` and creates the parents of `destination`. Returns false if `source` does not exist.
pub fn move_path(source: &Path, destination: &Path) -> Result<bool> {
    if !source.exists() && !source.is_symlink() {
        return Ok(false);
    }
    let parent = destination.parent().expect("the destination is inside the home");
    let result = create_private_directory(parent).and_then(|()| fs::rename(source, destination));
    result.map(|()| true).with_context(|| format!("cannot move {} to {}", source.display(), destination.display()))
}

/// Returns the first of `path`, `path.2`, `path.3`, … that does not exist.
pub fn find_unused_path(path: PathBuf) -> PathBuf {
    let numbered = (2..).map(|number: u32| path.with_added_extension(number.to_string()));
    [path.clone()].into_iter().chain(numbered).find(|path| !path.exists()).expect("the sequence is infinite")
}
