//! `/toolpen/package`: the package's files, beneath a layer that takes the server's writes.
//!
//! A file of the package is copied to the upper layer before it changes, and cannot be deleted or renamed.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::quota::{STORAGE_BYTES_PER_ENTRY, StorageQuota, visit_tree};
use crate::atomic_file::{FileReplacement, NewFileAccess};
use crate::home::create_private_directory;
use crate::model::Digest;
use crate::sandbox::imports::filesystem::directories::OpenDirectory;
use crate::sandbox::imports::filesystem::error::FileResult;

pub struct PackageOverlay {
    pub lower: OpenDirectory,
    /// Has an empty file for each copy, whose name identifies the path and the contents of the original.
    origins_directory: PathBuf,
}

impl PackageOverlay {
    /// Moves each entry of `upper` that would shadow other contents than it was copied from to `superseded/`.
    pub fn open(lower: OpenDirectory, upper: &OpenDirectory, persistent_path: &Path) -> io::Result<Self> {
        let overlay = Self { lower, origins_directory: persistent_path.join("origins") };
        let mut stale_paths = Vec::new();
        visit_tree(&upper.handle, "", &mut |path, metadata| {
            let is_stale = overlay.lower.handle.symlink_metadata(path).is_ok_and(|original| {
                let is_copy = || overlay.compute_origin_path(path).is_ok_and(|origin| origin.exists());
                if original.is_dir() { !metadata.is_dir() } else { metadata.is_dir() || !is_copy() }
            });
            stale_paths.extend(is_stale.then(|| path.to_owned()));
            Ok(())
        })?;
        for path in stale_paths {
            let destination = persistent_path.join("superseded").join(&path);
            fs::remove_dir_all(&destination).or_else(|_| fs::remove_file(&destination)).ok();
            create_private_directory(destination.parent().expect("it is inside a directory"))?;
            match fs::rename(upper.system_path.join(path), destination) {
                // Another instance has moved it.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result?,
            }
        }
        Ok(overlay)
    }

    pub fn is_in_package(&self, relative_path: &str) -> bool {
        self.lower.handle.symlink_metadata(relative_path).is_ok()
    }

    /// Gives `upper` what the package has at the normalized `relative_path` and at each of its ancestors.
    pub fn copy_up(&self, upper: &Dir, relative_path: &str, quota: &StorageQuota) -> FileResult<()> {
        let ends = relative_path.match_indices('/').map(|(index, _)| index).chain([relative_path.len()]);
        for path in ends.map(|end| &relative_path[..end]).filter(|path| upper.symlink_metadata(path).is_err()) {
            let Ok(original) = self.lower.handle.symlink_metadata(path) else { break };
            if original.is_dir() {
                quota.reserve(STORAGE_BYTES_PER_ENTRY)?;
                upper.create_dir_all(path)?;
            } else {
                quota.reserve(STORAGE_BYTES_PER_ENTRY + original.len())?;
                self.copy_file(upper, path)?;
            }
        }
        Ok(())
    }

    fn copy_file(&self, upper: &Dir, path: &str) -> io::Result<()> {
        create_private_directory(&self.origins_directory)?;
        fs::write(self.compute_origin_path(path)?, "")?;
        let (parent, name) = path.rsplit_once('/').unwrap_or((".", path));
        let copy = FileReplacement::begin(upper.open_dir(parent)?, name.as_ref(), NewFileAccess::Default)?;
        io::copy(&mut self.lower.handle.open(path)?, &mut copy.file())?;
        copy.commit()
    }

    fn compute_origin_path(&self, path: &str) -> io::Result<PathBuf> {
        let contents = Digest::from_reader(self.lower.handle.open(path)?)?;
        Ok(self.origins_directory.join(Digest::from_bytes(format!("{contents}{path}").as_bytes()).to_short_hex()))
    }
}
