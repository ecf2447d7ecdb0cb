//! Finds the files and packages that a script imports.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Bundler;
use super::module::{locate_diagnostics, select_loader};
use super::service::{EsbuildService, ModuleSource};
use crate::install::npm::manifest::validate_package_name;
use crate::install::packaging::{format_relative_path, has_hidden_component};

pub struct ScriptImports {
    /// The script and the files that it imports, relative to the root directory.
    pub files: Vec<PathBuf>,
    pub package_names: BTreeSet<String>,
}

impl Bundler {
    /// Follows the imports of `script` to the files inside the canonical directory `root` that are not hidden.
    pub async fn scan_script(&self, root: &Path, script: &Path) -> Result<ScriptImports> {
        let mut flags = self.list_common_flags(root);
        flags.extend(["--preserve-symlinks", "--log-override:ignored-dynamic-import=warning"].map(String::from));
        let (mut sources, mut package_names) = (BTreeMap::new(), BTreeSet::new());
        let mut load_module = |path: &Path| {
            let text = format_relative_path(path.strip_prefix(root).unwrap_or(path));
            if let Some((_, specifier)) = text.rsplit_once("node_modules/") {
                package_names.extend(extract_package_name(specifier));
                return Some(ModuleSource { contents: "module.exports = {};".into(), loader: "js" });
            }
            let is_importable =
                |path: &Path| path.strip_prefix(root).is_ok_and(|it| it == script || !has_hidden_component(it));
            if !is_importable(path) || !is_importable(&dunce::canonicalize(path).ok()?) || !path.is_file() {
                return None;
            }
            // Node cannot import a data file, so only a script that is after its contents would name one.
            let loader = select_loader(path)?;
            let contents = String::from_utf8_lossy(&fs::read(path).ok()?).into_owned();
            sources.insert(path.strip_prefix(root).ok()?.to_owned(), contents.clone());
            Some(ModuleSource { contents, loader })
        };
        let scan =
            async { EsbuildService::start(&self.program, root, script, &flags).await?.build(&mut load_module).await };
        let result = self.enforce_timeout(scan).await.context("cannot find its imports")?;
        for diagnostic in result.errors.iter().chain(&result.warnings).filter(|it| it.is_unresolved_import()) {
            let Some(source) = diagnostic.location.as_ref().and_then(|it| sources.get(Path::new(&it.file))) else {
                continue;
            };
            let literals =
                locate_diagnostics(source, &[diagnostic]).into_iter().filter_map(|(_, range)| source.get(range));
            package_names
                .extend(literals.filter_map(|literal| extract_package_name(literal.trim_matches(['"', '\'', '`']))));
        }
        Ok(ScriptImports { files: sources.into_keys().collect(), package_names })
    }
}

/// Returns `@scope/name` for `@scope/name/file.js`, and `None` for a path or URL.
fn extract_package_name(specifier: &str) -> Option<String> {
    let segment_count = if specifier.starts_with('@') { 2 } else { 1 };
    let name = specifier.split('/').take(segment_count).collect::<Vec<_>>().join("/");
    validate_package_name(&name).is_ok().then_some(name)
}
