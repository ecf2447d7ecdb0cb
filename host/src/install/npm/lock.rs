//! The versions that a resolution prefers, from npm's lock files and from the build that is installed.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::install::packaging::read_json_file;
use crate::package::LockedDependency;

pub const SHRINKWRAP_FILE_NAME: &str = "npm-shrinkwrap.json";

/// npm reads the first of these that a project has.
pub const PROJECT_LOCK_FILE_NAMES: [&str; 2] = [SHRINKWRAP_FILE_NAME, "package-lock.json"];

/// Returns the entries of the first of `file_names` that exists in `directory`.
pub fn read_lock_file(directory: &Path, file_names: &[&str]) -> Result<Vec<LockedDependency>> {
    let mut entries = Vec::new();
    if let Some(path) = file_names.iter().map(|name| directory.join(name)).find(|path| path.is_file()) {
        let lock = read_json_file(&path)?;
        collect_lock_entries(lock.get("packages").unwrap_or(&lock["dependencies"]), &mut entries);
    }
    Ok(entries)
}

/// `packages` is keyed by path since lock file version 2. In version 1 it is keyed by name, and nested.
fn collect_lock_entries(packages: &Value, entries: &mut Vec<LockedDependency>) {
    for (key, package) in packages.as_object().into_iter().flatten().filter(|(key, _)| !key.is_empty()) {
        let Some(version) = package["version"].as_str() else { continue };
        let name = package["name"].as_str().or(key.rsplit("node_modules/").next()).unwrap_or(key);
        let integrity = package["integrity"].as_str().unwrap_or_default().into();
        entries.push(LockedDependency { name: name.into(), version: version.into(), integrity });
        collect_lock_entries(&package["dependencies"], entries);
    }
}
