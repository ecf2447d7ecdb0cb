//! Resolves a path beneath an open directory to the one directory entry that it names.
//!
//! The kernel never follows a symlink here. The resolver reads each link itself, so it knows the entry's real path,
//! and the operation then uses the parent's handle and the name, again without following. A link that is swapped in
//! at any moment therefore cannot redirect the operation to a path that was not checked.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use cap_fs_ext::{DirExt, MetadataExt};
use cap_std::fs::{Dir, Metadata};

use super::directories::OpenDirectory;
use super::error::{FileError, FileErrorCode, FileResult};
use super::parent_cache::ParentDirectoryCache;
use crate::home::MAX_SYMLINK_COUNT;
use crate::permissions::paths::{NATIVE_PATH_STYLE, PathStyle, normalize_guest_path, strip_directory_prefix};
use crate::permissions::{is_plain_file_name, is_windows_short_name_form};
use crate::sandbox::denial::Denial;

pub const MAX_PATH_LENGTH: usize = 4096;

/// The device and inode numbers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId(u64, u64);

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }

    /// Returns the identity of a directory that exists only for the guest.
    pub fn of_virtual_path(path: &str) -> Self {
        Self(u64::MAX, BuildHasherDefault::<DefaultHasher>::new().hash_one(path))
    }
}

/// Where an entry is.
#[derive(Clone)]
pub struct EntryPath {
    /// Into `OpenDirectories::open`, or for an entry in a mount, `ServerMounts::mounts`.
    pub directory_index: usize,
    /// The absolute guest path, with no symlink among its ancestors.
    pub real: String,
    /// The entry's path through each symlink that was followed to reach it.
    pub aliases: Vec<String>,
}

pub struct PathResolution {
    /// After an error, it ends in the unresolved rest of the path, so that protection is decided first.
    pub path: EntryPath,
    pub entry: FileResult<ResolvedEntry>,
}

pub struct ResolvedEntry {
    pub parent: Arc<Dir>,
    /// `.` for the directory at which the resolution started.
    pub name: String,
    /// Of the entry itself, also for a symlink. `None` if the entry does not exist.
    pub metadata: Option<Metadata>,
    pub is_symlink_target: bool,
}

/// Resolves the relative `path` from `base`, which is `directory` or a directory in it, and never leaves `base`.
pub fn resolve_path(
    directory: &OpenDirectory,
    base: &EntryPath,
    path: &str,
    follows_symlink: bool,
    parent_cache: Option<&ParentDirectoryCache>,
) -> PathResolution {
    resolve_path_in_style(directory, base, path, follows_symlink, parent_cache, NATIVE_PATH_STYLE)
}

pub fn resolve_path_in_style(
    directory: &OpenDirectory,
    base: &EntryPath,
    path: &str,
    follows_symlink: bool,
    parent_cache: Option<&ParentDirectoryCache>,
    style: PathStyle,
) -> PathResolution {
    let mut resolver = PathResolver {
        directory,
        parent_cache,
        style,
        base_length: base.real.len(),
        current: base.real.clone(),
        handle: None,
        remaining: path.to_owned(),
        aliases: base.aliases.iter().map(|alias| join_normalized_path(alias, path)).collect(),
    };
    let entry = resolver.resolve(follows_symlink);
    let real =
        if entry.is_ok() { resolver.current } else { join_normalized_path(&resolver.current, &resolver.remaining) };
    PathResolution { path: EntryPath { directory_index: base.directory_index, real, aliases: resolver.aliases }, entry }
}

fn join_normalized_path(directory: &str, path: &str) -> String {
    normalize_guest_path(&format!("{directory}/{path}"))
}

struct PathResolver<'a> {
    directory: &'a OpenDirectory,
    parent_cache: Option<&'a ParentDirectoryCache>,
    style: PathStyle,
    base_length: usize,
    /// The real path of what has been resolved.
    current: String,
    /// The handle of `current`, if it has been opened.
    handle: Option<Arc<Dir>>,
    remaining: String,
    aliases: Vec<String>,
}

