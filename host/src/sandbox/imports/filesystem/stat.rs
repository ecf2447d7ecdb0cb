//! An entry's metadata, and its conversion to the types of both WASI versions.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;

use super::error::{FileError, FileErrorCode, FileResult};
use super::listing::EntryType;
use super::resolve::FileId;

pub struct EntryStat {
    pub entry_type: EntryType,
    pub link_count: u64,
    pub size: u64,
    /// The access, modification and status change times, as durations since the Unix epoch.
    pub times: [Option<Duration>; 3],
    pub id: FileId,
}

/// Converts a WASI timestamp. `seconds` counts from the Unix epoch.
pub fn to_system_time(seconds: i128, nanoseconds: u32) -> FileResult<SystemTime> {
    let distance = u64::try_from(seconds.unsigned_abs()).ok().map(Duration::from_secs);
    let shift = if seconds < 0 { SystemTime::checked_sub } else { SystemTime::checked_add };
    let time = distance.and_then(|distance| shift(&SystemTime::UNIX_EPOCH, distance));
    let time = time.and_then(|time| time.checked_add(Duration::from_nanos(nanoseconds.into())));
    time.ok_or(FileError::Code(FileErrorCode::Overflow))
}

impl From<&Metadata> for EntryStat {
    fn from(metadata: &Metadata) -> Self {
        let since_epoch = |time: std::io::Result<cap_std::time::SystemTime>| {
            time.ok()?.into_std().duration_since(SystemTime::UNIX_EPOCH).ok()
        };
        let changed = cfg_select! {
            unix => {{
                use cap_std::fs::MetadataExt as UnixMetadata;
                let seconds = UnixMetadata::ctime(metadata).try_into().ok();
                seconds.map(|seconds| Duration::new(seconds, UnixMetadata::ctime_nsec(metadata) as u32))
            }}
            _ => since_epoch(metadata.created()),
        };
        Self {
            entry_type: metadata.file_type().into(),
            link_count: metadata.nlink(),
            size: metadata.len(),
            times: [since_epoch(metadata.accessed()), since_epoch(metadata.modified()), changed],
            id: FileId::of(metadata),
        }
    }
}

impl EntryStat {
    /// Returns the two halves of `metadata-hash`. C libraries use the first as the inode number.
    pub fn hash_identity(&self) -> [u64; 2] {
        [0u8, 1].map(|half| {
            let mut hasher = DefaultHasher::new();
            (half, self.id).hash(&mut hasher);
            hasher.finish()
        })
    }
}

/// Defines the conversions that are the same for both WASI versions, from the generated types in scope.
macro_rules! define_wasi_conversions {
    () => {
        fn to_open_request(open_flags: OpenFlags, flags: DescriptorFlags) -> FileOpenRequest {
            FileOpenRequest {
                reads: flags.contains(DescriptorFlags::READ),
                writes: flags.contains(DescriptorFlags::WRITE),
                creates: open_flags.contains(OpenFlags::CREATE),
                is_exclusive: open_flags.contains(OpenFlags::EXCLUSIVE),
                truncates: open_flags.contains(OpenFlags::TRUNCATE),
                expects_directory: open_flags.contains(OpenFlags::DIRECTORY),
                is_synchronized: flags.intersects(
                    DescriptorFlags::FILE_INTEGRITY_SYNC
                        | DescriptorFlags::DATA_INTEGRITY_SYNC
                        | DescriptorFlags::REQUESTED_WRITE_SYNC,
                ),
            }
        }

        fn follows_symlink(flags: PathFlags) -> bool {
            flags.contains(PathFlags::SYMLINK_FOLLOW)
        }

        fn to_descriptor_flags(are_set: [bool; 3]) -> DescriptorFlags {
            let flags = [DescriptorFlags::READ, DescriptorFlags::WRITE, DescriptorFlags::MUTATE_DIRECTORY];
            let set_flags = flags.into_iter().zip(are_set).filter_map(|(flag, is_set)| is_set.then_some(flag));
            set_flags.fold(DescriptorFlags::empty(), std::ops::BitOr::bitor)
        }

        fn to_descriptor_stat(stat: EntryStat) -> DescriptorStat {
            let [accessed, modified, changed] = stat.times.map(|time| time.map(to_timestamp));
            DescriptorStat {
                type_: to_descriptor_type(stat.entry_type),
                link_count: stat.link_count,
                size: stat.size,
                data_access_timestamp: accessed,
                data_modification_timestamp: modified,
                status_change_timestamp: changed,
            }
        }

        fn to_metadata_hash(stat: EntryStat) -> MetadataHashValue {
            let [lower, upper] = stat.hash_identity();
            MetadataHashValue { lower, upper }
        }

        fn to_system_times(accessed: NewTimestamp, modified: NewTimestamp) -> FileResult<[Option<SystemTime>; 2]> {
            let convert = |timestamp| match timestamp {
                NewTimestamp::NoChange => Ok(None),
                NewTimestamp::Now => Ok(Some(SystemTime::now())),
                NewTimestamp::Timestamp(time) => to_system_time(time.seconds.into(), time.nanoseconds).map(Some),
            };
            Ok([convert(accessed)?, convert(modified)?])
        }
    };
}

pub(super) use define_wasi_conversions;
