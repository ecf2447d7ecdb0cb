use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::{Args, ValueEnum};

use super::{setup, terminal};
use crate::clients::{ClientApplication, McpServerEntry};
use crate::config;
use crate::home::{Home, write_atomically};
use crate::protocol::ToolListingMode;
use crate::text::quote_shell_words;

/// Add toolpen to an MCP client's configuration
///
/// Every other entry and comment in the file is kept. Running it again replaces the command line with the one given.
#[derive(Args)]
#[command(after_help = "Example: toolpen connect claude-code --folder ~/notes")]
pub struct ConnectCommand {
    /// The client
    client: ClientApplication,
    /// Open a directory to the plugins that have a file grant; may be repeated
    #[arg(long = "folder", value_name = "DIR")]
    directories: Vec<PathBuf>,
    /// Which tools to list [default: all, or both for a client that ignores list changes]
    #[arg(long, value_name = "WHICH")]
    tools: Option<ToolListingMode>,
    /// Only show the entry
    #[arg(long)]
    print: bool,
}

impl ConnectCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let (client, client_name, file) = (self.client, self.client.display_name(), self.client.get_config_path()?);
        let tools = self.tools.unwrap_or(if client.supports_list_changed() {
            ToolListingMode::All
        } else {
            ToolListingMode::Both
        });
        let entry = self.build_entry(home, tools)?;
        client.validate_entry(&entry)?;
        if self.print {
            terminal::print_line(client.upsert_entry(&entry, "")?.trim())?;
            terminal::print_diagnostic(format!("This belongs in {}.", file.display()));
        } else {
            let before = config::read_optional_file(&file)?;
            let after = client.upsert_entry(&entry, &before).map_err(|error| {
                anyhow!("{} was not changed: {error:#}. Fix it, or show the entry with --print", file.display())
            })?;
            let words = [&entry.command].into_iter().chain(&entry.args).map(String::as_str);
            let location = format!("{}:\n  {}", file.display(), quote_shell_words(words));
            if after == before {
                terminal::print_line(format!("{client_name} already has toolpen, in {location}"))?;
            } else {
                write_atomically(&file, after.as_bytes())?;
                terminal::print_line(format!("Added toolpen to {location}\nRestart {client_name} to use it."))?;
            }
        }
        if self.tools.is_none() && tools == ToolListingMode::Both {
            terminal::print_diagnostic(format!(
                "{client_name} may not list plugins that are added while it runs, so it also gets toolpen_find and toolpen_call; \
                 --tools all omits them."
            ));
        }
        if tools != ToolListingMode::All {
            terminal::print_diagnostic(
                "toolpen_call runs any tool, so always allowing it in the client allows every tool.",
            );
        }
        Ok(())
    }

    fn build_entry(&self, home: &Home, tools: ToolListingMode) -> Result<McpServerEntry> {
        let mut args = vec!["serve".into()];
        for directory in setup::validate_directories(&self.directories, home)? {
            args.extend(["--folder".into(), path_to_string(&directory)?]);
        }
        if home.plugin_directory() != home.root().join("plugins") {
            args.extend(["--plugins".into(), path_to_string(&home.plugin_directory())?]);
        }
        if let Some(mode) = tools.to_possible_value().filter(|_| tools != ToolListingMode::All) {
            args.extend(["--tools".into(), mode.get_name().into()]);
        }
        let binary = std::env::current_exe().context("cannot find toolpen's own path")?;
        let home = (!home.is_default()).then(|| path_to_string(home.root())).transpose()?;
        Ok(McpServerEntry { command: path_to_string(dunce::simplified(&binary))?, args, home })
    }
}

fn path_to_string(path: &Path) -> Result<String> {
    let text = path.to_str().map(Into::into);
    text.with_context(|| {
        format!("a configuration cannot contain {}, which is not UTF-8; use a symlink to it", path.display())
    })
}
