//! The last preopen, `/`, which contains nothing.
//!
//! A C library refuses a path under no preopen by itself. With this preopen it passes such a path to the host, whose
//! check can then report the denial.

use std::sync::Arc;

use super::directories::OpenDirectory;
use crate::permissions::paths::{normalize_guest_path, strip_directory_prefix};

pub const CATCH_ALL_PREOPEN_PATH: &str = "/";

/// Where language runtimes look for modules, source lines, time zones and locales, and continue without them.
const LANGUAGE_RUNTIME_PROBE_PATHS: &[&str] = &[
    "/bundled",
    "/python",
    "/world",
    "/etc/localtime",
    "/etc/timezone",
    "/etc/zoneinfo",
    "/usr/lib/locale",
    "/usr/lib/zoneinfo",
    "/usr/local/lib",
    "/usr/share/lib/zoneinfo",
    "/usr/share/locale",
    "/usr/share/zoneinfo",
];

/// Whether a runtime accesses `path`, which is relative to `/`, on its own initiative. Such an access fails like any
/// other, but is not reported, since its advice would be attached to an unrelated error.
pub fn is_language_runtime_probe_path(path: &str, directories: &[Arc<OpenDirectory>]) -> bool {
    let path = normalize_guest_path(path);
    let first_name = path[1..].split('/').next().unwrap_or_default();
    // componentize-py mounts source directories at /0, /1 and so on. `<string>` is the file name of generated code.
    let is_python_source = first_name.parse::<u8>().is_ok() || first_name.starts_with('<');
    // `realpath` and `create_dir_all` visit each ancestor of an open directory.
    let mut open_paths = directories.iter().flat_map(|directory| directory.iter_guest_paths());
    is_python_source
        || LANGUAGE_RUNTIME_PROBE_PATHS.iter().any(|probed| strip_directory_prefix(&path, probed).is_some())
        || open_paths.any(|open_path| strip_directory_prefix(open_path, &path).is_some())
}
