//! Builds a Python project with componentize-py. `sdk/python/build.py` invokes it and formats its errors.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::files::{read_file, read_optional_text, recreate_directory, write_if_changed};
use super::project::PluginProject;
use super::toolchain::{PYTHON_PROGRAM, ToolchainCache, create_pip_command, run_command};

const COMPONENTIZE_PY_VERSION: &str = "0.25.1";

#[derive(Default, Deserialize)]
#[serde(default)]
struct PyprojectToml {
    project: PyprojectMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PyprojectMetadata {
    dependencies: Vec<String>,
}

pub fn build_python_component(project: &PluginProject, toolchains: &ToolchainCache) -> Result<Vec<u8>> {
    let mut python = PYTHON_PROGRAM.create_command()?;
    python.env("PYTHONPATH", toolchains.get_or_download_wheel("componentize-py", COMPONENTIZE_PY_VERSION)?);
    let site_packages = install_python_dependencies(project)?;
    python.arg(project.sdk_directory().join("build.py"));
    python.args([project.wit_directory(), project.directory.clone(), site_packages, project.output_path()]);
    run_command(&mut python, &format!("build {}", project.name))?;
    read_file(&project.output_path())
}

/// Installs the dependencies in pyproject.toml and requirements.txt, unless they are unchanged since the last build.
/// Returns the site-packages directory.
fn install_python_dependencies(project: &PluginProject) -> Result<PathBuf> {
    let pyproject = read_optional_text(&project.directory.join("pyproject.toml"))?.unwrap_or_default();
    let PyprojectToml { project: PyprojectMetadata { dependencies } } =
        toml::from_str(&pyproject).context("pyproject.toml is not valid")?;
    let requirements = read_optional_text(&project.directory.join("requirements.txt"))?;

    let environment_directory = project.build_directory().join("packages");
    let site_packages = environment_directory.join("lib").join("site-packages");
    let stamp_path = environment_directory.join("installed");
    let expected_stamp = format!("{dependencies:?} {requirements:?}");
    if read_optional_text(&stamp_path)?.as_ref() == Some(&expected_stamp) {
        return Ok(site_packages);
    }
    recreate_directory(&environment_directory)?;
    recreate_directory(&site_packages)?;
    if !dependencies.is_empty() || requirements.is_some() {
        eprintln!("Installing the dependencies of {}.", project.name);
        let mut pip = create_pip_command(&site_packages)?;
        pip.args(requirements.map(|_| "--requirement=requirements.txt")).arg("--").args(dependencies);
        run_command(pip.current_dir(&project.directory), "install the dependencies, which must be pure Python")?;
    }
    write_if_changed(&stamp_path, expected_stamp.as_bytes())?;
    Ok(site_packages)
}
