//! Derives the strings to mask from the value of an added header or a secret variable.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A shorter string occurs in responses by chance, so masking it would corrupt them.
const MIN_SECRET_LENGTH: usize = 8;
/// The minimum for a value that is certainly a credential, such as a password.
const MIN_CREDENTIAL_LENGTH: usize = 4;
/// A Basic user name of this length is an API key, unless it is an email address.
const MIN_API_KEY_LENGTH: usize = 20;

const CREDENTIAL_NAME_SUBSTRINGS: [&str; 8] =
    ["auth", "cookie", "credential", "key", "pass", "secret", "session", "token"];
/// Parts of the names of headers whose values, such as `application/json`, are public and common in responses.
const PUBLIC_HEADER_NAME_SUBSTRINGS: [&str; 6] =
    ["accept", "cache-control", "content-", "prefer", "user-agent", "version"];

/// The characters that RFC 3986 does not list as unreserved.
const URL_ESCAPED_CHARACTERS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Returns the whole value and each secret within it, also as they appear in a JSON string or a URL. No result contains
/// a line feed.
pub fn extract_secrets(header_name: &str, header_value: &str) -> Vec<String> {
    let (name, value) = (header_name.to_ascii_lowercase(), header_value.trim());
    let is_credential = CREDENTIAL_NAME_SUBSTRINGS.iter().any(|part| name.contains(part));
    if !is_credential && PUBLIC_HEADER_NAME_SUBSTRINGS.iter().any(|part| name.contains(part)) {
        return Vec::new();
    }
    let (scheme, credentials) = value.split_once(' ').map_or(("", value), |(scheme, rest)| (scheme, rest.trim_start()));
    let mut secrets = vec![value.to_owned(), credentials.to_owned()];
    secrets.retain(|secret| secret.len() >= if is_credential { MIN_CREDENTIAL_LENGTH } else { MIN_SECRET_LENGTH });
    secrets.extend(split_parameter_values(value).filter(|value| value.len() >= MIN_SECRET_LENGTH).map(Into::into));
    if scheme.eq_ignore_ascii_case("basic") {
        secrets.extend(decode_basic_auth_secrets(credentials).unwrap_or_default());
    }
    let mut secrets: Vec<_> = secrets.iter().flat_map(|secret| list_secret_encodings(secret)).collect();
    secrets.retain(|secret| !secret.contains('\n'));
    secrets.sort_unstable();
    secrets.dedup();
    secrets
}

/// Returns the strings to mask for a token that the guest places in requests itself. It can put the token where a host
/// changes its case, or in Basic credentials that a host returns only in a later response.
pub fn extract_token_secrets(token: &str) -> Vec<String> {
    let mut variants = vec![token.to_ascii_lowercase(), token.to_ascii_uppercase()];
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], token.as_bytes()].concat();
        // The Base64 characters that depend on no byte before or after the token.
        let range = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        let encodings = [STANDARD_NO_PAD.encode(&shifted), URL_SAFE_NO_PAD.encode(&shifted)];
        variants.extend(encodings.iter().filter_map(|encoded| Some(encoded.get(range.clone())?.to_owned())));
    }
    variants.retain(|variant| variant.len() >= MIN_SECRET_LENGTH);
    let mut secrets = extract_secrets("token", token);
    secrets.extend(variants.iter().flat_map(|variant| list_secret_encodings(variant)));
    secrets.sort_unstable();
    secrets.dedup();
    secrets
}

pub fn encode_url_component(text: &str) -> String {
    utf8_percent_encode(text, URL_ESCAPED_CHARACTERS).to_string()
}

/// Returns `a` and `b` for values such as `session=a; csrf=b` and `Token key="a", id=b`, without Base64 padding.
fn split_parameter_values(header_value: &str) -> impl Iterator<Item = &str> {
    let parameters = header_value.split([';', ',']).map(|parameter| parameter.trim_end_matches([' ', '"', '=']));
    parameters.filter_map(|parameter| parameter.rsplit([' ', '"', '=', ':']).next())
}

