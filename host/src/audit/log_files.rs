//! Stores the audit log as numbered segments of JSON lines, `log-N.jsonl`.
//!
//! An entry is one `write` to a file in append mode, and no segment is ever renamed, so processes share the log
//! without a lock.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::log_entry::AuditLogEntry;
use crate::home::{Home, create_private_directory, inherit_parent_owner};

const MAX_LOG_SEGMENT_BYTES: u64 = 4 << 20;
const MAX_LOG_SEGMENT_COUNT: u64 = 8;

/// Quotes inside JSON strings are escaped, so this occurs only at the start of an entry.
const LOG_ENTRY_JSON_PREFIX: &[u8] = br#"{"version":"#;

pub(super) struct AuditLogWriter {
    directory: PathBuf,
    segment: Option<File>,
}

impl AuditLogWriter {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, segment: None }
    }

    pub fn append(&mut self, entry: &AuditLogEntry) -> io::Result<()> {
        let mut line = Vec::with_capacity(512);
        serde_json::to_writer(&mut line, entry)?;
        line.push(b'\n');
        let mut segment = match self.segment.take().filter(is_log_segment_writable) {
            Some(segment) => segment,
            None => self.open_newest_segment()?,
        };
        segment.write_all(&line)?;
        self.segment = Some(segment);
        Ok(())
    }

    /// Starts a new segment if the newest is full, and deletes those beyond `MAX_LOG_SEGMENT_COUNT`.
    fn open_newest_segment(&self) -> io::Result<File> {
        create_private_directory(&self.directory)?;
        let numbers = list_log_segment_numbers(&self.directory)?;
        let open = |number| {
            let path = get_log_segment_path(&self.directory, number);
            private_append_options()
                .create(true)
                .open(&path)
                .and_then(|segment| inherit_parent_owner(&path).map(|()| segment))
        };
        let newest = numbers.last().copied().unwrap_or(1);
        let segment = open(newest)?;
        if is_log_segment_writable(&segment) {
            return Ok(segment);
        }
        for number in numbers.into_iter().filter(|number| newest - number + 1 >= MAX_LOG_SEGMENT_COUNT) {
            // Another process may have deleted it already.
            std::fs::remove_file(get_log_segment_path(&self.directory, number)).ok();
        }
        open(newest.saturating_add(1))
    }
}

/// Returns options that append to a file, and give a new one mode 0600.
pub(super) fn private_append_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true);
    options
}

/// Whether `segment` is neither full nor deleted.
fn is_log_segment_writable(segment: &File) -> bool {
    let Ok(metadata) = segment.metadata() else { return false };
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(&metadata) == 0 {
        return false;
    }
    metadata.len() < MAX_LOG_SEGMENT_BYTES
}

fn get_log_segment_path(directory: &Path, number: u64) -> PathBuf {
    directory.join(format!("log-{number:06}.jsonl"))
}

