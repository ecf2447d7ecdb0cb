//! The file that `add npm:` and `add pypi:` produce: a server's source, and the name of the runtime that runs it.
//!
//! It is an empty component with two custom sections, so that it is signed, pushed and approved like any plugin.

mod archive;
mod manifest;
mod mounts;
mod runtime;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use wasm_encoder::{Component, CustomSection};
use wasmparser::{Parser, Payload};

pub use self::archive::{MAX_FILE_COUNT, MAX_UNPACKED_SIZE};
pub use self::manifest::{LanguageRuntime, LockedDependency, PackageManifest, UnsupportedDependency};
pub use self::mounts::*;
pub use self::runtime::RUNTIME_SOURCES;

/// The version is part of the name, so that an older toolpen can tell that it needs an upgrade.
const MANIFEST_SECTION: &str = "toolpen:package/manifest@1";
const FILES_SECTION: &str = "toolpen:package/files@1";
const SECTION_PREFIX: &str = "toolpen:package/";

pub struct ServerPackage<'a> {
    pub manifest: PackageManifest,
    archive: &'a [u8],
}

impl<'a> ServerPackage<'a> {
    /// Packs the regular files under `directory`. The same files and manifest give the same bytes.
    pub fn encode(manifest: &PackageManifest, directory: &Path) -> Result<Vec<u8>> {
        let mut component = Component::new();
        component.section(&CustomSection { name: MANIFEST_SECTION.into(), data: serde_json::to_vec(manifest)?.into() });
        component
            .section(&CustomSection { name: FILES_SECTION.into(), data: archive::pack_directory(directory)?.into() });
        Ok(component.finish())
    }

    /// Returns `None` if `wasm` does not start with a package's sections.
    pub fn parse(wasm: &'a [u8]) -> Result<Option<Self>> {
        let mut sections = Parser::new(0).parse_all(wasm).skip(1).map(|payload| match payload {
            Ok(Payload::CustomSection(section)) => Some((section.name(), section.data())),
            _ => None,
        });
        let Some((name, manifest)) = sections.next().flatten().filter(|(name, _)| name.starts_with(SECTION_PREFIX))
        else {
            return Ok(None);
        };
        ensure!(name == MANIFEST_SECTION, "it was packed by a newer toolpen; upgrade toolpen");
        let manifest = serde_json::from_slice(manifest).context("its package manifest is invalid; add it again")?;
        let files = sections.next().flatten().filter(|(name, _)| *name == FILES_SECTION);
        let (_, archive) = files.context("the file is truncated or damaged; copy or add it again")?;
        Ok(Some(Self { manifest, archive }))
    }

    /// Writes the package's files into the empty `directory`.
    pub fn extract_files(&self, directory: &Path) -> Result<()> {
        archive::unpack_archive(self.archive, directory).context("its files cannot be extracted")
    }
}
