//! Runs the programs that the user installs, and downloads pinned toolchains into the cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::files::{lock_file, recreate_directory};
use crate::home::{Home, create_private_directory};

/// A program that must be on the `PATH`.
pub struct RequiredProgram {
    name: &'static str,
    install_hint: &'static str,
}

const RUST_INSTALL_HINT: &str = "install Rust 1.100 or later with \
    `curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh`, or see https://rustup.rs";
const NODE_INSTALL_HINT: &str = "install Node.js 26 or later with `brew install node`, \
    `sudo snap install node --classic --channel=26` or `winget install OpenJS.NodeJS`, or see https://nodejs.org";
const PYTHON_INSTALL_HINT: &str = "install Python 3.10 or later and pip with `sudo apt install python3-pip`, \
    `brew install python` or `winget install Python.Python.3.14`";

pub const CARGO_PROGRAM: RequiredProgram = RequiredProgram { name: "cargo", install_hint: RUST_INSTALL_HINT };
pub const RUSTC_PROGRAM: RequiredProgram = RequiredProgram { name: "rustc", install_hint: RUST_INSTALL_HINT };
pub const NODE_PROGRAM: RequiredProgram = RequiredProgram { name: "node", install_hint: NODE_INSTALL_HINT };
pub const NPM_PROGRAM: RequiredProgram = RequiredProgram { name: "npm", install_hint: NODE_INSTALL_HINT };
pub const PYTHON_PROGRAM: RequiredProgram =
    RequiredProgram { name: if cfg!(windows) { "python" } else { "python3" }, install_hint: PYTHON_INSTALL_HINT };

impl RequiredProgram {
    pub fn create_command(&self) -> Result<Command> {
        let path = which::which(self.name).ok();
        Ok(Command::new(path.with_context(|| format!("`{}` is not on the PATH; {}", self.name, self.install_hint))?))
    }

    /// Runs the program with `arguments` that test a prerequisite. If it fails, the error states `problem`.
    pub fn check_prerequisite(&self, arguments: &[&str], problem: &str) -> Result<()> {
        let output = self.create_command()?.args(arguments).stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot start `{}`", self.name))?;
        ensure!(output.status.success(), "`{}` on the PATH {problem}; {}", self.name, self.install_hint);
        Ok(())
    }
}

/// Runs `command` to completion and returns its stdout; stderr is inherited. An error reads "cannot `{action}`".
pub fn run_command(command: &mut Command, action: &str) -> Result<Vec<u8>> {
    let program = Path::new(command.get_program()).display().to_string();
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot {action}: failed to start {program}"))?;
    ensure!(output.status.success(), "cannot {action} ({}); see the messages above", output.status);
    Ok(output.stdout)
}

/// Returns a `pip install` command that installs into `target_directory`. The caller appends the requirements.
pub fn create_pip_command(target_directory: &Path) -> Result<Command> {
    // -I keeps the working directory off sys.path, so a project file cannot shadow one of pip's modules.
    PYTHON_PROGRAM.check_prerequisite(&["-I", "-c", "import pip"], "has no pip module")?;
    let mut pip = PYTHON_PROGRAM.create_command()?;
    pip.args(["-I", "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts", "--target"]);
    pip.arg(target_directory);
    pip.envs([("PIP_DISABLE_PIP_VERSION_CHECK", "1"), ("PIP_ROOT_USER_ACTION", "ignore"), ("PIP_USER", "0")]);
    pip.env("PIP_REQUIRE_VIRTUALENV", "0");
    Ok(pip)
}

/// `cache/toolchains/`, which has one subdirectory for each version of each toolchain.
pub struct ToolchainCache {
    pub directory: PathBuf,
}

impl ToolchainCache {
    pub fn new(home: &Home) -> Self {
        Self { directory: home.cache_directory().join("toolchains") }
    }

    /// Returns the subdirectory `name`. If it is absent, `download` fills a staging directory, which is then renamed,
    /// so an interrupted download is never used.
    pub fn get_or_download(&self, name: &str, download: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        create_private_directory(&self.directory)
            .with_context(|| format!("cannot create {}", self.directory.display()))?;
        let _lock = lock_file(&self.directory.join(format!("{name}.lock")))?;
        let toolchain_directory = self.directory.join(name);
        if !toolchain_directory.exists() {
            eprintln!("Downloading {name} into {}. This happens once.", self.directory.display());
            let staging_directory = self.directory.join(format!("{name}.part"));
            recreate_directory(&staging_directory)?;
            download(&staging_directory)?;
            fs::rename(&staging_directory, &toolchain_directory)?;
        }
        Ok(toolchain_directory)
    }

    /// Returns the directory in which the PyPI wheel `package==version` is installed.
    pub fn get_or_download_wheel(&self, package: &str, version: &str) -> Result<PathBuf> {
        self.get_or_download(&format!("{package}-{version}"), |directory| {
            let mut pip = create_pip_command(directory)?;
            pip.arg("--only-binary=:all:").arg(format!("{package}=={version}"));
            run_command(&mut pip, &format!("download {package}")).map(drop)
        })
    }
}
