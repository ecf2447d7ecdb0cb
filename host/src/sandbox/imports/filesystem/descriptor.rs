//! The operations of `wasi:filesystem` on a descriptor, independent of the WASI version.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::Metadata;
use wasmtime::component::Resource;
use wasmtime_wasi::filesystem::Descriptor as WasiDescriptor;

use super::catch_all::CATCH_ALL_PREOPEN_PATH;
use super::directories::OpenDirectory;
use super::entry::FileOpenRequest;
use super::error::{FileErrorCode, FileResult};
use super::guard::{AuthorizedFileEntry, FileAccessGuard};
use super::listing::{DirectoryListing, EntryType};
use super::open_file::{FileGuardSlot, OpenFile};
use super::operation::{
    AccessCheckTarget, FileOperation, InspectOperation, ModifyOperation, OpenedFileWithPath, ReadOperation,
    RelativePathBase,
};
use super::resolve::FileId;
use super::server::{Mount, list_virtual_children, route_virtual_path};
use super::stat::EntryStat;
use crate::permissions::Access;
use crate::permissions::paths::normalize_guest_path;
use crate::sandbox::denial::Denial;
use crate::sandbox::store_data::StoreData;

/// The generated traits name wasmtime's descriptor type, but the table entry is a [`Descriptor`]. So wasmtime's own
/// implementation, which has no protected paths, would trap on any handle that a guest holds.
pub type DescriptorHandle = Resource<WasiDescriptor>;

#[derive(Clone)]
pub enum Descriptor {
    CatchAll,
    /// An index into `OpenDirectories::open`. A kept instance is discarded when that list changes.
    Preopen(usize),
    /// The absolute path of a server's `/`, of another ancestor of its directories, or of a directory in a mount.
    Virtual(Arc<str>),
    Directory(Arc<OpenedFileWithPath>),
    File(Arc<OpenFile>),
}

/// One descriptor with the guard of the active call.
pub struct GuardedDescriptor {
    pub guard: Arc<FileAccessGuard>,
    pub guard_slot: FileGuardSlot,
    pub descriptor: Descriptor,
}

/// A path that a guest has given, with the base that it resolves from.
struct RoutedPath<'a> {
    base: RelativePathBase<'a>,
    path: Cow<'a, str>,
}

impl RoutedPath<'_> {
    fn to_target(&self, follows_symlink: bool) -> AccessCheckTarget<'_> {
        AccessCheckTarget::Path { base: self.base, path: &self.path, follows_symlink }
    }

    fn is_ancestor(&self) -> bool {
        matches!(self.base, RelativePathBase::Ancestor)
    }
}

impl StoreData {
    /// Returns the open directories, and last the catch-all. A server gets only `/`.
    pub(super) fn push_preopens(&mut self) -> wasmtime::Result<Vec<(DescriptorHandle, String)>> {
        if self.host.server_files.is_some() {
            return Ok(vec![(Resource::new_own(self.table.push(Descriptor::Virtual("/".into()))?.rep()), "/".into())]);
        }
        let directories = self.host.active_call()?.directories.open.iter().enumerate();
        let preopens = directories
            .flat_map(|(index, it)| it.iter_guest_paths().map(move |path| (Descriptor::Preopen(index), path)));
        let push = |(descriptor, path): (Descriptor, &str)| {
            Ok((Resource::new_own(self.table.push(descriptor)?.rep()), path.into()))
        };
        preopens.chain([(Descriptor::CatchAll, CATCH_ALL_PREOPEN_PATH)]).map(push).collect()
    }

    pub(super) fn get_descriptor(&mut self, handle: &DescriptorHandle) -> FileResult<GuardedDescriptor> {
        let descriptor = self.table.get(&Resource::<Descriptor>::new_borrow(handle.rep()))?.clone();
        self.guard_descriptor(descriptor)
    }

    pub(super) fn guard_descriptor(&mut self, descriptor: Descriptor) -> FileResult<GuardedDescriptor> {
        let guard = self.host.get_file_guard()?;
        let guard_slot = self.host.file_guard_slot.clone().expect("it is created with the guard");
        Ok(GuardedDescriptor { guard, guard_slot, descriptor })
    }

