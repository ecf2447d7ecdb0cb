//! Everything that a guest can import. All of it links, and what is not granted fails at use.

mod client;
mod diagnostics;
mod environment;
mod filesystem;
mod keyvalue;
mod network;
mod report;
mod sockets;
mod tls;

use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Engine, Result};

pub use self::filesystem::directories::{DirectorySources, OpenDirectories, OpenDirectory};
pub use self::filesystem::{
    DirectoryLinkCache, Draft, FileAccessGuard, FileGuardSlot, RangeLockFile, ServerFileCall, ServerFileSystem,
};
pub use self::keyvalue::CasSnapshot;
pub use self::network::{HttpClients, HttpRequestLimiter};
pub use self::report::NOTIFICATION_OVERHEAD_BYTES;
pub use self::sockets::SocketGuard;
pub use self::tls::TlsSession;
use super::bindings::runtime::RuntimeImports;
use super::bindings::{Plugin, toolpen};
use super::engine::WasmEngineKind;
use super::store_data::StoreData;

/// The versions that wasmtime-wasi links. An override under any other version could be bypassed.
const WASI_P2_VERSION: &str = "0.2.12";
const WASI_P3_VERSION: &str = "0.3.0";

impl toolpen::plugin::types::Host for StoreData {}

pub fn create_linker(engine: &Engine, kind: WasmEngineKind) -> Result<Linker<StoreData>> {
    let mut linker = Linker::new(engine);
    Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |data| data)?;
    RuntimeImports::add_to_linker::<_, HasSelf<_>>(&mut linker, |data| data)?;
    add_wasi_p2(&mut linker)?;
    if kind == WasmEngineKind::Concurrent {
        add_wasi_p3(&mut linker)?;
    }
    Ok(linker)
}

fn add_wasi_p2(linker: &mut Linker<StoreData>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    enable_linker_shadowing(linker, WASI_P2_VERSION)?;
    environment::add_p2_to_linker(linker)?;
    filesystem::add_p2_to_linker(linker)?;
    sockets::add_p2_to_linker(linker)
}

fn add_wasi_p3(linker: &mut Linker<StoreData>) -> Result<()> {
    wasmtime_wasi::p3::add_to_linker(linker)?;
    wasmtime_wasi_http::p3::add_to_linker(linker)?;
    enable_linker_shadowing(linker, WASI_P3_VERSION)?;
    environment::add_p3_to_linker(linker)?;
    filesystem::add_p3_to_linker(linker)?;
    sockets::add_p3_to_linker(linker)
}

/// Enables shadowing, after checking that wasmtime-wasi has linked `version`.
fn enable_linker_shadowing(linker: &mut Linker<StoreData>, version: &str) -> Result<()> {
    // Without shadowing, defining a function fails exactly if it is already defined.
    let interface = linker.allow_shadowing(false).instance(&format!("wasi:cli/environment@{version}"));
    let is_linked = interface.and_then(|mut interface| interface.func_wrap("get-environment", |_, ()| Ok(()))).is_err();
    wasmtime::ensure!(is_linked, "wasmtime-wasi no longer links WASI {version}");
    linker.allow_shadowing(true);
    Ok(())
}
