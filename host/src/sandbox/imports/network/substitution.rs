//! Replaces the placeholders in a request with their secrets: in header values, Basic credentials and the query.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use http::{HeaderMap, HeaderValue};
use memchr::memmem;
use url::{Position, Url};
use wasmtime_wasi_http::Result;

use super::destination::AllowedHttpDestination;
use super::redaction::encode_url_component;
use super::to_internal_error;
use crate::config::Policy;
use crate::sandbox::denial::{Denial, PlaceholderLocation};

/// Bounds the strings that a guest can add to those that are searched for in a response.
const MAX_BASIC_CREDENTIALS_LENGTH: usize = 8 * 1024;

/// The substitutions in one request.
pub struct SecretSubstitution<'a> {
    policy: &'a Policy,
    destination: &'a AllowedHttpDestination,
    /// The variables whose secret is now in the request.
    pub substituted_names: BTreeSet<&'a str>,
    /// The Base64 text of each Basic credential that now contains a secret.
    pub basic_credentials: Vec<String>,
    /// One for each placeholder that stays in the request.
    pub denials: Vec<Denial>,
}

impl<'a> SecretSubstitution<'a> {
    pub fn apply(
        policy: &'a Policy,
        destination: &'a AllowedHttpDestination,
        url: &mut Url,
        headers: &mut HeaderMap,
        body: &[u8],
    ) -> Result<Self> {
        let mut substitution = Self {
            policy,
            destination,
            substituted_names: BTreeSet::new(),
            basic_credentials: Vec::new(),
            denials: Vec::new(),
        };
        if policy.placeholders.is_empty() {
            return Ok(substitution);
        }
        substitution.report_placeholders(body, PlaceholderLocation::Body);
        substitution.report_placeholders(url[..Position::AfterPath].as_bytes(), PlaceholderLocation::Path);
        let query = url.query().unwrap_or_default().as_bytes();
        if let Some(query) = substitution.replace_placeholders(query, encode_url_component) {
            url.set_query(Some(&String::from_utf8_lossy(&query)));
        }
        for value in headers.values_mut() {
            if let Some(replaced) = substitution.replace_in_header(value.as_bytes()) {
                *value = HeaderValue::from_bytes(&replaced).map_err(to_internal_error)?;
                value.set_sensitive(true);
            }
        }
        Ok(substitution)
    }

    fn report_placeholders(&mut self, text: &[u8], location: PlaceholderLocation) {
        let names = self.policy.find_placeholders(text);
        self.denials.extend(names.map(|name| Denial::Placeholder(name.into(), location.clone())));
    }

    fn replace_in_header(&mut self, value: &[u8]) -> Option<Vec<u8>> {
        let Some(credentials) =
            decode_basic_credentials(value).and_then(|it| self.replace_placeholders(&it, str::to_owned))
        else {
            return self.replace_placeholders(value, str::to_owned);
        };
        let encoded = STANDARD.encode(credentials);
        self.basic_credentials.push(encoded.trim_end_matches('=').into());
        Some(format!("Basic {encoded}").into())
    }

    /// Returns `None` if `text` has no placeholder whose secret the destination may receive.
    fn replace_placeholders(&mut self, text: &[u8], encode: fn(&str) -> String) -> Option<Vec<u8>> {
        let (policy, destination, mut replaced) = (self.policy, self.destination, None::<Vec<u8>>);
        for name in policy.find_placeholders(text) {
            let mut grants = policy.permissions.secrets().filter(|(granted, ..)| *granted == name);
            let location = match grants.find(|(_, host, _)| host.matches(&destination.endpoint)) {
                Some((_, host, secret)) if destination.may_receive_secret(host) => {
                    let current = replaced.as_deref().unwrap_or(text);
                    replaced = Some(replace_bytes(current, &policy.placeholders[name], &encode(secret)));
                    self.substituted_names.insert(name);
                    continue;
                }
                Some(_) => PlaceholderLocation::UnencryptedRequest(destination.endpoint.to_string()),
                None => PlaceholderLocation::OtherHost(destination.endpoint.to_string()),
            };
            self.denials.push(Denial::Placeholder(name.into(), location));
        }
        replaced
    }
}

fn decode_basic_credentials(header_value: &[u8]) -> Option<Vec<u8>> {
    let (scheme, encoded) = str::from_utf8(header_value).ok()?.trim().split_once(' ')?;
    let is_basic = scheme.eq_ignore_ascii_case("basic") && encoded.len() <= MAX_BASIC_CREDENTIALS_LENGTH;
    is_basic.then(|| STANDARD_NO_PAD.decode(encoded.trim_start().trim_end_matches('=')).ok())?
}

fn replace_bytes(text: &[u8], pattern: &str, replacement: &str) -> Vec<u8> {
    let (mut output, mut end) = (Vec::new(), 0);
    for start in memmem::find_iter(text, pattern) {
        output.extend_from_slice(&text[end..start]);
        output.extend_from_slice(replacement.as_bytes());
        end = start + pattern.len();
    }
    output.extend_from_slice(&text[end..]);
    output
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn bytes_are_replaced_like_text(text in "[abé]{0,20}", pattern in "[ab]{1,3}", replacement in "[abc]{0,4}") {
            let expected = text.replace(&pattern, &replacement).into_bytes();
            prop_assert_eq!(replace_bytes(text.as_bytes(), &pattern, &replacement), expected);
        }

        #[test]
        fn basic_credentials_decode_with_and_without_padding(
            scheme in "(Basic|basic|BASIC) {1,2}",
            credentials in proptest::collection::vec(any::<u8>(), 1..40),
        ) {
            for encoded in [STANDARD.encode(&credentials), STANDARD_NO_PAD.encode(&credentials)] {
                let decoded = decode_basic_credentials(format!("{scheme}{encoded}").as_bytes());
                prop_assert_eq!(decoded.as_ref(), Some(&credentials));
                prop_assert_eq!(decode_basic_credentials(format!("Bearer {encoded}").as_bytes()), None);
            }
        }
    }
}