/// Returns the numbers in ascending order.
fn list_log_segment_numbers(directory: &Path) -> io::Result<Vec<u64>> {
    let entries = match std::fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let parse_number = |name: &str| name.strip_prefix("log-")?.strip_suffix(".jsonl")?.parse().ok();
    let mut numbers: Vec<u64> = entries.filter_map(|entry| parse_number(entry.ok()?.file_name().to_str()?)).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// Reads the log incrementally, across rotations.
pub struct AuditLogReader {
    directory: PathBuf,
    /// By segment number. A slow writer can still append to a segment after the next one exists.
    cursors: HashMap<u64, LogSegmentCursor>,
}

#[derive(Default)]
struct LogSegmentCursor {
    offset: u64,
    /// Distinguishes the segment from a later one with the same number, after the user has deleted the log.
    creation_time: Option<std::time::SystemTime>,
}

impl AuditLogReader {
    pub fn new(home: &Home) -> Self {
        Self::in_directory(home.audit_directory())
    }

    pub(super) fn in_directory(directory: PathBuf) -> Self {
        Self { directory, cursors: HashMap::new() }
    }

    /// Passes each entry that it has not passed before to `consume`, oldest first. Returns the number of lines that
    /// it skipped because they are corrupt or have another format version.
    pub fn read_new_entries(&mut self, mut consume: impl FnMut(AuditLogEntry) -> Result<()>) -> Result<usize> {
        let describe_failure = || format!("cannot read the audit log in {}", self.directory.display());
        let numbers = list_log_segment_numbers(&self.directory).with_context(describe_failure)?;
        self.cursors.retain(|number, _| numbers.contains(number));
        let mut skipped_count = 0;
        for number in numbers {
            let mut segment = match File::open(get_log_segment_path(&self.directory, number)) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                segment => segment.with_context(describe_failure)?,
            };
            let metadata = segment.metadata().with_context(describe_failure)?;
            let cursor = self.cursors.entry(number).or_default();
            if cursor.creation_time != metadata.created().ok() || cursor.offset > metadata.len() {
                *cursor = LogSegmentCursor { offset: 0, creation_time: metadata.created().ok() };
            }
            segment.seek(SeekFrom::Start(cursor.offset)).with_context(describe_failure)?;
            let (mut reader, mut line) = (BufReader::new(segment), Vec::new());
            while reader.read_until(b'\n', &mut line).with_context(describe_failure)? > 0 && line.ends_with(b"\n") {
                cursor.offset += line.len() as u64;
                match parse_audit_log_line(&line) {
                    Some(entry) => consume(entry)?,
                    None => skipped_count += 1,
                }
                line.clear();
            }
        }
        Ok(skipped_count)
    }
}

/// After a torn write, the next entry continues the same line, so this parses the line's last entry.
fn parse_audit_log_line(line: &[u8]) -> Option<AuditLogEntry> {
    let start = memchr::memmem::rfind(line, LOG_ENTRY_JSON_PREFIX)?;
    serde_json::from_slice(&line[start..]).ok().filter(AuditLogEntry::has_supported_version)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use proptest::prelude::*;

    use super::*;
    use crate::audit::log_entry::{CallActivity, CallIdentity};

    fn build_test_log_entry(id: usize, tool: &str) -> AuditLogEntry {
        let call = CallIdentity {
            id: id.to_string(),
            client: "test".into(),
            user: None,
            plugin: "files".into(),
            digest: None,
            tool: tool.into(),
            undoes: None,
        };
        AuditLogEntry::new(call, SystemTime::now(), "ok", CallActivity::default())
    }

    fn read_logged_call_ids(reader: &mut AuditLogReader) -> Vec<usize> {
        let mut ids = Vec::new();
        reader
            .read_new_entries(|entry| {
                ids.push(entry.call.id.parse()?);
                Ok(())
            })
            .unwrap();
        ids
    }

    #[test]
    fn rotation_bounds_the_size_and_a_reader_misses_no_entry() {
        let directory = tempfile::tempdir().unwrap();
        let mut writers = [(); 2].map(|()| AuditLogWriter::new(directory.path().into()));
        let mut reader = AuditLogReader::in_directory(directory.path().into());
        for id in 0..3 * MAX_LOG_SEGMENT_COUNT as usize {
            writers[id % 2].append(&build_test_log_entry(id, "read")).unwrap();
            assert_eq!(read_logged_call_ids(&mut reader), [id]);
            if id % 2 == 1 {
                writers[1].segment.as_ref().unwrap().set_len(MAX_LOG_SEGMENT_BYTES).unwrap();
            }
        }
        assert_eq!(list_log_segment_numbers(directory.path()).unwrap(), (5..=12).collect::<Vec<_>>());
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn the_entry_after_a_torn_line_is_parsed(tool in r#"(\{"version":|\\|\n|.){0,6}"#, torn_length in 0usize..200) {
            let mut line = serde_json::to_vec(&build_test_log_entry(1, &tool)).unwrap();
            line.truncate(torn_length);
            line.extend(serde_json::to_vec(&build_test_log_entry(2, &tool)).unwrap());
            let entry = parse_audit_log_line(&line).unwrap();
            prop_assert_eq!((entry.call.id.as_str(), entry.call.tool), ("2", tool));
        }
    }
}
