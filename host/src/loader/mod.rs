//! Keeps the catalog in sync with the plugin directory and the settings. It is the catalog's only writer.
//!
//! One thread does all of it, so reloads cannot race. Whatever wakes it, it rescans everything.

mod builds;
mod cache;
pub mod compiler;
mod directory;
mod ownership;
mod settings;
mod stamp;
mod start_settings;
mod watcher;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use self::builds::{BuildKey, BuildQueue, BuildStatus};
use self::cache::CodeCache;
use self::compiler::{CompileJob, CompileResult};
pub use self::directory::is_plugin_file;
use self::directory::{PluginDirectory, PluginFile};
use self::ownership::NameOwnershipRecord;
use self::settings::SettingsReloader;
use self::stamp::FileChangeStamp;
use self::watcher::HomeWatcher;
use crate::catalog::{Catalog, CatalogRegistry, CatalogSource, FailedPluginFile, LoaderSnapshot, Plugin, PluginBuild};
use crate::config::{Config, Policy};
use crate::home::Home;
use crate::sandbox::Sandbox;

/// How long the first list request waits for plugins that have to be compiled.
const INITIAL_PLUGIN_LOAD_TIMEOUT: Duration = Duration::from_secs(5);

/// Saving a file causes several events, so the loader waits for a pause between them, up to a maximum.
const RELOAD_DEBOUNCE_INTERVAL: Duration = Duration::from_millis(25);
const MAX_RELOAD_DEBOUNCE_DELAY: Duration = Duration::from_millis(250);

/// Some mounts send no events, and the targets of symlinks are not watched.
const PLUGIN_RESCAN_INTERVAL: Duration = Duration::from_secs(3);

const MAX_WITHHELD_ENTRY_WARNINGS: usize = 10;

enum LoaderEvent {
    FileChanged,
    RescanRequested(oneshot::Sender<()>),
    /// The instant is when the attempt began, which distinguishes it from a later attempt on the same digest.
    CompileFinished(BuildKey, Instant, CompileResult),
}

#[derive(Clone)]
struct LoaderHandle {
    events: Sender<LoaderEvent>,
    settings_path: PathBuf,
    /// The stamp that `toolpen.toml` had before it was read for the current catalog.
    settings_stamp: Arc<Mutex<Option<FileChangeStamp>>>,
}

impl CatalogSource for LoaderHandle {
    fn request_rescan(&self, done: oneshot::Sender<()>) {
        self.events.send(LoaderEvent::RescanRequested(done)).ok();
    }

    fn have_settings_changed(&self) -> bool {
        FileChangeStamp::read(&self.settings_path) != *self.settings_stamp.lock()
    }
}

struct PluginLoader {
    home: Home,
    handle: LoaderHandle,
    registry: Arc<CatalogRegistry>,
    sandbox: Arc<Sandbox>,
    settings: SettingsReloader,
    directory: PluginDirectory,
    ownership: NameOwnershipRecord,
    builds: BuildQueue,
    started_at: Instant,
    /// The warnings that were logged and still apply.
    logged_warnings: HashSet<String>,
}

/// Starts the loader's thread, which runs until the process ends. Unless `watches_files`, it gets no file events.
pub fn start_plugin_loader(
    home: &Home,
    config: Arc<Config>,
    sandbox: Arc<Sandbox>,
    watches_files: bool,
) -> Result<Arc<CatalogRegistry>> {
    let (events, receiver) = channel();
    let handle = LoaderHandle { events, settings_path: home.settings_path(), settings_stamp: Arc::default() };
    let registry = CatalogRegistry::new(handle.clone());
    let (home, shared_registry) = (home.clone(), registry.clone());
    let run_loader = move || {
        let loader = PluginLoader {
            registry: shared_registry,
            sandbox,
            settings: SettingsReloader::new(home.settings_path(), config),
            directory: PluginDirectory::new(home.plugin_directory(), &CodeCache::new(&home)),
            ownership: NameOwnershipRecord::load(&home),
            builds: BuildQueue::new(CodeCache::new(&home), handle.events.clone()),
            started_at: Instant::now(),
            logged_warnings: HashSet::new(),
            home,
            handle,
        };
        loader.run_event_loop(&receiver, watches_files);
    };
    std::thread::Builder::new().name("loader".into()).spawn(run_loader)?;
    Ok(registry)
}

