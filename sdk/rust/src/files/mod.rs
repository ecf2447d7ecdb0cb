//! File access in the open directories. Requires a `files` grant.
//!
//! A path may be absolute, relative, start with `~`, or be a `file://` URI.
//! `std::fs` works too, on the paths that [`locate`] returns, but makes several times as many host calls.

mod entry;
mod file;
mod path;

use crate::bindings::files as host;
use crate::{Error, Result};

pub use entry::{Entry, Kind, Metadata};
pub use file::File;
pub use host::Folder;
pub use path::Path;

/// Returns the open directories. Fails with a remedy if there is no file grant or no open directory.
pub fn folders() -> Result<Vec<Folder>> {
    host::folders().map_err(Error::Failed)
}

/// Resolves `path` in the open directories, or fails with the reason for the denial. The file need not exist.
pub fn locate(path: &str, write: bool) -> Result<Path> {
    Path::new(host::locate(path, write).map_err(Error::Failed)?)
}

pub fn read(path: &str) -> Result<Vec<u8>> {
    locate(path, false)?.open()?.read_all()
}

/// Reads a UTF-8 file, without its byte-order mark.
pub fn read_text(path: &str) -> Result<String> {
    decode_utf8(read(path)?, path)
}

/// Creates or replaces a file atomically, preserving its permissions.
pub fn write(path: &str, contents: impl AsRef<[u8]>) -> Result<()> {
    let mut draft = Draft::open(path)?;
    draft.write(contents.as_ref())?;
    draft.commit()
}

/// Lists a directory, sorted by name.
pub fn list(path: &str) -> Result<Vec<Entry>> {
    locate(path, false)?.list()
}

/// A pending replacement for a file, written incrementally. The file is unchanged until `commit`.
#[derive(Debug)]
pub struct Draft(host::Draft);

impl Draft {
    pub fn open(path: &str) -> Result<Self> {
        host::Draft::open(path).map(Self).map_err(Error::Failed)
    }

    /// Appends to the draft.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        // The host copies each chunk, and limits the bytes that one host call may pass.
        bytes.chunks(1 << 22).try_for_each(|chunk| self.0.write(chunk)).map_err(Error::Failed)
    }

    /// Atomically replaces the file with the draft.
    pub fn commit(self) -> Result<()> {
        host::Draft::commit(self.0).map_err(Error::Failed)
    }
}

pub(crate) fn decode_utf8(mut bytes: Vec<u8>, source: &str) -> Result<String> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    String::from_utf8(bytes).map_err(|_| Error::failed(format!("{source} is not UTF-8 text.")))
}
