//! Text that is edited in place and records the replaced ranges, so that a diff needs no copy of the original.

use crate::output::{MAX_RESULT_BYTES, append_bracketed_note};
use crate::text::{count_newlines, normalize_line_endings};
use memchr::{memchr_iter, memrchr_iter};
use similar::{Algorithm, ChangeTag, DiffOp};
use std::ops::Range;

const DIFF_CONTEXT_LINES: usize = 4;
/// The number of lines compared around a change. It exceeds the context, since a diff may shift a change across
/// identical lines.
const DIFF_MARGIN_LINES: usize = 4 * DIFF_CONTEXT_LINES;
const MAX_DIFF_REGION_BYTES: usize = 4 << 20;
/// The time of the Myers algorithm is quadratic in the number of changed lines.
const MAX_MYERS_DIFF_LINES: usize = 10_000;

struct ReplacedRange {
    /// A byte range of the current text.
    range: Range<usize>,
    original: String,
}

pub struct EditBuffer {
    text: String,
    /// Sorted and disjoint.
    changes: Vec<ReplacedRange>,
}

impl EditBuffer {
    pub fn new(text: String) -> Self {
        Self { text, changes: Vec::new() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_changed(&self) -> bool {
        self.changes.iter().any(|change| change.original != self.text[change.range.clone()])
    }

    pub fn replace(&mut self, range: Range<usize>, new: &str) {
        let overlapping = self.find_overlapping_changes(&range);
        let spans = self.changes[overlapping.clone()].iter().map(|change| &change.range);
        let span = spans.fold(range.clone(), |span, other| span.start.min(other.start)..span.end.max(other.end));
        let original = self.get_original_text(&span);
        let shift = |offset: usize| offset + new.len() - range.len();
        for later in &mut self.changes[overlapping.end..] {
            later.range = shift(later.range.start)..shift(later.range.end);
        }
        self.changes.splice(overlapping, [ReplacedRange { range: span.start..shift(span.end), original }]);
        self.text.replace_range(range, new);
    }

    fn find_overlapping_changes(&self, range: &Range<usize>) -> Range<usize> {
        let first = self.changes.partition_point(|change| change.range.end < range.start);
        first..self.changes.partition_point(|change| change.range.start <= range.end)
    }

    /// Returns the original text of `span`, which must fully contain each change that it overlaps.
    fn get_original_text(&self, span: &Range<usize>) -> String {
        let (mut original, mut from) = (String::new(), span.start);
        for change in &self.changes[self.find_overlapping_changes(span)] {
            original.extend([&self.text[from..change.range.start], &change.original]);
            from = change.range.end;
        }
        original + &self.text[from..span.end]
    }

    /// Returns the ranges of whole lines around the changes.
    fn find_changed_regions(&self) -> Vec<Range<usize>> {
        let bytes = self.text.as_bytes();
        let mut regions: Vec<Range<usize>> = Vec::new();
        for ReplacedRange { range, .. } in &self.changes {
            let start = memrchr_iter(b'\n', &bytes[..range.start]).nth(DIFF_MARGIN_LINES).map_or(0, |end| end + 1);
            let end = memchr_iter(b'\n', &bytes[range.end..])
                .nth(DIFF_MARGIN_LINES)
                .map_or(bytes.len(), |end| range.end + end + 1);
            match regions.last_mut() {
                Some(last) if last.end >= start => last.end = end,
                _ => regions.push(start..end),
            }
        }
        regions
    }

    /// Returns a unified diff in a Markdown code fence, in the reference server's format.
    pub fn format_diff(&self, path: &str) -> String {
        let mut diff = format!("Index: {path}\n{}\n--- {path}\toriginal\n+++ {path}\tmodified\n", "=".repeat(67));
        let (mut from, mut old_line, mut new_line, mut is_truncated) = (0, 0, 0, false);
        for region in self.find_changed_regions() {
            is_truncated = region.len() > MAX_DIFF_REGION_BYTES || diff.len() > MAX_RESULT_BYTES;
            if is_truncated {
                break;
            }
            let unchanged = count_newlines(&self.text[from..region.start]);
            let (old, new) = (
                normalize_line_endings(&self.get_original_text(&region)),
                normalize_line_endings(&self.text[region.clone()]),
            );
            write_diff_hunks(&mut diff, (&old, old_line + unchanged), (&new, new_line + unchanged));
            old_line += unchanged + count_newlines(&old);
            new_line += unchanged + count_newlines(&new);
            from = region.end;
        }
        if diff.len() > MAX_RESULT_BYTES {
            is_truncated = true;
            diff.truncate(memrchr_iter(b'\n', &diff.as_bytes()[..MAX_RESULT_BYTES]).next().map_or(0, |end| end + 1));
        }
        let max_backtick_count = diff.split(|character| character != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(max_backtick_count.max(2) + 1);
        let mut output = format!("{fence}diff\n{diff}{fence}\n\n");
        if is_truncated {
            append_bracketed_note(
                &mut output,
                "Only the diff is cut here, not the edits. Read the file to see the rest.",
            );
        }
        output
    }
}

/// Each side is a text and the number of lines that precede it.
fn write_diff_hunks(diff: &mut String, (old, old_before): (&str, usize), (new, new_before): (&str, usize)) {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    for hunk in similar::group_diff_ops(diff_lines(&old, &new), DIFF_CONTEXT_LINES) {
        let format_range = |before: usize, range: fn(&DiffOp) -> Range<usize>| {
            let length: usize = hunk.iter().map(|operation| range(operation).len()).sum();
            format!("{},{length}", before + range(&hunk[0]).start + usize::from(length > 0))
        };
        let (from, to) = (format_range(old_before, DiffOp::old_range), format_range(new_before, DiffOp::new_range));
        diff.push_str(&format!("@@ -{from} +{to} @@\n"));
        for change in hunk.iter().flat_map(|operation| operation.iter_changes(&old, &new)) {
            let sign = match change.tag() {
                ChangeTag::Equal => " ",
                ChangeTag::Delete => "-",
                ChangeTag::Insert => "+",
            };
            let end = if change.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            diff.extend([sign, change.value(), end]);
        }
    }
}

/// More than `MAX_MYERS_DIFF_LINES` changed lines are reported as a single replacement.
fn diff_lines(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let start = old.iter().zip(new).take_while(|(left, other)| left == other).count();
    let end =
        old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(left, other)| left == other).count();
    let (old_len, new_len) = (old.len() - start - end, new.len() - start - end);
    if old_len + new_len <= MAX_MYERS_DIFF_LINES {
        return similar::capture_diff_slices(Algorithm::Myers, old, new);
    }
    vec![
        DiffOp::Equal { old_index: 0, new_index: 0, len: start },
        DiffOp::Replace { old_index: start, old_len, new_index: start, new_len },
        DiffOp::Equal { old_index: start + old_len, new_index: start + new_len, len: end },
    ]
}
