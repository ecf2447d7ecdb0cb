//! `npm:` sources. Resolves, downloads and bundles a server without Node, and runs none of its scripts.

mod bundler;
mod config;
mod entry;
mod integrity;
mod lock;
mod manifest;
mod node_modules;
mod packument;
mod project;
mod registry;
mod resolver;
mod tarball;
mod tree;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use async_trait::async_trait;

use self::bundler::{BUNDLE_FILE_NAME, BundleInput, Bundler};
use self::config::NpmConfig;
use self::entry::select_entry_file;
use self::lock::{SHRINKWRAP_FILE_NAME, read_lock_file};
use self::manifest::{Dependency, DependencyKind, NpmManifest, Requirement, split_package_specifier};
use self::node_modules::NodeModulesWriter;
use self::project::LocalProject;
use self::registry::RegistryClient;
use self::resolver::Resolver;
use super::fetch::{FetchContext, PluginSource};
use super::packaging::{PROJECT_DIRECTORY_NAME, ServerDescription, ServerLocation, StagingDirectory};
use crate::package::LanguageRuntime;

#[derive(Clone, Debug, PartialEq)]
pub struct NpmSource(pub ServerLocation);

impl NpmSource {
    /// `argument` follows `npm:`.
    pub fn parse(argument: &str) -> Result<Self> {
        let parse_package = || {
            let (name, version) = split_package_specifier(argument);
            Requirement::parse(name, version.unwrap_or_default())?;
            anyhow::Ok((name.into(), version.filter(|version| !version.is_empty()).map(String::from)))
        };
        ServerLocation::parse(argument, parse_package, "npm:PACKAGE, npm:PACKAGE@VERSION or npm:./PATH").map(Self)
    }

    async fn build_package(&self, context: &FetchContext<'_>) -> Result<Vec<u8>> {
        let progress = context.downloader.progress;
        let bundler = Bundler::new(context.get_runtime_directory()?, context.tool_timeout)?;
        let registry = RegistryClient::new(NpmConfig::load(&self.0.get_settings_directory()?)?, context)?;
        let mut staging = StagingDirectory::create(context.home)?;
        let (mut resolver, mut writer) = (Resolver::new(&registry, progress), NodeModulesWriter::default());
        resolver.lock = context.lock.to_vec();
        let (server_directory, manifest, entry, dependencies) = match &self.0 {
            ServerLocation::Registry { name, version } => {
                let specifier = version.clone().unwrap_or("latest".into());
                let server = Dependency { alias: name.clone(), specifier, kind: DependencyKind::Required };
                resolver.add_root_dependencies(vec![server]).await?;
                writer.write_new_packages(&resolver.tree, &registry, &mut staging, progress).await?;
                let server_directory = Path::new("node_modules").join(name);
                let directory = staging.get_root().join(&server_directory);
                resolver.lock.extend(read_lock_file(&directory, &[SHRINKWRAP_FILE_NAME])?);
                let manifest = NpmManifest::read(&directory)?;
                let (entry, dependencies) =
                    (select_entry_file(&directory, &manifest, context.bin)?, manifest.list_dependencies());
                (server_directory, manifest, entry, dependencies)
            }
            ServerLocation::Path(path) => {
                let project =
                    LocalProject::copy(&ServerLocation::open_path(path)?, &mut staging, &bundler, context).await?;
                resolver.overrides = project.list_overrides();
                if !project.lock.is_empty() {
                    resolver.lock = project.lock;
                }
                resolver.add_root_dependencies(project.dependencies.clone()).await?;
                (PathBuf::from(PROJECT_DIRECTORY_NAME), project.manifest, project.entry, project.dependencies)
            }
        };
        resolver.add_transitive_dependencies().await?;
        writer.write_new_packages(&resolver.tree, &registry, &mut staging, progress).await?;
        registry.evict_unused_tarballs();

        progress.set_message("Bundling");
        let root = staging.get_root();
        let direct_dependencies = dependencies.into_iter().map(|dependency| dependency.alias).collect();
        let entry = &server_directory.join(entry);
        let input =
            BundleInput { root, server_directory: &server_directory, entry, direct_dependencies: &direct_dependencies };
        let own_files = bundler.write_bundle(&input).await?;
        let downloaded = resolver.tree.packages.iter().filter(|package| !package.is_placeholder);
        progress.set_message("Packing");
        staging.encode_package(ServerDescription {
            runtime: LanguageRuntime::JavaScript,
            name: manifest.get_string("name").map_or_else(|| self.0.get_unversioned_name(), String::from),
            version: manifest.get_string("version").unwrap_or_default().into(),
            entry: BUNDLE_FILE_NAME.into(),
            lock: downloaded.map(|package| package.release.to_locked_dependency()).collect(),
            source_files: own_files.iter().map(|path| root.join(path)).collect(),
            documentation_directory: root.join(&server_directory),
            direct_dependencies,
            native_packages: writer.native_packages,
        })
    }
}

#[async_trait(?Send)]
impl PluginSource for NpmSource {
    fn get_default_name(&self) -> String {
        self.0.derive_plugin_name()
    }

    fn format_unversioned(&self) -> String {
        Self(self.0.to_unversioned()).to_string()
    }

    async fn fetch_component(&self, context: &FetchContext<'_>) -> Result<Vec<u8>> {
        self.build_package(context).await.with_context(|| format!("cannot install {self}"))
    }
}

impl fmt::Display for NpmSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            ServerLocation::Registry { name, version: Some(version) } => write!(f, "npm:{name}@{version}"),
            ServerLocation::Registry { name, version: None } => write!(f, "npm:{name}"),
            ServerLocation::Path(path) => write!(f, "npm:{}", path.display()),
        }
    }
}
