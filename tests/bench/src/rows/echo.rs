//! Rows that measure an echo tool.

use std::time::Duration;

use anyhow::Result;

use super::context::BenchmarkContext;
use crate::echo_client::EchoClient;
use crate::http::{HttpServerProcess, SessionMode, build_async_runtime};
use crate::machine::get_core_count;
use crate::measurement::PerformanceTarget::{AtLeast, AtMost};
use crate::measurement::{BenchmarkWorkload, Measurement};
use crate::request::{CheckedRequest, generate_long_text};
use crate::sampling::{collect_repeated_results, sample_interleaved, unzip_samples};
use crate::server::ServerCommand;
use crate::server::ServerKind::{Baseline, PythonSdk, Rmcp, TypeScriptSdk, WebAssemblyPeer};
use crate::statistics::{compute_median, compute_quantile};
use crate::stdio::StdioClient;
use crate::units::MeasurementUnit::{Bytes, PerSecond, Seconds};

const HTTP_CONNECTION_COUNT: usize = 64;

type EchoMeasurementFn = fn(&mut EchoClient, Duration) -> Result<f64>;

fn sample_echo_servers<Sample>(
    context: &BenchmarkContext,
    servers: &[ServerCommand],
    measure: impl FnMut(&mut EchoClient) -> Result<Sample>,
) -> Result<Vec<Vec<Sample>>> {
    let clients: Result<Vec<_>> = servers.iter().map(|server| context.connect_echo_client(server)).collect();
    sample_interleaved(context.round_count, &mut clients?, measure)
}

/// Returns one quantile for each round.
fn compute_round_quantiles(rounds: &[Vec<f64>], fraction: f64) -> Vec<f64> {
    rounds.iter().map(|latencies| compute_quantile(latencies, fraction)).collect()
}

pub fn measure_pipelined_calls(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let (homes, duration) = (context.create_homes("demo", "")?, context.scale.sample_duration);
    let servers = context.list_servers(&homes);
    let rates = sample_echo_servers(context, &servers, |client| client.measure_throughput(duration))?;
    let targets = [(Baseline, AtLeast(0.9)), (Rmcp, AtLeast(3.0)), (WebAssemblyPeer, AtLeast(2.0))];
    Ok(BenchmarkWorkload::new("Echo throughput", PerSecond)
        .with_published_in_docs(true)
        .compare_servers(&servers, &rates, &targets))
}

pub fn measure_paced_calls(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let (homes, duration) = (context.create_homes("demo", "")?, context.scale.sample_duration * 2);
    let servers = context.list_servers(&homes);
    let latencies = sample_echo_servers(context, &servers, |client| client.measure_paced_latencies(duration))?;
    let [medians, tails] = [0.5, 0.99]
        .map(|fraction| latencies.iter().map(|rounds| compute_round_quantiles(rounds, fraction)).collect::<Vec<_>>());

    let targets = [(Baseline, AtMost(1.1)), (Rmcp, AtMost(0.6)), (WebAssemblyPeer, AtMost(0.5))];
    let mut measurements = BenchmarkWorkload::new("Median round trip", Seconds)
        .with_published_in_docs(true)
        .compare_servers(&servers, &medians, &targets);
    if context.baseline.is_some() {
        let workload = BenchmarkWorkload::new("Median round trip, no regression", Seconds);
        measurements.extend(workload.compare_servers(&servers[..2], &medians, &[(Baseline, AtMost(1.0))]));
    }
    let workload = BenchmarkWorkload::new("99th percentile", Seconds);
    measurements.extend(workload.compare_servers(&servers, &tails, &[(Rmcp, AtMost(1.0))]));
    Ok(measurements)
}

pub fn measure_kept_instance_calls(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let homes = context.create_homes("demo", "plugins.demo.instance = 'kept'")?;
    let (servers, duration) = (context.list_servers(&homes), context.scale.sample_duration);
    let rates = sample_echo_servers(context, &servers, |client| client.measure_throughput(duration))?;
    let workload =
        BenchmarkWorkload::new("Echo throughput, `instance = \"kept\"`", PerSecond).with_published_in_docs(true);
    Ok(workload.compare_servers(&servers, &rates, &[(TypeScriptSdk, AtLeast(2.0))]))
}

pub fn measure_guest_languages(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let languages =
        [("Python", "hello-python", PythonSdk), ("JavaScript", "hello-js", TypeScriptSdk), ("C", "hello-c", Rmcp)];
    let latency_targets = [(PythonSdk, AtMost(1.0 / 3.0)), (TypeScriptSdk, AtMost(1.0))];
    let workloads: [(_, _, _, EchoMeasurementFn, &[_]); 3] = [
        ("Median round trip", Seconds, true, EchoClient::measure_median_latency, &latency_targets),
        ("Throughput", PerSecond, true, EchoClient::measure_throughput, &[]),
        ("1 MB each way", Seconds, false, EchoClient::measure_megabyte_latency, &[]),
    ];
    let mut measurements = Vec::new();
    for (language, plugin_name, peer_kind) in languages {
        let homes = context.create_homes(plugin_name, "")?;
        let servers = context.list_servers_with_peer(&homes, peer_kind);
        for (name, unit, is_published, measure, targets) in workloads {
            let samples =
                sample_echo_servers(context, &servers, |client| measure(client, context.scale.sample_duration))?;
            let workload =
                BenchmarkWorkload::new(format!("{name}, {language} plugin"), unit).with_published_in_docs(is_published);
            measurements.extend(workload.compare_servers(&servers, &samples, targets));
        }
    }
    Ok(measurements)
}

