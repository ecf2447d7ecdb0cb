//! A package's files, as a gzipped tar archive of regular files without times, owners or modes.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cap_std::fs::Dir;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

pub const MAX_UNPACKED_SIZE: u64 = 1 << 30;
pub const MAX_FILE_COUNT: usize = 200_000;

pub fn pack_directory(directory: &Path) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::new(3)));
    for entry in ignore::WalkBuilder::new(directory).standard_filters(false).sort_by_file_name(Ord::cmp).build() {
        let entry = entry?;
        if entry.file_type().is_some_and(|file_type| file_type.is_file()) {
            let file = File::open(entry.path())?;
            let mut header = tar::Header::new_gnu();
            header.set_size(file.metadata()?.len());
            header.set_mode(0o644);
            archive.append_data(&mut header, entry.path().strip_prefix(directory)?, file)?;
        }
    }
    Ok(archive.into_inner()?.finish()?)
}

pub fn unpack_archive(archive: &[u8], directory: &Path) -> Result<()> {
    let directory = Dir::open_ambient_dir(directory, cap_std::ambient_authority())?;
    // The second limit covers the headers, which the tar reader buffers.
    let mut archive =
        tar::Archive::new(GzDecoder::new(archive).take(MAX_UNPACKED_SIZE + (MAX_FILE_COUNT << 11) as u64));
    let mut total_size = 0_u64;
    for (index, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        total_size = total_size.saturating_add(entry.size());
        ensure!(index < MAX_FILE_COUNT, "there are more than {MAX_FILE_COUNT} files");
        ensure!(total_size <= MAX_UNPACKED_SIZE, "they are larger than {} GiB", MAX_UNPACKED_SIZE >> 30);
        ensure!(entry.header().entry_type().is_file(), "{path:?} is not a regular file");
        let is_relative = path.components().all(|component| matches!(component, std::path::Component::Normal(_)));
        ensure!(is_relative, "{path:?} is outside the package");
        let mut write_file = || {
            path.parent().map_or(Ok(()), |parent| directory.create_dir_all(parent))?;
            io::copy(&mut entry, &mut directory.create(&path)?)
        };
        write_file().with_context(|| format!("cannot write {path:?}"))?;
    }
    Ok(())
}
