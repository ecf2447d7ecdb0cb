//! Text encodings, byte-order marks (BOMs) and line endings.

use crate::output::format_size;
use std::io::Read;
use toolpen::files::{Draft, File, Path};
use toolpen::{Error, Result};

/// The most bytes that the host reads in one call.
pub const READ_CHUNK_BYTES: usize = 64 << 10;

/// The size limits of files that are loaded whole. They fit the default `memory` limit.
const MAX_EDITABLE_FILE_BYTES: u64 = 128 << 20;
const MAX_UTF16_FILE_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Utf8,
    Utf8WithBom,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    /// Detects the encoding from the BOM alone, with no heuristics.
    pub fn from_bom(first_bytes: &[u8]) -> Self {
        let encodings_with_bom = [Self::Utf8WithBom, Self::Utf16Le, Self::Utf16Be];
        encodings_with_bom.into_iter().find(|encoding| first_bytes.starts_with(encoding.bom())).unwrap_or(Self::Utf8)
    }

    pub fn is_utf16(self) -> bool {
        matches!(self, Self::Utf16Le | Self::Utf16Be)
    }

    fn bom(self) -> &'static [u8] {
        match self {
            Self::Utf8 => b"",
            Self::Utf8WithBom => b"\xEF\xBB\xBF",
            Self::Utf16Le => b"\xFF\xFE",
            Self::Utf16Be => b"\xFE\xFF",
        }
    }

    pub fn encode_and_commit_draft(self, text: &str, mut draft: Draft) -> Result<()> {
        draft.write(self.bom())?;
        match self {
            Self::Utf8 | Self::Utf8WithBom => draft.write(text.as_bytes()),
            Self::Utf16Le => draft.write(&text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
            Self::Utf16Be => draft.write(&text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()),
        }?;
        draft.commit()
    }
}

/// Random access to a file's text, as UTF-8 without a BOM.
pub struct TextFile {
    file: File,
    /// The whole text, if the file is UTF-16.
    transcoded_text: Option<String>,
    pub encoding: Encoding,
    pub length: u64,
}

impl TextFile {
    pub fn open(path: &Path, size: u64) -> Result<Self> {
        let file = path.open()?;
        let encoding = Encoding::from_bom(&file.read_at(0, 3)?);
        let length = size.saturating_sub(encoding.bom().len() as u64);
        if !encoding.is_utf16() {
            return Ok(Self { file, transcoded_text: None, encoding, length });
        }
        check_file_size_limit(MAX_UTF16_FILE_BYTES, size, path, "a UTF-16 file")?;
        let bytes = file.read_at(2, length as usize)?;
        let (pairs, remainder) = bytes.as_chunks();
        let decode_code_unit = if encoding == Encoding::Utf16Le { u16::from_le_bytes } else { u16::from_be_bytes };
        let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(decode_code_unit)).collect();
        let text =
            text.ok().filter(|_| remainder.is_empty()).ok_or_else(|| build_not_text_error(path, "is a binary file"))?;
        Ok(Self { file, length: text.len() as u64, transcoded_text: Some(text), encoding })
    }

    pub fn read_at(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let length = self.length.saturating_sub(offset).min(length as u64) as usize;
        match &self.transcoded_text {
            _ if length == 0 => Ok(Vec::new()),
            Some(text) => Ok(text.as_bytes()[offset as usize..][..length].to_vec()),
            None => self.file.read_at(offset + self.encoding.bom().len() as u64, length),
        }
    }

    /// Decodes `bytes` from this file, or fails if they are not text.
    pub fn decode(&self, bytes: Vec<u8>) -> Result<String> {
        decode_utf8_text(bytes, self.file.path())
    }

    /// Returns the whole text, with `spare_capacity` extra bytes so that edits do not reallocate it.
    pub fn read_all(mut self, spare_capacity: usize) -> Result<String> {
        check_file_size_limit(MAX_EDITABLE_FILE_BYTES, self.length, self.file.path(), "an edit")?;
        if let Some(text) = self.transcoded_text.take() {
            return self.decode(text.into());
        }
        let bom_length = self.encoding.bom().len();
        let mut bytes = Vec::with_capacity(self.length as usize + bom_length + spare_capacity);
        self.file.read_to_end(&mut bytes)?;
        bytes.drain(..bom_length.min(bytes.len()));
        self.decode(bytes)
    }

    /// Returns whether most lines in the first chunk end in CRLF.
    pub fn uses_crlf(&self) -> Result<bool> {
        let first_bytes = self.read_at(0, READ_CHUNK_BYTES)?;
        Ok(2 * memchr::memmem::find_iter(&first_bytes, "\r\n").count() > count_newlines(&first_bytes))
    }
}

pub fn decode_utf8_text(bytes: Vec<u8>, path: &Path) -> Result<String> {
    if memchr::memchr(0, &bytes).is_some() {
        return Err(build_not_text_error(path, "is a binary file"));
    }
    String::from_utf8(bytes)
        .map_err(|_| build_not_text_error(path, "is not UTF-8: it is binary or in another encoding"))
}

pub fn build_not_text_error(path: &Path, reason: &str) -> Error {
    Error::failed(format!("{path} {reason}, so it cannot be used as text. read_media_file returns its bytes."))
}

pub fn check_file_size_limit(limit: u64, size: u64, path: &Path, operation: &str) -> Result<()> {
    if size > limit {
        let (size, limit) = (format_size(size), format_size(limit));
        return Err(Error::failed(format!("The size of {path} is {size}; the limit for {operation} is {limit}.")));
    }
    Ok(())
}

pub fn count_newlines(bytes: impl AsRef<[u8]>) -> usize {
    memchr::memchr_iter(b'\n', bytes.as_ref()).count()
}

pub fn normalize_line_endings(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// Splits `line` into its text and its line ending, which is empty for an unterminated last line.
pub fn split_line_ending(line: &str) -> (&str, &str) {
    line.split_at(line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line).len())
}

/// Truncates `line` to at most `limit` bytes, and appends an ellipsis if it was longer.
pub fn truncate_line(line: &str, limit: usize) -> String {
    if line.len() <= limit { line.into() } else { format!("{}…", &line[..line.floor_char_boundary(limit)]) }
}
