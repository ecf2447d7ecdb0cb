//! Sanitizes untrusted text for a model's context, a terminal or a shell.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

static INVISIBLE_CHARACTERS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}\p{Zl}\p{Zp}--\n\t]").expect("the pattern is valid")
});

fn is_plain_ascii(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t'))
}

/// Removes the characters that a model reads and a person does not see.
pub fn strip_invisible_characters(text: &str) -> Cow<'_, str> {
    if is_plain_ascii(text) { text.into() } else { INVISIBLE_CHARACTERS.replace_all(text, "") }
}

/// Truncates `text` to `limit` characters, ending in an ellipsis if it was longer.
pub fn truncate(text: &str, limit: usize) -> Cow<'_, str> {
    let mut ends = text.char_indices().map(|(index, _)| index).skip(limit.saturating_sub(1));
    match (ends.next(), ends.next()) {
        (Some(end), Some(_)) => format!("{}…", &text[..end]).into(),
        _ => text.into(),
    }
}

pub fn is_terminal_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes terminal control characters, except line breaks and tabs.
pub fn escape_control_characters(text: &str) -> Cow<'_, str> {
    if is_plain_ascii(text) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let is_control = match character {
            '\n' | '\t' => false,
            '\r' => characters.peek() != Some(&'\n'),
            other => is_terminal_control(other),
        };
        if is_control { escaped.extend(character.escape_default()) } else { escaped.push(character) }
    }
    escaped.into()
}

/// Escapes control characters and collapses whitespace, so that `text` cannot imitate a line of toolpen's output.
pub fn to_single_line(text: &str) -> String {
    escape_control_characters(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Joins `words` into a command line for a POSIX shell.
pub fn quote_shell_words<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    shlex::Quoter::new().allow_nul(true).join(words).expect("quoting fails only on a NUL")
}

/// Returns the candidate that is most similar to `name`, if any is similar enough to suggest.
pub fn find_most_similar_name<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = truncate(name, 100).to_lowercase();
    let similarity = |candidate: &str| {
        let lacks_prefix = candidate.strip_suffix(&name).is_some_and(|prefix| prefix.ends_with('_'));
        if lacks_prefix { 1.0 } else { strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase()) }
    };
    let scored = candidates.into_iter().map(|candidate| (similarity(candidate), candidate));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// Returns ` Did you mean …?` with a leading space, or an empty string.
pub fn format_did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    find_most_similar_name(name, candidates).map(|found| format!(" Did you mean `{found}`?")).unwrap_or_default()
}

/// Returns the one-based number of the line on which `span` starts.
pub fn get_line_number(source: &str, span: Option<std::ops::Range<usize>>) -> usize {
    1 + source.bytes().take(span.map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count()
}

/// Replaces the password of each URL in `text` with asterisks.
pub fn mask_url_passwords(text: &str) -> String {
    static URL_PASSWORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?<user>://[^/:\s]*):\S*@").expect("the pattern is valid"));
    URL_PASSWORD.replace_all(text, "${user}:***@").into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn invisible_characters_are_stripped_and_accents_preserved() {
        assert_eq!(strip_invisible_characters("caf\u{e9}\u{200b}\u{e0041}\u{202e}\x1b\u{fe0f}\n\tx"), "caf\u{e9}\n\tx");
    }

    #[test]
    fn name_without_prefix_matches() {
        assert_eq!(find_most_similar_name("add", ["demo_echo", "demo_add"]), Some("demo_add"));
        assert_eq!(find_most_similar_name("weather", ["demo_echo", "demo_add"]), None);
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn single_line_has_no_control_characters(text in "(?s).{0,20}[\\x00-\\x1f\\x7f-\\x9f]{0,3}.{0,5}") {
            prop_assert!(!to_single_line(&text).chars().any(char::is_control));
        }

        #[test]
        fn truncation_changes_only_text_over_the_limit(text in ".{0,12}", limit in 1usize..12) {
            let short = truncate(&text, limit);
            prop_assert_eq!(short.chars().count(), text.chars().count().min(limit));
            prop_assert!(short == text || text.chars().count() > limit);
        }
    }
}
