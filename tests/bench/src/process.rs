//! A running server and its resource usage.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::process::{Child, Command};

use anyhow::{Context, Error, Result};

use crate::machine::read_proc_number;

/// Kills the process when dropped.
pub struct ServerProcess {
    name: String,
    pub child: Child,
    stderr: File,
}

impl ServerProcess {
    pub fn spawn(name: &str, command: &mut Command) -> Result<Self> {
        let stderr = tempfile::tempfile()?;
        let child = command.stderr(stderr.try_clone()?).spawn();
        let child = child.with_context(|| format!("failed to start {name} as {:?}", command.get_program()))?;
        Ok(Self { name: name.into(), child, stderr })
    }

    /// Adds the server's name and the last lines of its stderr to `error`.
    pub fn annotate_error(&self, error: Error) -> Error {
        let (mut stderr, mut log) = (&self.stderr, String::new());
        stderr.rewind().and_then(|()| stderr.read_to_string(&mut log)).ok();
        let last_lines: Vec<_> = log.lines().rev().take(5).collect();
        let log: String = last_lines.iter().rev().map(|line| format!("\n  stderr: {line:.300}")).collect();
        anyhow::anyhow!("{}: {error:#}{log}", self.name)
    }

    pub fn read_resident_bytes(&self) -> Result<f64> {
        self.read_status_bytes("VmRSS")
    }

    /// Returns the resident memory that is neither shared nor backed by a file.
    pub fn read_private_bytes(&self) -> Result<f64> {
        self.read_status_bytes("RssAnon")
    }

    pub fn read_peak_resident_bytes(&self) -> Result<f64> {
        self.read_status_bytes("VmHWM")
    }

    fn read_status_bytes(&self, field_name: &str) -> Result<f64> {
        Ok(read_proc_number(&format!("/proc/{}/status", self.child.id()), field_name)? * 1024.0)
    }

    /// Returns each thread's context switch count, keyed by the path of its status file.
    pub fn read_context_switches(&self) -> Result<HashMap<String, f64>> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id()))?.flatten();
        let read_total = |status_path: String| {
            let read_count = |kind| read_proc_number(&status_path, &format!("{kind}_ctxt_switches")).ok();
            let total = read_count("voluntary")? + read_count("nonvoluntary")?;
            Some((status_path, total))
        };
        Ok(threads.filter_map(|thread| read_total(format!("{}/status", thread.path().display()))).collect())
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
