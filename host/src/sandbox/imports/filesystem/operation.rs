//! What a guard is asked to check: the kind of an operation, and its target.

use std::fs::File;

use super::resolve::{EntryPath, FileId};
use crate::permissions::ProtectionLevel;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileOperationKind {
    /// Reads metadata.
    Inspect,
    /// Reads a file's contents, a directory's entries or a symlink's target.
    Read,
    Modify,
}

impl FileOperationKind {
    /// Returns the lowest level of protection that denies the operation.
    pub fn blocking_protection_level(self) -> ProtectionLevel {
        if self == Self::Modify { ProtectionLevel::ReadOnly } else { ProtectionLevel::Hidden }
    }
}

/// A [`FileOperationKind`] as a type, so that an entry that was checked for one kind cannot be used for another.
pub(super) trait FileOperation {
    const KIND: FileOperationKind;
}

pub(super) enum InspectOperation {}
pub(super) enum ReadOperation {}
pub(super) enum ModifyOperation {}

impl FileOperation for InspectOperation {
    const KIND: FileOperationKind = FileOperationKind::Inspect;
}

impl FileOperation for ReadOperation {
    const KIND: FileOperationKind = FileOperationKind::Read;
}

impl FileOperation for ModifyOperation {
    const KIND: FileOperationKind = FileOperationKind::Modify;
}

/// What a relative path starts from.
#[derive(Clone, Copy)]
pub(super) enum RelativePathBase<'a> {
    /// The preopen `/`, which contains nothing.
    CatchAll,
    /// An index into `OpenDirectories::open`.
    OpenDirectory(usize),
    /// A directory that the guest has opened. The path is resolved from where it is now.
    Held(&'a OpenedFileWithPath),
    /// An index into `ServerMounts::mounts`. The path is normalized.
    Mount(usize),
    /// The path is absolute, and is an ancestor of a server's open directories or mounts.
    Ancestor,
    /// The path is absolute, and does not exist for a server.
    Unopened,
}

#[derive(Clone, Copy)]
pub(super) enum AccessCheckTarget<'a> {
    Path {
        base: RelativePathBase<'a>,
        path: &'a str,
        follows_symlink: bool,
    },
    /// A file or directory that the guest has opened, wherever it is now.
    Held(&'a OpenedFileWithPath),
}

/// An open file or directory, with the path at which it was opened.
pub(super) struct OpenedFileWithPath {
    pub file: File,
    pub id: FileId,
    pub path: EntryPath,
}
