//! Finds a language runtime on this machine, and the snapshot of it that suits a package.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry, include_dir};
use serde::Deserialize;

use super::{LanguageRuntime, PackageManifest};
use crate::home::{Home, find_shared_data_directory};
use crate::model::Digest;

/// A binary that is installed without its runtimes builds them from these.
pub static RUNTIME_SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/runtimes");

const RUNTIME_INDEX_FILE_NAME: &str = "runtime.json";

#[derive(Deserialize)]
struct RuntimeIndex {
    snapshots: Vec<RuntimeSnapshot>,
}

#[derive(Deserialize)]
struct RuntimeSnapshot {
    file: String,
    /// The versions of the packages that are imported in the snapshot.
    #[serde(default)]
    requires: BTreeMap<String, String>,
}

impl LanguageRuntime {
    /// Returns the directory beside the binary, or else the one that the binary has built.
    pub fn find_directory(self, home: &Home) -> Option<PathBuf> {
        let has_runtime = |directory: &PathBuf| directory.join(RUNTIME_INDEX_FILE_NAME).exists();
        let installed = find_shared_data_directory().ok().map(|shared| shared.join("runtimes").join(self.as_str()));
        installed.filter(has_runtime).or_else(|| Some(self.get_build_directory(home)).filter(has_runtime))
    }

    /// Returns where this binary puts the runtime that it builds from [`RUNTIME_SOURCES`].
    pub fn get_build_directory(self, home: &Home) -> PathBuf {
        let sources_digest = hash_embedded_directory(&RUNTIME_SOURCES).to_short_hex();
        home.cache_directory().join("runtimes").join(format!("{}-{sources_digest}", self.as_str()))
    }
}

fn hash_embedded_directory(directory: &Dir) -> Digest {
    let hash_entry = |entry: &DirEntry| match entry {
        DirEntry::Dir(directory) => hash_embedded_directory(directory).to_string(),
        DirEntry::File(file) => format!("{}{}", file.path().display(), Digest::from_bytes(file.contents())),
    };
    Digest::from_bytes(directory.entries().iter().map(hash_entry).collect::<String>().as_bytes())
}

impl PackageManifest {
    /// Returns the component in `runtime_directory` that runs this package.
    pub fn select_runtime_snapshot(&self, runtime_directory: &Path) -> Result<PathBuf> {
        let index_path = runtime_directory.join(RUNTIME_INDEX_FILE_NAME);
        let read_index = || anyhow::Ok(serde_json::from_slice::<RuntimeIndex>(&std::fs::read(&index_path)?)?);
        let index = read_index().with_context(|| format!("cannot read {}", index_path.display()))?;
        let is_locked = |(name, version): (&String, &String)| {
            self.lock.iter().any(|locked| locked.name == *name && locked.version == *version)
        };
        let snapshot = index.snapshots.iter().find(|snapshot| snapshot.requires.iter().all(is_locked));
        let snapshot = snapshot.with_context(|| {
            format!(
                "the {} runtime lacks the library versions that it was added with; update it",
                self.runtime.as_str()
            )
        })?;
        Ok(runtime_directory.join(&snapshot.file))
    }
}
