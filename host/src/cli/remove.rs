use anyhow::{Result, ensure};
use clap::Args;

use super::{setup, terminal};
use crate::home::Home;
use crate::install::PluginInstallation;

/// Uninstall a plugin
///
/// Its file, grants and secrets are deleted. Its state is archived, and is restored only for a plugin that is added
/// from the same source.
#[derive(Args)]
pub struct RemoveCommand {
    /// The plugin
    name: String,
}

impl RemoveCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let name = setup::parse_plugin_name(&self.name)?;
        let installation = PluginInstallation::find(home, &name)?;
        let is_known = installation.file.is_some() || installation.origin.is_some() || installation.is_partly_removed;
        ensure!(is_known, setup::format_unknown_plugin(home, &name));
        let archive_note =
            installation.uninstall(home)?.map(|path| format!(" Its state is archived in {}.", path.display()));
        if setup::load_settings(home)?.store.is_some() {
            terminal::print_diagnostic(format!(
                "Its keys in the shared `store` are kept, under toolpen:{name}:*, since other replicas may use them. A \
                 plugin from another source cannot read them."
            ));
        }
        terminal::print_line(format!("Removed {name} and its grants.{}", archive_note.unwrap_or_default()))
    }
}
