//! Lets SQLite call JavaScript. An exception stays pending until `check_status` propagates it.

use std::ffi::{c_char, c_int, c_void};

use libsqlite3_sys as ffi;
use rquickjs::function::IntoArgs;
use rquickjs::{Ctx, FromJs, Function, Value};

use super::copy_c_string;
use super::values::{SqlValue, convert_to_js};

pub struct Callback {
    function: Function<'static>,
    uses_bigint: bool,
}

impl Callback {
    pub fn new(function: Function<'_>, uses_bigint: bool) -> Box<Self> {
        // SAFETY: The context is never freed, and the function holds a reference to itself and to the context.
        let function = unsafe { std::mem::transmute::<Function<'_>, Function<'static>>(function) };
        Box::new(Self { function, uses_bigint })
    }

    fn get_context(&self) -> &Ctx<'static> {
        self.function.ctx()
    }

    /// Returns `None` if this call or an earlier one has thrown.
    fn call<T: FromJs<'static>>(&self, arguments: impl IntoArgs<'static>) -> Option<T> {
        if self.get_context().has_exception() { None } else { self.function.call(arguments).ok() }
    }
}

pub unsafe extern "C" fn destroy_callback(callback: *mut c_void) {
    // SAFETY: SQLite calls this once, with a pointer from `Box::into_raw`.
    drop(unsafe { Box::from_raw(callback.cast::<Callback>()) });
}

/// The phases of a function, as `core/sqlite/functions.ts` numbers them.
pub const CALL_PHASE: u32 = 0;
pub const STEP_PHASE: u32 = 1;
pub const INVERSE_PHASE: u32 = 2;
pub const VALUE_PHASE: u32 = 3;
pub const FINAL_PHASE: u32 = 4;

/// Calls a function's callback with the phase, the ID of the aggregation, and the SQL arguments.
pub unsafe extern "C" fn call_function<const PHASE: u32>(
    context: *mut ffi::sqlite3_context,
    argument_count: c_int,
    arguments: *mut *mut ffi::sqlite3_value,
) {
    // SAFETY: SQLite passes a live context with a `Callback`, and `argument_count` values. It copies the result.
    unsafe {
        let callback = &*ffi::sqlite3_user_data(context).cast::<Callback>();
        let aggregation_id = if PHASE == CALL_PHASE { 0 } else { ffi::sqlite3_aggregate_context(context, 1).addr() };
        let convert = |index| convert_to_js(callback.get_context(), *arguments.add(index), callback.uses_bigint);
        let values = (0..argument_count as usize).map(convert).collect::<Result<Vec<_>, _>>().ok();
        let result = values.and_then(|values| callback.call::<Value>((PHASE, aggregation_id, values)));
        let copy = ffi::SQLITE_TRANSIENT();
        match result.and_then(|value| SqlValue::from_js(value).ok()) {
            None => ffi::sqlite3_result_error(context, c"a JavaScript function failed".as_ptr(), -1),
            Some(SqlValue::Null) => {}
            Some(SqlValue::Integer(integer)) => ffi::sqlite3_result_int64(context, integer),
            Some(SqlValue::Real(number)) => ffi::sqlite3_result_double(context, number),
            Some(SqlValue::Text(text)) => {
                ffi::sqlite3_result_text(context, text.as_ptr().cast(), text.len() as _, copy)
            }
            Some(SqlValue::Blob(blob)) => {
                ffi::sqlite3_result_blob(context, blob.as_ptr().cast(), blob.len() as _, copy)
            }
        }
    }
}

pub unsafe extern "C" fn call_without_arguments<const PHASE: u32>(context: *mut ffi::sqlite3_context) {
    // SAFETY: No argument is read.
    unsafe { call_function::<PHASE>(context, 0, std::ptr::null_mut()) }
}

pub unsafe extern "C" fn call_authorizer(
    callback: *mut c_void,
    action: c_int,
    first_argument: *const c_char,
    second_argument: *const c_char,
    database_name: *const c_char,
    trigger_name: *const c_char,
) -> c_int {
    // SAFETY: SQLite passes a `Callback`, and C strings or null.
    unsafe {
        let details = [first_argument, second_argument, database_name, trigger_name].map(|text| copy_c_string(text));
        (*callback.cast::<Callback>()).call((action, details.to_vec())).unwrap_or(ffi::SQLITE_DENY)
    }
}

/// A changeset's callback gets a table name to filter, or the type of a conflict to resolve.
pub unsafe extern "C" fn call_table_filter(callback: *mut c_void, table_name: *const c_char) -> c_int {
    // SAFETY: SQLite passes a `Callback` and a C string.
    unsafe { (*callback.cast::<Callback>()).call((copy_c_string(table_name),)).unwrap_or(0) }
}

pub unsafe extern "C" fn call_conflict_handler(
    callback: *mut c_void,
    conflict_type: c_int,
    _: *mut ffi::sqlite3_changeset_iter,
) -> c_int {
    // SAFETY: SQLite passes a `Callback`.
    unsafe { &*callback.cast::<Callback>() }.call((conflict_type,)).unwrap_or(ffi::SQLITE_CHANGESET_ABORT)
}
