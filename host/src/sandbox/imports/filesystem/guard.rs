//! The one check that decides every file operation, whichever interface it comes through.

use std::io;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use cap_std::fs::Metadata;

use super::catch_all::is_language_runtime_probe_path;
use super::directories::OpenDirectory;
use super::error::{FileError, FileErrorCode, FileResult};
use super::guard_inputs::FileGuardInputs;
use super::lock::{CallDraftLocks, FileTreeLock};
use super::operation::{
    AccessCheckTarget, FileOperation, FileOperationKind, InspectOperation, ModifyOperation, OpenedFileWithPath,
    ReadOperation, RelativePathBase,
};
use super::parent_cache::ParentDirectoryCache;
use super::protection::ProtectedPathIndex;
use super::resolve::{EntryPath, FileId, PathResolution, ResolvedEntry, query_path_of_handle, resolve_path};
use super::server::{Mount, StorageQuota, is_server_probe_path};
use crate::audit::{CallAudit, PendingFileChange};
use crate::home::Home;
use crate::permissions::paths::{normalize_guest_path, strip_directory_prefix, to_guest_path, to_system_path};
use crate::permissions::{Access, ProtectionMatcher, ProtectionViolation, fold_file_name, is_git_marker_name};
use crate::sandbox::denial::{Denial, Limit};

/// Checks the file operations of one call, and records those that it denies. A server gets a new guard whenever
/// its calls or its directories change.
pub struct FileAccessGuard {
    inputs: FileGuardInputs,
    protection: OnceLock<ProtectedPathIndex>,
    /// Empty unless the list of directories is cached. `None` for one that no longer exists.
    reopened_directories: Vec<OnceLock<Option<Box<OpenDirectory>>>>,
    parent_cache: ParentDirectoryCache,
    /// Counts the call's operations that can take a name away from an open file.
    name_change_count: AtomicU64,
    draft_locks: CallDraftLocks,
}

/// What an entry that does not exist yet will be. A pattern with a trailing slash matches only directories.
#[derive(Clone, Copy, PartialEq)]
enum NewEntryKind {
    File,
    Directory,
    Unknown,
}

/// Proof that the check has allowed operations of the kind `Operation` on one directory entry.
pub(super) struct AuthorizedFileEntry<'a, Operation> {
    guard: &'a FileAccessGuard,
    path: EntryPath,
    entry: ResolvedEntry,
    /// `None` in an open directory.
    mount: Option<&'a Mount>,
    _tree_lock: Option<FileTreeLock>,
    _operation: PhantomData<Operation>,
}

/// Proof that the check has allowed one rename.
pub(super) struct AuthorizedRename<'a> {
    source: AuthorizedFileEntry<'a, ModifyOperation>,
    destination: AuthorizedFileEntry<'a, ModifyOperation>,
}

impl FileAccessGuard {
    pub(super) fn new(inputs: FileGuardInputs) -> Self {
        let cached_count = if inputs.directories.is_cached() { inputs.directories.open.len() } else { 0 };
        Self {
            inputs,
            reopened_directories: std::iter::repeat_with(OnceLock::new).take(cached_count).collect(),
            parent_cache: ParentDirectoryCache::default(),
            protection: OnceLock::new(),
            name_change_count: AtomicU64::new(0),
            draft_locks: CallDraftLocks::default(),
        }
    }

