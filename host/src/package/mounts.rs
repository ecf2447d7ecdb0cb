//! The directories that a server sees beside the open ones. `runtimes/README.md` describes each.

use std::path::PathBuf;

pub const GUEST_PACKAGE_PATH: &str = "/toolpen/package";
pub const GUEST_RUNTIME_PATH: &str = "/toolpen/runtime";
pub const GUEST_CACHE_PATH: &str = "/toolpen/cache";
pub const GUEST_HOME_PATH: &str = "/toolpen/home";
pub const GUEST_TEMPORARY_PATH: &str = "/toolpen/tmp";

/// Where the parts of a package are on this machine.
#[derive(Clone, Debug, PartialEq)]
pub struct PackageMounts {
    /// [`super::PackageManifest::entry`].
    pub entry: String,
    pub package_directory: PathBuf,
    pub runtime_directory: PathBuf,
    pub cache_directory: PathBuf,
    /// The runtime is to fill `cache_directory` and exit, instead of serving.
    pub is_preparing: bool,
}
