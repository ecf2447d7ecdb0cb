//! The command line that starts a server.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum ServerKind {
    Toolpen,
    /// The toolpen binary from `--baseline`.
    Baseline,
    Rmcp,
    TypeScriptSdk,
    PythonSdk,
    ReferenceFiles,
    WebAssemblyPeer,
    CustomPeer,
}

#[derive(Clone)]
pub struct ServerCommand {
    pub name: String,
    pub kind: ServerKind,
    command_line: Vec<OsString>,
    environment: Vec<(&'static str, OsString)>,
    /// The make goal that builds or installs the server.
    pub make_goal: Option<&'static str>,
    /// Set for a server from the command line, which may wrap the echoed text in JSON.
    pub may_wrap_result: bool,
    /// Set for a server that loses a request that spans two of its reads. Each request is then padded to a length
    /// that divides the size of a read.
    pub needs_padded_requests: bool,
}

impl ServerCommand {
    pub fn new(name: &str, kind: ServerKind, program: impl Into<OsString>) -> Self {
        Self {
            name: name.into(),
            kind,
            command_line: vec![program.into()],
            environment: Vec::new(),
            make_goal: None,
            may_wrap_result: false,
            needs_padded_requests: false,
        }
    }

    /// Parses an option value of the form `NAME=COMMAND`.
    pub fn parse(option_value: &str, kind: ServerKind) -> Result<Self> {
        let (name, command_line) = option_value.split_once('=').context("expected NAME=COMMAND")?;
        let words = shlex::split(command_line).context("COMMAND has an unclosed quote")?;
        let (program, arguments) = words.split_first().context("COMMAND is empty")?;
        Ok(Self { may_wrap_result: true, ..Self::new(name, kind, program).with_arguments(arguments) })
    }

    pub fn with_arguments(mut self, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.command_line.extend(arguments.into_iter().map(Into::into));
        self
    }

    pub fn with_env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.environment.push((name, value.into()));
        self
    }

    pub fn with_make_goal(self, make_goal: &'static str) -> Self {
        Self { make_goal: Some(make_goal), ..self }
    }

    pub fn to_command(&self) -> Command {
        let mut command = Command::new(&self.command_line[0]);
        command.args(&self.command_line[1..]).envs(self.environment.iter().cloned());
        // With RUST_BACKTRACE set, hyper-mcp captures a backtrace in every call.
        command.env_remove("RUST_BACKTRACE");
        command
    }
}
