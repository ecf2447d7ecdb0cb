//! The system calls on a checked entry. Each change is journaled first, and none follows a symlink.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use cap_fs_ext::{
    DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsMaybeDirExt, OpenOptionsSyncExt, SystemTimeSpec,
};
use cap_std::fs::{Dir, Metadata, OpenOptions};

use super::directories::OpenDirectory;
use super::error::{FileError, FileErrorCode, FileResult};
use super::guard::{AuthorizedFileEntry, AuthorizedRename};
use super::lock::FileDraftLock;
use super::operation::{FileOperation, ModifyOperation, OpenedFileWithPath, ReadOperation};
use super::resolve::{FileId, ResolvedEntry};
use super::server::StorageQuota;
use crate::atomic_file::{FileReplacement, NewFileAccess};
use crate::audit::{CallAudit, DirectoryEntryLocation, PendingFileChange};
use crate::permissions::paths::strip_directory_prefix;

/// The flags of `open-at`.
#[derive(Clone, Copy, Default)]
pub struct FileOpenRequest {
    pub reads: bool,
    pub writes: bool,
    pub creates: bool,
    pub is_exclusive: bool,
    pub truncates: bool,
    pub expects_directory: bool,
    pub is_synchronized: bool,
}

/// What is compared to detect that a file was replaced or written.
#[derive(Clone, Copy, PartialEq)]
pub struct FileVersion {
    id: FileId,
    size: u64,
    modification_time: Option<cap_std::time::SystemTime>,
}

impl FileVersion {
    /// Returns `None` if the entry does not exist.
    fn read(entry: &ResolvedEntry) -> io::Result<Option<Self>> {
        let metadata = match entry.parent.symlink_metadata(&entry.name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            metadata => metadata?,
        };
        Ok(Some(Self { id: FileId::of(&metadata), size: metadata.len(), modification_time: metadata.modified().ok() }))
    }
}

/// An owned [`DirectoryEntryLocation`].
pub struct JournaledFileLocation {
    parent: Arc<Dir>,
    name: String,
    path: PathBuf,
}

impl JournaledFileLocation {
    pub fn as_borrowed_location(&self) -> DirectoryEntryLocation<'_> {
        DirectoryEntryLocation { parent: &self.parent, name: self.name.as_ref(), path: &self.path }
    }
}

impl<Operation: FileOperation> AuthorizedFileEntry<'_, Operation> {
    pub fn to_journaled_file_location(&self) -> JournaledFileLocation {
        let entry = self.resolved_entry();
        JournaledFileLocation { parent: entry.parent.clone(), name: entry.name.clone(), path: self.to_system_path() }
    }

    fn get_root_directory(&self) -> &OpenDirectory {
        self.mount().map_or_else(|| &*self.guard().directories()[self.path().directory_index], |mount| &mount.directory)
    }

    fn get_relative_path(&self) -> &str {
        strip_directory_prefix(&self.path().real, &self.get_root_directory().resolved).unwrap_or(".")
    }

    fn to_system_path(&self) -> PathBuf {
        let (root, relative_path) = (&self.get_root_directory().system_path, self.get_relative_path());
        let mut path = PathBuf::with_capacity(root.as_os_str().len() + 1 + relative_path.len());
        path.push(root);
        path.extend(relative_path.split('/').filter(|name| *name != "."));
        path
    }

    /// Adds the file to those that the audit log lists as read.
    pub fn record_read(&self) {
        if self.mount().is_none() {
            self.guard().inputs().audit.record_activity(|audit| audit.record_file_read(&self.to_system_path()));
        }
    }

    fn open_with(&self, options: &mut OpenOptions) -> FileResult<(OpenedFileWithPath, Metadata)> {
        let entry = self.resolved_entry();
        let file = entry.parent.open_with(&entry.name, options.follow(FollowSymlinks::No).nonblock(true))?.into_std();
        let metadata = Metadata::from_file(&file)?;
        self.check_openable(&metadata)?;
        Ok((OpenedFileWithPath { file, id: FileId::of(&metadata), path: self.path().clone() }, metadata))
    }
}

