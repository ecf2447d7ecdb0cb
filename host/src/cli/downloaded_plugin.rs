//! A downloaded build that `add` or `update` has not installed yet.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

use super::{server_hints, setup, terminal};
use crate::authoring::runtimes::get_runtime_directory;
use crate::catalog::Plugin;
use crate::config::Config;
use crate::home::Home;
use crate::install::{
    Downloader, FetchContext, Origin, PluginInstallation, PublicKey, ServerLocation, Source, changes,
};
use crate::loader;
use crate::model::Digest;
use crate::package::{LanguageRuntime, LockedDependency, PackageManifest, ServerPackage};
use crate::text::to_single_line;

/// The errors with which a Python server starts if a dependency has changed its API.
const DEPENDENCY_ERROR_NAMES: [&str; 4] = ["ImportError", "ModuleNotFoundError", "AttributeError", "TypeError"];

pub struct DownloadRequest {
    pub source: Source,
    pub expected_digest: Option<Digest>,
    pub key: Option<PublicKey>,
    pub bin: Option<String>,
}

pub struct DownloadedPlugin {
    pub origin: Origin,
    pub component: Vec<u8>,
    /// `None` unless it is a packaged server.
    pub manifest: Option<PackageManifest>,
}

impl DownloadRequest {
    /// A server's dependencies keep their versions in `lock`, where they can.
    fn fetch_component(
        &self,
        home: &Home,
        config: &Config,
        lock: &[LockedDependency],
        excludes_newer_dependencies: bool,
    ) -> Result<Vec<u8>> {
        let server = self.source.get_server();
        let runtime_directory = server.map(|(runtime, _)| get_runtime_directory(home, runtime)).transpose()?;
        let progress = match server {
            Some(_) => terminal::start_spinner("Resolving"),
            None => terminal::start_byte_progress_bar("Fetching"),
        };
        let context = FetchContext {
            home,
            downloader: Downloader { size_limit: config.limits.plugin_size, progress: &progress },
            key: self.key.as_ref(),
            bin: self.bin.as_deref(),
            lock,
            excludes_newer_dependencies,
            runtime_directory,
            tool_timeout: config.limits.compile_timeout.0,
        };
        setup::get_tokio_runtime()?.block_on(self.source.fetch_component(&context))
    }
}

impl DownloadedPlugin {
    /// If `locked_to` is a server from the same source, its dependencies keep their versions.
    pub fn download(
        home: &Home,
        config: &Config,
        request: DownloadRequest,
        locked_to: Option<&PluginInstallation>,
    ) -> Result<Self> {
        let (source, server) = (&request.source, request.source.get_server());
        ensure!(
            server.is_none() || request.key.is_none(),
            "--key verifies a signed .wasm file, and {source} is not one"
        );
        ensure!(server.is_some() || request.bin.is_none(), "--bin is only for npm: and pypi: sources");
        let is_same_request =
            |origin: &Origin| server.is_some() && origin.source == *source && origin.bin == request.bin;
        let locked_to = locked_to.filter(|installation| installation.origin.as_ref().is_some_and(is_same_request));
        let component = match (locked_to.and_then(read_installed_package), server) {
            (Some((component, _)), Some((_, ServerLocation::Registry { .. }))) => component,
            (installed, _) => {
                request.fetch_component(home, config, &installed.map(|(_, it)| it.lock).unwrap_or_default(), false)?
            }
        };
        Self::new(home, request, component)
    }

    fn new(home: &Home, request: DownloadRequest, component: Vec<u8>) -> Result<Self> {
        let DownloadRequest { source, expected_digest, key, bin } = request;
        let sha256 = Digest::from_bytes(&component);
        if let Some(expected) = expected_digest {
            ensure!(
                sha256 == expected,
                "{source} has the SHA-256 {sha256}, not {expected}; ask its publisher which is right"
            );
        }
        // The loader reports an invalid package.
        let manifest = ServerPackage::parse(&component).ok().flatten().map(|package| package.manifest);
        manifest.as_ref().map(|manifest| get_runtime_directory(home, manifest.runtime)).transpose()?;
        let origin =
            Origin { source, sha256, is_pinned: expected_digest.is_some(), key, bin, inherited_source_id: None };
        Ok(Self { origin, component, manifest })
    }

