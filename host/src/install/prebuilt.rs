//! The sources of components that are already built: a first-party name, a file, a URL or an OCI reference.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use oci_client::Reference;
use percent_encoding::percent_decode_str;
use url::Url;

use super::fetch::{FetchContext, PluginSource};
use super::registry::pull_oci_component;
use crate::home::find_shared_data_directory;

pub const FIRST_PARTY_PLUGINS: [&str; 4] = ["files", "fetch", "memory", "github"];

/// Holds the name and not the path, so that the source does not depend on toolpen's install prefix.
#[derive(Clone, Debug, PartialEq)]
pub struct FirstPartySource(pub String);

#[derive(Clone, Debug, PartialEq)]
pub struct FileSource(pub PathBuf);

#[derive(Clone, Debug, PartialEq)]
pub struct OciSource(pub Reference);

#[async_trait(?Send)]
impl PluginSource for FirstPartySource {
    fn get_default_name(&self) -> String {
        self.0.clone()
    }

    async fn fetch_component(&self, context: &FetchContext<'_>) -> Result<Vec<u8>> {
        FileSource(find_first_party_file(&self.0)?).fetch_component(context).await
    }
}

#[async_trait(?Send)]
impl PluginSource for FileSource {
    fn get_default_name(&self) -> String {
        strip_wasm_extension(&self.0.file_name().unwrap_or_default().to_string_lossy())
    }

    async fn fetch_component(&self, context: &FetchContext<'_>) -> Result<Vec<u8>> {
        let path = &self.0;
        ensure!(
            path.exists(),
            "there is no file {}; give a .wasm file, an https:// URL, an oci:// reference, npm:PACKAGE, pypi:PACKAGE, or one of {}",
            path.display(),
            FIRST_PARTY_PLUGINS.join(", ")
        );
        ensure!(!path.is_dir(), "{} is a directory; `toolpen build` makes a plugin from its source", path.display());
        context.downloader.read_verified_file(path, context.key)
    }
}

#[async_trait(?Send)]
impl PluginSource for Url {
    fn get_default_name(&self) -> String {
        decode_last_segment(self.path())
    }

    async fn fetch_component(&self, context: &FetchContext<'_>) -> Result<Vec<u8>> {
        context.downloader.fetch_verified_url(self, context.key).await
    }
}

#[async_trait(?Send)]
impl PluginSource for OciSource {
    fn get_default_name(&self) -> String {
        decode_last_segment(self.0.repository())
    }

    fn format_unversioned(&self) -> String {
        format!("oci://{}/{}", self.0.registry(), self.0.repository())
    }

    async fn fetch_component(&self, context: &FetchContext<'_>) -> Result<Vec<u8>> {
        pull_oci_component(&self.0, context.key, &context.downloader).await
    }
}

impl fmt::Display for FirstPartySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for FileSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

impl fmt::Display for OciSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}", self.0)
    }
}

fn decode_last_segment(path: &str) -> String {
    strip_wasm_extension(&percent_decode_str(path.rsplit('/').next().unwrap_or(path)).decode_utf8_lossy())
}

fn strip_wasm_extension(file_name: &str) -> String {
    let file_name = file_name.to_lowercase();
    file_name.strip_suffix(".wasm").unwrap_or(&file_name).into()
}

fn find_first_party_file(name: &str) -> Result<PathBuf> {
    let file = find_shared_data_directory()?.join("plugins").join(format!("{name}.wasm"));
    ensure!(
        file.exists(),
        "{} does not exist: the first-party plugins come with `make install` and the archive, not with `cargo install`. \
         In toolpen's checkout, run `make install`, or else `make first-party` and `toolpen add \
         target/plugins/{name}.wasm`",
        file.display()
    );
    Ok(file)
}
