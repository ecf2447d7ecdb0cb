//! The standard streams. They are opened at first use, so that a snapshot holds no handle.

use std::cell::LazyCell;

use rquickjs::{Ctx, Function, Object, TypedArray, Value};
use wasip2::cli::{stderr, stdin, stdout};
use wasip2::io::streams::{OutputStream, StreamError};

use crate::byte_streams::{ByteReader, throw_coded_error};
use crate::engine::get_bytes;
use crate::text::with_utf8;

pub const STDERR: u32 = 2;

thread_local! {
    static INPUT: ByteReader =
        ByteReader::new(stdin::get_stdin(), |ctx, error| throw_coded_error(ctx, "EIO", &error.to_debug_string()));
    static OUTPUTS: [LazyCell<OutputStream>; 2] = [LazyCell::new(stdout::get_stdout), LazyCell::new(stderr::get_stderr)];
}

pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    exports.set("getInputPollableId", Function::new(ctx.clone(), || INPUT.with(|input| input.pollable.id))?)?;
    exports.set("readInput", Function::new(ctx.clone(), |ctx: Ctx<'js>| INPUT.with(|input| input.read(&ctx)))?)?;
    exports.set("writeOutput", Function::new(ctx.clone(), write_output)?)
}

/// Writes a string as UTF-8, or a `Uint8Array`. Returns false if the stream is closed.
fn write_output(descriptor: u32, chunk: Value<'_>) -> rquickjs::Result<bool> {
    if let Some(text) = chunk.as_string() {
        return with_utf8(text, |bytes| write_bytes(descriptor, bytes));
    }
    let array = TypedArray::from_value(chunk)?;
    // SAFETY: Writing runs no JavaScript.
    Ok(write_bytes(descriptor, unsafe { get_bytes(&array) }))
}

/// Blocks until the host has accepted all of `bytes`, as Node.js does for a pipe.
pub fn write_bytes(descriptor: u32, bytes: &[u8]) -> bool {
    OUTPUTS.with(|outputs| write_all(&outputs[usize::from(descriptor == STDERR)], bytes).is_ok())
}

pub fn flush_output() {
    OUTPUTS.with(|outputs| outputs.iter().for_each(|output| drop(output.blocking_flush())));
}

fn write_all(stream: &OutputStream, mut bytes: &[u8]) -> Result<(), StreamError> {
    while !bytes.is_empty() {
        let capacity = usize::try_from(stream.check_write()?).unwrap_or(usize::MAX);
        if capacity == 0 {
            stream.subscribe().block();
            continue;
        }
        let (chunk, rest) = bytes.split_at(capacity.min(bytes.len()));
        stream.write(chunk)?;
        bytes = rest;
    }
    Ok(())
}
