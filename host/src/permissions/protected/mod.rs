//! Protected paths: which paths are hidden from a plugin or read-only for it, decided from their names alone.
//!
//! Paths here are absolute guest paths. The sandbox resolves links, and evaluates each name that a file has.

mod builtin;
mod git;
mod names;
mod pattern;
#[cfg(test)]
mod tests;

use std::fmt;

pub use self::git::{is_git_directory, is_git_marker_name};
pub use self::names::{fold_file_name, fold_path, is_plain_file_name, is_windows_short_name_form};
pub use self::pattern::PathPattern;
use self::pattern::{PatternScope, format_exact_path_pattern};

/// `Hidden` implies `ReadOnly`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProtectionLevel {
    ReadOnly,
    Hidden,
}

impl fmt::Display for ProtectionLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ReadOnly => "read-only",
            Self::Hidden => "hidden",
        })
    }
}

/// The rule that protects a path.
#[derive(Clone, Debug, PartialEq)]
pub enum ProtectionRule {
    BuiltIn {
        level: ProtectionLevel,
        pattern: &'static str,
        description: &'static str,
    },
    /// An entry of the `protect` setting.
    Configured(PathPattern),
    /// A file from which toolpen reads a secret. `unprotect` does not lift this rule.
    SecretFile,
}

impl ProtectionRule {
    pub fn level(&self) -> ProtectionLevel {
        match self {
            Self::BuiltIn { level, .. } => *level,
            Self::Configured(_) | Self::SecretFile => ProtectionLevel::Hidden,
        }
    }

    /// Returns the `unprotect` pattern that lifts the rule everywhere, if one can.
    fn to_unprotect_pattern(&self) -> Option<String> {
        match self {
            Self::BuiltIn { pattern, .. } if pattern.trim_end_matches('/').contains('/') => {
                Some(format!("**/{pattern}"))
            }
            Self::BuiltIn { pattern, .. } => Some((*pattern).into()),
            Self::Configured(pattern) => Some(pattern.to_unprotect_pattern()),
            Self::SecretFile => None,
        }
    }
}

/// Why an operation is denied. Two are equal if their rules are, so that a search reports each rule once.
#[derive(Clone, Debug)]
pub struct ProtectionViolation {
    pub rule: ProtectionRule,
    /// The names under which `rule` matched. Empty if they are unknown.
    pub paths: Vec<String>,
}

impl ProtectionViolation {
    pub fn at_path(rule: ProtectionRule, path: &str) -> Self {
        Self { rule, paths: vec![path.into()] }
    }

    pub fn merge_paths(mut self, other: Self) -> Self {
        for path in other.paths {
            if !self.paths.iter().any(|known| fold_path(known) == fold_path(&path)) {
                self.paths.push(path);
            }
        }
        self
    }

    /// Returns the narrowest `unprotect` patterns that lift the rule for this operation. Empty if none can.
    pub fn list_unprotect_patterns(&self) -> Vec<String> {
        let Some(widest) = self.rule.to_unprotect_pattern() else { return Vec::new() };
        let exact: Option<Vec<_>> = self.paths.iter().map(|path| format_exact_path_pattern(path)).collect();
        exact.filter(|patterns| !patterns.is_empty()).unwrap_or_else(|| vec![widest])
    }
}

impl From<ProtectionRule> for ProtectionViolation {
    fn from(rule: ProtectionRule) -> Self {
        Self { rule, paths: Vec::new() }
    }
}

impl PartialEq for ProtectionViolation {
    fn eq(&self, other: &Self) -> bool {
        self.rule == other.rule
    }
}

impl From<&builtin::BuiltInProtectionRule> for ProtectionRule {
    fn from(rule: &builtin::BuiltInProtectionRule) -> Self {
        Self::BuiltIn { level: rule.group.level, pattern: rule.pattern, description: rule.group.description }
    }
}

impl fmt::Display for ProtectionRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn { pattern, description, .. } => write!(f, "the built-in rule `{pattern}` ({description})"),
            Self::Configured(pattern) => write!(f, "the rule `{pattern}` in the `protect` setting"),
            Self::SecretFile => write!(f, "the rule for files from which toolpen reads secrets"),
        }
    }
}

/// The result of matching one path, from which the results for its children follow.
#[derive(Clone, Default)]
pub struct ProtectedPathMatch {
    folded_path: String,
    /// The strictest rule that matches the path or an ancestor.
    rule: Option<ProtectionRule>,
    is_unprotected: bool,
}

impl ProtectedPathMatch {
    /// Returns the rule that is in force for the path.
    pub fn active_rule(&self) -> Option<&ProtectionRule> {
        self.rule.as_ref().filter(|_| !self.is_unprotected)
    }

