//! The loader's result, from which a catalog is built.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::{ItemNameOwners, Plugin};
use crate::config::Config;
use crate::text;

#[derive(Clone, Default)]
pub struct LoaderSnapshot {
    pub config: Arc<Config>,
    pub plugins: BTreeMap<String, Arc<Plugin>>,
    pub failed: Vec<FailedPluginFile>,
    /// The files in the plugin directory that are symlinks.
    pub symlinks: Vec<PathBuf>,
    /// The plugins that are being compiled, each with whether its requests wait for that even if an older build is
    /// loaded.
    pub loading: BTreeMap<String, bool>,
    pub owners: Arc<ItemNameOwners>,
    /// False during the first seconds, while list requests wait for plugins to compile.
    pub is_startup_complete: bool,
}

#[derive(Clone, PartialEq)]
pub struct FailedPluginFile {
    /// `None` if the file name is not a valid or available plugin name.
    pub name: Option<String>,
    pub file: PathBuf,
    pub reason: String,
}

impl LoaderSnapshot {
    /// Settings may be written before their plugin is installed, so only a table whose name resembles that of an
    /// unconfigured plugin gets a warning.
    pub fn warn_about_settings_without_plugin(&self) -> impl Iterator<Item = String> {
        let unmatched = self.config.plugins.keys().filter(|name| !self.plugins.contains_key(*name));
        unmatched.filter(|_| self.loading.is_empty()).filter_map(|name| {
            let unconfigured = self.plugins.keys().filter(|plugin| !self.config.plugins.contains_key(*plugin));
            let closest = text::find_most_similar_name(name, unconfigured.map(String::as_str))?;
            Some(format!("[plugins.{name}] in toolpen.toml is for no plugin. Did you mean [plugins.{closest}]?"))
        })
    }

    /// Whether a plugin has a file, even one that is still compiling or has failed.
    pub(super) fn has_file(&self, plugin: &str) -> bool {
        self.plugins.contains_key(plugin)
            || self.loading.contains_key(plugin)
            || self.failed.iter().any(|failed| failed.name.as_deref() == Some(plugin))
    }
}

impl PartialEq for LoaderSnapshot {
    fn eq(&self, other: &Self) -> bool {
        let Self { config, plugins, failed, symlinks, loading, owners, is_startup_complete } = self;
        plugins.values().map(Arc::as_ptr).eq(other.plugins.values().map(Arc::as_ptr))
            && (config, failed, symlinks) == (&other.config, &other.failed, &other.symlinks)
            && (loading, owners, is_startup_complete) == (&other.loading, &other.owners, &other.is_startup_complete)
    }
}
