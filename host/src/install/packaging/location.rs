//! Where a server comes from, and the plugin name that this suggests.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use crate::home::make_absolute;

/// The words that say nothing about what a server does.
const GENERIC_NAME_WORDS: [&str; 9] =
    ["mcp", "server", "servers", "modelcontextprotocol", "index", "main", "src", "dist", "build"];

#[derive(Clone, Debug, PartialEq)]
pub enum ServerLocation {
    Registry {
        name: String,
        version: Option<String>,
    },
    /// The absolute path of a project directory or a script.
    Path(PathBuf),
}

impl ServerLocation {
    /// Unless `argument` is a path, `parse_package` returns its name and version. `usage` lists the valid forms.
    pub fn parse(
        argument: &str,
        parse_package: impl FnOnce() -> Result<(String, Option<String>)>,
        usage: &str,
    ) -> Result<Self> {
        if argument.starts_with('.') || argument.starts_with("~/") || Path::new(argument).is_absolute() {
            let path = make_absolute(argument.as_ref())?;
            return Ok(Self::Path(normalize_path(dunce::simplified(&path))));
        }
        let (name, version) = parse_package().map_err(|error| anyhow!("{error}; write {usage}"))?;
        Ok(Self::Registry { name, version })
    }

    /// Returns the canonical form of `path`, which must exist.
    pub fn open_path(path: &Path) -> Result<PathBuf> {
        dunce::canonicalize(path).with_context(|| format!("cannot open {}", path.display()))
    }

    /// Returns the directory whose package manager settings apply.
    pub fn get_settings_directory(&self) -> Result<PathBuf> {
        match self {
            Self::Registry { .. } => std::env::current_dir().context("cannot find the working directory"),
            Self::Path(path) => Ok(path.parent().filter(|_| !path.is_dir()).unwrap_or(path).into()),
        }
    }

    pub fn to_unversioned(&self) -> Self {
        match self {
            Self::Registry { name, .. } => Self::Registry { name: name.clone(), version: None },
            path => path.clone(),
        }
    }

    pub fn get_unversioned_name(&self) -> String {
        match self {
            Self::Registry { name, .. } => name.clone(),
            Self::Path(path) => path.file_stem().unwrap_or_default().to_string_lossy().into(),
        }
    }

    /// Returns the package's or file's name without generic words. If none remains, it uses the scope or directory.
    pub fn derive_plugin_name(&self) -> String {
        let segments: Vec<String> = match self {
            Self::Registry { name, .. } => name.rsplit('/').map(Into::into).collect(),
            Self::Path(path) => {
                let path = if path.is_dir() { path.clone() } else { path.with_extension("") };
                path.iter().rev().take(3).map(|name| name.to_string_lossy().into()).collect()
            }
        };
        let remove_generic_words = |segment: &String| {
            let segment = segment.to_lowercase();
            let words = segment.split(|character: char| !character.is_ascii_alphanumeric());
            words.filter(|word| !word.is_empty() && !GENERIC_NAME_WORDS.contains(word)).collect::<Vec<_>>().join("-")
        };
        let name = segments.iter().map(remove_generic_words).find(|name| !name.is_empty());
        name.or(segments.into_iter().next()).unwrap_or_default()
    }
}

/// Resolves `..` and drops a trailing `/`, so that each spelling of a path is the same source.
fn normalize_path(path: &Path) -> PathBuf {
    let has_parent_component = path.components().any(|component| component == std::path::Component::ParentDir);
    has_parent_component
        .then(|| dunce::canonicalize(path).ok())
        .flatten()
        .unwrap_or_else(|| path.components().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plugin_name_omits_generic_words() {
        for (package, expected) in [
            ("@notionhq/notion-mcp-server", "notion"),
            ("@modelcontextprotocol/server-github", "github"),
            ("@modelcontextprotocol/server-sequential-thinking", "sequential-thinking"),
            ("@playwright/mcp", "playwright"),
            ("mcp-server-time", "time"),
            ("mcp-server", "mcp-server"),
        ] {
            assert_eq!(ServerLocation::Registry { name: package.into(), version: None }.derive_plugin_name(), expected);
        }
        assert_eq!(ServerLocation::Path("/work/weather/src/index.ts".into()).derive_plugin_name(), "weather");
    }
}
