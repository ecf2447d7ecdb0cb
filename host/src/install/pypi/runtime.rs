//! What the Python runtime can run, as its `runtime.json` says.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::pylock::Pylock;
use crate::install::packaging::read_json_file;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PythonRuntime {
    pub python_version: String,
    /// The platform whose markers and wheels apply, on every system.
    pub python_platform: String,
    /// The versions of the native packages that are linked into the runtime.
    provides: BTreeMap<String, String>,
    /// Native packages that fall back to Python code.
    optional_native: BTreeSet<String>,
    /// Native packages that can be imported, and raise an error when they are used.
    importable_native: BTreeSet<String>,
    /// The versions that are imported in the snapshot, with which a server starts sooner.
    #[serde(skip)]
    pub preferences: Pylock,
}

impl PythonRuntime {
    pub fn read(directory: &Path) -> Result<Self> {
        let runtime = serde_json::from_value(read_json_file(&directory.join("runtime.json"))?);
        let runtime: Self = runtime.context("the Python runtime is damaged; install toolpen's runtimes again")?;
        Ok(Self { preferences: Pylock::read(&directory.join("pylock.preferences.toml"))?, ..runtime })
    }

    pub fn list_constraints(&self) -> Vec<String> {
        self.provides.iter().map(|(name, version)| format!("{name}=={version}")).collect()
    }

    /// Returns the packages that the runtime provides or has imported.
    pub fn iter_package_names(&self) -> impl Iterator<Item = &String> {
        self.provides.keys().chain(self.preferences.packages.iter().map(|package| &package.name))
    }

    /// Leaves one wheel for each package of `lock`, and none for those that the runtime provides. Returns the names
    /// of the packages whose native code is missing, and fails if one cannot be imported without it.
    pub fn select_wheels(&self, lock: &mut Pylock) -> Result<BTreeSet<String>> {
        let (mut incomplete, mut unsupported) = (BTreeSet::new(), Vec::new());
        for package in &mut lock.packages {
            if self.provides.contains_key(&package.name) {
                package.wheels.clear();
                continue;
            }
            ensure!(
                !package.wheels.is_empty(),
                "{} has no wheel in an index, and toolpen builds no package",
                package.name
            );
            let pure_index = package.find_pure_wheel();
            if pure_index.is_none() && !self.optional_native.contains(&package.name) {
                match self.importable_native.contains(&package.name) || package.find_program_wheel().is_some() {
                    true => drop(incomplete.insert(package.name.clone())),
                    false => unsupported.push(format!("{} {}", package.name, package.version)),
                }
            }
            package.wheels = vec![package.wheels.swap_remove(pure_index.unwrap_or_default())];
        }
        ensure!(
            unsupported.is_empty(),
            "it needs native code that the Python runtime lacks, in {}; run this server outside toolpen",
            unsupported.join(", ")
        );
        Ok(incomplete)
    }
}
