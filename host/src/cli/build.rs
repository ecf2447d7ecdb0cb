use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::build_server::ServerProject;
use super::terminal;
use crate::authoring::{
    ApprovalChange, PluginProject, SourceWatcher, ensure_name_not_used_by_added_plugin, install_built_plugin,
};
use crate::home::Home;

/// Build a plugin into the plugin directory
#[derive(Args)]
pub struct BuildCommand {
    /// A plugin's directory, or the script or project directory of an MCP server in Python or JavaScript
    #[arg(value_name = "PATH", default_value = ".")]
    path: PathBuf,
    /// Build again whenever a source file is saved
    #[arg(long)]
    watch: bool,
}

impl BuildCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        if let Some(server) = ServerProject::open(&self.path)? {
            return self.run_builds(home, &server.path, || server.build_and_install(home));
        }
        let project = PluginProject::open(&self.path)?;
        self.run_builds(home, &project.directory, || build_and_install(&project, home))
    }

    /// Calls `build` once, and with `--watch` after each change to `source_path`.
    fn run_builds(&self, home: &Home, source_path: &Path, build: impl Fn() -> Result<()>) -> Result<()> {
        if !self.watch {
            return build();
        }
        let watcher = SourceWatcher::start(source_path, home)?;
        loop {
            build().unwrap_or_else(|error| terminal::print_diagnostic(format!("error: {error:#}")));
            terminal::print_diagnostic("Waiting for changes.");
            watcher.wait_for_change()?;
        }
    }
}

fn build_and_install(project: &PluginProject, home: &Home) -> Result<()> {
    ensure_name_not_used_by_added_plugin(home, &project.name)?;
    let (path, approval) = install_built_plugin(home, project, &project.build(home)?)?;
    let grants_note = match approval {
        ApprovalChange::Unchanged => String::new(),
        ApprovalChange::Renewed => " It keeps its grants.".into(),
        ApprovalChange::DigestMismatch => {
            format!(" Its grants were for another file: {}", home.format_grant_command(&project.name, &[]))
        }
    };
    terminal::print_line(format!("Built {}.{grants_note}", path.display()))
}
