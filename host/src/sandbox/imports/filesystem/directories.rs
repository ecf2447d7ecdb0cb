//! The directories that a call can access: the configured ones and the client's roots, except toolpen's own.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::Dir;
use parking_lot::Mutex;

use super::expiring_cache::ExpiringCache;
use super::links::DirectoryLinkCache;
use crate::home::{Home, MAX_SYMLINK_COUNT};
use crate::model::Root;
use crate::permissions::Access;
use crate::permissions::paths::{NATIVE_PATH_STYLE, strip_directory_prefix, to_guest_path, to_system_path};

/// More roots than any editor has.
const MAX_CLIENT_ROOTS: usize = 256;

/// Each directory costs a few system calls. So a longer list is cached, and a call reopens only those that it accesses.
const MAX_UNCACHED_DIRECTORY_COUNT: usize = 16;
static DIRECTORY_LIST_CACHE: ExpiringCache<DirectoryListKey, OpenDirectories> =
    ExpiringCache::new(Duration::from_secs(1));

type DirectoryListKey = (DirectorySources, Access, ReservedPaths);

#[derive(Clone, Default, PartialEq)]
pub struct DirectorySources {
    /// From `folders` and `--folder`.
    pub configured: Vec<PathBuf>,
    pub roots: Arc<[Root]>,
    /// Only the parts of `roots` inside these directories are opened.
    pub roots_within: Option<Vec<PathBuf>>,
    /// The symlinks in the plugin directory, whose targets no plugin may write.
    pub plugin_links: Vec<PathBuf>,
    /// The files that `${file:…}` names in the settings, which no plugin may read.
    pub secret_files: Vec<PathBuf>,
}

/// The handle is the permission. The paths say where a guest finds it.
#[derive(Clone)]
pub struct OpenDirectory {
    /// The guest path as the user or the client gave it.
    pub given: String,
    /// The guest path without symlinks.
    pub resolved: String,
    pub system_path: PathBuf,
    pub handle: Arc<Dir>,
    pub access: Access,
}

impl OpenDirectory {
    /// Returns the guest paths at which the directory is a preopen.
    pub fn iter_guest_paths(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.given.as_str()).chain((self.resolved != self.given).then_some(self.resolved.as_str()))
    }

    /// Opens the directory that is at `system_path` now. Fails if that path has a symlink.
    pub(super) fn reopen(&self) -> Option<Self> {
        let path = &self.system_path;
        let handle = open_without_symlinks(path).or_else(|| {
            let canonical = dunce::canonicalize(path).ok().filter(|canonical| canonical == path)?;
            Dir::open_ambient_dir(canonical, cap_std::ambient_authority()).ok()
        })?;
        Some(Self { handle: Arc::new(handle), ..self.clone() })
    }
}

#[derive(Clone, Default)]
pub struct OpenDirectories {
    pub open: Vec<Arc<OpenDirectory>>,
    /// A sentence for each directory that was not opened.
    pub skipped: Vec<String>,
    /// The resolved paths of the directories that are not in `open` because one that is contains them.
    nested_paths: Vec<String>,
    /// Set if the list is in `DIRECTORY_LIST_CACHE`: the symlinks that were directly in the directories.
    cached_symlinks: Option<Arc<[PathBuf]>>,
}

impl DirectorySources {
    /// Opens the directories as they are now, or if there are many, as they were just before. This blocks on the disk.
    pub fn open(&self, access: Access, home: &Home, link_cache: &DirectoryLinkCache) -> OpenDirectories {
        let plugin_links = if access == Access::Write { &self.plugin_links[..] } else { &[] };
        let reserved = ReservedPaths::new(home, plugin_links, link_cache);
        if self.configured.len() + self.roots.len() <= MAX_UNCACHED_DIRECTORY_COUNT {
            return self.open_each(access, &reserved);
        }
        let is_match = |key: &DirectoryListKey| (&key.0, key.1, &key.2) == (self, access, &reserved);
        DIRECTORY_LIST_CACHE.find(is_match).unwrap_or_else(|| {
            let directories = self.open_each(access, &reserved);
            let cached_symlinks = Some(directories.list_top_level_symlinks(link_cache).into());
            let directories = OpenDirectories { cached_symlinks, ..directories };
            DIRECTORY_LIST_CACHE.insert((self.clone(), access, reserved.clone()), directories.clone());
            directories
        })
    }

