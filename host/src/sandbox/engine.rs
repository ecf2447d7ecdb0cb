//! The configuration of wasmtime's engines, each with its linker.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use super::epoch::EpochTicker;
use super::store_data::StoreData;
use super::{IncrementalCompileCache, imports, pool};
use crate::config::MIB;

/// A full allocator fails rather than waits, so it has room for every instance that admission and the pool allow.
const ALLOCATOR_INSTANCE_CAPACITY: u32 = pool::MAX_WASM_INSTANCES as u32;
const MEMORIES_PER_INSTANCE: u32 = 8;
const TABLES_PER_INSTANCE: u32 = 24;
const CORE_INSTANCES_PER_INSTANCE: u32 = 256;
const MAX_WASM_TABLE_ELEMENTS: usize = 100_000;

/// Room on a guest's stack for the host functions that it calls.
const HOST_STACK_SIZE: usize = 2 * MIB as usize;

/// An interpreter needs this for 10,000 frames. Only the pages that it touches take memory.
const MIN_SERVER_STACK_SIZE: usize = 16 * MIB as usize;

/// Support for component-model concurrency adds state and an event loop to every call. So components that do not
/// need it run on an engine without it.
#[derive(Clone, Copy, PartialEq)]
pub enum WasmEngineKind {
    /// WASI 0.2.
    Synchronous,
    /// WASI 0.2 and 0.3, and async functions.
    Concurrent,
}

pub struct WasmRuntime {
    pub kind: WasmEngineKind,
    pub linker: Linker<StoreData>,
    pub ticker: Arc<EpochTicker>,
}

/// One runtime for each [`WasmEngineKind`]. Each starts at its first use, so that a server can list before it can run.
pub struct WasmRuntimes {
    stack_size: usize,
    /// The pooling allocator makes an instance per call cheap. A server would only pay for its reserved memory.
    uses_pooling_allocator: bool,
    incremental_cache: Option<Arc<IncrementalCompileCache>>,
    started: [OnceLock<Result<WasmRuntime, String>>; 2],
}

impl WasmRuntimes {
    pub fn new(stack_size: usize) -> Self {
        Self { stack_size, uses_pooling_allocator: true, incremental_cache: None, started: Default::default() }
    }

    pub fn for_servers(stack_size: usize) -> Self {
        Self { uses_pooling_allocator: false, ..Self::new(stack_size.max(MIN_SERVER_STACK_SIZE)) }
    }

    pub fn with_incremental_cache(&self, incremental_cache: Option<Arc<IncrementalCompileCache>>) -> Self {
        Self { incremental_cache, started: Default::default(), ..*self }
    }

    /// Calls `load` with the synchronous runtime, and if that fails with the concurrent one, which accepts more.
    pub fn try_with_each_runtime<T>(&self, load: impl Fn(&WasmRuntime) -> Result<T>) -> Result<T> {
        load(self.get_runtime(WasmEngineKind::Synchronous)?)
            .or_else(|_| load(self.get_runtime(WasmEngineKind::Concurrent)?))
    }

    pub fn get_runtime(&self, kind: WasmEngineKind) -> Result<&WasmRuntime> {
        let start = || self.start_runtime(kind).map_err(|error| format!("{error:#}"));
        let runtime = self.started[kind as usize].get_or_init(start);
        runtime.as_ref().map_err(|error| anyhow!("cannot start the WebAssembly engine: {error}"))
    }

    fn start_runtime(&self, kind: WasmEngineKind) -> Result<WasmRuntime> {
        let mut config = Config::new();
        if let Some(cache) = self.incremental_cache.clone() {
            // Filling the cache slows a cold compilation slightly, and more than halves that of an edited plugin.
            config.enable_incremental_compilation(cache)?;
        }
        config
            .concurrency_support(kind == WasmEngineKind::Concurrent)
            .epoch_interruption(true)
            .max_wasm_stack(self.stack_size)
            .async_stack_size(self.stack_size + HOST_STACK_SIZE)
            .wasm_gc(true)
            .wasm_function_references(true)
            .wasm_exceptions(true)
            // Backtraces need only function names, and only Windows needs unwind tables.
            .generate_address_map(false)
            .native_unwind_info(cfg!(windows));
        #[cfg(unix)]
        if !self.uses_pooling_allocator {
            config.with_host_stack(Arc::new(super::stacks::ServerStackCreator));
        }
        // The pooling allocator reserves terabytes of address space. Systems that refuse that allocate on demand.
        let strategy = match self.uses_pooling_allocator {
            true => InstanceAllocationStrategy::Pooling(configure_pooling_allocator(kind)),
            false => InstanceAllocationStrategy::OnDemand,
        };
        let engine = Engine::new(config.clone().allocation_strategy(strategy)).or_else(|_| Engine::new(&config))?;
        Ok(WasmRuntime { kind, linker: imports::create_linker(&engine, kind)?, ticker: EpochTicker::start(&engine)? })
    }
}

fn configure_pooling_allocator(kind: WasmEngineKind) -> PoolingAllocationConfig {
    // A concurrent store caches a worker fiber and a spare stack, and each blocked synchronous task holds another.
    let stacks_per_instance = if kind == WasmEngineKind::Concurrent { 4 } else { 1 };
    let mut allocator = PoolingAllocationConfig::new();
    allocator
        .total_component_instances(ALLOCATOR_INSTANCE_CAPACITY)
        .total_stacks(ALLOCATOR_INSTANCE_CAPACITY * stacks_per_instance)
        .total_gc_heaps(ALLOCATOR_INSTANCE_CAPACITY)
        .total_memories(ALLOCATOR_INSTANCE_CAPACITY * (MEMORIES_PER_INSTANCE + 1))
        .total_tables(ALLOCATOR_INSTANCE_CAPACITY * TABLES_PER_INSTANCE)
        .total_core_instances(ALLOCATOR_INSTANCE_CAPACITY * CORE_INSTANCES_PER_INSTANCE)
        .max_memories_per_component(MEMORIES_PER_INSTANCE)
        .max_memories_per_module(MEMORIES_PER_INSTANCE)
        .max_tables_per_component(TABLES_PER_INSTANCE)
        .max_tables_per_module(TABLES_PER_INSTANCE)
        .max_core_instances_per_component(CORE_INSTANCES_PER_INSTANCE)
        .max_core_instance_size(8 * MIB as usize)
        .max_component_instance_size(16 * MIB as usize)
        .table_elements(MAX_WASM_TABLE_ELEMENTS)
        .max_unused_warm_slots(32)
        // Resetting the pages that a call dirtied is far cheaper than unmapping them and faulting them in again.
        // A larger value speeds up large payloads, but a slot never returns this memory to the system.
        .linear_memory_keep_resident(4 * MIB as usize)
        .table_keep_resident(MIB as usize / 4)
        .pagemap_scan(Enabled::Auto);
    allocator
}
