//! The load generator for stdio. It has one thread, and reads the clock before it parses a response.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::jsonrpc::{INITIALIZED_NOTIFICATION, ReceivedMessage, build_initialize_params, write_jsonrpc_request};
use crate::process::ServerProcess;
use crate::request::{CheckedRequest, extract_text};
use crate::sampling::{RESPONSE_TIMEOUT, collect_paced_samples};
use crate::server::ServerCommand;
use crate::statistics::compute_median;

/// This many small requests fit in a pipe's buffer, so a write never blocks.
const MAX_REQUESTS_IN_FLIGHT: usize = 256;

pub struct StdioClient {
    pub process: ServerProcess,
    stdin: ChildStdin,
    stdout: BufReader<TimeoutReader>,
    line_buffer: Vec<u8>,
    last_request_id: u64,
    roots: Vec<Value>,
    pads_requests: bool,
}

/// Fails a read after [`RESPONSE_TIMEOUT`].
struct TimeoutReader(ChildStdout);

impl Read for TimeoutReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let timeout = Timespec { tv_sec: RESPONSE_TIMEOUT.as_secs() as _, tv_nsec: 0 };
        match poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&timeout))? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => self.0.read(buffer),
        }
    }
}

impl StdioClient {
    /// Starts `server` and completes the handshake.
    pub fn connect(server: &ServerCommand) -> Result<Self> {
        Self::connect_with_roots(server, &[])
    }

    pub fn connect_with_roots(server: &ServerCommand, roots: &[&Path]) -> Result<Self> {
        let mut command = server.to_command();
        let mut process = ServerProcess::spawn(&server.name, command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let (stdin, stdout) = process.child.stdin.take().zip(process.child.stdout.take()).expect("both are piped");
        let capabilities = if roots.is_empty() { json!({}) } else { json!({ "roots": {} }) };
        let mut client = Self {
            process,
            stdin,
            stdout: BufReader::with_capacity(1 << 16, TimeoutReader(stdout)),
            line_buffer: Vec::new(),
            last_request_id: 0,
            roots: roots.iter().map(|root| json!({ "uri": format!("file://{}", root.display()) })).collect(),
            pads_requests: server.needs_padded_requests,
        };
        client.send_request("initialize", &build_initialize_params(capabilities), |_| Ok(()))?;
        client.stdin.write_all(format!("{INITIALIZED_NOTIFICATION}\n").as_bytes())?;
        Ok(client)
    }

    fn with_error_context<T>(&mut self, operation: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        operation(self).map_err(|error| self.process.annotate_error(error))
    }

    /// Appends a request to `buffer` and returns its id.
    fn encode_request(&mut self, buffer: &mut Vec<u8>, method: &str, params: &str) -> u64 {
        self.last_request_id += 1;
        let start = buffer.len();
        write_jsonrpc_request(buffer, self.last_request_id, method, params);
        if self.pads_requests {
            let length = buffer.len() - start;
            buffer.splice(start..start, std::iter::repeat_n(b' ', length.next_power_of_two() - length));
        }
        self.last_request_id
    }

    /// Reads messages, and responds to `roots/list`, until `select` returns a value. Returns that value and the
    /// message's arrival time.
    fn receive_until<T>(
        &mut self,
        mut select: impl FnMut(&ReceivedMessage) -> Option<Result<T>>,
    ) -> Result<(T, Instant)> {
        loop {
            self.line_buffer.clear();
            ensure!(self.stdout.read_until(b'\n', &mut self.line_buffer)? > 0, "the server closed its stdout");
            let arrival_time = Instant::now();
            let message = ReceivedMessage::parse(&self.line_buffer)?;
            if let (Some(id), Some("roots/list")) = (message.id, message.method) {
                let response = json!({ "jsonrpc": "2.0", "id": id, "result": { "roots": self.roots } });
                self.stdin.write_all(format!("{response}\n").as_bytes())?;
            } else if let Some(selected) = select(&message) {
                return Ok((selected?, arrival_time));
            }
        }
    }

    /// Returns the output of `parse_result`, and the seconds from the first byte sent to the last byte received.
    fn send_request<T>(
        &mut self,
        method: &str,
        params: &str,
        parse_result: impl Fn(&RawValue) -> Result<T>,
    ) -> Result<(T, f64)> {
        self.with_error_context(|client| {
            let mut buffer = Vec::new();
            let id = client.encode_request(&mut buffer, method, params);
            let send_time = Instant::now();
            client.stdin.write_all(&buffer)?;
            let (value, arrival_time) = client
                .receive_until(|message| message.method.is_none().then(|| parse_result(message.get_result(id)?)))?;
            Ok((value, (arrival_time - send_time).as_secs_f64()))
        })
    }

    /// Sends `request`, checks its result, and returns its latency in seconds.
    pub fn measure_latency(&mut self, request: &CheckedRequest) -> Result<f64> {
        Ok(self.send_request(request.method, &request.params, |result| request.check_result(result))?.1)
    }

    /// Returns the result's text, for the caller to check.
    pub fn call_tool(&mut self, tool_name: &str, arguments: &Value) -> Result<String> {
        let params = json!({ "name": tool_name, "arguments": arguments }).to_string();
        Ok(self.send_request("tools/call", &params, |result| Ok(extract_text(result)?.into_owned()))?.0)
    }

    /// Starts a call that must never return, because its response would fail the id check of a later request.
    pub fn start_background_call(&mut self, tool_name: &str) -> Result<()> {
        let mut buffer = Vec::new();
        self.encode_request(&mut buffer, "tools/call", &json!({ "name": tool_name, "arguments": {} }).to_string());
        Ok(self.stdin.write_all(&buffer)?)
    }

    pub fn wait_for_tool_list_change(&mut self) -> Result<()> {
        let is_change = |message: &ReceivedMessage| message.method == Some("notifications/tools/list_changed");
        self.with_error_context(|client| client.receive_until(|message| is_change(message).then_some(Ok(()))).map(drop))
    }

    /// Returns the tool names from all pages, and the sum of the pages' latencies in seconds.
    pub fn list_tools(&mut self) -> Result<(Vec<String>, f64)> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct ToolListPage {
            tools: Vec<ListedTool>,
            next_cursor: Option<String>,
        }
        #[derive(Deserialize)]
        struct ListedTool {
            name: String,
        }
        let (mut tool_names, mut total_seconds, mut params) = (Vec::new(), 0.0, json!({}));
        loop {
            let parse_page = |result: &RawValue| Ok(serde_json::from_str::<ToolListPage>(result.get())?);
            let (page, seconds) = self.send_request("tools/list", &params.to_string(), parse_page)?;
            tool_names.extend(page.tools.into_iter().map(|tool| tool.name));
            total_seconds += seconds;
            match page.next_cursor {
                Some(cursor) => params = json!({ "cursor": cursor }),
                None => return Ok((tool_names, total_seconds)),
            }
        }
    }

