//! An MCP server on stdio whose tools run the steps that a test passes to them, concurrently and without any checks.
//!
//! Its first argument, if any, is a JSON object:
//!
//! - `revision`: the one that it speaks.
//! - `start`: steps that run before it reads stdin.
//! - `results`: by method, the result that replaces its own.
//! - `tools`: further tools, which are listed two to a page.

mod files;
mod steps;

use serde_json::{Value, json};
use wasip2::clocks::monotonic_clock;
use wasip2::io::streams::StreamError;

use self::steps::{Job, JobState};

const STATELESS_REVISION: &str = "2026-07-28";
const TOOLS_PER_PAGE: usize = 2;

#[derive(Default)]
struct Server {
    options: Value,
    tools: Vec<Value>,
    jobs: Vec<Job>,
    /// Every message so far.
    received: Vec<Value>,
    open_files: files::OpenFiles,
    counter: u64,
    last_request_id: u64,
    ignores_requests: bool,
}

fn main() {
    let options: Value = std::env::args().nth(1).map_or(json!({}), |json| serde_json::from_str(&json).expect("JSON"));
    let schema = json!({ "type": "object", "properties": { "steps": { "type": "array" } } });
    let mut tools = vec![
        json!({ "name": "run", "inputSchema": schema }),
        json!({ "name": "query", "inputSchema": schema, "annotations": { "readOnlyHint": true } }),
    ];
    tools.extend(options["tools"].as_array().into_iter().flatten().cloned());
    let jobs = vec![Job::new(Value::Null, &options["start"])];
    let mut server = Server { options, tools, jobs, ..Server::default() };
    let (stdin, mut input) = (wasip2::cli::stdin::get_stdin(), Vec::new());
    loop {
        server.run_jobs();
        let wake_times = server.jobs.iter().filter_map(|job| match job.state {
            JobState::SleepingUntil(time) => Some(time),
            _ => None,
        });
        let (readable, timer) = (stdin.subscribe(), wake_times.min().map(monotonic_clock::subscribe_instant));
        wasip2::io::poll::poll(&[&readable].into_iter().chain(&timer).collect::<Vec<_>>());
        match stdin.read(1 << 16) {
            Ok(bytes) => input.extend(bytes),
            Err(StreamError::Closed) => return,
            Err(error) => panic!("cannot read stdin: {error:?}"),
        }
        while let Some(end) = input.iter().position(|byte| *byte == b'\n') {
            server.receive_message(serde_json::from_slice(input.drain(..=end).as_slice()).expect("JSON"));
        }
    }
}

fn send_message(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    println!("{message}");
}

impl Server {
    fn is_stateless(&self) -> bool {
        self.options["revision"] == STATELESS_REVISION
    }

    fn receive_message(&mut self, message: Value) {
        self.received.push(message.clone());
        let (id, params) = (&message["id"], &message["params"]);
        match message["method"].as_str() {
            None => self.jobs.iter_mut().for_each(|job| job.receive_response(&message)),
            Some("notifications/cancelled") => self.jobs.retain(|job| job.request["id"] != params["requestId"]),
            Some(_) if id.is_null() || self.ignores_requests => {}
            Some("subscriptions/listen") => {}
            Some("tools/call") if params["task"].is_object() => {
                send_message(json!({ "id": id, "result": { "task": { "taskId": "task-1", "status": "working" } } }));
            }
            Some("tools/call") => self.jobs.push(Job::new(message.clone(), &params["arguments"]["steps"])),
            Some(method) => send_message(match self.build_result(method, params) {
                Some(result) if result["code"].is_number() => json!({ "id": id, "error": result }),
                Some(result) => json!({ "id": id, "result": result }),
                None => json!({ "id": id, "error": { "code": -32601, "message": "no such method" } }),
            }),
        }
    }

    fn build_result(&self, method: &str, params: &Value) -> Option<Value> {
        let capabilities =
            json!({ "tools": {}, "resources": { "subscribe": true }, "prompts": {}, "logging": {}, "completions": {} });
        let has_version = params["_meta"]["io.modelcontextprotocol/protocolVersion"] == STATELESS_REVISION;
        Some(match method {
            _ if has_version != self.is_stateless() => return None,
            _ if let Some(result) = self.options["results"].get(method) => result.clone(),
            "server/discover" => json!({ "supportedVersions": [STATELESS_REVISION], "capabilities": capabilities }),
            "initialize" => json!({
                "protocolVersion": self.options.get("revision").unwrap_or(&params["protocolVersion"]),
                "capabilities": capabilities,
                "serverInfo": { "name": "stdio-server", "version": "1.2.3" },
                "instructions": "Runs steps.",
            }),
            "tools/list" => {
                let index: usize = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().expect("a number"));
                let mut page = json!({ "tools": self.tools.chunks(TOOLS_PER_PAGE).nth(index) });
                if (index + 1) * TOOLS_PER_PAGE < self.tools.len() {
                    page["nextCursor"] = (index + 1).to_string().into();
                }
                page
            }
            "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" => json!({}),
            _ => return None,
        })
    }
}
