//! Decides whether a resolved path is protected, for one call.
//!
//! `permissions::ProtectionMatcher` judges one name. This module finds the other names of a path on the disk, and
//! judges each: the symlinks that lead to it, its hard links, and the conventional name of a git directory or a
//! toolpen home that contains it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cap_std::fs::Metadata;
use parking_lot::Mutex;

use super::directories::{OpenDirectories, OpenDirectory, trace_symlinks};
use super::links::{DirectoryLinkCache, PathAlias, ProtectedLinksInTree, has_hard_links};
use super::resolve::{EntryPath, FileId};
use crate::home::Home;
use crate::permissions::ProtectionLevel::{self, Hidden, ReadOnly};
use crate::permissions::paths::{strip_directory_prefix, to_guest_path, to_system_path};
use crate::permissions::{
    ProtectedPathMatch, ProtectionMatcher, ProtectionRule, ProtectionViolation, fold_file_name, fold_path,
    is_git_directory, is_git_marker_name,
};

/// The entries that toolpen creates in a home, apart from toolpen.toml, which has its own rule.
const TOOLPEN_HOME_ENTRY_NAMES: [&str; 6] = ["audit", "cache", "locks", "plugins", "secrets", "state"];

/// Bounds the host memory that a guest can fill by naming many directories.
const MAX_CACHED_DIRECTORY_PROBES: usize = 256;

pub struct ProtectedPathIndex {
    matcher: ProtectionMatcher,
    home: Home,
    link_cache: Arc<DirectoryLinkCache>,
    directories: Vec<Arc<OpenDirectory>>,
    /// The real paths of the secret files that are outside the home, and of the symlinks that lead to them.
    secret_paths: Vec<PathBuf>,
    folded_secret_paths: Vec<String>,
    /// The paths by which the open directories were given, and the symlinks directly in them.
    top_level_aliases: Vec<PathAlias>,
    /// If `top_level_aliases` come from a cached scan: the current ones, for each directory that the call has accessed.
    current_aliases: Vec<OnceLock<Vec<PathAlias>>>,
    /// For each open directory, its `.git` file and the symlinks among its hooks.
    git_aliases: OnceLock<Vec<PathAlias>>,
    tree_links: OnceLock<ProtectedLinksInTree>,
    /// The match of the last parent directory, which a search uses for each of its files.
    last_parent: Mutex<(String, ProtectedPathMatch)>,
    /// Whether each directory that was probed is a toolpen home.
    probed_homes: Mutex<HashMap<String, bool>>,
    /// The directories that were probed and are not git directories.
    ordinary_directories: Mutex<HashSet<String>>,
}

impl ProtectedPathIndex {
    pub fn new(
        matcher: ProtectionMatcher,
        directories: &OpenDirectories,
        home: &Home,
        secret_files: &[PathBuf],
        link_cache: Arc<DirectoryLinkCache>,
    ) -> Self {
        let renamed = directories.open.iter().filter(|directory| directory.given != directory.resolved);
        let mut top_level_aliases: Vec<_> =
            renamed.map(|it| PathAlias { name: it.given.clone(), folded_target: fold_path(&it.resolved) }).collect();
        top_level_aliases.extend(list_protecting_aliases(&matcher, &directories.list_top_level_symlinks(&link_cache)));
        let cached_count = if directories.is_cached() { directories.open.len() } else { 0 };
        let current_aliases = std::iter::repeat_with(OnceLock::new).take(cached_count).collect();
        let secret_paths = list_secret_paths(home, secret_files, &link_cache);
        Self {
            folded_secret_paths: secret_paths.iter().map(|path| fold_path(&to_guest_path(path))).collect(),
            matcher,
            home: home.clone(),
            link_cache,
            directories: directories.open.clone(),
            current_aliases,
            secret_paths,
            top_level_aliases,
            git_aliases: OnceLock::new(),
            tree_links: OnceLock::new(),
            last_parent: Mutex::default(),
            probed_homes: Mutex::default(),
            ordinary_directories: Mutex::default(),
        }
    }

