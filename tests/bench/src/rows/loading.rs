//! Rows that measure server startup, and the loading and replacement of plugins.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::context::BenchmarkContext;
use crate::home::TemporaryHome;
use crate::measurement::PerformanceTarget::{AtLeast, AtMost};
use crate::measurement::{BenchmarkWorkload, Measurement};
use crate::paths::{get_cargo_target_path, read_build_output};
use crate::request::CheckedRequest;
use crate::request::ExpectedResult::TextEquals;
use crate::sampling::{RESPONSE_TIMEOUT, collect_repeated_results, sample_interleaved};
use crate::server::ServerCommand;
use crate::server::ServerKind::{Baseline, Rmcp, Toolpen, TypeScriptSdk};
use crate::statistics::compute_median;
use crate::stdio::StdioClient;
use crate::units::MeasurementUnit::{Count, PerSecond, Seconds};
use crate::units::format_number;
use crate::variants::{PluginVariants, format_variant_id};

const DEMO_TOOL_COUNT: usize = 2;
const TOOLS_PER_PLUGIN_VARIANT: usize = 10;

pub fn measure_startup(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let baseline_target = (Baseline, AtMost(1.1));
    let homes = context.create_homes("demo", "")?;
    let servers = context.list_servers(&homes);
    let samples = sample_startup_times(context, &servers, DEMO_TOOL_COUNT)?;
    let workload = BenchmarkWorkload::new("Startup, one plugin", Seconds).with_published_in_docs(true);
    let mut measurements = workload.compare_servers(&servers, &samples, &[baseline_target, (Rmcp, AtMost(2.5))]);

    let cases: [(_, &[_]); 2] = [
        (context.scale.plugin_count / 10, &[baseline_target, (TypeScriptSdk, AtMost(0.1))]),
        (context.scale.plugin_count, &[baseline_target]),
    ];
    for (plugin_count, targets) in cases {
        let homes = context.list_binaries().map(|binary| binary.create_home_with_variants(plugin_count, ""));
        let homes = homes.collect::<Result<Vec<_>>>()?;
        let servers = context.list_servers_with_peer(&homes, TypeScriptSdk);
        let samples = sample_startup_times(context, &servers, plugin_count * TOOLS_PER_PLUGIN_VARIANT)?;
        let name = format!("Startup, {} plugins of ten tools", format_number(plugin_count as f64));
        let workload =
            BenchmarkWorkload::new(name, Seconds).with_published_in_docs(plugin_count == context.scale.plugin_count);
        measurements.extend(workload.compare_servers(&servers, &samples, targets));
    }
    Ok(measurements)
}

/// Measures the seconds from spawning each server to receiving the last page of its tool list.
fn sample_startup_times(
    context: &BenchmarkContext,
    servers: &[ServerCommand],
    toolpen_tool_count: usize,
) -> Result<Vec<Vec<f64>>> {
    let measure_startup_time = |server: &mut ServerCommand| {
        let expected_count = if matches!(server.kind, Toolpen | Baseline) { toolpen_tool_count } else { 1 };
        let start_time = Instant::now();
        let mut client = StdioClient::connect(server)?;
        let (tool_count, elapsed) = (client.list_tools()?.0.len(), start_time.elapsed());
        ensure!(tool_count == expected_count, "{} listed {tool_count} tools, expected {expected_count}", server.name);
        Ok(elapsed.as_secs_f64())
    };
    let mut servers = servers.to_vec();
    sample_interleaved(1, &mut servers, measure_startup_time)?;
    sample_interleaved(context.round_count * 2, &mut servers, measure_startup_time)
}

/// Returns how much longer `toolpen list` takes with a cold cache than with a warm one.
fn measure_compile_time(home: &TemporaryHome, wasm: &[u8]) -> Result<f64> {
    home.install_plugin("plugin", wasm)?;
    Ok(home.run_command(&["list"])?.1 - home.run_command(&["list"])?.1)
}

