//! An echo plugin for hyper-mcp.
//!
//! Extism loads core modules without WASI 0.2. Without `std` and Extism's PDK, the `wasm32-wasip2` target can
//! build such a module, so no second target is required.

#![no_std]

extern crate alloc;

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde::Deserialize;
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

#[panic_handler]
fn handle_panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}

#[link(wasm_import_module = "extism:host/env")]
unsafe extern "C" {
    safe fn input_length() -> u64;
    safe fn input_load_u8(offset: u64) -> u8;
    safe fn input_load_u64(offset: u64) -> u64;
    safe fn alloc(length: u64) -> u64;
    safe fn store_u8(offset: u64, byte: u8);
    safe fn store_u64(offset: u64, word: u64);
    safe fn output_set(offset: u64, length: u64);
}

fn read_input() -> Vec<u8> {
    let length = input_length();
    let words = (0..length / 8).flat_map(|word| input_load_u64(word * 8).to_le_bytes());
    words.chain((length / 8 * 8..length).map(|offset| input_load_u8(offset))).collect()
}

fn write_output(result: &Value) -> i32 {
    let text = result.to_string();
    let (length, (words, rest)) = (text.len() as u64, text.as_bytes().as_chunks());
    let start = alloc(length);
    (start..).step_by(8).zip(words).for_each(|(offset, word)| store_u64(offset, u64::from_le_bytes(*word)));
    (start + length / 8 * 8..).zip(rest).for_each(|(offset, byte)| store_u8(offset, *byte));
    output_set(start, length);
    0
}

#[derive(Deserialize)]
struct PluginInput {
    request: ToolRequest,
}

#[derive(Deserialize)]
struct ToolRequest {
    arguments: EchoArguments,
}

#[derive(Deserialize)]
struct EchoArguments {
    text: String,
}

#[unsafe(no_mangle)]
extern "C" fn list_tools() -> i32 {
    let schema = json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] });
    write_output(&json!({ "tools": [{ "name": "echo", "inputSchema": schema }] }))
}

#[unsafe(no_mangle)]
extern "C" fn call_tool() -> i32 {
    let Ok(PluginInput { request }) = serde_json::from_slice(&read_input()) else { return 1 };
    write_output(&json!({ "content": [{ "type": "text", "text": request.arguments.text }] }))
}
