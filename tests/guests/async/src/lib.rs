//! A test component with async exports and WASI 0.3 imports. It does not use `toolpen:plugin`, so each exported
//! function is a tool.

mod files;
mod network;
mod runtime;

use std::fmt::Debug;

wit_bindgen::generate!({ world: "async-component" });

struct AsyncComponent;
export!(AsyncComponent);

const NANOSECONDS_PER_MILLISECOND: u64 = 1_000_000;

fn format_error(error: impl Debug) -> String {
    format!("{error:?}")
}
