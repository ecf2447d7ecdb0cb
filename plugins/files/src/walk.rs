//! Traverses a directory tree in name order, skipping excluded and ignored paths. Symlinks are not followed.

use crate::paths::normalize_unicode_filename;
use crate::text::TextFile;
use crate::unreadable::UnreadableEntries;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use toolpen::files::{Entry, Kind, Path};
use toolpen::{Error, Result};

/// Globs for paths under one directory. A glob without a slash matches a name at any depth.
pub struct GlobMatcher(GlobSet);

impl GlobMatcher {
    pub fn new(patterns: &[String], root: &Path) -> Result<Self> {
        let to_pattern_error = |error: globset::Error| Error::bad_arguments(format!("Invalid pattern: {error}."));
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let pattern = pattern.trim_end_matches('/');
            let anchored = pattern.strip_prefix(root.join("").as_str()).or(pattern.strip_prefix("./"));
            let prefix = if anchored.is_some() || pattern.contains('/') { "" } else { "**/" };
            let glob = [prefix, &normalize_unicode_filename(anchored.unwrap_or(pattern))].concat();
            let mut builder = GlobBuilder::new(&glob);
            builder.literal_separator(true).backslash_escape(true).empty_alternates(true);
            set.add(builder.build().map_err(to_pattern_error)?);
        }
        set.build().map(Self).map_err(to_pattern_error)
    }

    pub fn matches(&self, relative: &str) -> bool {
        !self.0.is_empty() && self.0.is_match(&*normalize_unicode_filename(relative))
    }
}

pub struct WalkEntry {
    pub path: Path,
    pub kind: Kind,
    /// 1 for a direct child of the root.
    pub depth: usize,
    /// Whether this is a directory whose children the iterator yields next.
    pub is_expanded: bool,
    root_length: usize,
}

impl WalkEntry {
    pub fn relative_path(&self) -> &str {
        &self.path.as_str()[self.root_length..]
    }
}

struct DirectoryWalkFrame {
    directory: Path,
    entries: std::vec::IntoIter<Entry>,
    rules: IgnoreRules,
}

/// The `.gitignore` of one directory.
struct IgnoreRules {
    patterns: Option<Gitignore>,
    /// The length of the directory's path prefix, which is stripped before matching.
    prefix_length: usize,
    /// The rules of ancestor directories do not apply inside a repository.
    is_repository: bool,
}

impl IgnoreRules {
    fn read(directory: &Path, has_entry: impl Fn(&str) -> bool) -> Self {
        let patterns = has_entry(".gitignore").then(|| read_gitignore(&directory.join(".gitignore")).ok()).flatten();
        Self { patterns, prefix_length: directory.join("").as_str().len(), is_repository: has_entry(".git") }
    }
}

fn read_gitignore(path: &Path) -> Result<Gitignore> {
    let metadata = path.metadata()?;
    crate::paths::require_regular_file(path, metadata.kind)?;
    let mut builder = GitignoreBuilder::new(".");
    for line in String::from_utf8_lossy(&TextFile::open(path, metadata.size)?.read_at(0, 1 << 20)?).lines() {
        // An invalid pattern is skipped, as in git.
        builder.add_line(None, &normalize_unicode_filename(line)).ok();
    }
    Ok(builder.build()?)
}

pub struct DirectoryWalker {
    stack: Vec<DirectoryWalkFrame>,
    /// The rules of the root's ancestors, nearest first.
    ancestor_rules: Vec<IgnoreRules>,
    exclude_globs: GlobMatcher,
    include_ignored: bool,
    root_length: usize,
    pub max_depth: usize,
    pub has_skipped_ignored: bool,
    pub unreadable: UnreadableEntries,
}

impl DirectoryWalker {
    pub fn new(root: Path, exclude_globs: &[String], include_ignored: bool) -> Result<Self> {
        let mut walk = Self {
            stack: Vec::new(),
            ancestor_rules: Vec::new(),
            exclude_globs: GlobMatcher::new(exclude_globs, &root)?,
            include_ignored,
            root_length: root.join("").as_str().len(),
            max_depth: usize::MAX,
            has_skipped_ignored: false,
            unreadable: UnreadableEntries::default(),
        };
        if !include_ignored {
            let read_rules =
                |directory: Path| IgnoreRules::read(&directory, |name| directory.join(name).symlink_metadata().is_ok());
            walk.ancestor_rules = std::iter::successors(root.parent(), Path::parent).map(read_rules).collect();
        }
        walk.push_directory(root)?;
        Ok(walk)
    }

    fn push_directory(&mut self, directory: Path) -> Result<()> {
        let entries = directory.list()?;
        let has_entry = |name: &str| entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).is_ok();
        let rules = IgnoreRules::read(&directory, |name| !self.include_ignored && has_entry(name));
        self.stack.push(DirectoryWalkFrame { directory, entries: entries.into_iter(), rules });
        Ok(())
    }

    /// The matching rule of the nearest directory takes precedence.
    fn is_ignored(&self, path: &Path, kind: Kind) -> bool {
        for rules in self.stack.iter().rev().map(|frame| &frame.rules).chain(&self.ancestor_rules) {
            if let Some(patterns) = &rules.patterns {
                let rule_match = patterns
                    .matched(&*normalize_unicode_filename(&path.as_str()[rules.prefix_length..]), kind == Kind::Folder);
                if !rule_match.is_none() {
                    return rule_match.is_ignore();
                }
            }
            if rules.is_repository {
                break;
            }
        }
        false
    }
}

impl Iterator for DirectoryWalker {
    type Item = WalkEntry;

    fn next(&mut self) -> Option<WalkEntry> {
        loop {
            let frame = self.stack.last_mut()?;
            let Some(Entry { name, kind }) = frame.entries.next() else {
                self.stack.pop();
                continue;
            };
            let path = frame.directory.join(&name);
            if self.exclude_globs.matches(&path.as_str()[self.root_length..])
                || (name == ".git" && !self.include_ignored)
            {
                continue;
            }
            if self.is_ignored(&path, kind) {
                self.has_skipped_ignored = true;
                continue;
            }
            let depth = self.stack.len();
            if kind == Kind::Folder && depth < self.max_depth {
                self.push_directory(path.clone()).unwrap_or_else(|error| self.unreadable.record(path.clone(), error));
            }
            return Some(WalkEntry {
                path,
                kind,
                depth,
                is_expanded: self.stack.len() > depth,
                root_length: self.root_length,
            });
        }
    }
}
