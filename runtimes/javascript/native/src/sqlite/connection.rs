//! A database connection.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_int};
use std::ptr::{null, null_mut};

use libsqlite3_sys as ffi;
use rquickjs::class::Trace;
use rquickjs::{Class, Ctx, Function, JsLifetime, Object, TypedArray, Value};

use super::callbacks::{self, Callback, call_function, call_without_arguments};
use super::session::Session;
use super::statement::Statement;
use super::values::{convert_integer, take_bytes};
use super::{check_status, copy_c_string};
use crate::engine::get_bytes;

type Bytes<'js> = TypedArray<'js, u8>;

unsafe extern "C" {
    /// libsqlite3-sys omits this function.
    fn sqlite3_close_v2(database: *mut ffi::sqlite3) -> c_int;
}

pub fn open_connection(ctx: Ctx<'_>, path: String, is_read_only: bool) -> rquickjs::Result<Connection> {
    let access =
        if is_read_only { ffi::SQLITE_OPEN_READONLY } else { ffi::SQLITE_OPEN_READWRITE | ffi::SQLITE_OPEN_CREATE };
    let connection = Connection { handle: Cell::new(null_mut()), authorizer: RefCell::new(None) };
    let (path, flags) = (CString::new(path)?, access | ffi::SQLITE_OPEN_URI);
    // SAFETY: `path` is a C string. A handle is returned even after a failure, and dropping `connection` closes it.
    connection
        .check(&ctx, unsafe { ffi::sqlite3_open_v2(path.as_ptr(), connection.handle.as_ptr(), flags, null()) })?;
    Ok(connection)
}

/// `handle` is valid until `close`, after which it is null. `SQLITE_ENABLE_API_ARMOR` makes null an error.
#[derive(Trace, JsLifetime)]
#[rquickjs::class]
pub struct Connection {
    #[qjs(skip_trace)]
    handle: Cell<*mut ffi::sqlite3>,
    #[qjs(skip_trace)]
    authorizer: RefCell<Option<Box<Callback>>>,
}

impl Connection {
    fn check(&self, ctx: &Ctx<'_>, status: c_int) -> rquickjs::Result<()> {
        check_status(ctx, self.handle.get(), status)
    }
}

#[rquickjs::methods(rename_all = "camelCase")]
impl Connection {
    /// Rolls back and unlocks at once, although statements that are still referenced delay the deallocation.
    fn close(&self) {
        let handle = self.handle.replace(null_mut());
        if handle.is_null() {
            return;
        }
        // SAFETY: `handle` is valid, and so are the statements that SQLite lists.
        unsafe {
            ffi::sqlite3_set_authorizer(handle, None, null_mut());
            let mut statement = ffi::sqlite3_next_stmt(handle, null_mut());
            while !statement.is_null() {
                ffi::sqlite3_reset(statement);
                statement = ffi::sqlite3_next_stmt(handle, statement);
            }
            ffi::sqlite3_exec(handle, c"ROLLBACK".as_ptr(), None, null_mut(), null_mut());
            sqlite3_close_v2(handle);
        }
    }

    fn execute(&self, ctx: Ctx<'_>, sql: String) -> rquickjs::Result<()> {
        let sql = CString::new(sql)?;
        // SAFETY: `sql` is a C string.
        self.check(&ctx, unsafe { ffi::sqlite3_exec(self.handle.get(), sql.as_ptr(), None, null_mut(), null_mut()) })
    }

    fn prepare(&self, ctx: Ctx<'_>, sql: String) -> rquickjs::Result<Statement> {
        let (mut handle, length) = (null_mut(), sql.len() as c_int);
        // SAFETY: `sql` has `length` bytes.
        let status = unsafe {
            ffi::sqlite3_prepare_v2(self.handle.get(), sql.as_ptr().cast(), length, &raw mut handle, null_mut())
        };
        let statement = Statement { handle };
        self.check(&ctx, status).map(|()| statement)
    }