/// Compiles and describes any file as the plugin `name`, without serving it. This blocks.
pub fn load_plugin_file(home: &Home, config: &Config, name: &str, file: PathBuf) -> Result<Arc<Plugin>> {
    let file = PluginFile::read(name.into(), file, &config.limits)?;
    let build = CodeCache::new(home).open_or_compile(&CompileJob::new(home, &file, config))?;
    Ok(configure_plugin(home, config, &file, build, None, None))
}

impl PluginLoader {
    fn run_event_loop(mut self, receiver: &Receiver<LoaderEvent>, watches_files: bool) {
        self.reload();
        // Setting up a watcher takes a while, so the first list does not wait for it.
        let mut watcher = watches_files.then(|| HomeWatcher::start(&self.home, self.handle.events.clone())).flatten();
        let mut timeout = Duration::ZERO;
        loop {
            let (mut next, mut rescan_waiters) = (receiver.recv_timeout(timeout).ok(), Vec::new());
            let woken_at = Instant::now();
            while let Some(event) = next {
                let is_urgent = !matches!(event, LoaderEvent::FileChanged) || !rescan_waiters.is_empty();
                match event {
                    LoaderEvent::FileChanged => {}
                    LoaderEvent::RescanRequested(done) => rescan_waiters.push(done),
                    LoaderEvent::CompileFinished(key, attempt, result) => self.builds.finish_job(key, attempt, result),
                }
                let pause = if is_urgent { Duration::ZERO } else { RELOAD_DEBOUNCE_INTERVAL };
                next = (woken_at.elapsed() < MAX_RELOAD_DEBOUNCE_DELAY)
                    .then(|| receiver.recv_timeout(pause).ok())
                    .flatten();
            }
            watcher.iter_mut().for_each(HomeWatcher::renew_watches);
            self.reload();
            rescan_waiters.into_iter().for_each(|done| done.send(()).unwrap_or_default());
            self.builds.evict_cache_if_due();
            timeout = match INITIAL_PLUGIN_LOAD_TIMEOUT.checked_sub(self.started_at.elapsed()) {
                _ if self.directory.has_recent_changes() => RELOAD_DEBOUNCE_INTERVAL * 4,
                Some(remaining) if !self.registry.catalog().snapshot.is_startup_complete => {
                    remaining.min(PLUGIN_RESCAN_INTERVAL)
                }
                _ => PLUGIN_RESCAN_INTERVAL,
            };
        }
    }

    fn reload(&mut self) {
        let (previous, settings_stamp) = (self.registry.catalog(), FileChangeStamp::read(&self.handle.settings_path));
        let snapshot = self.build_snapshot(&previous.snapshot);
        if snapshot != previous.snapshot {
            tracing::debug!(
                "{} plugins are loaded, and {} are loading.",
                snapshot.plugins.len(),
                snapshot.loading.len()
            );
            let mut catalog = Catalog::new(snapshot);
            // During startup, the plugin that compiles first must not become the owner of a contested name.
            if catalog.snapshot.is_startup_complete {
                self.ownership.owners = catalog.collect_owners().into();
                catalog.snapshot.owners = self.ownership.owners.clone();
            }
            self.ownership.save_if_changed();
            let catalog = Arc::new(catalog);
            self.registry.publish(catalog.clone());
            self.sandbox.pool.release_outdated(|name| catalog.snapshot.plugins.get(name).map(|plugin| &*plugin.policy));
            self.log_new_warnings(&catalog);
        }
        *self.handle.settings_stamp.lock() = settings_stamp;
    }