impl AuthorizedFileEntry<'_, ReadOperation> {
    /// Opens a file or a directory, and also returns whether it is a directory.
    pub fn open_for_reading(&self, expects_directory: bool) -> FileResult<(OpenedFileWithPath, bool)> {
        let metadata = self.get_metadata()?;
        if expects_directory && !metadata.is_dir() {
            return Err(FileErrorCode::NotDirectory.into());
        }
        self.check_openable(metadata)?;
        let (held, metadata) = self.open_with(OpenOptions::new().read(true).maybe_dir(true))?;
        if !metadata.is_dir() {
            self.record_read();
        }
        Ok((held, metadata.is_dir()))
    }

    pub fn read_symlink(&self) -> FileResult<String> {
        let entry = self.resolved_entry();
        let target = entry.parent.read_link_contents(&entry.name)?;
        // An absolute target would reveal a path outside the open directories.
        if target.has_root() {
            return Err(io::Error::from(ErrorKind::PermissionDenied).into());
        }
        Ok(target.into_os_string().into_string().map_err(|_| FileErrorCode::IllegalByteSequence)?)
    }
}

impl AuthorizedFileEntry<'_, ModifyOperation> {
    /// Runs `change`, which `begin` journals unless the entry is in a mount.
    fn run_change<T>(
        &self,
        begin: impl Fn(&CallAudit) -> io::Result<PendingFileChange>,
        change: impl FnOnce() -> FileResult<T>,
    ) -> FileResult<T> {
        if self.mount().is_some() { change() } else { self.guard().run_journaled(begin, change) }
    }

    fn reserve_new_entry(&self) -> FileResult<()> {
        let result = self.storage_quota().map_or(Ok(()), |quota| quota.reserve_entry(self.get_relative_path()));
        self.guard().record_if_denied(result)
    }

    /// An overlay cannot hide an entry of the package.
    fn verify_not_in_package(&self) -> FileResult<()> {
        match self.mount().and_then(|mount| mount.overlay.as_ref()) {
            Some(overlay) if overlay.is_in_package(self.get_relative_path()) => Err(FileErrorCode::ReadOnly.into()),
            _ => Ok(()),
        }
    }

    /// Opens the file with the access that an exclusive lock needs. Nothing may be written through the result.
    pub fn open_for_locking(&self) -> FileResult<OpenedFileWithPath> {
        self.check_openable(self.get_metadata()?)?;
        Ok(self.open_with(OpenOptions::new().read(true).write(true))?.0)
    }

    pub fn open_for_writing(&self, request: FileOpenRequest) -> FileResult<OpenedFileWithPath> {
        let exists = match &self.resolved_entry().metadata {
            Some(_) if request.creates && request.is_exclusive => return Err(FileErrorCode::Exist.into()),
            Some(metadata) if metadata.is_dir() => return Err(FileErrorCode::IsDirectory.into()),
            Some(metadata) => self.check_openable(metadata).map(|()| true)?,
            None if request.creates => self.reserve_new_entry().map(|()| false)?,
            None => return Err(FileErrorCode::NoEntry.into()),
        };
        let location = self.to_journaled_file_location();
        let open = || {
            let mut options = OpenOptions::new();
            options.read(request.reads).write(true).create(request.creates);
            let (held, metadata) = self.open_with(options.create_new(request.creates && request.is_exclusive))?;
            // `O_TRUNC` would take effect before the opened file is checked.
            if request.truncates && metadata.len() > 0 {
                held.file.set_len(0)?;
            }
            Ok(held)
        };
        let held = self.run_change(|audit| audit.begin_write(location.as_borrowed_location()), open)?;
        if exists && request.reads && !request.truncates {
            self.record_read();
        }
        Ok(held)
    }

    pub fn create_directory(&self) -> FileResult<()> {
        if self.resolved_entry().metadata.is_some() {
            return Err(FileErrorCode::Exist.into());
        }
        self.reserve_new_entry()?;
        let location = self.to_journaled_file_location();
        let create = || Ok(location.parent.create_dir(&location.name)?);
        self.run_change(|audit| audit.begin_create_directory(location.as_borrowed_location()), create)
    }

    pub fn remove(&self, expects_directory: bool) -> FileResult<()> {
        let location = self.to_journaled_file_location();
        match (self.get_metadata()?.is_dir(), expects_directory) {
            (true, false) => return Err(FileErrorCode::IsDirectory.into()),
            (false, true) => return Err(FileErrorCode::NotDirectory.into()),
            _ if location.name == "." => return Err(FileErrorCode::Invalid.into()),
            _ => self.guard().record_name_change(),
        }
        self.verify_not_in_package()?;
        let remove = || match expects_directory {
            true => Ok(location.parent.remove_dir(&location.name)?),
            false => Ok(location.parent.remove_file_or_symlink(&location.name)?),
        };
        self.run_change(|audit| audit.begin_remove(location.as_borrowed_location()), remove)
    }

    /// `None` leaves a time unchanged. The journal does not record times.
    pub fn set_times(&self, accessed: Option<SystemTime>, modified: Option<SystemTime>) -> FileResult<()> {
        let to_spec = |time| SystemTimeSpec::Absolute(cap_std::time::SystemTime::from_std(time));
        let entry = self.resolved_entry();
        entry.parent.set_symlink_times(&entry.name, accessed.map(to_spec), modified.map(to_spec))?;
        if self.mount().is_none() {
            self.guard().inputs().audit.record_activity(CallAudit::record_timestamp_change);
        }
        Ok(())
    }

    /// Returns `None` if another draft holds the file's lock. The version is `None` if the file does not exist.
    pub fn try_lock_for_replacement(&self) -> FileResult<Option<(FileDraftLock, Option<FileVersion>)>> {
        let entry = self.resolved_entry();
        let file = match &entry.metadata {
            None if entry.is_symlink_target => return Err(io::Error::other("it is a link to nothing").into()),
            None => None,
            Some(metadata) if metadata.is_dir() => return Err(FileErrorCode::IsDirectory.into()),
            Some(metadata) if !metadata.is_file() => return Err(io::Error::other("it is not a regular file").into()),
            // Opening it for writing applies the file's own permissions, which a rename would bypass.
            Some(_) => Some(self.open_with(OpenOptions::new().write(true))?.0),
        };
        let locked_id = file.as_ref().map(|held| held.id);
        let Some(lock) = self.try_lock_draft(file.map(|held| held.file))? else { return Ok(None) };
        // The previous holder may have replaced or created the file after it was resolved here.
        let version = FileVersion::read(entry)?;
        Ok((version.map(|version| version.id) == locked_id).then_some((lock, version)))
    }

    pub fn begin_replacement(&self) -> FileResult<FileReplacement> {
        let entry = self.resolved_entry();
        Ok(FileReplacement::begin(entry.parent.try_clone()?, entry.name.as_ref(), NewFileAccess::Default)?)
    }

    fn try_lock_draft(&self, file: Option<File>) -> io::Result<Option<FileDraftLock>> {
        // A lock on Windows would block the plugin's own reads, and some network file systems have no locks.
        match file.filter(|_| cfg!(unix)).map(FileDraftLock::try_lock_file) {
            Some(Ok(lock)) => Ok(lock),
            None | Some(Err(_)) => FileDraftLock::try_lock_path(self.guard().home(), &self.path().real),
        }
    }

    /// Fails unless the file still has `expected_version`. The draft lock excludes only other drafts.
    pub fn commit_replacement(
        &self,
        replacement: FileReplacement,
        expected_version: Option<FileVersion>,
    ) -> FileResult<()> {
        let location = self.to_journaled_file_location();
        if FileId::of(&location.parent.dir_metadata()?) != FileId::of(&replacement.directory().dir_metadata()?) {
            return Err(FileError::Io(io::Error::other("its directory was moved after the draft was opened")));
        }
        self.guard().record_name_change();
        let contents = replacement.file().try_clone()?;
        let check_version = || match FileVersion::read(self.resolved_entry())? == expected_version {
            true => Ok(()),
            false => Err(io::Error::other(
                "it was changed, replaced or moved after the draft was opened; read it again and retry",
            )),
        };
        let commit = || Ok(replacement.commit_with_check(check_version)?);
        self.guard().run_journaled(|audit| audit.begin_replace(location.as_borrowed_location(), &contents), commit)
    }
}

impl AuthorizedRename<'_> {
    pub fn rename(&self) -> FileResult<()> {
        let [source_entry, destination_entry] = self.entries();
        if source_entry.mount().is_some() {
            let (source, is_directory) = (source_entry.resolved_entry(), source_entry.get_metadata()?.is_dir());
            source_entry.verify_not_in_package()?;
            if is_directory {
                destination_entry.verify_not_in_package()?;
            }
            StorageQuota::verify_move(
                &source.parent,
                &source.name,
                is_directory,
                destination_entry.get_relative_path(),
            )?;
        }
        let [source, destination] = self.entries().map(AuthorizedFileEntry::to_journaled_file_location);
        source_entry.guard().record_name_change();
        source_entry.run_change(
            |audit| audit.begin_rename(source.as_borrowed_location(), destination.as_borrowed_location()),
            || Ok(source.parent.rename(&source.name, &destination.parent, &destination.name)?),
        )
    }
}
