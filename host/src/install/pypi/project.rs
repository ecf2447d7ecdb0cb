//! Copies a local Python project or script into the package, and finds what it depends on.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::imports::{find_imported_modules, get_package_name};
use super::pylock::Pylock;
use super::requirement::{Requirement, normalize_package_name, parse_requirements_file};
use super::site_packages::select_entry_point;
use crate::config::read_optional_file;
use crate::home::Home;
use crate::install::fetch::FetchContext;
use crate::install::packaging::{PROJECT_DIRECTORY_NAME, StagingDirectory, format_relative_path, list_project_files};

const LOCK_FILE_NAMES: [&str; 3] = ["uv.lock", "pylock.toml", "poetry.lock"];
const DEFAULT_ENTRY_FILE_NAMES: [&str; 4] = ["server.py", "main.py", "__main__.py", "app.py"];

pub struct LocalProject {
    /// The `[project]` table of `pyproject.toml`.
    pub metadata: Value,
    pub entry: ProjectEntry,
    pub requirements: Vec<Requirement>,
    pub lock: Pylock,
    /// The absolute paths of the copies of its Python files.
    pub source_files: Vec<PathBuf>,
}

pub enum ProjectEntry {
    /// `MODULE:FUNCTION`, or a script's path in the package.
    Runnable(String),
    /// A module to run as `python -m` does.
    Module(String),
}

impl LocalProject {
    /// `path` is the canonical path of a directory or a script.
    pub fn copy(path: &Path, staging: &mut StagingDirectory, context: &FetchContext) -> Result<Self> {
        let directory = path.parent().filter(|_| !path.is_dir()).unwrap_or(path);
        let pyproject_path = directory.join("pyproject.toml");
        let pyproject = parse_toml(&read_optional_file(&pyproject_path)?);
        let metadata =
            pyproject.with_context(|| format!("cannot read {}", pyproject_path.display()))?["project"].take();
        let (files, entry, inline_metadata) = if path.is_dir() {
            let files = list_project_files(directory, &[], context.home)?;
            let entry = select_project_entry(&metadata, &files, context.bin)?;
            let script = match &entry {
                ProjectEntry::Runnable(entry) => Path::new(entry).strip_prefix(PROJECT_DIRECTORY_NAME).ok(),
                ProjectEntry::Module(_) => None,
            };
            let inline_metadata = script.map(|script| read_inline_metadata(&directory.join(script))).transpose()?;
            (files, entry, inline_metadata.unwrap_or_default())
        } else {
            let is_script = path.extension().is_none_or(|extension| extension == "py");
            ensure!(is_script, "it is not a Python file; name a script or a project's directory");
            let script = path.strip_prefix(directory)?;
            (
                list_imported_files(directory, script, context.home)?,
                create_script_entry(script),
                read_inline_metadata(path)?,
            )
        };
        staging.copy_project_files(directory, &files, context.home)?;
        let is_source = |file: &&PathBuf| file.extension().is_some_and(|it| it == "py") || directory.join(file) == path;
        let sources: Vec<_> = files.iter().filter(is_source).filter(|file| !file.starts_with("tests")).collect();
        let requirements_path = directory.join("requirements.txt");
        let requirements = match inline_metadata["dependencies"].as_array().or(metadata["dependencies"].as_array()) {
            Some(declared) => declared.iter().map(|it| Requirement::parse(it.as_str().unwrap_or_default())).collect(),
            None if requirements_path.is_file() => parse_requirements_file(&read_optional_file(&requirements_path)?),
            None => infer_requirements(directory, &sources),
        }?;
        let lock_path = LOCK_FILE_NAMES.iter().map(|name| directory.join(name)).find(|path| path.is_file());
        let lock = lock_path.map(|path| Pylock::read(&path)).transpose()?.unwrap_or_default();
        let source_files =
            sources.iter().map(|file| staging.get_root().join(PROJECT_DIRECTORY_NAME).join(file)).collect();
        Ok(Self { metadata, entry, requirements, lock, source_files })
    }

    /// Makes `importlib.metadata` find the project, as it would after `pip install`.
    pub fn write_distribution_metadata(&self, site_directory: &Path) -> Result<()> {
        let is_valid = |text: &&str| text.chars().all(|it| it.is_ascii_alphanumeric() || "._+-".contains(it));
        let get_field = |key: &str| self.metadata[key].as_str().filter(is_valid);
        let Some(name) = get_field("name") else { return Ok(()) };
        let version = get_field("version").unwrap_or("0");
        let directory =
            site_directory.join(format!("{}-{version}.dist-info", normalize_package_name(name).replace('-', "_")));
        // A dependency of the same name keeps its own metadata.
        if !directory.exists() {
            fs::create_dir_all(&directory)?;
            fs::write(
                directory.join("METADATA"),
                format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"),
            )?;
            fs::write(directory.join("RECORD"), "")?;
        }
        Ok(())
    }
}

