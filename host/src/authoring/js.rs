//! Builds a JavaScript or TypeScript project with jco, for the StarlingMonkey engine.
//!
//! A QuickJS guest answers faster, but its component toolchain supports neither async tools nor `fetch`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::files::{read_file, read_optional_text, write_if_changed};
use super::project::PluginProject;
use super::toolchain::{NODE_PROGRAM, NPM_PROGRAM, ToolchainCache, run_command};
use crate::model::Digest;

const NODE_VERSION_CHECK_SCRIPT: &str = "process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)";

#[derive(Default, Deserialize)]
#[serde(default)]
struct PackageJson {
    dependencies: BTreeMap<String, String>,
}

pub fn build_js_component(project: &PluginProject, toolchains: &ToolchainCache) -> Result<Vec<u8>> {
    NODE_PROGRAM.check_prerequisite(&["--eval", NODE_VERSION_CHECK_SCRIPT], "is too old")?;
    let config_directory = project.sdk_directory().join("toolchain");
    let jco = get_or_download_jco(&config_directory, toolchains)?;
    install_npm_dependencies(project)?;

    let mut node = NODE_PROGRAM.create_command()?;
    node.arg(jco).arg("componentize").arg(config_directory.join("entry.ts"));
    node.arg("--bundle-config").arg(config_directory.join("bundle.config.mjs"));
    node.args(["--world-name", "js-plugin", "--disable", "fetch-event"]);
    node.arg("--wit").arg(project.wit_directory()).arg("--out").arg(project.output_path());
    node.env("TOOLPEN_SOURCE", &project.main_file).env("TOOLPEN_SDK", project.sdk_directory());
    run_command(node.current_dir(&project.directory), &format!("build {}", project.name))?;
    read_file(&project.output_path())
}

/// Returns the path of jco's entry script. A lock file pins its dependencies too, because updates within their
/// version ranges have broken it.
fn get_or_download_jco(config_directory: &Path, toolchains: &ToolchainCache) -> Result<PathBuf> {
    let lock_digest = Digest::from_bytes(&read_file(&config_directory.join("package-lock.json"))?).to_short_hex();
    let directory = toolchains.get_or_download(&format!("jco-{lock_digest}"), |directory| {
        for file in ["package.json", "package-lock.json"] {
            write_if_changed(&directory.join(file), &read_file(&config_directory.join(file))?)?;
        }
        run_npm("ci", directory, "download jco")
    })?;
    Ok(directory.join("node_modules/@bytecodealliance/jco/dist/jco.js"))
}

/// Runs `npm install` only if a dependency is missing, so that the author can use any package manager.
fn install_npm_dependencies(project: &PluginProject) -> Result<()> {
    let Some(text) = read_optional_text(&project.directory.join("package.json"))? else { return Ok(()) };
    let package: PackageJson = serde_json::from_str(&text).context("package.json is not valid")?;
    let is_installed =
        |name| project.directory.ancestors().any(|directory| directory.join("node_modules").join(name).exists());
    if package.dependencies.keys().all(is_installed) {
        return Ok(());
    }
    eprintln!("Installing the dependencies of {}.", project.name);
    run_npm("install", &project.directory, "install the dependencies in package.json")
}

/// Install scripts are disabled: they build native code, which a plugin cannot load.
fn run_npm(subcommand: &str, working_directory: &Path, action: &str) -> Result<()> {
    let options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"];
    run_command(NPM_PROGRAM.create_command()?.arg(subcommand).args(options).current_dir(working_directory), action)
        .map(drop)
}
