//! Searches one file at a time, line by line.

use crate::output::OutputLinePage;
use crate::text::{READ_CHUNK_BYTES, build_not_text_error, split_line_ending, truncate_line};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use std::io::{self, Read};
use toolpen::files::Path;
use toolpen::{Error, Result};

const MAX_MATCH_EXCERPT_BYTES: usize = 500;
const MAX_SEARCHED_LINE_BYTES: usize = 64 << 20;

pub struct ContentSearcher {
    matcher: RegexMatcher,
    searcher: Searcher,
    /// The start of the current file. One buffer serves all files, since a new one would be zeroed.
    first_chunk: Vec<u8>,
}

impl ContentSearcher {
    pub fn new(pattern: &str, ignore_case: bool, context: usize) -> Result<Self> {
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(ignore_case)
            .multi_line(true)
            .crlf(true)
            .build(pattern)
            .map_err(|error| Error::bad_arguments(format!("The pattern is not a valid regular expression: {error}")))?;
        let searcher = SearcherBuilder::new()
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_SEARCHED_LINE_BYTES))
            .before_context(context)
            .after_context(context)
            .build();
        Ok(Self { matcher, searcher, first_chunk: vec![0; READ_CHUNK_BYTES] })
    }

    /// Adds the matching lines to `page`, and returns whether the file is text.
    pub fn search_file(&mut self, path: &Path, page: &mut OutputLinePage) -> Result<bool> {
        let mut sink = GrepMatchSink { path, page, matcher: &self.matcher, is_text: true };
        // The searcher first reads 3 bytes to detect a BOM. Buffering saves that host call.
        let mut file = path.open()?;
        let length = file.read(&mut self.first_chunk)?;
        let contents = self.first_chunk[..length].chain(file);
        self.searcher.search_reader(&self.matcher, contents, &mut sink).map_err(|error| format!("{path}: {error}."))?;
        Ok(sink.is_text)
    }

    /// Like `search_file`, but a binary file is an error. Used when the `path` argument names the file.
    pub fn search_text_file(&mut self, path: &Path, page: &mut OutputLinePage) -> Result<()> {
        if self.search_file(path, page)? || !page.is_empty() {
            Ok(())
        } else {
            Err(build_not_text_error(path, "is a binary file"))
        }
    }
}

struct GrepMatchSink<'a> {
    path: &'a Path,
    page: &'a mut OutputLinePage,
    matcher: &'a RegexMatcher,
    is_text: bool,
}

impl GrepMatchSink<'_> {
    fn push_line(&mut self, separator: char, line_number: Option<u64>, bytes: &[u8]) -> bool {
        let text = match str::from_utf8(bytes).map(|line| split_line_ending(line).0) {
            Ok(line) if line.len() > MAX_MATCH_EXCERPT_BYTES => self.build_excerpt(line),
            Ok(line) => line.into(),
            Err(_) => "[this line is not UTF-8]".into(),
        };
        self.page.try_push(&format!("{}{separator}{}{separator}{text}", self.path, line_number.unwrap_or_default()))
    }

    /// Returns the part of a long `line` around its first match.
    fn build_excerpt(&self, line: &str) -> String {
        let match_start = self.matcher.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
        let start = line.floor_char_boundary(match_start.saturating_sub(MAX_MATCH_EXCERPT_BYTES / 4));
        [if start > 0 { "…" } else { "" }, &truncate_line(&line[start..], MAX_MATCH_EXCERPT_BYTES)].concat()
    }
}

impl Sink for GrepMatchSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        Ok(self.push_line(':', line.line_number(), line.bytes()))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        Ok(self.push_line('-', line.line_number(), line.bytes()))
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_text = false;
        Ok(false)
    }
}
