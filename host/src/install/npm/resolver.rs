//! Resolves dependencies breadth first. The result does not depend on the order of the registry's responses.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use indicatif::ProgressBar;

use super::manifest::{Dependency, DependencyKind};
use super::packument::{Packument, Release};
use super::registry::{MAX_CONCURRENT_REQUESTS, PackageNotFound, RegistryClient};
use super::tree::{PackageTree, TreeLocation};
use crate::package::LockedDependency;

const MAX_PACKAGE_COUNT: usize = 5000;
const MAX_NESTING_DEPTH: usize = 32;

pub struct Resolver<'a> {
    pub tree: PackageTree,
    /// The versions to prefer.
    pub lock: Vec<LockedDependency>,
    /// Specifiers that replace those of transitive dependencies, by alias.
    pub overrides: BTreeMap<String, String>,
    registry: &'a RegistryClient,
    progress: &'a ProgressBar,
    packuments: BTreeMap<String, Result<Packument>>,
    /// By name, the release that a peer dependency needed in place of the one that its dependent could see.
    peer_releases: BTreeMap<String, Release>,
    /// The number of packages in `tree` whose dependencies are placed.
    expanded_count: usize,
}

impl<'a> Resolver<'a> {
    pub fn new(registry: &'a RegistryClient, progress: &'a ProgressBar) -> Self {
        let (tree, lock, overrides, packuments, peer_releases) = Default::default();
        Self { tree, lock, overrides, registry, progress, packuments, peer_releases, expanded_count: 0 }
    }

    /// Places `dependencies` at the root, without their own dependencies.
    pub async fn add_root_dependencies(&mut self, dependencies: Vec<Dependency>) -> Result<()> {
        self.add_dependencies(dependencies.into_iter().map(|dependency| (None, dependency)).collect()).await
    }

    /// Like npm, it prefers an older version that also satisfies a peer dependency to a second copy of that package.
    pub async fn add_transitive_dependencies(&mut self) -> Result<()> {
        let (root_tree, root_expanded_count) = (self.tree.clone(), self.expanded_count);
        loop {
            let peer_release_count = self.peer_releases.len();
            self.expand_packages().await?;
            if self.peer_releases.len() == peer_release_count {
                return Ok(());
            }
            (self.tree, self.expanded_count) = (root_tree.clone(), root_expanded_count);
        }
    }

    async fn expand_packages(&mut self) -> Result<()> {
        while self.expanded_count < self.tree.packages.len() {
            let mut edges = Vec::new();
            for (index, package) in self.tree.packages.iter().enumerate().skip(self.expanded_count) {
                let dependencies = package.release.manifest.list_dependencies().into_iter();
                edges.extend(dependencies.filter(|_| !package.is_placeholder).map(|dependency| {
                    let specifier = self.overrides.get(&dependency.alias).unwrap_or(&dependency.specifier).clone();
                    (Some(index), Dependency { specifier, ..dependency })
                }));
            }
            self.expanded_count = self.tree.packages.len();
            self.add_dependencies(edges).await?;
        }
        Ok(())
    }

    async fn add_dependencies(&mut self, mut edges: Vec<(TreeLocation, Dependency)>) -> Result<()> {
        edges.retain(|(_, dependency)| dependency.kind != DependencyKind::OptionalPeer);
        let names = edges.iter().filter_map(|(_, dependency)| Some(dependency.parse_requirement().ok()?.name));
        let names: BTreeSet<_> = names.filter(|name| !self.packuments.contains_key(name)).collect();
        ensure!(
            self.packuments.len() + names.len() <= MAX_PACKAGE_COUNT,
            "it has more than {MAX_PACKAGE_COUNT} dependencies"
        );
        let registry = self.registry;
        let requests = stream::iter(names).map(|name| async move { (registry.fetch_packument(&name).await, name) });
        let mut responses = requests.buffer_unordered(MAX_CONCURRENT_REQUESTS);
        while let Some((packument, name)) = responses.next().await {
            self.packuments.insert(name, packument);
            self.progress.set_message(format!("Resolving {} packages", self.packuments.len()));
        }
        for (dependent, dependency) in edges {
            self.add_dependency(dependent, &dependency).map_err(|error| match dependent {
                Some(index) => {
                    error.context(format!("{} depends on {}", self.tree.packages[index].release, dependency.alias))
                }
                None => error,
            })?;
        }
        Ok(())
    }

    /// An optional dependency is skipped if it does not exist, but not after a network error, which would make the
    /// result vary.
    fn add_dependency(&mut self, dependent: TreeLocation, dependency: &Dependency) -> Result<()> {
        let is_optional = dependency.kind == DependencyKind::Optional
            || dependent.is_some_and(|index| self.tree.packages[index].is_optional);
        let requirement = match dependency.parse_requirement() {
            Err(_) if is_optional => return Ok(()),
            requirement => requirement?,
        };
        if self.tree.reuse_visible_package(dependent, &dependency.alias, &requirement) {
            return Ok(());
        }
        let peer_release = (self.peer_releases.get(&requirement.name))
            .filter(|release| requirement.version.tag().is_none() && release.satisfies(&requirement));
        let release = match self.packuments.get(&requirement.name).context("its metadata was not requested")? {
            Ok(packument) => {
                peer_release.cloned().map_or_else(|| packument.select_release(&requirement, &self.lock), Ok)
            }
            Err(error) if is_optional && error.is::<PackageNotFound>() => return Ok(()),
            Err(error) => anyhow::bail!("{error:#}"),
        };
        let release = match release {
            Err(_) if is_optional => return Ok(()),
            release => release?,
        };
        if dependency.kind == DependencyKind::Peer
            && self.tree.find_visible_package(dependent, &dependency.alias).is_some()
        {
            self.peer_releases.entry(requirement.name).or_insert_with(|| release.clone());
        }
        ensure!(self.tree.packages.len() < MAX_PACKAGE_COUNT, "there are more than {MAX_PACKAGE_COUNT} packages");
        ensure!(
            self.tree.iter_ancestors(dependent).count() <= MAX_NESTING_DEPTH,
            "conflicting versions nest more than {MAX_NESTING_DEPTH} levels deep"
        );
        self.tree.place_package(dependent, &dependency.alias, release, is_optional);
        Ok(())
    }
}
