//! `pylock.toml`, in which uv receives preferred versions and returns a resolution.

use std::path::Path;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::package::LockedDependency;

/// This also reads the names and versions in `uv.lock` and `poetry.lock`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pylock {
    #[serde(default, alias = "package")]
    pub packages: Vec<PylockPackage>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PylockPackage {
    pub name: String,
    #[serde(default)]
    pub version: String,
    /// Each has a `url` or `path`, and `hashes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wheels: Vec<toml::Table>,
}

impl Pylock {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(toml::from_str(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Adds the `versions` whose names have no entry yet, without wheels. They may have several for one name.
    pub fn add_fallback_versions(&mut self, versions: impl Iterator<Item = (String, String)>) {
        let versions: Vec<_> =
            versions.filter(|(name, version)| !version.is_empty() && self.find_package(name).is_none()).collect();
        self.packages.extend(versions.into_iter().map(|(name, version)| PylockPackage {
            name,
            version,
            wheels: Vec::new(),
        }));
    }

    pub fn iter_versions(&self) -> impl Iterator<Item = (String, String)> {
        self.packages.iter().map(|package| (package.name.clone(), package.version.clone()))
    }

    pub fn find_package(&self, name: &str) -> Option<&PylockPackage> {
        self.packages.iter().find(|package| package.name == name)
    }

    pub fn to_toml(&self) -> Result<String> {
        Ok(format!("lock-version = \"1.0\"\ncreated-by = \"toolpen\"\n{}", toml::to_string(self)?))
    }
}

impl PylockPackage {
    /// Returns the index of a wheel that is for every platform.
    pub fn find_pure_wheel(&self) -> Option<usize> {
        self.find_wheel("-none-any.whl")
    }

    /// Returns the index of a wheel that has a program, but no extension module.
    pub fn find_program_wheel(&self) -> Option<usize> {
        self.find_wheel("-none-")
    }

    fn find_wheel(&self, tag: &str) -> Option<usize> {
        self.wheels.iter().position(|wheel| {
            let location = ["name", "url", "path"].iter().find_map(|key| wheel.get(*key)?.as_str());
            location.and_then(|it| it.rsplit('/').next()).is_some_and(|file_name| file_name.contains(tag))
        })
    }

    pub fn get_upload_time(&self) -> Option<DateTime<Utc>> {
        self.wheels.first()?.get("upload-time")?.as_datetime()?.to_string().parse().ok()
    }

    pub fn to_locked_dependency(&self) -> LockedDependency {
        let hash = self.wheels.first().and_then(|wheel| wheel.get("hashes")?.get("sha256")?.as_str());
        let integrity = hash.map(|hash| format!("sha256:{hash}")).unwrap_or_default();
        LockedDependency { name: self.name.clone(), version: self.version.clone(), integrity }
    }
}
