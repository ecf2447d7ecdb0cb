//! The file system of a server: one preopen `/`, under which the open directories and its mounts appear.

mod mounts;
mod overlay;
mod probes;
mod quota;
mod routing;
mod temporary;
#[cfg(all(test, unix))]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;

pub(super) use self::mounts::{Mount, ServerMounts};
pub(super) use self::probes::is_server_probe_path;
pub(super) use self::quota::StorageQuota;
pub(super) use self::routing::{list_virtual_children, route_virtual_path};
use self::temporary::InstanceTemporaryDirectory;
use super::directories::{DirectorySources, OpenDirectories};
use super::guard::FileAccessGuard;
use super::guard_inputs::{FileAuditTarget, FileGuardInputs};
use super::open_file::FileGuardSlot;
use crate::audit::{AuditLog, AuditedCallInfo, CallAudit, InstanceAudit};
use crate::config::Policy;
use crate::package::PackageMounts;
use crate::permissions::Access;
use crate::sandbox::GuestCallContext;
use crate::sandbox::store_data::HostState;

/// A guard caches the links that lead to protected files, so one that outlives its call is replaced at this age.
const MAX_BACKGROUND_GUARD_AGE: Duration = Duration::from_secs(2);

/// Every method can block on the disk. Dropping the last clone deletes the instance's temporary directory.
#[derive(Clone)]
pub struct ServerFileSystem(Arc<SharedServerFileSystem>);

struct SharedServerFileSystem {
    state: Mutex<ServerFileState>,
    guard_slot: FileGuardSlot,
    /// `None` for a throwaway instance.
    audit: Option<Arc<InstanceAudit>>,
    _temporary_directory: InstanceTemporaryDirectory,
}

struct ServerFileState {
    guard: Arc<FileAccessGuard>,
    guard_created_at: Instant,
    running_call_count: usize,
}

/// Attributes the instance's file operations to one call, until it is dropped.
pub struct ServerFileCall {
    files: ServerFileSystem,
    audit: Option<CallAudit>,
}

impl ServerFileSystem {
    /// With `is_throwaway`, the directories of `context` are read-only, and nothing is logged or kept.
    pub fn create(
        host: &HostState,
        context: &GuestCallContext,
        package: Option<&PackageMounts>,
        is_throwaway: bool,
    ) -> Result<Self> {
        let (home, policy) = (&host.services.home, &context.policy);
        let format_error = || format!("cannot create the server's directories in {}", home.state_directory().display());
        let temporary_directory = InstanceTemporaryDirectory::create(home).with_context(format_error)?;
        let persistent_path = match is_throwaway {
            true => temporary_directory.path().to_owned(),
            false => home.server_state_directory(&policy.name, &context.user),
        };
        let storage_limit = policy.settings.storage.0;
        let mounts = ServerMounts::open(&persistent_path, temporary_directory.path(), package, storage_limit);
        let audit = (!is_throwaway).then(|| {
            let info = AuditedCallInfo {
                client: context.audit.as_ref().map(|call| call.client_name().into()).unwrap_or_default(),
                user: context.user.clone(),
                plugin: policy.name.clone(),
                digest: policy.digest,
                tool: String::new(),
            };
            InstanceAudit::new(AuditLog::new(home), info)
        });
        let mut inputs = FileGuardInputs::new(host, context, OpenDirectories::default());
        inputs.mounts = Some(Arc::new(mounts.with_context(format_error)?));
        inputs.audit = audit.clone().map_or(FileAuditTarget::None, FileAuditTarget::Instance);
        if is_throwaway {
            inputs.access = Some(Access::Read);
        }
        open_directories(&mut inputs, &context.directories);

        let (guard, guard_slot) = (Arc::new(FileAccessGuard::new(inputs)), FileGuardSlot::default());
        guard_slot.set_guard(&guard);
        let state = Mutex::new(ServerFileState { guard, guard_created_at: Instant::now(), running_call_count: 0 });
        Ok(Self(Arc::new(SharedServerFileSystem {
            state,
            guard_slot,
            audit,
            _temporary_directory: temporary_directory,
        })))
    }

    /// Applies the policy and the directories of `context` to the whole instance.
    pub fn begin_call(&self, context: &GuestCallContext) -> ServerFileCall {
        let mut state = self.0.state.lock();
        state.running_call_count += 1;
        if let Some((instance, call)) = self.0.audit.as_ref().zip(context.audit.as_ref()) {
            instance.add_call(call);
        }
        self.replace_guard(&mut state, |inputs| {
            if self.0.audit.is_some() {
                inputs.apply_policy(&context.policy);
                reopen_outdated_mounts(inputs, &context.policy);
            }
            open_directories(inputs, &context.directories);
        });
        ServerFileCall { files: self.clone(), audit: context.audit.clone() }
    }

    /// Passes the audit of each running call to `record`, or else that of the background entry.
    pub fn record_activity(&self, record: impl Fn(&CallAudit)) {
        self.0.audit.iter().for_each(|audit| audit.record_activity(&record));
    }

    pub fn set_directories(&self, sources: &DirectorySources) {
        self.replace_guard(&mut self.0.state.lock(), |inputs| open_directories(inputs, sources));
    }

    pub fn get_open_directories(&self) -> OpenDirectories {
        self.0.state.lock().guard.inputs().directories.clone()
    }

    pub(super) fn get_guard(&self) -> Arc<FileAccessGuard> {
        let mut state = self.0.state.lock();
        if state.running_call_count == 0 && state.guard_created_at.elapsed() > MAX_BACKGROUND_GUARD_AGE {
            self.replace_guard(&mut state, |_| {});
        }
        state.guard.clone()
    }

    pub(super) fn guard_slot(&self) -> &FileGuardSlot {
        &self.0.guard_slot
    }

    /// Under a new guard, each open file is checked and logged again at its next use.
    fn replace_guard(&self, state: &mut ServerFileState, update: impl FnOnce(&mut FileGuardInputs)) {
        let mut inputs = state.guard.inputs().clone();
        update(&mut inputs);
        let guard = Arc::new(FileAccessGuard::new(inputs));
        self.0.guard_slot.set_guard(&guard);
        (state.guard, state.guard_created_at) = (guard, Instant::now());
    }
}

impl Drop for ServerFileCall {
    fn drop(&mut self) {
        let mut state = self.files.0.state.lock();
        state.running_call_count -= 1;
        if let Some((instance, call)) = self.files.0.audit.as_ref().zip(self.audit.as_ref()) {
            instance.remove_call(call);
        }
        if state.running_call_count == 0 {
            self.files.replace_guard(&mut state, |_| {});
        }
    }
}

fn open_directories(inputs: &mut FileGuardInputs, sources: &DirectorySources) {
    inputs.directories =
        inputs.access.map(|access| sources.open(access, &inputs.home, &inputs.link_cache)).unwrap_or_default();
    inputs.secret_files.clone_from(&sources.secret_files);
}

/// `toolpen restore` replaces a plugin's state directory under a running instance.
fn reopen_outdated_mounts(inputs: &mut FileGuardInputs, policy: &Policy) {
    let Some(mounts) = &inputs.mounts else { return };
    match mounts.reopen_if_outdated(policy.settings.storage.0) {
        Ok(None) => {}
        Ok(Some(reopened)) => inputs.mounts = Some(Arc::new(reopened)),
        Err(error) => crate::log::warn(&format!("cannot reopen the directories of plugin {}: {error}", policy.name)),
    }
}