    /// Sets one of the boolean `SQLITE_DBCONFIG_` options.
    fn set_option(&self, ctx: Ctx<'_>, option: c_int, is_enabled: bool) -> rquickjs::Result<()> {
        let value = c_int::from(is_enabled);
        // SAFETY: The boolean options take a value and an optional output pointer.
        self.check(&ctx, unsafe { ffi::sqlite3_db_config(self.handle.get(), option, value, null_mut::<c_int>()) })
    }

    /// Returns the previous limit. A negative `value` leaves it unchanged.
    fn set_limit(&self, limit: c_int, value: c_int) -> c_int {
        // SAFETY: See the type's invariant.
        unsafe { ffi::sqlite3_limit(self.handle.get(), limit, value) }
    }

    fn is_in_transaction(&self) -> bool {
        // SAFETY: See the type's invariant.
        unsafe { ffi::sqlite3_get_autocommit(self.handle.get()) == 0 }
    }

    /// Returns the number of rows that the last statement changed, and the last inserted row ID.
    fn get_changes<'js>(&self, ctx: Ctx<'js>, uses_bigint: bool) -> rquickjs::Result<Vec<Value<'js>>> {
        let handle = self.handle.get();
        // SAFETY: See the type's invariant.
        let integers = unsafe { [ffi::sqlite3_changes64(handle), ffi::sqlite3_last_insert_rowid(handle)] };
        integers.into_iter().map(|integer| convert_integer(&ctx, integer, uses_bigint)).collect()
    }

    fn get_path(&self, schema: String) -> rquickjs::Result<Option<String>> {
        // SAFETY: The argument is a C string, and the result is one or null.
        Ok(unsafe { copy_c_string(ffi::sqlite3_db_filename(self.handle.get(), CString::new(schema)?.as_ptr())) })
    }

    fn create_function<'js>(
        &self,
        ctx: Ctx<'js>,
        options: Object<'js>,
        function: Function<'js>,
    ) -> rquickjs::Result<()> {
        let name = CString::new(options.get::<_, String>("name")?)?;
        let (argument_count, flags) =
            (options.get("argumentCount")?, options.get::<_, c_int>("flags")? | ffi::SQLITE_UTF8);
        let kind: String = options.get("kind")?;
        let callback = Box::into_raw(Callback::new(function, options.get("usesBigInt")?)).cast();
        let (handle, destroy) = (self.handle.get(), Some(callbacks::destroy_callback as _));
        let is_window = kind == "window";
        // SAFETY: `name` is a C string, and SQLite passes `callback` to `destroy` even after a failure.
        let status = unsafe {
            if kind == "scalar" {
                let call = Some(call_function::<{ callbacks::CALL_PHASE }> as _);
                let name = name.as_ptr();
                ffi::sqlite3_create_function_v2(
                    handle,
                    name,
                    argument_count,
                    flags,
                    callback,
                    call,
                    None,
                    None,
                    destroy,
                )
            } else {
                ffi::sqlite3_create_window_function(
                    handle,
                    name.as_ptr(),
                    argument_count,
                    flags,
                    callback,
                    Some(call_function::<{ callbacks::STEP_PHASE }>),
                    Some(call_without_arguments::<{ callbacks::FINAL_PHASE }>),
                    is_window.then_some(call_without_arguments::<{ callbacks::VALUE_PHASE }>),
                    is_window.then_some(call_function::<{ callbacks::INVERSE_PHASE }>),
                    destroy,
                )
            }
        };
        self.check(&ctx, status)
    }

    fn set_authorizer(&self, function: Option<Function<'_>>) {
        let mut callback = function.map(|function| Callback::new(function, false));
        let pointer = callback.as_deref_mut().map_or(null_mut(), std::ptr::from_mut);
        let call = callback.is_some().then_some(callbacks::call_authorizer as _);
        // SAFETY: `authorizer` keeps the callback until it is replaced or the connection is closed.
        unsafe { ffi::sqlite3_set_authorizer(self.handle.get(), call, pointer.cast()) };
        self.authorizer.replace(callback);
    }

    fn serialize<'js>(&self, ctx: Ctx<'js>, schema: String) -> rquickjs::Result<Bytes<'js>> {
        let mut length = 0;
        // SAFETY: The schema is a C string, and the caller owns the returned buffer.
        unsafe {
            let bytes = ffi::sqlite3_serialize(self.handle.get(), CString::new(schema)?.as_ptr(), &raw mut length, 0);
            self.check(&ctx, if bytes.is_null() && length != 0 { ffi::SQLITE_ERROR } else { ffi::SQLITE_OK })?;
            take_bytes(ctx, bytes.cast(), length as c_int)
        }
    }

    fn deserialize(&self, ctx: Ctx<'_>, schema: String, image: Bytes<'_>) -> rquickjs::Result<()> {
        let flags = ffi::SQLITE_DESERIALIZE_FREEONCLOSE | ffi::SQLITE_DESERIALIZE_RESIZEABLE;
        let schema = CString::new(schema)?;
        // SAFETY: The copy has the length of `image`, and SQLite takes ownership of it.
        unsafe {
            let image = get_bytes(&image);
            let (copy, length) = (ffi::sqlite3_malloc64(image.len() as u64).cast::<u8>(), image.len() as i64);
            if !copy.is_null() {
                copy.copy_from_nonoverlapping(image.as_ptr(), image.len());
            }
            self.check(&ctx, ffi::sqlite3_deserialize(self.handle.get(), schema.as_ptr(), copy, length, length, flags))
        }
    }

    /// Replaces the database `schema` with `source_schema` of `source`, and returns the number of pages.
    fn copy_from(
        &self,
        ctx: Ctx<'_>,
        schema: String,
        source: Class<'_, Self>,
        source_schema: String,
    ) -> rquickjs::Result<c_int> {
        let (schema, source_schema) = (CString::new(schema)?, CString::new(source_schema)?);
        let (target, source) = (self.handle.get(), source.borrow().handle.get());
        // SAFETY: The schemas are C strings, and the backup is finished before this returns.
        unsafe {
            let backup = ffi::sqlite3_backup_init(target, schema.as_ptr(), source, source_schema.as_ptr());
            self.check(&ctx, if backup.is_null() { ffi::SQLITE_ERROR } else { ffi::SQLITE_OK })?;
            let (status, page_count) = (ffi::sqlite3_backup_step(backup, -1), ffi::sqlite3_backup_pagecount(backup));
            ffi::sqlite3_backup_finish(backup);
            self.check(&ctx, status).map(|()| page_count)
        }
    }

    /// Without a `table`, the session records all tables.
    fn create_session(&self, ctx: Ctx<'_>, schema: String, table: Option<String>) -> rquickjs::Result<Session> {
        let (schema, table) = (CString::new(schema)?, table.map(CString::new).transpose()?);
        let mut handle = null_mut();
        // SAFETY: The names are C strings, and `handle` is valid after a success.
        unsafe {
            self.check(&ctx, ffi::sqlite3session_create(self.handle.get(), schema.as_ptr(), &raw mut handle))?;
            self.check(
                &ctx,
                ffi::sqlite3session_attach(handle, table.as_ref().map_or(null(), |table| table.as_ptr())),
            )?;
        }
        Ok(Session { handle })
    }

    /// Returns false if the handler of a conflict aborted.
    fn apply_changeset(&self, ctx: Ctx<'_>, changeset: Bytes<'_>, function: Function<'_>) -> rquickjs::Result<bool> {
        let mut callback = Callback::new(function, false);
        // SAFETY: The changeset is copied before any JavaScript runs, and `callback` outlives the call.
        let status = unsafe {
            let mut changeset = get_bytes(&changeset).to_vec();
            ffi::sqlite3changeset_apply(
                self.handle.get(),
                changeset.len() as c_int,
                changeset.as_mut_ptr().cast(),
                Some(callbacks::call_table_filter),
                Some(callbacks::call_conflict_handler),
                (&raw mut *callback).cast(),
            )
        };
        let is_aborted = status == ffi::SQLITE_ABORT;
        self.check(&ctx, if is_aborted { ffi::SQLITE_OK } else { status }).map(|()| !is_aborted)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}
