//! Creates and builds plugin projects with the SDKs that are embedded in this binary.

mod c;
mod embedded;
mod files;
mod install;
mod js;
mod language;
mod project;
mod python;
pub mod runtimes;
mod rust;
mod toolchain;
mod watch;

use anyhow::Result;

pub use self::install::{ApprovalChange, ensure_name_not_used_by_added_plugin, install_built_plugin};
pub use self::language::Language;
pub use self::project::PluginProject;
use self::toolchain::ToolchainCache;
pub use self::watch::SourceWatcher;
use crate::home::Home;

impl PluginProject {
    /// Builds the project and returns the component's bytes. The compilers inherit stderr.
    pub fn build(&self, home: &Home) -> Result<Vec<u8>> {
        embedded::extract_embedded_sdk(self.language, &self.build_directory())?;
        let _lock = files::lock_file(&self.build_directory().join("lock"))?;
        let toolchains = ToolchainCache::new(home);
        match self.language {
            Language::Rust => rust::build_rust_component(self),
            Language::Python => python::build_python_component(self, &toolchains),
            Language::Js => js::build_js_component(self, &toolchains),
            Language::C => c::build_c_component(self, &toolchains),
        }
    }
}
