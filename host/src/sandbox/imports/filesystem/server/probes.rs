//! The paths that a server's runtime and libraries try on their own initiative, and continue without.

use super::routing::list_virtual_children;
use crate::permissions::paths::strip_directory_prefix;
use crate::sandbox::imports::filesystem::catch_all::is_language_runtime_probe_path;
use crate::sandbox::imports::filesystem::guard::FileAccessGuard;
use crate::sandbox::imports::filesystem::operation::FileOperationKind;

/// No grant makes a path under these useful. TypeScript swaps the case of its own path to test for case sensitivity.
const PSEUDO_DIRECTORIES: &[&str] = &["/toolpen", "/TOOLPEN", "/dev", "/proc", "/sys"];

/// Where libraries look for programs, certificates, media types and the kind of machine.
const SYSTEM_PATHS: &[&str] = &[
    "/bin",
    "/etc/alpine-release",
    "/etc/apache",
    "/etc/apache2",
    "/etc/httpd",
    "/etc/lsb-release",
    "/etc/machine-id",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/pki",
    "/etc/resolv.conf",
    "/etc/ssl",
    "/lib",
    "/lib64",
    "/run",
    "/sbin",
    "/usr/bin",
    "/usr/lib",
    "/usr/local/bin",
    "/usr/local/etc",
    "/usr/sbin",
    "/var/lib/dbus",
    "/var/run",
];

/// What module resolution and configuration loaders look for in each ancestor of a directory, beside dotfiles.
const UPWARD_SEARCH_NAMES: &[&str] =
    &["node_modules", "package.json", "pyproject.toml", "pyvenv.cfg", "setup.cfg", "tsconfig.json"];

/// Whether an `operation` on the absolute `path`, which is in no open directory, fails without being reported. The
/// advice for it would be attached to an unrelated error.
pub fn is_server_probe_path(guard: &FileAccessGuard, path: &str, operation: FileOperationKind) -> bool {
    let is_under = |directory: &&str| strip_directory_prefix(path, directory).is_some();
    if PSEUDO_DIRECTORIES.iter().any(is_under) {
        return true;
    }
    let is_upward_search = |(index, _): (usize, &str)| {
        let name = path[index + 1..].split('/').next().unwrap_or_default();
        (name.starts_with('.') || UPWARD_SEARCH_NAMES.contains(&name))
            && !list_virtual_children(guard, &path[..index]).is_empty()
    };
    operation != FileOperationKind::Modify
        && (SYSTEM_PATHS.iter().any(is_under)
            || (operation == FileOperationKind::Inspect && is_under(&"/etc"))
            || is_language_runtime_probe_path(path, &[])
            || path.match_indices('/').any(is_upward_search))
}
