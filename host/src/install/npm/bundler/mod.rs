//! Bundles a server and its dependencies into one ES module, which the runtime compiles to bytecode once.

mod import_cycles;
mod module;
mod module_set;
mod module_table;
mod scan;
mod service;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use self::module::{LOCATION_DEFINITIONS, REWRITTEN_DIAGNOSTIC_IDS};
pub use self::module_set::BundleInput;
use self::module_set::ModuleSet;
use self::service::EsbuildService;
use crate::install::packaging::{PROJECT_DIRECTORY_NAME, format_relative_path, read_json_file};
use crate::package::GUEST_PACKAGE_PATH;

pub const BUNDLE_FILE_NAME: &str = "bundle.mjs";

const PRELUDE: &str = include_str!("prelude.mjs");

/// These make esbuild resolve as Node does.
const COMMON_FLAGS: [&str; 9] = [
    "--bundle",
    "--platform=node",
    "--format=esm",
    "--main-fields=main",
    "--conditions=module-sync",
    "--resolve-extensions=.js,.json,.node,.ts,.tsx,.mjs,.cjs,.mts,.cts,.jsx",
    "--outfile=bundle.mjs",
    "--log-level=silent",
    "--log-limit=0",
];

const OUTPUT_FLAGS: [&str; 4] =
    ["--keep-names", "--legal-comments=none", "--supported:decorators=false", "--supported:using=false"];

pub struct Bundler {
    program: PathBuf,
    /// The packages that the runtime implements itself.
    provided_packages: Vec<String>,
    timeout: Duration,
}

impl Bundler {
    pub fn new(runtime_directory: &Path, timeout: Duration) -> Result<Self> {
        let runtime_index = read_json_file(&runtime_directory.join("runtime.json"))?;
        let provided_packages = serde_json::from_value(runtime_index["provides"].clone()).unwrap_or_default();
        let program = runtime_directory.join("bin").join(format!("esbuild{}", std::env::consts::EXE_SUFFIX));
        Ok(Self { program, provided_packages, timeout })
    }

    /// Writes [`BUNDLE_FILE_NAME`] into the package. Returns the paths of the server's own modules in it.
    pub async fn write_bundle(&self, input: &BundleInput<'_>) -> Result<BTreeSet<PathBuf>> {
        let BundleInput { root, entry, server_directory, .. } = *input;
        remove_side_effects_field(&root.join(server_directory).join("package.json"))?;
        let mut flags = self.list_common_flags(&root.join(PROJECT_DIRECTORY_NAME));
        flags.extend(OUTPUT_FLAGS.map(String::from));
        flags.extend(LOCATION_DEFINITIONS.map(|definition| format!("--define:{definition}")));
        flags.extend(REWRITTEN_DIAGNOSTIC_IDS.map(|id| format!("--log-override:{id}=warning")));
        let mut modules = ModuleSet::new(input);
        let build = async {
            let mut service = EsbuildService::start(&self.program, root, entry, &flags).await?;
            let code = modules.build_bundle(&mut service).await?;
            let code_with_table = modules.build_bundle_with_table(&mut service).await?;
            Ok(code_with_table.unwrap_or(code))
        };
        let code = import_cycles::guard_import_cycles(&self.enforce_timeout(build).await.context("cannot bundle it")?);
        let entry_literal = serde_json::json!(format!("{GUEST_PACKAGE_PATH}/{}", format_relative_path(entry)));
        fs::write(root.join(BUNDLE_FILE_NAME), format!("{PRELUDE}__ToolpenModule.setEntry({entry_literal});\n{code}"))?;
        Ok(modules.list_own_files())
    }

    /// An explicit tsconfig keeps esbuild from searching the ancestors of `project_directory` for one.
    fn list_common_flags(&self, project_directory: &Path) -> Vec<String> {
        let tsconfig = Some(project_directory.join("tsconfig.json")).filter(|path| path.is_file());
        let tsconfig = tsconfig.map_or("--tsconfig-raw={}".into(), |path| format!("--tsconfig={}", path.display()));
        let externals = self.provided_packages.iter().map(|name| format!("--external:{name}"));
        COMMON_FLAGS.map(String::from).into_iter().chain([tsconfig]).chain(externals).collect()
    }

    async fn enforce_timeout<T>(&self, task: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(self.timeout, task).await.ok().with_context(|| {
            let timeout = humantime::format_duration(self.timeout);
            format!("esbuild took more than {timeout}; raise `compile-timeout` under [limits] in toolpen.toml")
        })?
    }
}

/// With `"sideEffects": false`, esbuild drops `import "./main.js"`, which Node runs. A library's author has verified
/// the field with bundlers, and a server's has not.
fn remove_side_effects_field(manifest_path: &Path) -> Result<()> {
    let mut manifest = read_json_file(manifest_path)?;
    if manifest.as_object_mut().and_then(|fields| fields.shift_remove("sideEffects")).is_some() {
        fs::write(manifest_path, serde_json::to_string_pretty(&manifest)?)?;
    }
    Ok(())
}