    pub fn measure_paced_latencies(
        &mut self,
        duration: Duration,
        mut build_request: impl FnMut() -> CheckedRequest,
    ) -> Result<Vec<f64>> {
        collect_paced_samples(duration, || self.measure_latency(&build_request()))
    }

    pub fn measure_median_latency(
        &mut self,
        duration: Duration,
        build_request: impl FnMut() -> CheckedRequest,
    ) -> Result<f64> {
        Ok(compute_median(&self.measure_paced_latencies(duration, build_request)?))
    }

    /// Returns pipelined requests per second.
    pub fn measure_throughput(
        &mut self,
        duration: Duration,
        build_request: impl FnMut() -> CheckedRequest,
    ) -> Result<f64> {
        let start_time = Instant::now();
        let requests = std::iter::repeat_with(build_request).take_while(|_| start_time.elapsed() < duration);
        Ok(self.send_pipelined(requests)? as f64 / start_time.elapsed().as_secs_f64())
    }

    /// Sends `requests`, which must be small, checks their results, and returns their count.
    pub fn send_pipelined(&mut self, requests: impl Iterator<Item = CheckedRequest>) -> Result<usize> {
        let (mut requests, mut in_flight, mut buffer) = (requests.fuse(), HashMap::new(), Vec::new());
        let mut response_count = 0;
        self.with_error_context(|client| {
            loop {
                // Requests are sent in batches, because refilling after each response would cost one write per call.
                if in_flight.len() <= MAX_REQUESTS_IN_FLIGHT * 3 / 4 {
                    buffer.clear();
                    for request in requests.by_ref().take(MAX_REQUESTS_IN_FLIGHT - in_flight.len()) {
                        in_flight.insert(client.encode_request(&mut buffer, request.method, &request.params), request);
                    }
                    client.stdin.write_all(&buffer)?;
                }
                if in_flight.is_empty() {
                    return Ok(response_count);
                }
                client.receive_until(|message| {
                    message.method.is_none().then(|| {
                        let (id, result) = message.get_id_and_result()?;
                        let request = in_flight.remove(&id).with_context(|| format!("no pending request has id {id}"));
                        request?.check_result(result)
                    })
                })?;
                response_count += 1;
            }
        })
    }
}
