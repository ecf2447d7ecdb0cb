//! The row that measures features other than a plain tool call, with small and large inputs.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::context::BenchmarkContext;
use crate::measurement::{BenchmarkWorkload, Measurement};
use crate::paths::create_scratch_directory;
use crate::request::ExpectedResult::TextEquals;
use crate::request::{CheckedRequest, generate_long_text, generate_unique_text};
use crate::sampling::collect_repeated_results;
use crate::statistics::compute_median;
use crate::stdio::StdioClient;
use crate::units::MeasurementUnit::Seconds;

/// Starts a web server on loopback that responds to `/N` with a body of N bytes.
fn start_web_server() -> Result<SocketAddr> {
    fn serve_connection(stream: &TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
        while let Some(request_line) = lines.next() {
            lines.find(String::is_empty);
            let size = request_line.split([' ', '/']).nth(2).unwrap_or_default().parse()?;
            let response = format!("HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n{}", "x".repeat(size));
            { stream }.write_all(response.as_bytes())?;
        }
        Ok(())
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(std::thread::spawn(move || serve_connection(&stream))));
    });
    Ok(address)
}

pub fn measure_plugin_feature_latency(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let (web_address, scratch_directory) = (start_web_server()?, create_scratch_directory()?);
    let settings = format!("[plugins.workload]\nfiles = 'read'\nnet = ['{web_address}']");
    let home = context.toolpen.create_home(&["demo", "workload"], &settings)?;
    let (server, duration) = (home.build_serve_command(), context.scale.sample_duration / 6);
    let mut measurements = Vec::new();
    let mut measure_workload = |client: &mut StdioClient, name: &str, build_request: &dyn Fn() -> CheckedRequest| {
        client.measure_latency(&build_request())?;
        let samples =
            collect_repeated_results(context.round_count, || client.measure_median_latency(duration, build_request))?;
        measurements.push(BenchmarkWorkload::new(name, Seconds).record_samples(&samples));
        anyhow::Ok(())
    };

    let client = &mut StdioClient::connect(&server)?;
    let build_call = CheckedRequest::new_tool_call;
    let build_echo_call = || CheckedRequest::new_echo_call("demo_echo", generate_unique_text());
    measure_workload(client, "Echo, for comparison", &build_echo_call)?;
    measure_workload(client, "Echo on 2026-07-28", &|| build_echo_call().into_stateless())?;
    for (label, size) in [("100 B", 100), ("1 MB", 1_000_000)] {
        let expect_filler = || TextEquals("x".repeat(size));
        measure_workload(client, &format!("Reading a resource, {label}"), &|| {
            CheckedRequest::new("resources/read", json!({ "uri": format!("filler://{size}") }), expect_filler())
        })?;
        measure_workload(client, &format!("Getting a prompt, {label}"), &|| {
            let text = generate_long_text(size);
            let params = json!({ "name": "workload_echo_prompt", "arguments": { "text": text } });
            CheckedRequest::new("prompts/get", params, TextEquals(text))
        })?;
        let build_store_call =
            |text: &str| build_call("workload_store_text", json!({ "text": text }), TextEquals(text.len().to_string()));
        measure_workload(client, &format!("Storing a value, {label}"), &|| {
            build_store_call(&generate_long_text(size))
        })?;
        let stored_text = generate_long_text(size);
        client.measure_latency(&build_store_call(&stored_text))?;
        measure_workload(client, &format!("Loading a value, {label}"), &|| {
            build_call("workload_load_text", json!({}), TextEquals(stored_text.clone()))
        })?;
        measure_workload(client, &format!("Outbound HTTP on loopback, {label}"), &|| {
            build_call("workload_fetch_url", json!({ "url": format!("http://{web_address}/{size}") }), expect_filler())
        })?;
    }
    for field_count in [1, 500] {
        let form: Value = (0..field_count).map(|index| (format!("field{index}"), format!("code-{index}"))).collect();
        measure_workload(client, &format!("Schema of 500 fields, {field_count} given"), &|| {
            build_call("workload_count_fields", json!({ "form": form }), TextEquals(field_count.to_string()))
        })?;
    }

    let roots: Vec<_> = (0..100).map(|index| scratch_directory.path().join(format!("root{index}"))).collect();
    roots.iter().try_for_each(std::fs::create_dir)?;
    let (file_path, file_text) = (roots[0].join("file.txt"), generate_long_text(100));
    std::fs::write(&file_path, &file_text)?;
    for (label, root_count) in [("one root", 1), ("100 roots", 100)] {
        let roots: Vec<_> = roots[..root_count].iter().map(AsRef::as_ref).collect();
        let client = &mut StdioClient::connect_with_roots(&server, &roots)?;
        measure_workload(client, &format!("Reading a file, {label}"), &|| {
            build_call("workload_read_file", json!({ "path": file_path }), TextEquals(file_text.clone()))
        })?;
    }

    let list_times = collect_repeated_results(context.round_count, || {
        Ok(compute_median(&collect_repeated_results(9, || Ok(client.list_tools()?.1))?))
    })?;
    measurements
        .push(BenchmarkWorkload::new("Listing eight tools, one with that schema", Seconds).record_samples(&list_times));
    let plugin_count = context.scale.plugin_count;
    measurements.push(measure_cli_call_time(context, 1, "one plugin")?);
    measurements.push(measure_cli_call_time(context, plugin_count, &format!("{plugin_count} plugins"))?);
    Ok(measurements)
}

fn measure_cli_call_time(context: &BenchmarkContext, plugin_count: usize, label: &str) -> Result<Measurement> {
    let home = context.toolpen.create_home_with_variants(plugin_count, "")?;
    let samples = collect_repeated_results(context.round_count, || {
        let text = generate_unique_text();
        let (stdout, seconds) = home.run_command(&["call", "p0_echo", &json!({ "text": text }).to_string()])?;
        ensure!(stdout.trim_end() == text, "`toolpen call` printed `{stdout}`, expected `{text}`");
        Ok(seconds)
    })?;
    Ok(BenchmarkWorkload::new(format!("`toolpen call`, {label}"), Seconds).record_samples(&samples))
}
