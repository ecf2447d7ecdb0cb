//! The names under which tools and prompts are listed. They do not depend on other plugins.

use std::collections::HashMap;
use std::sync::Arc;

use crate::config::PluginSettings;
use crate::model::Digest;

/// Clients allow 64 characters, and put a prefix of their own in front.
const MAX_LISTED_NAME_LENGTH: usize = 52;
const MAX_NAME_PREFIX_LENGTH: usize = 32;
const NAME_HASH_SUFFIX_LENGTH: usize = 8;

/// Returns the prefix of a plugin's listed names, including the `_`.
pub fn build_plugin_name_prefix(plugin: &str, settings: &PluginSettings) -> String {
    match settings.prefix.as_ref().map_or(plugin, |prefix| prefix.0.trim_end_matches('_')) {
        "" => String::new(),
        long if long.len() > MAX_NAME_PREFIX_LENGTH => truncate_with_hash(long, long, MAX_NAME_PREFIX_LENGTH) + "_",
        prefix => format!("{prefix}_"),
    }
}

/// Returns the listed form of each of a plugin's distinct names.
pub fn build_listed_names<'a>(prefix: &str, names: impl Iterator<Item = &'a str>) -> Vec<Arc<str>> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let sanitized: Vec<_> =
        names.map(|original| (original, format!("{prefix}{}", original.replace(|c| !is_allowed(c), "_")))).collect();
    let mut name_counts: HashMap<&str, usize> = HashMap::new();
    sanitized.iter().for_each(|(_, name)| *name_counts.entry(name).or_default() += 1);
    let disambiguate = |(original, name): &(&str, String)| {
        let is_unambiguous = name[prefix.len()..] == **original || name_counts[name.as_str()] == 1;
        if is_unambiguous && name.len() <= MAX_LISTED_NAME_LENGTH {
            name.as_str().into()
        } else {
            truncate_with_hash(name, original, MAX_LISTED_NAME_LENGTH).into()
        }
    };
    sanitized.iter().map(disambiguate).collect()
}

/// Truncates ASCII `text` so that it has at most `length` bytes with a hash of `original` appended.
fn truncate_with_hash(text: &str, original: &str, length: usize) -> String {
    let truncated = &text[..text.len().min(length - NAME_HASH_SUFFIX_LENGTH - 1)];
    format!("{truncated}-{}", &Digest::from_bytes(original.as_bytes()).to_short_hex()[..NAME_HASH_SUFFIX_LENGTH])
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn names_are_valid_and_distinct(
            plugin in "[a-z]{1,60}",
            names in prop::collection::hash_set("x{0,60}[a._/é]{1,2}", 1..12),
        ) {
            let listed = build_listed_names(&build_plugin_name_prefix(&plugin, &PluginSettings::default()), names.iter().map(String::as_str));
            let valid = regex::Regex::new("^[A-Za-z0-9_-]{1,52}$").unwrap();
            prop_assert!(listed.iter().all(|name| valid.is_match(name)));
            prop_assert_eq!(listed.iter().collect::<HashSet<_>>().len(), names.len());
        }
    }
}
