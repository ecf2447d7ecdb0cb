//! What a package says about itself. Anyone can write a package, so nothing here grants a permission.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PackageManifest {
    pub runtime: LanguageRuntime,
    /// The name and version in the registry.
    pub name: String,
    pub version: String,
    /// What the runtime runs; `runtimes/README.md` gives the form for each.
    pub entry: String,
    /// Every dependency, and the server itself if it came from a registry.
    pub lock: Vec<LockedDependency>,
    /// The environment variables that the server documents as required.
    pub required_variables: Vec<String>,
    /// The hosts that the server's code names.
    pub suggested_hosts: Vec<String>,
    pub unsupported: Vec<UnsupportedDependency>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LanguageRuntime {
    #[value(name = "javascript")]
    JavaScript,
    Python,
}

impl LanguageRuntime {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::JavaScript => "javascript",
            Self::Python => "python",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockedDependency {
    pub name: String,
    pub version: String,
    /// The hash of its archive, as its registry writes it.
    pub integrity: String,
}

/// Something that part of a server needs, and the sandbox does not have. The value names the package that needs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum UnsupportedDependency {
    Subprocess(String),
    Browser(String),
    NativeCode(String),
}
