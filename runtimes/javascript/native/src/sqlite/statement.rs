//! A prepared statement.

use libsqlite3_sys as ffi;
use rquickjs::class::Trace;
use rquickjs::{Ctx, JsLifetime, Value};

use super::values::{SqlValue, convert_to_js};
use super::{check_status, copy_c_string};

/// `handle` is valid until the object is dropped. It is null if the SQL was empty, which SQLite's functions accept.
#[derive(Trace, JsLifetime)]
#[rquickjs::class]
pub struct Statement {
    #[qjs(skip_trace)]
    pub handle: *mut ffi::sqlite3_stmt,
}

#[rquickjs::methods(rename_all = "camelCase")]
impl Statement {
    fn bind(&self, ctx: Ctx<'_>, index: i32, value: Value<'_>) -> rquickjs::Result<()> {
        let (handle, copy) = (self.handle, ffi::SQLITE_TRANSIENT());
        // SAFETY: `handle` is valid, and SQLite copies the bytes.
        unsafe {
            let status = match SqlValue::from_js(value)? {
                SqlValue::Null => ffi::sqlite3_bind_null(handle, index),
                SqlValue::Integer(integer) => ffi::sqlite3_bind_int64(handle, index, integer),
                SqlValue::Real(number) => ffi::sqlite3_bind_double(handle, index, number),
                SqlValue::Text(text) => {
                    ffi::sqlite3_bind_text(handle, index, text.as_ptr().cast(), text.len() as _, copy)
                }
                SqlValue::Blob(blob) => {
                    ffi::sqlite3_bind_blob(handle, index, blob.as_ptr().cast(), blob.len() as _, copy)
                }
            };
            check_status(&ctx, ffi::sqlite3_db_handle(handle), status)
        }
    }

    /// Advances to the next row, and returns false if there is none.
    fn step(&self, ctx: Ctx<'_>) -> rquickjs::Result<bool> {
        // SAFETY: `handle` is valid.
        let (status, database) = unsafe { (ffi::sqlite3_step(self.handle), ffi::sqlite3_db_handle(self.handle)) };
        check_status(&ctx, database, status).map(|()| status == ffi::SQLITE_ROW)
    }

    fn read_row<'js>(&self, ctx: Ctx<'js>, uses_bigint: bool) -> rquickjs::Result<Vec<Value<'js>>> {
        // SAFETY: `handle` is valid, and the indexes are in range.
        unsafe {
            let indexes = 0..ffi::sqlite3_data_count(self.handle);
            indexes
                .map(|index| convert_to_js(&ctx, ffi::sqlite3_column_value(self.handle, index), uses_bigint))
                .collect()
        }
    }

    fn reset(&self, ctx: Ctx<'_>, reports_error: bool) -> rquickjs::Result<()> {
        // SAFETY: `handle` is valid.
        let (status, database) = unsafe { (ffi::sqlite3_reset(self.handle), ffi::sqlite3_db_handle(self.handle)) };
        if reports_error { check_status(&ctx, database, status) } else { Ok(()) }
    }

    fn clear_bindings(&self) {
        // SAFETY: `handle` is valid.
        unsafe { ffi::sqlite3_clear_bindings(self.handle) };
    }

    fn list_parameter_names(&self) -> Vec<Option<String>> {
        // SAFETY: `handle` is valid, and the indexes are in range.
        unsafe {
            let indexes = 1..=ffi::sqlite3_bind_parameter_count(self.handle);
            indexes.map(|index| copy_c_string(ffi::sqlite3_bind_parameter_name(self.handle, index))).collect()
        }
    }

    /// Returns the name of each column, and the column, database, table and type that it comes from.
    fn list_columns(&self) -> Vec<Vec<Option<String>>> {
        let getters = [
            ffi::sqlite3_column_name,
            ffi::sqlite3_column_origin_name,
            ffi::sqlite3_column_database_name,
            ffi::sqlite3_column_table_name,
            ffi::sqlite3_column_decltype,
        ];
        // SAFETY: `handle` is valid, and the indexes are in range.
        unsafe {
            let indexes = 0..ffi::sqlite3_column_count(self.handle);
            indexes.map(|index| getters.map(|get| copy_c_string(get(self.handle, index))).to_vec()).collect()
        }
    }

    fn get_sql(&self) -> Option<String> {
        // SAFETY: `handle` is valid.
        unsafe { copy_c_string(ffi::sqlite3_sql(self.handle)) }
    }

    fn get_expanded_sql(&self) -> Option<String> {
        // SAFETY: `handle` is valid, and the caller owns the returned string.
        unsafe {
            let pointer = ffi::sqlite3_expanded_sql(self.handle);
            let sql = copy_c_string(pointer);
            ffi::sqlite3_free(pointer.cast());
            sql
        }
    }
}

impl Drop for Statement {
    fn drop(&mut self) {
        // SAFETY: `handle` is valid. `sqlite3_close_v2` keeps a closed connection allocated for this call.
        unsafe { ffi::sqlite3_finalize(self.handle) };
    }
}