impl PathResolver<'_> {
    fn resolve(&mut self, follows_symlink: bool) -> FileResult<ResolvedEntry> {
        validate_path(&self.remaining, self.style)?;
        self.skip_to_parent();
        let (mut symlink_count, mut is_symlink_target) = (0, false);
        loop {
            let (name, rest) = self.remaining.split_once('/').unwrap_or((&self.remaining, ""));
            let (name, rest) = (name.to_owned(), rest.trim_start_matches('/').to_owned());
            let is_last = rest.is_empty();
            if name == "." || name == ".." {
                if name == ".." {
                    self.pop_component()?;
                }
                self.remaining = rest;
                if !is_last {
                    continue;
                }
                if self.current.len() == self.base_length {
                    let parent = self.get_handle()?;
                    return Ok(ResolvedEntry {
                        metadata: Some(parent.dir_metadata()?),
                        parent,
                        name: ".".into(),
                        is_symlink_target,
                    });
                }
                self.remaining = self.pop_component()?;
                continue;
            }

            let parent = self.get_handle()?;
            let metadata = match parent.symlink_metadata(&name) {
                Err(error) if is_last && error.kind() == ErrorKind::NotFound => None,
                metadata => Some(metadata?),
            };
            if metadata.is_some() && is_windows_short_name_alias(&parent, &name)? {
                return Err(FileError::Denied(Denial::AmbiguousName));
            }
            if metadata.as_ref().is_some_and(Metadata::is_symlink) && (follows_symlink || !is_last) {
                symlink_count += 1;
                if symlink_count > MAX_SYMLINK_COUNT {
                    return Err(FileErrorCode::Loop.into());
                }
                let target = self.read_symlink(&parent, &name)?;
                self.aliases.push(join_normalized_path(&self.current, &self.remaining));
                self.remaining = if is_last { target } else { format!("{target}/{rest}") };
                is_symlink_target |= is_last;
                continue;
            }
            if is_last {
                self.push_component(&name);
                return Ok(ResolvedEntry { parent, name, metadata, is_symlink_target });
            }
            if !metadata.is_some_and(|metadata| metadata.is_dir()) {
                return Err(FileErrorCode::NotDirectory.into());
            }
            self.handle = Some(Arc::new(parent.open_dir_nofollow(&name)?));
            self.push_component(&name);
            self.remaining = rest;
        }
    }

    /// Opens the parent in one step if no component needs attention, which is the usual case.
    fn skip_to_parent(&mut self) {
        let Some((parent, name)) = self.remaining.trim_end_matches('/').rsplit_once('/') else { return };
        if parent.split('/').any(|name| matches!(name, "" | "." | "..") || is_windows_short_name_form(name)) {
            return;
        }
        let parent = [&self.current, "/", parent].concat();
        let open = || open_real_directory(self.directory, &parent);
        if let Ok(handle) =
            self.parent_cache.map_or_else(open, |it| it.get_or_open(&self.directory.handle, &parent, open))
        {
            (self.remaining, self.current, self.handle) = (name.to_owned(), parent, Some(handle));
        }
    }

    fn get_handle(&mut self) -> io::Result<Arc<Dir>> {
        let handle = self.handle.take().map_or_else(|| open_real_directory(self.directory, &self.current), Ok)?;
        Ok(self.handle.insert(handle).clone())
    }

    fn push_component(&mut self, name: &str) {
        self.current.push('/');
        self.current.push_str(name);
    }

    fn pop_component(&mut self) -> FileResult<String> {
        let index = self.current.rfind('/').filter(|index| *index >= self.base_length);
        let index = index.ok_or(FileError::Denied(Denial::OutsideDirectories))?;
        self.handle = None;
        Ok(self.current.split_off(index)[1..].to_owned())
    }

    fn read_symlink(&self, parent: &Dir, name: &str) -> FileResult<String> {
        let target = parent.read_link_contents(name)?;
        let target = self.style.to_guest(target.to_str().ok_or(FileErrorCode::IllegalByteSequence)?);
        validate_path(&target, self.style).map(|()| target)
    }
}

fn validate_path(path: &str, style: PathStyle) -> FileResult<()> {
    match path {
        "" => Err(FileErrorCode::NoEntry.into()),
        _ if path.len() > MAX_PATH_LENGTH => Err(FileErrorCode::NameTooLong.into()),
        _ if path.contains('\0') => Err(FileErrorCode::Invalid.into()),
        _ if path.starts_with('/') => Err(FileError::Denied(Denial::OutsideDirectories)),
        _ if path.split('/').all(|name| matches!(name, "." | "..") || is_plain_file_name(name, style)) => Ok(()),
        _ => Err(FileError::Denied(Denial::AmbiguousName)),
    }
}

/// Whether the existing entry `name` is the 8.3 alias of an entry with another name. A listing contains no aliases.
/// NTFS, FAT and SMB mounts have them on every platform.
fn is_windows_short_name_alias(parent: &Dir, name: &str) -> io::Result<bool> {
    let is_listed = || Ok(parent.entries()?.flatten().any(|entry| entry.file_name().eq_ignore_ascii_case(name)));
    if is_windows_short_name_form(name) { is_listed().map(|is_listed: bool| !is_listed) } else { Ok(false) }
}

/// Opens the directory at the guest path `real`, which is in `directory`. Fails if any component is a symlink.
fn open_real_directory(directory: &OpenDirectory, real: &str) -> io::Result<Arc<Dir>> {
    let relative = strip_directory_prefix(real, &directory.resolved).ok_or(ErrorKind::NotFound)?;
    if relative == "." {
        return Ok(directory.handle.clone());
    }
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
        use rustix::io::Errno;

        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let resolve_flags = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        match openat2(&*directory.handle, relative, flags, Mode::empty(), resolve_flags) {
            // An old kernel or a seccomp filter lacks `openat2`.
            Err(Errno::NOSYS | Errno::PERM | Errno::AGAIN | Errno::NAMETOOLONG) => {}
            result => return Ok(Arc::new(Dir::from(result?))),
        }
    }
    relative.split('/').try_fold(directory.handle.clone(), |parent, name| parent.open_dir_nofollow(name).map(Arc::new))
}

/// Asks the operating system for the current path of an open file.
pub fn query_path_of_handle(file: &std::fs::File) -> Option<PathBuf> {
    cfg_select! {
        target_os = "linux" => {
            std::fs::read_link(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file))).ok()
        }
        target_os = "macos" => {
            Some(rustix::fs::getpath(file).ok()?.into_string().ok()?.into())
        }
        _ => {
            let _ = file;
            None
        }
    }
}
