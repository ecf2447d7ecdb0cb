//! Stops JavaScript that runs past a deadline, for the `timeout` option of `node:vm`.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use rquickjs::{Ctx, Function, Object, Value, qjs};

use crate::byte_streams::throw_coded_error;

thread_local! {
    /// The earliest deadline of the calls in progress.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    // SAFETY: The handler does not use its arguments.
    unsafe {
        qjs::JS_SetInterruptHandler(qjs::JS_GetRuntime(ctx.as_raw().as_ptr()), Some(should_interrupt), null_mut())
    };
    exports.set("callWithTimeout", Function::new(ctx.clone(), call_with_timeout)?)
}

fn call_with_timeout<'js>(ctx: Ctx<'js>, function: Function<'js>, timeout_ms: u32) -> rquickjs::Result<Value<'js>> {
    let deadline = Instant::now() + Duration::from_millis(timeout_ms.into());
    let outer_deadline = DEADLINE.get();
    DEADLINE.set(Some(outer_deadline.map_or(deadline, |outer_deadline| outer_deadline.min(deadline))));
    let result = function.call(());
    DEADLINE.set(outer_deadline);
    if result.is_ok() || Instant::now() < deadline {
        return result;
    }
    // JavaScript cannot catch the engine's own error.
    ctx.catch();
    let message = format!("Script execution timed out after {timeout_ms}ms");
    Err(throw_coded_error(&ctx, "ERR_SCRIPT_EXECUTION_TIMEOUT", &message))
}

extern "C" fn should_interrupt(_: *mut qjs::JSRuntime, _: *mut c_void) -> c_int {
    DEADLINE.get().is_some_and(|deadline| Instant::now() >= deadline).into()
}
