//! Directory entries and file metadata.

use std::time::{Duration, SystemTime};
use wasip2::filesystem::types::{Datetime, DescriptorStat, DescriptorType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Symlink,
    /// Such as a pipe, socket or device.
    Other,
}

impl Kind {
    pub(super) fn new(kind: DescriptorType) -> Self {
        match kind {
            DescriptorType::RegularFile => Self::File,
            DescriptorType::Directory => Self::Folder,
            DescriptorType::SymbolicLink => Self::Symlink,
            _ => Self::Other,
        }
    }
}

/// A directory entry.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metadata {
    pub kind: Kind,
    /// In bytes.
    pub size: u64,
    pub created: Option<SystemTime>,
    pub modified: Option<SystemTime>,
    pub accessed: Option<SystemTime>,
}

impl Metadata {
    pub(super) fn new(stat: DescriptorStat) -> Self {
        let to_system_time = |time: Datetime| SystemTime::UNIX_EPOCH + Duration::new(time.seconds, time.nanoseconds);
        Self {
            kind: Kind::new(stat.type_),
            size: stat.size,
            // Wasmtime reports the creation time in this field.
            created: stat.status_change_timestamp.map(to_system_time),
            modified: stat.data_modification_timestamp.map(to_system_time),
            accessed: stat.data_access_timestamp.map(to_system_time),
        }
    }
}
