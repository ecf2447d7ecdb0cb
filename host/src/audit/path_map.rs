//! Subtree operations on maps whose keys are absolute paths.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Returns the keys of `map` that equal `directory` or lie beneath it.
pub(super) fn list_path_keys_beneath<T>(map: &BTreeMap<PathBuf, T>, directory: &Path) -> Vec<PathBuf> {
    // Paths are ordered by component, so a subtree is a contiguous range.
    let keys = map.range(directory.to_owned()..).map(|(path, _)| path);
    keys.take_while(|path| path.starts_with(directory)).cloned().collect()
}

/// Returns the path that `path` has after its ancestor `source` is renamed to `destination`.
pub(super) fn rebase_path(path: &Path, source: &Path, destination: &Path) -> PathBuf {
    destination.components().chain(path.components().skip(source.components().count())).collect()
}

/// Returns the keys of `map` whose changes must stay ordered with a rename: both of its paths, their ancestors and
/// their descendants.
pub(super) fn list_keys_affected_by_rename<T>(
    map: &BTreeMap<PathBuf, T>,
    source: &Path,
    destination: &Path,
) -> BTreeSet<PathBuf> {
    let mut keys = BTreeSet::new();
    for path in [source, destination] {
        keys.extend(list_path_keys_beneath(map, path));
        keys.extend(path.ancestors().filter(|ancestor| map.contains_key(*ancestor)).map(Path::to_owned));
    }
    keys
}
