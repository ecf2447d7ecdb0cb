//! Cache files that end in a checksum. Reading returns `None` for one that is missing or damaged.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::home::create_private_directory;

pub fn read_checksummed_file(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = fs::read(path).ok()?;
    let checksum = bytes.split_off(bytes.len().checked_sub(size_of::<u32>())?);
    (checksum == crc32fast::hash(&bytes).to_le_bytes()).then_some(bytes)
}

pub fn write_checksummed_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_file(path, &[bytes, &crc32fast::hash(bytes).to_le_bytes()])
}

pub fn read_json_record<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&read_checksummed_file(path)?).ok()
}

pub fn write_json_record(path: &Path, record: &impl Serialize) -> io::Result<()> {
    write_checksummed_file(path, &serde_json::to_vec(record)?)
}

/// Does not sync, since the checksums detect a file that a crash truncated.
pub(super) fn replace_file(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let directory = path.parent().expect("an entry is in a directory");
    create_private_directory(directory)?;
    let mut temporary = tempfile::NamedTempFile::new_in(directory)?;
    // Linux caches a large write in folios of up to 2 MiB, and maps a whole folio at the first access to any of it.
    // Small writes keep the unused code of a mapped file out of the resident set.
    parts.iter().flat_map(|part| part.chunks(64 << 10)).try_for_each(|chunk| temporary.write_all(chunk))?;
    temporary.persist(path)?;
    Ok(())
}