    /// Returns a rule of at least `level` that protects `path` under any of its names.
    pub fn find_rule(
        &self,
        path: &EntryPath,
        is_directory: bool,
        level: ProtectionLevel,
    ) -> Option<ProtectionViolation> {
        let real_match = self.match_real_path(&path.real, is_directory);
        let folded_path = real_match.folded_path();
        let find_for_name = |name: &str| self.find_rule_for_name(name, is_directory, level);
        let find_in =
            |aliases: &[PathAlias]| aliases.iter().find_map(|alias| find_for_name(&alias.apply(folded_path)?));

        if self.folded_secret_paths.iter().any(|secret| strip_directory_prefix(folded_path, secret).is_some()) {
            return Some(ProtectionRule::SecretFile.into());
        }
        let real_violation = (real_match.active_rule().filter(|rule| rule.level() >= level))
            .map(|rule| ProtectionViolation::at_path(rule.clone(), &path.real));
        let links = self.top_level_aliases.iter().chain(self.get_current_aliases(path.directory_index));
        let other_names = (path.aliases.iter().cloned())
            .chain(links.filter_map(|alias| alias.apply(folded_path)))
            .chain(self.get_name_in_toolpen_home(&path.real, folded_path));
        // A grant has to lift the rules for every name.
        let violations = real_violation.into_iter().chain(other_names.filter_map(|name| find_for_name(&name)));
        let rule = violations.reduce(ProtectionViolation::merge_paths);
        // Only `config` files are hidden in a git directory, so other reads need no search for one.
        let is_sensitive = (level == ReadOnly || !is_directory) && is_git_config_or_hook(folded_path, level);
        if rule.is_some() || (level == Hidden && !is_sensitive) {
            return rule;
        }
        (self.get_name_in_git_directory(&path.real, folded_path).and_then(|name| find_for_name(&name)))
            .or_else(|| find_in(self.git_aliases.get_or_init(|| self.list_git_aliases())))
            .or_else(|| is_sensitive.then(|| find_in(&self.get_tree_links().aliases))?)
    }

    /// Returns a rule that forbids changing the symlink at `path`, because protected names lead through it.
    pub fn find_symlink_rule(&self, path: &EntryPath) -> Option<ProtectionViolation> {
        Some(ProtectionViolation::at_path(self.match_real_path(&path.real, true).find_symlink_rule()?, &path.real))
    }

    /// Returns a rule of at least `level` that protects another hard link of the file.
    pub fn find_hard_link_rule(&self, metadata: &Metadata, level: ProtectionLevel) -> Option<ProtectionRule> {
        let rule =
            has_hard_links(metadata).then(|| self.get_tree_links().hard_linked_files.get(&FileId::of(metadata)))?;
        rule.filter(|rule| rule.level() >= level).cloned()
    }

    /// Returns a rule that protects something in the directory `source`, now or after its move to `destination`.
    pub fn find_descendant_rule(
        &self,
        source: &EntryPath,
        destination: &EntryPath,
    ) -> io::Result<Option<ProtectionViolation>> {
        let ends = [source, destination];
        let folded_ends = ends.map(|end| fold_path(&end.real));
        let is_moved = |folded: &str| folded_ends.iter().any(|end| strip_directory_prefix(folded, end).is_some());
        // The target of a link is protected even before it exists.
        if self.folded_secret_paths.iter().any(|secret| is_moved(secret)) {
            return Ok(Some(ProtectionRule::SecretFile.into()));
        }
        let aliases = || self.top_level_aliases.iter().chain(&self.get_tree_links().aliases);
        let mut moved_aliases = aliases().filter(|alias| is_moved(&alias.folded_target));
        if let Some(rule) = moved_aliases.find_map(|alias| self.find_rule_for_name(&alias.name, true, ReadOnly)) {
            return Ok(Some(rule));
        }

        let mut names: Vec<_> = ends.iter().flat_map(|end| end.aliases.iter().chain([&end.real]).cloned()).collect();
        names.extend(aliases().flat_map(|alias| folded_ends.iter().filter_map(|end| alias.apply(end))));
        let matches: Vec<_> = names.iter().map(|name| self.matcher.match_path(name, true)).collect();
        let mut stack = vec![(to_system_path(&source.real), matches)];
        while let Some((directory, parents)) = stack.pop() {
            for entry in std::fs::read_dir(directory)? {
                let entry = entry?;
                let (kind, name) = (entry.file_type()?, entry.file_name().to_string_lossy().into_owned());
                let children: Vec<_> =
                    parents.iter().map(|it| self.matcher.match_child(it, &name, !kind.is_file())).collect();
                let get_rule = |child: &ProtectedPathMatch| {
                    child.active_rule().cloned().or_else(|| kind.is_symlink().then(|| child.find_symlink_rule())?)
                };
                let mut rule = children.iter().find_map(get_rule).map(|rule| {
                    let entry_path = to_guest_path(&entry.path());
                    let relative_path = strip_directory_prefix(&entry_path, &source.real).unwrap_or_default();
                    let protected = names.iter().zip(&children).filter(|(_, child)| get_rule(child).is_some());
                    let paths = protected.map(|(name, _)| format!("{name}/{relative_path}")).collect();
                    ProtectionViolation { rule, paths }
                });
                // These names reveal a git directory or a toolpen home.
                if rule.is_none() && matches!(&*fold_file_name(&name), "head" | "plugins") {
                    let path = EntryPath { real: to_guest_path(&entry.path()), aliases: Vec::new(), ..*source };
                    rule = self.find_rule(&path, kind.is_dir(), ReadOnly);
                }
                if rule.is_some() {
                    return Ok(rule);
                }
                stack.extend(kind.is_dir().then(|| (entry.path(), children)));
            }
        }
        Ok(None)
    }

