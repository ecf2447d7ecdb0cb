//! The files in the plugin directory and their digests. A file is hashed again only if it may have changed.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::cache::{self, CodeCache};
use super::ownership::FirstSeenTimesByPluginFile;
use super::stamp::FileChangeStamp;
use crate::catalog::{FailedPluginFile, RouteFirstSeenTimes};
use crate::config::ServerLimits;
use crate::model::{Digest, normalize_plugin_name};

pub struct PluginFile {
    pub name: String,
    pub path: PathBuf,
    /// The error says why the file cannot be read.
    pub digest: Result<Digest, String>,
    pub size: u64,
    pub first_seen: RouteFirstSeenTimes,
    /// Whether it has been written since the last scan.
    pub is_modified: bool,
}

impl PluginFile {
    pub fn read(name: String, path: PathBuf, limits: &ServerLimits) -> Result<Self> {
        let size = read_plugin_file_stamp(&path, limits)?.size;
        let first_seen = read_first_seen_times(&path, SystemTime::now());
        Ok(Self { digest: Ok(hash_file(&path)?), name, path, size, first_seen, is_modified: true })
    }
}

pub fn is_plugin_file(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !is_hidden && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wasm"))
}

fn read_plugin_file_stamp(path: &Path, limits: &ServerLimits) -> Result<FileChangeStamp> {
    let metadata = path.metadata().context("it cannot be read")?;
    ensure!(metadata.is_file(), "it is not a regular file");
    let limit = limits.plugin_size;
    ensure!(metadata.len() <= limit.0, "it is over {limit}; raise `plugin-size` under [limits] in toolpen.toml");
    Ok(FileChangeStamp::from_metadata(&metadata))
}

fn hash_file(path: &Path) -> Result<Digest> {
    File::open(path).and_then(Digest::from_reader).context("it cannot be read")
}

/// Uses the directory entry's own time, since the target of a symlink can be arbitrarily old.
fn read_first_seen_times(path: &Path, scanned_at: SystemTime) -> RouteFirstSeenTimes {
    let created_at =
        path.symlink_metadata().map_or(scanned_at, |entry| FileChangeStamp::from_metadata(&entry).changed_at);
    RouteFirstSeenTimes { scanned_at, created_at }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct HashedFile {
    stamp: FileChangeStamp,
    was_stamp_reliable: bool,
    digest: Digest,
}

pub struct PluginDirectory {
    path: PathBuf,
    /// By file name. It is stored in the cache, so that a restart hashes nothing.
    hashed_files: HashMap<String, HashedFile>,
    index_path: PathBuf,
    pub symlinks: Vec<PathBuf>,
}

impl PluginDirectory {
    pub fn new(path: PathBuf, cache: &CodeCache) -> Self {
        let index_path = cache.get_entry_path(Digest::from_bytes(path.as_os_str().as_encoded_bytes()), "index");
        let hashed_files = cache::read_json_record(&index_path).unwrap_or_default();
        Self { path, hashed_files, index_path, symlinks: Vec::new() }
    }

    pub fn has_recent_changes(&self) -> bool {
        self.hashed_files.values().any(|file| !file.was_stamp_reliable)
    }

    /// Returns one file for each plugin name, and the files that get no name. Updates `first_seen` to match.
    pub fn scan(
        &mut self,
        limits: &ServerLimits,
        first_seen: &mut FirstSeenTimesByPluginFile,
    ) -> (Vec<PluginFile>, Vec<FailedPluginFile>) {
        let reject = |file: &Path, reason: String| FailedPluginFile { name: None, file: file.into(), reason };
        let entries = match self.path.read_dir() {
            Ok(entries) => entries.flatten().filter(|entry| is_plugin_file(&entry.path())).collect(),
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Err(error) => {
                return (Vec::new(), vec![reject(&self.path, format!("the directory cannot be read: {error}"))]);
            }
        };
        let (previous, previous_times) = (std::mem::take(&mut self.hashed_files), std::mem::take(first_seen));
        let (mut files, mut rejected, scanned_at) = (Vec::new(), Vec::new(), SystemTime::now());
        self.symlinks.clear();
        for entry in entries {
            let (path, key) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            self.symlinks.extend(entry.file_type().is_ok_and(|kind| kind.is_symlink()).then(|| path.clone()));
            match normalize_plugin_name(&path.file_stem().unwrap_or_default().to_string_lossy()) {
                Ok(name) => {
                    let times =
                        previous_times.get(&key).copied().unwrap_or_else(|| read_first_seen_times(&path, scanned_at));
                    let (file, hashed) = identify_plugin_file(name, path, times, previous.get(&key), limits);
                    files.push(file);
                    self.hashed_files.extend(hashed.map(|hashed| (key.clone(), hashed)));
                    first_seen.insert(key, times);
                }
                Err(error) => rejected.push(reject(&path, error.to_string())),
            }
        }
        if self.hashed_files != previous {
            cache::write_json_record(&self.index_path, &self.hashed_files).ok();
        }

        files.sort_by(|a, b| (a.first_seen, &a.path).cmp(&(b.first_seen, &b.path)));
        let mut files_by_name: BTreeMap<String, PluginFile> = BTreeMap::new();
        for file in files {
            match files_by_name.get(&file.name) {
                Some(first) => {
                    let reason =
                        format!("{} is already the plugin {}; rename one of them", first.path.display(), first.name);
                    rejected.push(reject(&file.path, reason));
                }
                None => drop(files_by_name.insert(file.name.clone(), file)),
            }
        }
        rejected.sort_by(|a, b| a.file.cmp(&b.file));
        (files_by_name.into_values().collect(), rejected)
    }
}

/// Also returns the entry for the next scan's `previous`.
fn identify_plugin_file(
    name: String,
    path: PathBuf,
    first_seen: RouteFirstSeenTimes,
    previous: Option<&HashedFile>,
    limits: &ServerLimits,
) -> (PluginFile, Option<HashedFile>) {
    let hashed = read_plugin_file_stamp(&path, limits).and_then(|stamp| match previous {
        Some(previous) if previous.stamp == stamp && previous.was_stamp_reliable => Ok(previous.clone()),
        _ => Ok(HashedFile { stamp, was_stamp_reliable: stamp.is_reliable(), digest: hash_file(&path)? }),
    });
    let stamp = hashed.as_ref().ok().map(|hashed| hashed.stamp);
    let file = PluginFile {
        size: stamp.map_or(0, |stamp| stamp.size),
        is_modified: stamp != previous.map(|previous| previous.stamp),
        digest: hashed.as_ref().map(|hashed| hashed.digest).map_err(|error| format!("{error:#}")),
        name,
        path,
        first_seen,
    };
    (file, hashed.ok())
}
