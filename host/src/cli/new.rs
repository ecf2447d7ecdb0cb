use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::terminal;
use crate::authoring::{Language, PluginProject};
use crate::text::quote_shell_words;

/// Create a plugin project in a new directory
#[derive(Args)]
pub struct NewCommand {
    /// The directory to create; the plugin is named after it
    #[arg(value_name = "NAME")]
    directory: PathBuf,
    /// The plugin's source language
    #[arg(long, value_enum)]
    lang: Language,
}

impl NewCommand {
    pub fn run(self) -> Result<()> {
        let project = PluginProject::create(&self.directory, self.lang)?;
        let build_command = quote_shell_words(["toolpen", "build", &self.directory.to_string_lossy()]);
        terminal::print_line(format!(
            "Created the plugin {} in {}. Next:\n  {build_command}",
            project.name,
            project.directory.display()
        ))
    }
}
