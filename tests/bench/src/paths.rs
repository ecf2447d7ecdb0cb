//! Paths in the checkout.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub fn get_checkout_path(relative_path: &str) -> PathBuf {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    checkout.expect("the manifest is in tests/bench").join(relative_path)
}

pub fn get_cargo_target_path(relative_path: &str) -> PathBuf {
    get_checkout_path("target").join(relative_path)
}

/// Creates the directory on the checkout's file system, because the system's temporary directory may be a tmpfs.
pub fn create_scratch_directory() -> Result<TempDir> {
    let parent = get_cargo_target_path("bench/scratch");
    fs::create_dir_all(&parent)?;
    Ok(tempfile::tempdir_in(parent)?)
}

pub fn read_build_output(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("failed to read {}; run `make bench-setup` to build it", path.display()))
}
