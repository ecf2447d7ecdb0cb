//! Rows that measure the `files` plugin.
//!
//! Every result fits in toolpen's output limit, so toolpen and the reference server do the same work.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;

use super::context::BenchmarkContext;
use super::file_fixtures::{FILLER_LINE, SMALL_FILE_SIZE, create_input_files, generate_file_text};
use crate::home::TemporaryHome;
use crate::measurement::PerformanceTarget::{self, AtMost};
use crate::measurement::{BenchmarkWorkload, Measurement};
use crate::paths::create_scratch_directory;
use crate::request::ExpectedResult::{FileEquals, PathExists, TextContains, TextEquals};
use crate::request::{CheckedRequest, generate_long_text};
use crate::sampling::{collect_paced_samples, sample_interleaved};
use crate::server::ServerCommand;
use crate::server::ServerKind::{self, Baseline, ReferenceFiles};
use crate::statistics::compute_median;
use crate::stdio::StdioClient;
use crate::units::MeasurementUnit::{Bytes, Seconds};
use crate::units::format_number;

type PerformanceTargetsByServer = &'static [(ServerKind, PerformanceTarget)];

const DEFAULT_LATENCY_TARGETS: PerformanceTargetsByServer = &[(ReferenceFiles, AtMost(1.0))];
const FILE_READ_LATENCY_TARGETS: PerformanceTargetsByServer = &[(ReferenceFiles, AtMost(1.0)), (Baseline, AtMost(1.1))];
const SMALL_SEARCH_LATENCY_TARGETS: PerformanceTargetsByServer = &[(ReferenceFiles, AtMost(0.5))];
const LARGE_SEARCH_LATENCY_TARGETS: PerformanceTargetsByServer =
    &[(ReferenceFiles, AtMost(0.5)), (Baseline, AtMost(1.1))];

/// A client of one file server, and the directory that only this server writes to.
struct FileServerClient {
    client: StdioClient,
    output_directory: TempDir,
}

/// Runs each workload on toolpen, the baseline and the reference server, and collects the measurements.
struct FileServerComparison<'a> {
    context: &'a BenchmarkContext,
    input_directory: PathBuf,
    servers: Vec<ServerCommand>,
    clients: Vec<FileServerClient>,
    round_count: usize,
    measurements: Vec<Measurement>,
    _homes: Vec<TemporaryHome>,
}

impl<'a> FileServerComparison<'a> {
    fn start_servers(context: &'a BenchmarkContext, edited_file_size: usize) -> Result<Self> {
        let input_directory = create_input_files(context.scale)?;
        let homes = context.create_homes("files", "[plugins.files]\nfiles = 'write'\nprefix = ''")?;
        let (servers, mut clients) = (context.list_servers(&homes), Vec::new());
        for server in &servers {
            let output_directory = create_scratch_directory()?;
            fs::write(output_directory.path().join("edited.txt"), generate_file_text(edited_file_size))?;
            fs::write(output_directory.path().join("written.txt"), generate_long_text(SMALL_FILE_SIZE))?;
            fs::write(output_directory.path().join("moved0"), FILLER_LINE)?;
            let mut command = server.clone();
            for directory in [&input_directory, output_directory.path()] {
                let option = (server.kind != ReferenceFiles).then_some("--folder");
                command = command.with_arguments(option).with_arguments([directory]);
            }
            let mut client = StdioClient::connect(&command)?;
            let small_file = input_directory.join("small.txt");
            client.measure_throughput(context.scale.sample_duration, || build_file_info_call(&small_file))?;
            clients.push(FileServerClient { client, output_directory });
        }
        let round_count = context.round_count;
        Ok(Self { context, input_directory, servers, clients, round_count, measurements: Vec::new(), _homes: homes })
    }

    /// `build_call` receives the server's output directory and the index of the call on that server.
    fn measure_workload(
        &mut self,
        workload: BenchmarkWorkload,
        targets: PerformanceTargetsByServer,
        build_call: impl Fn(&Path, usize) -> CheckedRequest,
    ) -> Result<()> {
        let duration = self.context.scale.sample_duration / 8;
        let mut subjects: Vec<_> = self.clients.iter_mut().map(|client| (client, 0..)).collect();
        let latencies = sample_interleaved(self.round_count, &mut subjects, |(server, call_indices)| {
            let directory = server.output_directory.path();
            server.client.measure_median_latency(duration, || build_call(directory, call_indices.next().unwrap_or(0)))
        })?;
        self.measurements.extend(workload.compare_servers(&self.servers, &latencies, targets));
        Ok(())
    }

    fn remove_reference_server(&mut self) {
        self.servers.retain(|server| server.kind != ReferenceFiles);
        self.clients.truncate(self.servers.len());
    }
}

fn describe_workload(tool_name: &str, input: &str) -> BenchmarkWorkload {
    BenchmarkWorkload::new(format!("`{tool_name}`, {input}"), Seconds)
}

