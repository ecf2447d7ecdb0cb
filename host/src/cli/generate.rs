use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;

use super::{Cli, terminal};

#[derive(Subcommand)]
pub enum GenerateCommand {
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Write the man pages
    Man {
        /// The directory to write them in
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
    /// Print the JSON Schema of toolpen.toml, for editors
    Schema,
}

impl GenerateCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "toolpen", &mut script);
                terminal::print_line(String::from_utf8(script)?.trim_end())
            }
            Self::Man { directory } => std::fs::create_dir_all(&directory)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &directory))
                .with_context(|| format!("cannot write in {}", directory.display())),
            Self::Schema => terminal::print_json(&crate::config::build_settings_schema()),
        }
    }
}
