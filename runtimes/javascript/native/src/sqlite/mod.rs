//! SQLite's C API for `core/sqlite/`, which validates the arguments and never uses a closed connection.

mod callbacks;
mod connection;
mod locks;
mod session;
mod statement;
mod values;
mod vfs;

use std::ffi::{CStr, c_char, c_int};

use libsqlite3_sys as ffi;
use rquickjs::{Ctx, Exception, Function, Object};

pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    exports.set("openConnection", Function::new(ctx.clone(), connection::open_connection)?)
}

/// Throws Node's error unless `status` is a success. If a callback has thrown, its exception takes precedence.
fn check_status(ctx: &Ctx<'_>, database: *mut ffi::sqlite3, status: c_int) -> rquickjs::Result<()> {
    if ctx.has_exception() {
        return Err(rquickjs::Error::Exception);
    }
    if matches!(status, ffi::SQLITE_OK | ffi::SQLITE_ROW | ffi::SQLITE_DONE) {
        return Ok(());
    }
    // SAFETY: `database` is a connection or null, and both functions return C strings.
    let (code, message, description) = unsafe {
        let is_recorded = ffi::sqlite3_errcode(database) == status & 0xFF;
        let code = if is_recorded { ffi::sqlite3_extended_errcode(database) } else { status };
        let message = if is_recorded { ffi::sqlite3_errmsg(database) } else { ffi::sqlite3_errstr(status) };
        (code, copy_c_string(message), copy_c_string(ffi::sqlite3_errstr(code)))
    };
    let exception = Exception::from_message(ctx.clone(), &message.unwrap_or_default())?;
    exception.set("code", "ERR_SQLITE_ERROR")?;
    exception.set("errcode", code)?;
    exception.set("errstr", description)?;
    Err(exception.throw())
}

/// # Safety
///
/// `text` must be null or a C string.
unsafe fn copy_c_string(text: *const c_char) -> Option<String> {
    // SAFETY: Guaranteed by the caller.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}
