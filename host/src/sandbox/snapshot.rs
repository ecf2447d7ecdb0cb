//! Runs a component's initializer, and returns a component that starts in the resulting state.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use cap_std::fs::Dir;
use wasmtime::Store;
use wasmtime::component::{Component, Instance, Lift, WasmList};
use wasmtime_wizer::{ComponentInstanceState, Wizer};

use super::engine::WasmEngineKind;
use super::imports::{OpenDirectories, OpenDirectory};
use super::store_data::{ActiveCall, StoreData};
use super::{GuestCallContext, IncrementalCompileCache, Sandbox};
use crate::config::Policy;
use crate::permissions::Access;

pub struct SnapshotOptions {
    /// The name of an exported function without parameters or results.
    pub initializer: String,
    /// Each directory is readable at the guest path beside it.
    pub mounts: Vec<(PathBuf, String)>,
    pub policy: Arc<Policy>,
    pub compile_cache: Arc<IncrementalCompileCache>,
}

impl Sandbox {
    /// No timeout applies, so `wasm` must be trusted. What it prints goes to stderr.
    pub async fn create_snapshot(&self, wasm: &[u8], options: SnapshotOptions) -> Result<Vec<u8>> {
        let mut wizer = Wizer::new();
        wizer.init_func(&options.initializer).keep_init_func(true);
        let (layout, instrumented) = wizer.instrument_component(wasm)?;
        let runtimes = self.runtimes.with_incremental_cache(Some(options.compile_cache));
        let linker = &runtimes.get_runtime(WasmEngineKind::Concurrent)?.linker;
        let component = Component::from_binary(linker.engine(), &instrumented)?;

        let mut store = Store::new(linker.engine(), StoreData::new(&self.services, &options.policy));
        store.set_epoch_deadline(u64::from(u32::MAX));
        store.set_hostcall_fuel(usize::MAX);
        let mut directories = OpenDirectories::default();
        for (path, guest_path) in options.mounts {
            directories.open.push(Arc::new(open_mount(path, guest_path)?));
        }
        store.data_mut().begin_call(ActiveCall::new(GuestCallContext::without_client(options.policy), directories));
        let initialize = async {
            let instance = linker.instantiate_async(&mut store, &component).await?;
            let initializer = instance.get_typed_func::<(), ()>(&mut store, options.initializer.as_str())?;
            initializer.call_async(&mut store, ()).await.map(|()| instance)
        };
        let result = initialize.await.map_err(anyhow::Error::from);
        eprint!("{}", store.data().host.recorder.take_recording().0);
        let instance = result.with_context(|| format!("the initializer `{}` failed", options.initializer))?;
        Ok(wizer.snapshot_component(&layout, &mut InitializedInstance { store, instance }).await?)
    }
}

fn open_mount(path: PathBuf, guest_path: String) -> Result<OpenDirectory> {
    let open = || {
        let system_path = dunce::canonicalize(&path)?;
        let handle = Arc::new(Dir::open_ambient_dir(&system_path, cap_std::ambient_authority())?);
        let (given, resolved) = (guest_path.clone(), guest_path);
        std::io::Result::Ok(OpenDirectory { given, resolved, system_path, handle, access: Access::Read })
    };
    open().with_context(|| format!("cannot open the directory {}", path.display()))
}

struct InitializedInstance {
    store: Store<StoreData>,
    instance: Instance,
}

impl InitializedInstance {
    /// Calls one of the functions that Wizer has added to read a memory or a global.
    async fn call_accessor<T: Lift + 'static>(&mut self, interface: &str, function: &str) -> T {
        let interface = self.instance.get_export_index(&mut self.store, None, interface);
        let export = self.instance.get_export_index(&mut self.store, interface.as_ref(), function);
        let accessor = self.instance.get_typed_func::<(), (T,)>(&mut self.store, export.expect("Wizer exports it"));
        accessor.expect("Wizer gives its type").call_async(&mut self.store, ()).await.expect("it cannot trap").0
    }
}

impl ComponentInstanceState for InitializedInstance {
    async fn call_func_ret_list_u8(&mut self, interface: &str, function: &str, consume: impl FnOnce(&[u8]) + Send) {
        consume(self.call_accessor::<WasmList<u8>>(interface, function).await.as_le_slice(&self.store));
    }

    async fn call_func_ret_s32(&mut self, interface: &str, function: &str) -> i32 {
        self.call_accessor(interface, function).await
    }

    async fn call_func_ret_s64(&mut self, interface: &str, function: &str) -> i64 {
        self.call_accessor(interface, function).await
    }

    async fn call_func_ret_f32(&mut self, interface: &str, function: &str) -> u32 {
        self.call_accessor::<f32>(interface, function).await.to_bits()
    }

    async fn call_func_ret_f64(&mut self, interface: &str, function: &str) -> u64 {
        self.call_accessor::<f64>(interface, function).await.to_bits()
    }
}
