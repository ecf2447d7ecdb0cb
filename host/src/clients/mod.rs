//! MCP client applications, and the path and format of each one's server configuration.

mod json;
mod toml;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::home::make_absolute;

/// The key of toolpen's entry.
const MCP_SERVER_ENTRY_KEY: &str = "toolpen";

const TOOLPEN_HOME_VARIABLE: &str = "TOOLPEN_HOME";

const REMOTE_SERVER_ENTRY_ERROR: &str = "its entry `toolpen` is a remote server, which you may rename";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum ClientApplication {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    Vscode,
    Codex,
    Gemini,
    Cline,
    Continue,
}

/// The command line and `TOOLPEN_HOME` with which a client starts toolpen.
pub struct McpServerEntry {
    pub command: String,
    pub args: Vec<String>,
    pub home: Option<String>,
}

impl McpServerEntry {
    fn iter_strings(&self) -> impl Iterator<Item = &String> {
        [&self.command].into_iter().chain(&self.args).chain(&self.home)
    }
}

impl ClientApplication {
    pub fn display_name(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Cline => "Cline",
            Self::Continue => "Continue",
        }
    }

    /// Whether it is known to send `tools/list` after `notifications/tools/list_changed`.
    pub fn supports_list_changed(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Vscode | Self::Gemini | Self::Cline)
    }

    /// Returns the path of its user-level server configuration.
    pub fn get_config_path(self) -> Result<PathBuf> {
        let get_variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        make_absolute(&self.resolve_config_path(std::env::consts::OS, get_variable))
    }

    fn resolve_config_path(self, operating_system: &str, get_variable: impl Fn(&str) -> Option<PathBuf>) -> PathBuf {
        let variable_or = |name, default: &Path| get_variable(name).unwrap_or_else(|| default.into());
        let home = Path::new("~");
        let config_directory = match operating_system {
            "macos" => home.join("Library/Application Support"),
            "windows" => variable_or("APPDATA", &home.join("AppData/Roaming")),
            _ => variable_or("XDG_CONFIG_HOME", &home.join(".config")),
        };
        match self {
            Self::ClaudeDesktop => config_directory.join("Claude/claude_desktop_config.json"),
            Self::ClaudeCode => variable_or("CLAUDE_CONFIG_DIR", home).join(".claude.json"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::Vscode => config_directory.join("Code/User/mcp.json"),
            Self::Codex => variable_or("CODEX_HOME", &home.join(".codex")).join("config.toml"),
            Self::Gemini => variable_or("GEMINI_CLI_HOME", home).join(".gemini/settings.json"),
            Self::Cline => {
                let data = variable_or("CLINE_DATA_DIR", &variable_or("CLINE_DIR", &home.join(".cline")).join("data"));
                variable_or("CLINE_MCP_SETTINGS_PATH", &data.join("settings/cline_mcp_settings.json"))
            }
            Self::Continue => {
                variable_or("CONTINUE_GLOBAL_DIR", &home.join(".continue")).join("mcpServers/toolpen.json")
            }
        }
    }

    /// Fails if `entry` contains the client's variable syntax, which has no escape sequence.
    pub fn validate_entry(self, entry: &McpServerEntry) -> Result<()> {
        let variable_prefix = match self {
            Self::ClaudeDesktop | Self::Codex => return Ok(()),
            Self::Gemini => "$",
            _ => "${",
        };
        for text in entry.iter_strings() {
            let client = self.display_name();
            ensure!(
                !text.contains(variable_prefix),
                "{client} would read `{variable_prefix}` in {text} as a variable; use a symlink to it"
            );
        }
        Ok(())
    }

    /// Returns the configuration text `file` with `entry` in it. Other entries, and the entry's other keys, are kept.
    pub fn upsert_entry(self, entry: &McpServerEntry, file: &str) -> Result<String> {
        let text = file.trim_start_matches('\u{feff}');
        let changed = match self {
            Self::Codex => toml::upsert_toml_server_entry(entry, text),
            Self::Vscode => json::upsert_json_server_entry(entry, text, "servers", true),
            _ => json::upsert_json_server_entry(
                entry,
                text,
                "mcpServers",
                matches!(self, Self::ClaudeCode | Self::Cursor),
            ),
        }?;
        Ok(format!("{}{changed}", &file[..file.len() - text.len()]))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_configuration_directory_depends_on_the_operating_system() {
        let get_variable = |name: &str| (name == "APPDATA").then(|| r"C:\Roaming".into());
        for (operating_system, directory) in
            [("linux", "~/.config"), ("macos", "~/Library/Application Support"), ("windows", r"C:\Roaming")]
        {
            assert_eq!(
                ClientApplication::Vscode.resolve_config_path(operating_system, get_variable),
                Path::new(directory).join("Code/User/mcp.json")
            );
            assert!(
                ClientApplication::ClaudeDesktop
                    .resolve_config_path(operating_system, get_variable)
                    .starts_with(directory)
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn any_string_round_trips(text in r#"(?s)(.|[\\"'\x00-\x1f\x7f]){0,8}"#, line_end in "\r?\n") {
            let entry = McpServerEntry { command: text.clone(), args: vec![text.clone()], home: Some(text.clone()) };
            for (client, empty) in [(ClientApplication::Cursor, "{\n}\n"), (ClientApplication::Codex, "# Mine\n")] {
                let Ok(file) = client.upsert_entry(&entry, &empty.replace('\n', &line_end)) else {
                    prop_assert!(client == ClientApplication::Codex && text.contains('\n'));
                    continue;
                };
                prop_assert_eq!(&client.upsert_entry(&entry, &file).unwrap(), &file);
                let parsed = match client {
                    ClientApplication::Codex => ::toml::from_str::<Value>(&file).unwrap()["mcp_servers"][MCP_SERVER_ENTRY_KEY].take(),
                    _ => serde_json::from_str::<Value>(&file).unwrap()["mcpServers"][MCP_SERVER_ENTRY_KEY].take(),
                };
                for value in [&parsed["command"], &parsed["args"][0], &parsed["env"][TOOLPEN_HOME_VARIABLE]] {
                    prop_assert_eq!(value, &text);
                }
            }
        }
    }
}