    pub(super) fn check<Operation: FileOperation>(
        &self,
        target: AccessCheckTarget<'_>,
    ) -> FileResult<AuthorizedFileEntry<'_, Operation>> {
        let check = || {
            let is_change = Operation::KIND == FileOperationKind::Modify;
            let tree_lock = if is_change { self.lock_file_tree(target, false)? } else { None };
            let checked = self.decide_access(target, NewEntryKind::File, tree_lock)?;
            if !is_change || !is_git_marker_name(&fold_file_name(&checked.entry.name)) {
                return Ok(checked);
            }
            // The result for this name depends on its siblings, which another holder of the shared lock can create.
            drop(checked);
            self.decide_access(target, NewEntryKind::File, self.lock_file_tree(target, true)?)
        };
        self.record_path_if_denied(target, check())
    }

    pub(super) fn check_new_directory(
        &self,
        target: AccessCheckTarget<'_>,
    ) -> FileResult<AuthorizedFileEntry<'_, ModifyOperation>> {
        self.record_path_if_denied(
            target,
            self.lock_file_tree(target, true)
                .and_then(|lock| self.decide_access(target, NewEntryKind::Directory, lock)),
        )
    }

    pub(super) fn check_rename(
        &self,
        source: AccessCheckTarget<'_>,
        destination: AccessCheckTarget<'_>,
    ) -> FileResult<AuthorizedRename<'_>> {
        let mut denied_target = source;
        let mut check = || {
            let tree_lock = self.lock_file_tree(source, true)?;
            let source = self.decide_access::<ModifyOperation>(source, NewEntryKind::File, tree_lock)?;
            let metadata = source.get_metadata()?;
            // A link that is moved is a new link: it has another name, and may lead somewhere else.
            if metadata.is_symlink() {
                return Err(FileError::Denied(Denial::Link));
            }
            let kind = if metadata.is_dir() { NewEntryKind::Directory } else { NewEntryKind::File };
            let destination =
                self.decide_access(destination, kind, None).inspect_err(|_| denied_target = destination)?;
            if source.entry.name == "." || destination.entry.name == "." {
                return Err(FileErrorCode::Invalid.into());
            }
            // Such a move would bypass the journal or a quota.
            if source.storage_quota().map(Arc::as_ptr) != destination.storage_quota().map(Arc::as_ptr) {
                return Err(FileErrorCode::CrossDevice.into());
            }
            if kind == NewEntryKind::Directory
                && source.mount.is_none()
                && let Some(rule) = self.get_protection().find_descendant_rule(&source.path, &destination.path)?
            {
                return Err(FileError::Denied(Denial::ProtectedDescendant(rule)));
            }
            Ok(AuthorizedRename { source, destination })
        };
        let result = check();
        self.record_path_if_denied(denied_target, result)
    }

    /// Returns the denial that an operation would get, without recording it. The entry need not exist.
    pub(super) fn predict_denial(&self, target: AccessCheckTarget<'_>, access: Access) -> Option<Denial> {
        let result = match access {
            Access::Read => self.decide_access::<ReadOperation>(target, NewEntryKind::Unknown, None).map(drop),
            Access::Write => self.decide_access::<ModifyOperation>(target, NewEntryKind::Unknown, None).map(drop),
        };
        if let Err(FileError::Denied(denial)) = result { Some(denial) } else { None }
    }

    /// Whether the guest can see an entry at `target`. It records no denial.
    pub(super) fn is_existing_entry(&self, target: AccessCheckTarget<'_>) -> bool {
        match target {
            AccessCheckTarget::Path { base: RelativePathBase::Ancestor, .. } => true,
            AccessCheckTarget::Path { base: RelativePathBase::Unopened, .. } => false,
            _ => (self.decide_access::<InspectOperation>(target, NewEntryKind::Unknown, None))
                .is_ok_and(|checked| checked.entry.metadata.is_some()),
        }
    }

    /// Fails if no open directory contains the guest path `real` any longer, which happens only to a server.
    pub(super) fn verify_path_is_open(&self, real: &str) -> FileResult<()> {
        let is_open = self.inputs.mounts.is_none() || self.find_containing_directory(real).is_some();
        if is_open { Ok(()) } else { Err(self.deny(Denial::OutsideDirectories)) }
    }

    pub(super) fn find_containing_directory(&self, real: &str) -> Option<&Arc<OpenDirectory>> {
        let containing = self.directories().iter().filter(|it| strip_directory_prefix(real, &it.resolved).is_some());
        containing.max_by_key(|directory| directory.access)
    }

    /// Returns the denial that every operation that needs `access` gets in this call.
    pub(super) fn find_missing_grant(&self, access: Access) -> Option<Denial> {
        match self.inputs.access < Some(access) {
            true => Some(Denial::Files(access)),
            false => self.directories().is_empty().then_some(Denial::NoDirectory),
        }
    }

    pub(super) fn deny(&self, denial: Denial) -> FileError {
        self.inputs.recorder.record_denial(denial.clone());
        FileError::Denied(denial)
    }

    /// Adds the absolute guest `path` to those that the audit log lists as denied.
    pub(super) fn record_denied_path(&self, path: &str) {
        let path = to_system_path(&normalize_guest_path(path));
        self.inputs.audit.record_activity(|audit| audit.record_denied_file(&path));
    }

    fn record_path_if_denied<T>(&self, target: AccessCheckTarget<'_>, result: FileResult<T>) -> FileResult<T> {
        if let Err(FileError::Denied(_)) = result {
            let (base, path) = match target {
                AccessCheckTarget::Path { base, path, .. } => (base, path),
                AccessCheckTarget::Held(held) => (RelativePathBase::Held(held), "."),
            };
            let directory = match base {
                RelativePathBase::OpenDirectory(index) => self.directories().get(index).map_or("", |it| &it.resolved),
                RelativePathBase::Held(held) => &held.path.real,
                RelativePathBase::Mount(index) => &self.get_mount(index).directory.resolved,
                RelativePathBase::CatchAll | RelativePathBase::Ancestor | RelativePathBase::Unopened => "",
            };
            self.record_denied_path(&format!("{directory}/{path}"));
        }
        self.record_if_denied(result)
    }

    pub(super) fn record_if_denied<T>(&self, result: FileResult<T>) -> FileResult<T> {
        match &result {
            Err(FileError::Denied(denial)) => self.inputs.recorder.record_denial(denial.clone()),
            Err(FileError::Code(FileErrorCode::StorageFull)) => {
                self.inputs.recorder.record_denial(Denial::Limit(Limit::Storage));
            }
            _ => {}
        }
        result
    }

    fn decide_access<Operation: FileOperation>(
        &self,
        target: AccessCheckTarget<'_>,
        new_entry_kind: NewEntryKind,
        tree_lock: Option<FileTreeLock>,
    ) -> FileResult<AuthorizedFileEntry<'_, Operation>> {
        let access = if Operation::KIND == FileOperationKind::Modify { Access::Write } else { Access::Read };
        let (missing_grant, parent_cache) = (self.find_missing_grant(access), self.get_parent_cache(Operation::KIND));
        let PathResolution { path, entry } = match (target, missing_grant) {
            (AccessCheckTarget::Path { base: RelativePathBase::CatchAll, path, .. }, missing_grant) => {
                if !is_language_runtime_probe_path(path, self.directories()) {
                    self.record_denied_path(path);
                    self.deny(missing_grant.unwrap_or(Denial::OutsideDirectories));
                }
                // This is what a C library reports by itself for a path under no preopen.
                return Err(FileErrorCode::NoEntry.into());
            }
            (AccessCheckTarget::Path { base: RelativePathBase::Mount(index), path, follows_symlink }, _) => {
                return self.decide_mount_access(index, path, follows_symlink);
            }
            (
                AccessCheckTarget::Path { base: RelativePathBase::Ancestor | RelativePathBase::Unopened, path, .. },
                _,
            ) => {
                if !is_server_probe_path(self, path, Operation::KIND) {
                    self.record_denied_path(path);
                    self.deny(Denial::UnopenedPath(path.into(), access));
                }
                // After `NoEntry`, a recursive `mkdir` would create the parent and retry.
                let is_change = Operation::KIND == FileOperationKind::Modify;
                return Err(if is_change { FileErrorCode::NotPermitted } else { FileErrorCode::NoEntry }.into());
            }
            (_, Some(denial)) => return Err(FileError::Denied(denial)),
            (AccessCheckTarget::Path { base: RelativePathBase::OpenDirectory(index), path, follows_symlink }, None) => {
                resolve_path(
                    self.get_current_directory(index)?,
                    &self.get_root_path(index),
                    path,
                    follows_symlink,
                    parent_cache,
                )
            }
            (AccessCheckTarget::Path { base: RelativePathBase::Held(held), path, follows_symlink }, None) => {
                let base = self.resolve_current_path(held)?.path;
                resolve_path(
                    self.get_current_directory(base.directory_index)?,
                    &base,
                    path,
                    follows_symlink,
                    parent_cache,
                )
            }
            (AccessCheckTarget::Held(held), None) => self.resolve_current_path(held)?,
        };

        let metadata = entry.as_ref().ok().and_then(|entry| entry.metadata.as_ref());
        let leaves_directory = matches!(entry, Err(FileError::Denied(_)));
        let directory = &self.directories()[path.directory_index];
        // The rules of a path outside would reveal what is there.
        if strip_directory_prefix(&path.real, &directory.resolved).is_some()
            && let Some(rule) =
                self.find_blocking_rule(&path, metadata, leaves_directory, Operation::KIND, new_entry_kind)
        {
            return Err(FileError::Denied(Denial::Protected(rule)));
        }
        if directory.access < access && !leaves_directory {
            return Err(FileError::Denied(Denial::PluginDirectory));
        }
        let checked = AuthorizedFileEntry {
            guard: self,
            path,
            entry: entry?,
            mount: None,
            _tree_lock: tree_lock,
            _operation: PhantomData,
        };
        checked.entry.metadata.as_ref().map_or(Ok(()), |metadata| checked.check_hard_links(metadata))?;
        Ok(checked)
    }

    /// A mount needs no grant and has no protected paths. A change in an overlay goes to its upper layer.
    fn decide_mount_access<Operation: FileOperation>(
        &self,
        index: usize,
        path: &str,
        follows_symlink: bool,
    ) -> FileResult<AuthorizedFileEntry<'_, Operation>> {
        let mount = self.get_mount(index);
        let directory = match Operation::KIND {
            FileOperationKind::Modify => mount.prepare_change(path)?,
            _ => mount.select_layer(path),
        };
        let base = EntryPath { directory_index: index, real: directory.resolved.clone(), aliases: Vec::new() };
        let PathResolution { path, entry } =
            resolve_path(directory, &base, path, follows_symlink, self.get_parent_cache(Operation::KIND));
        let (entry, mount) = (entry?, Some(mount));
        Ok(AuthorizedFileEntry { guard: self, path, entry, mount, _tree_lock: None, _operation: PhantomData })
    }

    fn find_blocking_rule(
        &self,
        path: &EntryPath,
        metadata: Option<&Metadata>,
        is_unresolved_link: bool,
        operation: FileOperationKind,
        new_entry_kind: NewEntryKind,
    ) -> Option<ProtectionViolation> {
        let (protection, level) = (self.get_protection(), operation.blocking_protection_level());
        // The name of a hidden entry can be listed, so only a hidden parent conceals its metadata or its absence.
        let is_absent = metadata.is_none() && !is_unresolved_link;
        if operation == FileOperationKind::Inspect || (operation == FileOperationKind::Read && is_absent) {
            let get_parent = |path: &String| path[..path.rfind('/').unwrap_or(0)].to_owned();
            let parent = EntryPath {
                real: get_parent(&path.real),
                aliases: path.aliases.iter().map(get_parent).collect(),
                ..*path
            };
            protection.find_rule(&parent, true, level)?;
        }
        match (metadata, new_entry_kind) {
            (Some(metadata), _) if metadata.is_symlink() && operation == FileOperationKind::Modify => {
                protection.find_rule(path, true, level).or_else(|| protection.find_symlink_rule(path))
            }
            (Some(metadata), _) => protection.find_rule(path, metadata.is_dir() || metadata.is_symlink(), level),
            (None, NewEntryKind::Unknown) => {
                protection.find_rule(path, true, level).and_then(|_| protection.find_rule(path, false, level))
            }
            (None, kind) => protection.find_rule(path, kind == NewEntryKind::Directory, level),
        }
    }

    /// Resolves the current path of `held`, which a call or the user may have moved since it was opened.
    fn resolve_current_path(&self, held: &OpenedFileWithPath) -> FileResult<PathResolution> {
        let resolve_in = |index: usize, real: &str| {
            let relative = strip_directory_prefix(real, &self.directories().get(index)?.resolved)?;
            let directory = self.get_current_directory(index).ok()?;
            let resolution = resolve_path(directory, &self.get_root_path(index), relative, false, None);
            let metadata = resolution.entry.as_ref().ok()?.metadata.as_ref()?;
            (FileId::of(metadata) == held.id).then_some(resolution)
        };
        if let Some(mut resolution) = resolve_in(held.path.directory_index, &held.path.real) {
            resolution.path.aliases.extend_from_slice(&held.path.aliases);
            return Ok(resolution);
        }
        let current = query_path_of_handle(&held.file).map_or_else(|| held.path.real.clone(), |it| to_guest_path(&it));
        let resolutions = (0..self.directories().len()).filter_map(|index| resolve_in(index, &current));
        let widest = resolutions.max_by_key(|resolution| self.directories()[resolution.path.directory_index].access);
        widest.ok_or_else(|| match self.find_containing_directory(&held.path.real) {
            Some(_) => FileErrorCode::NoEntry.into(),
            None => FileError::Denied(Denial::OutsideDirectories),
        })
    }

    fn get_current_directory(&self, index: usize) -> FileResult<&OpenDirectory> {
        let directory = &self.directories()[index];
        let Some(reopened) = self.reopened_directories.get(index) else { return Ok(directory) };
        Ok(reopened.get_or_init(|| directory.reopen().map(Box::new)).as_deref().ok_or(FileErrorCode::NoEntry)?)
    }

    fn get_parent_cache(&self, operation: FileOperationKind) -> Option<&ParentDirectoryCache> {
        (operation != FileOperationKind::Modify).then_some(&self.parent_cache)
    }

    fn get_root_path(&self, directory_index: usize) -> EntryPath {
        EntryPath { directory_index, real: self.directories()[directory_index].resolved.clone(), aliases: Vec::new() }
    }

    /// Takes no lock if the call cannot change anything, since it then may not have its own thread.
    fn lock_file_tree(&self, target: AccessCheckTarget<'_>, is_exclusive: bool) -> FileResult<Option<FileTreeLock>> {
        let is_in_mount = matches!(target, AccessCheckTarget::Path { base: RelativePathBase::Mount(_), .. });
        let lock = (!is_in_mount && self.find_missing_grant(Access::Write).is_none())
            .then(|| FileTreeLock::acquire(self.home(), is_exclusive));
        lock.transpose().map_err(|error| FileError::Denied(Denial::UnjournaledChange(error.to_string())))
    }

    fn get_protection(&self) -> &ProtectedPathIndex {
        self.protection.get_or_init(|| {
            // The first access to an open directory comes here, also if it only lists names.
            self.inputs.audit.record_activity(|audit| audit.record_permission_use("files"));
            let FileGuardInputs { directories, home, secret_files, link_cache, .. } = &self.inputs;
            let (protected, unprotected) = (&self.inputs.protected_patterns, &self.inputs.unprotected_patterns);
            let matcher =
                ProtectionMatcher::new(protected.clone(), unprotected.clone(), directories.list_pattern_anchors());
            ProtectedPathIndex::new(matcher, directories, home, secret_files, link_cache.clone())
        })
    }

    pub(super) fn directories(&self) -> &[Arc<OpenDirectory>] {
        &self.inputs.directories.open
    }

    pub(super) fn draft_locks(&self) -> &CallDraftLocks {
        &self.draft_locks
    }

    pub(super) fn home(&self) -> &Home {
        &self.inputs.home
    }

    pub(super) fn inputs(&self) -> &FileGuardInputs {
        &self.inputs
    }

    pub(super) fn get_mount(&self, index: usize) -> &Mount {
        &self.inputs.mounts.as_ref().expect("only a server's path is routed to a mount").mounts[index]
    }

    /// Runs `change` after `begin` has journaled it. If the journal fails, so does the operation.
    pub(super) fn run_journaled<T>(
        &self,
        begin: impl Fn(&CallAudit) -> io::Result<PendingFileChange>,
        change: impl FnOnce() -> FileResult<T>,
    ) -> FileResult<T> {
        let pending = self.inputs.audit.begin_change(begin);
        let pending = pending.map_err(|error| self.deny(Denial::UnjournaledChange(error.to_string())))?;
        let value = change()?;
        pending.into_iter().for_each(PendingFileChange::commit);
        Ok(value)
    }

    pub(super) fn name_change_count(&self) -> u64 {
        self.name_change_count.load(Ordering::Relaxed)
    }

    pub(super) fn record_name_change(&self) {
        self.parent_cache.clear();
        self.name_change_count.fetch_add(1, Ordering::Relaxed);
    }
}

