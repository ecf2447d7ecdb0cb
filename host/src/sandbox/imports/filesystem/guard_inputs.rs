//! What a guard decides from, and where it reports.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::directories::OpenDirectories;
use super::links::DirectoryLinkCache;
use super::server::ServerMounts;
use crate::audit::{CallAudit, InstanceAudit, PendingFileChange};
use crate::config::Policy;
use crate::home::Home;
use crate::permissions::{Access, PathPattern};
use crate::sandbox::GuestCallContext;
use crate::sandbox::recorder::GuestOutputRecorder;
use crate::sandbox::store_data::HostState;

#[derive(Clone)]
pub(super) struct FileGuardInputs {
    pub access: Option<Access>,
    pub directories: OpenDirectories,
    /// `None` unless the guest is a server.
    pub mounts: Option<Arc<ServerMounts>>,
    pub protected_patterns: Vec<PathPattern>,
    pub unprotected_patterns: Vec<PathPattern>,
    pub secret_files: Vec<PathBuf>,
    pub home: Home,
    pub link_cache: Arc<DirectoryLinkCache>,
    pub recorder: GuestOutputRecorder,
    pub audit: FileAuditTarget,
}

impl FileGuardInputs {
    pub fn new(host: &HostState, context: &GuestCallContext, directories: OpenDirectories) -> Self {
        let mut inputs = Self {
            access: None,
            directories,
            mounts: None,
            protected_patterns: Vec::new(),
            unprotected_patterns: Vec::new(),
            secret_files: context.directories.secret_files.clone(),
            home: host.services.home.clone(),
            link_cache: host.services.link_cache.clone(),
            recorder: host.recorder.clone(),
            audit: context.audit.clone().map_or(FileAuditTarget::None, FileAuditTarget::Call),
        };
        inputs.apply_policy(&context.policy);
        inputs
    }

    pub fn apply_policy(&mut self, policy: &Policy) {
        self.access = policy.permissions.file_access();
        self.protected_patterns = policy.protected_patterns.clone();
        self.unprotected_patterns = policy.permissions.unprotected_patterns().cloned().collect();
    }
}

#[derive(Clone)]
pub(super) enum FileAuditTarget {
    None,
    Call(CallAudit),
    Instance(Arc<InstanceAudit>),
}

impl FileAuditTarget {
    /// Passes each call to which an operation is attributed to `record`.
    pub fn record_activity(&self, record: impl Fn(&CallAudit)) {
        match self {
            Self::None => {}
            Self::Call(call) => record(call),
            Self::Instance(instance) => instance.record_activity(record),
        }
    }

    pub fn begin_change(
        &self,
        begin: impl Fn(&CallAudit) -> io::Result<PendingFileChange>,
    ) -> io::Result<Option<PendingFileChange>> {
        match self {
            Self::None => Ok(None),
            Self::Call(call) => begin(call).map(Some),
            Self::Instance(instance) => instance.begin_change(begin).map(Some),
        }
    }
}
