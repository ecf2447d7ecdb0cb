//! A directory's entries, read as the guest asks for them.
//!
//! Wasmtime's implementation reads the whole directory into memory that no limit counts.

use std::collections::BTreeSet;
use std::io;

use cap_std::fs::{Dir, DirEntry, FileType};

use super::error::{FileErrorCode, FileResult};
use super::operation::OpenedFileWithPath;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntryType {
    File,
    Directory,
    Symlink,
    /// A pipe, socket or device, which no plugin can open.
    Special,
}

impl From<FileType> for EntryType {
    fn from(file_type: FileType) -> Self {
        match file_type {
            _ if file_type.is_file() => Self::File,
            _ if file_type.is_dir() => Self::Directory,
            _ if file_type.is_symlink() => Self::Symlink,
            _ => Self::Special,
        }
    }
}

type ListedEntry = FileResult<(String, EntryType)>;

pub struct DirectoryListing(Box<dyn Iterator<Item = ListedEntry> + Send>);

impl DirectoryListing {
    pub fn open(directory: OpenedFileWithPath) -> io::Result<Self> {
        Self::read(&Dir::from_std_file(directory.file))
    }

    fn read(directory: &Dir) -> io::Result<Self> {
        Ok(Self(Box::new(directory.entries()?.map(|entry| describe_directory_entry(&entry?)))))
    }

    pub fn from_directory_names(names: BTreeSet<String>) -> Self {
        Self(Box::new(names.into_iter().map(|name| Ok((name, EntryType::Directory)))))
    }

    /// Appends the entries of `lower` that `upper` does not have to those of `upper`.
    pub fn open_merged(upper: OpenedFileWithPath, lower: &Dir) -> io::Result<Self> {
        let upper = Dir::from_std_file(upper.file);
        let upper_entries = Self::read(&upper)?;
        let is_shadowed =
            move |entry: &ListedEntry| entry.as_ref().is_ok_and(|(name, _)| upper.symlink_metadata(name).is_ok());
        Ok(Self(Box::new(upper_entries.chain(Self::read(lower)?.filter(move |entry| !is_shadowed(entry))))))
    }

    /// Returns a listing that ends with the error of `verify`, which runs for each entry.
    pub fn with_check(self, verify: impl Fn() -> FileResult<()> + Send + 'static) -> Self {
        Self(Box::new(self.scan(false, move |has_failed, entry| {
            let verified = (!*has_failed).then(&verify)?;
            *has_failed = verified.is_err();
            Some(verified.and(entry))
        })))
    }
}

impl Iterator for DirectoryListing {
    type Item = ListedEntry;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

fn describe_directory_entry(entry: &DirEntry) -> ListedEntry {
    let name = entry.file_name().into_string().map_err(|_| FileErrorCode::IllegalByteSequence)?;
    let listed = entry.file_type()?;
    // Some file systems list only names. Elsewhere no entry needs a `stat`.
    let file_type = if listed == FileType::unknown() { entry.metadata()?.file_type() } else { listed };
    Ok((name, file_type.into()))
}
