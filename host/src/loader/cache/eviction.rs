//! Deletes the cache entries that no process has used for long.

use std::collections::HashSet;
use std::fs::{self, DirEntry, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::CodeCache;
use super::package::PACKAGE_DIRECTORY_EXTENSION;
use crate::config::MIB;
use crate::model::Digest;

const MIN_UNUSED_CACHE_ENTRY_AGE: Duration = Duration::from_hours(2);
const MAX_UNUSED_CACHE_ENTRY_AGE: Duration = Duration::from_hours(30 * 24);
/// Past this the oldest unused entries are evicted early. Each build of a Python plugin leaves some 40 MiB.
const MAX_UNUSED_CACHE_BYTES: u64 = 2048 * MIB;

impl CodeCache {
    /// Refreshes the times of the entries `in_use`, and deletes those that no process has refreshed for long.
    pub fn evict_unused_entries(&self, in_use: impl Iterator<Item = Digest>) {
        let now = SystemTime::now();
        self.refresh_entry_times(in_use, now);
        let versions = self.directory.parent().into_iter().flat_map(list_directory);
        let get_age =
            |entry: DirEntry| Some((now.duration_since(entry.metadata().ok()?.modified().ok()?).ok()?, entry));
        let entries = versions.flat_map(|version| list_directory(&version.path())).filter_map(get_age);
        let mut unused: Vec<_> = entries.filter(|(age, _)| *age > MIN_UNUSED_CACHE_ENTRY_AGE).collect();
        unused.sort_by_key(|(age, _)| *age);
        let mut total_size = 0;
        for (age, entry) in unused {
            total_size += compute_total_size(&entry);
            if age > MAX_UNUSED_CACHE_ENTRY_AGE || total_size > MAX_UNUSED_CACHE_BYTES {
                remove_entry(&entry.path());
            }
        }
    }

    fn refresh_entry_times(&self, in_use: impl Iterator<Item = Digest>, now: SystemTime) {
        let mut prefixes = HashSet::new();
        for digest in in_use {
            prefixes.insert(digest.to_string());
            if self.get_entry_path(digest, PACKAGE_DIRECTORY_EXTENSION).exists() {
                prefixes.extend(self.find_package_layout(digest).map(|layout| layout.snapshot_digest.to_string()));
            }
        }
        for path in list_directory(&self.directory).map(|entry| entry.path()) {
            if !path.file_prefix().and_then(|prefix| prefix.to_str()).is_some_and(|it| prefixes.contains(it)) {
                continue;
            }
            // Creating a file sets the time of its directory.
            if path.is_dir() {
                tempfile::NamedTempFile::new_in(path).ok();
            } else {
                File::options().append(true).open(path).and_then(|file| file.set_modified(now)).ok();
            }
        }
    }
}

fn list_directory(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    directory.read_dir().into_iter().flatten().flatten()
}

fn compute_total_size(entry: &DirEntry) -> u64 {
    match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => list_directory(&entry.path()).map(|it| compute_total_size(&it)).sum(),
        metadata => metadata.map_or(0, |metadata| metadata.len()),
    }
}

/// Renames a directory first, so that an interrupted removal leaves no package with only some of its files.
fn remove_entry(path: &Path) {
    let renamed = path.with_extension("evicted");
    match path.is_dir() {
        true => fs::rename(path, &renamed).and_then(|()| fs::remove_dir_all(renamed)),
        false => fs::remove_file(path),
    }
    .ok();
}