/// Polls the tool, because a replacement that changes no list causes no notification.
fn wait_for_reloaded_tool_result(
    client: &mut StdioClient,
    tool_name: &str,
    arguments: &Value,
    [old_text, new_text]: [&str; 2],
) -> Result<()> {
    let start_time = Instant::now();
    loop {
        let text = client.call_tool(tool_name, arguments)?;
        if text == new_text {
            return Ok(());
        }
        let can_retry = text == old_text && start_time.elapsed() < RESPONSE_TIMEOUT;
        ensure!(can_retry, "{tool_name} returned `{text}`, expected `{new_text}`");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn measure_plugin_load(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let wasm = PluginVariants::load()?.build_wasm(0);
    let samples = collect_repeated_results(context.round_count, || {
        let compile_seconds = measure_compile_time(&context.toolpen.create_home_with_empty_cache()?, &wasm)?;
        let home = context.toolpen.create_home_with_empty_cache()?;
        let mut client = StdioClient::connect(&home.build_serve_command())?;
        client.list_tools()?;
        // After this delay the watcher finds the file, and not the initial scan.
        std::thread::sleep(Duration::from_millis(200));
        let install_time = home.install_plugin("new", &wasm)?;
        client.wait_for_tool_list_change()?;
        let expected = TextEquals(format_variant_id(0));
        client.measure_latency(&CheckedRequest::new_tool_call("new_get_variant_id", json!({}), expected))?;
        let total_seconds = install_time.elapsed().as_secs_f64();
        Ok((total_seconds, total_seconds - compile_seconds))
    })?;
    let (totals, overheads): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
    Ok(vec![
        BenchmarkWorkload::new("New Rust plugin to first result", Seconds)
            .with_published_in_docs(true)
            .record_samples(&totals),
        BenchmarkWorkload::new("Excluding compilation", Seconds).record_samples(&overheads).with_target(AtMost(0.15)),
    ])
}

pub fn measure_plugin_reload(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let measure_language = |(language, plugin_name)| {
        let original_wasm = context.toolpen.read_plugin(plugin_name)?;
        let edited_wasm =
            read_build_output(&get_cargo_target_path(&format!("bench/plugins/edited-{plugin_name}.wasm")))?;
        let samples = collect_repeated_results(context.get_slow_workload_round_count(), || {
            let home = context.toolpen.create_home_with_empty_cache()?;
            let compile_seconds = measure_compile_time(&home, &original_wasm)?;
            let (mut client, arguments) =
                (StdioClient::connect(&home.build_serve_command())?, json!({ "name": "Ada" }));
            let expected = TextEquals("Hello, Ada!".into());
            client.measure_latency(&CheckedRequest::new_tool_call("plugin_greet", arguments.clone(), expected))?;
            let install_time = home.install_plugin("plugin", &edited_wasm)?;
            wait_for_reloaded_tool_result(&mut client, "plugin_greet", &arguments, ["Hello, Ada!", "Welcome, Ada!"])?;
            Ok((install_time.elapsed().as_secs_f64(), compile_seconds))
        })?;
        let (reload_times, compile_times): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
        Ok(BenchmarkWorkload::new(format!("Edited {language} plugin to first result"), Seconds)
            .record_samples(&reload_times)
            .with_comparison("cold compile", &compile_times)
            .with_target(AtMost(0.5)))
    };
    [("Python", "hello-python"), ("JavaScript", "hello-js")].into_iter().map(measure_language).collect()
}

pub fn measure_many_plugins(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let BenchmarkContext { scale, round_count, toolpen, .. } = context;
    let (plugin_count, duration) = (scale.plugin_count, scale.sample_duration);
    // A kept instance counts its calls, so a reset count shows that its plugin was reloaded.
    let kept_indices = 2..plugin_count.min(102);
    let settings: String = kept_indices.clone().map(|index| format!("plugins.p{index}.instance = 'kept'\n")).collect();
    let large_home = toolpen.create_home_with_variants(plugin_count, &settings)?;
    let small_home = toolpen.create_home_with_variants(1, "")?;
    let mut echo_clients = [
        context.connect_echo_client(&large_home.build_serve_command())?,
        context.connect_echo_client(&small_home.build_serve_command())?,
    ];
    let latencies =
        sample_interleaved(*round_count, &mut echo_clients, |client| client.measure_median_latency(duration))?;
    let rates = sample_interleaved(*round_count, &mut echo_clients, |client| client.measure_throughput(duration))?;

    let (client, tool_count) = (&mut echo_clients[0].client, plugin_count * TOOLS_PER_PLUGIN_VARIANT);
    let list_times = collect_repeated_results(*round_count, || {
        let (tool_names, seconds) = client.list_tools()?;
        ensure!(tool_names.len() == tool_count, "toolpen listed {} tools, expected {tool_count}", tool_names.len());
        Ok(seconds)
    })?;
    let mut first_call_latencies = Vec::new();
    for index in kept_indices.clone() {
        let request =
            CheckedRequest::new_tool_call(&format!("p{index}_count_calls"), json!({}), TextEquals("1".into()));
        first_call_latencies.push(client.measure_latency(&request)?);
    }

    // Another home compiles the replacement into the shared cache.
    let (replacement_wasm, other_home) =
        (PluginVariants::load()?.build_wasm(plugin_count), toolpen.create_home(&[], "")?);
    other_home.install_plugin("p1", &replacement_wasm)?;
    other_home.run_command(&["list"])?;
    let install_time = large_home.install_plugin("p1", &replacement_wasm)?;
    let [old_id, new_id] = [1, plugin_count].map(format_variant_id);
    wait_for_reloaded_tool_result(client, "p1_get_variant_id", &json!({}), [&old_id, &new_id])?;
    let replacement_seconds = install_time.elapsed().as_secs_f64();
    let mut restart_count = 0.0;
    for index in kept_indices.clone() {
        restart_count += f64::from(client.call_tool(&format!("p{index}_count_calls"), &json!({}))? != "2");
    }

    Ok(vec![
        BenchmarkWorkload::new("Median round trip", Seconds)
            .record_samples(&latencies[0])
            .with_comparison("one plugin", &latencies[1])
            .with_target(AtMost(1.1)),
        BenchmarkWorkload::new("Echo throughput", PerSecond)
            .record_samples(&rates[0])
            .with_comparison("one plugin", &rates[1])
            .with_target(AtLeast(1.0 / 1.1)),
        BenchmarkWorkload::new(format!("Listing {} tools, all pages", format_number(tool_count as f64)), Seconds)
            .record_samples(&list_times),
        BenchmarkWorkload::new("First call of a plugin", Seconds)
            .record_samples(&[compute_median(&first_call_latencies)]),
        BenchmarkWorkload::new("Replacing a plugin with a cached build", Seconds)
            .record_samples(&[replacement_seconds]),
        BenchmarkWorkload::new(format!("Other kept instances restarted, of {}", kept_indices.len()), Count)
            .record_samples(&[restart_count])
            .with_target(AtMost(0.0)),
    ])
}
