//! `pypi:` sources. Resolves a server with uv against the runtime's versions, and runs none of its code.

mod imports;
mod interpreter;
mod pip_config;
mod project;
mod pylock;
mod requirement;
mod resolver;
mod runtime;
mod site_packages;
mod uv;
mod uv_config;

use std::fmt;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use async_trait::async_trait;

use self::project::{LocalProject, ProjectEntry, find_main_module};
use self::pylock::Pylock;
use self::requirement::Requirement;
use self::resolver::Resolver;
use self::runtime::PythonRuntime;
use self::site_packages::{InstalledWheel, prune_site_packages};
use self::uv::Uv;
use super::fetch::{FetchContext, PluginSource};
use super::packaging::{PROJECT_DIRECTORY_NAME, ServerDescription, ServerLocation, StagingDirectory};
use crate::package::LanguageRuntime;

const MODULE_LAUNCHER_FILE_NAME: &str = "launcher.py";

/// The `version` of a package in an index holds its extras and specifiers, such as `[cli]==1.0`.
#[derive(Clone, Debug, PartialEq)]
pub struct PypiSource(pub ServerLocation);

impl PypiSource {
    /// `argument` follows `pypi:`. As for `uvx`, `PACKAGE@VERSION` is also accepted.
    pub fn parse(argument: &str) -> Result<Self> {
        let parse_package = || {
            let text = argument.strip_suffix("@latest").unwrap_or(argument).replacen('@', "==", 1);
            let Requirement { name, extras, condition } = Requirement::parse(&text)?;
            anyhow::Ok((name, Some(extras + &condition).filter(|version| !version.is_empty())))
        };
        ServerLocation::parse(argument, parse_package, "pypi:PACKAGE, pypi:PACKAGE==VERSION or pypi:./PATH").map(Self)
    }

    async fn build_package(&self, context: &FetchContext<'_>) -> Result<Vec<u8>> {
        let runtime = PythonRuntime::read(context.get_runtime_directory()?)?;
        let mut staging = StagingDirectory::create(context.home)?;
        let uv = Uv::new(&runtime, &self.0.get_settings_directory()?, staging.get_work_directory(), context)?;
        let (root, site_directory) = (staging.get_root().to_owned(), staging.get_root().join("site-packages"));
        fs::create_dir(&site_directory)?;
        let mut resolver = Resolver::new(&uv, &runtime, &site_directory, context);
        let (name, version, entry, source_files, documentation_directory, requirements) = match &self.0 {
            ServerLocation::Registry { name, version } => {
                let requirement = Requirement::parse(&format!("{name}{}", version.as_deref().unwrap_or_default()))?;
                let version = resolver.install_server_wheel(&requirement).await?;
                let wheel = InstalledWheel::find(&site_directory, name)?;
                let relative_files = wheel.source_files.iter().filter_map(|it| it.strip_prefix(&site_directory).ok());
                let entry = (wheel.select_console_script(context.bin)?.map(ProjectEntry::Runnable))
                    .or(find_main_module(relative_files).map(ProjectEntry::Module))
                    .with_context(|| {
                        format!("{name} has no console script and no __main__.py, so it is not a server")
                    })?;
                let requirements = vec![Requirement { condition: format!("=={version}"), ..requirement }];
                resolver.install_requirements(&requirements, &wheel.source_files, &Pylock::default()).await?;
                (name.clone(), version, entry, wheel.source_files, wheel.metadata_directory, requirements)
            }
            ServerLocation::Path(path) => {
                let project = LocalProject::copy(&ServerLocation::open_path(path)?, &mut staging, context)?;
                resolver.install_requirements(&project.requirements, &project.source_files, &project.lock).await?;
                project.write_distribution_metadata(&site_directory)?;
                let LocalProject { metadata, entry, source_files, requirements, .. } = project;
                let name = metadata["name"].as_str().map_or_else(|| self.0.get_unversioned_name(), String::from);
                let version = metadata["version"].as_str().unwrap_or_default().into();
                (name, version, entry, source_files, root.join(PROJECT_DIRECTORY_NAME), requirements)
            }
        };
        context.downloader.progress.set_message("Packing");
        prune_site_packages(&site_directory, &mut staging.budget)?;
        staging.encode_package(ServerDescription {
            runtime: LanguageRuntime::Python,
            name,
            version,
            entry: write_entry(&root, entry)?,
            lock: resolver.lock,
            source_files,
            documentation_directory,
            direct_dependencies: requirements.into_iter().map(|requirement| requirement.name).collect(),
            native_packages: resolver.native_packages,
        })
    }
}

/// Returns the runtime's `ENTRY` argument, after writing a script into `root` if `entry` is a module.
fn write_entry(root: &Path, entry: ProjectEntry) -> Result<String> {
    match entry {
        ProjectEntry::Runnable(entry) => Ok(entry),
        ProjectEntry::Module(module) => {
            let call =
                format!("runpy.run_module({}, run_name=\"__main__\", alter_sys=True)", serde_json::json!(module));
            let search_paths =
                format!("[os.path.dirname(__file__) + \"/{PROJECT_DIRECTORY_NAME}\" + it for it in (\"\", \"/src\")]");
            fs::write(
                root.join(MODULE_LAUNCHER_FILE_NAME),
                format!("import os, runpy, sys\nsys.path[:0] = {search_paths}\n{call}\n"),
            )?;
            Ok(MODULE_LAUNCHER_FILE_NAME.into())
        }
    }
}

#[async_trait(?Send)]
impl PluginSource for PypiSource {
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

impl fmt::Display for PypiSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            ServerLocation::Registry { name, version } => {
                write!(f, "pypi:{name}{}", version.as_deref().unwrap_or_default())
            }
            ServerLocation::Path(path) => write!(f, "pypi:{}", path.display()),
        }
    }
}
