//! The temporary directory in which a package's files are assembled.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::hints::ServerDescription;
use super::project_files::ProjectFileFilter;
use crate::home::{Home, create_private_directory};
use crate::install::filesystem::delete_old_entries;
use crate::package::{MAX_FILE_COUNT, MAX_UNPACKED_SIZE, ServerPackage};

/// The directory of a package that holds the user's own project or script.
pub const PROJECT_DIRECTORY_NAME: &str = "project";

/// A command that is killed leaves its directory behind.
const ABANDONED_DIRECTORY_LIFETIME: Duration = Duration::from_hours(24);

/// The first bytes of ELF and 64-bit Mach-O files.
const NATIVE_BINARY_SIGNATURES: [&[u8]; 2] = [b"\x7fELF", b"\xcf\xfa\xed\xfe"];
const NATIVE_BINARY_SUFFIXES: [&str; 5] = [".node", ".exe", ".dll", ".dylib", ".pyd"];

pub struct StagingDirectory {
    pub budget: SizeBudget,
    root: PathBuf,
    temporary_directory: TempDir,
}

/// Counts files against the limits of a package.
#[derive(Default)]
pub struct SizeBudget {
    total_size: u64,
    file_count: usize,
}

impl SizeBudget {
    pub fn charge_file(&mut self, size: u64) -> Result<()> {
        (self.total_size, self.file_count) = (self.total_size.saturating_add(size), self.file_count + 1);
        ensure!(self.file_count <= MAX_FILE_COUNT, "the server exceeds the limit of {MAX_FILE_COUNT} files");
        ensure!(
            self.total_size <= MAX_UNPACKED_SIZE,
            "the server's size exceeds the limit of {} GiB",
            MAX_UNPACKED_SIZE >> 30
        );
        Ok(())
    }
}

impl StagingDirectory {
    pub fn create(home: &Home) -> Result<Self> {
        let parent = home.cache_directory().join("staging");
        delete_old_entries(&parent, ABANDONED_DIRECTORY_LIFETIME);
        let create = || {
            create_private_directory(&parent)?;
            let temporary_directory = tempfile::tempdir_in(&parent)?;
            // This ends a bundler's search for the package that a file belongs to.
            fs::write(temporary_directory.path().join("package.json"), "{}")?;
            let root = dunce::canonicalize(temporary_directory.path())?.join("package");
            fs::create_dir(&root)?;
            anyhow::Ok(Self { budget: SizeBudget::default(), root, temporary_directory })
        };
        create().with_context(|| format!("cannot create a directory in {}", parent.display()))
    }

    /// Returns the canonical directory that becomes `/toolpen/package`.
    pub fn get_root(&self) -> &Path {
        &self.root
    }

    /// Returns a directory for files that do not go into the package.
    pub fn get_work_directory(&self) -> &Path {
        self.temporary_directory.path()
    }

    /// Copies `files`, which are relative to the canonical `directory`, to [`PROJECT_DIRECTORY_NAME`]. The project's
    /// own code selects them, so those that a server may not read are skipped.
    pub fn copy_project_files(&mut self, directory: &Path, files: &[PathBuf], home: &Home) -> Result<()> {
        let filter = ProjectFileFilter::new(directory, home);
        for path in files.iter().filter(|path| filter.allows_file(path)) {
            let (source, destination) = (directory.join(path), self.root.join(PROJECT_DIRECTORY_NAME).join(path));
            let mut copy = || {
                let (mut file, mut header) = (File::open(&source)?, Vec::new());
                self.budget.charge_file(file.metadata()?.len())?;
                file.by_ref().take(4).read_to_end(&mut header)?;
                destination.parent().map_or(Ok(()), fs::create_dir_all)?;
                let mut output = File::create(&destination)?;
                if !is_native_binary(&path.to_string_lossy(), &header) {
                    std::io::copy(&mut header.as_slice().chain(file), &mut output)?;
                }
                anyhow::Ok(())
            };
            copy().with_context(|| format!("cannot copy {}", source.display()))?;
        }
        Ok(())
    }

    pub fn encode_package(&self, description: ServerDescription) -> Result<Vec<u8>> {
        ServerPackage::encode(&description.into_manifest(), &self.root)
    }
}

/// `header` is the first four bytes of the file.
pub fn is_native_binary(file_name: &str, header: &[u8]) -> bool {
    NATIVE_BINARY_SIGNATURES.contains(&header)
        || NATIVE_BINARY_SUFFIXES.iter().any(|suffix| file_name.ends_with(suffix))
}

pub fn read_json_file(path: &Path) -> Result<serde_json::Value> {
    let read = || anyhow::Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Returns `path` with `/` as the separator on every system.
pub fn format_relative_path(path: &Path) -> String {
    path.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/")
}
