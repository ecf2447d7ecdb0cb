//! Conversions between SQLite's values and JavaScript's.

use std::ffi::{c_int, c_void};

use libsqlite3_sys as ffi;
use rquickjs::{BigInt, Ctx, Exception, IntoJs, TypedArray, Value};

use crate::engine::get_bytes;
use crate::text::with_utf8;

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

pub enum SqlValue {
    Null,
    Integer(i64),
    Real(f64),
    Text(Vec<u8>),
    Blob(Vec<u8>),
}

impl SqlValue {
    /// `value` is null, a number, a 64-bit bigint, a string or a `Uint8Array`.
    pub fn from_js(value: Value<'_>) -> rquickjs::Result<Self> {
        Ok(if value.is_null() {
            Self::Null
        } else if let Some(number) = value.as_number() {
            Self::Real(number)
        } else if let Some(integer) = value.as_big_int() {
            Self::Integer(integer.clone().to_i64()?)
        } else if let Some(text) = value.as_string() {
            Self::Text(with_utf8(text, <[u8]>::to_vec)?)
        } else {
            let array = TypedArray::from_value(value)?;
            // SAFETY: Copying runs no JavaScript.
            Self::Blob(unsafe { get_bytes(&array) }.to_vec())
        })
    }
}

/// # Safety
///
/// `value` must be a live SQLite value.
pub unsafe fn convert_to_js<'js>(
    ctx: &Ctx<'js>,
    value: *mut ffi::sqlite3_value,
    uses_bigint: bool,
) -> rquickjs::Result<Value<'js>> {
    // SAFETY: Guaranteed by the caller. The pointers are valid until the next call with `value`.
    unsafe {
        match ffi::sqlite3_value_type(value) {
            ffi::SQLITE_INTEGER => convert_integer(ctx, ffi::sqlite3_value_int64(value), uses_bigint),
            ffi::SQLITE_FLOAT => ffi::sqlite3_value_double(value).into_js(ctx),
            ffi::SQLITE_TEXT => {
                let text = get_slice(ffi::sqlite3_value_text(value).cast(), ffi::sqlite3_value_bytes(value));
                String::from_utf8_lossy(text).as_ref().into_js(ctx)
            }
            ffi::SQLITE_BLOB => {
                let bytes = get_slice(ffi::sqlite3_value_blob(value), ffi::sqlite3_value_bytes(value));
                TypedArray::new_copy(ctx.clone(), bytes)?.into_js(ctx)
            }
            _ => Ok(Value::new_null(ctx.clone())),
        }
    }
}

pub fn convert_integer<'js>(ctx: &Ctx<'js>, integer: i64, uses_bigint: bool) -> rquickjs::Result<Value<'js>> {
    if uses_bigint {
        return BigInt::from_i64(ctx.clone(), integer)?.into_js(ctx);
    }
    if integer.unsigned_abs() <= MAX_SAFE_INTEGER {
        return (integer as f64).into_js(ctx);
    }
    Exception::throw_range(ctx, &format!("Value is too large to be represented as a JavaScript number: {integer}"));
    let error = ctx.catch();
    error.get::<rquickjs::Object>()?.set("code", "ERR_OUT_OF_RANGE")?;
    Err(ctx.throw(error))
}

/// Copies and frees a buffer that SQLite has allocated.
///
/// # Safety
///
/// `pointer` must be null or come from `sqlite3_malloc`, with `length` bytes.
pub unsafe fn take_bytes(ctx: Ctx<'_>, pointer: *mut c_void, length: c_int) -> rquickjs::Result<TypedArray<'_, u8>> {
    // SAFETY: Guaranteed by the caller.
    unsafe {
        let bytes = TypedArray::new_copy(ctx, get_slice(pointer, length));
        ffi::sqlite3_free(pointer);
        bytes
    }
}

unsafe fn get_slice<'bytes>(pointer: *const c_void, length: c_int) -> &'bytes [u8] {
    // SAFETY: The callers pass `length` bytes, or null for none.
    if pointer.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(pointer.cast(), length as usize) } }
}
