//! Loads a build's native code at its first call, and unloads rarely used code when descriptors run short.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use anyhow::Result;
use parking_lot::Mutex;

use super::{LinkedComponent, Sandbox};
use crate::descriptors::raise_descriptor_limit;
use crate::model::{CallFailure, CallFailureKind};

/// Where native code is stored while it is not loaded.
pub trait NativeCodeSource: Send + Sync {
    /// May block for as long as a compilation takes.
    fn load(&self, sandbox: &Sandbox) -> Result<Arc<LinkedComponent>>;

    /// Whether files that the loaded program reads have been deleted.
    fn needs_reload(&self) -> bool {
        false
    }
}

/// The code of a program that is already in memory.
impl NativeCodeSource for Arc<LinkedComponent> {
    fn load(&self, _: &Sandbox) -> Result<Arc<LinkedComponent>> {
        Ok(self.clone())
    }
}

/// An opaque handle to a build's code, which [`Sandbox::get_program`] loads.
pub struct CompiledCode {
    source: Box<dyn NativeCodeSource>,
    program: Mutex<Option<Arc<LinkedComponent>>>,
    load_lock: tokio::sync::Mutex<()>,
    was_recently_used: AtomicBool,
}

impl CompiledCode {
    pub fn new(source: impl NativeCodeSource + 'static) -> Arc<Self> {
        let (program, load_lock, was_recently_used) = Default::default();
        Arc::new(Self { source: Box::new(source), program, load_lock, was_recently_used })
    }

    fn get_loaded_program(&self) -> Option<Arc<LinkedComponent>> {
        let program = self.program.lock().clone();
        program.filter(|_| !self.source.needs_reload())
    }
}

/// The loaded code, in the order of the second-chance eviction algorithm.
#[derive(Default)]
pub struct LoadedProgramCache(Mutex<VecDeque<Weak<CompiledCode>>>);

impl LoadedProgramCache {
    fn insert(&self, code: &Arc<CompiledCode>) {
        // Wasmtime keeps the file of each loaded program open, for copy-on-write memory images.
        let max_count = raise_descriptor_limit() / 8;
        let queue = &mut *self.0.lock();
        queue.retain(|code| code.strong_count() > 0);
        while queue.len() >= max_count
            && let Some(oldest) = queue.pop_front()
        {
            match oldest.upgrade() {
                Some(code) if code.was_recently_used.swap(false, Ordering::Relaxed) => queue.push_back(oldest),
                Some(code) => *code.program.lock() = None,
                None => {}
            }
        }
        queue.push_back(Arc::downgrade(code));
    }
}

impl Sandbox {
    /// Returns the program for `code`, and loads it first if necessary.
    pub async fn get_program(self: &Arc<Self>, code: &Arc<CompiledCode>) -> Result<Arc<LinkedComponent>, CallFailure> {
        code.was_recently_used.store(true, Ordering::Relaxed);
        if let Some(program) = code.get_loaded_program() {
            return Ok(program);
        }
        let loaded = Box::pin(self.load_program(code)).await;
        loaded.map_err(|error| {
            CallFailureKind::Failed.with_message(format!("The plugin's code cannot be loaded: {error:#}"))
        })
    }

    async fn load_program(self: &Arc<Self>, code: &Arc<CompiledCode>) -> Result<Arc<LinkedComponent>> {
        let _lock = code.load_lock.lock().await;
        if let Some(program) = code.get_loaded_program() {
            return Ok(program);
        }
        let (sandbox, shared_code) = (self.clone(), code.clone());
        let program = tokio::task::spawn_blocking(move || shared_code.source.load(&sandbox)).await??;
        *code.program.lock() = Some(program.clone());
        self.loaded_programs.insert(code);
        Ok(program)
    }
}
