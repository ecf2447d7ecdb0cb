//! Creates the services that commands need in order to load and call plugins.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail, ensure};
use tokio::runtime::Runtime;

use super::terminal;
use crate::call::{SharedCallServices, refresh_store_dependent_listings};
use crate::catalog::{Catalog, Plugin};
use crate::config::Config;
use crate::descriptors::raise_descriptor_limit;
use crate::home::{self, Home};
use crate::model::{User, normalize_plugin_name};
use crate::permissions::Access;
use crate::sandbox::{DirectorySources, Sandbox};
use crate::state::{KeyValueStore, RedisStore, SqliteStore};
use crate::text::format_did_you_mean;
use crate::{install, loader};

/// It is never shut down, since that would wait for any thread that is blocked on disk I/O.
pub fn get_tokio_runtime() -> Result<&'static Runtime> {
    static TOKIO_RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);
    TOKIO_RUNTIME.as_ref().context("cannot start toolpen's threads")
}

/// Starts loading the plugins, and returns at once. `directories` are those of `--folder`.
pub fn start_call_services(
    home: &Home,
    config: Arc<Config>,
    directories: Vec<PathBuf>,
    watches_files: bool,
) -> Result<SharedCallServices> {
    home.create()?;
    raise_descriptor_limit();
    let store: Arc<dyn KeyValueStore> = match &config.store {
        Some(url) => {
            let (url, home) = (url.expand(home).context("cannot fill in `store`")?, home.clone());
            Arc::new(RedisStore::new(&url, Box::new(move |name| install::read_plugin_source_identity(&home, name)))?)
        }
        None => Arc::new(SqliteStore::new(home.state_directory())),
    };
    let sandbox = Sandbox::new(home.clone(), &config.limits, store);
    let registry = loader::start_plugin_loader(home, config, sandbox.clone(), watches_files)?;
    Ok(SharedCallServices::new(home.clone(), registry, sandbox, directories))
}

pub fn load_settings(home: &Home) -> Result<Arc<Config>> {
    Config::load(&home.settings_path()).map(Arc::new)
}

pub fn make_paths_absolute(directories: &[PathBuf]) -> Result<Vec<PathBuf>> {
    directories.iter().map(|directory| home::make_absolute(directory)).collect()
}

/// Fails for a directory that no server would open.
pub fn validate_directories(directories: &[PathBuf], home: &Home) -> Result<Vec<PathBuf>> {
    let directories = make_paths_absolute(directories)?;
    let opened = DirectorySources { configured: directories.clone(), ..DirectorySources::default() }.open(
        Access::Read,
        home,
        &Default::default(),
    );
    ensure!(opened.skipped.is_empty(), "{}", opened.skipped.join(" "));
    Ok(directories)
}

/// Returns the catalog once the plugin `name` has loaded, or without a name once all have.
pub fn load_catalog(home: &Home, name: Option<&str>) -> Result<Arc<Catalog>> {
    let services = start_call_services(home, load_settings(home)?, Vec::new(), false)?;
    let view = services.registry.get_view(&User::default());
    let is_irrelevant = |loading: &String| name.is_some_and(|name| name != loading);
    let _spinner = terminal::start_spinner("Compiling plugins");
    Ok(get_tokio_runtime()?.block_on(async {
        services.registry.rescan().await;
        view.wait_for(|catalog| catalog.snapshot.loading.keys().all(is_irrelevant)).await;
        refresh_store_dependent_listings(&services, &view).await;
        view.catalog()
    }))
}

/// Loads one plugin of the plugin directory, by its name as the user typed it.
pub fn load_plugin(home: &Home, argument: &str) -> Result<(Arc<Catalog>, Arc<Plugin>)> {
    let name = parse_plugin_name(argument)?;
    let catalog = load_catalog(home, Some(&name))?;
    if let Some(plugin) = catalog.snapshot.plugins.get(&name).cloned() {
        return Ok((catalog, plugin));
    }
    if let Some(failed) = catalog.snapshot.failed.iter().find(|failed| failed.name.as_ref() == Some(&name)) {
        bail!("{} did not load: {}", failed.file.display(), failed.reason);
    }
    bail!(format_unknown_plugin(home, &name))
}

pub fn parse_plugin_name(argument: &str) -> Result<String> {
    normalize_plugin_name(argument.strip_suffix(".wasm").unwrap_or(argument))
}

pub fn format_unknown_plugin(home: &Home, name: &str) -> String {
    let hint = format_did_you_mean(name, install::list_plugin_names(home).iter().map(String::as_str));
    format!(
        "there is no plugin `{name}` in {}.{hint} `toolpen list` shows what is there.",
        home.plugin_directory().display()
    )
}
