//! The part of a project's uv settings that toolpen passes on.
//!
//! uv never reads a project's own files. With `no-binary` and `extra-build-variables`, for example, they could make it
//! start a build that loads the project's native code outside the sandbox.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use toml::{Table, Value};

use crate::config::read_optional_file;

/// These select indexes and versions, at the top level and under `pip`.
const INDEX_SETTING_KEYS: [&str; 10] = [
    "allow-insecure-host",
    "exclude-newer",
    "exclude-newer-package",
    "extra-index-url",
    "index",
    "index-strategy",
    "index-url",
    "keyring-provider",
    "prerelease",
    "resolution",
];

/// Makes `work_directory` a uv project that has only the index settings that apply in `settings_directory`.
pub fn copy_index_settings(settings_directory: &Path, work_directory: &Path) -> Result<()> {
    let nearest = settings_directory.ancestors().find_map(|directory| read_settings(directory).transpose());
    let settings = filter_index_settings(nearest.transpose()?.unwrap_or_default());
    fs::write(work_directory.join("uv.toml"), toml::to_string(&settings)?)?;
    // This ends uv's search for a workspace, whose settings it would prefer.
    Ok(fs::write(work_directory.join("pyproject.toml"), "[tool.uv.workspace]\n")?)
}

/// Returns `uv.toml`, or else the `[tool.uv]` of `pyproject.toml`.
fn read_settings(directory: &Path) -> Result<Option<Table>> {
    let read_table = |name: &str| {
        let path = directory.join(name);
        let parse = || anyhow::Ok(toml::from_str::<Table>(read_optional_file(&path)?.trim_start_matches('\u{feff}'))?);
        path.is_file().then(parse).transpose().with_context(|| format!("cannot read {}", path.display()))
    };
    if let Some(settings) = read_table("uv.toml")? {
        return Ok(Some(settings));
    }
    Ok(read_table("pyproject.toml")?.and_then(|project| project.get("tool")?.get("uv")?.as_table().cloned()))
}

fn filter_index_settings(settings: Table) -> Table {
    let filter_entry = |(key, value): (String, Value)| match value {
        Value::Table(table) if key == "pip" => Some((key, filter_index_settings(table).into())),
        value => INDEX_SETTING_KEYS.contains(&key.as_str()).then_some((key, value)),
    };
    settings.into_iter().filter_map(filter_entry).collect()
}
