//! Watches a project's source files for changes.

use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::{Context, Result};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};

use crate::home::Home;

/// One save in an editor produces several events.
const REBUILD_DEBOUNCE_INTERVAL: Duration = Duration::from_millis(100);

const BUILD_OUTPUT_NAMES: [&str; 4] = ["node_modules", "__pycache__", "Cargo.lock", "package-lock.json"];

pub struct SourceWatcher {
    receiver: Receiver<()>,
    _watcher: RecommendedWatcher,
}

impl SourceWatcher {
    /// Starts recording changes, including those that happen during a build. For a file, it watches its directory.
    pub fn start(source_path: &Path, home: &Home) -> Result<Self> {
        home.create()?;
        let directory =
            dunce::canonicalize(source_path.parent().filter(|_| source_path.is_file()).unwrap_or(source_path))?;
        // A script may lie in a directory whose whole tree is too large to watch.
        let is_shared_directory = source_path.is_file()
            && std::env::home_dir().into_iter().chain([std::env::temp_dir()]).any(|it| it.starts_with(&directory));
        let root = directory.clone();
        let output_directories = [dunce::canonicalize(home.root())?, dunce::canonicalize(home.plugin_directory())?];
        let triggers_build = move |path: &Path| {
            let is_output =
                output_directories.iter().any(|output| path.starts_with(output) && !root.starts_with(output));
            !is_output && path.strip_prefix(&root).is_ok_and(is_source_path)
        };
        let (sender, receiver) = channel();
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            if event.is_ok_and(|event| !event.kind.is_access() && event.paths.iter().any(|path| triggers_build(path))) {
                sender.send(()).ok();
            }
        })?;
        let mode = if is_shared_directory { RecursiveMode::NonRecursive } else { RecursiveMode::Recursive };
        let result = watcher.watch(&directory, mode);
        result.with_context(|| format!("cannot watch {}", directory.display()))?;
        Ok(Self { receiver, _watcher: watcher })
    }

    /// Blocks until a source file has changed and no event has followed for [`REBUILD_DEBOUNCE_INTERVAL`].
    pub fn wait_for_change(&self) -> Result<()> {
        self.receiver.recv()?;
        while self.receiver.recv_timeout(REBUILD_DEBOUNCE_INTERVAL).is_ok() {}
        Ok(())
    }
}

/// Returns false for build output, and for the hidden, backup and log files of editors and shells.
fn is_source_path(path: &Path) -> bool {
    let is_source_name = |name: &str| {
        let is_build_output = BUILD_OUTPUT_NAMES.contains(&name) || is_cargo_target_directory(name);
        !(is_build_output || name.starts_with(['.', '#']) || name.ends_with('~'))
    };
    let is_output = path.extension().is_some_and(|extension| extension == "wasm" || extension == "log");
    !is_output && path.file_name().is_some() && path.iter().all(|name| is_source_name(&name.to_string_lossy()))
}

/// cargo creates `target` under a temporary name, with a suffix of six random characters.
fn is_cargo_target_directory(name: &str) -> bool {
    name.strip_prefix("target").is_some_and(|suffix| matches!(suffix.len(), 0 | 6) && !suffix.contains('.'))
}
