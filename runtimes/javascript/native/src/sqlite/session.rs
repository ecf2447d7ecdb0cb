//! A session, which records changes to a database.

use std::ptr::null_mut;

use libsqlite3_sys as ffi;
use rquickjs::class::Trace;
use rquickjs::{Ctx, JsLifetime, TypedArray};

use super::check_status;
use super::values::take_bytes;

/// The caller closes each session once, before its connection, and does not use it afterwards.
#[derive(Trace, JsLifetime)]
#[rquickjs::class]
pub struct Session {
    #[qjs(skip_trace)]
    pub handle: *mut ffi::sqlite3_session,
}

#[rquickjs::methods(rename_all = "camelCase")]
impl Session {
    fn read_changes<'js>(&self, ctx: Ctx<'js>, is_patchset: bool) -> rquickjs::Result<TypedArray<'js, u8>> {
        let read = if is_patchset { ffi::sqlite3session_patchset } else { ffi::sqlite3session_changeset };
        let (mut length, mut bytes) = (0, null_mut());
        // SAFETY: `handle` is valid, and the caller owns the returned buffer.
        unsafe {
            check_status(&ctx, null_mut(), read(self.handle, &raw mut length, &raw mut bytes))?;
            take_bytes(ctx, bytes, length)
        }
    }

    fn close(&self) {
        // SAFETY: `handle` is valid.
        unsafe { ffi::sqlite3session_delete(self.handle) };
    }
}
