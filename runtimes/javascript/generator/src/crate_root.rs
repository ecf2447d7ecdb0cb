//! The root of the generated crate. It exposes the Node.js modules of wasm-rquickjs as a library.

#![allow(warnings)]

mod builtin;
mod internal;
mod modules;
mod wrappers;

use std::ptr::NonNull;

use internal::runtime_services::OwnedJsRuntime;
use rquickjs::Ctx;
use rquickjs::qjs::JSContext;

// The template's loader refers to these items. No module is embedded.
static JS_EXPORT_MODULE_NAME: &str = "empty";
static JS_ADDITIONAL_MODULES: [(&str, fn() -> String); 0] = [];
fn js_export_module() -> &'static str {
    ""
}

/// Creates a context that is never freed, calls `before_builtins` with it, and then installs Node's globals.
/// Until `finish_snapshot`, file and network access traps.
pub fn create_context(before_builtins: &mut dyn FnMut(Ctx<'_>)) -> Result<NonNull<JSContext>, String> {
    internal::preinit::begin();
    futures::executor::block_on(async {
        let runtime = Box::leak(Box::new(OwnedJsRuntime::new().await));
        let context = runtime.ctx.with(|ctx| ctx.as_raw()).await;
        runtime.ctx.with(before_builtins).await;
        runtime.initialize_node_builtins().await?;
        Ok(context)
    })
}

pub fn finish_snapshot() {
    internal::preinit::complete();
}

/// Replaces the random state and the time origin that the snapshot holds.
pub fn resume_snapshot() {
    rand::rng().reseed().expect("failed to seed the random number generator");
    builtin::perf_hooks::reset_time_origin();
}
