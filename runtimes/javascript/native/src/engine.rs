//! The functions of `../engine`, and helpers for QuickJS's C API.

use rquickjs::qjs::{self, JSContext, JSValue};
use rquickjs::{Ctx, Object, TypedArray, Value};

unsafe extern "C" {
    fn engine_install(ctx: *mut JSContext, exports: JSValue);
    fn engine_prepare_snapshot(ctx: *mut JSContext);
    fn engine_seed_random(ctx: *mut JSContext, seed: u64);
    pub safe fn engine_set_external_source(source: *const u8, length: usize);
    /// Makes wasi-libc read the environment again at its next use.
    safe fn __wasilibc_deinitialize_environ();
}

pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    // SAFETY: `exports` is a live object of `ctx`.
    unsafe { engine_install(ctx.as_raw().as_ptr(), exports.as_raw()) };
    Ok(())
}

pub fn prepare_snapshot(ctx: &Ctx<'_>) {
    __wasilibc_deinitialize_environ();
    // SAFETY: `ctx` is live.
    unsafe { engine_prepare_snapshot(ctx.as_raw().as_ptr()) };
}

pub fn seed_random(ctx: &Ctx<'_>) {
    // SAFETY: `ctx` is live.
    unsafe { engine_seed_random(ctx.as_raw().as_ptr(), wasip2::random::random::get_random_u64()) };
}

/// Wraps the result of a C function, which may signal an exception.
///
/// # Safety
///
/// The caller must own `value`, which must belong to `ctx`.
pub unsafe fn take_value<'js>(ctx: &Ctx<'js>, value: JSValue) -> rquickjs::Result<Value<'js>> {
    // SAFETY: Guaranteed by the caller.
    unsafe {
        if qjs::JS_IsException(value) {
            Err(rquickjs::Error::Exception)
        } else {
            Ok(Value::from_raw(ctx.clone(), value))
        }
    }
}

/// Returns the bytes of `array`, or none if it is detached.
///
/// # Safety
///
/// No JavaScript may run while the slice is borrowed, since it could detach the array.
pub unsafe fn get_bytes<'array>(array: &'array TypedArray<'_, u8>) -> &'array [u8] {
    // SAFETY: Guaranteed by the caller.
    unsafe { array.as_bytes() }.unwrap_or_default()
}
