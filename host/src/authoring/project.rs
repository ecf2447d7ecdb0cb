//! A plugin's source directory and its layout.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::embedded;
use super::language::Language;
use crate::home::make_absolute;
use crate::model::normalize_plugin_name;

/// The files that identify a project's language, in order of precedence.
const LANGUAGE_MARKER_FILES: [(&str, Language); 5] = [
    ("plugin.py", Language::Python),
    ("plugin.ts", Language::Js),
    ("plugin.js", Language::Js),
    ("plugin.c", Language::C),
    ("Cargo.toml", Language::Rust),
];

/// The source of one plugin. The plugin is named after `directory`.
pub struct PluginProject {
    pub name: String,
    pub directory: PathBuf,
    pub(super) main_file: PathBuf,
    pub(super) language: Language,
}

impl PluginProject {
    /// Writes the template for `language` into `directory`, which must be absent or empty.
    pub fn create(directory: &Path, language: Language) -> Result<Self> {
        let directory = make_absolute(directory)?;
        let name = derive_plugin_name(&directory)?;
        let is_absent_or_empty =
            !directory.exists() || fs::read_dir(&directory).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(
            is_absent_or_empty,
            "{} exists already; choose another name, or run `toolpen build` on it",
            directory.display()
        );
        embedded::write_project_template(language, &name, &directory)?;
        let project = Self::open(&directory)?;
        embedded::extract_embedded_sdk(language, &project.build_directory())?;
        Ok(project)
    }

    pub fn is_project_directory(directory: &Path) -> bool {
        LANGUAGE_MARKER_FILES.iter().any(|(file, _)| directory.join(file).is_file())
    }

    pub fn open(directory: &Path) -> Result<Self> {
        let directory = dunce::canonicalize(make_absolute(directory)?).with_context(|| {
            format!("cannot open {}; pass a directory that `toolpen new` created", directory.display())
        })?;
        let Some((file, language)) = LANGUAGE_MARKER_FILES.into_iter().find(|(file, _)| directory.join(file).is_file())
        else {
            bail!(
                "{} is not a plugin project: it contains none of {}; create one with `toolpen new`",
                directory.display(),
                LANGUAGE_MARKER_FILES.map(|(file, _)| file).join(", ")
            );
        };
        Ok(Self { name: derive_plugin_name(&directory)?, main_file: directory.join(file), directory, language })
    }

    /// Contains the SDK, which editors also read from there, and intermediate build output. It is safe to delete.
    pub(super) fn build_directory(&self) -> PathBuf {
        self.directory.join(".toolpen")
    }

    pub(super) fn sdk_directory(&self) -> PathBuf {
        self.build_directory().join("sdk").join(self.language.directory_name())
    }

    pub(super) fn wit_directory(&self) -> PathBuf {
        self.build_directory().join("wit")
    }

    pub(super) fn output_path(&self) -> PathBuf {
        self.build_directory().join("plugin.wasm")
    }
}

fn derive_plugin_name(directory: &Path) -> Result<String> {
    normalize_plugin_name(&directory.file_name().unwrap_or_default().to_string_lossy())
}
