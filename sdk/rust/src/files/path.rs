use super::{Entry, File, Kind, Metadata};
use crate::{Error, Result};
use std::fmt;
use std::sync::LazyLock;
use wasip2::filesystem::preopens;
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, ErrorCode, OpenFlags, PathFlags};

/// The host replaces an instance whose directories have changed, so they are requested once.
static PREOPENS: LazyLock<Vec<(Descriptor, String)>> = LazyLock::new(preopens::get_directories);

/// An absolute path in an open directory. Symbolic links are followed as long as they stay in it.
#[derive(Clone, Debug)]
pub struct Path {
    absolute: String,
    preopen: &'static Descriptor,
    /// The length of the prefix of `absolute` that names `preopen`.
    preopen_length: usize,
}

impl Path {
    pub(super) fn new(absolute: String) -> Result<Self> {
        let contains_path = |directory: &str| {
            absolute
                .strip_prefix(directory.trim_end_matches('/'))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let (preopen, name) =
            (PREOPENS.iter().filter(|(_, name)| contains_path(name)).max_by_key(|(_, name)| name.len()))
                .ok_or_else(|| format!("{absolute} is outside the open directories."))?;
        Ok(Self { preopen, preopen_length: name.len().min(absolute.len()), absolute })
    }

    pub fn as_str(&self) -> &str {
        &self.absolute
    }

    /// The last path component.
    pub fn name(&self) -> &str {
        self.absolute.rsplit('/').next().unwrap_or_default()
    }

    pub fn join(&self, name: &str) -> Self {
        self.with_absolute_path([self.absolute.trim_end_matches('/'), "/", name].concat())
    }

    /// `None` for an open directory itself.
    pub fn parent(&self) -> Option<Self> {
        let end = self.absolute.rfind('/').filter(|_| self.absolute.len() > self.preopen_length)?;
        Some(self.with_absolute_path(self.absolute[..end.max(self.preopen_length)].to_owned()))
    }

    pub fn metadata(&self) -> Result<Metadata> {
        self.stat(PathFlags::SYMLINK_FOLLOW)
    }

    /// Describes a symbolic link itself, not its target.
    pub fn symlink_metadata(&self) -> Result<Metadata> {
        self.stat(PathFlags::empty())
    }

    /// Opens the file for reading. Opening a pipe blocks until it has a writer, so check the [`Kind`] of a path
    /// that could be one.
    pub fn open(&self) -> Result<File> {
        Ok(File { descriptor: self.open_descriptor(OpenFlags::empty())?, path: self.clone(), position: 0 })
    }

    /// Lists the directory, sorted by name. Names that are not Unicode are omitted: WASI cannot represent them.
    pub fn list(&self) -> Result<Vec<Entry>> {
        let stream =
            self.open_descriptor(OpenFlags::DIRECTORY)?.read_directory().map_err(|code| self.convert_error(code))?;
        let mut entries = Vec::new();
        loop {
            match stream.read_directory_entry() {
                Ok(Some(entry)) => entries.push(Entry { name: entry.name, kind: Kind::new(entry.type_) }),
                Ok(None) => break,
                Err(ErrorCode::IllegalByteSequence | ErrorCode::NoEntry) => {}
                Err(code) => return Err(self.convert_error(code)),
            }
        }
        entries.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        Ok(entries)
    }

    /// Creates the directory and any missing ancestors.
    pub fn create_folder(&self) -> Result<()> {
        let create = || self.preopen.create_directory_at(self.relative_path());
        let result = match (create(), self.parent()) {
            (Err(ErrorCode::NoEntry), Some(parent)) => parent.create_folder().map(|()| create())?,
            (result, _) => result,
        };
        match result {
            Err(_) if self.metadata().is_ok_and(|metadata| metadata.kind == Kind::Folder) => Ok(()),
            result => result.map_err(|code| self.convert_error(code)),
        }
    }

    /// Moves the file, directory or link. Fails if `destination` exists.
    pub fn rename(&self, destination: &Self) -> Result<()> {
        let to_move_error = |code| match code {
            // The host appends the rule that denied the move.
            ErrorCode::NotPermitted => Error::failed(format!("Cannot move {self} to {destination}: access denied.")),
            _ => format_file_error(&format!("Cannot move {self} to {destination}"), code),
        };
        let is_directory = self.symlink_metadata()?.kind == Kind::Folder;
        let (preopen, name) = (destination.preopen, destination.relative_path());
        // WASI's rename replaces a file, so create the destination exclusively first: one of two concurrent moves fails.
        if !is_directory {
            let flags = OpenFlags::CREATE | OpenFlags::EXCLUSIVE;
            preopen.open_at(PathFlags::empty(), name, flags, DescriptorFlags::WRITE).map_err(to_move_error)?;
        } else if destination.symlink_metadata().is_ok() {
            return Err(to_move_error(ErrorCode::Exist));
        }
        let result = self.preopen.rename_at(self.relative_path(), preopen, name);
        if result.is_err() && !is_directory {
            preopen.unlink_file_at(name).ok();
        }
        result.map_err(to_move_error)
    }

    pub(super) fn convert_error(&self, code: ErrorCode) -> Error {
        format_file_error(&self.absolute, code)
    }

    fn with_absolute_path(&self, absolute: String) -> Self {
        Self { absolute, preopen: self.preopen, preopen_length: self.preopen_length }
    }

    fn relative_path(&self) -> &str {
        match self.absolute[self.preopen_length..].trim_start_matches('/') {
            "" => ".",
            relative => relative,
        }
    }

    fn stat(&self, flags: PathFlags) -> Result<Metadata> {
        self.preopen.stat_at(flags, self.relative_path()).map(Metadata::new).map_err(|code| self.convert_error(code))
    }

    fn open_descriptor(&self, flags: OpenFlags) -> Result<Descriptor> {
        (self.preopen.open_at(PathFlags::SYMLINK_FOLLOW, self.relative_path(), flags, DescriptorFlags::READ))
            .map_err(|code| self.convert_error(code))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.absolute)
    }
}

impl AsRef<std::path::Path> for Path {
    fn as_ref(&self) -> &std::path::Path {
        self.absolute.as_ref()
    }
}

fn format_file_error(subject: &str, code: ErrorCode) -> Error {
    let cause = match code {
        ErrorCode::NoEntry => return Error::not_found(format!("{subject}: no such file or directory.")),
        ErrorCode::NotPermitted => {
            "access denied: the path is protected, or a symbolic link is absolute or leaves its open directory"
        }
        ErrorCode::Access => "permission denied",
        ErrorCode::ReadOnly => "the directory is read-only",
        ErrorCode::Exist => "that name already exists",
        ErrorCode::IsDirectory | ErrorCode::BadDescriptor => "this is a directory, not a file",
        ErrorCode::NotDirectory => "a component of the path is not a directory",
        ErrorCode::Invalid => "invalid argument",
        ErrorCode::Loop => "its symbolic links form a loop",
        ErrorCode::NameTooLong => "the name is too long",
        ErrorCode::CrossDevice => "the source and destination are on different file systems",
        ErrorCode::InsufficientSpace | ErrorCode::Quota => "the disk is full",
        other => other.name(),
    };
    Error::failed(format!("{subject}: {cause}."))
}
