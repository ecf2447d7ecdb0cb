//! Reads the state of a directory entry without following a symlink.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsMaybeDirExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, OpenOptions};
use serde::{Deserialize, Serialize};

use crate::model::Digest;

/// A larger file is neither hashed nor copied to the journal.
pub(super) const MAX_SNAPSHOT_FILE_BYTES: u64 = 32 << 20;

/// How much later than a call's last recorded write a file's timestamp may be and still count as that write's.
pub(super) const WRITE_TIME_TOLERANCE: Duration = Duration::from_millis(100);

/// A directory entry, which need not exist. It is never followed if it is a symlink.
#[derive(Clone, Copy)]
pub struct DirectoryEntryLocation<'a> {
    pub parent: &'a Dir,
    /// One path component.
    pub name: &'a OsStr,
    /// The current absolute host path of the entry, with no symlink among its ancestors.
    pub path: &'a Path,
}

/// What is compared to decide whether an entry has changed. It has no inode number or change time, so that it is
/// equal again after an undo has restored the entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FileFingerprint {
    Absent,
    Directory,
    Symlink {
        target: PathBuf,
    },
    File {
        size: u64,
        mode: u32,
        digest: Digest,
    },
    /// A file that is unreadable or larger than `MAX_SNAPSHOT_FILE_BYTES`.
    UnhashedFile {
        size: u64,
        modified: Option<Duration>,
    },
    /// A FIFO, a socket or a device.
    Special,
}

/// The metadata that an undo restores.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct RestorableAttributes {
    pub mode: u32,
    /// The user ID and the group ID.
    pub owner: Option<(u32, u32)>,
    pub modified: Option<Duration>,
    /// The values are hexadecimal. On Linux they include the ACL.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extended: BTreeMap<String, String>,
}

pub(super) struct FileSnapshot {
    pub fingerprint: FileFingerprint,
    pub attributes: Option<RestorableAttributes>,
    /// Empty unless `fingerprint` is a `File`.
    pub contents: Vec<u8>,
}

impl FileSnapshot {
    const ABSENT: Self = Self { fingerprint: FileFingerprint::Absent, attributes: None, contents: Vec::new() };

    pub fn capture(entry: DirectoryEntryLocation<'_>) -> io::Result<Self> {
        let Some(metadata) = stat_entry(entry)? else { return Ok(Self::ABSENT) };
        let mut attributes = RestorableAttributes::from_metadata(&metadata);
        let mut contents = Vec::new();
        let fingerprint = if metadata.is_symlink() {
            FileFingerprint::Symlink { target: entry.parent.read_link_contents(entry.name)? }
        } else if metadata.is_dir() {
            if let Ok(directory) = open_entry_no_follow(entry, OpenOptions::new().read(true)) {
                attributes.extended = read_extended_attributes(&directory);
            }
            FileFingerprint::Directory
        } else if metadata.is_file() {
            match open_entry_no_follow(entry, OpenOptions::new().read(true)) {
                Ok(file) => {
                    attributes.extended = read_extended_attributes(&file);
                    read_file(&file, &metadata, &mut contents)?
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => FileFingerprint::unhashed(&metadata),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::ABSENT),
                Err(error) => return Err(error),
            }
        } else {
            FileFingerprint::Special
        };
        Ok(Self { fingerprint, attributes: Some(attributes), contents })
    }

    /// An entry beneath a symlink counts as absent.
    pub fn capture_path(path: &Path) -> io::Result<Self> {
        match OwnedEntryLocation::open(path)? {
            Some(entry) => Self::capture(entry.location()),
            None => Ok(Self::ABSENT),
        }
    }
}

impl FileFingerprint {
    /// Changes the offset of `file`.
    pub fn of_file(mut file: &File) -> io::Result<Self> {
        file.rewind()?;
        read_file(file, &Metadata::from_file(file)?, &mut Vec::new())
    }

    fn unhashed(metadata: &Metadata) -> Self {
        Self::UnhashedFile { size: metadata.len(), modified: get_modification_time(metadata) }
    }
}

fn read_file(file: &File, metadata: &Metadata, contents: &mut Vec<u8>) -> io::Result<FileFingerprint> {
    let size = metadata.len();
    if size > MAX_SNAPSHOT_FILE_BYTES {
        return Ok(FileFingerprint::unhashed(metadata));
    }
    contents.resize(size as usize, 0);
    let mut length = 0;
    // `read_to_end` would cost one more system call. The file may shrink meanwhile.
    while length < contents.len()
        && let count @ 1.. = (&*file).read(&mut contents[length..])?
    {
        length += count;
    }
    contents.truncate(length);
    Ok(FileFingerprint::File {
        size: length as u64,
        mode: get_file_mode(metadata),
        digest: Digest::from_bytes(contents),
    })
}

