//! Builds a Rust project with cargo, whose `wasm32-wasip2` target outputs a component.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::files::read_file;
use super::project::PluginProject;
use super::toolchain::{CARGO_PROGRAM, RUSTC_PROGRAM, run_command};

const WASM_TARGET: &str = "wasm32-wasip2";

/// A `compiler-artifact` message in cargo's JSON output.
#[derive(Deserialize)]
struct CargoArtifact {
    filenames: Vec<PathBuf>,
}

pub fn build_rust_component(project: &PluginProject) -> Result<Vec<u8>> {
    let mut cargo = CARGO_PROGRAM.create_command()?;
    install_wasm_target(&project.directory)?;
    cargo.args(["build", "--release", "--target", WASM_TARGET, "--message-format=json-render-diagnostics"]);
    let stdout = run_command(cargo.current_dir(&project.directory), &format!("build {}", project.name))?;

    let artifacts =
        stdout.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<CargoArtifact>(line).ok());
    let mut paths = artifacts.flat_map(|artifact| artifact.filenames);
    let component_path = paths
        .rfind(|path| path.extension().is_some_and(|extension| extension == "wasm"))
        .context("cargo produced no .wasm file; add `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")?;
    read_file(&component_path)
}

/// Installs [`WASM_TARGET`] if it is missing. Runs in `project_directory`, which may pin its own toolchain.
fn install_wasm_target(project_directory: &Path) -> Result<()> {
    let mut rustc = RUSTC_PROGRAM.create_command()?;
    rustc.args(["--print", "target-libdir", "--target", WASM_TARGET]).current_dir(project_directory);
    let library_directory = run_command(&mut rustc, "run rustc")?;
    if !Path::new(String::from_utf8_lossy(&library_directory).trim_end()).exists() {
        let mut rustup = Command::new("rustup");
        rustup.args(["target", "add", WASM_TARGET]).current_dir(project_directory);
        run_command(&mut rustup, &format!("install the Rust target with `rustup target add {WASM_TARGET}`"))?;
    }
    Ok(())
}