    fn open_each(&self, access: Access, reserved: &ReservedPaths) -> OpenDirectories {
        let mut directories = OpenDirectories::default();
        let mut add = |opened: Result<Vec<_>>, describe: &dyn Fn() -> String| match opened {
            Ok(opened) => directories.open.extend(opened),
            Err(error) => directories.skipped.push(format!("{} is not opened: {error:#}.", describe())),
        };
        for path in &self.configured {
            let opened = reserved.open_directory(path, access).map(|directory| vec![directory]);
            add(opened, &|| format!("The directory {}", path.display()));
        }
        for root in self.roots.iter().take(MAX_CLIENT_ROOTS) {
            let parts =
                NATIVE_PATH_STYLE.from_uri(&root.uri).and_then(|path| self.restrict_client_root(to_system_path(&path)));
            let opened = parts.and_then(|parts| parts.iter().map(|it| reserved.open_directory(it, access)).collect());
            add(opened, &|| format!("The root {}", crate::text::truncate(&root.uri, 300)));
        }
        if self.roots.len() > MAX_CLIENT_ROOTS {
            directories.skipped.push(format!("Only the client's first {MAX_CLIENT_ROOTS} roots are opened."));
        }
        directories.remove_nested_directories();
        directories.skipped.iter().for_each(|sentence| warn_once(sentence));
        directories
    }

    /// Returns the parts of `root` that are inside `roots-within`.
    fn restrict_client_root(&self, root: PathBuf) -> Result<Vec<PathBuf>> {
        let Some(bounds) = &self.roots_within else { return Ok(vec![root]) };
        // A missing root gets the same error as one outside, so a remote client learns nothing from it.
        let resolved = dunce::canonicalize(&root).ok();
        let mut parts = Vec::new();
        for bound in bounds.iter().filter_map(|bound| dunce::canonicalize(bound).ok()) {
            let Some(resolved) = &resolved else { break };
            if resolved.starts_with(&bound) {
                return Ok(vec![root]);
            }
            parts.extend(bound.strip_prefix(resolved).map(|rest| root.join(rest)));
        }
        ensure!(!parts.is_empty(), "it is not a directory in `roots-within`; add it there in toolpen.toml");
        Ok(parts)
    }
}

pub fn format_directory_list(directories: &[Arc<OpenDirectory>]) -> String {
    directories.iter().map(|directory| directory.given.as_str()).collect::<Vec<_>>().join(", ")
}

impl OpenDirectories {
    pub fn format_list(&self) -> String {
        format_directory_list(&self.open)
    }

    /// Whether a directory may have been replaced since it was opened.
    pub(super) fn is_cached(&self) -> bool {
        self.cached_symlinks.is_some()
    }

    pub(super) fn list_top_level_symlinks(&self, link_cache: &DirectoryLinkCache) -> Cow<'_, [PathBuf]> {
        if let Some(symlinks) = &self.cached_symlinks {
            return Cow::Borrowed(symlinks);
        }
        let links = self.open.iter().filter_map(|directory| link_cache.get_links(&directory.system_path));
        links.flat_map(|links| links.symlinks.clone()).collect()
    }

    /// Returns the guest paths from which a pattern with a leading slash matches.
    pub(super) fn list_pattern_anchors(&self) -> impl Iterator<Item = &str> {
        let open_paths = self.open.iter().flat_map(|directory| directory.iter_guest_paths());
        open_paths.chain(self.nested_paths.iter().map(String::as_str))
    }

    /// Removes each directory whose path passes through another. The outer one gives access to it, and a plugin that
    /// writes there could otherwise rename entries until the inner path leads somewhere else.
    fn remove_nested_directories(&mut self) {
        for index in (0..self.open.len()).rev() {
            let inner = &self.open[index];
            let really_contains =
                |outer: &OpenDirectory| strip_directory_prefix(&inner.resolved, &outer.resolved).is_some();
            let covers = |outer: &OpenDirectory| {
                outer.iter_guest_paths().any(|path| strip_directory_prefix(&inner.given, path).is_some())
                    && (outer.access == Access::Write || (inner.access == Access::Read && really_contains(outer)))
            };
            let outer =
                self.open.iter().enumerate().find(|(outer_index, outer)| *outer_index != index && covers(outer));
            let Some((_, outer)) = outer else { continue };
            if really_contains(outer) {
                self.nested_paths.push(inner.resolved.clone());
            } else {
                self.skipped.push(format!(
                    "{} is not opened: it is a link in the writable directory {}. Open {} itself.",
                    inner.given, outer.given, inner.resolved
                ));
            }
            self.open.remove(index);
        }
    }
}