impl<'a, Operation: FileOperation> AuthorizedFileEntry<'a, Operation> {
    pub fn guard(&self) -> &'a FileAccessGuard {
        self.guard
    }

    pub fn path(&self) -> &EntryPath {
        &self.path
    }

    pub fn resolved_entry(&self) -> &ResolvedEntry {
        &self.entry
    }

    pub fn mount(&self) -> Option<&'a Mount> {
        self.mount
    }

    pub fn storage_quota(&self) -> Option<&'a Arc<StorageQuota>> {
        self.mount?.quota.as_ref()
    }

    /// Fails if the entry does not exist.
    pub fn get_metadata(&self) -> FileResult<&Metadata> {
        Ok(self.entry.metadata.as_ref().ok_or(FileErrorCode::NoEntry)?)
    }

    /// Completes the check for the file that has `metadata`. An open calls it before, since opening a pipe or a device
    /// can block or have an effect, and again after, since the entry may have been replaced in between.
    pub fn check_openable(&self, metadata: &Metadata) -> FileResult<()> {
        self.guard.record_if_denied(match metadata {
            _ if metadata.is_symlink() => Err(FileErrorCode::Loop.into()),
            _ if metadata.is_file() || metadata.is_dir() => self.check_hard_links(metadata),
            _ => Err(FileError::Denied(Denial::SpecialFile)),
        })
    }

    fn check_hard_links(&self, metadata: &Metadata) -> FileResult<()> {
        if Operation::KIND == FileOperationKind::Inspect || self.mount.is_some() {
            return Ok(());
        }
        let rule =
            self.guard.get_protection().find_hard_link_rule(metadata, Operation::KIND.blocking_protection_level());
        rule.map_or(Ok(()), |rule| Err(FileError::Denied(Denial::Protected(rule.into()))))
    }
}

impl<'a> AuthorizedRename<'a> {
    /// Returns the source and the destination.
    pub fn entries(&self) -> [&AuthorizedFileEntry<'a, ModifyOperation>; 2] {
        [&self.source, &self.destination]
    }
}
