//! Runs uv, which resolves requirements and installs wheels. It is never allowed to build a package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::interpreter::write_interpreter_stub;
use super::pip_config::translate_pip_settings;
use super::pylock::Pylock;
use super::runtime::PythonRuntime;
use super::uv_config::copy_index_settings;
use crate::install::fetch::FetchContext;
use crate::text::truncate;

const MAX_ERROR_LENGTH: usize = 2000;
#[cfg(target_os = "linux")]
const MAX_EXTRACTED_FILE_SIZE: u64 = 256 << 20;

pub struct Uv<'a> {
    runtime: &'a PythonRuntime,
    program: PathBuf,
    interpreter: PathBuf,
    cache_directory: PathBuf,
    work_directory: PathBuf,
    timeout: Duration,
}

impl<'a> Uv<'a> {
    /// The `uv.toml` or `pyproject.toml` of `settings_directory` names the indexes.
    pub fn new(
        runtime: &'a PythonRuntime,
        settings_directory: &Path,
        work_directory: &Path,
        context: &FetchContext,
    ) -> Result<Self> {
        copy_index_settings(settings_directory, work_directory)?;
        Ok(Self {
            runtime,
            program: context.get_runtime_directory()?.join("bin").join(format!("uv{}", std::env::consts::EXE_SUFFIX)),
            interpreter: write_interpreter_stub(work_directory, &runtime.python_version)?,
            cache_directory: context.home.cache_directory().join("uv"),
            work_directory: work_directory.into(),
            timeout: context.tool_timeout,
        })
    }

    /// Resolves `requirements` within `constraints`, and keeps the versions in `preferences` where it can.
    pub async fn resolve_requirements(
        &self,
        requirements: &[String],
        constraints: &[String],
        preferences: &Pylock,
        options: &[String],
    ) -> Result<Pylock> {
        let output_path = self.write_work_file("pylock.toml", &preferences.to_toml()?)?;
        let mut command = self.create_command("compile");
        command.arg(self.write_work_file("requirements.in", &requirements.join("\n"))?);
        command.arg("--constraints").arg(self.write_work_file("constraints.txt", &constraints.join("\n"))?);
        command.arg("--output-file").arg(&output_path).args(options);
        self.run_command(&mut command).await?;
        Pylock::read(&output_path)
    }

    /// Downloads the wheels of `lock`, verifies their hashes, and extracts them into `directory`.
    pub async fn install_wheels(&self, lock: &Pylock, directory: &Path) -> Result<()> {
        let mut command = self.create_command("install");
        command.arg("--requirements").arg(self.write_work_file("pylock.toml", &lock.to_toml()?)?);
        command.arg("--target").arg(directory);
        command.args(["--require-hashes", "--no-compile-bytecode", "--link-mode", "hardlink"]);
        self.run_command(&mut command).await
    }

    fn write_work_file(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let path = self.work_directory.join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    fn create_command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["pip", subcommand, "--quiet", "--color", "never", "--system-certs", "--no-python-downloads"]);
        command.args(["--only-binary", ":all:", "--python-platform", &self.runtime.python_platform]);
        command.arg("--python").arg(&self.interpreter).arg("--cache-dir").arg(&self.cache_directory);
        command.arg("--project").arg(&self.work_directory).current_dir(&self.work_directory);
        command.envs(translate_pip_settings(&self.work_directory)).env("UV_NO_WRAP", "1");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    async fn run_command(&self, command: &mut Command) -> Result<()> {
        let process = command.spawn();
        let process = process
            .with_context(|| format!("cannot start {}; install toolpen's runtimes again", self.program.display()))?;
        #[cfg(target_os = "linux")]
        limit_file_size(&process);
        let output =
            tokio::time::timeout(self.timeout, process.wait_with_output()).await.ok().with_context(|| {
                let timeout = humantime::format_duration(self.timeout);
                format!("uv took more than {timeout}; raise `compile-timeout` under [limits] in toolpen.toml")
            })??;
        #[cfg(target_os = "linux")]
        ensure!(
            std::os::unix::process::ExitStatusExt::signal(&output.status)
                != Some(rustix::process::Signal::XFSZ.as_raw()),
            "a wheel has a file whose size exceeds the limit of {} MiB",
            MAX_EXTRACTED_FILE_SIZE >> 20
        );
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", truncate(stderr.trim().trim_start_matches("error: "), MAX_ERROR_LENGTH));
        Ok(())
    }
}

/// uv has no limit of its own on what it extracts.
#[cfg(target_os = "linux")]
fn limit_file_size(process: &tokio::process::Child) {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let limit = Rlimit { current: Some(MAX_EXTRACTED_FILE_SIZE), maximum: Some(MAX_EXTRACTED_FILE_SIZE) };
    if let Some(pid) = process.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        // It fails if the process has exited, or has a lower limit.
        prlimit(Some(pid), Resource::Fsize, limit).ok();
    }
}
