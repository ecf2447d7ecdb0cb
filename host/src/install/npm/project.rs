//! Copies a local project or script into the package, and finds what it depends on.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::bundler::Bundler;
use super::entry::{has_script_extension, select_entry_file};
use super::lock::{PROJECT_LOCK_FILE_NAMES, read_lock_file};
use super::manifest::{Dependency, DependencyKind, NpmManifest};
use crate::home::Home;
use crate::install::fetch::FetchContext;
use crate::install::packaging::{PROJECT_DIRECTORY_NAME, StagingDirectory, format_relative_path, list_project_files};
use crate::package::LockedDependency;

pub struct LocalProject {
    pub manifest: NpmManifest,
    /// Relative to the project's directory.
    pub entry: PathBuf,
    pub dependencies: Vec<Dependency>,
    pub lock: Vec<LockedDependency>,
}

impl LocalProject {
    /// `path` is the canonical path of a directory or a script.
    pub async fn copy(
        path: &Path,
        staging: &mut StagingDirectory,
        bundler: &Bundler,
        context: &FetchContext<'_>,
    ) -> Result<Self> {
        if path.is_dir() {
            Self::copy_directory(path, staging, context)
        } else {
            Self::copy_script(path, staging, bundler, context.home).await
        }
    }

    fn copy_directory(directory: &Path, staging: &mut StagingDirectory, context: &FetchContext) -> Result<Self> {
        ensure!(
            directory.join("package.json").is_file(),
            "the directory has no package.json; name the server's script instead"
        );
        let mut manifest = NpmManifest::read(directory)?;
        // A project's own `node_modules` is not copied, so nothing is bundled.
        manifest.0.as_object_mut().map(|fields| fields.insert("bundleDependencies".into(), false.into()));
        let entry = select_entry_file(directory, &manifest, context.bin)?;
        let listed = manifest.0["files"].as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from);
        // The entry is often in an ignored output directory.
        let entry_root = format!("/{}", format_relative_path(entry.iter().next().unwrap_or_default().as_ref()));
        let patterns: Vec<_> = [entry_root, "/package.json".into()].into_iter().chain(listed).collect();
        let files = list_project_files(directory, &patterns, context.home)?;
        staging.copy_project_files(directory, &files, context.home)?;
        let lock = read_lock_file(directory, &PROJECT_LOCK_FILE_NAMES)?;
        Ok(Self { dependencies: manifest.list_dependencies(), manifest, entry, lock })
    }

    /// A script gets the packages that it imports, in the versions that the nearest `package.json` declares.
    async fn copy_script(
        script: &Path,
        staging: &mut StagingDirectory,
        bundler: &Bundler,
        home: &Home,
    ) -> Result<Self> {
        let is_script = has_script_extension(script) || script.extension().is_none();
        ensure!(is_script, "it is not a JavaScript or TypeScript file; name a script or a project's directory");
        // A stray `package.json` must not let a downloaded script import from the user's whole home directory.
        let user_directory = std::env::home_dir().and_then(|path| dunce::canonicalize(path).ok()).unwrap_or_default();
        let may_be_project =
            |directory: &&Path| script.parent() == Some(*directory) || !user_directory.starts_with(directory);
        let mut candidates = script.ancestors().skip(1).take_while(may_be_project);
        let project_directory = candidates.find(|directory| directory.join("package.json").is_file());
        let manifest = project_directory.map(NpmManifest::read).transpose()?.unwrap_or_default();
        let root = project_directory.or(script.parent()).unwrap_or(script);
        let entry = script.strip_prefix(root)?.to_owned();
        let mut imports = bundler.scan_script(root, &entry).await?;
        let is_extra_file = |path: &PathBuf| root.join(path).is_file() && !imports.files.contains(path);
        let extra_files: Vec<_> =
            ["package.json", "tsconfig.json"].map(PathBuf::from).into_iter().filter(is_extra_file).collect();
        imports.files.extend(extra_files);
        staging.copy_project_files(root, &imports.files, home)?;
        if project_directory.is_none() {
            fs::write(staging.get_root().join(PROJECT_DIRECTORY_NAME).join("package.json"), json!({}).to_string())?;
        }
        let keys = ["devDependencies", "peerDependencies", "dependencies", "optionalDependencies"];
        let declared: BTreeMap<_, _> = keys.iter().flat_map(|key| manifest.iter_string_entries(key)).collect();
        let create_dependency = |alias: String| match declared.get(alias.as_str()) {
            Some(specifier) => Dependency { specifier: (*specifier).into(), kind: DependencyKind::Required, alias },
            // The script may catch the error of an import that does not exist.
            None => Dependency { specifier: "*".into(), kind: DependencyKind::Optional, alias },
        };
        let dependencies = imports.package_names.into_iter().map(create_dependency).collect();
        Ok(Self { lock: read_lock_file(root, &PROJECT_LOCK_FILE_NAMES)?, manifest, entry, dependencies })
    }

    /// Returns the `overrides` that apply everywhere. `$NAME` stands for the project's own specifier of `NAME`.
    pub fn list_overrides(&self) -> BTreeMap<String, String> {
        let resolve_reference = |specifier: &str| match specifier.strip_prefix('$') {
            Some(name) => self.manifest.0["dependencies"][name].as_str().map(String::from),
            None => Some(specifier.into()),
        };
        let overrides = self.manifest.iter_string_entries("overrides");
        overrides.filter_map(|(name, specifier)| Some((name.into(), resolve_reference(specifier)?))).collect()
    }
}
