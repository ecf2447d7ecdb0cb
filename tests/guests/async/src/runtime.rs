//! Implements the `runtime` interface.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use futures::future::join_all;
use wasip3::cli::{environment, stderr, stdin, stdout};
use wasip3::clocks::{monotonic_clock, system_clock};
use wasip3::http::types::Fields;
use wasip3::wit_stream;
use wit_bindgen::{StreamReader, yield_async};

use crate::exports::test::async_component::runtime::{Guest, HandleKind};
use crate::{AsyncComponent, NANOSECONDS_PER_MILLISECOND};

impl Guest for AsyncComponent {
    async fn echo(text: String) -> String {
        yield_async().await;
        text
    }

    async fn count_calls() -> u32 {
        static CALL_COUNT: AtomicU32 = AtomicU32::new(0);
        CALL_COUNT.fetch_add(1, Ordering::Relaxed) + 1
    }

    async fn sleep(milliseconds: u64) -> u64 {
        let start = monotonic_clock::now();
        monotonic_clock::wait_for(milliseconds * NANOSECONDS_PER_MILLISECOND).await;
        (monotonic_clock::now() - start) / NANOSECONDS_PER_MILLISECOND
    }

    async fn get_time() -> i64 {
        system_clock::now().seconds
    }

    async fn get_random_bytes(length: u64) -> Vec<u8> {
        wasip3::random::random::get_random_bytes(length)
    }

    async fn get_environment() -> Vec<(String, String)> {
        environment::get_environment()
    }

    async fn read_stdin() -> String {
        let (contents, _result) = stdin::read_via_stream();
        String::from_utf8_lossy(&contents.collect().await).into_owned()
    }

    async fn print(stdout: String, stderr: String, trap: bool) {
        write_text(stdout, stdout::write_via_stream).await;
        write_text(stderr, stderr::write_via_stream).await;
        if trap {
            std::process::abort();
        }
    }

    async fn spin(yields: bool) {
        loop {
            if black_box(yields) {
                yield_async().await;
            }
        }
    }

    async fn allocate(mebibytes: u32) {
        black_box(vec![1u8; (mebibytes as usize) << 20]);
    }

    async fn open_handles(kind: HandleKind, count: u32) {
        match kind {
            HandleKind::Fields => drop(Vec::from_iter((0..count).map(|_| Fields::new()))),
            HandleKind::Streams => drop(Vec::from_iter((0..count).map(|_| wit_stream::new::<u8>()))),
            HandleKind::Timers => {
                join_all((0..count).map(|_| monotonic_clock::wait_for(100 * NANOSECONDS_PER_MILLISECOND))).await;
            }
        }
    }
}

async fn write_text<F: IntoFuture>(text: String, write_via_stream: fn(StreamReader<u8>) -> F) {
    let (mut writer, reader) = wit_stream::new();
    let completion = write_via_stream(reader);
    writer.write_all(text.into_bytes()).await;
    drop(writer);
    completion.await;
}