fn build_file_info_call(path: &Path) -> CheckedRequest {
    let size = path.metadata().map_or(0, |metadata| metadata.len());
    CheckedRequest::new_tool_call("get_file_info", json!({ "path": path }), TextContains(format!("size: {size}\n")))
}

fn build_edit_call(output_directory: &Path, call_index: usize) -> CheckedRequest {
    let [old_text, new_text] = [call_index, call_index + 1].map(|index| format!("mark {index}."));
    let edits = json!([{ "oldText": old_text, "newText": new_text }]);
    let arguments = json!({ "path": output_directory.join("edited.txt"), "edits": edits });
    CheckedRequest::new_tool_call("edit_file", arguments, TextContains(format!("-{old_text}\n+{new_text}\n")))
}

fn build_write_call(output_directory: &Path, size: usize) -> CheckedRequest {
    let (path, text) = (output_directory.join("written.txt"), generate_long_text(size));
    CheckedRequest::new_tool_call("write_file", json!({ "path": path, "content": text }), FileEquals(path, text))
}

fn build_search_call(path: &Path) -> CheckedRequest {
    let expected = TextContains("directory3/needle.md".into());
    CheckedRequest::new_tool_call("search_files", json!({ "path": path, "pattern": "**/*.md" }), expected)
}

pub fn measure_file_tools_on_small_inputs(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let mut comparison = FileServerComparison::start_servers(context, SMALL_FILE_SIZE)?;
    let [text_file, image_file, directory] =
        ["small.txt", "image.png", "tree/directory3"].map(|path| comparison.input_directory.join(path));
    let mut measure_tool = |tool: &str, input: &str, build_call: &dyn Fn(&str, &Path, usize) -> CheckedRequest| {
        let targets = match tool {
            "read_text_file" | "read_file" => FILE_READ_LATENCY_TARGETS,
            "search_files" => SMALL_SEARCH_LATENCY_TARGETS,
            _ => DEFAULT_LATENCY_TARGETS,
        };
        let workload =
            describe_workload(tool, input).with_published_in_docs(matches!(tool, "read_text_file" | "write_file"));
        comparison.measure_workload(workload, targets, |output, call_index| build_call(tool, output, call_index))
    };
    let (build_call, file_text) = (CheckedRequest::new_tool_call, generate_file_text(SMALL_FILE_SIZE));
    for tool in ["read_text_file", "read_file"] {
        measure_tool(tool, "4 KB", &|tool, _, _| {
            build_call(tool, json!({ "path": text_file }), TextEquals(file_text.clone()))
        })?;
    }
    measure_tool("read_multiple_files", "10 × 4 KB", &|tool, _, _| {
        build_call(tool, json!({ "paths": vec![&text_file; 10] }), TextContains(file_text.clone()))
    })?;
    measure_tool("read_media_file", "4 KB", &|tool, _, _| {
        build_call(tool, json!({ "path": image_file }), TextEquals("YWJj".repeat(SMALL_FILE_SIZE / 3)))
    })?;
    measure_tool("write_file", "4 KB", &|_, output, _| build_write_call(output, SMALL_FILE_SIZE))?;
    measure_tool("edit_file", "4 KB", &|_, output, call_index| build_edit_call(output, call_index))?;
    measure_tool("get_file_info", "4 KB", &|_, _, _| build_file_info_call(&text_file))?;
    measure_tool("create_directory", "one level", &|tool, output, call_index| {
        let path = output.join(format!("created{call_index}"));
        build_call(tool, json!({ "path": path }), PathExists(path))
    })?;
    measure_tool("move_file", "same directory", &|tool, output, call_index| {
        let [source, destination] = [call_index, call_index + 1].map(|index| output.join(format!("moved{index}")));
        build_call(tool, json!({ "source": source, "destination": destination }), PathExists(destination))
    })?;
    for tool in ["list_directory", "list_directory_with_sizes", "directory_tree"] {
        measure_tool(tool, "100 files", &|tool, _, _| {
            build_call(tool, json!({ "path": directory }), TextContains("needle.md".into()))
        })?;
    }
    measure_tool("search_files", "100 files", &|_, _, _| build_search_call(&directory))?;
    measure_tool("list_allowed_directories", "two directories", &|tool, output, _| {
        let directory_name = output.file_name().unwrap_or_default();
        build_call(tool, json!({}), TextContains(directory_name.display().to_string()))
    })?;
    Ok(comparison.measurements)
}

