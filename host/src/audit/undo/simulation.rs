//! The filesystem as it would be after some steps of an undo, so that all steps are checked before the first runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use crate::audit::path_map::{list_path_keys_beneath, rebase_path};
use crate::audit::snapshot::{FileFingerprint, FileSnapshot, OwnedEntryLocation, stat_entry};

#[derive(Default)]
pub struct SimulatedTree {
    overlay: BTreeMap<PathBuf, SimulatedEntryOrigin>,
}

#[derive(Clone)]
pub enum SimulatedEntryOrigin {
    /// The entry, with its subtree, is now on disk at this path.
    Disk(PathBuf),
    /// A step creates or removes the entry.
    Restored(FileFingerprint),
}

#[derive(Clone, Copy, PartialEq)]
pub enum SimulatedEntryKind {
    /// Also a special file.
    File,
    Directory,
    Symlink,
}

impl SimulatedEntryKind {
    fn new(is_directory: bool, is_symlink: bool) -> Self {
        match (is_directory, is_symlink) {
            (_, true) => Self::Symlink,
            (true, false) => Self::Directory,
            (false, false) => Self::File,
        }
    }
}

impl SimulatedTree {
    pub fn resolve_origin(&self, path: &Path) -> SimulatedEntryOrigin {
        match path.ancestors().find_map(|ancestor| self.overlay.get_key_value(ancestor)) {
            None => SimulatedEntryOrigin::Disk(path.to_owned()),
            Some((ancestor, SimulatedEntryOrigin::Disk(origin))) => {
                SimulatedEntryOrigin::Disk(rebase_path(path, ancestor, origin))
            }
            Some((ancestor, restored)) if ancestor == path => restored.clone(),
            Some(_) => SimulatedEntryOrigin::Restored(FileFingerprint::Absent),
        }
    }

    pub fn read_fingerprint(&self, path: &Path) -> io::Result<FileFingerprint> {
        match self.resolve_origin(path) {
            SimulatedEntryOrigin::Disk(path) if path.parent().is_none() => Ok(FileFingerprint::Directory),
            SimulatedEntryOrigin::Disk(path) => Ok(FileSnapshot::capture_path(&path)?.fingerprint),
            SimulatedEntryOrigin::Restored(fingerprint) => Ok(fingerprint),
        }
    }

    pub fn contains(&self, path: &Path) -> bool {
        match self.resolve_origin(path) {
            SimulatedEntryOrigin::Disk(path) => path.symlink_metadata().is_ok(),
            SimulatedEntryOrigin::Restored(fingerprint) => fingerprint != FileFingerprint::Absent,
        }
    }

    /// Returns the entries of `directory` by name. It reads no file contents.
    pub fn list_children(&self, directory: &Path) -> io::Result<BTreeMap<OsString, SimulatedEntryKind>> {
        let mut children = BTreeMap::new();
        if let SimulatedEntryOrigin::Disk(origin) = self.resolve_origin(directory)
            && let Some(entry) = OwnedEntryLocation::open(&origin)?
        {
            for child in entry.location().parent.read_dir(entry.location().name)? {
                let child = child?;
                let file_type = child.file_type()?;
                children.insert(child.file_name(), SimulatedEntryKind::new(file_type.is_dir(), file_type.is_symlink()));
            }
        }
        for path in list_path_keys_beneath(&self.overlay, directory) {
            let Some(name) = path.file_name().filter(|_| path.parent() == Some(directory)) else { continue };
            match self.read_kind(&path)? {
                Some(kind) => children.insert(name.to_owned(), kind),
                None => children.remove(name),
            };
        }
        Ok(children)
    }

    /// Returns `None` if the entry does not exist.
    fn read_kind(&self, path: &Path) -> io::Result<Option<SimulatedEntryKind>> {
        Ok(match self.resolve_origin(path) {
            SimulatedEntryOrigin::Disk(origin) => {
                let Some(entry) = OwnedEntryLocation::open(&origin)? else { return Ok(None) };
                stat_entry(entry.location())?
                    .map(|metadata| SimulatedEntryKind::new(metadata.is_dir(), metadata.is_symlink()))
            }
            SimulatedEntryOrigin::Restored(FileFingerprint::Absent) => None,
            SimulatedEntryOrigin::Restored(FileFingerprint::Directory) => Some(SimulatedEntryKind::Directory),
            SimulatedEntryOrigin::Restored(FileFingerprint::Symlink { .. }) => Some(SimulatedEntryKind::Symlink),
            SimulatedEntryOrigin::Restored(_) => Some(SimulatedEntryKind::File),
        })
    }

    pub fn set_fingerprint(&mut self, path: &Path, fingerprint: FileFingerprint) {
        self.overlay.insert(path.to_owned(), SimulatedEntryOrigin::Restored(fingerprint));
    }

    pub fn rename(&mut self, source: &Path, destination: &Path) {
        let origin = self.resolve_origin(source);
        for path in list_path_keys_beneath(&self.overlay, destination) {
            self.overlay.remove(&path);
        }
        for path in list_path_keys_beneath(&self.overlay, source) {
            let entry = self.overlay.remove(&path).expect("the key was just listed");
            self.overlay.insert(rebase_path(&path, source, destination), entry);
        }
        self.overlay.insert(destination.to_owned(), origin);
        self.set_fingerprint(source, FileFingerprint::Absent);
    }
}