    pub(super) fn push_descriptor(&mut self, descriptor: Descriptor) -> FileResult<DescriptorHandle> {
        Ok(Resource::new_own(self.table.push(descriptor)?.rep()))
    }

    pub(super) fn delete_descriptor(&mut self, handle: DescriptorHandle) -> wasmtime::Result<()> {
        Ok(self.table.delete(Resource::<Descriptor>::new_own(handle.rep())).map(drop)?)
    }
}

impl GuardedDescriptor {
    pub fn open_at(&self, path: &str, follows_symlink: bool, request: FileOpenRequest) -> FileResult<Descriptor> {
        if request.is_synchronized {
            return Err(FileErrorCode::Unsupported.into());
        }
        if request.expects_directory && (request.creates || request.is_exclusive || request.truncates) {
            return Err(FileErrorCode::Invalid.into());
        }
        // As in wasmtime, a file that is not opened for writing is opened for reading.
        let request = FileOpenRequest { reads: request.reads || !request.writes, ..request };
        let has_trailing_slash = path.ends_with('/');
        let follows_symlink = (follows_symlink || has_trailing_slash) && !(request.creates && request.is_exclusive);
        let routed = self.route_path(path)?;
        let target = routed.to_target(follows_symlink);

        if request.writes || request.creates || request.truncates {
            if routed.is_ancestor() {
                return Err(FileErrorCode::IsDirectory.into());
            }
            let entry = self.guard.check::<ModifyOperation>(target)?;
            if request.expects_directory || has_trailing_slash {
                let is_file = entry.get_metadata().is_ok_and(|metadata| !metadata.is_dir());
                return Err(if is_file { FileErrorCode::NotDirectory } else { FileErrorCode::IsDirectory }.into());
            }
            let held = entry.open_for_writing(request)?;
            return Ok(Descriptor::File(self.wrap_file(held, [request.reads, true], entry.mount())));
        }
        if routed.is_ancestor() {
            return Ok(Descriptor::Virtual(routed.path.into()));
        }
        if self.is_catch_all_root(path) {
            return Ok(Descriptor::CatchAll);
        }
        let entry = self.guard.check::<ReadOperation>(target)?;
        Ok(match entry.open_for_reading(request.expects_directory || has_trailing_slash)? {
            (held, true) if entry.mount().is_some() => Descriptor::Virtual(held.path.real.into()),
            (held, true) => Descriptor::Directory(Arc::new(held)),
            (held, false) => Descriptor::File(self.wrap_file(held, [request.reads, false], entry.mount())),
        })
    }

    /// Opens a file for `file-locks`. It is writable if the guest may change it, though nothing is journaled.
    pub fn open_for_locking(&self, path: &str) -> FileResult<Arc<OpenFile>> {
        let routed = self.route_path(path)?;
        let target = routed.to_target(true);
        let entry = self.guard.check::<ReadOperation>(target)?;
        if self.guard.predict_denial(target, Access::Write).is_none()
            && let Ok(held) = self.guard.check::<ModifyOperation>(target).and_then(|entry| entry.open_for_locking())
        {
            return Ok(self.wrap_file(held, [true, true], entry.mount()));
        }
        Ok(self.wrap_file(entry.open_for_reading(false)?.0, [true, false], entry.mount()))
    }

    /// `access` says whether the file is readable and whether it is writable.
    fn wrap_file(&self, held: OpenedFileWithPath, access: [bool; 2], mount: Option<&Mount>) -> Arc<OpenFile> {
        Arc::new(OpenFile::new(held, access, mount, &self.guard, self.guard_slot.clone()))
    }

    pub fn stat(&self) -> FileResult<EntryStat> {
        let held = match &self.descriptor {
            Descriptor::File(file) if file.is_in_mount => return Ok((&Metadata::from_file(&file.held.file)?).into()),
            Descriptor::File(file) => &file.held,
            Descriptor::Directory(held) => held,
            _ => return self.stat_at(".", false),
        };
        self.guard.verify_path_is_open(&held.path.real)?;
        Ok(EntryStat::from(&Metadata::from_file(&held.file)?))
    }

