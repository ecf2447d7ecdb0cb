//! Splits input into lines. A line over `MAX_MESSAGE_SIZE` is skipped without being buffered.

use std::io::{self, ErrorKind, Read};

use crate::protocol::MAX_MESSAGE_SIZE;

/// The default capacity of a pipe.
const STDIN_READ_BYTES: usize = 64 * 1024;
/// A buffer that a large message has grown beyond this size is freed.
const MAX_RETAINED_STDIN_BUFFER_BYTES: usize = 4 << 20;
/// The number of bytes retained at each end of an oversized line, to find the request id.
const OVERSIZED_LINE_EXCERPT_BYTES: usize = 256;
const MAX_LINE_SIZE: usize = MAX_MESSAGE_SIZE + "\r".len();

#[derive(Debug, PartialEq)]
pub enum InputLine<'a> {
    Complete(&'a [u8]),
    /// Contains at least the start and the end of the line.
    Oversized(&'a [u8]),
}

pub struct LineReader<R> {
    source: R,
    buffer: Vec<u8>,
    line_start: usize,
    /// The current line has no newline before this index.
    search_start: usize,
    data_end: usize,
    is_skipping: bool,
}

impl<R: Read> LineReader<R> {
    pub fn new(source: R) -> Self {
        Self { source, buffer: Vec::new(), line_start: 0, search_start: 0, data_end: 0, is_skipping: false }
    }

    /// Blocks until more input arrives. Returns false at the end of the input.
    pub fn fill_buffer(&mut self) -> io::Result<bool> {
        if self.line_start > 0 {
            self.buffer.copy_within(self.line_start..self.data_end, 0);
            self.search_start -= self.line_start;
            self.data_end -= self.line_start;
            self.line_start = 0;
            if self.buffer.len() > MAX_RETAINED_STDIN_BUFFER_BYTES {
                self.buffer = self.buffer[..self.data_end].to_vec();
            }
        }
        self.buffer.resize(self.buffer.len().max(self.data_end + STDIN_READ_BYTES), 0);
        match self.source.read(&mut self.buffer[self.data_end..][..STDIN_READ_BYTES]) {
            Ok(0) if self.data_end == 0 => return Ok(false),
            // The last line needs no newline.
            Ok(0) => (self.buffer[self.data_end], self.data_end) = (b'\n', self.data_end + 1),
            Ok(byte_count) => self.data_end += byte_count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// Returns the next buffered line that is not blank.
    pub fn next_line(&mut self) -> Option<InputLine<'_>> {
        while let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.search_start..self.data_end]) {
            let line = self.line_start..self.search_start + offset;
            (self.line_start, self.search_start) = (line.end + 1, line.end + 1);
            if std::mem::take(&mut self.is_skipping) || line.len() > MAX_LINE_SIZE {
                return Some(InputLine::Oversized(&self.buffer[line]));
            }
            if !self.buffer[line.clone()].trim_ascii().is_empty() {
                return Some(InputLine::Complete(self.buffer[line].trim_ascii()));
            }
        }
        self.is_skipping |= self.data_end - self.line_start > MAX_LINE_SIZE;
        if self.is_skipping {
            self.buffer.copy_within(
                self.data_end - OVERSIZED_LINE_EXCERPT_BYTES..self.data_end,
                self.line_start + OVERSIZED_LINE_EXCERPT_BYTES,
            );
            self.data_end = self.line_start + 2 * OVERSIZED_LINE_EXCERPT_BYTES;
        }
        self.search_start = self.data_end;
        None
    }
}

/// Returns whether the client has closed stdin. Unread input may remain.
pub fn is_stdin_closed() -> bool {
    #[cfg(unix)]
    {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        // Node.js gives its child processes sockets, which can be half-closed.
        #[cfg(target_os = "linux")]
        let closed_flags = PollFlags::HUP | PollFlags::RDHUP;
        #[cfg(not(target_os = "linux"))]
        let closed_flags = PollFlags::HUP;
        let mut stdin = [PollFd::from_borrowed_fd(rustix::stdio::stdin(), closed_flags)];
        poll(&mut stdin, Some(&Timespec::default())).is_ok() && stdin[0].revents().intersects(closed_flags)
    }
    #[cfg(not(unix))]
    false
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn lines_do_not_depend_on_read_boundaries(text in "[ab \r\n]{0,40}", boundaries: (Index, Index)) {
            let (first, rest) = text.as_bytes().split_at(boundaries.0.index(text.len() + 1));
            let (second, third) = rest.split_at(boundaries.1.index(rest.len() + 1));
            let (mut reader, mut lines) = (LineReader::new(first.chain(second).chain(third)), Vec::new());
            while reader.fill_buffer().unwrap() {
                while let Some(InputLine::Complete(line)) = reader.next_line() {
                    lines.push(String::from_utf8(line.to_vec()).unwrap());
                }
            }
            let expected: Vec<_> = text.split('\n').map(str::trim).filter(|line| !line.is_empty()).collect();
            prop_assert_eq!(lines, expected);
        }
    }
}
