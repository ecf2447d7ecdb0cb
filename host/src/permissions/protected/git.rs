//! Recognizes a git directory by its entries, whatever its name.

/// Whether an entry with this folded name can complete a git directory.
pub fn is_git_marker_name(folded_name: &str) -> bool {
    matches!(folded_name, "head" | "commondir" | "objects" | "refs")
}

/// As in git, a git directory has `HEAD`, and either `commondir` or both `objects` and `refs`.
///
/// The entry `folded_child_name` counts as existing, so that the entry that would complete one is detected.
pub fn is_git_directory(folded_child_name: &str, has_entry: impl Fn(&str) -> bool) -> bool {
    let contains = |name: &str| folded_child_name.eq_ignore_ascii_case(name) || has_entry(name);
    contains("HEAD") && (contains("commondir") || (contains("objects") && contains("refs")))
}
