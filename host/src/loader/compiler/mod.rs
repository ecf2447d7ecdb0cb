//! Compiles and describes a plugin in a child process, where running out of time or memory harms no call.
//!
//! The child is `toolpen compile`. It fills the cache, or says on stdout why not, and ends when its
//! stdin closes, so that it never outlives the server.

mod child;

use std::io::Write;
use std::path::PathBuf;
use std::process::{ChildStdin, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

pub use self::child::run_compiler;
use super::directory::PluginFile;
use super::start_settings::ServerStartSettings;
use crate::config::{Config, MIB};
use crate::home::Home;
use crate::model::Digest;

/// A smaller file contains no interpreter, and compiles quickly.
pub const LARGE_PLUGIN_SIZE: u64 = 4 * MIB;

const EXIT_CODE_PLUGIN_REJECTED: i32 = 3;
const EXIT_CODE_COMPILE_JOB_OUTDATED: i32 = 4;
const EXIT_CODE_IO_FAILURE: i32 = 5;
const EXIT_CODE_SERVER_START_FAILED: i32 = 6;

#[derive(Clone, Serialize, Deserialize)]
pub struct CompileJob {
    pub digest: Digest,
    /// It is passed as a separate argument, since JSON cannot represent every path.
    #[serde(skip)]
    file: PathBuf,
    /// It is passed on stdin, since other users can read a command line.
    #[serde(skip)]
    pub start_settings: ServerStartSettings,
    name: String,
    size: u64,
    stack: u64,
    compile_timeout: Duration,
    compile_memory: u64,
    timeout: Duration,
    memory: u64,
}

pub enum CompileResult {
    Cached,
    /// The file cannot be loaded under these settings.
    Rejected(String),
    /// The file is a server that did not list its tools under these settings. Its code is in the cache.
    ServerStartFailed(String),
    /// Another attempt may succeed, for example once the disk has space.
    IoFailure(String),
    /// The file no longer has the job's digest, or the job was cancelled.
    Outdated,
}

/// Dropping it closes the stdin of the child process, which then exits.
pub struct CompilerProcessGuard(#[expect(dead_code, reason = "it is only held")] ChildStdin);

impl CompileJob {
    pub fn new(home: &Home, file: &PluginFile, config: &Config) -> Self {
        let digest = file.digest.clone().expect("only a readable file is compiled");
        let (limits, settings) = (&config.limits, config.plugin(&file.name));
        Self {
            digest,
            start_settings: ServerStartSettings::new(home, config, &file.name, digest),
            file: file.path.clone(),
            name: file.name.clone(),
            size: file.size,
            stack: limits.stack.0,
            compile_timeout: limits.compile_timeout.0,
            compile_memory: limits.compile_memory.0,
            timeout: settings.timeout.0,
            memory: settings.memory.0,
        }
    }

    pub fn start(&self, on_exit: impl FnOnce(CompileResult) + Send + 'static) -> Result<CompilerProcessGuard> {
        // On Linux this stays the running program even after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = Command::new(program);
        command.arg("compile").arg(serde_json::to_string(self)?).arg(&self.file);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().context("the compiler cannot be started")?;
        let mut stdin = child.stdin.take().expect("stdin is piped");
        // If the child has already exited, its status gives the cause.
        stdin.write_all(&[serde_json::to_vec(&self.start_settings)?, b"\n".into()].concat()).ok();
        let guard = CompilerProcessGuard(stdin);
        std::thread::Builder::new().name("compile".into()).spawn(move || {
            let read_reason = |stdout: &[u8]| String::from_utf8_lossy(stdout).trim().into();
            on_exit(match child.wait_with_output() {
                Ok(output) => match output.status.code() {
                    Some(0) => CompileResult::Cached,
                    Some(EXIT_CODE_COMPILE_JOB_OUTDATED) => CompileResult::Outdated,
                    Some(EXIT_CODE_PLUGIN_REJECTED) => CompileResult::Rejected(read_reason(&output.stdout)),
                    Some(EXIT_CODE_IO_FAILURE) => CompileResult::IoFailure(read_reason(&output.stdout)),
                    Some(EXIT_CODE_SERVER_START_FAILED) => {
                        CompileResult::ServerStartFailed(read_reason(&output.stdout))
                    }
                    _ => CompileResult::Rejected(format!("compiling it crashed ({})", output.status)),
                },
                Err(error) => CompileResult::IoFailure(format!("failed to wait for the compiler process: {error}")),
            });
        })?;
        Ok(guard)
    }

    /// Blocks until the cache has the entry.
    pub fn run(&self) -> Result<()> {
        let (done, compiled) = std::sync::mpsc::channel();
        let _guard = self.start(move |compiled| drop(done.send(compiled)))?;
        match compiled.recv()? {
            CompileResult::Cached => Ok(()),
            CompileResult::Rejected(reason)
            | CompileResult::ServerStartFailed(reason)
            | CompileResult::IoFailure(reason) => Err(anyhow!(reason)),
            CompileResult::Outdated => bail!("{} has changed meanwhile; try again", self.file.display()),
        }
    }
}
