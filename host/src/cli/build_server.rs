//! `toolpen build` for an ordinary MCP server in Python or JavaScript, which it packs as `toolpen add` does.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::downloaded_plugin::{DownloadRequest, DownloadedPlugin};
use super::grant_options::NamedGrants;
use super::{setup, terminal};
use crate::authoring::PluginProject;
use crate::home::{Home, make_absolute};
use crate::install::{Origin, PluginInstallation, Source, list_plugin_names};

const PYTHON_PROJECT_FILE_NAMES: [&str; 4] = ["pyproject.toml", "requirements.txt", "server.py", "main.py"];

pub struct ServerProject {
    /// A script or a directory.
    pub path: PathBuf,
    source: Source,
}

impl ServerProject {
    /// Returns `None` if `path` is not a script or a server's project.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let path = make_absolute(path)?;
        let scheme = match path.extension().and_then(|extension| extension.to_str()).filter(|_| path.is_file()) {
            Some("py") => "pypi",
            Some("js" | "mjs" | "cjs" | "ts" | "mts" | "cts") => "npm",
            _ if PluginProject::is_project_directory(&path) => return Ok(None),
            _ if PYTHON_PROJECT_FILE_NAMES.iter().any(|name| path.join(name).is_file()) => "pypi",
            _ if path.join("package.json").is_file() => "npm",
            _ => return Ok(None),
        };
        Ok(Some(Self { source: Source::parse(&format!("{scheme}:{}", path.display()))?, path }))
    }

    /// Installs the server, or replaces the plugin that was added from the same path, which keeps its grants.
    pub fn build_and_install(&self, home: &Home) -> Result<()> {
        let is_own_plugin =
            |name: &String| Origin::read(home, name, None).ok().flatten().is_some_and(|it| it.source == self.source);
        let name = list_plugin_names(home).into_iter().find(is_own_plugin);
        let name = name.map_or_else(|| self.source.derive_plugin_name(), Ok)?;
        let installation = PluginInstallation::find_and_recover(home, &name)?;
        let previous_origin = installation.get_origin_from(&self.source).filter(|_| installation.file.is_some());
        if installation.file.is_some() && previous_origin.is_none() {
            bail!(
                "there is already a plugin {name} from another source; run `toolpen add {} --name NAME` first",
                self.source
            );
        }
        let bin = previous_origin.and_then(|origin| origin.bin.clone());
        let request = DownloadRequest { source: self.source.clone(), expected_digest: None, key: None, bin };
        let config = setup::load_settings(home)?;
        let mut built = DownloadedPlugin::download(home, &config, request, Some(&installation))?;
        if installation.digest == Some(built.origin.sha256) {
            return terminal::print_line(format!("Plugin {name} is up to date."));
        }
        let settings = config.plugin(&name);
        let keeps_grants = previous_origin.is_some_and(|origin| settings.approves(origin.sha256));
        let accepted_config = NamedGrants::default().apply_to_config(&config, &name, None)?;
        built.load_plugin(home, if keeps_grants { &accepted_config } else { &config }, &name)?;
        match previous_origin {
            Some(_) => installation.update(home, &built.origin, &built.component, settings),
            None => installation.install(home, &built.origin, &built.component).map(drop),
        }?;
        let path = installation.file.unwrap_or_else(|| home.plugin_directory().join(format!("{name}.wasm")));
        terminal::print_line(format!("Built {}.", path.display()))
    }
}
