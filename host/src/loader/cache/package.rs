//! A package in the cache: `DIGEST.package/` has its manifest, its files, and its bytecode for each runtime.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::{CodeCache, read_json_record, write_json_record};
use crate::home::create_private_directory;
use crate::loader::compiler::CompileJob;
use crate::loader::stamp::FileChangeStamp;
use crate::model::Digest;
use crate::package::{PackageManifest, PackageMounts, ServerPackage};
use crate::sandbox::{LinkedComponent, NativeCodeSource, Sandbox};

pub const PACKAGE_DIRECTORY_EXTENSION: &str = "package";

/// The code of each runtime, which all of its packages share.
pub type LoadedRuntimes = Mutex<HashMap<Digest, Arc<LinkedComponent>>>;

/// What a package runs on, given the runtimes that are installed now.
pub struct PackageLayout {
    pub snapshot_path: PathBuf,
    pub snapshot_digest: Digest,
    pub mounts: PackageMounts,
}

impl CodeCache {
    fn get_package_path(&self, digest: Digest, name: &str) -> PathBuf {
        self.get_entry_path(digest, PACKAGE_DIRECTORY_EXTENSION).join(name)
    }

    pub fn extract_package(&self, digest: Digest, package: &ServerPackage<'_>) -> Result<()> {
        let manifest_path = self.get_package_path(digest, "manifest");
        write_json_record(&manifest_path, &package.manifest).with_context(|| self.describe_write_failure())?;
        self.fill_directory_once(&self.get_package_path(digest, "files"), |directory| package.extract_files(directory))
    }

    /// Unless `directory` exists, has `fill` write a staging directory and renames that. The caller has the entry's lock.
    pub fn fill_directory_once(&self, directory: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if directory.exists() {
            return Ok(());
        }
        let staging_directory = directory.with_extension("part");
        fs::remove_dir_all(&staging_directory).ok();
        create_private_directory(&staging_directory).with_context(|| self.describe_write_failure())?;
        fill(&staging_directory).inspect_err(|_| drop(fs::remove_dir_all(&staging_directory)))?;
        fs::rename(&staging_directory, directory).with_context(|| self.describe_write_failure())
    }

    pub fn find_package_layout(&self, digest: Digest) -> Result<PackageLayout> {
        let manifest: PackageManifest = read_json_record(&self.get_package_path(digest, "manifest"))
            .with_context(|| self.describe_missing_entry())?;
        let runtime_directory = manifest.runtime.find_directory(&self.home).with_context(|| {
            let name = manifest.runtime.as_str();
            format!(
                "the {name} runtime is not installed; `toolpen add` of this file builds it, and so does `make runtimes`"
            )
        })?;
        let snapshot_path = manifest.select_runtime_snapshot(&runtime_directory)?;
        let snapshot_digest = self.get_file_digest(&snapshot_path)?;
        let mounts = PackageMounts {
            entry: manifest.entry,
            package_directory: self.get_package_path(digest, "files"),
            runtime_directory: runtime_directory.join("lib"),
            cache_directory: self.get_package_path(digest, &snapshot_digest.to_string()),
            is_preparing: false,
        };
        Ok(PackageLayout { snapshot_path, snapshot_digest, mounts })
    }

    /// Hashes `path` only if it has changed, since hashing a runtime takes as long as starting a server.
    fn get_file_digest(&self, path: &Path) -> Result<Digest> {
        let record_path = self.get_entry_path(Digest::from_bytes(path.as_os_str().as_encoded_bytes()), "digest");
        let hash_file = || {
            let file = File::open(path)?;
            let stamp = FileChangeStamp::from_metadata(&file.metadata()?);
            if let Some((_, digest)) = read_json_record(&record_path).filter(|it: &(_, Digest)| stamp == it.0) {
                return Ok(digest);
            }
            let (is_stamp_reliable, digest) = (stamp.is_reliable(), Digest::from_reader(file)?);
            if is_stamp_reliable {
                write_json_record(&record_path, &(stamp, digest)).ok();
            }
            std::io::Result::Ok(digest)
        };
        hash_file().with_context(|| format!("cannot read {}", path.display()))
    }

    fn load_package(&self, digest: Digest, sandbox: &Sandbox) -> Result<Arc<LinkedComponent>> {
        let PackageLayout { snapshot_digest, mounts, .. } = self.find_package_layout(digest)?;
        ensure!(mounts.package_directory.exists() && mounts.cache_directory.exists(), self.describe_missing_entry());
        let runtimes = &mut *self.runtimes.lock();
        let runtime = match runtimes.get(&snapshot_digest) {
            Some(runtime) => runtime,
            None => runtimes.entry(snapshot_digest).or_insert(Arc::new(self.load_code(snapshot_digest, sandbox)?)),
        };
        Ok(Arc::new(runtime.with_package(mounts)))
    }
}

pub struct CachedPackage {
    cache: CodeCache,
    job: CompileJob,
    files_directory: PathBuf,
}

impl CachedPackage {
    pub fn new(cache: &CodeCache, job: &CompileJob) -> Self {
        Self { cache: cache.clone(), job: job.clone(), files_directory: cache.get_package_path(job.digest, "files") }
    }
}

impl NativeCodeSource for CachedPackage {
    /// After an upgrade of the runtime, the compile job prepares the package for it.
    fn load(&self, sandbox: &Sandbox) -> Result<Arc<LinkedComponent>> {
        let load = || self.cache.load_package(self.job.digest, sandbox);
        load().or_else(|_| self.job.run().and_then(|()| load()))
    }

    fn needs_reload(&self) -> bool {
        !self.files_directory.exists()
    }
}
