//! File names that a file system treats as equal to another name.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use crate::permissions::paths::PathStyle;

/// Returns one spelling for all names that some file system treats as equal: those that differ in letter case, in
/// Unicode normalization form, in characters that HFS+ ignores, or in trailing dots and spaces, which Windows removes.
/// It applies on every platform, because any of them can mount such a file system.
pub fn fold_file_name(name: &str) -> Cow<'_, str> {
    match fold_case(name) {
        Cow::Borrowed(name) => trim_dots_and_spaces(name).into(),
        Cow::Owned(name) => trim_dots_and_spaces(&name).to_owned().into(),
    }
}

/// Applies [`fold_file_name`] to each component of `path`.
pub fn fold_path(path: &str) -> String {
    path.split('/').map(fold_file_name).collect::<Vec<_>>().join("/")
}

pub(super) fn fold_case(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        let has_uppercase = text.bytes().any(|byte| byte.is_ascii_uppercase());
        return if has_uppercase { text.to_ascii_lowercase().into() } else { text.into() };
    }
    let is_ignored = |it: &char| matches!(it, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    // The round trip through upper case also folds letters such as U+017F, the long s, and U+1E9E, the capital ß.
    let lowercase = text.chars().filter(|it| !is_ignored(it)).nfd().flat_map(char::to_lowercase);
    lowercase.flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc().collect::<String>().into()
}

pub(super) fn trim_dots_and_spaces(name: &str) -> &str {
    Some(name.trim_end_matches(['.', ' '])).filter(|trimmed| !trimmed.is_empty()).unwrap_or(name)
}

/// Whether the path component `name`, which is not `.` or `..`, names one directory entry and nothing else. On Windows
/// a colon selects a drive or a stream, a backslash separates components, and trailing dots and spaces are removed.
pub fn is_plain_file_name(name: &str, style: PathStyle) -> bool {
    style == PathStyle::Unix || !(name.contains([':', '\\']) || name.ends_with(['.', ' ']))
}

/// Whether `name` has the form of a generated 8.3 alias, such as `GIT~1`.
pub fn is_windows_short_name_form(name: &str) -> bool {
    let Some((prefix, rest)) = name.rsplit_once('~') else { return false };
    let (number, extension) = rest.split_once('.').unwrap_or((rest, ""));
    let is_number = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
    is_number && prefix.chars().count() + number.len() < 8 && extension.chars().count() <= 3
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn equivalent_names_fold_to_one_spelling() {
        for name in [".SSH", ".ssh.", ".ssh . ", ".\u{17f}sh", ".s\u{200c}sh", "\u{feff}.ssh", ".\u{df}h", ".\u{1e9e}h"]
        {
            assert_eq!(fold_file_name(name), ".ssh", "{name:?}");
        }
        assert_eq!(fold_file_name(".\u{212a}ube"), ".kube");
        assert_eq!(fold_file_name("CAFE\u{301}"), "caf\u{e9}");
        assert_eq!(fold_file_name("..."), "...");
    }

    #[test]
    fn windows_refuses_streams_drives_and_trailing_dots() {
        for name in ["D:x", "D:", ".env::$DATA", ".git::$INDEX_ALLOCATION", "a:stream", ".env.", ".env ", r"..\x"] {
            assert!(!is_plain_file_name(name, PathStyle::Windows), "{name}");
            assert!(is_plain_file_name(name, PathStyle::Unix), "{name}");
        }
        assert!(is_plain_file_name("My notes.v2.txt", PathStyle::Windows));
    }

    #[test]
    fn short_names_are_recognized() {
        for name in ["GIT~1", "env~1", "MCP~1.JSO", "GI7EBA~1", "GITMO~10", "~1000000"] {
            assert!(is_windows_short_name_form(name), "{name}");
        }
        for name in ["notes.txt~", "a~b", "a_long_name~1", "a~1.json", "~"] {
            assert!(!is_windows_short_name_form(name), "{name}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn folding_ignores_case_and_normalization_form(name in "[a-zA-Z.\u{c0}-\u{17f}\u{391}-\u{3a1}]{1,8}") {
            for variant in [name.to_uppercase(), name.to_lowercase(), name.nfd().collect()] {
                prop_assert_eq!(fold_file_name(&variant), fold_file_name(&name));
            }
        }
    }
}
