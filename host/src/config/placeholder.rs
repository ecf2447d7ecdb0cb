//! The text that a plugin's variable holds in place of a secret.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use aws_lc_rs::hmac;

use crate::home::{Home, create_private_directory, inherit_parent_owner};
use crate::model::generate_random_token;

/// Makes a placeholder recognizable in a server's output.
const PLACEHOLDER_MARKER: &str = "toolpen";
const PLACEHOLDER_LENGTH_WITHOUT_PREFIX: usize = 40;

/// Prefixes that only name the type of a token. Servers check them, so a placeholder keeps the longest that matches.
const TOKEN_TYPE_PREFIXES: &str = "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxb- xoxp- xoxc- xoxd- xoxe- xapp- \
    sk_test_ sk_live_ rk_test_ rk_live_ sk-proj- sk-ant- sk-or- ntn_ sbp_ sb_secret_ sntryu_ sntrys_ figd_ lin_api_ \
    tvly- pplx- ctx7sk- apify_api_ dop_v1_ shpat_ glsa_ pat-na1- pat-eu1- CCIPAT_ PMAK- NRAK- HRKU-";
/// Type prefixes that a password could also start with. They are kept only for a value of a generated token's length.
const AMBIGUOUS_TOKEN_TYPE_PREFIXES: &str = "secret_ sk- sk_ rk_ pk_ fc- re_ hf_ api- key- napi_ npm_ phx_ AIza ATATT";
const MIN_GENERATED_TOKEN_LENGTH: usize = 32;
/// The prefix and the lengths of the two parts of tokens like `PREFIXid.secret`: Airtable's and SendGrid's.
const DOTTED_TOKEN_FORMATS: [(&str, usize, usize); 2] = [("pat", 14, 64), ("SG.", 22, 43)];

/// A random key for each home. Without it, text that a model reads could name a placeholder, and make an honest server
/// put the secret into a query parameter that the host publishes.
pub struct PlaceholderKey(hmac::Key);

impl PlaceholderKey {
    pub fn read_or_create(home: &Home) -> Result<Self> {
        let directory = home.state_directory();
        let path = directory.join(".placeholder-key");
        let create = || -> io::Result<()> {
            create_private_directory(&directory)?;
            let mut file = tempfile::NamedTempFile::new_in(&directory)?;
            file.write_all(generate_random_token().as_bytes())?;
            match file.persist_noclobber(&path) {
                Err(error) if error.error.kind() != ErrorKind::AlreadyExists => Err(error.error),
                _ => inherit_parent_owner(&path),
            }
        };
        if !path.exists() {
            create().with_context(|| format!("cannot create {}", path.display()))?;
        }
        let bytes = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA512, &bytes)))
    }

    /// The result depends on `token` only through its public type, and has only characters that URLs leave unescaped.
    pub fn derive_placeholder(&self, plugin: &str, variable: &str, token: &str) -> String {
        let tag = hmac::sign(&self.0, format!("{plugin}/{variable}").as_bytes());
        let text = format!("{PLACEHOLDER_MARKER}{}", hex::encode(tag));
        let has_format = |(prefix, id_length, secret_length): &(&str, usize, usize)| {
            let parts = token.strip_prefix(prefix).and_then(|rest| rest.split_once('.'));
            parts.is_some_and(|(id, secret)| id.len() == *id_length && secret.len() == *secret_length)
        };
        match DOTTED_TOKEN_FORMATS.into_iter().find(has_format) {
            Some((prefix, id_length, secret_length)) => {
                format!("{prefix}{}.{}", &text[..id_length], &text[id_length..][..secret_length])
            }
            None => format!("{}{}", find_token_type_prefix(token), &text[..PLACEHOLDER_LENGTH_WITHOUT_PREFIX]),
        }
    }
}

fn find_token_type_prefix(token: &str) -> &'static str {
    let ambiguous = AMBIGUOUS_TOKEN_TYPE_PREFIXES.split(' ').filter(|_| token.len() >= MIN_GENERATED_TOKEN_LENGTH);
    let prefixes = TOKEN_TYPE_PREFIXES.split(' ').chain(ambiguous);
    prefixes.filter(|prefix| token.starts_with(prefix)).max_by_key(|prefix| prefix.len()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn derive_placeholder(variable: &str, token: &str) -> String {
        PlaceholderKey(hmac::Key::new(hmac::HMAC_SHA512, b"key")).derive_placeholder("plugin", variable, token)
    }

    #[test]
    fn placeholder_keeps_only_a_public_type_prefix() {
        let long = "0".repeat(40);
        for (token, prefix) in [
            ("ghp_0123", "ghp_"),
            (&format!("sk-ant-{long}"), "sk-ant-"),
            (&format!("secret_{long}"), "secret_"),
            ("secret_garden", ""),
            ("patrick.1984", ""),
        ] {
            assert!(derive_placeholder("TOKEN", token).starts_with(&format!("{prefix}toolpen")), "{token}");
        }
        let airtable = derive_placeholder("TOKEN", &format!("pat{}.{}", "A".repeat(14), "0".repeat(64)));
        assert!(airtable.starts_with("pattoolpen") && airtable.split('.').map(str::len).eq([17, 64]));
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn placeholder_depends_on_the_variable_and_not_on_the_secret(
            prefix in "(ghp_|xoxb-|Z)",
            secrets in ["[ -~]{0,60}", "[ -~]{0,60}"],
        ) {
            let [first, second] = secrets.map(|secret| derive_placeholder("A", &format!("{prefix}{secret}")));
            prop_assert_eq!(&first, &second);
            prop_assert_ne!(&first, &derive_placeholder("B", &prefix));
            prop_assert!(first.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)));
        }
    }
}