/// The real paths of toolpen's own files, each of which may be a symlink.
#[derive(Clone, PartialEq)]
struct ReservedPaths {
    /// A directory that overlaps one of these is not opened.
    home_paths: Vec<PathBuf>,
    /// A directory that overlaps one of these is opened read-only.
    plugin_paths: Vec<PathBuf>,
}

impl ReservedPaths {
    fn new(home: &Home, plugin_links: &[PathBuf], link_cache: &DirectoryLinkCache) -> Self {
        let is_canonical = open_without_symlinks(home.root()).is_some();
        let mut home_paths = if is_canonical { vec![home.root().to_owned()] } else { trace_symlinks(home.root()) };
        // Whatever overlaps an entry of the home that is not a symlink also overlaps the home.
        let has_symlinks = link_cache.get_links(home.root()).is_none_or(|links| !links.symlinks.is_empty());
        if has_symlinks {
            let entries = [
                home.settings_path(),
                home.secrets_directory(),
                home.state_directory(),
                home.cache_directory(),
                home.audit_directory(),
            ];
            home_paths.extend(entries.iter().filter(|path| path.is_symlink()).flat_map(|path| trace_symlinks(path)));
        }
        let is_external = home.has_custom_plugin_directory() || (has_symlinks && home.plugin_directory().is_symlink());
        let external = is_external.then(|| home.plugin_directory());
        let plugin_paths = external.iter().chain(plugin_links).flat_map(|path| trace_symlinks(path)).collect();
        Self { home_paths, plugin_paths }
    }

    fn open_directory(&self, path: &Path, access: Access) -> Result<Arc<OpenDirectory>> {
        let handle = open_without_symlinks(path);
        let resolved = if handle.is_some() { path.components().collect() } else { dunce::canonicalize(path)? };
        let overlaps = |reserved: &&PathBuf| reserved.starts_with(&resolved) || resolved.starts_with(reserved);
        if let Some(reserved) = self.home_paths.iter().find(overlaps) {
            bail!("it overlaps toolpen's home, {}, which no plugin may reach; open a narrower one", reserved.display());
        }
        let contains_plugins = self.plugin_paths.iter().any(|reserved| overlaps(&reserved));
        if contains_plugins && access == Access::Write {
            warn_once(&format!("{} is opened read-only: it overlaps the plugin directory.", path.display()));
        }
        let handle = handle.map_or_else(|| Dir::open_ambient_dir(&resolved, cap_std::ambient_authority()), Ok);
        Ok(Arc::new(OpenDirectory {
            given: to_guest_path(path),
            resolved: to_guest_path(&resolved),
            handle: Arc::new(handle.context("it cannot be read as a directory")?),
            system_path: resolved,
            access: if contains_plugins { Access::Read } else { access },
        }))
    }
}

/// Opens the directory if `path` is already canonical. This takes one system call, and `canonicalize` one for each
/// component, in every call.
fn open_without_symlinks(path: &Path) -> Option<Dir> {
    if !path.is_absolute() || path.iter().any(|name| name == "..") {
        return None;
    }
    cfg_select! {
        target_os = "linux" => {
            use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok().map(Dir::from)
        }
        _ => None,
    }
}

/// Returns the real path of each symlink that `path` passes through, since a link can be replaced, and last the path
/// that it leads to, which need not exist.
pub(super) fn trace_symlinks(path: &Path) -> Vec<PathBuf> {
    if open_without_symlinks(path).is_some() || dunce::canonicalize(path).is_ok_and(|resolved| resolved == path) {
        return vec![path.to_owned()];
    }
    let (mut path, mut traced) = (path.to_owned(), Vec::new());
    for _ in 0..MAX_SYMLINK_COUNT {
        // The outermost link comes first, so that its parent is a real directory.
        let Some(link) = path.ancestors().filter(|ancestor| ancestor.is_symlink()).last() else { break };
        let (Some(parent), Some(name), Ok(target)) = (link.parent(), link.file_name(), link.read_link()) else { break };
        traced.extend(dunce::canonicalize(parent).map(|parent| parent.join(name)));
        let rest = path.strip_prefix(link).expect("it is an ancestor");
        path = parent.join(target).components().chain(rest.components()).collect();
    }
    traced.push(dunce::canonicalize(&path).unwrap_or(path));
    traced
}

/// The directories are opened for every call, and one log line for each is enough.
fn warn_once(sentence: &str) {
    static LOGGED_WARNINGS: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    let mut logged = LOGGED_WARNINGS.lock();
    if logged.len() > 4 * MAX_CLIENT_ROOTS {
        logged.clear();
    }
    if logged.insert(sentence.to_owned()) {
        crate::log::warn(sentence);
    }
}
