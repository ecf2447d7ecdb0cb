//! Reads part of a text file, with memory use that is independent of the file's size.

use crate::output::{MAX_RESULT_BYTES, append_bracketed_note, format_size};
use crate::text::{READ_CHUNK_BYTES, TextFile, count_newlines, normalize_line_endings, split_line_ending};
use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};
use toolpen::{Error, Result};

/// The minimum size of a result that is truncated inside a line. A UTF-8 character has at most 4 bytes.
const MIN_MIDLINE_TRUNCATION_BYTES: usize = MAX_RESULT_BYTES - 3;

/// Bounds the scan in `is_offset_likely_line_number`.
const MAX_OFFSET_CHECKED_AS_LINE_NUMBER: u64 = 10_000_000;

#[derive(Clone, Copy)]
pub enum ReadStartPosition {
    /// A 1-based line number.
    Line(u64),
    Byte(u64),
}

/// Reads `line_count` lines from `start`. With no `line_count`, reads to the end and preserves line endings.
pub fn read_lines_from(file: &TextFile, start: ReadStartPosition, line_count: Option<u64>) -> Result<String> {
    let offset = match start {
        ReadStartPosition::Line(line) => find_line_offset(file, line)?
            .map_err(|total| build_past_end_of_file_error(&format!("startLine {line}"), &format!("{total} lines")))?,
        ReadStartPosition::Byte(offset) if offset < file.length => {
            offset + count_continuation_bytes(&file.read_at(offset, 3)?) as u64
        }
        ReadStartPosition::Byte(offset) => {
            return Err(build_past_end_of_file_error(&format!("offset {offset}"), &format!("{} bytes", file.length)));
        }
    };
    let mut bytes = read_lines(file, offset, line_count.unwrap_or(u64::MAX))?;
    if bytes.len() <= MAX_RESULT_BYTES {
        let text = file.decode(bytes)?;
        return Ok(if line_count.is_some() { normalize_line_endings(split_line_ending(&text).0) } else { text });
    }
    let last_newline = memrchr(b'\n', &bytes[..MAX_RESULT_BYTES]);
    let char_boundary = (MIN_MIDLINE_TRUNCATION_BYTES..=MAX_RESULT_BYTES)
        .rfind(|&index| count_continuation_bytes(&bytes[index..]) == 0)
        .unwrap_or(MAX_RESULT_BYTES);
    bytes.truncate(last_newline.map_or(char_boundary, |index| index + 1));
    let next_argument = match (start, last_newline) {
        (ReadStartPosition::Line(line), Some(_)) => format!("startLine={}", line + count_newlines(&bytes) as u64),
        _ => format!("offset={}", offset + bytes.len() as u64),
    };
    let text = file.decode(bytes)?;
    let mut text = if line_count.is_some() { normalize_line_endings(&text) } else { text };
    let size = format_size(file.length);
    let note = format!("Cut here; the file has {size}. Go on with read_text_file and {next_argument}, or use tail.");
    append_bracketed_note(&mut text, &note);
    Ok(text)
}

/// Reads the last `line_count` lines.
pub fn read_tail(file: &TextFile, line_count: u64) -> Result<String> {
    let mut window_size = 4 << 10;
    loop {
        let offset = file.length.saturating_sub(window_size as u64);
        let mut bytes = file.read_at(offset, window_size)?;
        // A newline in the last byte does not start another line.
        let searched = &bytes[..bytes.len().saturating_sub(1)];
        let start = memrchr_iter(b'\n', searched).nth(saturate_to_usize(line_count - 1)).map(|index| index + 1);
        if let Some(start) = start.or((offset == 0).then_some(0)) {
            return Ok(normalize_line_endings(&file.decode(bytes.split_off(start))?));
        }
        if window_size >= MAX_RESULT_BYTES {
            let start = memchr(b'\n', searched).map_or_else(|| count_continuation_bytes(&bytes), |index| index + 1);
            let mut text = normalize_line_endings(&file.decode(bytes.split_off(start))?);
            let start_offset = offset + start as u64;
            let note = format!("Cut at the top; this starts at byte {start_offset}. Read earlier text with offset.");
            append_bracketed_note(&mut text, &note);
            return Ok(text);
        }
        window_size = MAX_RESULT_BYTES.min(window_size * 8);
    }
}

