//! Compiles and evaluates code, and connects QuickJS's module loader to the hooks in `core/modules/`.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{NonNull, null_mut};

use rquickjs::promise::PromiseState;
use rquickjs::qjs::{self, JSContext, JSModuleDef, JSValue};
use rquickjs::{Array, Ctx, Function, Object, Persistent, Promise, TypedArray, Value};

use crate::engine::{engine_set_external_source, get_bytes, take_value};
use crate::files::read_file;
use crate::text::with_utf8;

thread_local! {
    /// An object with the methods `resolve`, `load` and `initializeImportMeta`.
    static HOOKS: RefCell<Option<Persistent<Object<'static>>>> = const { RefCell::new(None) };
}

pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    exports.set("compileFile", Function::new(ctx.clone(), compile_file_to_bytecode)?)?;
    exports.set("evaluateBytecode", Function::new(ctx.clone(), evaluate_bytecode)?)?;
    exports.set("evaluateBytecodeFile", Function::new(ctx.clone(), evaluate_bytecode_file)?)?;
    exports.set("evaluateScript", Function::new(ctx.clone(), evaluate_script)?)?;
    exports.set("evaluateModuleSync", Function::new(ctx.clone(), evaluate_module_sync)?)?;
    exports.set("setModuleHooks", Function::new(ctx.clone(), set_module_hooks)?)
}

pub fn evaluate_script_file<'js>(ctx: &Ctx<'js>, path: &str) -> rquickjs::Result<Value<'js>> {
    evaluate(compile_file(ctx, path, false)?)
}

fn compile_file_to_bytecode(ctx: Ctx<'_>, path: String, is_module: bool) -> rquickjs::Result<TypedArray<'_, u8>> {
    let compiled = compile_file(&ctx, &path, is_module)?;
    let context = ctx.as_raw().as_ptr();
    let mut length = 0;
    // SAFETY: QuickJS returns `length` bytes, which are valid until they are freed below.
    unsafe {
        let bytes =
            qjs::JS_WriteObject(context, &raw mut length, compiled.as_raw(), qjs::JS_WRITE_OBJ_BYTECODE as c_int);
        if bytes.is_null() {
            return Err(rquickjs::Error::Exception);
        }
        let bytecode = TypedArray::new_copy(ctx.clone(), std::slice::from_raw_parts(bytes, length as usize));
        qjs::js_free(context, bytes.cast());
        bytecode
    }
}

fn evaluate_bytecode<'js>(ctx: Ctx<'js>, bytecode: TypedArray<'js, u8>) -> rquickjs::Result<Value<'js>> {
    // SAFETY: The caller passes a script, and reading one runs no JavaScript.
    evaluate(read_bytecode(&ctx, unsafe { get_bytes(&bytecode) })?)
}

/// Evaluates the module in the bytecode file at `path`, and returns its promise.
fn evaluate_bytecode_file(ctx: Ctx<'_>, path: String) -> rquickjs::Result<Value<'_>> {
    let module = read_bytecode(&ctx, &read_file(&ctx, &path)?)?;
    // SAFETY: `module` is a live value of `ctx`.
    if unsafe { qjs::JS_ResolveModule(ctx.as_raw().as_ptr(), module.as_raw()) } < 0 {
        return Err(rquickjs::Error::Exception);
    }
    initialize_import_meta(&module)?;
    evaluate(module)
}

fn evaluate_script<'js>(ctx: Ctx<'js>, source: rquickjs::String<'js>, name: String) -> rquickjs::Result<Value<'js>> {
    evaluate(compile(&ctx, &mut with_utf8(&source, <[u8]>::to_vec)?, &name, false)?)
}

/// Evaluates a module and returns its namespace, or `undefined` if it awaits at the top level.
fn evaluate_module_sync(ctx: Ctx<'_>, source: String, name: String) -> rquickjs::Result<Option<Value<'_>>> {
    let module = compile(&ctx, &mut source.into_bytes(), &name, true)?;
    let promise: Promise = evaluate(module.clone())?.get()?;
    if promise.state() == PromiseState::Pending {
        return Ok(None);
    }
    let context = ctx.as_raw().as_ptr();
    // SAFETY: `promise` and `module` are live values of `ctx`.
    unsafe {
        qjs::JS_PromiseMarkAsHandled(context, promise.as_raw());
        promise.result::<Value>().transpose()?;
        take_value(&ctx, qjs::JS_GetModuleNamespace(context, get_module_definition(&module))).map(Some)
    }
}

/// Compiles the file at `path`. Its functions refer to their text by position in that file.
fn compile_file<'js>(ctx: &Ctx<'js>, path: &str, is_module: bool) -> rquickjs::Result<Value<'js>> {
    let mut source = read_file(ctx, path)?;
    // Reserving keeps the address stable when the terminator is appended.
    source.reserve_exact(1);
    engine_set_external_source(source.as_ptr(), source.len());
    let compiled = compile(ctx, &mut source, path, is_module);
    engine_set_external_source(std::ptr::null(), 0);
    compiled
}

fn compile<'js>(ctx: &Ctx<'js>, source: &mut Vec<u8>, name: &str, is_module: bool) -> rquickjs::Result<Value<'js>> {
    let flags = qjs::JS_EVAL_FLAG_COMPILE_ONLY | if is_module { qjs::JS_EVAL_TYPE_MODULE } else { 0 };
    let (name, length) = (CString::new(name)?, source.len());
    source.push(0);
    // SAFETY: `source` has `length` bytes and a terminator.
    unsafe {
        take_value(
            ctx,
            qjs::JS_Eval(ctx.as_raw().as_ptr(), source.as_ptr().cast(), length as _, name.as_ptr(), flags as c_int),
        )
    }
}

