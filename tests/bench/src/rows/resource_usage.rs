//! Rows that measure a server's memory and idle CPU use.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::context::BenchmarkContext;
use crate::home::TemporaryHome;
use crate::http::{HttpServerProcess, SessionMode, build_async_runtime};
use crate::measurement::PerformanceTarget::AtMost;
use crate::measurement::{BenchmarkWorkload, Measurement};
use crate::request::{CheckedRequest, generate_unique_text};
use crate::sampling::{sample_interleaved, unzip_samples};
use crate::stdio::StdioClient;
use crate::units::MeasurementUnit::{Bytes, PerSecond};
use crate::units::format_number;

/// Starts a server, lists its tools, makes one call, and waits for the server to become idle.
fn start_idle_server(home: &TemporaryHome, echo_tool_name: &str) -> Result<StdioClient> {
    let mut client = StdioClient::connect(&home.build_serve_command())?;
    client.list_tools()?;
    client.measure_latency(&CheckedRequest::new_echo_call(echo_tool_name, generate_unique_text()))?;
    sleep(Duration::from_millis(200));
    Ok(client)
}

pub fn measure_memory(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let (plugin_count, call_count) = (context.scale.plugin_count, context.scale.call_count);
    let create_home = |plugin_count| context.toolpen.create_home_with_variants(plugin_count, "");
    // Linux maps a newly written binary in larger units, which increases the shared part of its resident memory.
    let mut homes = [create_home(1)?, create_home(plugin_count)?, create_home(1)?.with_copied_binary()?];
    let samples = sample_interleaved(context.round_count, &mut homes, |home| {
        let client = start_idle_server(home, "p0_echo")?;
        Ok((client.process.read_resident_bytes()?, client.process.read_private_bytes()?))
    })?;
    let (resident_bytes, private_bytes) = unzip_samples(samples);
    let bytes_per_plugin: Vec<_> = std::iter::zip(&resident_bytes[0], &resident_bytes[1])
        .map(|(with_one, with_all)| (with_all - with_one) / (plugin_count - 1) as f64)
        .collect();

    let mut client = start_idle_server(&homes[0], "p0_echo")?;
    let mut measure_after_calls = |count| {
        client.send_pipelined((0..count).map(|_| CheckedRequest::new_echo_call("p0_echo", generate_unique_text())))?;
        client.process.read_resident_bytes()
    };
    let (warm_bytes, final_bytes) = (measure_after_calls(call_count / 10)?, measure_after_calls(call_count)?);
    let published_workload = |name| BenchmarkWorkload::new(name, Bytes).with_published_in_docs(true);
    Ok(vec![
        published_workload("Idle, one Rust plugin").record_samples(&resident_bytes[0]).with_target(AtMost(25e6)),
        BenchmarkWorkload::new("Idle, newly copied binary", Bytes)
            .record_samples(&resident_bytes[2])
            .with_target(AtMost(25e6)),
        published_workload("Idle, private memory only").record_samples(&private_bytes[2]),
        published_workload("Per unused plugin").record_samples(&bytes_per_plugin).with_target(AtMost(200e3)),
        BenchmarkWorkload::new("After pipelined calls", Bytes).record_samples(&[warm_bytes]),
        // A leak of more than one byte per call exceeds this bound.
        BenchmarkWorkload::new(format!("Growth over {} more calls", format_number(call_count as f64)), Bytes)
            .record_samples(&[final_bytes - warm_bytes])
            .with_target(AtMost(1e6)),
    ])
}

pub fn measure_idle_wakeups(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let (home, runtime) = (context.toolpen.create_home(&["demo"], "")?, build_async_runtime()?);
    let http_server = HttpServerProcess::spawn_toolpen(&home)?;
    let mut connection = runtime.block_on(http_server.open_connection(SessionMode::Sessions))?;
    runtime.block_on(connection.call_echo("demo_echo"))?;
    let stdio_client = start_idle_server(&home, "demo_echo")?;

    let mut initial_counts = stdio_client.process.read_context_switches()?;
    initial_counts.extend(http_server.process.read_context_switches()?);
    sleep(context.scale.idle_duration);
    let subtract_initial = |(thread, count): (String, f64)| count - initial_counts.get(&thread).unwrap_or(&0.0);
    let mut measurements = Vec::new();
    for (name, process) in [("Wakeups on stdio", &stdio_client.process), ("Wakeups on HTTP", &http_server.process)] {
        let wakeup_count: f64 = process.read_context_switches()?.into_iter().map(subtract_initial).sum();
        let rate = wakeup_count / context.scale.idle_duration.as_secs_f64();
        measurements.push(BenchmarkWorkload::new(name, PerSecond).record_samples(&[rate]).with_target(AtMost(10.0)));
    }
    Ok(measurements)
}
