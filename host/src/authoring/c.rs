//! Builds a C project: wit-bindgen generates bindings, `zig cc` links a core module, and wit-component wraps it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;
use wit_component::ComponentEncoder;

use super::files::{read_file, write_if_changed};
use super::project::PluginProject;
use super::toolchain::{ToolchainCache, run_command};

const ZIG_VERSION: &str = "0.17.1";

const C_COMPILER_FLAGS: [&str; 7] =
    ["-target", "wasm32-wasi", "-mexec-model=reactor", "-O2", "-s", "-Wall", "-Wl,-z,stack-size=262144"];

pub fn build_c_component(project: &PluginProject, toolchains: &ToolchainCache) -> Result<Vec<u8>> {
    let bindings_directory = project.build_directory().join("bindings");
    generate_c_bindings(&project.wit_directory(), &bindings_directory)?;

    let mut zig = Command::new(toolchains.get_or_download_wheel("ziglang", ZIG_VERSION)?.join("ziglang").join("zig"));
    zig.arg("cc").args(C_COMPILER_FLAGS).arg("-o").arg(project.output_path());
    zig.arg("-I").arg(project.sdk_directory()).arg("-I").arg(&bindings_directory);
    zig.args(list_c_files(&project.directory)?).args(list_c_files(&bindings_directory)?);
    zig.arg(bindings_directory.join("tool_plugin_component_type.o"));
    let zig_cache = toolchains.directory.join("zig-cache");
    zig.env("ZIG_GLOBAL_CACHE_DIR", &zig_cache).env("ZIG_LOCAL_CACHE_DIR", &zig_cache);
    run_command(&mut zig, &format!("build {}", project.name))?;

    encode_component(&read_file(&project.output_path())?)
        .with_context(|| format!("cannot encode {} as a component", project.name))
}

fn encode_component(core_module: &[u8]) -> Result<Vec<u8>> {
    ComponentEncoder::default().validate(true).module(core_module)?.adapter(ADAPTER_NAME, ADAPTER)?.encode()
}

fn generate_c_bindings(wit_directory: &Path, output_directory: &Path) -> Result<()> {
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir(wit_directory)?;
    let world = resolve.select_world(&[package], Some("tool-plugin"))?;
    let mut files = Files::default();
    wit_bindgen_c::Opts::default().build().generate(&mut resolve, world, &mut files)?;
    files.iter().try_for_each(|(name, contents)| write_if_changed(&output_directory.join(name), contents))
}

/// Lists the `.c` files in `directory`, sorted so that the link order is deterministic.
fn list_c_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "c") && path.is_file());
    paths.sort();
    Ok(paths)
}
