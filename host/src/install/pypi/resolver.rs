//! Chooses the versions of a server's dependencies, and installs them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{SecondsFormat, TimeDelta};
use regex::Regex;

use super::pylock::{Pylock, PylockPackage};
use super::requirement::Requirement;
use super::runtime::PythonRuntime;
use super::uv::Uv;
use crate::install::fetch::FetchContext;
use crate::package::LockedDependency;

/// Many servers were written before `mcp` 2, which removed these, and do not cap their requirement.
static MCP_1_API: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"mcp\.server\.fastmcp|from mcp\.server import [^\n]*FastMCP|@[a-z_.]+\.(list_tools|call_tool)\(";
    Regex::new(pattern).expect("the pattern is valid")
});

pub struct Resolver<'a> {
    /// Every package that is installed or that the runtime provides.
    pub lock: Vec<LockedDependency>,
    /// The installed packages whose native code is missing.
    pub native_packages: BTreeSet<String>,
    uv: &'a Uv<'a>,
    runtime: &'a PythonRuntime,
    site_directory: &'a Path,
    context: &'a FetchContext<'a>,
    /// The options of uv that exclude later releases.
    cutoff_options: Vec<String>,
}

impl<'a> Resolver<'a> {
    pub fn new(uv: &'a Uv, runtime: &'a PythonRuntime, site_directory: &'a Path, context: &'a FetchContext) -> Self {
        let (lock, native_packages, cutoff_options) = Default::default();
        Self { lock, native_packages, uv, runtime, site_directory, context, cutoff_options }
    }

    /// Installs the newest version that matches, without dependencies, and returns it. Resolving both together would
    /// silently select an old release of a server whose dependencies lack wheels.
    pub async fn install_server_wheel(&mut self, requirement: &Requirement) -> Result<String> {
        let lock = self
            .uv
            .resolve_requirements(&[requirement.to_string()], &[], &Pylock::default(), &["--no-deps".into()])
            .await?;
        let package = lock.find_package(&requirement.name).context("its markers exclude the runtime")?;
        if let Some(upload_time) = package.get_upload_time().filter(|_| self.context.excludes_newer_dependencies) {
            let cutoff = (upload_time + TimeDelta::days(1)).to_rfc3339_opts(SecondsFormat::Secs, true);
            let exemptions =
                self.runtime.iter_package_names().map(|name| format!("--exclude-newer-package={name}=false"));
            self.cutoff_options = exemptions.chain([format!("--exclude-newer={cutoff}")]).collect();
        }
        let version = package.version.clone();
        self.install_lock(lock).await.map(|()| version)
    }

    /// `source_files` are the server's own. It prefers the versions in `project_lock`, then those of the installed
    /// build, then those of the runtime's snapshot.
    pub async fn install_requirements(
        &mut self,
        requirements: &[Requirement],
        source_files: &[PathBuf],
        project_lock: &Pylock,
    ) -> Result<()> {
        if requirements.is_empty() {
            return Ok(());
        }
        self.context.downloader.progress.set_message("Resolving");
        let requirements: Vec<_> = requirements.iter().map(ToString::to_string).collect();
        let mut preferences = Pylock::default();
        preferences.add_fallback_versions(project_lock.iter_versions());
        preferences.add_fallback_versions(self.context.lock.iter().map(|it| (it.name.clone(), it.version.clone())));
        preferences.add_fallback_versions(self.runtime.preferences.iter_versions());
        let resolve = async |extra_constraint: Option<&str>| {
            let constraints: Vec<_> =
                self.runtime.list_constraints().into_iter().chain(extra_constraint.map(Into::into)).collect();
            self.uv.resolve_requirements(&requirements, &constraints, &preferences, &self.cutoff_options).await
        };
        let mut lock = resolve(None).await.map_err(|error| {
            anyhow!(
                "{error:#}\ntoolpen installs only wheels, and a native package only in the version that its runtime has"
            )
        })?;
        if lock.find_package("mcp").is_some_and(|mcp| !mcp.version.starts_with("1.")) && uses_mcp_1_api(source_files) {
            // This fails if the server requires version 2.
            lock = resolve(Some("mcp<2")).await.unwrap_or(lock);
        }
        lock.packages.retain(|package| !self.lock.iter().any(|installed| installed.name == package.name));
        self.install_lock(lock).await
    }

    async fn install_lock(&mut self, mut lock: Pylock) -> Result<()> {
        self.native_packages.extend(self.runtime.select_wheels(&mut lock)?);
        for new in lock.packages.iter().map(PylockPackage::to_locked_dependency) {
            let is_replaced = |old: &LockedDependency| {
                (&old.name, &old.version) == (&new.name, &new.version) && old.integrity != new.integrity
            };
            ensure!(
                !self.context.lock.iter().any(is_replaced),
                "the wheel of {} {} differs from the locked one; accept it with `toolpen update`",
                new.name,
                new.version
            );
            self.lock.push(new);
        }
        lock.packages.retain(|package| !package.wheels.is_empty());
        self.context.downloader.progress.set_message(format!("Downloading {} packages", lock.packages.len()));
        if lock.packages.is_empty() { Ok(()) } else { self.uv.install_wheels(&lock, self.site_directory).await }
    }
}

/// Code that also names the new API supports both versions.
fn uses_mcp_1_api(source_files: &[PathBuf]) -> bool {
    let code: String = source_files.iter().filter_map(|path| std::fs::read_to_string(path).ok()).collect();
    MCP_1_API.is_match(&code) && !code.contains("mcp.server.mcpserver")
}