    fn match_real_path(&self, path: &str, is_directory: bool) -> ProtectedPathMatch {
        let (parent, name) = path.rsplit_once('/').unwrap_or_default();
        let mut last_parent = self.last_parent.lock();
        if last_parent.0 != parent {
            *last_parent = (parent.to_owned(), self.matcher.match_path(parent, true));
        }
        self.matcher.match_child(&last_parent.1, name, is_directory)
    }

    fn find_rule_for_name(
        &self,
        path: &str,
        is_directory: bool,
        level: ProtectionLevel,
    ) -> Option<ProtectionViolation> {
        let rule = self.matcher.match_path(path, is_directory).active_rule().filter(|it| it.level() >= level).cloned();
        Some(ProtectionViolation::at_path(rule?, path))
    }

    /// If `path` is `HOME/secrets/x` or the like for any toolpen home, returns `HOME/.toolpen/secrets/x`.
    fn get_name_in_toolpen_home(&self, path: &str, folded_path: &str) -> Option<String> {
        let is_home = |directory: &str| {
            let mut probed_homes = self.probed_homes.lock();
            if probed_homes.len() >= MAX_CACHED_DIRECTORY_PROBES {
                probed_homes.clear();
            }
            let known = probed_homes.get(directory).copied();
            known.unwrap_or_else(|| {
                *probed_homes.entry(directory.into()).or_insert(is_toolpen_home(&to_system_path(directory)))
            })
        };
        let mut components = path.match_indices('/').zip(folded_path.split('/').skip(1));
        let ((index, _), _) = components
            .find(|((index, _), name)| TOOLPEN_HOME_ENTRY_NAMES.contains(name) && is_home(&path[..=*index]))?;
        Some(format!("{}/.toolpen{}", &path[..index], &path[index..]))
    }

    /// If `path` is `DIRECTORY/x` for a git directory that is not named `.git`, returns `DIRECTORY/.git/x`.
    ///
    /// The component of `path` counts as existing, so that a plugin cannot create the entry that completes one.
    fn get_name_in_git_directory(&self, path: &str, folded_path: &str) -> Option<String> {
        if folded_path.split('/').any(|name| name == ".git") {
            return None;
        }
        let mut ordinary_directories = self.ordinary_directories.lock();
        let ends = path.match_indices('/').map(|(index, _)| index).chain([path.len()]);
        let child_names = folded_path.split('/').skip(1).chain([""]);
        let (index, _) = ends.zip(child_names).skip(1).find(|(index, child_name)| {
            let directory = &path[..*index];
            if !is_git_marker_name(child_name) && ordinary_directories.contains(directory) {
                return false;
            }
            let is_git_directory =
                is_git_directory(child_name, |name| to_system_path(directory).join(name).symlink_metadata().is_ok());
            if !is_git_directory && ordinary_directories.len() < MAX_CACHED_DIRECTORY_PROBES {
                ordinary_directories.insert(directory.to_owned());
            }
            is_git_directory
        })?;
        Some(format!("{}/.git{}", &path[..index], &path[index..]))
    }

