//! Bounds the size of a server's own directories by the `storage` setting.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Weak};

use cap_fs_ext::{DirExt, MetadataExt};
use cap_std::fs::{Dir, Metadata};
use parking_lot::Mutex;

use crate::sandbox::imports::filesystem::error::{FileErrorCode, FileResult};
use crate::sandbox::imports::filesystem::operation::OpenedFileWithPath;
use crate::sandbox::imports::filesystem::resolve::FileId;

/// What a file or a directory counts beside its length, since each takes an inode and a block.
pub const STORAGE_BYTES_PER_ENTRY: u64 = 4096;

/// These keep every entry within reach of `toolpen backup`, and of the deletion of the temporary directory.
const MAX_STORED_PATH_LENGTH: usize = 768;
const MAX_STORED_PATH_DEPTH: usize = 64;

/// Other instances write to the same directories, so one reserves this fraction of the limit between measurements.
const MEASUREMENTS_PER_LIMIT: u64 = 8;

/// A file counts with its length, also if it is sparse. Only a measurement releases the space of deleted data.
pub struct StorageQuota {
    directories: Vec<Arc<Dir>>,
    limit: u64,
    /// What can be reserved before the next measurement.
    available_bytes: Mutex<u64>,
    /// A deleted file keeps its space until it is closed.
    open_files: Mutex<Vec<Weak<OpenedFileWithPath>>>,
}

impl StorageQuota {
    pub fn new(directories: Vec<Arc<Dir>>, limit: u64) -> Arc<Self> {
        Arc::new(Self { directories, limit, available_bytes: Mutex::new(0), open_files: Mutex::default() })
    }

    pub fn reserve(&self, byte_count: u64) -> FileResult<()> {
        let mut available_bytes = self.available_bytes.lock();
        if byte_count > *available_bytes {
            let free_bytes = self.limit.saturating_sub(self.measure_used_bytes()?);
            *available_bytes = free_bytes.min(byte_count.max(self.limit / MEASUREMENTS_PER_LIMIT));
        }
        *available_bytes = available_bytes.checked_sub(byte_count).ok_or(FileErrorCode::StorageFull)?;
        Ok(())
    }

    pub fn reserve_entry(&self, relative_path: &str) -> FileResult<()> {
        verify_path_limits(relative_path)?;
        self.reserve(STORAGE_BYTES_PER_ENTRY)
    }

    /// Fails if moving the entry `name` of `parent` to the relative path `destination` would make a path too long.
    pub fn verify_move(parent: &Dir, name: &str, is_directory: bool, destination: &str) -> io::Result<()> {
        verify_path_limits(destination)?;
        match is_directory {
            true => visit_tree(&parent.open_dir_nofollow(name)?, destination, &mut |path, _| verify_path_limits(path)),
            false => Ok(()),
        }
    }

    pub fn register_open_file(&self, file: &Arc<OpenedFileWithPath>) {
        let mut open_files = self.open_files.lock();
        open_files.retain(|file| file.strong_count() > 0);
        open_files.push(Arc::downgrade(file));
    }

    fn measure_used_bytes(&self) -> io::Result<u64> {
        let mut used_bytes = 0_u64;
        let mut add_entry = |metadata: &Metadata| {
            let length = if metadata.is_file() { metadata.len() } else { 0 };
            used_bytes = used_bytes.saturating_add(length).saturating_add(STORAGE_BYTES_PER_ENTRY);
        };
        for directory in &self.directories {
            visit_tree(directory, "", &mut |_, metadata| {
                add_entry(metadata);
                Ok(())
            })?;
        }
        let mut deleted_ids = HashSet::new();
        for held in self.open_files.lock().iter().filter_map(Weak::upgrade) {
            let metadata = Metadata::from_file(&held.file)?;
            if metadata.nlink() == 0 && deleted_ids.insert(FileId::of(&metadata)) {
                add_entry(&metadata);
            }
        }
        Ok(used_bytes)
    }
}

fn verify_path_limits(relative_path: &str) -> io::Result<()> {
    match relative_path.len() <= MAX_STORED_PATH_LENGTH && relative_path.split('/').count() <= MAX_STORED_PATH_DEPTH {
        true => Ok(()),
        false => Err(ErrorKind::InvalidFilename.into()),
    }
}

/// Passes each entry beneath `directory`, whose own relative path is `path`, to `visit`. It follows no symlink.
pub fn visit_tree(
    directory: &Dir,
    path: &str,
    visit: &mut dyn FnMut(&str, &Metadata) -> io::Result<()>,
) -> io::Result<()> {
    for entry in directory.entries()? {
        let name = entry?.file_name();
        let entry_path = format!("{path}{}{}", if path.is_empty() { "" } else { "/" }, name.to_string_lossy());
        let result = directory.symlink_metadata(&name).and_then(|metadata| {
            visit(&entry_path, &metadata)?;
            if metadata.is_dir() {
                visit_tree(&directory.open_dir_nofollow(&name)?, &entry_path, visit)
            } else {
                Ok(())
            }
        });
        match result {
            // Another instance has deleted it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => result?,
        }
    }
    Ok(())
}