    /// Compiles and describes the build. The result is cached, so a server loads the installed file immediately.
    ///
    /// Few Python packages cap their requirements. If a newer dependency seems to break one, this build is replaced by
    /// one with the dependencies from the time of its release, provided that starts.
    pub fn load_plugin(&mut self, home: &Home, config: &Config, name: &str) -> Result<Arc<Plugin>> {
        let error = match self.load_component(home, config, name) {
            Ok(plugin) => return Ok(plugin),
            Err(error) => error,
        };
        let Origin { source, bin, is_pinned, .. } = self.origin.clone();
        let is_from_index =
            matches!(source.get_server(), Some((LanguageRuntime::Python, ServerLocation::Registry { .. })));
        if !is_from_index || is_pinned || !DEPENDENCY_ERROR_NAMES.iter().any(|it| error.to_string().contains(it)) {
            return Err(error);
        }
        let request = DownloadRequest { source, expected_digest: None, key: None, bin };
        let older = request.fetch_component(home, config, &[], true).and_then(|it| Self::new(home, request, it));
        let Some(older) = older.ok().filter(|older| older.origin.sha256 != self.origin.sha256) else {
            return Err(error);
        };
        // This error is the more useful one, since it may name a missing variable.
        let plugin = older.load_component(home, config, name)?;
        terminal::print_diagnostic(
            "It does not start with its newest dependencies, so it has those from the time of its release.",
        );
        *self = older;
        Ok(plugin)
    }

    fn load_component(&self, home: &Home, config: &Config, name: &str) -> Result<Arc<Plugin>> {
        home.create()?;
        let mut file = tempfile::NamedTempFile::new().context("cannot create a temporary file")?;
        file.write_all(&self.component).context("cannot write a temporary file")?;
        let _spinner = terminal::start_spinner("Compiling");
        let plugin = loader::load_plugin_file(home, config, name, file.path().into());
        plugin.map_err(|error| {
            let reason = format!("{error:#}");
            let hints = self
                .manifest
                .iter()
                .flat_map(|it| server_hints::list_start_failure_hints(it, config.plugin(name), &reason));
            let lines: Vec<_> = [reason.trim_end().to_owned()].into_iter().chain(hints).collect();
            anyhow!("{} was not installed: {}", self.origin.source, lines.join("\n"))
        })
    }

    /// Describes how `new`, which is this build, differs from the installed one.
    pub fn format_changes(
        &self,
        home: &Home,
        config: &Config,
        installation: &PluginInstallation,
        new: &Plugin,
    ) -> String {
        let _spinner = terminal::start_spinner("Comparing");
        let name = &installation.name;
        let old = installation.file.clone().and_then(|file| loader::load_plugin_file(home, config, name, file).ok());
        let old_version = old.as_deref().map_or("a build that does not load".into(), format_plugin_version);
        let rows = changes::diff_listings(&old.map(|old| old.listing().clone()).unwrap_or_default(), new.listing());
        let table = if rows.is_empty() { "  Only its code has changed.".into() } else { terminal::format_table(rows) };
        let lock_rows = self.manifest.as_ref().and_then(|manifest| {
            Some(changes::diff_locks(&read_installed_package(installation)?.1.lock, &manifest.lock))
        });
        let lock_table =
            lock_rows.filter(|rows| !rows.is_empty()).map(|rows| format!("\n{}", terminal::format_table(rows)));
        let new_version = format_plugin_version(new);
        format!("Plugin {name} changes from {old_version} to {new_version}:\n{table}{}", lock_table.unwrap_or_default())
    }
}

/// Returns the file and manifest of an installed packaged server.
fn read_installed_package(installation: &PluginInstallation) -> Option<(Vec<u8>, PackageManifest)> {
    let component = std::fs::read(installation.file.as_ref()?).ok()?;
    let manifest = ServerPackage::parse(&component).ok()??.manifest;
    (installation.digest == Some(Digest::from_bytes(&component))).then_some((component, manifest))
}

pub fn format_plugin_version(plugin: &Plugin) -> String {
    let version = plugin.listing().version.as_deref().unwrap_or_default();
    to_single_line(&format!("{version} (build {})", plugin.policy.digest.to_short_hex()))
}
