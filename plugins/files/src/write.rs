//! The tools that create, replace and move files and directories.

use crate::output::{self, build_text_result};
use crate::paths;
use crate::text::{Encoding, TextFile};
use toolpen::files::{self, Draft};
use toolpen::{Error, Result, ToolResult, tool};

/// Creates a text file, or replaces its entire contents. The write is atomic, and a replaced file
/// keeps its mode, line endings and byte-order mark. The directory must exist. To change part of a
/// file, use edit_file.
#[tool(
    title = "Write file",
    read_only = false,
    destructive,
    idempotent,
    open_world = false,
    output_schema = output::build_text_output_schema()
)]
fn write_file(path: String, mut content: String) -> Result<ToolResult> {
    let target = paths::resolve_writable_path(&path)?;
    match target.metadata() {
        Ok(metadata) => paths::require_regular_file(&target, metadata.kind)?,
        Err(Error::NotFound(_)) => require_parent_directory(&target)?,
        Err(error) => return Err(error),
    }
    // The draft locks the file, so open it before reading the old contents.
    let draft = Draft::open(target.as_str())?;
    let mut encoding = Encoding::Utf8;
    // A file that is missing or is not text has no encoding or line endings to preserve.
    if let Ok(old_file) = target.metadata().and_then(|metadata| TextFile::open(&target, metadata.size)) {
        encoding = old_file.encoding;
        if encoding != Encoding::Utf8 && content.starts_with('\u{feff}') {
            content.remove(0);
        }
        if !content.contains("\r\n") && old_file.uses_crlf()? {
            content = content.replace('\n', "\r\n");
        }
    }
    encoding.encode_and_commit_draft(&content, draft)?;
    build_text_result(format!("Successfully wrote to {path}"))
}

/// Creates a directory and any missing parents. Succeeds if the directory already exists.
#[tool(
    title = "Create directory",
    read_only = false,
    destructive = false,
    idempotent,
    open_world = false,
    output_schema = output::build_text_output_schema()
)]
fn create_directory(path: String) -> Result<ToolResult> {
    paths::resolve_writable_path(&path)?.create_folder()?;
    build_text_result(format!("Successfully created directory {path}"))
}

/// Moves or renames a file or directory. Fails if the destination exists.
#[tool(
    title = "Move file",
    read_only = false,
    destructive,
    idempotent = false,
    open_world = false,
    output_schema = output::build_text_output_schema()
)]
fn move_file(
    source: String,
    /// The full new path, including the name. Its directory must exist.
    destination: String,
) -> Result<ToolResult> {
    let (source_path, requested_path) = (paths::resolve_writable_path(&source)?, files::locate(&destination, true)?);
    if source_path.parent().is_none() {
        return Err(Error::bad_arguments(format!(
            "{source_path} is an allowed directory itself, and cannot be moved."
        )));
    }
    if paths::is_symlink(&source) {
        return Err(Error::bad_arguments(format!("{source} is a symbolic link, which a plugin cannot move.")));
    }
    let mut destination_path = paths::resolve_unicode_form(requested_path.clone())?;
    // If `destination` is another Unicode form of the source's name, rename the file to that form.
    if let Some(parent) = destination_path.parent().filter(|_| destination_path.as_str() == source_path.as_str()) {
        destination_path = parent.join(requested_path.name());
    }
    require_parent_directory(&destination_path)?;
    source_path.rename(&destination_path)?;
    build_text_result(format!("Successfully moved {source} to {destination}"))
}

fn require_parent_directory(path: &files::Path) -> Result<()> {
    match path.parent().map(|parent| (parent.metadata(), parent)) {
        Some((Err(Error::NotFound(_)), parent)) => {
            Err(Error::not_found(format!("The directory {parent} does not exist. Create it with create_directory.")))
        }
        _ => Ok(()),
    }
}
