//! One instance of a program, in its own store.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::FutureExt;
use wasmtime::{Result, Store, UpdateDeadline, component};

use super::LinkedComponent;
use super::engine::WasmEngineKind;
use super::guests::{GuestResult, InstanceHandle};
use super::store_data::{SharedHostServices, StoreData};
use crate::config::{MIB, Policy};
use crate::model::PluginAction;

/// The first tick may come at any moment, so two give a call at least one whole tick before it yields.
const EPOCH_TICKS_BEFORE_YIELDING: u64 = 2;

/// Wasmtime keeps streams, futures and tasks in a table of its own, where a stream takes three entries.
const ASYNC_TABLE_ENTRIES_PER_HANDLE: usize = 3;
/// For the task, thread and waitable sets of the call itself.
const RESERVED_ASYNC_TABLE_ENTRIES: usize = 16;

pub struct Instance {
    store: Store<StoreData>,
    instantiated: Option<component::Instance>,
    program: Arc<LinkedComponent>,
}

impl Instance {
    pub fn new(program: &Arc<LinkedComponent>, services: &Arc<SharedHostServices>, policy: &Policy) -> Self {
        Self::with_data(program, StoreData::new(services, policy))
    }

    pub fn with_data(program: &Arc<LinkedComponent>, data: StoreData) -> Self {
        let mut store = Store::new(program.instance_pre.engine(), data);
        store.limiter(|data| &mut data.memory);
        // Tokio's own yield also lets its timers and sockets make progress.
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
        Self { store, instantiated: None, program: program.clone() }
    }

    /// Returns an instance that is already instantiated, unless instantiation needs an active call or has to yield.
    pub fn create_spare(
        program: &Arc<LinkedComponent>,
        services: &Arc<SharedHostServices>,
        policy: &Policy,
    ) -> Option<Self> {
        if !program.supports_spares.load(Ordering::Relaxed) {
            return None;
        }
        let mut instance = Self::new(program, services, policy);
        instance.store.set_epoch_deadline(EPOCH_TICKS_BEFORE_YIELDING);
        // A guest that yielded may only have been preempted, so the next refill tries again.
        let result = program.ticker.run_while_ticking(instance.instantiate()).now_or_never()?;
        program.supports_spares.store(result.is_ok(), Ordering::Relaxed);
        result.ok().map(|_| instance)
    }

    pub fn is_instance_of(&self, program: &Arc<LinkedComponent>) -> bool {
        Arc::ptr_eq(&self.program, program)
    }

    pub fn has_interpreter(&self) -> bool {
        self.program.has_interpreter()
    }

    pub fn into_program(self) -> Arc<LinkedComponent> {
        self.program
    }

    pub fn data_mut(&mut self) -> &mut StoreData {
        self.store.data_mut()
    }

    /// Closes the guest's files and ends its requests. Returns false if that takes dropping the whole store, which
    /// owns the streams and host tasks of a concurrent guest.
    pub fn close_handles(&mut self) -> bool {
        self.data_mut().close_handles();
        self.program.engine_kind == WasmEngineKind::Synchronous
    }

    async fn instantiate(&mut self) -> Result<component::Instance> {
        match self.instantiated {
            Some(instance) => Ok(instance),
            None => Ok(*self.instantiated.insert(self.program.instance_pre.instantiate_async(&mut self.store).await?)),
        }
    }

    pub async fn execute(&mut self, action: &PluginAction) -> GuestResult {
        let settings = &self.data_mut().host.active_call()?.context.policy.settings;
        let result_limit = settings.get_result_limit(action);
        // Hostcall fuel bounds the bytes that one import call, or the result, can make the host copy.
        let max_value_size = result_limit.max(settings.storage.bytes()).max(64 * MIB as usize);
        let max_concurrent_entries = settings.handles.0 * ASYNC_TABLE_ENTRIES_PER_HANDLE + RESERVED_ASYNC_TABLE_ENTRIES;
        self.store.set_hostcall_fuel(max_value_size.saturating_mul(2));
        if let Some(table) = self.store.concurrent_resource_table() {
            table.set_max_capacity(max_concurrent_entries);
        }
        self.store.set_epoch_deadline(EPOCH_TICKS_BEFORE_YIELDING);
        let program = self.program.clone();
        let execution = async {
            let instance = self.instantiate().await?;
            program.guest.execute(InstanceHandle { store: &mut self.store, instance }, action, result_limit).await
        };
        program.ticker.run_while_ticking(execution).await
    }
}
