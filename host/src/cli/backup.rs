use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{setup, terminal};
use crate::home::{Home, make_absolute};
use crate::install::backup::create_backup;

/// Write the plugins, settings and state to an archive
///
/// Servers may keep running. The archive is a .tar.gz file that only you can read. It omits the cache and the audit
/// log, and secrets unless you give --secrets.
#[derive(Args)]
pub struct BackupCommand {
    /// The archive to write; an existing file is replaced only if it is a backup
    file: PathBuf,
    /// Include the tokens under secrets/, unencrypted
    #[arg(long)]
    secrets: bool,
}

impl BackupCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let output_path = make_absolute(&self.file)?;
        let summary = create_backup(home, &output_path, self.secrets)?;
        for path in summary.skipped_paths {
            terminal::print_diagnostic(format!(
                "Skipped {}: it is not a regular file with a UTF-8 name.",
                path.display()
            ));
        }
        match setup::load_settings(home) {
            Ok(config) if config.store.is_some() => terminal::print_diagnostic(
                "The archive omits the state in the shared `store`; back up that server separately.",
            ),
            Ok(_) => {}
            Err(error) => terminal::print_diagnostic(format!(
                "`toolpen restore` refuses invalid settings, so fix them and back up again: {error:#}"
            )),
        }
        let secrets =
            if self.secrets { "It includes the secrets" } else { "It omits secrets; --secrets includes them" };
        let plugins = super::add::format_count_with_noun(summary.plugin_count, "plugin");
        terminal::print_line(format!(
            "Backed up {plugins}, settings and state to {}. {secrets}.",
            output_path.display()
        ))
    }
}