pub fn measure_file_tools_on_large_inputs(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let file_size = context.scale.large_file_size;
    let mut comparison = FileServerComparison::start_servers(context, file_size)?;
    let [file, tree] = ["large.txt", "tree"].map(|path| comparison.input_directory.join(path));
    let file_label = Bytes.format_value(file_size as f64);
    let tree_label = format!("{} files", format_number(context.scale.tree_file_count as f64));
    let lines = FILLER_LINE.repeat(99);
    for (option, expected) in [("head", format!("first line\n{}", lines.trim_end())), ("tail", lines + "last line")] {
        let workload = describe_workload("read_text_file", &format!("`{option}` of {file_label}"));
        comparison.measure_workload(workload, DEFAULT_LATENCY_TARGETS, |_, _| {
            let arguments = json!({ "path": file, option: 100 });
            CheckedRequest::new_tool_call("read_text_file", arguments, TextEquals(expected.clone()))
        })?;
    }
    let workload = describe_workload("get_file_info", &file_label);
    comparison.measure_workload(workload, DEFAULT_LATENCY_TARGETS, |_, _| build_file_info_call(&file))?;
    // The reference server rejects messages larger than 10 MiB.
    let write_size = file_size / 20;
    let workload = describe_workload("write_file", &Bytes.format_value(write_size as f64));
    comparison.measure_workload(workload, DEFAULT_LATENCY_TARGETS, |output, _| build_write_call(output, write_size))?;

    comparison.round_count = context.get_slow_workload_round_count();
    comparison.measure_workload(
        describe_workload("edit_file", &file_label),
        DEFAULT_LATENCY_TARGETS,
        build_edit_call,
    )?;
    let workload = describe_workload("directory_tree", &format!("{tree_label}, most excluded"));
    comparison.measure_workload(workload, DEFAULT_LATENCY_TARGETS, |_, _| {
        let arguments = json!({ "path": tree, "excludePatterns": ["**/*.txt"] });
        CheckedRequest::new_tool_call("directory_tree", arguments, TextContains("needle.md".into()))
    })?;
    let workload = describe_workload("search_files", &tree_label).with_published_in_docs(true);
    comparison.measure_workload(workload, LARGE_SEARCH_LATENCY_TARGETS, |_, _| build_search_call(&tree))?;

    // The reference server has no `search_in_files`.
    comparison.remove_reference_server();
    let searches: [(_, _, _, _, PerformanceTargetsByServer); 2] = [
        (file_label, &file, "^last li.e", "last line", &[]),
        (tree_label, &tree, "ne+dle", "a needle", LARGE_SEARCH_LATENCY_TARGETS),
    ];
    for (label, path, pattern, expected, targets) in searches {
        let build_call = || {
            let arguments = json!({ "path": path, "pattern": pattern });
            CheckedRequest::new_tool_call("search_in_files", arguments, TextContains(expected.into()))
        };
        // No earlier workload has read the files into the page cache.
        comparison.clients[0].client.measure_latency(&build_call())?;
        comparison.measure_workload(describe_workload("search_in_files", &label), targets, |_, _| build_call())?;
    }
    Ok(comparison.measurements)
}

/// Returns the seconds that it takes to replace a file with a write, an fsync and a rename.
fn measure_native_file_replacement(directory: &Path) -> Result<f64> {
    let text = generate_long_text(SMALL_FILE_SIZE);
    let [temporary_path, path] = ["written.tmp", "written.txt"].map(|name| directory.join(name));
    let start_time = Instant::now();
    let mut file = File::create_new(&temporary_path)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    drop(file);
    fs::rename(temporary_path, path)?;
    Ok(start_time.elapsed().as_secs_f64())
}

pub fn measure_file_replacement(context: &BenchmarkContext) -> Result<Vec<Measurement>> {
    let mut comparison = FileServerComparison::start_servers(context, SMALL_FILE_SIZE)?;
    let (bare_directory, duration) = (create_scratch_directory()?, context.scale.sample_duration / 2);
    // This creates the file, so that every measured write replaces one.
    measure_native_file_replacement(bare_directory.path())?;
    // `None` stands for the bare system calls.
    let mut subjects: Vec<_> = comparison.clients.iter_mut().map(Some).chain([None]).collect();
    let latencies = sample_interleaved(context.round_count, &mut subjects, |subject| match subject {
        Some(FileServerClient { client, output_directory }) => {
            client.measure_median_latency(duration, || build_write_call(output_directory.path(), SMALL_FILE_SIZE))
        }
        None => Ok(compute_median(&collect_paced_samples(duration, || {
            measure_native_file_replacement(bare_directory.path())
        })?)),
    })?;

    let workload = describe_workload("write_file", "replacing 4 KB");
    let mut measurements = vec![
        (workload.clone().with_published_in_docs(true).record_samples(&latencies[0]))
            .with_comparison("bare write, fsync, rename", &latencies[comparison.servers.len()])
            .with_target(AtMost(2.5)),
    ];
    if context.baseline.is_some() {
        measurements.extend(workload.compare_servers(&comparison.servers, &latencies, &[]));
    }
    Ok(measurements)
}
