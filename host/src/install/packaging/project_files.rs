//! Selects the files of a local project that go into its package.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::home::Home;
use crate::permissions::paths::to_guest_path;
use crate::permissions::{ProtectionLevel, ProtectionMatcher};

const EXCLUDED_DIRECTORY_NAMES: [&str; 3] = [".git", "node_modules", "__pycache__"];

/// Returns the relative paths of the regular files in the canonical `directory` that are neither hidden nor ignored
/// by git, and of those that match `listed_patterns`. A hidden file needs a pattern that names a hidden component.
pub fn list_project_files(directory: &Path, listed_patterns: &[String], home: &Home) -> Result<Vec<PathBuf>> {
    let listed = build_matcher(listed_patterns.iter())?;
    let names_hidden_path = |pattern: &&String| pattern.starts_with('!') || has_hidden_component(pattern.as_ref());
    let listed_hidden = build_matcher(listed_patterns.iter().filter(names_hidden_path))?;
    let is_listed = |path: &PathBuf| {
        let matcher = if has_hidden_component(path) { &listed_hidden } else { &listed };
        matcher.matched_path_or_any_parents(path, false).is_ignore()
    };
    // Outside a repository, the ignore files of the ancestors are unrelated to the project.
    let is_in_repository = directory.ancestors().any(|ancestor| ancestor.join(".git").exists());
    let mut walker = create_walker(directory, home);
    walker.ignore(false).parents(is_in_repository).require_git(is_in_repository);
    let mut files = collect_files(directory, &walker)?;
    files.retain(|path| !has_hidden_component(path));
    if !listed_patterns.is_empty() {
        let all_files = collect_files(directory, create_walker(directory, home).standard_filters(false))?;
        files.extend(all_files.into_iter().filter(is_listed));
    }
    Ok(files.into_iter().collect())
}

pub fn has_hidden_component(path: &Path) -> bool {
    path.iter().any(|name| name != "." && name.as_encoded_bytes().starts_with(b"."))
}

/// Keeps credential files, toolpen's own files, and whatever a symlink reaches outside a project, out of its package.
pub struct ProjectFileFilter<'a> {
    directory: &'a Path,
    own_directories: [Option<PathBuf>; 2],
    matcher: ProtectionMatcher,
}

impl<'a> ProjectFileFilter<'a> {
    /// `directory` is canonical.
    pub fn new(directory: &'a Path, home: &Home) -> Self {
        let matcher = ProtectionMatcher::new(Vec::new(), Vec::new(), std::iter::empty());
        // A project that is inside one of them was put there by the user.
        let own_directories = list_own_directories(home).map(|own| own.filter(|own| !directory.starts_with(own)));
        Self { directory, own_directories, matcher }
    }

    /// `path` is relative to the project's directory.
    pub fn allows_file(&self, path: &Path) -> bool {
        let Ok(real_path) = dunce::canonicalize(self.directory.join(path)) else { return false };
        let is_hidden = |relative_path: &Path| {
            let path_match = self.matcher.match_path(&to_guest_path(&Path::new("/").join(relative_path)), false);
            path_match.active_rule().is_some_and(|rule| rule.level() == ProtectionLevel::Hidden)
        };
        real_path.strip_prefix(self.directory).is_ok_and(|real| !is_hidden(real) && !is_hidden(path))
            && !self.own_directories.iter().flatten().any(|own| real_path.starts_with(own))
    }
}

fn list_own_directories(home: &Home) -> [Option<PathBuf>; 2] {
    [home.root().to_owned(), home.plugin_directory()].map(|path| dunce::canonicalize(path).ok())
}

fn create_walker(directory: &Path, home: &Home) -> WalkBuilder {
    let own_directories = list_own_directories(home);
    let mut walker = WalkBuilder::new(directory);
    walker.filter_entry(move |entry| {
        let is_virtual_environment = || entry.path().join("pyvenv.cfg").exists();
        let is_excluded = EXCLUDED_DIRECTORY_NAMES.iter().any(|name| entry.file_name() == *name)
            || own_directories.iter().flatten().any(|own| own == entry.path())
            || (entry.file_type().is_some_and(|file_type| file_type.is_dir()) && is_virtual_environment());
        !is_excluded
    });
    walker
}

fn collect_files(directory: &Path, walker: &WalkBuilder) -> Result<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::new();
    for entry in walker.build() {
        let entry = entry.with_context(|| format!("cannot list {}", directory.display()))?;
        if entry.file_type().is_some_and(|file_type| file_type.is_file()) {
            files.insert(entry.path().strip_prefix(directory)?.to_owned());
        }
    }
    Ok(files)
}

fn build_matcher<'a>(patterns: impl Iterator<Item = &'a String>) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new("");
    for pattern in patterns {
        let line = pattern.strip_prefix("./").map_or(pattern.clone(), |rest| format!("/{rest}"));
        builder.add_line(None, &line).with_context(|| format!("{pattern:?} is not a valid file pattern"))?;
    }
    Ok(builder.build()?)
}