    /// Whether a built-in rule names the path as an ancestor, as `.cargo/config.toml` names `.cargo`.
    pub fn is_rule_ancestor(&self) -> bool {
        builtin::find_rule_with_ancestor_path(&self.folded_path).is_some()
    }

    /// Returns the rule that applies if the path is a symlink. Removing a symlink `.docker` would take the name
    /// `.docker/config.json`, and with it the protection, away from a file.
    pub fn find_symlink_rule(&self) -> Option<ProtectionRule> {
        let rule = builtin::find_rule_with_ancestor_path(&self.folded_path).filter(|_| !self.is_unprotected)?;
        let description = "a symlink on the way to protected files";
        Some(ProtectionRule::BuiltIn { level: ProtectionLevel::ReadOnly, pattern: rule.pattern, description })
    }

    pub fn folded_path(&self) -> &str {
        &self.folded_path
    }
}

/// The built-in rules, `protect` and one plugin's `unprotect`, for one set of open directories.
pub struct ProtectionMatcher {
    protected: Vec<PathPattern>,
    unprotected: Vec<PathPattern>,
    folded_directories: Vec<String>,
}

impl ProtectionMatcher {
    pub fn new<'a>(
        protected: Vec<PathPattern>,
        unprotected: Vec<PathPattern>,
        open_directories: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let has_patterns = !protected.is_empty() || !unprotected.is_empty();
        let folded_directories = open_directories.into_iter().take_while(|_| has_patterns).map(fold_path).collect();
        Self { protected, unprotected, folded_directories }
    }

    pub fn match_path(&self, path: &str, is_directory: bool) -> ProtectedPathMatch {
        let mut names = path.split('/').filter(|name| !name.is_empty()).peekable();
        let mut path_match =
            ProtectedPathMatch { folded_path: String::with_capacity(path.len()), ..ProtectedPathMatch::default() };
        while let Some(name) = names.next() {
            self.descend(&mut path_match, name, is_directory || names.peek().is_some());
        }
        path_match
    }

    pub fn match_child(&self, parent: &ProtectedPathMatch, name: &str, is_directory: bool) -> ProtectedPathMatch {
        let mut folded_path = String::with_capacity(parent.folded_path.len() + 1 + name.len());
        folded_path.push_str(&parent.folded_path);
        let mut child =
            ProtectedPathMatch { folded_path, rule: parent.rule.clone(), is_unprotected: parent.is_unprotected };
        self.descend(&mut child, name, is_directory);
        child
    }

    fn descend(&self, path_match: &mut ProtectedPathMatch, name: &str, is_directory: bool) {
        let ProtectedPathMatch { folded_path: path, rule, is_unprotected } = path_match;
        path.push('/');
        path.push_str(&fold_file_name(name));
        // On macOS, /tmp and /var resolve to paths under /private, which a pattern `private/` does not mean.
        if cfg!(target_os = "macos") && path == "/private" {
            return;
        }

        let configured = find_last_matching_pattern(&self.protected, path, is_directory, self.protect_scope());
        let configured = configured.filter(|it| !it.is_negation()).cloned().map(ProtectionRule::Configured);
        for candidate in builtin::find_rule(path).map(ProtectionRule::from).into_iter().chain(configured) {
            if rule.as_ref().map(ProtectionRule::level) < Some(candidate.level()) {
                *rule = Some(candidate);
            }
        }

        let Some(pattern) = find_last_matching_pattern(&self.unprotected, path, is_directory, self.unprotect_scope())
        else {
            return;
        };
        let contains = |directory: &String| path.strip_prefix(directory).is_some_and(|rest| rest.starts_with('/'));
        if self.folded_directories.iter().any(contains) {
            *is_unprotected = !pattern.is_negation();
        } else if !pattern.is_negation() {
            // A match on an open directory or above it lifts only the rules that have matched so far. Otherwise
            // `tmp/` would lift every rule in an open directory under /tmp.
            *rule = None;
        }
    }

    // Where gitignore syntax would anchor a pattern such as `a/b`, each list takes the reading that protects more.
    fn protect_scope(&self) -> PatternScope<'_> {
        PatternScope { directories: &self.folded_directories, matches_at_any_depth: true }
    }

    fn unprotect_scope(&self) -> PatternScope<'_> {
        PatternScope { directories: &self.folded_directories, matches_at_any_depth: false }
    }
}

fn find_last_matching_pattern<'a>(
    patterns: &'a [PathPattern],
    folded_path: &str,
    is_directory: bool,
    scope: PatternScope<'_>,
) -> Option<&'a PathPattern> {
    patterns.iter().rfind(|pattern| pattern.matches(folded_path, is_directory, scope))
}
