//! Identifiers: plugin names, digests, users, clients and random tokens.

use std::fmt;
use std::io;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use aws_lc_rs::digest::{Context, SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

/// The name under which toolpen lists its own tools.
pub const RESERVED_PLUGIN_NAME: &str = "toolpen";

/// Reduces a file stem, or a name that a user typed, to `a-z`, `0-9` and `-`.
pub fn normalize_plugin_name(stem: &str) -> Result<String> {
    let lower = stem.to_ascii_lowercase();
    let words: Vec<_> = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("-");
    ensure!(!name.is_empty(), "`{stem}` cannot name a plugin; use a name with a letter a-z or a digit");
    ensure!(name != RESERVED_PLUGIN_NAME, "the name `{RESERVED_PLUGIN_NAME}` is reserved; use another");
    Ok(name)
}

/// The SHA-256 of a plugin's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(digest(&SHA256, bytes).as_ref().try_into().expect("a SHA-256 has 32 bytes"))
    }

    pub fn from_reader(stream: impl io::Read) -> io::Result<Self> {
        let mut context = Context::new(&SHA256);
        crate::home::read_in_chunks(stream, |chunk| context.update(chunk))?;
        Ok(Self(context.finish().as_ref().try_into().expect("a SHA-256 has 32 bytes")))
    }

    /// Returns the first 12 hexadecimal digits, for display.
    pub fn to_short_hex(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        hex::FromHex::from_hex(text.trim_start_matches("sha256:"))
            .map(Self)
            .map_err(|_| "a SHA-256 has 64 hexadecimal digits, as `toolpen inspect` shows them".into())
    }
}

impl TryFrom<String> for Digest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

/// The user whose state a call accesses. The default is the owner of the home.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct User(Arc<str>);

impl User {
    /// A user whom an authorization server has authenticated.
    pub fn named(name: &str) -> Self {
        Self(format!("user:{name}").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The client whose kept instances a call uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientId(u64);

impl ClientId {
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Returns 256 random bits as text that is valid in a URL or a header.
pub fn generate_random_token() -> String {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a random number generator");
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn file_stems_are_normalized() {
        assert_eq!(normalize_plugin_name("My_Tool (1)").unwrap(), "my-tool-1");
        assert!(normalize_plugin_name("ToolPen").is_err());
        assert!(normalize_plugin_name("日本").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn normalization_is_idempotent(stem in ".{0,8}[a-zA-Z0-9].{0,8}") {
            let name = normalize_plugin_name(&stem).unwrap();
            prop_assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')));
            prop_assert_eq!(normalize_plugin_name(&name).unwrap(), name);
        }
    }
}
