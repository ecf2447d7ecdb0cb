//! Compiled code and listings by digest, shared by every toolpen process of a home.
//!
//! The name of every file starts with the digest that it belongs to. An entry is `DIGEST.code` and `DIGEST.listing`; a
//! server also has a listing for each set of settings, and a package has a directory. Each is replaced atomically and
//! the files have checksums, so whatever happens to them, the worst result is another compile.

mod code;
mod eviction;
mod package;
mod records;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use self::code::CachedCode;
use self::package::{CachedPackage, LoadedRuntimes};
pub use self::records::{read_checksummed_file, read_json_record, write_checksummed_file, write_json_record};
use super::compiler::CompileJob;
use crate::catalog::PluginBuild;
use crate::home::{Home, create_private_directory, lock_file};
use crate::model::{Digest, Listing};
use crate::sandbox::CompiledCode;

/// Increase it whenever the same bytes would give other code or another listing.
const CODE_CACHE_FORMAT_VERSION: u32 = 2;

#[derive(Clone)]
pub struct CodeCache {
    home: Home,
    directory: PathBuf,
    runtimes: Arc<LoadedRuntimes>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum BuildKind {
    #[default]
    Plugin,
    /// A server that is compiled to WebAssembly, or a language runtime.
    Command,
    /// A server that runs on a language runtime. Its code file is empty.
    Package,
}

#[derive(Serialize, Deserialize)]
struct CacheEntry {
    code_checksum: u32,
    #[serde(default)]
    kind: BuildKind,
    /// It is empty for a server.
    listing: Listing,
}

impl CodeCache {
    pub fn new(home: &Home) -> Self {
        let version = format!("{}-{CODE_CACHE_FORMAT_VERSION}-{}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
        let directory = home.cache_directory().join("code").join(version);
        Self { home: home.clone(), directory, runtimes: Arc::default() }
    }

    pub fn get_entry_path(&self, digest: Digest, extension: &str) -> PathBuf {
        self.directory.join(format!("{digest}.{extension}"))
    }

    fn get_server_listing_path(&self, job: &CompileJob) -> PathBuf {
        self.get_entry_path(job.digest, &format!("{}.listing", job.start_settings.compute_digest()))
    }

    /// Waits for any other process that is compiling these bytes.
    pub fn lock_entry(&self, digest: Digest) -> Result<File> {
        let file =
            create_private_directory(&self.directory).and_then(|()| lock_file(&self.get_entry_path(digest, "lock")));
        file.with_context(|| self.describe_write_failure())
    }

    pub fn write_entry(&self, digest: Digest, kind: BuildKind, code: &[u8], listing: Listing) -> Result<()> {
        let entry = CacheEntry { code_checksum: crc32fast::hash(code), kind, listing };
        records::replace_file(&self.get_entry_path(digest, "code"), &[code])
            .and_then(|()| write_json_record(&self.get_entry_path(digest, "listing"), &entry))
            .with_context(|| self.describe_write_failure())
    }

    pub fn write_server_listing(&self, job: &CompileJob, listing: &Listing) -> Result<()> {
        write_json_record(&self.get_server_listing_path(job), listing).with_context(|| self.describe_write_failure())
    }

    pub fn read_server_listing(&self, job: &CompileJob) -> Option<Listing> {
        read_json_record(&self.get_server_listing_path(job))
    }

    fn describe_write_failure(&self) -> String {
        format!("its compiled code cannot be written to {}", self.directory.display())
    }

    pub fn describe_missing_entry(&self) -> String {
        format!("its compiled code is missing from {}; save the file again", self.directory.display())
    }

    fn open_entry(&self, digest: Digest) -> Option<(CacheEntry, File)> {
        Some((
            read_json_record(&self.get_entry_path(digest, "listing"))?,
            File::open(self.get_entry_path(digest, "code")).ok()?,
        ))
    }

    pub fn read_build_kind(&self, digest: Digest) -> Option<BuildKind> {
        self.open_entry(digest).map(|(entry, _)| entry.kind)
    }

    pub fn open_build(&self, job: &CompileJob) -> Option<Arc<PluginBuild>> {
        self.open_build_with_listing(job, || self.read_server_listing(job))
    }

    /// Returns the build of a server that failed to start. It lists nothing, and can be granted what it lacks.
    pub fn open_unlisted_server_build(&self, job: &CompileJob) -> Option<Arc<PluginBuild>> {
        self.open_build_with_listing(job, || Some(Listing { is_server: true, ..Listing::default() }))
    }

    fn open_build_with_listing(
        &self,
        job: &CompileJob,
        get_server_listing: impl FnOnce() -> Option<Listing>,
    ) -> Option<Arc<PluginBuild>> {
        let (CacheEntry { code_checksum, kind, listing }, file) = self.open_entry(job.digest)?;
        let listing = if kind == BuildKind::Plugin { listing } else { get_server_listing()? };
        let code = match kind {
            BuildKind::Package => CompiledCode::new(CachedPackage::new(self, job)),
            _ => CompiledCode::new(CachedCode::new(self, job, file, (kind, code_checksum))),
        };
        Some(PluginBuild::new(job.digest, listing, code))
    }

    pub fn open_or_compile(&self, job: &CompileJob) -> Result<Arc<PluginBuild>> {
        self.open_build(job).map_or_else(
            || job.run().and_then(|()| self.open_build(job).with_context(|| self.describe_missing_entry())),
            Ok,
        )
    }
}
