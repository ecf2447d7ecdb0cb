//! Writes the crate `node-builtins`, the Node.js modules of wasm-rquickjs, to the directory in the first argument.

use std::{env, fs};

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use toml_edit::{Array, DocumentMut, value};
use wasm_rquickjs::{DependencySpec, EmbeddingMode, GenerationTarget, JsModuleSpec, WrapperCrateOptions};

const WORLD: &str = "package toolpen:generated;\nworld node-builtins {}\n";

/// The template's entry without `bindgen`, which needs libclang.
const RQUICKJS_DEPENDENCY: &str =
    r#"{ version = "0.14", default-features = false, features = ["std", "futures", "loader", "macro"] }"#;

fn main() -> Result<()> {
    let output_directory = Utf8PathBuf::from(env::args().nth(1).context("the output directory is missing")?);
    let input_directory = output_directory.join("input");
    fs::create_dir_all(input_directory.join("wit"))?;
    fs::write(input_directory.join("wit/world.wit"), WORLD)?;
    fs::write(input_directory.join("empty.js"), "")?;

    let module =
        JsModuleSpec { name: "empty".into(), mode: EmbeddingMode::EmbedFile(input_directory.join("empty.js")) };
    let rquickjs = DependencySpec { key: "rquickjs".into(), value: RQUICKJS_DEPENDENCY.into() };
    wasm_rquickjs::generate_wrapper_crate_with_options(
        &input_directory.join("wit"),
        &[module],
        &output_directory,
        None,
        GenerationTarget::WasiP3,
        &WrapperCrateOptions { dependencies: vec![rquickjs], ..WrapperCrateOptions::default() },
    )?;

    // The runtime's own crate defines the component, so a change to it does not recompile this much larger one.
    let manifest_path = output_directory.join("Cargo.toml");
    let mut manifest: DocumentMut = fs::read_to_string(&manifest_path)?.parse()?;
    manifest["lib"]["crate-type"] = value(Array::from_iter(["rlib"]));
    for table in ["workspace", "profile", "patch"] {
        manifest.remove(table);
    }
    fs::write(manifest_path, manifest.to_string())?;
    Ok(fs::write(output_directory.join("src/lib.rs"), include_str!("crate_root.rs"))?)
}
