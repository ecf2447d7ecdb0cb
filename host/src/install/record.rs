//! JSON files under `state/` that have a format version.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::home::write_atomically;

/// An incompatible change to a record's fields needs the next number and a migration.
const INSTALL_RECORD_FORMAT_VERSION: u64 = 1;

#[derive(Serialize)]
struct VersionedRecord<T> {
    format: u64,
    #[serde(flatten)]
    fields: T,
}

/// Returns `None` if `path` does not exist. `remedy` ends the error for an invalid file.
pub fn read_install_record<T: DeserializeOwned>(path: &Path, remedy: &str) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        result => result.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let format_error = || format!("{} is corrupt; {remedy}", path.display());
    let record: Value = serde_json::from_slice(&bytes).with_context(format_error)?;
    let version = record["format"].as_u64().with_context(format_error)?;
    ensure!(
        version <= INSTALL_RECORD_FORMAT_VERSION,
        "{} has format version {version}; upgrade toolpen to use it",
        path.display()
    );
    serde_json::from_value(record).map(Some).with_context(format_error)
}

pub fn write_install_record(path: &Path, fields: impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(&VersionedRecord { format: INSTALL_RECORD_FORMAT_VERSION, fields })?;
    write_atomically(path, format!("{json}\n").as_bytes())
}
