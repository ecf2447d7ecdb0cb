//! Executes one call of a plugin under its permissions and limits. No other module names wasmtime.

mod admission;
mod bindings;
mod code;
mod denial;
mod engine;
mod epoch;
mod guests;
mod imports;
mod incremental_cache;
mod instance;
mod outcome;
mod placeholder_location;
mod pool;
mod program;
mod questions;
mod recorder;
mod snapshot;
#[cfg(unix)]
mod stacks;
mod store_data;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::oneshot;
use tokio::time::timeout;

use self::admission::{CallAdmissionControl, CallSlotPermits};
use self::code::LoadedProgramCache;
pub use self::code::{CompiledCode, NativeCodeSource};
pub use self::denial::{DenialList, reject_oversized_result};
use self::engine::WasmRuntimes;
pub use self::guests::server::{ServerCall, ServerCallStep, ServerInstance, ServerObserver, ServerRequest};
use self::guests::server::{describe_server, is_server_component, wrap_core_command};
pub use self::imports::DirectorySources;
use self::imports::OpenDirectories;
pub use self::incremental_cache::IncrementalCompileCache;
pub use self::outcome::{CallOutcome, CallSideEffects};
pub use self::pool::InstancePool;
use self::pool::KeptInstanceSlotGuard;
pub use self::program::LinkedComponent;
pub use self::snapshot::SnapshotOptions;
use self::store_data::{ActiveCall, SharedHostServices};
use crate::audit::CallAudit;
use crate::config::{Policy, ServerLimits};
use crate::home::Home;
use crate::model::{
    AnswersByKey, CallFailure, CallFailureKind, CallReporter, ClientCapabilities, ClientId, PluginAction, User,
};
use crate::state::KeyValueStore;

/// What a guest's imports can access during one execution.
#[derive(Clone)]
pub struct GuestCallContext {
    pub policy: Arc<Policy>,
    pub user: User,
    pub directories: DirectorySources,
    pub capabilities: ClientCapabilities,
    pub answers: AnswersByKey,
    /// The number of questions that earlier rounds of this call have asked.
    pub question_count: usize,
    pub reporter: Option<Arc<dyn CallReporter>>,
    /// `None` if the plugin has no permissions.
    pub audit: Option<CallAudit>,
    pub denials: DenialList,
}

impl GuestCallContext {
    /// Returns the context of an execution that no client has requested, and that is not audited.
    fn without_client(policy: Arc<Policy>) -> Self {
        let (user, directories, capabilities, answers, denials) = Default::default();
        Self {
            policy,
            user,
            directories,
            capabilities,
            answers,
            question_count: 0,
            reporter: None,
            audit: None,
            denials,
        }
    }
}

#[derive(Clone, Copy)]
pub struct CallAdmissionOptions {
    /// The client whose kept instance the call uses. Without one, it gets a fresh instance.
    pub client_id: Option<ClientId>,
    /// Whether the call waits even if the plugin's queue is full.
    pub ignores_queue_limit: bool,
}

/// Allows one call to run.
pub struct CallPermit {
    kept_slot: Option<KeptInstanceSlotGuard>,
    _concurrency: CallSlotPermits,
}

pub struct Sandbox {
    pub pool: InstancePool,
    runtimes: WasmRuntimes,
    server_runtimes: WasmRuntimes,
    services: Arc<SharedHostServices>,
    admission: CallAdmissionControl,
    loaded_programs: LoadedProgramCache,
}

impl Sandbox {
    pub fn new(home: Home, limits: &ServerLimits, store: Arc<dyn KeyValueStore>) -> Arc<Self> {
        let services = Arc::new(SharedHostServices::new(home, store));
        Arc::new(Self {
            pool: InstancePool::new(services.clone()),
            runtimes: WasmRuntimes::new(limits.stack.bytes()),
            server_runtimes: WasmRuntimes::for_servers(limits.stack.bytes()),
            services,
            admission: CallAdmissionControl::default(),
            loaded_programs: LoadedProgramCache::default(),
        })
    }

    /// Compiles a component, and also returns its serialized native code. No limit bounds the time or memory that
    /// this takes, so call it in a child process.
    pub fn compile(
        &self,
        wasm: &[u8],
        cache: Option<Arc<IncrementalCompileCache>>,
    ) -> Result<(LinkedComponent, Vec<u8>)> {
        let wasm = wrap_core_command(wasm)?;
        let runtimes = if is_server_component(&wasm) { &self.server_runtimes } else { &self.runtimes };
        LinkedComponent::compile(&runtimes.with_incremental_cache(cache), &wasm)
    }

