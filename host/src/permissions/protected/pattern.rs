//! The patterns of the `protect` and `unprotect` settings.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use super::names::{fold_case, fold_path, trim_dots_and_spaces};

/// A pattern in gitignore syntax.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PathPattern {
    text: String,
    anchoring: PatternAnchoring,
    glob: Arc<Gitignore>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum PatternAnchoring {
    /// The pattern has no inner slash, or starts with `**/`.
    None,
    InnerSlash,
    LeadingSlash,
}

/// Where a pattern with a slash starts to match.
#[derive(Clone, Copy)]
pub(super) struct PatternScope<'a> {
    /// The folded paths of the open directories.
    pub directories: &'a [String],
    /// Whether `a/b` matches at any depth, as `**/a/b` does.
    pub matches_at_any_depth: bool,
}

impl TryFrom<String> for PathPattern {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let folded = fold_case(&text);
        let glob = folded.strip_prefix('!').unwrap_or(&folded);
        ensure!(!text.contains(char::is_control), "the pattern {text:?} contains a control character");
        ensure!(
            !glob.starts_with("~/") && !glob.split('/').any(|component| matches!(component, "." | "..")),
            "the pattern {text:?} would match nothing, since `~`, `.` and `..` are not expanded; start it with `/` to \
             match from the top of an open directory"
        );
        let compiled = compile_glob(glob).with_context(|| format!("{text:?} is not a gitignore pattern"))?;
        ensure!(
            compiled.num_ignores() == 1,
            "the pattern {text:?} is empty or a comment; write `\\#` for a leading `#`"
        );

        let path = glob.trim_end().trim_end_matches('/');
        let anchoring = match path {
            _ if path.starts_with('/') => PatternAnchoring::LeadingSlash,
            _ if path.contains('/') && !path.starts_with("**/") => PatternAnchoring::InnerSlash,
            _ => PatternAnchoring::None,
        };
        Ok(Self { text, anchoring, glob: Arc::new(compiled) })
    }
}

fn compile_glob(glob: &str) -> Result<Gitignore> {
    Ok(GitignoreBuilder::new(".").add_line(None, glob)?.build()?)
}

/// Returns the pattern that matches only the absolute guest `path`, unless that has a control character.
pub(super) fn format_exact_path_pattern(path: &str) -> Option<String> {
    let mut pattern = String::new();
    for name in path.split('/').skip(1) {
        pattern.push('/');
        for character in trim_dots_and_spaces(name).chars() {
            pattern.extend(r"\*?[]{}".contains(character).then_some('\\').into_iter().chain([character]));
        }
    }
    let scope = PatternScope { directories: &[], matches_at_any_depth: false };
    PathPattern::try_from(pattern.clone()).ok()?.matches(&fold_path(path), false, scope).then_some(pattern)
}

impl PathPattern {
    /// Whether the pattern starts with `!`, and so excludes paths from the earlier patterns of its list.
    pub fn is_negation(&self) -> bool {
        self.text.starts_with('!')
    }

    pub(super) fn matches(&self, folded_path: &str, is_directory: bool, scope: PatternScope<'_>) -> bool {
        let is_match = |relative: &str| self.glob.matched(relative, is_directory).is_ignore();
        match self.anchoring {
            PatternAnchoring::None => is_match(&folded_path[1..]),
            PatternAnchoring::InnerSlash if scope.matches_at_any_depth => {
                folded_path.match_indices('/').any(|(index, _)| is_match(&folded_path[index + 1..]))
            }
            // The empty prefix lets an absolute path work as a pattern.
            _ => (scope.directories.iter().map(String::as_str).chain([""]))
                .filter_map(|directory| folded_path.strip_prefix(directory)?.strip_prefix('/'))
                .any(is_match),
        }
    }

    /// Whether, in `unprotect`, this pattern lifts every path that `other` does. `other` is matched as a literal path.
    pub fn includes(&self, other: &Self) -> bool {
        let has_wider_anchoring = self.anchoring == PatternAnchoring::None || other.anchoring != PatternAnchoring::None;
        let folded = fold_case(&other.text);
        let path = folded.trim_matches('/');
        has_wider_anchoring
            && !self.is_negation()
            && !other.is_negation()
            && self.glob.matched_path_or_any_parents(path, folded.ends_with('/')).is_ignore()
    }

    /// Returns the `unprotect` pattern that matches what this pattern matches in `protect`.
    pub(super) fn to_unprotect_pattern(&self) -> String {
        match self.anchoring {
            PatternAnchoring::InnerSlash => format!("**/{}", self.text),
            _ => self.text.clone(),
        }
    }
}

impl PartialEq for PathPattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl From<PathPattern> for String {
    fn from(pattern: PathPattern) -> Self {
        pattern.text
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
