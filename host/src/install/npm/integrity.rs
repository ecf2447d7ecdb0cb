//! The hash of a tarball, in the Subresource Integrity format.

use std::fmt;

use aws_lc_rs::digest::{self, Algorithm};
use base64::prelude::{BASE64_STANDARD, Engine};

/// The strongest comes first. Packages from before 2017 have only SHA-1.
static HASH_ALGORITHMS: [(&str, &Algorithm); 4] = [
    ("sha512", &digest::SHA512),
    ("sha384", &digest::SHA384),
    ("sha256", &digest::SHA256),
    ("sha1", &digest::SHA1_FOR_LEGACY_USE_ONLY),
];

#[derive(Clone, PartialEq)]
pub struct Integrity {
    algorithm_index: usize,
    hash: Vec<u8>,
}

impl Integrity {
    /// Returns the strongest of the space-separated hashes in `text`.
    pub fn parse(text: &str) -> Option<Self> {
        let parse_hash = |word: &str| {
            let (name, hash) = word.split('?').next()?.split_once('-')?;
            Self::from_hash(name, BASE64_STANDARD.decode(hash).ok()?)
        };
        text.split_whitespace().filter_map(parse_hash).min_by_key(|integrity| integrity.algorithm_index)
    }

    pub fn parse_sha1_hex(text: &str) -> Option<Self> {
        Self::from_hash("sha1", hex::decode(text).ok()?)
    }

    fn from_hash(algorithm_name: &str, hash: Vec<u8>) -> Option<Self> {
        let algorithm_index = HASH_ALGORITHMS.iter().position(|(name, _)| *name == algorithm_name)?;
        (hash.len() == HASH_ALGORITHMS[algorithm_index].1.output_len()).then_some(Self { algorithm_index, hash })
    }

    pub fn matches(&self, bytes: &[u8]) -> bool {
        digest::digest(HASH_ALGORITHMS[self.algorithm_index].1, bytes).as_ref() == self.hash
    }

    pub fn to_hex(&self) -> String {
        hex::encode(&self.hash)
    }
}

impl fmt::Display for Integrity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", HASH_ALGORITHMS[self.algorithm_index].0, BASE64_STANDARD.encode(&self.hash))
    }
}
