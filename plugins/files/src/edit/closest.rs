//! Finds the lines most similar to an `oldText` that did not match, so that the caller can copy them.

use crate::text::truncate_line;
use std::collections::VecDeque;

const MAX_CLOSEST_MATCH_LINES: usize = 40;
const TRIGRAM_HASH_BITS: u32 = 18;

/// Returns a hash of each three-byte sequence in `line`, ignoring case and surrounding whitespace.
fn hash_trigrams(line: &str) -> impl Iterator<Item = usize> {
    line.trim_ascii().bytes().scan(0u32, |recent, byte| {
        *recent = (*recent << 8 | u32::from(byte.to_ascii_lowercase())) & 0xFF_FFFF;
        Some((recent.wrapping_mul(0x9E37_79B1) >> (32 - TRIGRAM_HASH_BITS)) as usize)
    })
}

/// Returns the first line index of the `line_count` lines that share the most trigrams with `old`. Makes one pass.
fn find_most_similar_lines(text: &str, old: &str, line_count: usize) -> Option<usize> {
    let (mut in_old, mut old_length) = (vec![false; 1 << TRIGRAM_HASH_BITS], 0);
    for trigram in old.lines().flat_map(hash_trigrams) {
        in_old[trigram] = true;
        old_length += 1;
    }
    let (mut window, mut shared_count, mut length) = (VecDeque::new(), 0, 0);
    let (mut best, mut best_score) = (None, 0.0);
    for (index, line) in text.lines().enumerate() {
        let counts = (hash_trigrams(line).filter(|&trigram| in_old[trigram]).count(), line.trim_ascii().len());
        window.push_back(counts);
        let dropped = if window.len() > line_count { window.pop_front().unwrap_or_default() } else { (0, 0) };
        (shared_count, length) = (shared_count + counts.0 - dropped.0, length + counts.1 - dropped.1);
        // `old` may be only part of a line, so the window's length has a low weight.
        let score = shared_count.min(old_length) as f64 / (4 * old_length + length) as f64;
        if score > best_score {
            (best, best_score) = (Some(index + 1 - window.len()), score);
        }
    }
    best
}

pub fn describe_closest_match(text: &str, old: &str) -> String {
    let line_count = old.lines().count();
    let Some(first) = find_most_similar_lines(text, old, line_count) else {
        return "has no match, and nothing in the file is close to it. Read the file again.".into();
    };
    let window = || text.lines().enumerate().skip(first).take(line_count);
    let first_mismatch =
        window().zip(old.lines()).position(|((_, line), expected)| !line.contains(expected)).unwrap_or(0);
    let excerpt =
        window().skip(first_mismatch.saturating_sub(MAX_CLOSEST_MATCH_LINES / 2)).take(MAX_CLOSEST_MATCH_LINES);
    let excerpt: String =
        excerpt.map(|(index, line)| format!("\n{}: {}", index + 1, truncate_line(line, 500))).collect();
    format!("has no match. The closest text is at line {}, where the file has:{excerpt}", first + 1)
}
