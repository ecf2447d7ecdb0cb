//! Replaces each byte of a secret with an asterisk, in a buffer or in a stream of chunks.

use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError};

const SECRET_MASK_BYTE: u8 = b'*';

pub struct SecretMatcher {
    secrets: Vec<String>,
    automaton: AhoCorasick,
}

impl SecretMatcher {
    /// No element of `secrets` may be empty or contain a line feed.
    pub fn new(secrets: Vec<String>) -> Result<Self, BuildError> {
        // It is built for each request, and a DFA takes much longer to build.
        let automaton = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(&secrets)?;
        Ok(Self { secrets, automaton })
    }

    pub fn mask_secrets(&self, text: &[u8]) -> Vec<u8> {
        let mut masked = text.to_vec();
        self.mask_matches(text, &mut masked);
        masked
    }

    /// Returns whether `text`, which has been converted to lowercase, contained a secret.
    pub fn matches_lowercase_text(&self, text: &str) -> bool {
        self.secrets.iter().any(|secret| secret.len() <= text.len() && text.contains(&secret.to_ascii_lowercase()))
    }

    /// Overlapping matches are all masked, so that masking one secret cannot leave a part of another.
    fn mask_matches(&self, original: &[u8], masked: &mut [u8]) {
        for found in self.automaton.find_overlapping_iter(original) {
            masked[found.range()].fill(SECRET_MASK_BYTE);
        }
    }
}

/// Buffers the end of a stream for as long as it could be the start of a secret.
pub struct SecretStreamMasker {
    matcher: Arc<SecretMatcher>,
    original: Vec<u8>,
    /// `original`, with the matches so far masked.
    masked: Vec<u8>,
}

impl SecretStreamMasker {
    pub fn new(matcher: Arc<SecretMatcher>) -> Self {
        Self { matcher, original: Vec::new(), masked: Vec::new() }
    }

    /// Appends `chunk`, and returns masked output. The bytes after the last line feed stay buffered, up to one less
    /// than the length of the longest secret. So the output's length does not depend on the bytes of a secret.
    pub fn push_chunk(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.original.extend_from_slice(chunk);
        self.masked.extend_from_slice(chunk);
        self.matcher.mask_matches(&self.original, &mut self.masked);
        let last_line = self.original.iter().rev().take_while(|byte| **byte != b'\n');
        self.take_all_but_last_bytes(last_line.take(self.matcher.automaton.max_pattern_len() - 1).count())
    }

    /// Returns the buffered bytes, except the longest suffix that is a proper prefix of a secret. The output's length
    /// reveals whether the stream ends with such a prefix.
    pub fn take_all_but_secret_prefix(&mut self) -> Vec<u8> {
        let is_prefix = |suffix: &[u8]| {
            self.matcher
                .secrets
                .iter()
                .any(|secret| secret.len() > suffix.len() && secret.as_bytes().starts_with(suffix))
        };
        let prefix_start = (0..self.original.len()).find(|start| is_prefix(&self.original[*start..]));
        self.take_all_but_last_bytes(prefix_start.map_or(0, |start| self.original.len() - start))
    }

    /// Returns the buffered bytes at the end of the stream.
    pub fn take_all(&mut self) -> Vec<u8> {
        self.take_all_but_last_bytes(0)
    }

    fn take_all_but_last_bytes(&mut self, retained_length: usize) -> Vec<u8> {
        let output_length = self.masked.len() - retained_length;
        self.original.drain(..output_length);
        let retained = self.masked.split_off(output_length);
        std::mem::replace(&mut self.masked, retained)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn create_secret_masker(secrets: &[String]) -> SecretStreamMasker {
        SecretStreamMasker::new(SecretMatcher::new(secrets.to_vec()).unwrap().into())
    }

    /// The reference implementation: compares every secret at every index.
    fn mask_secrets_naively(text: &str, secrets: &[String]) -> Vec<u8> {
        let mut masked = text.as_bytes().to_vec();
        for start in 0..text.len() {
            for secret in secrets.iter().filter(|secret| text[start..].starts_with(*secret)) {
                masked[start..][..secret.len()].fill(b'*');
            }
        }
        masked
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn output_does_not_depend_on_chunk_boundaries_or_stalls(
            secrets in vec("[ab]{1,6}", 1..4),
            chunks in vec(("[ab]{0,5}[c\n]?[ab]{0,5}", any::<bool>()), 0..12),
        ) {
            let (mut masker, mut text, mut output) = (create_secret_masker(&secrets), String::new(), Vec::new());
            for (chunk, stalls) in chunks {
                text += &chunk;
                output.extend(masker.push_chunk(chunk.as_bytes()));
                if stalls {
                    output.extend(masker.take_all_but_secret_prefix());
                    let withheld = &text[output.len()..];
                    prop_assert!(secrets.iter().any(|secret| secret.starts_with(withheld) && secret != withheld));
                }
            }
            output.extend(masker.take_all());
            prop_assert_eq!(&output, &mask_secrets_naively(&text, &secrets));
            prop_assert_eq!(&output, &masker.matcher.mask_secrets(text.as_bytes()));
        }

        #[test]
        fn without_a_stall_the_output_length_does_not_depend_on_the_secret(
            secrets in ["[ab]{6}", "[ab]{6}"],
            chunks in vec("[ab\n]{0,9}", 0..8),
        ) {
            let [mut first, mut second] = secrets.map(|secret| create_secret_masker(&[secret]));
            for chunk in chunks {
                prop_assert_eq!(first.push_chunk(chunk.as_bytes()).len(), second.push_chunk(chunk.as_bytes()).len());
            }
        }
    }
}