pub fn measure_http_throughput(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let (homes, runtime) = (context.create_homes("demo", "")?, build_async_runtime()?);
    let (servers, duration) = (context.list_servers(&homes), context.scale.sample_duration);
    let mut measurements = Vec::new();
    for (mode, mode_name) in [(SessionMode::Sessions, "sessions"), (SessionMode::Stateless, "stateless")] {
        let mut processes = vec![(HttpServerProcess::spawn_toolpen(&homes[0])?, "demo_echo")];
        for peer in &context.peers {
            processes.push((HttpServerProcess::spawn(&peer.clone().with_arguments([mode_name]))?, "echo"));
        }
        let mut subjects = Vec::new();
        for (process, tool_name) in processes {
            let mut connections =
                collect_repeated_results(HTTP_CONNECTION_COUNT, || runtime.block_on(process.open_connection(mode)))?;
            runtime.block_on(process.measure_throughput(&mut connections, tool_name, duration))?;
            subjects.push((process, connections, tool_name));
        }
        let rates = sample_interleaved(context.round_count, &mut subjects, |(process, connections, tool_name)| {
            runtime.block_on(process.measure_throughput(connections, tool_name, duration))
        })?;
        let workload =
            BenchmarkWorkload::new(format!("Echo throughput, {mode_name}"), PerSecond).with_published_in_docs(true);
        measurements.extend(workload.compare_servers(&servers, &rates, &[(Rmcp, AtLeast(2.0))]));
    }
    Ok(measurements)
}

pub fn measure_large_messages(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    const MEGABYTE: usize = 1_000_000;
    let homes = context.create_homes("demo", "")?;
    let servers = context.list_servers(&homes);
    let mut subjects: Vec<_> =
        [MEGABYTE, 10 * MEGABYTE].iter().flat_map(|size| servers.iter().map(|server| (server, *size))).collect();
    // Each sample starts a new process, so that its peak memory is due to this message size.
    let samples = sample_interleaved(context.round_count, &mut subjects, |&mut (server, size)| {
        let tool_name = if server.kind == Rmcp { "echo" } else { "demo_echo" };
        let mut client = StdioClient::connect(server)?;
        client.measure_latency(&CheckedRequest::new_echo_call(tool_name, generate_long_text(0)))?;
        let initial_bytes = client.process.read_resident_bytes()?;
        let mut measure_echo =
            || client.measure_latency(&CheckedRequest::new_echo_call(tool_name, generate_long_text(size)));
        measure_echo()?;
        let latency = compute_median(&collect_repeated_results(if size == MEGABYTE { 9 } else { 3 }, measure_echo)?);
        Ok((latency, client.process.read_peak_resident_bytes()? - initial_bytes))
    })?;
    let (latencies, added_bytes) = unzip_samples(samples);

    let workload = BenchmarkWorkload::new("1 MB each way", Seconds).with_published_in_docs(true);
    let mut measurements = workload.compare_servers(&servers, &latencies, &[(Rmcp, AtMost(1.0))]);
    for (name, unit, samples) in [("10 MB each way", Seconds, latencies), ("Added memory at 10 MB", Bytes, added_bytes)]
    {
        let (workload, (small, large)) = (BenchmarkWorkload::new(name, unit), samples.split_at(servers.len()));
        measurements.extend(workload.compare_servers(&servers, large, &[]));
        let scaling = workload.record_samples(&large[0]).with_comparison("1 MB", &small[0]);
        measurements.push(scaling.with_target(AtMost(10.0)));
    }
    Ok(measurements)
}

pub fn measure_latency_under_load(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let busy_call_count = 4 * get_core_count();
    // On a machine with many cores, the default limits would queue some of the busy calls.
    let home =
        context.toolpen.create_home(&["demo", "workload"], "limits.calls = 128\nplugins.workload.calls = 128")?;
    let rounds = collect_repeated_results(context.round_count, || {
        let mut echo_client = context.connect_echo_client(&home.build_serve_command())?;
        collect_repeated_results(busy_call_count, || {
            echo_client.client.start_background_call("workload_loop_forever")
        })?;
        echo_client.measure_paced_latencies(context.scale.sample_duration * 2)
    })?;
    let build_measurement = |(name, fraction)| {
        BenchmarkWorkload::new(format!("{name} round trip during {busy_call_count} infinite loops"), Seconds)
            .record_samples(&compute_round_quantiles(&rounds, fraction))
            .with_target(AtMost(0.05))
    };
    Ok([("Median", 0.5), ("Slowest", 1.0)].map(build_measurement).into())
}
