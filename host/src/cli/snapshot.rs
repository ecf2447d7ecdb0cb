//! The last step of a runtime's build.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;

use super::setup;
use crate::config::{ByteCount, Config, MIB, Policy, ServerLimits};
use crate::home::Home;
use crate::model::Digest;
use crate::permissions::{Access, Permission};
use crate::sandbox::{IncrementalCompileCache, Sandbox, SnapshotOptions};
use crate::state::EmptyStore;

/// Run a component's initializer, and write a component that starts in the resulting state
#[derive(Args)]
pub struct SnapshotCommand {
    input: PathBuf,
    output: PathBuf,
    /// The exported function to run
    #[arg(long, value_name = "EXPORT")]
    init: String,
    /// Let it read this directory
    #[arg(long = "mount", value_name = "DIR=GUEST_DIR", value_parser = split_assignment)]
    mounts: Vec<(String, String)>,
    #[arg(long = "env", value_name = "VAR=VALUE", value_parser = split_assignment)]
    variables: Vec<(String, String)>,
    /// Keep compiled functions in this file, which shortens the next run
    #[arg(long, value_name = "FILE")]
    compile_cache: Option<PathBuf>,
}

fn split_assignment(argument: &str) -> Result<(String, String)> {
    argument.split_once('=').map(|(name, value)| (name.into(), value.into())).context("it has no `=`")
}

impl SnapshotCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let wasm = fs::read(&self.input).with_context(|| format!("cannot read {}", self.input.display()))?;
        let mut policy = Policy::new(&Config::default(), "snapshot", Digest::from_bytes(&wasm), Vec::new());
        policy.permissions.insert(Permission::Files(Access::Read), None);
        for (name, value) in self.variables {
            policy.permissions.insert(Permission::Variable { name, secret: false }, Some(value));
        }
        let previous_functions = self.compile_cache.as_ref().and_then(|path| fs::read(path).ok()).unwrap_or_default();
        let compile_cache = Arc::new(IncrementalCompileCache::from_bytes(previous_functions.into()));
        let options = SnapshotOptions {
            initializer: self.init,
            mounts: self.mounts.into_iter().map(|(path, guest_path)| (path.into(), guest_path)).collect(),
            policy: Arc::new(policy),
            compile_cache: compile_cache.clone(),
        };
        let limits = ServerLimits { stack: ByteCount(16 * MIB), ..ServerLimits::default() };
        let sandbox = Sandbox::new(home.clone(), &limits, Arc::new(EmptyStore));
        let snapshot = setup::get_tokio_runtime()?.block_on(sandbox.create_snapshot(&wasm, options));
        if let Some(path) = &self.compile_cache {
            crate::home::write_atomically(path, &compile_cache.to_bytes())?;
        }
        fs::write(&self.output, snapshot?).with_context(|| format!("cannot write {}", self.output.display()))
    }
}