    /// Maps a file of native code into memory.
    ///
    /// # Safety
    ///
    /// The file must contain the output of [`Self::compile`], and must not change while the program exists.
    pub unsafe fn load(&self, native_code: &Path) -> Result<LinkedComponent> {
        // SAFETY: the requirements are the same as this function's.
        unsafe { LinkedComponent::load(&self.runtimes, native_code) }
    }

    /// Like [`Self::load`], for a program that [is a server](LinkedComponent::is_server).
    ///
    /// # Safety
    ///
    /// The requirements are those of [`Self::load`].
    pub unsafe fn load_server(&self, native_code: &Path) -> Result<LinkedComponent> {
        // SAFETY: the requirements are the same as this function's.
        unsafe { LinkedComponent::load(&self.server_runtimes, native_code) }
    }

    /// Waits until the concurrency limits allow a call of this plugin, and its kept instance is free.
    pub async fn admit(
        &self,
        policy: &Policy,
        limits: &ServerLimits,
        options: CallAdmissionOptions,
    ) -> Result<CallPermit, CallFailure> {
        let queue_entry = self.admission.enter_queue(policy, limits, options.ignores_queue_limit)?;
        let kept_slot = self.pool.lock_kept_slot(policy, options.client_id).await;
        Ok(CallPermit { kept_slot, _concurrency: queue_entry.acquire_permit(policy, limits).await })
    }

    /// Runs `action` in an instance of `program`. Dropping the future stops the guest.
    ///
    /// A server is only described here. Its calls go through [`InstancePool::get_or_start_server`].
    pub async fn execute(
        self: &Arc<Self>,
        permit: CallPermit,
        program: &Arc<LinkedComponent>,
        context: GuestCallContext,
        action: &Arc<PluginAction>,
    ) -> CallOutcome {
        if program.is_server() {
            return Box::pin(describe_server(program, &self.services, context)).await;
        }
        let Some(access) = context.policy.permissions.file_access() else {
            // Yielding moves the call off the thread that reads requests, so a burst of calls uses every core.
            if program.has_interpreter() && self.pool.is_backlogged(program) {
                tokio::task::yield_now().await;
            }
            return self.execute_on_this_thread(permit, program, context, OpenDirectories::default(), action).await;
        };
        // File operations block their thread, which is ten times faster than dispatching each one to another
        // thread. So the whole call moves off the threads that serve clients.
        let (sandbox, program, action) = (self.clone(), program.clone(), action.clone());
        let policy = context.policy.clone();
        let (_cancel_on_drop, cancelled) = oneshot::channel::<()>();
        let worker = tokio::task::spawn_blocking(move || {
            // Opening them here means that an unresponsive file system blocks no other call.
            let directories = context.directories.open(access, &sandbox.services.home, &sandbox.services.link_cache);
            tokio::runtime::Handle::current().block_on(async {
                tokio::select! {
                    biased;
                    _ = cancelled => CallFailureKind::Failed.with_message("the call was cancelled").into(),
                    outcome = sandbox.execute_on_this_thread(permit, &program, context, directories, &action) => outcome,
                }
            })
        });
        // The worker enforces `timeout`; this outer timeout covers blocked file I/O.
        match timeout(policy.settings.timeout.0 + Duration::from_secs(1), worker).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(panic)) => CallFailureKind::Crashed.with_message(panic).into(),
            Err(_) => outcome::build_timeout_failure(&policy).into(),
        }
    }

    async fn execute_on_this_thread(
        &self,
        mut permit: CallPermit,
        program: &Arc<LinkedComponent>,
        context: GuestCallContext,
        directories: OpenDirectories,
        action: &PluginAction,
    ) -> CallOutcome {
        let policy = context.policy.clone();
        let mut instance = self.pool.check_out(permit.kept_slot.as_mut(), program, &policy, &directories);
        instance.data_mut().begin_call(ActiveCall::new(context, directories));

        let result = timeout(policy.settings.timeout.0, instance.execute(action)).await.ok();
        let is_reusable = matches!(result, Some(Ok(_)));
        let (outcome, directories) = outcome::build_call_outcome(instance.data_mut(), result);
        self.pool.check_in(permit.kept_slot.as_mut(), instance, policy, &directories, is_reusable);
        outcome
    }
}