    pub fn stat_at(&self, path: &str, follows_symlink: bool) -> FileResult<EntryStat> {
        let routed = self.route_path(path)?;
        if routed.is_ancestor() || self.is_catch_all_root(path) {
            let id = FileId::of_virtual_path(if routed.is_ancestor() { &routed.path } else { CATCH_ALL_PREOPEN_PATH });
            return Ok(EntryStat { entry_type: EntryType::Directory, link_count: 1, size: 0, times: [None; 3], id });
        }
        let entry = self.guard.check::<InspectOperation>(routed.to_target(follows_symlink || path.ends_with('/')))?;
        verify_trailing_slash(path, entry.get_metadata()?)?;
        Ok(entry.get_metadata()?.into())
    }

    pub fn list_entries(&self) -> FileResult<DirectoryListing> {
        if let Descriptor::CatchAll = self.descriptor {
            // A guest that lists each of its preopens has lacked nothing, unless this is the only one.
            self.guard.find_missing_grant(Access::Read).map(|denial| self.guard.deny(denial));
            return Ok(DirectoryListing::from_directory_names(BTreeSet::new()));
        }
        let routed = self.route_path(".")?;
        if routed.is_ancestor() {
            return Ok(DirectoryListing::from_directory_names(list_virtual_children(&self.guard, &routed.path)));
        }
        let entry = self.check_self::<ReadOperation>()?;
        let (directory, _) = entry.open_for_reading(true)?;
        let overlay = entry.mount().and_then(|mount| mount.overlay.as_ref());
        Ok(match overlay.and_then(|overlay| overlay.lower.handle.open_dir(&*routed.path).ok()) {
            Some(lower) if FileId::of(&lower.dir_metadata()?) != directory.id => {
                DirectoryListing::open_merged(directory, &lower)?
            }
            None if entry.mount().is_none() && self.guard.inputs().mounts.is_some() => {
                let (slot, path) = (self.guard_slot.clone(), directory.path.real.clone());
                DirectoryListing::open(directory)?.with_check(move || slot.get_guard()?.verify_path_is_open(&path))
            }
            _ => DirectoryListing::open(directory)?,
        })
    }

    pub fn read_symlink_at(&self, path: &str) -> FileResult<String> {
        let routed = self.route_path(path)?;
        if routed.is_ancestor() {
            return Err(FileErrorCode::Invalid.into());
        }
        self.guard.check::<ReadOperation>(routed.to_target(false))?.read_symlink()
    }

    pub fn create_directory_at(&self, path: &str) -> FileResult<()> {
        let routed = self.route_path(path)?;
        // A recursive `mkdir` passes through directories that the server cannot change.
        if matches!(self.descriptor, Descriptor::Virtual(_)) && self.guard.is_existing_entry(routed.to_target(false)) {
            return Err(FileErrorCode::Exist.into());
        }
        self.guard.check_new_directory(routed.to_target(false))?.create_directory()
    }

    pub fn remove_at(&self, path: &str, expects_directory: bool) -> FileResult<()> {
        let entry = self.guard.check::<ModifyOperation>(self.route_path(path)?.to_target(false))?;
        verify_trailing_slash(path, entry.get_metadata()?)?;
        verify_last_path_component(path)?;
        entry.remove(expects_directory)
    }

    pub fn rename_at(&self, source: &str, destination_base: &Self, destination: &str) -> FileResult<()> {
        let routed = [self.route_path(source)?, destination_base.route_path(destination)?];
        let rename = self.guard.check_rename(routed[0].to_target(false), routed[1].to_target(false))?;
        for path in [source, destination] {
            verify_trailing_slash(path, rename.entries()[0].get_metadata()?)?;
            verify_last_path_component(path)?;
        }
        rename.rename()
    }

    /// Other programs would follow a link that a plugin made, to a path that the plugin cannot reach.
    pub fn deny_link(&self) -> FileResult<()> {
        Err(self.guard.deny(Denial::Link))
    }

    /// `times` are the access and modification times.
    pub fn set_times(&self, [accessed, modified]: [Option<SystemTime>; 2]) -> FileResult<()> {
        self.check_self::<ModifyOperation>()?.set_times(accessed, modified)
    }

    pub fn set_times_at(
        &self,
        path: &str,
        follows_symlink: bool,
        [accessed, modified]: [Option<SystemTime>; 2],
    ) -> FileResult<()> {
        self.guard
            .check::<ModifyOperation>(self.route_path(path)?.to_target(follows_symlink))?
            .set_times(accessed, modified)
    }

