//! Gives a Go module a non-blocking stdin.
//!
//! Go has one thread on WASI preview 1, so a blocking read of stdin stops the goroutines that handle the requests. It
//! polls a descriptor that is flagged as non-blocking, but the adapter has no such flag for stdin.

use wasm_encoder::{BlockType, Function, MemArg, MemArgTarget};

/// The first parameter of each is the descriptor, and the result is an errno.
pub const STDIN_IMPORTS: [&str; 3] = ["fd_read", "fd_fdstat_get", "fd_fdstat_set_flags"];
const ERRNO_AGAIN: i32 = 6;
const FDFLAGS_NONBLOCK: i32 = 4;
const FDSTAT_FLAGS_FIELD: MemArg = MemArg { offset: 2, align: 1, target: MemArgTarget::Memory(0), ordering: None };

pub struct WrappedImport {
    pub name: &'static str,
    pub function_index: u32,
    pub type_index: u32,
}

impl WrappedImport {
    /// The global `has_polled` says that the previous read of stdin returned `EAGAIN`.
    pub fn build_wrapper(&self, has_polled: u32) -> Function {
        let mut function = Function::new([]);
        let mut code = function.instructions();
        code.local_get(0).i32_eqz().if_(BlockType::Empty);
        let parameter_count = match self.name {
            // Every other read fails. Go then waits until stdin is readable, so the next one does not block.
            "fd_read" => {
                code.global_get(has_polled).i32_eqz().global_set(has_polled);
                code.i32_const(ERRNO_AGAIN).global_get(has_polled).br_if(1).drop();
                4
            }
            "fd_fdstat_get" => {
                code.local_get(0).local_get(1).call(self.function_index);
                code.local_get(1).i32_const(FDFLAGS_NONBLOCK).i32_store16(FDSTAT_FLAGS_FIELD).return_();
                2
            }
            _ => {
                code.i32_const(0).return_();
                2
            }
        };
        code.end();
        for index in 0..parameter_count {
            code.local_get(index);
        }
        code.call(self.function_index).end();
        function
    }
}
