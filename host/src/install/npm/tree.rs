//! The layout of `node_modules`, in which each package is as shallow as Node's lookup allows.

use std::collections::BTreeMap;
use std::iter::successors;
use std::path::PathBuf;

use super::manifest::{DependencyKind, Requirement};
use super::packument::Release;

/// The index of a package, or `None` for the root, which is the directory that holds the top `node_modules`.
pub type TreeLocation = Option<usize>;

#[derive(Clone, Default)]
pub struct PackageTree {
    /// A package comes after the one in whose `node_modules` it is.
    pub packages: Vec<PlacedPackage>,
    indices: BTreeMap<(TreeLocation, String), usize>,
    /// For each alias, the locations whose dependency on it is resolved.
    dependents: BTreeMap<String, Vec<TreeLocation>>,
}

#[derive(Clone)]
pub struct PlacedPackage {
    pub release: Release,
    /// The path from the root.
    pub path: PathBuf,
    /// The package whose dependency caused its installation.
    pub dependent: TreeLocation,
    /// It is an optional prebuilt binary, so it is not downloaded.
    pub is_placeholder: bool,
    /// It is needed only through an optional dependency.
    pub is_optional: bool,
    parent: TreeLocation,
}

impl PackageTree {
    /// Returns `location` and its ancestors, ending in the root.
    pub fn iter_ancestors(&self, location: TreeLocation) -> impl Iterator<Item = TreeLocation> {
        successors(Some(location), |location| location.map(|index| self.packages[index].parent))
    }

    /// Returns the package that `require(alias)` finds from `location`.
    pub fn find_visible_package(&self, location: TreeLocation, alias: &str) -> Option<&PlacedPackage> {
        let index = self.iter_ancestors(location).find_map(|ancestor| self.indices.get(&(ancestor, alias.into())));
        index.map(|index| &self.packages[*index])
    }

    /// If the package that `dependent` sees satisfies `requirement`, records that it must keep seeing that one.
    pub fn reuse_visible_package(&mut self, dependent: TreeLocation, alias: &str, requirement: &Requirement) -> bool {
        let visible = self.find_visible_package(dependent, alias);
        let is_satisfied = visible.is_some_and(|package| package.release.satisfies(requirement));
        if is_satisfied {
            self.dependents.entry(alias.into()).or_default().push(dependent);
        }
        is_satisfied
    }

    /// Adds `release` where `dependent` finds it as `alias`.
    pub fn place_package(&mut self, dependent: TreeLocation, alias: &str, release: Release, is_optional: bool) {
        let is_free = |location: &TreeLocation| !self.indices.contains_key(&(*location, alias.into()));
        let candidates = self.iter_ancestors(dependent).take_while(is_free);
        let is_suitable = |location: &TreeLocation| {
            !self.would_shadow(*location, alias) && self.has_compatible_peers(*location, &release)
        };
        let parent = candidates.filter(is_suitable).last().unwrap_or(dependent);
        let parent_path = parent.map(|index| self.packages[index].path.clone()).unwrap_or_default();
        self.indices.insert((parent, alias.into()), self.packages.len());
        self.dependents.entry(alias.into()).or_default().push(dependent);
        let is_placeholder = is_optional && release.manifest.is_platform_specific();
        let path = parent_path.join("node_modules").join(alias);
        self.packages.push(PlacedPackage { release, path, dependent, is_placeholder, is_optional, parent });
    }

    /// Whether a package `alias` at `location` would hide the one that a package below `location` already uses.
    fn would_shadow(&self, location: TreeLocation, alias: &str) -> bool {
        self.dependents.get(alias).into_iter().flatten().any(|dependent| {
            let is_unresolved_at = |ancestor: &TreeLocation| !self.indices.contains_key(&(*ancestor, alias.into()));
            self.iter_ancestors(*dependent).take_while(is_unresolved_at).any(|ancestor| ancestor == location)
        })
    }

    fn has_compatible_peers(&self, location: TreeLocation, release: &Release) -> bool {
        let mut dependencies = release.manifest.list_dependencies();
        dependencies.retain(|it| matches!(it.kind, DependencyKind::Peer | DependencyKind::OptionalPeer));
        dependencies.iter().all(|peer| {
            match (self.find_visible_package(location, &peer.alias), peer.parse_requirement()) {
                (Some(package), Ok(requirement)) => package.release.satisfies(&requirement),
                _ => true,
            }
        })
    }
}