    fn iter_root_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.directories.iter().map(|directory| &directory.system_path)
    }

    fn get_current_aliases(&self, directory_index: usize) -> &[PathAlias] {
        let Some(aliases) = self.current_aliases.get(directory_index) else { return &[] };
        aliases.get_or_init(|| {
            let links = self.link_cache.get_links(&self.directories[directory_index].system_path);
            links.map(|links| list_protecting_aliases(&self.matcher, &links.symlinks)).unwrap_or_default()
        })
    }

    fn list_git_aliases(&self) -> Vec<PathAlias> {
        let mut aliases = Vec::new();
        for root in self.iter_root_paths() {
            let git_file = self.link_cache.get_links(root).and_then(|links| links.git_file.clone());
            aliases.extend(git_file.iter().flat_map(|git_file| PathAlias::list_for_git_file(git_file)));
            for links in [".git", ".git/hooks"].iter().map_while(|path| self.link_cache.get_links(&root.join(path))) {
                aliases.extend(links.symlinks.iter().flat_map(|symlink| PathAlias::list_for_symlink(symlink)));
            }
        }
        aliases
    }

    /// Scans the open directories, and the protected paths of the user's home directory, on the first use in a call.
    fn get_tree_links(&self) -> &ProtectedLinksInTree {
        self.tree_links.get_or_init(|| {
            let mut links = ProtectedLinksInTree::default();
            if let Some(user_home) = std::env::home_dir().and_then(|path| dunce::canonicalize(path).ok()) {
                let can_contain_credentials = |directory: &ProtectedPathMatch| {
                    directory.is_rule_ancestor() || directory.active_rule().is_some_and(|rule| rule.level() == Hidden)
                };
                links.scan_directory(&user_home, &self.matcher, can_contain_credentials);
                // Dotfile managers link these to a repository that the user may want a plugin to edit.
                links.aliases.clear();
            }
            self.iter_root_paths().for_each(|root| links.scan_directory(root, &self.matcher, |_| true));
            let stored_secrets =
                ignore::WalkBuilder::new(self.home.secrets_directory()).standard_filters(false).build();
            let stored_secrets = stored_secrets.flatten().map(ignore::DirEntry::into_path);
            for path in stored_secrets.chain([self.home.settings_path()]).chain(self.secret_paths.iter().cloned()) {
                links.add_file(&path, &ProtectionRule::SecretFile);
            }
            links
        })
    }
}

/// Returns the aliases of those `symlinks` whose names are protected or lead to protected names.
fn list_protecting_aliases(matcher: &ProtectionMatcher, symlinks: &[PathBuf]) -> Vec<PathAlias> {
    let can_protect = |symlink: &&PathBuf| {
        let path_match = matcher.match_path(&to_guest_path(symlink), true);
        path_match.active_rule().is_some() || path_match.is_rule_ancestor()
    };
    symlinks.iter().filter(can_protect).flat_map(|symlink| PathAlias::list_for_symlink(symlink)).collect()
}

/// Traces the files that the settings refer to, and the symlinks under `secrets/`.
fn list_secret_paths(home: &Home, secret_files: &[PathBuf], link_cache: &DirectoryLinkCache) -> Vec<PathBuf> {
    let secrets_directory = home.secrets_directory();
    // The loop below covers the files under `secrets/`.
    let is_stored = |path: &PathBuf| path.starts_with(&secrets_directory) && path.iter().all(|name| name != "..");
    let referenced = secret_files.iter().filter(|path| !is_stored(path));
    let mut paths: Vec<_> = referenced.flat_map(|path| trace_symlinks(path)).collect();
    let mut pending = vec![secrets_directory];
    while let Some(directory) = pending.pop() {
        let Some(links) = link_cache.get_links(&directory) else { continue };
        pending.extend(links.subdirectories.iter().cloned());
        for path in links.symlinks.iter().flat_map(|symlink| trace_symlinks(symlink)) {
            if !paths.contains(&path) {
                // A linked directory can contain further links.
                pending.extend(path.symlink_metadata().is_ok_and(|it| it.is_dir()).then(|| path.clone()));
                paths.push(path);
            }
        }
    }
    paths
}

/// A home that has never had settings is recognized by its plugins and their cache.
fn is_toolpen_home(directory: &Path) -> bool {
    let contains_plugin = || {
        let mut entries = std::fs::read_dir(directory.join("plugins")).into_iter().flatten().flatten();
        entries.any(|entry| entry.path().extension().is_some_and(|extension| extension == "wasm"))
    };
    directory.join("toolpen.toml").exists() || (directory.join("cache").is_dir() && contains_plugin())
}

/// Whether git would read settings from the file or run it, if it were in a git directory. Hooks have no extension.
fn is_git_config_or_hook(folded_path: &str, level: ProtectionLevel) -> bool {
    let (parent, name) = folded_path.rsplit_once('/').unwrap_or_default();
    matches!(name, "config" | "config.worktree")
        || (level == ReadOnly && parent.ends_with("/hooks") && !name.contains('.'))
}
