//! A test plugin that performs the operation named in a call, whether or not the sandbox permits it.
//!
//! It uses the generated WIT bindings directly, so no SDK check precedes the host's. Each action is a tool, unless a
//! test has patched another listing into the built file (see `listing`).

mod client;
mod exhaustion;
mod files;
mod keyvalue;
mod listing;
mod network;
mod results;
mod runtime;

use std::fmt::Debug;
use std::io::Read;
use std::sync::atomic::{AtomicU32, Ordering};

use exports::toolpen::plugin::tools::ToolResult;
use serde_json::{Value, json};
use toolpen::plugin::types::Failure;

wit_bindgen::generate!({ path: "../../../wit", world: "plugin", generate_all });

struct HostilePlugin;
export!(HostilePlugin);

type ActionResult = Result<String, Failure>;
type NamedTestAction = (&'static str, fn(&JsonArguments) -> ActionResult);

const BASIC_TEST_ACTIONS: &[NamedTestAction] = &[
    ("echo", |args| Ok(args.0.to_string())),
    ("version", |_| Ok(listing::read_embedded_listing_json().get_str("version").into())),
    ("count", |_| Ok((CALL_COUNT.fetch_add(1, Ordering::Relaxed) + 1).to_string())),
    ("panic", |args| panic!("{}", args.get_str("text"))),
    ("exit", |_| std::process::exit(0)),
    ("print", print_text),
    ("stdin", read_stdin),
    ("environment", |_| {
        Ok(json!({ "variables": Value::from_iter(std::env::vars()), "arguments": wasip2::cli::environment::get_arguments() }).to_string())
    }),
    ("steps", run_action_sequence),
];

static CALL_COUNT: AtomicU32 = AtomicU32::new(0);

fn iter_actions() -> impl Iterator<Item = &'static NamedTestAction> {
    let groups = [
        BASIC_TEST_ACTIONS,
        client::CLIENT_REQUEST_ACTIONS,
        files::FILESYSTEM_ACTIONS,
        exhaustion::RESOURCE_EXHAUSTION_ACTIONS,
        network::NETWORK_ACTIONS,
        keyvalue::KEY_VALUE_ACTIONS,
        runtime::RUNTIME_ACTIONS,
    ];
    groups.into_iter().flatten()
}

fn run_action(name: &str, args: &JsonArguments) -> ActionResult {
    let (_, action) = iter_actions().find(|action| action.0 == name).ok_or_else(|| Failure::NotFound(name.into()))?;
    action(args)
}

fn run_action_as_tool(action: &str, args: &JsonArguments) -> Result<ToolResult, Failure> {
    match action {
        results::RESULT_ACTION_NAME => results::build_result_from_arguments(args),
        _ => run_action(action, args).map(results::build_text_result),
    }
}

/// Runs each element of `steps`, an object whose `do` field names an action, and returns the last result.
fn run_action_sequence(args: &JsonArguments) -> ActionResult {
    args.iter_array("steps").try_fold(String::new(), |_, step| run_action(step.get_str("do"), &step))
}

fn print_text(args: &JsonArguments) -> ActionResult {
    println!("{}", args.get_str("text"));
    eprintln!("{}", args.get_str("text"));
    build_done_result()
}

fn read_stdin(_: &JsonArguments) -> ActionResult {
    let mut text = String::new();
    std::io::stdin().read_to_string(&mut text).map_err(to_failure)?;
    Ok(text)
}

fn build_done_result() -> ActionResult {
    Ok("done".into())
}

fn to_failure(error: impl Debug) -> Failure {
    Failure::Failed(format!("{error:?}"))
}

/// A JSON object whose getters return a default value for a missing field.
struct JsonArguments(Value);

impl JsonArguments {
    fn parse(json: &str) -> Self {
        Self(serde_json::from_str(json).expect("JSON"))
    }

    fn get_optional_string(&self, field: &str) -> Option<String> {
        self.0[field].as_str().map(Into::into)
    }

    fn get_str(&self, field: &str) -> &str {
        self.0[field].as_str().unwrap_or_default()
    }

    fn get_u64(&self, field: &str) -> u64 {
        self.0[field].as_u64().unwrap_or_default()
    }

    fn get_bool(&self, field: &str) -> bool {
        self.0[field] == true
    }

    /// Returns `field` as JSON text. A string value is returned verbatim, so that a test can pass malformed JSON.
    fn get_json(&self, field: &str) -> Option<String> {
        self.get_optional_string(field).or_else(|| self.0.get(field).map(Value::to_string))
    }

    fn iter_array(&self, field: &str) -> impl Iterator<Item = Self> {
        self.0[field].as_array().into_iter().flatten().cloned().map(Self)
    }
}
