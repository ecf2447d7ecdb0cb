//! A server's own directories, under `/toolpen`. They have no protected paths and no journal.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;

use super::overlay::PackageOverlay;
use super::quota::StorageQuota;
use crate::home::create_private_directory;
use crate::package::{
    GUEST_CACHE_PATH, GUEST_HOME_PATH, GUEST_PACKAGE_PATH, GUEST_RUNTIME_PATH, GUEST_TEMPORARY_PATH, MAX_UNPACKED_SIZE,
    PackageMounts,
};
use crate::permissions::Access;
use crate::sandbox::imports::filesystem::directories::OpenDirectory;
use crate::sandbox::imports::filesystem::error::{FileErrorCode, FileResult};
use crate::sandbox::imports::filesystem::resolve::FileId;

pub struct Mount {
    /// For an overlay, the layer that is written.
    pub directory: OpenDirectory,
    /// `None` if the mount is read-only.
    pub quota: Option<Arc<StorageQuota>>,
    pub overlay: Option<PackageOverlay>,
}

pub struct ServerMounts {
    pub mounts: Vec<Mount>,
    persistent_path: PathBuf,
    persistent_id: FileId,
    temporary_path: PathBuf,
    package: Option<PackageMounts>,
    storage_limit: u64,
}

impl ServerMounts {
    pub fn open(
        persistent_path: &Path,
        temporary_path: &Path,
        package: Option<&PackageMounts>,
        storage_limit: u64,
    ) -> io::Result<Self> {
        let mut stored = vec![
            (create_mounted_directory(GUEST_HOME_PATH, &persistent_path.join("home"))?, None),
            (create_mounted_directory(GUEST_TEMPORARY_PATH, &temporary_path.join("tmp"))?, None),
        ];
        let mut mounts = Vec::new();
        if let Some(package) = package {
            let upper = create_mounted_directory(GUEST_PACKAGE_PATH, &persistent_path.join("package"))?;
            let lower = open_mounted_directory(GUEST_PACKAGE_PATH, &package.package_directory, Access::Read)?;
            let overlay = PackageOverlay::open(lower, &upper, persistent_path)?;
            stored.push((upper, Some(overlay)));
            mounts.extend(Mount::open_read_only(GUEST_RUNTIME_PATH, &package.runtime_directory)?);
            if package.is_preparing {
                let directory = create_mounted_directory(GUEST_CACHE_PATH, &package.cache_directory)?;
                let quota = StorageQuota::new(vec![directory.handle.clone()], MAX_UNPACKED_SIZE);
                mounts.push(Mount { directory, quota: Some(quota), overlay: None });
            } else {
                mounts.extend(Mount::open_read_only(GUEST_CACHE_PATH, &package.cache_directory)?);
            }
        }
        let quota = StorageQuota::new(stored.iter().map(|(it, _)| it.handle.clone()).collect(), storage_limit);
        let to_mount = |(directory, overlay)| Mount { directory, quota: Some(quota.clone()), overlay };
        mounts.extend(stored.into_iter().map(to_mount));
        Ok(Self {
            mounts,
            persistent_id: query_directory_id(persistent_path)?,
            persistent_path: persistent_path.into(),
            temporary_path: temporary_path.into(),
            package: package.cloned(),
            storage_limit,
        })
    }

    /// Returns new mounts if the state directory was moved or deleted, or `storage_limit` has changed.
    pub fn reopen_if_outdated(&self, storage_limit: u64) -> io::Result<Option<Self>> {
        let is_current = storage_limit == self.storage_limit
            && query_directory_id(&self.persistent_path).is_ok_and(|id| id == self.persistent_id);
        let reopen = || Self::open(&self.persistent_path, &self.temporary_path, self.package.as_ref(), storage_limit);
        (!is_current).then(reopen).transpose()
    }
}

impl Mount {
    /// Returns `None` if `path` does not exist.
    fn open_read_only(guest_path: &str, path: &Path) -> io::Result<Option<Self>> {
        match open_mounted_directory(guest_path, path, Access::Read) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            directory => Ok(Some(Self { directory: directory?, quota: None, overlay: None })),
        }
    }

    /// Returns the directory in which to change the entry at the normalized `relative_path`.
    pub fn prepare_change(&self, relative_path: &str) -> FileResult<&OpenDirectory> {
        let quota = self.quota.as_ref().ok_or(FileErrorCode::ReadOnly)?;
        if let Some(overlay) = &self.overlay {
            overlay.copy_up(&self.directory.handle, relative_path, quota)?;
        }
        Ok(&self.directory)
    }

    /// Returns the directory that has the entry at the normalized `relative_path`, for a read.
    pub fn select_layer(&self, relative_path: &str) -> &OpenDirectory {
        let is_written = || self.directory.handle.symlink_metadata(relative_path).is_ok();
        self.overlay.as_ref().filter(|_| !is_written()).map_or(&self.directory, |overlay| &overlay.lower)
    }
}

fn create_mounted_directory(guest_path: &str, path: &Path) -> io::Result<OpenDirectory> {
    create_private_directory(path)?;
    open_mounted_directory(guest_path, path, Access::Write)
}

fn open_mounted_directory(guest_path: &str, path: &Path, access: Access) -> io::Result<OpenDirectory> {
    let handle = Arc::new(Dir::open_ambient_dir(path, cap_std::ambient_authority())?);
    Ok(OpenDirectory {
        given: guest_path.into(),
        resolved: guest_path.into(),
        system_path: path.into(),
        handle,
        access,
    })
}

fn query_directory_id(path: &Path) -> io::Result<FileId> {
    Ok(FileId::of(&Dir::open_ambient_dir(path, cap_std::ambient_authority())?.dir_metadata()?))
}
