//! The row in which many HTTP clients call a plugin that is replaced every second.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::task::JoinSet;

use super::context::BenchmarkContext;
use crate::home::TemporaryHome;
use crate::http::{HttpConnection, HttpServerProcess, SessionMode, build_async_runtime};
use crate::measurement::PerformanceTarget::{AtLeast, AtMost};
use crate::measurement::{BenchmarkWorkload, Measurement};
use crate::process::ServerProcess;
use crate::request::ExpectedResult::TextContains;
use crate::request::{CheckedRequest, extract_text};
use crate::sampling::collect_repeated_results;
use crate::statistics::{compute_median, compute_quantile};
use crate::units::MeasurementUnit::{Bytes, Count, Seconds};
use crate::variants::PluginVariants;

const SOAK_CLIENT_COUNT: u32 = 500;

/// Without a delay between calls, the clients would starve the compiler of CPU time.
const SOAK_DELAY_BETWEEN_CALLS: Duration = Duration::from_millis(100);

#[derive(Default)]
struct SoakClientReport {
    latencies: Vec<f64>,
    variant_ids: HashSet<String>,
    error: Option<anyhow::Error>,
}

async fn call_until_deadline(
    mut connection: HttpConnection,
    start_delay: Duration,
    deadline: Instant,
) -> SoakClientReport {
    let mut report = SoakClientReport::default();
    tokio::time::sleep(start_delay).await;
    let call_loop = async {
        while Instant::now() < deadline {
            let send_time = Instant::now();
            if report.latencies.len().is_multiple_of(2) {
                connection.call_echo("p_echo").await?;
            } else {
                let tool_name = "p_get_variant_id";
                let request = CheckedRequest::new_tool_call(tool_name, json!({}), TextContains("variant-".into()));
                report.variant_ids.insert(extract_text(connection.call_tool(tool_name, request).await?)?.into_owned());
            }
            report.latencies.push(send_time.elapsed().as_secs_f64());
            tokio::time::sleep(SOAK_DELAY_BETWEEN_CALLS).await;
        }
        anyhow::Ok(())
    };
    report.error = call_loop.await.err();
    report
}

/// Returns the server's resident memory at the end of each second.
fn replace_plugin_every_second(
    home: &TemporaryHome,
    variants: &PluginVariants,
    server: &ServerProcess,
    total_seconds: usize,
) -> Result<Vec<f64>> {
    let start_time = Instant::now();
    let replace_plugin = |second| {
        home.install_plugin("p", &variants.build_wasm(second))?;
        std::thread::sleep(Duration::from_secs(second as u64).saturating_sub(start_time.elapsed()));
        server.read_resident_bytes()
    };
    (1..=total_seconds).map(replace_plugin).collect()
}

pub fn measure_soak(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let (home, variants) = (context.toolpen.create_home_with_empty_cache()?, PluginVariants::load()?);
    home.install_plugin("p", &variants.build_wasm(0))?;
    home.run_command(&["list"])?;
    let (server, runtime) = (HttpServerProcess::spawn_toolpen(&home)?, build_async_runtime()?);
    let mut connections = Vec::new();
    for mode in [SessionMode::Sessions, SessionMode::Stateless] {
        let open_connection = || runtime.block_on(server.open_connection(mode));
        connections.extend(collect_repeated_results(SOAK_CLIENT_COUNT as usize / 2, open_connection)?);
    }

    let total_seconds = context.scale.soak_seconds;
    let deadline = Instant::now() + Duration::from_secs(total_seconds as u64);
    let (reports, resident_bytes) = std::thread::scope(|scope| {
        let replacer = scope.spawn(|| replace_plugin_every_second(&home, &variants, &server.process, total_seconds));
        let clients = std::iter::zip(connections, 0..).map(|(connection, index)| {
            call_until_deadline(connection, SOAK_DELAY_BETWEEN_CALLS * index / SOAK_CLIENT_COUNT, deadline)
        });
        let reports = runtime.block_on(async { clients.collect::<JoinSet<_>>().join_all().await });
        (reports, replacer.join().expect("the replacer thread panicked"))
    });
    let resident_bytes = resident_bytes.map_err(|error| server.process.annotate_error(error))?;

    let errors: Vec<_> = reports.iter().filter_map(|report| report.error.as_ref()).collect();
    errors.iter().take(3).for_each(|error| println!("A call failed: {error:#}"));
    let latencies: Vec<_> = reports.iter().flat_map(|report| &report.latencies).copied().collect();
    ensure!(!latencies.is_empty(), "no call succeeded");
    let variant_count = reports.iter().flat_map(|report| &report.variant_ids).collect::<HashSet<_>>().len();
    let get_memory_in_fifth =
        |index| [compute_median(&resident_bytes[total_seconds * index / 5..total_seconds * (index + 1) / 5])];
    Ok(vec![
        BenchmarkWorkload::new(format!("Calls from {SOAK_CLIENT_COUNT} clients in {total_seconds} s"), Count)
            .record_samples(&[latencies.len() as f64]),
        BenchmarkWorkload::new("Clients with a failed call", Count)
            .record_samples(&[errors.len() as f64])
            .with_target(AtMost(0.0)),
        BenchmarkWorkload::new("Plugin builds that served a call", Count)
            .record_samples(&[variant_count as f64])
            .with_target(AtLeast(total_seconds as f64 * 0.9)),
        BenchmarkWorkload::new("Median round trip", Seconds).record_samples(&[compute_median(&latencies)]),
        BenchmarkWorkload::new("99th percentile", Seconds).record_samples(&[compute_quantile(&latencies, 0.99)]),
        BenchmarkWorkload::new("Memory in the last fifth", Bytes)
            .record_samples(&get_memory_in_fifth(4))
            .with_comparison("second fifth", &get_memory_in_fifth(1))
            .with_target(AtMost(1.05)),
    ])
}
