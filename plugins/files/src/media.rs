//! Reads files as binary content.

use crate::paths;
use crate::text::check_file_size_limit;
use toolpen::files::Path;
use toolpen::{Content, Contents, Result, tool};

/// After base64 encoding, this still fits the default limit on a result's size.
const MAX_MEDIA_BYTES: u64 = 16 << 20;

/// Returns the bytes of a file of up to 16 MB: an image or audio file as that content type, and any
/// other file as an embedded resource.
#[tool(title = "Read media file", read_only, open_world = false)]
fn read_media_file(path: String) -> Result<Content> {
    let (path, size) = paths::resolve_file(&path, false)?;
    let (bytes, mime_type) = (read_binary_file(&path, size)?, guess_mime_type(&path));
    Ok(match mime_type.split('/').next() {
        Some("image") => Content::image(bytes, mime_type),
        Some("audio") => Content::audio(bytes, mime_type),
        _ => Content::embedded(format_file_uri(&path), Contents::bytes(bytes).mime_type(mime_type)),
    })
}

pub fn read_binary_file(path: &Path, size: u64) -> Result<Vec<u8>> {
    check_file_size_limit(MAX_MEDIA_BYTES, size, path, "a binary read")?;
    path.open()?.read_at(0, size as usize)
}

/// Recognizes, by extension, only the types that clients can display or play.
pub fn guess_mime_type(path: &Path) -> &'static str {
    match path.name().rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "bmp" => "image/bmp",
        "svg" => "image/svg+xml",
        "mp3" => "audio/mpeg",
        "wav" => "audio/wav",
        "ogg" => "audio/ogg",
        "flac" => "audio/flac",
        _ => "application/octet-stream",
    }
}

fn format_file_uri(path: &Path) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const PATH_ENCODE_SET: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b':').remove(b'.').remove(b'-').remove(b'_');
    format!("file://{}", utf8_percent_encode(path.as_str(), PATH_ENCODE_SET))
}
