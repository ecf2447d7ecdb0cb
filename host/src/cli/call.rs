use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::Value;

use super::{setup, terminal};
use crate::call::{CallContext, CallError, CallTarget, Caller, Client, OAuthScopes, call};
use crate::catalog::CatalogItemKind;
use crate::home::Home;
use crate::model::{CallOutput, CallReporter, Json, LogLevel, ResourceBody, ToolResult};
use crate::protocol::encode_call_output;
use crate::protocol::gateway::{ToolCallResult, call_tool};

/// Call a tool once, as a client would
///
/// The result goes to stdout. The plugin's own output, its log messages and any error go to stderr.
#[derive(Args)]
#[command(after_help = "Example: toolpen call demo_add '{\"a\": 1, \"b\": 2}'")]
pub struct CallCommand {
    /// The tool's listed name, such as demo_add
    tool: String,
    /// Its arguments, as a JSON object; `-` reads them from stdin
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    #[command(flatten)]
    options: CallOptions,
}

/// Print a resource
///
/// The contents go to stdout as the plugin returned them, unless stdout is a terminal.
#[derive(Args)]
#[command(after_help = "Example: toolpen read memory://knowledge-graph > graph.json")]
pub struct ReadCommand {
    /// The resource's URI
    uri: String,
    #[command(flatten)]
    options: CallOptions,
}

#[derive(Args)]
struct CallOptions {
    /// Open a directory, if the plugin has a file grant; may be repeated
    #[arg(long = "folder", value_name = "DIR")]
    directories: Vec<PathBuf>,
    /// Print the whole MCP result, with binary data in base64 and control characters escaped
    #[arg(long)]
    json: bool,
}

impl CallCommand {
    pub fn run(self, home: Home) -> Result<ExitCode> {
        let arguments = self.read_arguments()?;
        let output =
            self.options.run_call(home, async |context| match call_tool(context, &self.tool, arguments).await {
                Ok(ToolCallResult::Search(output)) => Ok(output),
                Ok(ToolCallResult::Plugin(completed)) => Ok(completed.output),
                Err(CallError::Failed(failure)) => Ok(CallOutput::Tool(ToolResult::error(failure.message))),
                Err(error) => Err(error),
            })?;
        let result = encode_call_output(&output);
        let is_error = result["isError"] == true;
        let blocks = result["content"].as_array().into_iter().flatten();
        let text = blocks.map(format_content_block).collect::<Vec<_>>().join("\n");
        match (self.options.json, is_error) {
            (true, _) => terminal::print_json(&result)?,
            (false, true) => terminal::print_diagnostic(format!("error: {text}")),
            (false, false) => terminal::print_line(text.strip_suffix('\n').unwrap_or(&text))?,
        }
        Ok(if is_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn read_arguments(&self) -> Result<Json> {
        let arguments = match self.arguments.as_str() {
            "-" => std::io::read_to_string(std::io::stdin()).context("cannot read the arguments from stdin")?,
            text => text.into(),
        };
        Json::parse(arguments.trim_start_matches('\u{feff}').into())
            .context(r#"the arguments are not JSON; write them like '{"name": "Ada"}', in single quotes for the shell"#)
    }
}

impl ReadCommand {
    pub fn run(self, home: Home) -> Result<()> {
        let target = CallTarget::Item { kind: CatalogItemKind::Resource, key: &self.uri };
        let output =
            self.options.run_call(home, async |context| Ok(call(context, target, Json::default()).await?.output))?;
        let (CallOutput::Resource(contents), false) = (&output, self.options.json) else {
            return terminal::print_json(&encode_call_output(&output));
        };
        contents.iter().try_for_each(|contents| match &contents.body {
            ResourceBody::Text(text) => terminal::write_bytes_to_stdout(text.as_bytes()),
            ResourceBody::Bytes(bytes) => terminal::write_bytes_to_stdout(bytes),
        })
    }
}

impl CallOptions {
    fn run_call(
        &self,
        home: Home,
        make_call: impl AsyncFnOnce(&mut CallContext<'_>) -> Result<CallOutput, CallError>,
    ) -> Result<CallOutput> {
        let (config, directories) =
            (setup::load_settings(&home)?, setup::validate_directories(&self.directories, &home)?);
        let services = &setup::start_call_services(&home, config, directories, false)?;
        let (caller, scopes) = (&Caller::for_command(services), &OAuthScopes::default());
        let (runtime, client) = (setup::get_tokio_runtime()?, &mut TerminalClient { prints_json: self.json });
        let result = runtime.block_on(make_call(&mut CallContext { services, caller, scopes, client }));
        runtime.block_on(services.sandbox.pool.stop_servers());
        match result {
            Ok(output) => Ok(output),
            Err(CallError::Failed(failure)) => bail!(failure),
            Err(CallError::UnknownTarget(message)) => bail!(message),
            Err(_) => unreachable!("a command has every scope, and its client neither asks nor rejects"),
        }
    }
}

/// Shows a plugin's log messages and printed output on stderr.
#[derive(Clone)]
struct TerminalClient {
    prints_json: bool,
}

impl Client for TerminalClient {
    fn get_name(&self) -> Arc<str> {
        "toolpen".into()
    }

    fn create_reporter(&self, _plugin: &str) -> Option<Arc<dyn CallReporter>> {
        Some(Arc::new(self.clone()))
    }

    /// A script that parses the text on stdout must not receive the note.
    fn intercept_argument_note(&self, note: String) -> Option<String> {
        if self.prints_json {
            return Some(note);
        }
        terminal::print_diagnostic(note);
        None
    }

    fn show_printed_output(&self, text: &str) {
        if !text.is_empty() {
            terminal::print_diagnostic(text.trim_end());
        }
    }
}

impl CallReporter for TerminalClient {
    fn report_progress(&self, _done: f64, _total: Option<f64>, _message: Option<&str>) {}

    fn report_log(&self, level: LogLevel, _logger: Option<&str>, data: &Value) {
        let message = data.as_str().map_or_else(|| data.to_string(), Into::into);
        terminal::print_diagnostic(format!("[{}] {message}", format!("{level:?}").to_lowercase()));
    }

    fn accepts_progress(&self) -> bool {
        false
    }

    fn get_log_level(&self) -> Option<LogLevel> {
        Some(LogLevel::Debug)
    }
}

fn format_content_block(block: &Value) -> String {
    let contents = block.get("resource").unwrap_or(block);
    contents["text"].as_str().map(Into::into).unwrap_or_else(|| {
        let fields = [&block["type"], &contents["mimeType"], &contents["uri"]].into_iter().filter_map(Value::as_str);
        format!("[{}; --json shows it]", fields.collect::<Vec<_>>().join(", "))
    })
}
