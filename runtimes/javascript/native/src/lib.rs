//! The JavaScript runtime's component. It creates the engine, and calls the JavaScript in `../core` for everything else.

mod bindings;
mod byte_streams;
mod collation;
mod diagnostics;
mod engine;
mod files;
mod http;
mod interrupts;
mod modules;
mod pollables;
mod process;
mod sqlite;
mod stdio;
mod tcp;
mod text;
mod time_zone;
mod tls;
mod zstandard;

use std::cell::OnceCell;

use rquickjs::{CatchResultExt, Ctx, Function, Object};

/// The imports from `runtime.wit`, and the export that `toolpen snapshot` calls.
mod wit {
    wit_bindgen::generate!({
        path: "wit",
        inline: "
            package toolpen:javascript;
            world javascript {
                include toolpen:runtime/runtime-imports@0.1.0;
                export wizer-initialize: func();
            }
        ",
        world: "toolpen:javascript/javascript",
        generate_all,
    });
}

/// Evaluates to a function that undoes wasm-rquickjs's changes to the language's built-in objects.
const INTRINSICS_SCRIPT: &str = "/toolpen/runtime/intrinsics.js";
/// Evaluates to a function that sets up the Node.js API.
const MAIN_SCRIPT: &str = "/toolpen/runtime/main.js";

thread_local! {
    static START_FUNCTION: OnceCell<Function<'static>> = const { OnceCell::new() };
}

struct Component;

wit::export!(Component with_types_in wit);
wasip2::cli::command::export!(Component);

impl wit::Guest for Component {
    fn wizer_initialize() {
        let start = get_start_function();
        files::close_preopens();
        engine::prepare_snapshot(start.ctx());
    }
}

impl wasip2::exports::cli::run::Guest for Component {
    /// Without a snapshot this initializes first, so a change to the JavaScript can be tried without taking one.
    fn run() -> Result<(), ()> {
        let start = get_start_function();
        node_builtins::resume_snapshot();
        engine::seed_random(start.ctx());
        process::enter_initial_directory();
        expect_success(start.ctx(), start.call::<_, ()>(()));
        Ok(())
    }
}

fn get_start_function() -> Function<'static> {
    START_FUNCTION.with(|function| function.get_or_init(initialize).clone())
}

/// Builds the state that a snapshot holds, and returns the function that runs the command line.
fn initialize() -> Function<'static> {
    let mut restore_intrinsics = None;
    let context = node_builtins::create_context(&mut |ctx| {
        // SAFETY: The context is never freed, and there is only one thread.
        let ctx = unsafe { Ctx::from_raw(ctx.as_raw()) };
        restore_intrinsics = Some(expect_success(&ctx, modules::evaluate_script_file(&ctx, INTRINSICS_SCRIPT)));
    });
    // SAFETY: As above.
    let ctx = unsafe { Ctx::from_raw(context.unwrap_or_else(|message| process::exit_with_error(&message))) };
    let call_main = || {
        restore_intrinsics.map_or(Ok(()), |restore| restore.get::<Function>()?.call(()))?;
        let host = Object::new(ctx.clone())?;
        host.set("bindings", bindings::create_bindings(&ctx)?)?;
        modules::evaluate_script_file(&ctx, MAIN_SCRIPT)?.get::<Function>()?.call((host,))
    };
    let start = expect_success(&ctx, call_main());
    node_builtins::finish_snapshot();
    start
}

fn expect_success<T>(ctx: &Ctx<'_>, result: rquickjs::Result<T>) -> T {
    result.catch(ctx).unwrap_or_else(|error| process::exit_with_error(&error.to_string()))
}
