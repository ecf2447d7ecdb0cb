//! Actions that exhaust a resource: CPU time, memory, stack, handles or output.

use std::hint::black_box;
use std::io::Write;
use std::time::Duration;

use wasip2::clocks::monotonic_clock;
use wasip2::http::types::Fields;

use crate::toolpen::plugin::report;
use crate::{ActionResult, JsonArguments, NamedTestAction, build_done_result, to_failure};

pub const RESOURCE_EXHAUSTION_ACTIONS: &[NamedTestAction] = &[
    ("spin", busy_loop_forever),
    ("spin_in_host", loop_on_host_calls),
    ("sleep", sleep),
    ("allocate", allocate_memory),
    ("recurse", |args| Ok(recurse_to_depth(args.get_u64("depth")).to_string())),
    ("handles", allocate_handles),
    ("hoard", leak_header_fields),
    ("random", |args| Ok(wasip2::random::random::get_random_bytes(args.get_u64("bytes")).len().to_string())),
    ("big", |args| Ok("x".repeat(args.get_u64("bytes") as usize))),
    ("flood", flood_output),
];

fn busy_loop_forever(_: &JsonArguments) -> ActionResult {
    loop {
        black_box(());
    }
}

/// Loops forever on host calls that return immediately.
fn loop_on_host_calls(_: &JsonArguments) -> ActionResult {
    loop {
        monotonic_clock::subscribe_duration(0).block();
        black_box(wasip2::random::random::get_random_bytes(4096));
    }
}

fn sleep(args: &JsonArguments) -> ActionResult {
    std::thread::sleep(Duration::from_millis(args.get_u64("ms")));
    build_done_result()
}

fn allocate_memory(args: &JsonArguments) -> ActionResult {
    for _ in 0..args.get_u64("mib") {
        black_box(vec![1_u8; 1 << 20]).leak();
    }
    build_done_result()
}

#[inline(never)]
fn recurse_to_depth(depth: u64) -> u64 {
    if depth == 0 { 0 } else { black_box(recurse_to_depth(black_box(depth - 1))) + 1 }
}

fn allocate_handles(args: &JsonArguments) -> ActionResult {
    let pollables: Vec<_> = (0..args.get_u64("count")).map(|_| monotonic_clock::subscribe_duration(u64::MAX)).collect();
    Ok(pollables.len().to_string())
}

/// Makes the host allocate `count` header values of `bytes` bytes each, from a single guest buffer.
fn leak_header_fields(args: &JsonArguments) -> ActionResult {
    let value = vec![b'x'; args.get_u64("bytes") as usize];
    for _ in 0..args.get_u64("count") {
        let fields = Fields::new();
        fields.append("x-hoard", &value).map_err(to_failure)?;
        std::mem::forget(fields);
    }
    build_done_result()
}

fn flood_output(args: &JsonArguments) -> ActionResult {
    let line = "x".repeat(args.get_u64("bytes") as usize);
    for index in 0..args.get_u64("count") {
        match args.get_str("with") {
            "log" => report::log(report::Level::Emergency, &line),
            "progress" => report::progress(index as f64, None, Some(&line)),
            "stdout" => drop(writeln!(std::io::stdout(), "{line}")),
            _ => drop(writeln!(std::io::stderr(), "{line}")),
        }
    }
    build_done_result()
}
