//! The host's state for one instance.

use std::sync::Arc;

use wasmtime::component::ResourceTable;
use wasmtime::{ResourceLimiter, Result, format_err};
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::denial::{Denial, Limit, log_and_record_denials};
use super::imports::{
    DirectoryLinkCache, FileAccessGuard, FileGuardSlot, HttpClients, HttpRequestLimiter, OpenDirectories,
    ServerFileSystem, SocketGuard,
};
use super::recorder::GuestOutputRecorder;
use super::{CallSideEffects, GuestCallContext};
use crate::config::{MIB, Policy};
use crate::home::Home;
use crate::model::QuestionKind;
use crate::state::KeyValueStore;

/// What all instances share.
pub struct SharedHostServices {
    pub home: Home,
    pub store: Arc<dyn KeyValueStore>,
    pub http_clients: HttpClients,
    pub link_cache: Arc<DirectoryLinkCache>,
}

impl SharedHostServices {
    pub fn new(home: Home, store: Arc<dyn KeyValueStore>) -> Self {
        Self { home, store, http_clients: Default::default(), link_cache: Default::default() }
    }
}

pub struct StoreData {
    wasi: WasiCtx,
    http: WasiHttpCtx,
    pub table: ResourceTable,
    pub memory: GuestMemoryBudget,
    pub host: HostState,
}

/// The part of [`StoreData`] that toolpen's own imports use.
pub struct HostState {
    pub services: Arc<SharedHostServices>,
    pub recorder: GuestOutputRecorder,
    /// In a server, this is one call that lasts as long as the instance. Its audit and denials are passed on to the
    /// client's calls that are running.
    pub active: Option<ActiveCall>,
    /// The environment variables that the guest has unless the settings name them.
    pub default_variables: Vec<(&'static str, String)>,
    /// Limits the concurrent HTTP requests, which in a kept instance can outlast a call. The first request creates it.
    pub request_limiter: Option<Arc<HttpRequestLimiter>>,
    pub socket_guard: SocketGuard,
    /// Created by the instance's first file operation.
    pub file_guard_slot: Option<FileGuardSlot>,
    /// Set for a server, whose file operations need no active call.
    pub server_files: Option<ServerFileSystem>,
}

pub struct ActiveCall {
    pub context: GuestCallContext,
    pub directories: OpenDirectories,
    /// Created by the call's first file operation.
    pub file_guard: Option<Arc<FileAccessGuard>>,
    pub effects: CallSideEffects,
    pub remaining_report_bytes: usize,
    /// The kind of the last question that the client does not support.
    pub unsupported_question: Option<QuestionKind>,
    pub has_opened_store: bool,
}

impl ActiveCall {
    pub fn new(context: GuestCallContext, directories: OpenDirectories) -> Self {
        Self {
            remaining_report_bytes: context.policy.settings.log_size.bytes(),
            context,
            directories,
            file_guard: None,
            effects: CallSideEffects::default(),
            unsupported_question: None,
            has_opened_store: false,
        }
    }
}

impl StoreData {
    pub fn new(services: &Arc<SharedHostServices>, policy: &Policy) -> Self {
        Self::with_wasi(services, policy, |_| {})
    }

    /// `configure` may replace the standard streams, and set the arguments.
    pub fn with_wasi(
        services: &Arc<SharedHostServices>,
        policy: &Policy,
        configure: impl FnOnce(&mut WasiCtxBuilder),
    ) -> Self {
        let recorder = GuestOutputRecorder::default();
        let mut wasi = WasiCtx::builder();
        wasi.stdout(recorder.clone()).stderr(recorder.clone()).max_random_size(4 * MIB);
        let socket_guard = SocketGuard::attach(&mut wasi, recorder.clone());
        configure(&mut wasi);
        // With no room for a handle, a spare instance cannot access anything.
        let mut table = ResourceTable::new();
        table.set_max_capacity(0);
        Self {
            wasi: wasi.build(),
            http: WasiHttpCtx::new(),
            table,
            memory: GuestMemoryBudget {
                remaining_bytes: policy.settings.memory.bytes(),
                traps_when_exhausted: false,
                recorder: recorder.clone(),
            },
            host: HostState {
                services: services.clone(),
                recorder,
                active: None,
                default_variables: Vec::new(),
                file_guard_slot: None,
                server_files: None,
                request_limiter: None,
                socket_guard,
            },
        }
    }

    pub fn begin_call(&mut self, active: ActiveCall) {
        let settings = &active.context.policy.settings;
        self.table.set_max_capacity(settings.handles.0);
        self.host.recorder.begin_recording(settings.log_size.bytes(), active.context.denials.clone());
        self.host.socket_guard.begin_call(&active.context);
        self.host.active = Some(active);
        self.host.renew_file_guard();
    }

    /// Closes the guest's files and ends its requests.
    pub fn close_handles(&mut self) {
        self.table = ResourceTable::new();
    }
}

impl HostState {
    /// Traps in a spare instance, which is how a guest that needs a call to instantiate is detected.
    pub fn active_call(&mut self) -> Result<&mut ActiveCall> {
        self.active.as_mut().ok_or_else(|| format_err!("the guest called an import outside a call"))
    }

    /// Records `denial`, and returns its explanation.
    pub fn deny(&mut self, denial: Denial) -> Result<String> {
        let services = self.services.clone();
        let active = self.active_call()?;
        let explanation = denial.explain(&active.context.policy, &services.home, &active.directories);
        self.recorder.record_denial(denial);
        Ok(explanation)
    }
}

/// A cancelled call has no outcome, so its denials are logged here.
impl Drop for HostState {
    fn drop(&mut self) {
        if let Some(active) = &self.active {
            log_and_record_denials(&active.context, &self.recorder.take_recording().1);
        }
    }
}

impl WasiView for StoreData {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for StoreData {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.host }
    }
}

/// One limit on all of a guest's memories and tables, and on the buffers that the host holds for it.
pub struct GuestMemoryBudget {
    remaining_bytes: usize,
    /// Memory never shrinks, so a server that survived a failed growth would stay at its limit.
    pub traps_when_exhausted: bool,
    recorder: GuestOutputRecorder,
}

#[derive(Debug, thiserror::Error)]
#[error("the memory limit was reached")]
pub struct MemoryLimitTrap;

impl GuestMemoryBudget {
    /// Returns false, and records a denial, if `bytes` exceeds the remaining budget.
    pub fn try_reserve(&mut self, bytes: usize) -> bool {
        let remaining = self.remaining_bytes.checked_sub(bytes);
        match remaining {
            Some(remaining) => self.remaining_bytes = remaining,
            None => self.recorder.record_denial(Denial::Limit(Limit::Memory)),
        }
        remaining.is_some()
    }

    pub fn release(&mut self, bytes: usize) {
        self.remaining_bytes += bytes;
    }

    fn try_grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit_size: usize) -> Result<bool> {
        let bytes = (desired - current).saturating_mul(unit_size);
        let (is_within_maximum, is_exhausted) = (maximum.is_none_or(|it| desired <= it), bytes > self.remaining_bytes);
        let is_allowed = (is_within_maximum || is_exhausted) && self.try_reserve(bytes);
        if is_exhausted && self.traps_when_exhausted { Err(MemoryLimitTrap.into()) } else { Ok(is_allowed) }
    }
}

// A growth that fails after it was allowed is not released: wasmtime also reports failures that it never asked
// about, and releasing one of those would raise the limit.
impl ResourceLimiter for GuestMemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.try_grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.try_grow(current, desired, maximum, size_of::<usize>())
    }
}
