//! The steps of a call. Each is an object whose `do` names it. The result is the JSON list of their outputs.

use std::collections::VecDeque;
use std::hint::black_box;
use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};
use wasip2::clocks::monotonic_clock;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, OutgoingRequest, Scheme};

use crate::{Server, send_message};

pub struct Job {
    /// `null` once it has been responded to.
    pub request: Value,
    pub state: JobState,
    steps: VecDeque<Value>,
    outputs: Vec<Value>,
}

#[derive(PartialEq)]
pub enum JobState {
    Runnable,
    SleepingUntil(u64),
    AwaitingResponse(u64),
    Finished,
}

impl Job {
    pub fn new(request: Value, steps: &Value) -> Self {
        let steps = steps.as_array().cloned().unwrap_or_default().into();
        Self { request, state: JobState::Runnable, steps, outputs: Vec::new() }
    }

    pub fn receive_response(&mut self, response: &Value) {
        if response["id"].as_u64().is_some_and(|id| self.state == JobState::AwaitingResponse(id)) {
            self.outputs.push(response.get("result").unwrap_or(&response["error"]).clone());
            self.state = JobState::Runnable;
        }
    }

    /// `response` is `{"result": …}` or `{"error": …}`.
    fn send_response(&mut self, mut response: Value) {
        if let Some(id) = self.request.take().get("id") {
            response["id"] = id.clone();
            send_message(response);
        }
    }

    fn send_outputs(&mut self, is_error: bool) {
        let content = json!([{ "type": "text", "text": json!(self.outputs).to_string() }]);
        self.send_response(json!({ "result": { "content": content, "isError": is_error } }));
    }
}

impl Server {
    pub fn run_jobs(&mut self) {
        for mut job in std::mem::take(&mut self.jobs) {
            if matches!(job.state, JobState::SleepingUntil(time) if time <= monotonic_clock::now()) {
                job.state = JobState::Runnable;
            }
            while job.state == JobState::Runnable {
                let step = job.steps.pop_front();
                let output = step.as_ref().map_or(Ok(None), |step| self.run_step(&mut job, step));
                let is_error = output.is_err();
                job.outputs.extend(output.unwrap_or_else(|error| Some(error.to_string().into())));
                if is_error || step.is_none() {
                    job.send_outputs(is_error);
                    job.state = JobState::Finished;
                }
            }
            self.jobs.extend((job.state != JobState::Finished).then_some(job));
        }
    }

    fn run_step(&mut self, job: &mut Job, step: &Value) -> Result<Option<Value>, Box<dyn std::error::Error>> {
        let get_text = |name: &str| step[name].as_str().expect(name);
        let get_number = |name: &str| step[name].as_u64().expect(name);
        match get_text("do") {
            "count" => {
                self.counter += 1;
                return Ok(Some(self.counter.into()));
            }
            "received" => return Ok(Some(json!(self.received))),
            "arguments" => return Ok(Some(job.request["params"]["arguments"].clone())),
            "process" => {
                let (arguments, variables) = (std::env::args(), std::env::vars());
                let directory = wasip2::cli::environment::initial_cwd();
                let variables: Value = variables.collect();
                return Ok(Some(json!({ "argv": arguments.collect::<Value>(), "env": variables, "cwd": directory })));
            }
            "read" => return Ok(Some(std::fs::read_to_string(get_text("path"))?.into())),
            "http" => return Ok(Some(fetch_status(get_text("host"))?.into())),
            "recurse" => return Ok(Some(recurse(get_number("depth")).into())),
            "require" => drop(std::env::var(get_text("name"))?),
            "write" => std::fs::write(get_text("path"), get_text("text"))?,
            "request" => self.send_request(job, step),
            "withdraw" => {
                let params = json!({ "requestId": self.last_request_id });
                send_message(json!({ "method": "notifications/cancelled", "params": params }));
            }
            "notify" => {
                let mut params = step.get("params").cloned().unwrap_or(json!({}));
                if step["method"] == "progress" {
                    params["progressToken"] = job.request["params"]["_meta"]["progressToken"].clone();
                }
                send_message(json!({ "method": format!("notifications/{}", get_text("method")), "params": params }));
            }
            "add_tool" => self.tools.push(json!({ "name": step["name"], "inputSchema": { "type": "object" } })),
            "respond" if step.get("with").is_some() => job.send_response(step["with"].clone()),
            "respond" => job.send_outputs(false),
            "repeat" => job.steps.extend(step["steps"].as_array().expect("steps").iter().chain([step]).cloned()),
            "sleep" => job.state = JobState::SleepingUntil(monotonic_clock::now() + get_number("ms") * 1_000_000),
            "block" => std::thread::sleep(Duration::from_millis(get_number("ms"))),
            "ignore_requests" => self.ignores_requests = true,
            "print" => {
                for _ in 0..step["count"].as_u64().unwrap_or(1) {
                    std::io::stdout().write_all(get_text("text").as_bytes())?;
                }
                std::io::stdout().flush()?;
            }
            "eprint" => eprintln!("{}", get_text("text")),
            "allocate" => drop(black_box(Vec::<u8>::new().try_reserve(get_number("bytes") as usize))),
            "spin" => loop {
                black_box(());
            },
            "exit" => std::process::exit(1),
            "panic" => panic!("{}", get_text("text")),
            _ => return self.open_files.run_step(step),
        }
        Ok(None)
    }

    /// A stateless server ends the call instead, and finds the answer when the call is repeated.
    fn send_request(&mut self, job: &mut Job, step: &Value) {
        let mut request = json!({ "method": step["method"], "params": step["params"] });
        if !self.is_stateless() {
            self.last_request_id += 1;
            request["id"] = self.last_request_id.into();
            send_message(request);
            if step["waits"] != false {
                job.state = JobState::AwaitingResponse(self.last_request_id);
            }
        } else if job.request["params"]["requestState"] == "asked" {
            job.outputs.push(job.request["params"]["inputResponses"]["only"].clone());
        } else {
            let requests = json!({ "only": request });
            let result = json!({ "resultType": "input_required", "inputRequests": requests, "requestState": "asked" });
            job.send_response(json!({ "result": result }));
            job.state = JobState::Finished;
        }
    }
}

fn fetch_status(host: &str) -> Result<u16, String> {
    let request = OutgoingRequest::new(Fields::new());
    request.set_scheme(Some(&Scheme::Http)).and(request.set_authority(Some(host))).expect("a valid host");
    request.set_path_with_query(Some("/")).expect("a valid path");
    let pending = outgoing_handler::handle(request, None).map_err(|error| error.to_string())?;
    pending.subscribe().block();
    let response = pending.get().expect("it is ready").expect("it is taken once");
    response.map(|response| response.status()).map_err(|error| error.to_string())
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if depth == 0 { 0 } else { recurse(depth - 1).rotate_left(1).count_ones() as u64 + depth }
}
