//! The modules of a bundle, which are rewritten until esbuild reports nothing more about them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::module::{BundledModule, REWRITTEN_DIAGNOSTIC_IDS};
use super::module_table::{MODULE_TABLE_FILE_NAME, format_module_table, list_loadable_files};
use super::service::{BuildResult, Diagnostic, EsbuildService};
use crate::install::packaging::{PROJECT_DIRECTORY_NAME, format_relative_path};
use crate::package::GUEST_PACKAGE_PATH;

/// Each pass rewrites what the previous one reported. Two are usual.
const MAX_PASS_COUNT: usize = 50;

pub struct BundleInput<'a> {
    /// The package's canonical directory, to which the other paths are relative.
    pub root: &'a Path,
    pub server_directory: &'a Path,
    pub entry: &'a Path,
    pub direct_dependencies: &'a BTreeSet<String>,
}

pub struct ModuleSet<'a> {
    input: &'a BundleInput<'a>,
    /// The modules that esbuild has requested, by their path from the root.
    modules: BTreeMap<String, BundledModule>,
    /// It is false once the build includes files that the server may never load.
    reports_project_errors: bool,
}

impl<'a> ModuleSet<'a> {
    pub fn new(input: &'a BundleInput<'a>) -> Self {
        Self { input, modules: BTreeMap::new(), reports_project_errors: true }
    }

    /// Builds until no module needs a rewrite, and returns the code.
    pub async fn build_bundle(&mut self, service: &mut EsbuildService) -> Result<String> {
        for _ in 0..MAX_PASS_COUNT {
            let mut result = service.build(&mut |path| Some(self.load_module(path)?.to_source())).await?;
            if !self.apply_diagnostics(&result)? {
                return Ok(result.output_files.pop().context("esbuild wrote no output")?.contents);
            }
        }
        bail!("its imports are still unresolved after {MAX_PASS_COUNT} passes")
    }

    /// Builds again with a module table, if the server or its framework computes paths to import. Returns `None` if
    /// it needs no table or that cannot be bundled; the runtime then loads such modules from their files.
    pub async fn build_bundle_with_table(&mut self, service: &mut EsbuildService) -> Result<Option<String>> {
        let BundleInput { root, server_directory, entry, direct_dependencies } = *self.input;
        let own_files = self.list_own_files();
        let is_direct_dependency =
            |file: &Path| direct_dependencies.iter().any(|name| file.starts_with(Path::new("node_modules").join(name)));
        let files = list_loadable_files(root, server_directory, &own_files);
        // Libraries such as express use a computed `require` for their own plugins, not for the server's files.
        let may_load_files = |(key, module): (&String, &BundledModule)| match own_files.contains(Path::new(key)) {
            true => module.has_computed_import || module.has_computed_require,
            false => module.has_computed_import && is_direct_dependency(key.as_ref()) && !files.is_subset(&own_files),
        };
        if files.len() < 2 || !self.modules.iter().any(may_load_files) {
            return Ok(None);
        }
        let table_path = root.join(MODULE_TABLE_FILE_NAME);
        fs::write(&table_path, format_module_table(root, &files))?;
        self.modules.entry(format_relative_path(entry)).and_modify(|module| module.prepend_import(&table_path));
        self.reports_project_errors = false;
        let code = self.build_bundle(service).await.ok();
        fs::remove_file(&table_path)?;
        Ok(code)
    }

    pub fn list_own_files(&self) -> BTreeSet<PathBuf> {
        let is_own_file = |file: &PathBuf| {
            file.strip_prefix(self.input.server_directory).is_ok_and(|it| !it.starts_with("node_modules"))
        };
        self.modules.keys().map(PathBuf::from).filter(is_own_file).collect()
    }

    /// Refuses a file outside `root`. That has no symlinks, and esbuild's paths have no `..`.
    fn load_module(&mut self, path: &Path) -> Option<&BundledModule> {
        let key = format_relative_path(path.strip_prefix(self.input.root).ok()?);
        if !self.modules.contains_key(&key) {
            let bytes = fs::read(path).ok()?;
            let module = BundledModule::new(&format!("{GUEST_PACKAGE_PATH}/{key}"), &String::from_utf8_lossy(&bytes));
            self.modules.insert(key.clone(), module);
        }
        self.modules.get(&key)
    }

    /// Returns whether a module has changed. A published module that esbuild cannot bundle, such as one that needs
    /// sloppy mode, is left to the runtime. An error in the user's project is returned.
    fn apply_diagnostics(&mut self, result: &BuildResult) -> Result<bool> {
        let mut rewrites = BTreeMap::<&str, Vec<&Diagnostic>>::new();
        let mut has_changed = false;
        for diagnostic in result.errors.iter().chain(&result.warnings) {
            let Some(file) = diagnostic.location.as_ref().map(|location| location.file.as_str()) else { continue };
            if diagnostic.is_unresolved_import() || REWRITTEN_DIAGNOSTIC_IDS.contains(&diagnostic.id.as_str()) {
                rewrites.entry(file).or_default().push(diagnostic);
            }
        }
        for error in result.errors.iter().filter(|error| !error.is_unresolved_import()) {
            let is_deferrable = |file: &str| {
                file != MODULE_TABLE_FILE_NAME
                    && !(self.reports_project_errors && Path::new(file).starts_with(PROJECT_DIRECTORY_NAME))
            };
            match &error.location {
                Some(location) if is_deferrable(&location.file) => {
                    has_changed |= self.modules.get_mut(&location.file).is_some_and(BundledModule::defer_to_runtime);
                }
                _ => bail!(format_diagnostic(error)),
            }
        }
        for (file, diagnostics) in rewrites {
            has_changed |= self.modules.get_mut(file).is_some_and(|it| it.rewrite_reported_expressions(&diagnostics));
        }
        match result.errors.first() {
            Some(error) if !has_changed => bail!(format_diagnostic(error)),
            _ => Ok(has_changed),
        }
    }
}

fn format_diagnostic(Diagnostic { location, text, .. }: &Diagnostic) -> String {
    location.as_ref().map_or(text.clone(), |location| {
        let file = Path::new(&location.file);
        format!(
            "{}, line {}: {text}",
            file.strip_prefix(PROJECT_DIRECTORY_NAME).unwrap_or(file).display(),
            location.line
        )
    })
}
