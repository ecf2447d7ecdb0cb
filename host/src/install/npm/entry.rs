//! Selects the file that starts a server.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::manifest::NpmManifest;
use crate::install::packaging::select_executable;

const DEFAULT_ENTRY_STEMS: [&str; 6] = ["index", "server", "main", "src/index", "src/server", "src/main"];
const SCRIPT_EXTENSIONS: [&str; 6] = ["js", "mjs", "cjs", "ts", "mts", "cts"];

/// Returns a path relative to `directory`: that of `bin`, or else `main`, the `start` script, or a conventional name.
pub fn select_entry_file(directory: &Path, manifest: &NpmManifest, bin: Option<&str>) -> Result<PathBuf> {
    let name = manifest.get_string("name").unwrap_or("the project");
    let mut executables: BTreeMap<_, _> = manifest.iter_string_entries("bin").collect();
    executables.extend(manifest.get_string("bin").map(|path| (name.rsplit('/').next().unwrap_or(name), path)));
    if !executables.is_empty() || bin.is_some() {
        let path = select_executable(name, &executables, bin)?;
        return find_script(directory, path)?
            .with_context(|| format!("{name} has no file {path}, which its `bin` names; build it first"));
    }
    let start_words = manifest.0["scripts"]["start"].as_str().unwrap_or_default().split_whitespace();
    let start_scripts = start_words.filter(|word| has_script_extension(word.as_ref()));
    let candidates = manifest.get_string("main").into_iter().chain(start_scripts).chain(DEFAULT_ENTRY_STEMS);
    let entry = candidates.filter_map(|path| find_script(directory, path).transpose()).next();
    entry.with_context(|| format!("{name} has no executable; its package.json needs `bin` or `main`"))?
}

pub fn has_script_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| SCRIPT_EXTENSIONS.iter().any(|known| extension == *known))
}

/// For a project that is not built, `dist/NAME.js` stands for `src/NAME.ts` or `NAME.ts`.
fn find_script(directory: &Path, path: &str) -> Result<Option<PathBuf>> {
    let path: PathBuf = Path::new(path).components().filter(|component| *component != Component::CurDir).collect();
    let is_inside = path.components().all(|component| matches!(component, Component::Normal(_)));
    ensure!(is_inside, "package.json names {path:?}, which is outside the package");
    let source_path: PathBuf = path.components().skip(1).collect();
    let stems = [path.clone(), Path::new("src").join(&source_path), source_path];
    let variants = stems.iter().flat_map(|stem| SCRIPT_EXTENSIONS.map(|extension| stem.with_extension(extension)));
    Ok([path.clone(), path.join("index.js")].into_iter().chain(variants).find(|path| directory.join(path).is_file()))
}
