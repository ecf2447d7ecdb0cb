//! A compiled component that is linked and ready to instantiate.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
use wasmtime::component::{Component, InstancePre};

use super::engine::{WasmEngineKind, WasmRuntime, WasmRuntimes};
use super::epoch::EpochTicker;
use super::guests::{Guest, detect_guest_kind};
use super::store_data::StoreData;
use crate::config::MIB;
use crate::model::Listing;
use crate::package::PackageMounts;

/// Native code of this size contains an interpreter, which costs far more to instantiate than a thread handoff.
const MIN_INTERPRETER_CODE_SIZE: usize = 16 * MIB as usize;

pub struct LinkedComponent {
    pub(super) instance_pre: InstancePre<StoreData>,
    pub(super) guest: Arc<dyn Guest>,
    /// Set if this is a language runtime that runs a package.
    pub(super) package: Option<PackageMounts>,
    pub(super) engine_kind: WasmEngineKind,
    pub(super) ticker: Arc<EpochTicker>,
    /// Cleared when instantiation turns out to call an import that needs an active call.
    pub(super) supports_spares: AtomicBool,
}

impl LinkedComponent {
    pub(super) fn compile(runtimes: &WasmRuntimes, wasm: &[u8]) -> Result<(Self, Vec<u8>)> {
        ensure!(!wasm.is_empty(), "the file is empty; build the plugin again");
        ensure!(wasm.starts_with(b"\0asm"), "it is not a WebAssembly file; `toolpen build` makes one from source");
        ensure!(
            !wasmparser::Parser::is_core_wasm(wasm),
            "it is a core module, and toolpen runs components; build it for wasm32-wasip2, or wrap it with `wasm-tools component new`"
        );
        if let Some(Err(error)) = wasmparser::Parser::new(0).parse_all(wasm).find(Result::is_err) {
            bail!("the file is truncated or damaged ({error}); copy or build it again");
        }
        runtimes.try_with_each_runtime(|runtime| {
            let component = Component::from_binary(runtime.linker.engine(), wasm).map_err(anyhow::Error::from);
            let component = component.context("it is not a component that toolpen can run")?;
            Ok((Self::link(runtime, &component)?, component.serialize()?))
        })
    }

    pub(super) unsafe fn load(runtimes: &WasmRuntimes, native_code: &Path) -> Result<Self> {
        // An engine refuses code that was compiled for the other one.
        runtimes.try_with_each_runtime(|runtime| {
            // SAFETY: the caller guarantees the contents of the file.
            Self::link(runtime, &unsafe { Component::deserialize_file(runtime.linker.engine(), native_code) }?)
        })
    }

    fn link(runtime: &WasmRuntime, component: &Component) -> Result<Self> {
        let instance_pre = runtime.linker.instantiate_pre(component).map_err(anyhow::Error::from).context(
            "it needs an import that toolpen does not have (there are WASI 0.2 and 0.3, wasi:http, wasi:keyvalue and toolpen:plugin)",
        )?;
        Ok(Self {
            instance_pre,
            guest: detect_guest_kind(component)?.into(),
            package: None,
            engine_kind: runtime.kind,
            ticker: runtime.ticker.clone(),
            supports_spares: true.into(),
        })
    }

    /// Whether it is a WASI command, which is expected to speak MCP on stdio.
    pub fn is_server(&self) -> bool {
        self.guest.is_server()
    }

    /// Returns this language runtime as the server of one package. The two share their native code.
    pub fn with_package(&self, mounts: PackageMounts) -> Self {
        Self {
            instance_pre: self.instance_pre.clone(),
            guest: self.guest.clone(),
            package: Some(mounts),
            engine_kind: self.engine_kind,
            ticker: self.ticker.clone(),
            supports_spares: false.into(),
        }
    }

    /// Adds to `listing` the documentation that is stored in `wasm`, the file that this program was compiled from.
    pub fn add_embedded_descriptions(&self, wasm: &[u8], listing: &mut Listing) {
        self.guest.add_embedded_descriptions(wasm, listing);
    }

    pub(super) fn has_interpreter(&self) -> bool {
        let image = self.instance_pre.component().image_range();
        image.end.addr() - image.start.addr() > MIN_INTERPRETER_CODE_SIZE
    }
}