/// Returns whether the file has a line numbered `offset`, while `read_lines_from` never truncates at that byte.
pub fn is_offset_likely_line_number(file: &TextFile, offset: u64) -> Result<bool> {
    Ok(offset <= MAX_OFFSET_CHECKED_AS_LINE_NUMBER
        && !is_truncation_offset(file, offset)?
        && find_line_offset(file, offset)?.is_ok())
}

/// `read_lines_from` gives a byte offset only after a whole result, at a line start or far into a long line.
fn is_truncation_offset(file: &TextFile, offset: u64) -> Result<bool> {
    let Some(window_start) = offset.checked_sub(MIN_MIDLINE_TRUNCATION_BYTES as u64) else { return Ok(false) };
    let window = file.read_at(window_start, MIN_MIDLINE_TRUNCATION_BYTES)?;
    Ok(memrchr(b'\n', &window).is_none_or(|index| index + 1 == window.len()))
}

/// Returns the byte offset of the 1-based `line`. If there is no such line, the inner error is the file's line count.
fn find_line_offset(file: &TextFile, line: u64) -> Result<Result<u64, u64>> {
    let (mut offset, mut skipped_count, mut has_partial_line) = (0, 0, false);
    while skipped_count + 1 < line {
        let chunk = file.read_at(offset, READ_CHUNK_BYTES)?;
        if chunk.is_empty() {
            break;
        }
        let (length, newline_count) = count_bytes_and_newlines(&chunk, line - 1 - skipped_count);
        offset += length as u64;
        skipped_count += newline_count;
        has_partial_line = chunk[length - 1] != b'\n';
    }
    let is_past_end = line > 1 && offset >= file.length;
    Ok(if is_past_end { Err(skipped_count + u64::from(has_partial_line)) } else { Ok(offset) })
}

/// Reads `line_count` lines from `offset`, but stops once it has more than `MAX_RESULT_BYTES`.
fn read_lines(file: &TextFile, offset: u64, mut line_count: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while line_count > 0 && bytes.len() <= MAX_RESULT_BYTES {
        let read_size = if bytes.is_empty() { READ_CHUNK_BYTES / 4 } else { READ_CHUNK_BYTES };
        let chunk = file.read_at(offset + bytes.len() as u64, read_size)?;
        if chunk.is_empty() {
            break;
        }
        let (length, newline_count) = count_bytes_and_newlines(&chunk, line_count);
        bytes.extend_from_slice(&chunk[..length]);
        line_count -= newline_count;
    }
    Ok(bytes)
}

/// Returns the byte length and the newline count of the first `line_count` lines of `chunk`.
fn count_bytes_and_newlines(chunk: &[u8], line_count: u64) -> (usize, u64) {
    let newline_count = count_newlines(chunk) as u64;
    if newline_count < line_count {
        return (chunk.len(), newline_count);
    }
    let last_newline = memchr_iter(b'\n', chunk).nth(saturate_to_usize(line_count - 1));
    (last_newline.map_or(chunk.len(), |index| index + 1), line_count)
}

/// Counts the UTF-8 continuation bytes at the start of `bytes`.
fn count_continuation_bytes(bytes: &[u8]) -> usize {
    bytes.iter().take(3).take_while(|&byte| byte & 0xC0 == 0x80).count()
}

fn saturate_to_usize(number: u64) -> usize {
    number.try_into().unwrap_or(usize::MAX)
}

fn build_past_end_of_file_error(argument: &str, file_length: &str) -> Error {
    Error::bad_arguments(format!("{argument} is past the end of the file, which has {file_length}."))
}
