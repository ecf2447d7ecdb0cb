//! Markers at `state/.revocations/NAME` that change whenever a plugin's permissions are revoked.
//!
//! Consent for one connection is not in `toolpen.toml`, so a running server learns from the marker that it has ended.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::Result;

use crate::home::{Home, write_atomically};
use crate::model::generate_random_token;

fn get_revocation_marker_path(home: &Home, plugin: &str) -> PathBuf {
    home.state_directory().join(".revocations").join(plugin)
}

/// Returns an empty marker for a plugin whose permissions were never revoked.
pub fn read_revocation_marker(home: &Home, plugin: &str) -> io::Result<Vec<u8>> {
    match std::fs::read(get_revocation_marker_path(home, plugin)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        marker => marker,
    }
}

pub(super) fn renew_revocation_marker(home: &Home, plugin: &str) -> Result<()> {
    write_atomically(&get_revocation_marker_path(home, plugin), generate_random_token().as_bytes())
}
