//! `toolpen.toml`. Deserialization validates every value, so each error has a line number.

pub mod edit;
mod http;
mod placeholder;
mod plugin;
mod policy;
pub mod revocations;
mod schema;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::http::*;
pub use self::plugin::{InstanceMode, PluginSettings};
pub use self::policy::{Policy, validate_secret_value};
pub use self::schema::build_settings_schema;
pub use self::values::*;
use crate::home::Home;
use crate::permissions::PathPattern;
use crate::text;

/// The maximum number of concurrent calls, which determines the size of the instance pool.
pub const MAX_CONCURRENT_CALLS: usize = 128;

/// Settings and grants of toolpen.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// Directories that are open beside the client's roots, and for clients that have none.
    pub folders: Vec<DirectoryPath>,
    /// Paths that are hidden from every plugin, beside the built-in list, in gitignore syntax.
    #[schemars(with = "Vec<String>")]
    pub protect: Vec<PathPattern>,
    /// Only the parts of a client's roots inside these directories are opened. Over HTTP, none is without it.
    pub roots_within: Option<Vec<DirectoryPath>>,
    /// Keeps plugins' state in Valkey or Redis, at a URL like "redis://HOST:6379". It is read at start.
    pub store: Option<ValueTemplate>,
    /// For `toolpen serve --http`. It is read at start.
    pub http: HttpSettings,
    /// Limits on all plugins together.
    pub limits: ServerLimits,
    /// Grants and settings, by the name of the plugin.
    #[serde(deserialize_with = "deserialize_plugin_tables")]
    pub plugins: BTreeMap<String, PluginSettings>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServerLimits {
    /// Calls that run at once. The default is 64.
    pub calls: BoundedCount<MAX_CONCURRENT_CALLS>,
    /// Calls that wait for one plugin. Past it, stdio pauses and HTTP refuses. The default is 1024.
    pub queue: BoundedCount<1_000_000>,
    /// The call stack of a plugin, read at start. The default is "1MiB".
    pub stack: ByteCount<{ 64 * KIB }, { 64 * MIB }>,
    /// The largest plugin file. The default is "128MiB".
    pub plugin_size: ByteCount,
    /// The time that compiling one plugin may take. The default is "3m".
    pub compile_timeout: TimeSpan,
    /// The memory that compiling one plugin may take. The default is "4GiB".
    pub compile_memory: ByteCount,
}

impl Default for ServerLimits {
    fn default() -> Self {
        Self {
            calls: BoundedCount(64),
            queue: BoundedCount(1024),
            stack: ByteCount(MIB),
            plugin_size: ByteCount(128 * MIB),
            compile_timeout: TimeSpan::seconds(180),
            compile_memory: ByteCount(4096 * MIB),
        }
    }
}

impl Config {
    /// Reads the settings. A missing file gives the defaults.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&read_optional_file(path)?, path)
    }

    /// `path` is for messages. They contain the line number but not the line, which may contain a secret.
    pub fn parse(source: &str, path: &Path) -> Result<Self> {
        toml::from_str(source).map_err(|error| {
            anyhow!(
                "{}, line {}: {}",
                path.display(),
                text::get_line_number(source, error.span()),
                rewrite_serde_message(error.message())
            )
        })
    }

    /// Returns these settings with every plugin's permissions removed.
    pub fn without_permissions(&self) -> Self {
        let mut config = self.clone();
        config.plugins.values_mut().for_each(PluginSettings::clear_permissions);
        config
    }

    /// Returns every file that a `${file:…}` in these settings names.
    pub fn list_secret_files(&self, home: &Home) -> Vec<PathBuf> {
        let server_templates = [&self.store, &self.http.token, &self.http.sealing_key].into_iter().flatten();
        let plugin_templates = self.plugins.values().flat_map(PluginSettings::iter_value_templates);
        server_templates.chain(plugin_templates).flat_map(|template| template.list_files(home)).collect()
    }

    pub fn plugin(&self, name: &str) -> &PluginSettings {
        static DEFAULT: LazyLock<PluginSettings> = LazyLock::new(PluginSettings::default);
        self.plugins.get(name).unwrap_or(&DEFAULT)
    }
}

/// Returns the text of a file, or an empty string if it does not exist.
pub fn read_optional_file(path: &Path) -> Result<String> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        read => read.with_context(|| format!("cannot read {} as UTF-8 text", path.display())),
    }
}

fn is_top_level_setting(name: &str) -> bool {
    schemars::schema_for!(Config).get("properties").is_some_and(|properties| properties.get(name).is_some())
}

/// Turns serde's "unknown field `x`, expected one of `a`, `b`" into advice.
fn rewrite_serde_message(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(unknown) if message.starts_with("unknown field") && is_top_level_setting(unknown) => {
            format!("`{unknown}` is a top-level setting; move it above the first [table]")
        }
        Some(unknown) if message.starts_with("unknown field") => match text::find_most_similar_name(unknown, quoted) {
            Some(known) => format!("unknown setting `{unknown}`; did you mean `{known}`?"),
            None => message.replacen("field", "setting", 1),
        },
        // The unexpected string may be a secret, so it is not repeated.
        _ if message.starts_with("invalid type: string") => {
            format!("found a string; expected {}", message.rsplit(", expected ").next().unwrap_or_default())
        }
        Some(unknown) if message.starts_with("unknown variant") => {
            let known: Vec<_> = quoted.filter(|variant| *variant == variant.to_lowercase()).collect();
            format!("unknown value `{unknown}`; write `{}`", known.join("` or `"))
        }
        _ => message.into(),
    }
}

#[cfg(test)]
mod tests;
