//! Finds the links that give a file a second name: symlinks, `.git` files and hard links.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;
use parking_lot::Mutex;

use super::directories::trace_symlinks;
use super::resolve::FileId;
use crate::permissions::paths::to_guest_path;
use crate::permissions::{ProtectedPathMatch, ProtectionLevel, ProtectionMatcher, ProtectionRule, fold_path};

/// Bounds the time of one [`ProtectedLinksInTree::scan_directory`], which is breadth-first.
const MAX_LINK_SCAN_ENTRIES: usize = 100_000;
const MAX_LINK_CACHE_DIRECTORIES: usize = 1024;
/// A directory with more entries is read at most once in `LARGE_DIRECTORY_CACHE_TTL`, however often it changes.
const LARGE_DIRECTORY_ENTRY_THRESHOLD: usize = 512;
const LARGE_DIRECTORY_CACHE_TTL: Duration = Duration::from_secs(2);
/// A change within this time of the previous one may leave the directory's timestamp the same.
const FILE_TIMESTAMP_RESOLUTION: Duration = Duration::from_millis(20);

/// A second name of the paths at and beneath a target.
pub struct PathAlias {
    /// A guest path.
    pub name: String,
    pub folded_target: String,
}

impl PathAlias {
    /// Returns an alias for the target of `symlink`, and for each further link on the way to it.
    pub fn list_for_symlink(symlink: &Path) -> Vec<Self> {
        let targets = trace_symlinks(symlink).into_iter().filter(|target| target != symlink);
        targets.map(|target| Self::new(symlink, &target)).collect()
    }

    /// Returns the aliases for the directory that a `.git` file names.
    pub fn list_for_git_file(git_file: &Path) -> Vec<Self> {
        let mut text = String::new();
        _ = File::open(git_file).and_then(|file| file.take(8192).read_to_string(&mut text));
        let target = text.lines().next().and_then(|line| line.strip_prefix("gitdir:")).map(str::trim);
        let target = target.filter(|target| !target.is_empty()).map(|target| git_file.with_file_name(target));
        target.iter().flat_map(|target| trace_symlinks(target)).map(|target| Self::new(git_file, &target)).collect()
    }

    fn new(name: &Path, target: &Path) -> Self {
        Self { name: to_guest_path(name), folded_target: fold_path(&to_guest_path(target)) }
    }

    /// Returns the second name of `folded_path`, if the alias covers it.
    pub fn apply(&self, folded_path: &str) -> Option<String> {
        let rest = folded_path.strip_prefix(&self.folded_target)?;
        (rest.is_empty() || rest.starts_with('/')).then(|| format!("{}{rest}", self.name))
    }
}

/// The entries of one directory that can lead to another path.
#[derive(Default)]
pub struct DirectoryLinks {
    pub symlinks: Vec<PathBuf>,
    pub git_file: Option<PathBuf>,
    pub subdirectories: Vec<PathBuf>,
    entry_count: usize,
}

/// The links of the few directories that every call consults, so that a call costs one `stat` for each.
#[derive(Default)]
pub struct DirectoryLinkCache(Mutex<HashMap<PathBuf, CachedDirectoryLinks>>);

struct CachedDirectoryLinks {
    links: Arc<DirectoryLinks>,
    /// `None` if the directory had changed too recently for its timestamp to reveal the next change.
    change_time: Option<SystemTime>,
    read_at: Instant,
}

impl DirectoryLinkCache {
    /// Returns `None` if `directory` is missing or cannot be read.
    pub fn get_links(&self, directory: &Path) -> Option<Arc<DirectoryLinks>> {
        let change_time = get_change_time(&directory.metadata().ok()?)?;
        if let Some(cached) = self.0.lock().get(directory) {
            let is_large = cached.links.entry_count > LARGE_DIRECTORY_ENTRY_THRESHOLD;
            if cached.change_time == Some(change_time)
                || (is_large && cached.read_at.elapsed() < LARGE_DIRECTORY_CACHE_TTL)
            {
                return Some(cached.links.clone());
            }
        }
        let is_settled = change_time.elapsed().is_ok_and(|age| age > FILE_TIMESTAMP_RESOLUTION);
        let links = Arc::new(read_directory_links(directory)?);
        let mut cache = self.0.lock();
        if cache.len() >= MAX_LINK_CACHE_DIRECTORIES {
            cache.clear();
        }
        let change_time = is_settled.then_some(change_time);
        cache.insert(
            directory.to_owned(),
            CachedDirectoryLinks { links: links.clone(), change_time, read_at: Instant::now() },
        );
        Some(links)
    }
}

