//! File operations for builds. Each error names the path.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};

use crate::home;

pub fn lock_file(path: &Path) -> Result<File> {
    home::lock_file(path).with_context(|| format!("cannot lock {}", path.display()))
}

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Returns the text of `path` without its byte-order mark, or `None` if the file does not exist.
pub fn read_optional_text(path: &Path) -> Result<Option<String>> {
    let contents = path.exists().then(|| read_file(path)).transpose()?;
    Ok(contents.map(|bytes| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()))
}

/// Skips the write if the file already has `contents`, because compilers rebuild on a new modification time.
pub fn write_if_changed(path: &Path, contents: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|existing| existing == contents) {
        return Ok(());
    }
    let parent = path.parent().expect("the path names a file");
    let result = fs::create_dir_all(parent).and_then(|()| fs::write(path, contents));
    result.with_context(|| format!("cannot write {}", path.display()))
}

/// Deletes `directory` if it exists, and creates it empty.
pub fn recreate_directory(directory: &Path) -> Result<()> {
    let removal = if directory.exists() { fs::remove_dir_all(directory) } else { Ok(()) };
    let result = removal.and_then(|()| fs::create_dir_all(directory));
    result.with_context(|| format!("cannot recreate the directory {}", directory.display()))
}