impl RestorableAttributes {
    fn from_metadata(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let owner = Some((cap_std::fs::MetadataExt::uid(metadata), cap_std::fs::MetadataExt::gid(metadata)));
        #[cfg(not(unix))]
        let owner = None;
        Self {
            mode: get_file_mode(metadata),
            owner,
            modified: get_modification_time(metadata),
            extended: BTreeMap::new(),
        }
    }
}

fn get_file_mode(metadata: &Metadata) -> u32 {
    cfg_select! {
        unix => cap_std::fs::MetadataExt::mode(metadata) & 0o7777,
        _ => if metadata.permissions().readonly() { 0o444 } else { 0o666 },
    }
}

/// Returns the time since the Unix epoch, or `None` for an earlier one.
fn get_modification_time(metadata: &Metadata) -> Option<Duration> {
    metadata.modified().ok()?.into_std().duration_since(SystemTime::UNIX_EPOCH).ok()
}

#[cfg(unix)]
fn read_extended_attributes(file: &File) -> BTreeMap<String, String> {
    use xattr::FileExt;
    let read_value = |name: std::ffi::OsString| {
        let value = file.get_xattr(&name).ok()??;
        Some((name.into_string().ok()?, hex::encode(value)))
    };
    file.list_xattr().into_iter().flatten().filter_map(read_value).collect()
}

#[cfg(not(unix))]
fn read_extended_attributes(_: &File) -> BTreeMap<String, String> {
    BTreeMap::new()
}

/// Returns the state in which a call left the file at `path`, or `None` if something else has written to the file
/// since `last_write_time`, when the call's last operation returned.
pub(super) fn capture_fingerprint_after_write(
    path: &Path,
    last_write_time: SystemTime,
) -> io::Result<Option<FileFingerprint>> {
    let Some(entry) = OwnedEntryLocation::open(path)? else { return Ok(Some(FileFingerprint::Absent)) };
    let fingerprint = FileSnapshot::capture(entry.location())?.fingerprint;
    let Some(metadata) = stat_entry(entry.location())? else { return Ok(Some(FileFingerprint::Absent)) };
    let write_time = metadata.modified()?.into_std();
    // A guest can set a modification time in the future, but not a change time.
    #[cfg(unix)]
    let write_time = {
        use cap_std::fs::MetadataExt;
        write_time
            .min(SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32))
    };
    // A time in the future comes from the clock of a file server.
    let is_overwritten = write_time > last_write_time + WRITE_TIME_TOLERANCE && write_time <= SystemTime::now();
    Ok((!is_overwritten).then_some(fingerprint))
}

/// Returns `None` if the entry does not exist.
pub(super) fn stat_entry(entry: DirectoryEntryLocation<'_>) -> io::Result<Option<Metadata>> {
    match entry.parent.symlink_metadata(entry.name) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        metadata => metadata.map(Some),
    }
}

/// Fails on a symlink, and does not block on a FIFO.
pub(super) fn open_entry_no_follow(entry: DirectoryEntryLocation<'_>, options: &mut OpenOptions) -> io::Result<File> {
    options.follow(FollowSymlinks::No).nonblock(true).maybe_dir(true);
    Ok(entry.parent.open_with(entry.name, options)?.into_std())
}

/// The owned form of a `DirectoryEntryLocation`.
pub(super) struct OwnedEntryLocation<'a> {
    parent: Dir,
    name: &'a OsStr,
    path: &'a Path,
}

impl<'a> OwnedEntryLocation<'a> {
    /// Opens the parent of the absolute `path`. Returns `None` if an ancestor is absent, a file or a symlink.
    pub fn open(path: &'a Path) -> io::Result<Option<Self>> {
        let invalid_path = || io::Error::new(ErrorKind::InvalidInput, "the path is not absolute and normalized");
        let (parent_path, name) = path.parent().zip(path.file_name()).ok_or_else(invalid_path)?;
        let root = parent_path.ancestors().last().filter(|root| root.is_absolute()).ok_or_else(invalid_path)?;
        let mut parent = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        for component in parent_path.components().skip(root.components().count()) {
            let Component::Normal(component) = component else { return Err(invalid_path()) };
            parent = match parent.open_dir_nofollow(component) {
                Ok(directory) => directory,
                // The error for a symlink differs between systems.
                Err(error) => {
                    return match parent.symlink_metadata(component) {
                        Ok(metadata) if !metadata.is_dir() => Ok(None),
                        _ if error.kind() == ErrorKind::NotFound => Ok(None),
                        _ => Err(error),
                    };
                }
            };
        }
        Ok(Some(Self { parent, name, path }))
    }

    pub fn location(&self) -> DirectoryEntryLocation<'_> {
        DirectoryEntryLocation { parent: &self.parent, name: self.name, path: self.path }
    }
}
