//! What one call reports while it runs.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use regex::Regex;

use super::group::{CallGroup, PendingFileChange};
use super::journal::{JournalDirectory, JournalRecorder, PendingJournalOperation};
use super::log_entry::{AuditLogEntry, CallActivity, CallIdentity, generate_call_id};
use super::log_files::AuditLogWriter;
use super::snapshot::{DirectoryEntryLocation, FileFingerprint};
use crate::home::Home;
use crate::model::{Digest, User};
use crate::text::truncate;

const MAX_AUDITED_NAME_CHARACTERS: usize = 200;

/// The writer of one home's audit log and undo journal.
pub struct AuditLog {
    writer: Mutex<AuditLogWriter>,
    pub(super) journals: Arc<JournalDirectory>,
}

impl AuditLog {
    /// Does no I/O.
    pub fn new(home: &Home) -> Arc<Self> {
        Self::in_directory(&home.audit_directory())
    }

    pub(super) fn in_directory(directory: &Path) -> Arc<Self> {
        let writer = Mutex::new(AuditLogWriter::new(directory.to_owned()));
        Arc::new(Self { writer, journals: Arc::new(JournalDirectory::new(directory)) })
    }

    /// Does no I/O. The result spans all question rounds of the call.
    pub fn begin_call(
        self: &Arc<Self>,
        AuditedCallInfo { client, user, plugin, digest, tool }: AuditedCallInfo,
    ) -> CallAudit {
        let limit_length = |name: String| match name.len() > MAX_AUDITED_NAME_CHARACTERS {
            true => truncate(&name, MAX_AUDITED_NAME_CHARACTERS).into_owned(),
            false => name,
        };
        let call = CallIdentity {
            id: generate_call_id(),
            client: limit_length(client),
            user: (user != User::default()).then(|| limit_length(user.as_str().to_owned())),
            plugin,
            digest: Some(digest),
            tool: limit_length(tool),
            undoes: None,
        };
        CallAudit(Arc::new(SharedCallAudit {
            log: self.clone(),
            group: Mutex::new(CallGroup::new(call.clone())),
            call,
            activity: Mutex::default(),
        }))
    }

    pub(super) fn append_entry(&self, entry: &AuditLogEntry) -> io::Result<()> {
        self.writer.lock().append(entry)
    }
}

#[derive(Clone)]
pub struct AuditedCallInfo {
    pub client: String,
    pub user: User,
    pub plugin: String,
    pub digest: Digest,
    pub tool: String,
}

/// Collects the log entry and writes the journal of one call.
#[derive(Clone)]
pub struct CallAudit(Arc<SharedCallAudit>);

struct SharedCallAudit {
    log: Arc<AuditLog>,
    call: CallIdentity,
    activity: Mutex<CallActivity>,
    group: Mutex<CallGroup>,
}

impl CallAudit {
    pub(super) fn id(&self) -> &str {
        &self.0.call.id
    }

    pub fn client_name(&self) -> &str {
        &self.0.call.client
    }

    pub(super) fn is_running(&self) -> bool {
        self.0.group.lock().is_running(self.id())
    }

    /// Shares the journal of `other`, unless this call already has one, or that one has ended or is full.
    pub(super) fn join_group_of(&self, other: &Self) {
        let other_group = other.0.group.lock().clone();
        let mut group = self.0.group.lock();
        if self.id() != other.id() && group.is_unused() && other_group.try_add_call(&self.0.call) {
            *group = other_group;
        }
    }

    /// URLs in `denial` are reduced to their origin, since the other parts can hold secrets.
    pub fn record_denial(&self, denial: &str) {
        self.0.activity.lock().denials.insert(&reduce_urls_to_origins(denial));
    }

    pub fn record_contacted_host(&self, host: &str) {
        self.0.activity.lock().hosts.insert(host);
    }

    pub fn record_permission_use(&self, permission: &str) {
        self.0.activity.lock().permissions.insert(permission);
    }

    pub fn record_denied_file(&self, path: &Path) {
        self.0.activity.lock().files_denied.insert_path(path);
    }

    pub fn record_file_read(&self, path: &Path) {
        self.0.activity.lock().files_read.insert_path(path);
    }

