use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::terminal;
use crate::home::{Home, make_absolute};
use crate::install::backup::restore_backup;

/// Replace the plugins, settings and state with those of a backup
///
/// Servers may keep running. The files that it replaces are kept under state/.replaced/. The archive's settings include
/// its grants, so restore only an archive that you trust.
#[derive(Args)]
pub struct RestoreCommand {
    /// An archive that `toolpen backup` wrote
    file: PathBuf,
}

impl RestoreCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let summary = restore_backup(home, &make_absolute(&self.file)?)?;
        let plugins = super::add::format_count_with_noun(summary.plugin_count, "plugin");
        let contents = if summary.includes_secrets { "settings, state and secrets" } else { "settings and state" };
        terminal::print_line(format!("Restored {plugins}, {contents} to {}.", home.root().display()))?;
        if let Some(directory) = summary.replaced_directory {
            terminal::print_line(format!("The previous files are in {}.", directory.display()))?;
        }
        if !summary.includes_secrets {
            terminal::print_line(
                "The archive has no secrets. `toolpen list` shows each plugin that lacks one, and `toolpen grant NAME` \
                 prompts for it.",
            )?;
        }
        Ok(())
    }
}
