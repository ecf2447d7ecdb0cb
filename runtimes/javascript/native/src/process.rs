//! The command line, the environment and the exit status.

use rquickjs::prelude::List;
use rquickjs::{Ctx, Function, Object};
use wasip2::cli::{environment, exit};

use crate::stdio;

pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    let get_environment = || environment::get_environment().into_iter().map(List).collect::<Vec<_>>();
    exports.set("getArguments", Function::new(ctx.clone(), environment::get_arguments)?)?;
    exports.set("getEnvironment", Function::new(ctx.clone(), get_environment)?)?;
    // As on POSIX systems, only the low 8 bits of the status are kept.
    exports.set("exit", Function::new(ctx.clone(), |status: i32| -> () { exit_with_status(status as u8) })?)
}

/// Makes relative paths resolve against the host's initial working directory, if that exists.
pub fn enter_initial_directory() {
    if let Some(directory) = environment::initial_cwd() {
        std::env::set_current_dir(directory).ok();
    }
}

/// Ends the process after a failure of the runtime itself.
pub fn exit_with_error(message: &str) -> ! {
    stdio::write_bytes(stdio::STDERR, format!("the JavaScript runtime failed: {message}\n").as_bytes());
    exit_with_status(1)
}

fn exit_with_status(status: u8) -> ! {
    stdio::flush_output();
    exit::exit_with_code(status);
    unreachable!("exit-with-code returned")
}
