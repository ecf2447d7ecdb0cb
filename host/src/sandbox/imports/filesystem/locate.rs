//! `files.folders` and `files.locate`: the open directories, and paths as a model writes them.

use std::sync::Arc;

use wasmtime::Result;

use super::directories::{OpenDirectory, format_directory_list};
use super::guard::FileAccessGuard;
use super::operation::{AccessCheckTarget, RelativePathBase};
use super::resolve::{EntryPath, MAX_PATH_LENGTH, resolve_path};
use crate::home::expand_tilde;
use crate::permissions::Access;
use crate::permissions::paths::{
    NATIVE_PATH_STYLE, normalize_guest_path, strip_directory_prefix, to_guest_path, to_system_path,
};
use crate::sandbox::bindings::toolpen::plugin::files;
use crate::sandbox::denial::Denial;
use crate::sandbox::store_data::StoreData;

/// An error of the `files` interface, which returns whole sentences.
pub enum PathError {
    /// The denial, and the path that it concerns, if any.
    Denied(Denial, Option<String>),
    Message(String),
}

/// A path in an open directory.
pub struct LocatedPath {
    directory_index: usize,
    relative: String,
    pub absolute: String,
}

impl LocatedPath {
    pub fn to_target(&self) -> AccessCheckTarget<'_> {
        AccessCheckTarget::Path {
            base: RelativePathBase::OpenDirectory(self.directory_index),
            path: &self.relative,
            follows_symlink: true,
        }
    }
}

impl files::Host for StoreData {
    fn folders(&mut self) -> Result<Result<Vec<files::Folder>, String>> {
        let guard = self.host.get_file_guard()?;
        let describe = |directory: &Arc<OpenDirectory>| files::Folder {
            path: directory.given.clone(),
            writable: directory.access == Access::Write,
        };
        self.format_path_error(match guard.find_missing_grant(Access::Read) {
            Some(denial) => Err(PathError::Denied(denial, None)),
            None => Ok(guard.directories().iter().map(describe).collect()),
        })
    }

    fn locate(&mut self, path: String, write: bool) -> Result<Result<String, String>> {
        let access = if write { Access::Write } else { Access::Read };
        let located = locate_path_in_open_directories(&*self.host.get_file_guard()?, &path, access);
        self.format_path_error(located.map(|located| located.absolute))
    }
}

impl StoreData {
    /// Turns an error into text for the guest, and records it if it is a denial.
    pub(super) fn format_path_error<T>(&mut self, result: Result<T, PathError>) -> Result<Result<T, String>> {
        Ok(match result {
            Ok(value) => Ok(value),
            Err(PathError::Denied(denial, None)) => Err(self.host.deny(denial)?),
            Err(PathError::Denied(denial, Some(path))) => {
                Err(format!("Cannot open {path}. {}", self.host.deny(denial)?))
            }
            Err(PathError::Message(message)) => Err(message),
        })
    }
}

/// Finds `path` in the open directories, and fails if the check would deny `access` to it.
pub fn locate_path_in_open_directories(
    guard: &FileAccessGuard,
    path: &str,
    access: Access,
) -> Result<LocatedPath, PathError> {
    if let Some(denial) = guard.find_missing_grant(access) {
        return Err(PathError::Denied(denial, None));
    }
    let check = |absolute: Option<String>| {
        let located = absolute.and_then(|absolute| find_open_directory(guard.directories(), absolute));
        let located = located.ok_or(Denial::OutsideDirectories)?;
        guard.predict_denial(located.to_target(), access).map_or(Ok(located), Err)
    };
    let absolute = make_absolute_guest_path(guard.directories(), path).map_err(PathError::Message)?;
    let is_in_open_directory = || find_open_directory(guard.directories(), absolute.clone()).is_some();
    match check(Some(absolute.clone())) {
        // The resolver refuses an absolute symlink, also one that leads into an open directory.
        Err(Denial::OutsideDirectories) if is_in_open_directory() => check(canonicalize_existing_prefix(&absolute)),
        checked => checked,
    }
    .map_err(|denial| {
        guard.record_denied_path(&absolute);
        PathError::Denied(denial, Some(path.into()))
    })
}

/// Selects the innermost open directory, as a guest's C library does.
fn find_open_directory(directories: &[Arc<OpenDirectory>], absolute: String) -> Option<LocatedPath> {
    let paths =
        directories.iter().enumerate().flat_map(|(index, it)| it.iter_guest_paths().map(move |path| (index, path)));
    let containing =
        paths.filter_map(|(index, path)| Some((path.len(), index, strip_directory_prefix(&absolute, path)?)));
    let (_, directory_index, relative) = containing.max_by_key(|(length, ..)| *length)?;
    Some(LocatedPath { directory_index, relative: relative.to_owned(), absolute })
}

/// Returns `None` for a dangling symlink.
fn canonicalize_existing_prefix(absolute: &str) -> Option<String> {
    let path = to_system_path(absolute);
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    Some(to_guest_path(&dunce::canonicalize(existing).ok()?.join(path.strip_prefix(existing).ok()?)))
}

fn make_absolute_guest_path(directories: &[Arc<OpenDirectory>], path: &str) -> Result<String, String> {
    if path.is_empty() || path.len() > MAX_PATH_LENGTH || path.contains('\0') {
        return Err(format!("A path has 1 to {MAX_PATH_LENGTH} bytes, and no NUL."));
    }
    if path.starts_with("file://") {
        return NATIVE_PATH_STYLE.from_uri(path).map_err(|error| format!("{path} cannot be opened: {error}."));
    }
    let expanded = expand_tilde(path.as_ref()).map_err(|error| error.to_string())?;
    let path = NATIVE_PATH_STYLE.to_guest(&expanded.to_string_lossy());
    if path.starts_with('/') {
        return Ok(normalize_guest_path(&path));
    }
    let contains_path = |(directory_index, directory): &(usize, &Arc<OpenDirectory>)| {
        let base =
            EntryPath { directory_index: *directory_index, real: directory.resolved.clone(), aliases: Vec::new() };
        directories.len() == 1
            || resolve_path(directory, &base, &path, false, None).entry.is_ok_and(|it| it.metadata.is_some())
    };
    match directories.iter().enumerate().filter(contains_path).collect::<Vec<_>>()[..] {
        [(_, only)] => Ok(normalize_guest_path(&format!("{}/{path}", only.given))),
        _ => Err(format!(
            "The relative path {path} could be in more than one open directory ({}). Give the absolute path.",
            format_directory_list(directories)
        )),
    }
}