/// Returns `user:password`, the password, and the user name if an API key is passed in its place.
fn decode_basic_auth_secrets(credentials: &str) -> Option<Vec<String>> {
    let decoded = String::from_utf8(STANDARD_NO_PAD.decode(credentials.trim_end_matches('=')).ok()?).ok()?;
    let (user, password) = decoded.split_once(':').unwrap_or((&decoded, ""));
    let is_api_key =
        password.len() < MIN_CREDENTIAL_LENGTH || (user.len() >= MIN_API_KEY_LENGTH && !user.contains('@'));
    // `echo user:password | base64` encodes a trailing line feed.
    let secrets = [&decoded, password].into_iter().chain(is_api_key.then_some(user)).map(str::trim_end);
    Some(secrets.filter(|secret| secret.len() >= MIN_CREDENTIAL_LENGTH).map(Into::into).collect())
}

pub fn list_secret_encodings(secret: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    [secret.into(), json.into(), json.replace('/', "\\/"), encode_url_component(secret)]
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;
    use proptest::prelude::*;

    use super::*;

    fn is_secret(name: &str, value: &str, text: &str) -> bool {
        extract_secrets(name, value).iter().any(|secret| secret == text)
    }

    #[test]
    fn parameters_and_encoded_forms_are_secrets() {
        assert!(is_secret("Cookie", "theme=dark; session=0123456789", "0123456789"));
        assert!(!is_secret("Cookie", "theme=dark; session=0123456789", "dark"));
        assert!(is_secret("Authorization", r#"Token token="0123456789", id=7"#, "0123456789"));
        assert!(is_secret("X-Custom", "0123/4567+89==", r"0123\/4567+89"));
        assert!(is_secret("X-Custom", "0123/4567+89==", "0123%2F4567%2B89"));
    }

    #[test]
    fn a_basic_user_name_is_a_secret_only_if_it_is_an_api_key() {
        let encode = |credentials: &str| format!("Basic {}", STANDARD.encode(credentials));
        assert!(is_secret("Authorization", &encode("sk_test_0123:"), "sk_test_0123"));
        assert!(is_secret("Authorization", &encode("0123456789abcdefghij:api_token"), "0123456789abcdefghij"));
        assert!(!is_secret("Authorization", &encode("ada.lovelace@example.com:hunter2"), "ada.lovelace@example.com"));
    }

    #[test]
    fn public_and_short_values_are_not_secrets() {
        for (name, value) in [("Accept", "application/json"), ("X-Api-Version", "2022-11-28"), ("X-Debug", "true")] {
            assert_eq!(extract_secrets(name, value), [""; 0], "{name}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn a_token_is_a_secret_with_and_without_its_scheme(scheme in "(Bearer |token |Bot +)?", token in "[!-~]{4,40}") {
            let value = format!("{scheme}{token}");
            prop_assert!(is_secret("Authorization", &value, &value) && is_secret("Authorization", &value, &token));
        }

        #[test]
        fn a_token_is_found_in_base64_at_any_offset(before in "[a-z:]{0,8}", token in "[!-~]{8,40}", after in "[a-z:]{0,4}") {
            let encoded = STANDARD.encode(format!("{before}{token}{after}"));
            let is_masked = |secret: &String| encoded.contains(secret) && secret.len() + 2 >= token.len() * 8 / 6;
            prop_assert!(extract_token_secrets(&token).iter().any(is_masked));
        }

        #[test]
        fn a_basic_password_is_a_secret(user in "[a-z]{0,8}", password in "[ -~é]{3,20}[!-~]") {
            let value = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
            prop_assert!(is_secret("Authorization", &value, &password));
        }

        #[test]
        fn no_secret_is_short_or_has_a_line_feed(name in "Authorization|X-Custom", value in "(Basic )?(\\PC|\n){0,24}") {
            for secret in extract_secrets(&name, &value) {
                prop_assert!(secret.len() >= MIN_CREDENTIAL_LENGTH && !secret.contains('\n'));
            }
        }
    }
}
