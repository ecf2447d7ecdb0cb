use super::{Metadata, Path};
use crate::Result;
use std::io::{self, Read};
use wasip2::filesystem::types::Descriptor;

/// A regular file that is open for reading.
#[derive(Debug)]
pub struct File {
    pub(super) descriptor: Descriptor,
    pub(super) path: Path,
    /// The offset of the next [`Read::read`].
    pub(super) position: u64,
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn metadata(&self) -> Result<Metadata> {
        self.descriptor.stat().map(Metadata::new).map_err(|code| self.path.convert_error(code))
    }

    /// Reads `length` bytes from `offset`, or fewer at the end of the file.
    pub fn read_at(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = self.read_chunk(offset, length)?;
        while !bytes.is_empty() && bytes.len() < length {
            let chunk = self.read_chunk(offset + bytes.len() as u64, length - bytes.len())?;
            if chunk.is_empty() {
                break;
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    pub fn read_all(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let size = usize::try_from(self.metadata()?.size).unwrap_or(usize::MAX);
        bytes.try_reserve_exact(size).map_err(|_| format!("{} is too large to read at once.", self.path))?;
        self.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads up to `length` bytes with one host call.
    fn read_chunk(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        self.descriptor
            .read(length as u64, offset)
            .map(|(bytes, _)| bytes)
            .map_err(|code| self.path.convert_error(code))
    }
}

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let chunk =
            self.read_chunk(self.position, buffer.len()).map_err(|error| io::Error::other(error.to_string()))?;
        self.position += chunk.len() as u64;
        chunk.as_slice().read(buffer)
    }
}
