//! Files as `file://` resources.

use crate::paths::{self, normalize_unicode_filename};
use crate::text::{self, Encoding, TextFile};
use crate::{list, media};
use toolpen::files::{self, Kind};
use toolpen::{Contents, Result, complete, resource};

/// A file in an allowed directory, or the listing of a directory.
#[resource("file://{+path}", name = "file", title = "File")]
fn read_file_resource(path: String) -> Result<Contents> {
    let local_path = path.strip_prefix("localhost").filter(|rest| rest.starts_with('/')).unwrap_or(&path);
    let (path, metadata) = paths::resolve_existing_path(local_path, false)?;
    if metadata.kind == Kind::Folder {
        return Ok(Contents::text(list::format_listing(&path, None)?).mime_type("text/plain"));
    }
    paths::require_regular_file(&path, metadata.kind)?;
    let bytes = media::read_binary_file(&path, metadata.size)?;
    let text = match Encoding::from_bom(&bytes) {
        Encoding::Utf8 => text::decode_utf8_text(bytes.clone(), &path),
        _ => TextFile::open(&path, metadata.size).and_then(|file| file.read_all(0)),
    };
    Ok(match text {
        Ok(text) => Contents::text(text).mime_type("text/plain"),
        Err(_) => Contents::bytes(bytes).mime_type(media::guess_mime_type(&path)),
    })
}

/// Suggests the open directories that start with `prefix`, or else the entries of the directory that it names.
#[complete(template = "file://{+path}", argument = "path")]
fn complete_path(prefix: String) -> Vec<String> {
    let directories = files::folders().into_iter().flatten();
    let directories = directories.map(|directory| format!("{}/", directory.path.trim_end_matches('/')));
    let directories: Vec<_> =
        directories.filter(|directory| directory.starts_with(&prefix) && *directory != prefix).collect();
    if !directories.is_empty() {
        return directories;
    }
    let (parent, name_prefix) = prefix.split_at(prefix.rfind('/').map_or(0, |slash| slash + 1));
    let name_prefix = normalize_unicode_filename(name_prefix).to_lowercase();
    let entries =
        paths::resolve_directory(if parent.is_empty() { "." } else { parent }).and_then(|directory| directory.list());
    let matches = entries
        .into_iter()
        .flatten()
        .filter(|entry| normalize_unicode_filename(&entry.name).to_lowercase().starts_with(&name_prefix));
    matches.map(|entry| [parent, &entry.name, if entry.kind == Kind::Folder { "/" } else { "" }].concat()).collect()
}
