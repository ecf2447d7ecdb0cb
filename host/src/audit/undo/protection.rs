//! Keeps an undo from doing for a plugin what the rules for protected paths deny it.
//!
//! A step changes only paths that the call was allowed to change. But later calls can fill a directory that the step
//! moves, or create the siblings with which a restored entry completes a git directory.

use std::cmp::Ordering;
use std::io;
use std::path::{Path, PathBuf};

use super::simulation::{SimulatedEntryKind, SimulatedTree};
use super::steps::{UndoPathProblem, UndoStep};
use crate::audit::escape::escape_path_for_terminal;
use crate::audit::path_map::rebase_path;
use crate::audit::snapshot::FileFingerprint;
use crate::permissions::paths::to_guest_path;
use crate::permissions::{
    PathPattern, ProtectedPathMatch, ProtectionMatcher, ProtectionRule, fold_file_name, is_git_directory,
    is_git_marker_name,
};

/// The rules that apply beside the built-in ones.
#[derive(Default)]
pub struct UndoProtection {
    /// The `protect` setting.
    pub protected_patterns: Vec<PathPattern>,
    /// The files that `${file:…}` names in the settings.
    pub secret_files: Vec<PathBuf>,
}

impl UndoProtection {
    /// Returns why `step` must not run on `tree`.
    pub(super) fn check_step(&self, tree: &SimulatedTree, step: &UndoStep<'_>) -> io::Result<Option<UndoPathProblem>> {
        match *step {
            UndoStep::Restore(ref step) => Ok(check_git_directories(tree, step.path())),
            UndoStep::Rename { source, destination, fingerprint } => {
                match [source, destination].into_iter().find_map(|path| check_git_directories(tree, path)) {
                    None if *fingerprint == FileFingerprint::Directory => {
                        self.check_descendants(tree, source, destination)
                    }
                    problem => Ok(problem),
                }
            }
        }
    }

    /// Reports an entry beneath `source` whose protection would differ beneath `destination`.
    fn check_descendants(
        &self,
        tree: &SimulatedTree,
        source: &Path,
        destination: &Path,
    ) -> io::Result<Option<UndoPathProblem>> {
        let secret_paths: Vec<_> =
            self.secret_files.iter().map(|path| dunce::canonicalize(path).unwrap_or_else(|_| path.clone())).collect();
        let matchers = self.build_matchers(source, destination);
        let match_roots = |matcher: &ProtectionMatcher| {
            [source, destination].map(|root| matcher.match_path(&to_guest_path(root), true))
        };
        let mut stack = vec![(source.to_owned(), matchers.iter().map(match_roots).collect::<Vec<_>>())];
        while let Some((directory, parent_matches)) = stack.pop() {
            for (name, kind) in tree.list_children(&directory)? {
                let path = directory.join(&name);
                let moved_path = rebase_path(&path, source, destination);
                let name = name.to_string_lossy();
                let matches: Vec<_> = (matchers.iter().zip(&parent_matches))
                    .map(|(matcher, parents)| {
                        parents
                            .each_ref()
                            .map(|parent| matcher.match_child(parent, &name, kind != SimulatedEntryKind::File))
                    })
                    .collect();
                let find_rule = |path: &Path, path_match: &ProtectedPathMatch| {
                    let secret_rule = secret_paths.iter().any(|it| it == path).then_some(ProtectionRule::SecretFile);
                    secret_rule
                        .or_else(|| path_match.active_rule().cloned())
                        .or_else(|| (kind == SimulatedEntryKind::Symlink).then(|| path_match.find_symlink_rule())?)
                };
                for [current_match, moved_match] in &matches {
                    let (current_rule, moved_rule) =
                        (find_rule(&path, current_match), find_rule(&moved_path, moved_match));
                    if let Some(change) = describe_protection_change(current_rule, moved_rule) {
                        let reason = format!("would move to {} and {change}", escape_path_for_terminal(&moved_path));
                        return Ok(Some(UndoPathProblem { path, reason }));
                    }
                }
                stack.extend((kind == SimulatedEntryKind::Directory).then_some((path, matches)));
            }
        }
        Ok(None)
    }

    /// A pattern with a leading slash matches from an open directory, which the journal does not record. So there is
    /// one matcher for each ancestor that could be one.
    fn build_matchers(&self, source: &Path, destination: &Path) -> Vec<ProtectionMatcher> {
        let mut anchors: Vec<_> = [source, destination].iter().flat_map(|path| path.ancestors().skip(1)).collect();
        anchors.sort_unstable();
        anchors.dedup();
        if self.protected_patterns.is_empty() {
            anchors.truncate(1);
        }
        let build_matcher = |anchor: &Path| {
            ProtectionMatcher::new(self.protected_patterns.clone(), Vec::new(), [to_guest_path(anchor).as_str()])
        };
        anchors.into_iter().map(build_matcher).collect()
    }
}

/// Returns `None` if both have the same level.
fn describe_protection_change(before: Option<ProtectionRule>, after: Option<ProtectionRule>) -> Option<String> {
    match before.as_ref().map(ProtectionRule::level).cmp(&after.as_ref().map(ProtectionRule::level)) {
        Ordering::Less => after.map(|rule| format!("become a path that is protected by {rule}")),
        Ordering::Equal => None,
        Ordering::Greater => before.map(|rule| format!("lose the protection of {rule}")),
    }
}

/// Reports a change of `path` that completes a git directory, or affects the structure, settings or hooks of one.
/// A `.git` directory is exempt: it is protected by its name, so the call had an `unprotect` grant for it.
fn check_git_directories(tree: &SimulatedTree, path: &Path) -> Option<UndoPathProblem> {
    if path.iter().any(|name| fold_file_name(&name.to_string_lossy()) == ".git") {
        return None;
    }
    let directory = path.ancestors().find_map(|entry| {
        let (directory, name) = (entry.parent()?, entry.file_name()?.to_string_lossy());
        let name = fold_file_name(&name);
        let is_sensitive = is_git_marker_name(&name) || matches!(&*name, "config" | "config.worktree" | "hooks");
        (is_sensitive && is_git_directory(&name, |name| tree.contains(&directory.join(name)))).then_some(directory)
    })?;
    let reason =
        format!("is protected, since {} is or would become a git directory", escape_path_for_terminal(directory));
    Some(UndoPathProblem { path: path.to_owned(), reason })
}
