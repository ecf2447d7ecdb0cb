//! Verifies a signature against the user's public key by running cosign.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use oci_client::Reference;
use serde::{Deserialize, Serialize};

use crate::text::to_single_line;

/// Appended to `NAME.wasm` to get the path or URL of its signature bundle.
pub const SIGSTORE_BUNDLE_EXTENSION: &str = "sigstore.json";

/// Holds the PEM text and not its path, so that updates are verified against the key that the user chose.
#[derive(Clone, Serialize, Deserialize)]
pub struct PublicKey(String);

impl PublicKey {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read the key {}", path.display()))?;
        let text = String::from_utf8_lossy(&bytes);
        let pem = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            pem.starts_with("-----BEGIN PUBLIC KEY-----") && !pem.contains("PRIVATE"),
            "{} is not a public key; give the publisher's cosign.pub",
            path.display()
        );
        Ok(Self(pem.into()))
    }

    pub(super) fn verify_artifact(&self, reference: &Reference) -> Result<()> {
        self.run_cosign("verify", &[reference.whole().as_ref()])
    }

    pub(super) fn verify_file(&self, component: &[u8], bundle: &[u8]) -> Result<()> {
        let directory = tempfile::tempdir()?;
        let (file, signature) =
            (directory.path().join("plugin.wasm"), directory.path().join(SIGSTORE_BUNDLE_EXTENSION));
        fs::write(&file, component)?;
        fs::write(&signature, bundle)?;
        self.run_cosign("verify-blob", &["--bundle".as_ref(), signature.as_ref(), file.as_ref()])
    }

    /// Only the key is trusted, so no transparency log is queried.
    fn run_cosign(&self, subcommand: &str, arguments: &[&OsStr]) -> Result<()> {
        let mut command = Command::new("cosign");
        command.args([subcommand, "--insecure-ignore-tlog", "--key", "env://TOOLPEN_KEY"]).args(arguments);
        let output = command.env("TOOLPEN_KEY", &self.0).output();
        let output = output.context("checking a signature needs cosign on the PATH")?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        let reason = stderr.lines().find_map(|line| line.strip_prefix("Error: ")).unwrap_or(&stderr);
        ensure!(output.status.success(), "it has no valid signature by this key (cosign: {})", to_single_line(reason));
        Ok(())
    }
}
