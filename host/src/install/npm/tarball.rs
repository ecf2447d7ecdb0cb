//! Extracts npm tarballs, without the files that a server can never use.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::Dir;
use flate2::read::GzDecoder;
use tar::EntryType;

use crate::config::MIB;
use crate::install::packaging::{SizeBudget, is_native_binary};

/// This includes the headers, which the tar reader buffers.
const MAX_UNPACKED_TARBALL_SIZE: u64 = 512 * MIB;

const UNUSED_FILE_SUFFIXES: [&str; 7] =
    [".js.map", ".mjs.map", ".cjs.map", ".ts.map", ".mts.map", ".cts.map", ".tsbuildinfo"];
const TYPE_DECLARATION_SUFFIXES: [&str; 4] = [".d.ts", ".d.mts", ".d.cts", ".js.flow"];

/// Replaces `directory` with the tarball's contents. Native binaries become empty files, so that the runtime can
/// name the cause when a server loads one. Returns whether the package has a native addon.
pub fn extract_tarball(tarball: &Path, directory: &Path, budget: &mut SizeBudget) -> Result<bool> {
    // It exists if a dependent's tarball bundles another version.
    if directory.exists() {
        fs::remove_dir_all(directory)?;
    }
    fs::create_dir_all(directory)?;
    let root = Dir::open_ambient_dir(directory, cap_std::ambient_authority())?;
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(tarball)?).take(MAX_UNPACKED_TARBALL_SIZE));
    let mut has_native_addon = false;
    for entry in archive.entries()? {
        let mut entry = entry.context("the archive is damaged")?;
        let archive_path = entry.path()?.into_owned();
        let path = strip_top_directory(&archive_path)?;
        ensure!(
            entry.raw_file_position().saturating_add(entry.size()) <= MAX_UNPACKED_TARBALL_SIZE,
            "its unpacked size exceeds the limit of {} MiB",
            MAX_UNPACKED_TARBALL_SIZE / MIB
        );
        budget.charge_file(entry.size())?;
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous => {}
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            EntryType::Symlink | EntryType::Link => {
                bail!("{archive_path:?} is a link, which could point outside the package's directory")
            }
            _ => bail!("{archive_path:?} is not a regular file"),
        }
        let Some(file_name) = path.file_name().map(|name| name.to_string_lossy()) else { continue };
        has_native_addon |= file_name.ends_with(".node") || path == Path::new("binding.gyp");
        if is_unused_file(&file_name) {
            continue;
        }
        let mut write_file = || {
            path.parent().map_or(Ok(()), |parent| root.create_dir_all(parent))?;
            let (mut file, mut header) = (root.create(&path)?, Vec::new());
            entry.by_ref().take(4).read_to_end(&mut header)?;
            if !is_native_binary(&file_name, &header) {
                io::copy(&mut header.as_slice().chain(&mut entry), &mut file)?;
            }
            io::Result::Ok(())
        };
        write_file().with_context(|| format!("cannot extract {archive_path:?}"))?;
    }
    Ok(has_native_addon)
}

/// The top directory is usually `package`, but npm accepts any name.
fn strip_top_directory(path: &Path) -> Result<PathBuf> {
    let is_inside = path.components().all(|component| matches!(component, Component::Normal(_) | Component::CurDir));
    ensure!(is_inside, "{path:?} is outside the package's directory");
    Ok(path.components().skip_while(|component| *component == Component::CurDir).skip(1).collect())
}

fn is_unused_file(file_name: &str) -> bool {
    let has_suffix = |suffix: &&str| file_name.ends_with(suffix);
    // The TypeScript compiler reads its `lib.*.d.ts` at run time.
    UNUSED_FILE_SUFFIXES.iter().any(has_suffix)
        || (TYPE_DECLARATION_SUFFIXES.iter().any(has_suffix) && !file_name.starts_with("lib."))
}
