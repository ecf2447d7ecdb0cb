//! A toolpen binary under test, and temporary homes for it.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::paths::{create_scratch_directory, get_cargo_target_path, read_build_output};
use crate::server::{ServerCommand, ServerKind};
use crate::variants::PluginVariants;

#[derive(Clone)]
pub struct ToolpenBinary {
    pub path: PathBuf,
    name: &'static str,
    kind: ServerKind,
}

impl ToolpenBinary {
    pub fn new(path: PathBuf) -> Self {
        Self { path, name: "toolpen", kind: ServerKind::Toolpen }
    }

    pub fn new_baseline(path: PathBuf) -> Self {
        Self { path, name: "baseline", kind: ServerKind::Baseline }
    }

    /// Reads a plugin from `target/plugins`. A baseline uses the first-party plugins that were installed with it
    /// instead, so that a comparison covers changes to those plugins too.
    pub fn read_plugin(&self, plugin_name: &str) -> Result<Vec<u8>> {
        let installed_path = self.path.with_file_name(format!("../share/toolpen/plugins/{plugin_name}.wasm"));
        if self.kind == ServerKind::Baseline && installed_path.exists() {
            return read_build_output(&installed_path);
        }
        read_build_output(&get_cargo_target_path(&format!("plugins/{plugin_name}.wasm")))
    }

    /// Creates a home with no plugins and an empty cache.
    pub fn create_home_with_empty_cache(&self) -> Result<TemporaryHome> {
        let directory = create_scratch_directory()?;
        fs::create_dir(directory.path().join("plugins"))?;
        Ok(TemporaryHome { directory, binary: self.clone() })
    }

    /// Creates a home whose cache persists across runs, and compiles the plugins that `install_plugins` adds.
    fn create_warm_home(
        &self,
        settings: &str,
        install_plugins: impl FnOnce(&TemporaryHome) -> Result<()>,
    ) -> Result<TemporaryHome> {
        let (home, cache_directory) =
            (self.create_home_with_empty_cache()?, get_cargo_target_path(&format!("bench/{}-cache", self.name)));
        fs::create_dir_all(&cache_directory)?;
        std::os::unix::fs::symlink(cache_directory, home.get_path("cache"))?;
        fs::write(home.get_path("toolpen.toml"), settings)?;
        install_plugins(&home)?;
        home.run_command(&["list"])?;
        Ok(home)
    }

    pub fn create_home(&self, plugin_names: &[&str], settings: &str) -> Result<TemporaryHome> {
        self.create_warm_home(settings, |home| {
            plugin_names.iter().try_for_each(|name| home.install_plugin(name, &self.read_plugin(name)?).map(drop))
        })
    }

    /// Creates a home with `plugin_count` variants of `ten-tools`, named `p0`, `p1` and so on.
    pub fn create_home_with_variants(&self, plugin_count: usize, settings: &str) -> Result<TemporaryHome> {
        let variants = PluginVariants::load()?;
        self.create_warm_home(settings, |home| {
            (0..plugin_count)
                .try_for_each(|index| home.install_plugin(&format!("p{index}"), &variants.build_wasm(index)).map(drop))
        })
    }
}

pub struct TemporaryHome {
    directory: TempDir,
    binary: ToolpenBinary,
}

impl TemporaryHome {
    /// Renames the plugin into the plugin directory, and returns the time of the rename.
    pub fn install_plugin(&self, plugin_name: &str, wasm: &[u8]) -> Result<Instant> {
        let temporary_path = self.get_path("plugin.tmp");
        fs::write(&temporary_path, wasm)?;
        let install_time = Instant::now();
        fs::rename(temporary_path, self.get_path(&format!("plugins/{plugin_name}.wasm")))?;
        Ok(install_time)
    }

    fn get_path(&self, relative_path: &str) -> PathBuf {
        self.directory.path().join(relative_path)
    }

    fn build_command(&self, arguments: &[&str]) -> ServerCommand {
        ServerCommand::new(self.binary.name, self.binary.kind, &self.binary.path)
            .with_env("TOOLPEN_HOME", self.directory.path())
            .with_arguments(arguments)
    }

    pub fn build_serve_command(&self) -> ServerCommand {
        self.build_command(&["serve"])
    }

    /// Makes this home use a new copy of its binary, as after `make install`.
    pub fn with_copied_binary(mut self) -> Result<Self> {
        let copy_path = self.get_path("toolpen");
        fs::copy(&self.binary.path, &copy_path)?;
        self.binary.path = copy_path;
        Ok(self)
    }

    pub fn read_http_token(&self) -> Result<String> {
        let token = fs::read_to_string(self.get_path("secrets/http-token")).context("failed to read the HTTP token")?;
        Ok(token.trim().into())
    }

    /// Returns the command's stdout and its duration in seconds.
    pub fn run_command(&self, arguments: &[&str]) -> Result<(String, f64)> {
        let (mut command, start_time) = (self.build_command(arguments).to_command(), Instant::now());
        let output = command.output().with_context(|| format!("failed to start {}", self.binary.path.display()))?;
        let seconds = start_time.elapsed().as_secs_f64();
        let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "{command:?} failed: {stdout:.400}{stderr:.400}");
        Ok((stdout, seconds))
    }
}
