//! The tools that read text.

use crate::lines::{self, ReadStartPosition};
use crate::output::{self, MAX_RESULT_BYTES, append_bracketed_note, build_text_result};
use crate::paths;
use crate::range_arguments::{LINE_RANGE_USAGE, UnknownArguments, reject_range_arguments};
use crate::text::TextFile;
use toolpen::{Error, Result, ToolResult, tool};

/// Reads a text file, whole or in part. Pass at most one of head, tail and startLine/endLine. A long
/// result is truncated and ends with the argument for the next call. For images and other binary
/// files, use read_media_file.
#[tool(title = "Read text file", read_only, open_world = false, output_schema = output::build_text_output_schema())]
fn read_text_file(
    /// Absolute, starting with ~, or relative to an allowed directory.
    path: String,
    /// Read only this many lines from the start.
    head: Option<u64>,
    /// Read only this many lines from the end. Fast on a file of any size.
    tail: Option<u64>,
    /// The first line to read, counted from 1.
    #[serde(rename = "startLine", alias = "start_line")]
    start_line: Option<u64>,
    /// The last line to read.
    #[serde(rename = "endLine", alias = "end_line")]
    end_line: Option<u64>,
    /// The byte offset that a truncated result gives. Not a line number: use startLine for that.
    offset: Option<u64>,
    #[serde(flatten)]
    #[schemars(skip)]
    unknown_arguments: UnknownArguments,
) -> Result<ToolResult> {
    reject_range_arguments(&unknown_arguments)?;
    // Zero means "absent", as in the reference server, because some models send every parameter.
    let [head, tail, start_line, end_line, offset] =
        [head, tail, start_line, end_line, offset].map(|number| number.filter(|&number| number > 0));
    let first_line = start_line.unwrap_or(1);
    let start = ReadStartPosition::Line(first_line);
    build_text_result(read_text_file_part(&path, |file| match (head, tail, start_line.or(end_line), offset) {
        (_, None, None, Some(offset)) if lines::is_offset_likely_line_number(file, offset)? => {
            Err(Error::bad_arguments(format!(
                "offset counts bytes, but {offset} looks like a line number: no truncated result gives this value. \
                 {LINE_RANGE_USAGE}"
            )))
        }
        (line_count, None, None, Some(offset)) => {
            lines::read_lines_from(file, ReadStartPosition::Byte(offset), line_count)
        }
        (line_count, None, _, None) if end_line.is_none() => lines::read_lines_from(file, start, line_count),
        (None, Some(line_count), None, None) => lines::read_tail(file, line_count),
        (None, None, _, None) if end_line.is_some_and(|last_line| last_line < first_line) => {
            Err(Error::bad_arguments("endLine is before startLine."))
        }
        (None, None, _, None) => {
            lines::read_lines_from(file, start, end_line.map(|last_line| last_line - first_line + 1))
        }
        _ => Err(Error::bad_arguments("Pass only one of head, tail, startLine/endLine and offset.")),
    })?)
}

/// Deprecated: use read_text_file.
#[tool(
    title = "Read file (deprecated)",
    read_only,
    open_world = false,
    output_schema = output::build_text_output_schema()
)]
fn read_file(
    path: String,
    head: Option<u64>,
    tail: Option<u64>,
    #[serde(flatten)]
    #[schemars(skip)]
    unknown_arguments: UnknownArguments,
) -> Result<ToolResult> {
    read_text_file(path, head, tail, None, None, None, unknown_arguments)
}

/// Reads several text files in one call, each preceded by its path. A file that cannot be read is
/// reported with its error, and the others are still read.
#[tool(title = "Read several files", read_only, open_world = false, output_schema = output::build_text_output_schema())]
fn read_multiple_files(
    #[schemars(length(min = 1))] paths: Vec<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    unknown_arguments: UnknownArguments,
) -> Result<ToolResult> {
    reject_range_arguments(&unknown_arguments)?;
    let (mut text, mut failure_count) = (String::new(), 0);
    for (index, path) in paths.iter().enumerate() {
        if text.len() > 3 * MAX_RESULT_BYTES {
            let remaining_count = paths.len() - index;
            append_bracketed_note(
                &mut text,
                &format!("Cut here. Call again for the last {remaining_count} paths, from {path}."),
            );
            break;
        }
        text.extend([if index == 0 { "" } else { "\n---\n" }, path]);
        match read_text_file_part(path, |file| lines::read_lines_from(file, ReadStartPosition::Line(1), None)) {
            Ok(contents) => text.extend([":\n", &contents, "\n"]),
            Err(error) => {
                failure_count += 1;
                text.extend([": Error - ", &error.to_string()]);
            }
        }
    }
    if failure_count > 0 {
        append_bracketed_note(&mut text, &format!("{failure_count} could not be read."));
    }
    build_text_result(text)
}

/// Opens the text file at `path` and returns the text that `select` reads from it.
fn read_text_file_part(path: &str, select: impl FnOnce(&TextFile) -> Result<String>) -> Result<String> {
    let (path, size) = paths::resolve_file(path, false)?;
    let file = TextFile::open(&path, size)?;
    let mut text = select(&file)?;
    if file.encoding.is_utf16() {
        append_bracketed_note(&mut text, "The file is in UTF-16, and edits keep it so.");
    }
    Ok(text)
}
