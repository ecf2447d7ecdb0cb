//! Resolves path arguments, including names that differ from those on disk in Unicode form or kind of space.

use std::borrow::Cow;
use toolpen::files::{self, Kind, Metadata, Path};
use toolpen::{Error, Result};
use unicode_normalization::UnicodeNormalization;

/// Converts `name` to NFC, and replaces each whitespace character of a non-ASCII name with U+0020.
pub fn normalize_unicode_filename(name: &str) -> Cow<'_, str> {
    if name.is_ascii() {
        return name.into();
    }
    name.nfc().map(|character| if character.is_whitespace() { ' ' } else { character }).collect()
}

/// Resolves a `path` that must exist, and returns it with its metadata.
pub fn resolve_existing_path(path: &str, write: bool) -> Result<(Path, Metadata)> {
    let path = files::locate(path, write)?;
    match path.metadata() {
        Err(Error::NotFound(_)) => {
            let path = resolve_unicode_form(path)?;
            let metadata = path.metadata().map_err(|error| add_filename_suggestion(error, &path))?;
            Ok((path, metadata))
        }
        metadata => Ok((path, metadata?)),
    }
}

/// Resolves a regular file and returns it with its size. Opening another kind, such as a FIFO, could block.
pub fn resolve_file(path: &str, write: bool) -> Result<(Path, u64)> {
    let (path, metadata) = resolve_existing_path(path, write)?;
    require_regular_file(&path, metadata.kind)?;
    Ok((path, metadata.size))
}

pub fn require_regular_file(path: &Path, kind: Kind) -> Result<()> {
    match kind {
        Kind::File => Ok(()),
        Kind::Folder => Err(Error::bad_arguments(format!("{path} is a directory, not a file."))),
        Kind::Symlink | Kind::Other => Err(Error::bad_arguments(format!("{path} is not a regular file."))),
    }
}

pub fn resolve_directory(path: &str) -> Result<Path> {
    match resolve_existing_path(path, false)? {
        (path, Metadata { kind: Kind::Folder, .. }) => Ok(path),
        (path, _) => Err(Error::bad_arguments(format!("{path} is a file, not a directory."))),
    }
}

/// Resolves `path` for writing. It need not exist.
pub fn resolve_writable_path(path: &str) -> Result<Path> {
    resolve_unicode_form(files::locate(path, true)?)
}

/// Looks the name up in its parent directory, because `locate` replaces an absolute symlink with its target.
pub fn is_symlink(path: &str) -> bool {
    let path = path.trim_end_matches('/');
    let stat_entry = |directory: &str, name: &str| files::locate(directory, false)?.join(name).symlink_metadata();
    let is_symlink_in =
        |directory: &str, name: &str| stat_entry(directory, name).is_ok_and(|metadata| metadata.kind == Kind::Symlink);
    match path.rsplit_once('/') {
        Some((directory, name)) => is_symlink_in(&format!("{directory}/"), name),
        None => files::folders().into_iter().flatten().any(|directory| is_symlink_in(&directory.path, path)),
    }
}

/// Replaces each component of `path` with the name on disk that normalizes to the same string, if there is one.
pub fn resolve_unicode_form(path: Path) -> Result<Path> {
    let is_normalization_invariant = |text: &str| text.bytes().all(|byte| byte.is_ascii_graphic());
    if is_normalization_invariant(path.as_str()) || !matches!(path.symlink_metadata(), Err(Error::NotFound(_))) {
        return Ok(path);
    }
    let Some(parent) = path.parent().map(resolve_unicode_form).transpose()? else { return Ok(path) };
    let name = path.name();
    if is_normalization_invariant(name) {
        return Ok(parent.join(name));
    }
    let normalized = normalize_unicode_filename(name);
    match &list_matching_filenames(&parent, |other| normalize_unicode_filename(other) == normalized)[..] {
        [only] => Ok(parent.join(only)),
        candidates if candidates.is_empty() || candidates.iter().any(|other| other == name) => Ok(parent.join(name)),
        candidates => {
            let candidate_list =
                candidates.iter().map(|name| format!("\n{name}  (escaped: {})", name.escape_default()));
            let candidate_list: String = candidate_list.collect();
            Err(Error::bad_arguments(format!(
                "Several names in {parent} normalize to {name}. Pass one exactly:{candidate_list}"
            )))
        }
    }
}

fn list_matching_filenames(directory: &Path, predicate: impl Fn(&str) -> bool) -> Vec<String> {
    directory.list().into_iter().flatten().map(|entry| entry.name).filter(|name| predicate(name)).collect()
}

/// A name that differs in case may be a different file, so it is suggested in the error and never opened.
fn add_filename_suggestion(error: Error, path: &Path) -> Error {
    let (Error::NotFound(message), Some(parent)) = (&error, path.parent()) else { return error };
    let lowercase_name = normalize_unicode_filename(path.name()).to_lowercase();
    match list_matching_filenames(&parent, |other| normalize_unicode_filename(other).to_lowercase() == lowercase_name)
        .first()
    {
        Some(name) if name == path.name() => Error::not_found(format!("{path} is a dangling symbolic link.")),
        Some(name) => Error::not_found(format!("{message} Did you mean {}?", parent.join(name))),
        None => error,
    }
}