    /// Removes the hosts and permissions recorded so far. If there are any, returns a function that records them in
    /// another call.
    pub fn take_activity(&self) -> Option<impl Fn(&Self) + use<>> {
        let activity = &mut *self.0.activity.lock();
        let [hosts, permissions] = [&mut activity.hosts, &mut activity.permissions].map(|it| std::mem::take(it).items);
        (!hosts.is_empty() || !permissions.is_empty()).then_some(move |target: &Self| {
            hosts.iter().for_each(|host| target.record_contacted_host(host));
            permissions.iter().for_each(|permission| target.record_permission_use(permission));
        })
    }

    /// Call it after a change of a file's timestamps, which would otherwise look like a write by another process.
    pub fn record_timestamp_change(&self) {
        self.0.group.lock().update_last_write_time();
    }

    /// Appends the log entry, unless the call used no permission and had no denial. Later changes are refused.
    pub fn finish(&self, outcome: &'static str) {
        let mut activity = std::mem::take(&mut *self.0.activity.lock());
        let changes = self.0.group.lock().remove_call(self.id());
        let has_journal = changes.is_some();
        if let Some(changes) = changes {
            (activity.files_changed, activity.files_too_large) = (changes.files_changed, changes.files_too_large);
        }
        if has_journal || !activity.is_empty() {
            let entry = AuditLogEntry::new(self.0.call.clone(), SystemTime::now(), outcome, activity);
            if let Err(error) = self.0.log.append_entry(&entry) {
                crate::log::warn(&format!("cannot write the audit log: {error}"));
            }
        }
    }

    /// Call it before an open that can create, truncate or write, and before each write through the descriptor. A
    /// repeat for one file costs a map lookup.
    pub fn begin_write(&self, entry: DirectoryEntryLocation<'_>) -> io::Result<PendingFileChange> {
        self.begin_operation(|recorder| match recorder.try_continue_write(entry.path) {
            true => Ok(None),
            false => recorder.begin_change(entry, None).map(Some),
        })
    }

    /// `replacement` is the complete temporary file, open for reading, with its final mode. Its offset changes.
    pub fn begin_replace(
        &self,
        entry: DirectoryEntryLocation<'_>,
        replacement: &File,
    ) -> io::Result<PendingFileChange> {
        self.begin_change(entry, FileFingerprint::of_file(replacement)?)
    }

    pub fn begin_remove(&self, entry: DirectoryEntryLocation<'_>) -> io::Result<PendingFileChange> {
        self.begin_change(entry, FileFingerprint::Absent)
    }

    pub fn begin_create_directory(&self, entry: DirectoryEntryLocation<'_>) -> io::Result<PendingFileChange> {
        self.begin_change(entry, FileFingerprint::Directory)
    }

    pub fn begin_rename(
        &self,
        source: DirectoryEntryLocation<'_>,
        destination: DirectoryEntryLocation<'_>,
    ) -> io::Result<PendingFileChange> {
        self.begin_operation(|recorder| recorder.begin_rename(source, destination).map(Some))
    }

    fn begin_change(&self, entry: DirectoryEntryLocation<'_>, after: FileFingerprint) -> io::Result<PendingFileChange> {
        self.begin_operation(|recorder| recorder.begin_change(entry, Some(after)).map(Some))
    }

    fn begin_operation(
        &self,
        record: impl FnOnce(&mut JournalRecorder) -> io::Result<Option<PendingJournalOperation>>,
    ) -> io::Result<PendingFileChange> {
        let group = self.0.group.lock();
        if !group.is_running(self.id()) {
            return Err(io::Error::other("the call has ended"));
        }
        group.begin_operation(&self.0.log.journals, record)
    }
}

fn reduce_urls_to_origins(text: &str) -> Cow<'_, str> {
    static URL_REGEX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?<scheme>https?://)(?:[^\s/?#]*@)?(?<host>[^\s/?#]*)\S*").expect("the pattern is valid")
    });
    if text.contains("://") { URL_REGEX.replace_all(text, "$scheme$host") } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_keeps_only_the_origin_of_a_url() {
        let denial = "denied https://user:password@example.com:8443/secret?token=1 and http://example.org?key";
        assert_eq!(reduce_urls_to_origins(denial), "denied https://example.com:8443 and http://example.org");
    }
}
