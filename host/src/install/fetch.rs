//! The trait that every kind of source implements.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::download::Downloader;
use super::signature::PublicKey;
use crate::home::Home;
use crate::package::LockedDependency;

/// The `Display` form is what the user passes to `toolpen add`.
#[async_trait(?Send)]
pub trait PluginSource: std::fmt::Display {
    /// Returns the text from which the plugin's name is derived without `--name`.
    fn get_default_name(&self) -> String;

    /// Returns the form that all versions of one plugin share.
    fn format_unversioned(&self) -> String {
        self.to_string()
    }

    /// Returns the plugin's file, which is verified against the key in `context`.
    async fn fetch_component(&self, context: &FetchContext<'_>) -> Result<Vec<u8>>;
}

pub struct FetchContext<'a> {
    pub home: &'a Home,
    pub downloader: Downloader<'a>,
    pub key: Option<&'a PublicKey>,
    /// Which of a package's executables is the server.
    pub bin: Option<&'a str>,
    /// The dependency versions to prefer, which are those of the installed build.
    pub lock: &'a [LockedDependency],
    /// A PyPI server gets its dependencies as they were when it was released.
    pub excludes_newer_dependencies: bool,
    /// The directory of the source's language runtime, if it has one.
    pub runtime_directory: Option<PathBuf>,
    /// The time that one run of esbuild or uv may take.
    pub tool_timeout: Duration,
}

impl FetchContext<'_> {
    pub fn get_runtime_directory(&self) -> Result<&Path> {
        self.runtime_directory.as_deref().context("its language runtime is not installed")
    }
}