fn parse_toml(text: &str) -> Result<Value> {
    Ok(toml::from_str(text.trim_start_matches('\u{feff}'))?)
}

fn read_source_file(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

/// Returns the `# /// script` block of PEP 723, which is empty if there is none.
fn read_inline_metadata(script: &Path) -> Result<Value> {
    let code = read_source_file(script)?;
    let block = code.lines().map(str::trim_end).skip_while(|line| *line != "# /// script").skip(1);
    let lines: Vec<_> = block.take_while(|line| *line != "# ///").map_while(|line| line.strip_prefix('#')).collect();
    parse_toml(&lines.join("\n")).context("its inline script metadata is invalid")
}

fn create_script_entry(script: &Path) -> ProjectEntry {
    ProjectEntry::Runnable(format!("{PROJECT_DIRECTORY_NAME}/{}", format_relative_path(script)))
}

fn select_project_entry(metadata: &Value, files: &[PathBuf], bin: Option<&str>) -> Result<ProjectEntry> {
    let scripts = metadata["scripts"].as_object().into_iter().flatten();
    let scripts = scripts.filter_map(|(command, target)| Some((command.as_str(), target.as_str()?)));
    if let Some(entry_point) = select_entry_point(metadata["name"].as_str().unwrap_or("the project"), scripts, bin)? {
        return Ok(ProjectEntry::Runnable(entry_point));
    }
    let is_script = |file: &&PathBuf| file.iter().count() == 1 && file.extension().is_some_and(|it| it == "py");
    let scripts: Vec<_> = files.iter().filter(is_script).collect();
    let named_script =
        DEFAULT_ENTRY_FILE_NAMES.iter().find_map(|name| scripts.iter().find(|file| file.ends_with(name)));
    let main_module = find_main_module(files.iter().map(|file| file.strip_prefix("src").unwrap_or(file)));
    (named_script.map(|script| create_script_entry(script)))
        .or(main_module.map(ProjectEntry::Module))
        .or(scripts.first().filter(|_| scripts.len() == 1).map(|script| create_script_entry(script)))
        .context("it has no [project.scripts] in pyproject.toml, and no server.py or main.py; name the server's script")
}

/// Returns the first top-level package in `files` that has a `__main__.py`.
pub fn find_main_module<'a>(mut files: impl Iterator<Item = &'a Path>) -> Option<String> {
    let main_file = files.find(|file| file.iter().count() == 2 && file.ends_with("__main__.py"))?;
    Some(main_file.parent()?.to_string_lossy().into())
}

/// Returns `script` and the modules and packages beside it that it imports, directly or not.
fn list_imported_files(directory: &Path, script: &Path, home: &Home) -> Result<Vec<PathBuf>> {
    let (mut files, mut visited_modules) = (vec![script.to_owned()], BTreeSet::new());
    let mut index = 0;
    while let Some(file) = files.get(index) {
        let is_code = index == 0 || file.extension().is_some_and(|extension| extension == "py");
        let code = if is_code { read_source_file(&directory.join(file))? } else { String::new() };
        for name in
            find_imported_modules(&code).into_iter().map(|it| it.name).filter(|it| visited_modules.insert(it.clone()))
        {
            let get_file_type = |path: &Path| directory.join(path).symlink_metadata().ok().map(|it| it.file_type());
            let module_path = Path::new(&name).with_extension("py");
            if get_file_type(&module_path).is_some_and(|it| it.is_file()) && module_path != script {
                files.push(module_path);
            } else if get_file_type(name.as_ref()).is_some_and(|it| it.is_dir())
                && has_python_file(&directory.join(&name))
            {
                let package_files = list_project_files(&directory.join(&name), &[], home)?;
                files.extend(package_files.into_iter().map(|file| Path::new(&name).join(file)));
            }
        }
        index += 1;
    }
    Ok(files)
}

fn has_python_file(directory: &Path) -> bool {
    directory
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| entry.path().extension().is_some_and(|it| it == "py"))
}

/// Returns the packages of the modules that `sources` import unconditionally, and that are not among them.
fn infer_requirements(directory: &Path, sources: &[&PathBuf]) -> Result<Vec<Requirement>> {
    let local_names: BTreeSet<_> =
        sources.iter().flat_map(|file| file.iter().filter_map(|it| Path::new(it).file_stem())).collect();
    let mut names = BTreeSet::new();
    for file in sources {
        let modules = find_imported_modules(&read_source_file(&directory.join(file))?);
        let required =
            modules.iter().filter(|it| !it.is_optional && !local_names.contains(std::ffi::OsStr::new(&it.name)));
        names.extend(required.filter_map(|module| get_package_name(&module.name)).map(String::from));
    }
    names.iter().map(|name| Requirement::parse(name)).collect()
}
