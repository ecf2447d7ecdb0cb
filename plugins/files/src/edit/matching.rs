//! Finds an edit's `oldText`, which has LF line endings, in a file with LF or CRLF line endings.

use crate::text::split_line_ending;
use memchr::memmem::Finder;
use std::collections::BTreeMap;
use std::iter::{from_fn, successors};
use std::ops::Range;

/// Returns each offset of `needle` in `text`. Overlapping matches count, since they also make an edit ambiguous.
fn find_overlapping_match_offsets<'a>(text: &'a str, needle: &'a str) -> impl Iterator<Item = usize> + 'a {
    let (finder, mut from) = (Finder::new(needle), 0);
    from_fn(move || {
        let start = from + finder.find(text.as_bytes().get(from..)?)?;
        from = start + 1;
        Some(start)
    })
}

/// Returns the ranges that equal `old`, treating CRLF as LF.
pub fn find_exact_matches<'a>(text: &'a str, old: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    // The longest line is the most selective anchor, and contains no line ending that could differ.
    let longest = old.split('\n').max_by_key(|line| line.len()).filter(|line| !line.is_empty());
    let anchor = longest.unwrap_or(if old.is_empty() { "" } else { "\n" });
    let (before, after) = old.split_once(anchor).unwrap_or_default();
    find_overlapping_match_offsets(text, anchor).filter_map(move |anchor_start| {
        let mut start = &text.as_bytes()[..anchor_start];
        if anchor == "\n" {
            start = start.strip_suffix(b"\r").unwrap_or(start);
        }
        for byte in before.bytes().rev() {
            start = start.strip_suffix(&[byte])?;
            start = start.strip_suffix(b"\r").filter(|_| byte == b'\n').unwrap_or(start);
        }
        let mut rest = &text.as_bytes()[anchor_start + anchor.len()..];
        for byte in after.bytes() {
            rest = rest.strip_prefix(b"\r").filter(|_| byte == b'\n').unwrap_or(rest).strip_prefix(&[byte])?;
        }
        Some(start.len()..text.len() - rest.len())
    })
}

/// Returns the ranges of whole lines that equal the lines of `old`, ignoring leading and trailing whitespace.
pub fn find_trimmed_matches<'a>(text: &'a str, old: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let is_non_blank = !old.trim().is_empty();
    let line_starts = successors(is_non_blank.then_some(0), |&start| Some(start + text[start..].find('\n')? + 1));
    line_starts.filter_map(move |start| {
        let (mut lines, mut end) = (text[start..].split_inclusive('\n'), start);
        for expected in old.split_inclusive('\n') {
            let line = lines.next().filter(|line| line.trim() == expected.trim())?;
            end += if expected.ends_with('\n') { line.len() } else { split_line_ending(line).0.len() };
        }
        Some(start..end)
    })
}

fn get_indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// Applies to `new` the mapping from the indentation of `old` to that of `matched`, its match in the file.
/// Returns `None` if one indentation in `old` maps to two in the file, which is ambiguous.
pub fn reindent(matched: &str, old: &str, new: &str) -> Option<String> {
    let mut indents = BTreeMap::new();
    for (old_text, file_text) in old.lines().zip(matched.lines()).filter(|(old_text, _)| !old_text.trim().is_empty()) {
        if *indents.entry(get_indentation(old_text)).or_insert(get_indentation(file_text)) != get_indentation(file_text)
        {
            return None;
        }
    }
    let lines = new.split_inclusive('\n').map(|line| {
        let nearest = indents.iter().rfind(|(old_text, _)| line.starts_with(**old_text));
        match nearest.filter(|_| !line.trim().is_empty()) {
            Some((old_text, file_text)) => [file_text, &line[old_text.len()..]].concat(),
            None => line.into(),
        }
    });
    Some(lines.collect())
}

pub struct TextReplacement {
    pub range: Range<usize>,
    pub text: String,
}

impl TextReplacement {
    /// An unchanged line keeps its line ending. A new line gets that of the line where `range` starts.
    pub fn new(text: &str, range: Range<usize>, new: &str) -> Self {
        let nearest_end = text[range.start..].find('\n').map(|end| range.start + end).or_else(|| text.rfind('\n'));
        let default_ending = nearest_end.map_or("\n", |end| split_line_ending(&text[..=end]).1);
        let existing_endings =
            text[range.clone()].split_inclusive('\n').map(split_line_ending).filter(|(_, end)| !end.is_empty());
        let existing_endings: BTreeMap<_, _> = existing_endings.collect();
        let lines = new.split_inclusive('\n').flat_map(|line| match line.strip_suffix('\n') {
            Some(line) => [line, existing_endings.get(line).copied().unwrap_or(default_ending)],
            None => [line, ""],
        });
        Self { range, text: lines.collect() }
    }
}
