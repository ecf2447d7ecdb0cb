//! Builds a language runtime from the embedded sources, for a binary that was installed without it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::embedded::extract_embedded_directory;
use super::files::lock_file;
use super::toolchain::{PYTHON_PROGRAM, run_command};
use crate::home::{Home, create_private_directory};
use crate::package::{LanguageRuntime, RUNTIME_SOURCES};

/// Returns the directory of `runtime`, and builds it first if there is none.
pub fn get_runtime_directory(home: &Home, runtime: LanguageRuntime) -> Result<PathBuf> {
    if let Some(directory) = runtime.find_directory(home) {
        return Ok(directory);
    }
    let (name, directory) = (runtime.as_str(), runtime.get_build_directory(home));
    let work_directory = directory.with_extension("work");
    create_private_directory(&work_directory).with_context(|| format!("cannot create {}", work_directory.display()))?;
    let _lock = lock_file(&directory.with_extension("lock"))?;
    if !directory.exists() {
        eprintln!("Building the {name} runtime into {}. This takes minutes, and happens once.", directory.display());
        let (sources, output) = (work_directory.join("sources"), work_directory.join("output"));
        extract_embedded_directory(&RUNTIME_SOURCES, &sources)?;
        let mut build = PYTHON_PROGRAM.create_command()?;
        build.arg(sources.join("build.py")).arg(name).arg("--toolpen").arg(std::env::current_exe()?);
        build.arg("--output").arg(&output).arg("--work").arg(work_directory.join("build"));
        run_command(&mut build, &format!("build the {name} runtime"))?;
        fs::rename(&output, &directory).with_context(|| format!("cannot create {}", directory.display()))?;
    }
    fs::remove_dir_all(&work_directory).ok();
    Ok(directory)
}