    pub fn sync(&self, includes_metadata: bool) -> FileResult<()> {
        let sync = |held: &OpenedFileWithPath| {
            Ok(if includes_metadata { held.file.sync_all() } else { held.file.sync_data() }?)
        };
        match &self.descriptor {
            // Windows can flush only a file that is open for writing.
            Descriptor::File(file) if file.is_writable || cfg!(unix) => sync(&file.held),
            Descriptor::Directory(held) if cfg!(unix) => sync(held),
            Descriptor::Preopen(_) | Descriptor::Virtual(_) if cfg!(unix) && !self.route_path(".")?.is_ancestor() => {
                sync(&self.check_self::<ReadOperation>()?.open_for_reading(true)?.0)
            }
            _ => Ok(()),
        }
    }

    pub fn get_type(&self) -> EntryType {
        if let Descriptor::File(_) = self.descriptor { EntryType::File } else { EntryType::Directory }
    }

    /// Returns the descriptor flags `read`, `write` and `mutate-directory`.
    pub fn get_flags(&self) -> [bool; 3] {
        let is_writable = |directory: &Arc<OpenDirectory>| directory.access == Access::Write;
        match &self.descriptor {
            Descriptor::CatchAll => [true, false, false],
            Descriptor::Preopen(index) => [true, false, is_writable(&self.guard.directories()[*index])],
            Descriptor::Virtual(_) => [true, false, true],
            Descriptor::Directory(held) => {
                [true, false, self.guard.find_containing_directory(&held.path.real).is_some_and(is_writable)]
            }
            Descriptor::File(file) => [file.is_readable, file.is_writable, false],
        }
    }

    /// Fails with `directory_error` for a directory.
    pub fn get_file(&self, directory_error: FileErrorCode) -> FileResult<Arc<OpenFile>> {
        if let Descriptor::File(file) = &self.descriptor { Ok(file.clone()) } else { Err(directory_error.into()) }
    }

    pub fn is_same_object(&self, other: &Self) -> bool {
        self.stat().is_ok_and(|stat| other.stat().is_ok_and(|other| stat.id == other.id))
    }

    fn route_path<'a>(&'a self, path: &'a str) -> FileResult<RoutedPath<'a>> {
        let (base, path) = match &self.descriptor {
            Descriptor::CatchAll => (RelativePathBase::CatchAll, path.into()),
            Descriptor::Preopen(index) => (RelativePathBase::OpenDirectory(*index), path.into()),
            Descriptor::Virtual(directory) => route_virtual_path(&self.guard, directory, path)?,
            Descriptor::Directory(held) => (RelativePathBase::Held(held), path.into()),
            Descriptor::File(_) => return Err(FileErrorCode::NotDirectory.into()),
        };
        Ok(RoutedPath { base, path })
    }

    /// Checks an operation on the descriptor's own file or directory.
    fn check_self<Operation: FileOperation>(&self) -> FileResult<AuthorizedFileEntry<'_, Operation>> {
        match &self.descriptor {
            Descriptor::File(file) if file.is_in_mount => {
                let (base, path) = route_virtual_path(&self.guard, &file.held.path.real, ".")?;
                self.guard.check(RoutedPath { base, path }.to_target(false))
            }
            Descriptor::File(file) => self.guard.check(AccessCheckTarget::Held(&file.held)),
            Descriptor::Directory(held) => self.guard.check(AccessCheckTarget::Held(held)),
            _ => self.guard.check(self.route_path(".")?.to_target(false)),
        }
    }

    fn is_catch_all_root(&self, path: &str) -> bool {
        matches!(self.descriptor, Descriptor::CatchAll)
            && !path.is_empty()
            && normalize_guest_path(path) == CATCH_ALL_PREOPEN_PATH
    }
}

fn verify_trailing_slash(path: &str, metadata: &Metadata) -> FileResult<()> {
    if path.ends_with('/') && !metadata.is_dir() { Err(FileErrorCode::NotDirectory.into()) } else { Ok(()) }
}

/// As in POSIX, `a/.` and `a/..` cannot be removed or renamed.
fn verify_last_path_component(path: &str) -> FileResult<()> {
    match path.trim_end_matches('/').rsplit('/').next() {
        Some("." | "..") => Err(FileErrorCode::Invalid.into()),
        _ => Ok(()),
    }
}
