//! Maps cached native code into memory, and compiles it again if it is missing or damaged.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};

use super::{BuildKind, CodeCache};
use crate::descriptors::raise_descriptor_limit;
use crate::home::read_in_chunks;
use crate::loader::compiler::CompileJob;
use crate::model::Digest;
use crate::sandbox::{LinkedComponent, NativeCodeSource, Sandbox};

/// What a code file holds, and its checksum.
type CodeIdentity = (BuildKind, u32);

pub struct CachedCode {
    cache: CodeCache,
    job: CompileJob,
    pinned: Option<PinnedCodeFile>,
}

impl CachedCode {
    pub fn new(cache: &CodeCache, job: &CompileJob, file: File, identity: CodeIdentity) -> Self {
        Self { cache: cache.clone(), job: job.clone(), pinned: PinnedCodeFile::try_new(file, identity) }
    }
}

impl NativeCodeSource for CachedCode {
    fn load(&self, sandbox: &Sandbox) -> Result<Arc<LinkedComponent>> {
        let (cache, digest) = (&self.cache, self.job.digest);
        let load_from_cache = || cache.load_code(digest, sandbox);
        let recompile = || {
            fs::remove_file(cache.get_entry_path(digest, "listing")).ok();
            self.job.run()
        };
        let pinned = (self.pinned.as_ref())
            .and_then(|PinnedCodeFile(file, identity)| cache.map_code(digest, file, *identity, sandbox).ok());
        let program = pinned.map_or_else(load_from_cache, Ok).or_else(|_| recompile().and_then(|()| load_from_cache()));
        program.map(Arc::new)
    }
}

/// An open code file. It keeps a build callable if both the cache and the plugin's file change.
struct PinnedCodeFile(File, CodeIdentity);

static PINNED_CODE_FILE_COUNT: AtomicUsize = AtomicUsize::new(0);

impl PinnedCodeFile {
    /// Returns `None` once pinned files take an eighth of the process's descriptors.
    fn try_new(file: File, identity: CodeIdentity) -> Option<Self> {
        let has_room = PINNED_CODE_FILE_COUNT.fetch_add(1, Ordering::Relaxed) < raise_descriptor_limit() / 8;
        has_room.then_some(Self(file, identity))
    }
}

impl Drop for PinnedCodeFile {
    fn drop(&mut self) {
        PINNED_CODE_FILE_COUNT.fetch_sub(1, Ordering::Relaxed);
    }
}

impl CodeCache {
    pub fn load_code(&self, digest: Digest, sandbox: &Sandbox) -> Result<LinkedComponent> {
        let (entry, file) = self.open_entry(digest).with_context(|| self.describe_missing_entry())?;
        self.map_code(digest, &file, (entry.kind, entry.code_checksum), sandbox)
    }

    fn map_code(
        &self,
        digest: Digest,
        mut file: &File,
        (kind, checksum): CodeIdentity,
        sandbox: &Sandbox,
    ) -> Result<LinkedComponent> {
        file.rewind()?;
        let path = self.get_entry_path(digest, "code");
        ensure!(compute_checksum(file)? == checksum, "its compiled code in {} is damaged", path.display());
        #[cfg(unix)]
        let path = std::path::PathBuf::from(format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)));
        // SAFETY: the checksum shows that this is what the compiler wrote. No plugin can access the cache, and
        // toolpen replaces files there rather than writing into them.
        unsafe { if kind == BuildKind::Plugin { sandbox.load(&path) } else { sandbox.load_server(&path) } }
    }
}

fn compute_checksum(file: &File) -> io::Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    read_in_chunks(file, |chunk| hasher.update(chunk))?;
    Ok(hasher.finalize())
}