    fn build_snapshot(&mut self, previous: &LoaderSnapshot) -> LoaderSnapshot {
        let config = self.settings.reload();
        let (files, failed) = self.directory.scan(&config.limits, &mut self.ownership.first_seen);
        self.builds.sync_jobs(&self.home, &files, &config, config != previous.config);

        let (symlinks, owners) = (self.directory.symlinks.clone(), self.ownership.owners.clone());
        let mut snapshot = LoaderSnapshot { config, failed, symlinks, owners, ..LoaderSnapshot::default() };
        for file in &files {
            let serving = previous.plugins.get(&file.name);
            let last_good = serving.map(|plugin| plugin.build.clone());
            let is_previous_file_serving =
                serving.is_some_and(|plugin| plugin.settings_error.is_none() && file.digest != Ok(plugin.build.digest));
            let mut start_error = None;
            let build = match self.builds.get_status(file) {
                BuildStatus::Ready(build) => Some(build),
                BuildStatus::Compiling => {
                    // If the approval has moved to the new build, calls of the previous one would only fail.
                    let is_approved = snapshot.config.plugin(&file.name).sha256 == file.digest.as_ref().ok().copied();
                    snapshot.loading.insert(file.name.clone(), is_approved);
                    last_good
                }
                BuildStatus::ServerStartFailed(build, reason) if !is_previous_file_serving => {
                    start_error = Some(reason);
                    Some(build)
                }
                BuildStatus::Failed(reason) | BuildStatus::ServerStartFailed(_, reason) => {
                    snapshot.failed.push(FailedPluginFile {
                        name: Some(file.name.clone()),
                        file: file.path.clone(),
                        reason,
                    });
                    last_good
                }
            };
            let plugin =
                build.map(|build| configure_plugin(&self.home, &snapshot.config, file, build, start_error, serving));
            snapshot.plugins.extend(plugin.map(|plugin| (file.name.clone(), plugin)));
        }
        snapshot.is_startup_complete = previous.is_startup_complete
            || snapshot.loading.is_empty()
            || self.started_at.elapsed() >= INITIAL_PLUGIN_LOAD_TIMEOUT;
        snapshot
    }

    fn log_new_warnings(&mut self, catalog: &Catalog) {
        let LoaderSnapshot { plugins, failed, .. } = &catalog.snapshot;
        let mut warnings: Vec<_> = catalog.snapshot.warn_about_settings_without_plugin().collect();
        for FailedPluginFile { name, file, reason } in failed {
            let has_last_good = name.as_ref().is_some_and(|name| plugins.contains_key(name));
            let consequence = if has_last_good { ", so its last good version goes on serving" } else { "" };
            warnings.push(format!("{} is not loaded{consequence}: {reason}", file.display()));
        }
        for (name, plugin) in plugins {
            warnings.extend(plugin.settings_error.iter().map(|error| format!("Plugin {name} is not loaded: {error}")));
            let withheld = catalog.list_withheld_entries(plugin).take(MAX_WITHHELD_ENTRY_WARNINGS);
            warnings.extend(withheld.map(|it| format!("Plugin {name} does not list {}: {}", it.name, it.reason)));
        }
        warnings.iter().filter(|it| !self.logged_warnings.contains(*it)).for_each(|it| crate::log::warn(it));
        self.logged_warnings = warnings.into_iter().collect();
    }
}

/// Applies the current settings to `build`. Returns `serving` itself if nothing has changed.
fn configure_plugin(
    home: &Home,
    config: &Config,
    file: &PluginFile,
    build: Arc<PluginBuild>,
    start_error: Option<String>,
    serving: Option<&Arc<Plugin>>,
) -> Arc<Plugin> {
    let requests = build.validated_listing.listing.permission_requests.clone();
    let mut policy = Policy::new(config, &file.name, build.digest, requests);
    let settings_error = policy.resolve_permissions(home).err().map(|error| {
        let command = home.format_grant_command(&file.name, &["--token", "NAME"]);
        format!("{error:#}; provide it where toolpen starts, correct toolpen.toml, or store a value with: {command}")
    });
    let settings_error = settings_error.or(start_error);
    let is_unchanged = |plugin: &&Arc<Plugin>| {
        Arc::ptr_eq(&plugin.build, &build)
            && (&plugin.file, &*plugin.policy, &plugin.settings_error) == (&file.path, &policy, &settings_error)
    };
    match serving.filter(is_unchanged) {
        Some(plugin) => plugin.clone(),
        None => Plugin::new(policy, file.path.clone(), file.first_seen, build, settings_error),
    }
}