/// On Unix it is the status change time, which a plugin cannot set.
fn get_change_time(metadata: &fs::Metadata) -> Option<SystemTime> {
    cfg_select! {
        unix => {
            use std::os::unix::fs::MetadataExt;
            let since_epoch = Duration::new(metadata.ctime().try_into().unwrap_or(0), metadata.ctime_nsec() as u32);
            SystemTime::UNIX_EPOCH.checked_add(since_epoch)
        }
        _ => { metadata.modified().ok() }
    }
}

fn read_directory_links(directory: &Path) -> Option<DirectoryLinks> {
    let mut links = DirectoryLinks::default();
    for entry in fs::read_dir(directory).ok()?.flatten() {
        links.entry_count += 1;
        match entry.file_type() {
            Ok(kind) if kind.is_symlink() => links.symlinks.push(entry.path()),
            Ok(kind) if kind.is_dir() => links.subdirectories.push(entry.path()),
            Ok(kind) if kind.is_file() && entry.file_name() == ".git" => links.git_file = Some(entry.path()),
            _ => {}
        }
    }
    Some(links)
}

/// The links that have protected names, in whole directory trees.
#[derive(Default)]
pub struct ProtectedLinksInTree {
    pub aliases: Vec<PathAlias>,
    /// The protected files that have more than one hard link.
    pub hard_linked_files: HashMap<FileId, ProtectionRule>,
}

impl ProtectedLinksInTree {
    /// Adds the links beneath `root`. It enters a subdirectory only if `should_enter` accepts it.
    pub fn scan_directory(
        &mut self,
        root: &Path,
        matcher: &ProtectionMatcher,
        should_enter: impl Fn(&ProtectedPathMatch) -> bool,
    ) {
        let mut queue = VecDeque::from([(root.to_owned(), matcher.match_path(&to_guest_path(root), true))]);
        let mut remaining_count = MAX_LINK_SCAN_ENTRIES;
        while let Some((directory, parent)) = queue.pop_front().filter(|_| remaining_count > 0) {
            for entry in fs::read_dir(directory).into_iter().flatten().flatten().take(remaining_count) {
                remaining_count -= 1;
                let (Ok(kind), name) = (entry.file_type(), entry.file_name()) else { continue };
                let child = matcher.match_child(&parent, &name.to_string_lossy(), !kind.is_file());
                let rule = child.active_rule();
                if kind.is_dir() {
                    // These two are large, and hard links are normal in both.
                    let is_git_objects =
                        name == "objects" && rule.is_some_and(|it| it.level() == ProtectionLevel::ReadOnly);
                    if name != "node_modules" && !is_git_objects && should_enter(&child) {
                        queue.push_back((entry.path(), child));
                    }
                } else if kind.is_symlink() && (rule.is_some() || child.is_rule_ancestor()) {
                    self.aliases.extend(PathAlias::list_for_symlink(&entry.path()));
                    rule.inspect(|rule| self.add_file(&entry.path(), rule));
                } else if let Some(rule) = rule.filter(|_| kind.is_file()) {
                    self.add_file(&entry.path(), rule);
                    if name == ".git" {
                        self.aliases.extend(PathAlias::list_for_git_file(&entry.path()));
                    }
                }
            }
        }
    }

    /// Adds the file at `path` if it has more than one hard link.
    pub fn add_file(&mut self, path: &Path, rule: &ProtectionRule) {
        let metadata = cfg_select! {
            // Windows reports the link count and the file index only for an open file.
            windows => File::open(path).and_then(|file| Metadata::from_file(&file)),
            _ => path.metadata().map(Metadata::from_just_metadata),
        };
        if let Some(metadata) = metadata.ok().filter(has_hard_links) {
            let strictest = self.hard_linked_files.entry(FileId::of(&metadata)).or_insert_with(|| rule.clone());
            if rule.level() >= strictest.level() {
                *strictest = rule.clone();
            }
        }
    }
}

pub fn has_hard_links(metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.nlink() > 1
}
