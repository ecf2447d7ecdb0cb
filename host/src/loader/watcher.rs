//! Wakes the loader when a file that it reads may have changed.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;

use notify::{Config, ErrorKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::LoaderEvent;
use super::directory::is_plugin_file;
use crate::home::Home;

pub struct HomeWatcher {
    watcher: RecommendedWatcher,
    directories: Vec<PathBuf>,
    has_warned: bool,
}

impl HomeWatcher {
    /// Without a watcher, the periodic scan still finds every change.
    pub fn start(home: &Home, events: Sender<LoaderEvent>) -> Option<Self> {
        let (plugins, secrets) = (home.plugin_directory(), home.secrets_directory());
        let names = [&plugins, &secrets, &home.settings_path()].map(|path| path.file_name().map(OsStr::to_owned));
        let is_relevant = move |path: &Path| {
            let (name, parent_name) = (path.file_name(), path.parent().and_then(Path::file_name));
            // Kubernetes replaces all files of a mount by swapping the symlink `..data`.
            let is_watched = names.iter().any(|watched| watched.as_deref() == name) || name == Some("..data".as_ref());
            is_watched || is_plugin_file(path) || parent_name == names[1].as_deref()
        };
        let handle_event = move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| event.need_rescan() || event.paths.iter().any(|path| is_relevant(path))) {
                events.send(LoaderEvent::FileChanged).ok();
            }
        };
        // With access events, each scan would trigger the next one.
        let watcher = RecommendedWatcher::new(handle_event, Config::default().with_event_kinds(EventKindMask::CORE));
        let watcher =
            watcher.inspect_err(|error| warn_about_file_watch_limit(error, "fs.inotify.max_user_instances")).ok()?;
        let mut directories =
            vec![home.root().to_owned(), plugins.parent().unwrap_or(&plugins).to_owned(), plugins, secrets];
        directories.dedup();
        Some(Self { watcher, directories, has_warned: false })
    }

    /// Adds the watches again, since a directory may have been created or replaced.
    pub fn renew_watches(&mut self) {
        for directory in &self.directories {
            if let Err(error) = self.watcher.watch(directory, RecursiveMode::NonRecursive)
                && matches!(error.kind, ErrorKind::MaxFilesWatch)
                && !std::mem::replace(&mut self.has_warned, true)
            {
                warn_about_file_watch_limit(&error, "fs.inotify.max_user_watches");
            }
        }
    }
}

/// `sysctl` is the Linux setting whose limit causes `error`.
fn warn_about_file_watch_limit(error: &notify::Error, sysctl: &str) {
    let remedy =
        if cfg!(target_os = "linux") { format!(" Raise the limit {sysctl} with sysctl.") } else { String::new() };
    crate::log::warn(&format!(
        "Changes will take a few seconds to apply, since watching files failed: {error}.{remedy}"
    ));
}