fn read_bytecode<'js>(ctx: &Ctx<'js>, bytecode: &[u8]) -> rquickjs::Result<Value<'js>> {
    let flags = qjs::JS_READ_OBJ_BYTECODE as c_int;
    // SAFETY: The bytecode was written by this build of the runtime.
    unsafe { take_value(ctx, qjs::JS_ReadObject(ctx.as_raw().as_ptr(), bytecode.as_ptr(), bytecode.len() as _, flags)) }
}

fn evaluate(compiled: Value<'_>) -> rquickjs::Result<Value<'_>> {
    let context = compiled.ctx().as_raw().as_ptr();
    // SAFETY: `JS_EvalFunction` consumes the reference that is created for it.
    unsafe { take_value(compiled.ctx(), qjs::JS_EvalFunction(context, qjs::JS_DupValue(context, compiled.as_raw()))) }
}

fn get_module_definition(module: &Value<'_>) -> *mut JSModuleDef {
    // SAFETY: This only extracts the pointer.
    unsafe { qjs::JS_VALUE_GET_PTR(module.as_raw()).cast() }
}

fn initialize_import_meta(module: &Value<'_>) -> rquickjs::Result<()> {
    let (ctx, definition) = (module.ctx(), get_module_definition(module));
    let context = ctx.as_raw().as_ptr();
    // SAFETY: `definition` is a live module of `ctx`.
    let (name, meta) = unsafe {
        let name = qjs::JS_GetModuleName(context, definition);
        let name_string = qjs::JS_AtomToString(context, name);
        qjs::JS_FreeAtom(context, name);
        (take_value(ctx, name_string)?, take_value(ctx, qjs::JS_GetImportMeta(context, definition))?)
    };
    get_hook(ctx, "initializeImportMeta")?.call((meta, name))
}

fn set_module_hooks<'js>(ctx: Ctx<'js>, hooks: Object<'js>) {
    HOOKS.set(Some(Persistent::save(&ctx, hooks)));
    // SAFETY: The callbacks do not use the opaque pointer.
    unsafe {
        let runtime = qjs::JS_GetRuntime(ctx.as_raw().as_ptr());
        qjs::JS_SetModuleLoaderFunc(runtime, Some(resolve_module), Some(load_module), null_mut());
    }
}

fn get_hook<'js>(ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Function<'js>> {
    HOOKS.with_borrow(Clone::clone).expect("setModuleHooks was not called").restore(ctx)?.get(name)
}

/// Runs the body of a C callback, which returns null after it has thrown.
unsafe fn run_callback<T>(context: *mut JSContext, body: impl FnOnce(&Ctx<'_>) -> rquickjs::Result<*mut T>) -> *mut T {
    // SAFETY: QuickJS passes a live context.
    let ctx = unsafe { Ctx::from_raw(NonNull::new_unchecked(context)) };
    body(&ctx).unwrap_or_else(|error| {
        if !error.is_exception() {
            rquickjs::Exception::throw_type(&ctx, &error.to_string());
        }
        null_mut()
    })
}

unsafe extern "C" fn resolve_module(
    context: *mut JSContext,
    parent: *const c_char,
    specifier: *const c_char,
    _: *mut c_void,
) -> *mut c_char {
    // SAFETY: QuickJS passes C strings, and frees the result.
    unsafe {
        run_callback(context, |ctx| {
            let arguments = (CStr::from_ptr(specifier).to_str()?, CStr::from_ptr(parent).to_str()?);
            let name = CString::new(get_hook(ctx, "resolve")?.call::<_, String>(arguments)?)?;
            Ok(qjs::js_strdup(context, name.as_ptr()))
        })
    }
}

/// The `load` hook returns a module's source, or an array of its exports' names and values in turn.
unsafe extern "C" fn load_module(context: *mut JSContext, name: *const c_char, _: *mut c_void) -> *mut JSModuleDef {
    // SAFETY: QuickJS passes a C string, and keeps each module alive.
    unsafe {
        run_callback(context, |ctx| {
            let name_text = CStr::from_ptr(name).to_str()?;
            let loaded: Value = get_hook(ctx, "load")?.call((name_text,))?;
            if let Some(source) = loaded.as_string() {
                let module = compile(ctx, &mut with_utf8(source, <[u8]>::to_vec)?, name_text, true)?;
                initialize_import_meta(&module)?;
                return Ok(get_module_definition(&module));
            }
            let definition = qjs::JS_NewCModule(context, name, Some(initialize_synthetic_module));
            for export_name in loaded.get::<Array>()?.iter::<Value>().step_by(2) {
                qjs::JS_AddModuleExport(context, definition, CString::new(export_name?.get::<String>()?)?.as_ptr());
            }
            qjs::JS_SetModulePrivateValue(context, definition, qjs::JS_DupValue(context, loaded.as_raw()));
            Ok(definition)
        })
    }
}

unsafe extern "C" fn initialize_synthetic_module(context: *mut JSContext, definition: *mut JSModuleDef) -> c_int {
    // SAFETY: `load_module` stored the array, and `JS_SetModuleExport` consumes the reference created for it.
    let result = unsafe {
        run_callback(context, |ctx| {
            let exports: Array = take_value(ctx, qjs::JS_GetModulePrivateValue(context, definition))?.get()?;
            for index in (0..exports.len()).step_by(2) {
                let name = CString::new(exports.get::<String>(index)?)?;
                let value: JSValue = qjs::JS_DupValue(context, exports.get::<Value>(index + 1)?.as_raw());
                qjs::JS_SetModuleExport(context, definition, name.as_ptr(), value);
            }
            Ok(definition)
        })
    };
    if result.is_null() { -1 } else { 0 }
}
