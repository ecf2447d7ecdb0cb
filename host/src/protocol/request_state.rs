//! Encrypts the `requestState` that a client carries between the rounds of a request.

use std::sync::OnceLock;
use std::time::SystemTime;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::{USER_ANSWER_TIMEOUT, generate_random_token};

/// The default has a random key, so only this process can decrypt its states.
#[derive(Default)]
pub struct RequestStateCipher(OnceLock<RandomizedNonceKey>);

/// What a call has received from its client so far.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RequestState {
    /// The client's results, by the key of their question.
    pub results: Map<String, Value>,
    /// The number of questions that the plugin has asked. A question that it repeats counts again.
    pub question_count: usize,
    /// Identifies the call of a server that is waiting for the answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspended_call: Option<String>,
}

fn derive_key(secret: &str) -> RandomizedNonceKey {
    RandomizedNonceKey::new(&AES_256_GCM, digest(&SHA256, secret.as_bytes()).as_ref())
        .expect("a SHA-256 is a key's length")
}

impl RequestStateCipher {
    /// Servers with the same secret decrypt each other's states.
    pub fn from_secret(secret: &str) -> Self {
        Self(derive_key(secret).into())
    }

    fn key(&self) -> &RandomizedNonceKey {
        self.0.get_or_init(|| derive_key(&generate_random_token()))
    }

    pub(super) fn encrypt(&self, results: &RequestState, associated_data: &[u8]) -> String {
        self.encrypt_with_expiry(SystemTime::now() + USER_ANSWER_TIMEOUT, results, associated_data)
    }

    fn encrypt_with_expiry(&self, expiry: SystemTime, results: &RequestState, associated_data: &[u8]) -> String {
        let mut ciphertext = serde_json::to_vec(&(expiry, results)).expect("the clock is past 1970");
        let nonce = self
            .key()
            .seal_in_place_append_tag(Aad::from(associated_data), &mut ciphertext)
            .expect("the state is not too long");
        ciphertext.extend(nonce.as_ref());
        BASE64_URL_SAFE_NO_PAD.encode(ciphertext)
    }

    pub(super) fn decrypt(&self, state: &str, associated_data: &[u8]) -> Option<RequestState> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(state).ok()?;
        let (ciphertext, nonce) = bytes.split_last_chunk_mut::<NONCE_LEN>()?;
        let plain = self.key().open_in_place(Nonce::from(&*nonce), Aad::from(associated_data), ciphertext).ok()?;
        let (expiry, results): (SystemTime, _) = serde_json::from_slice(plain).ok()?;
        (SystemTime::now() < expiry).then_some(results)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decryption_needs_the_key_the_associated_data_and_an_unexpired_state() {
        let (cipher, results) = (
            RequestStateCipher::from_secret("secret"),
            RequestState {
                results: Map::from_iter([("key".into(), 1.into())]),
                question_count: 1,
                suspended_call: None,
            },
        );
        let state = cipher.encrypt(&results, b"call");
        assert_eq!(RequestStateCipher::from_secret("secret").decrypt(&state, b"call").as_ref(), Some(&results));
        assert_eq!(RequestStateCipher::from_secret("another").decrypt(&state, b"call"), None);
        assert_eq!(cipher.decrypt(&state, b"another call"), None);
        assert_eq!(cipher.decrypt(&cipher.encrypt_with_expiry(SystemTime::now(), &results, b"call"), b"call"), None);
    }
}
