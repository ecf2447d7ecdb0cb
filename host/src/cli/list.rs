use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::inspect::PluginReport;
use super::{setup, terminal};
use crate::catalog::FailedPluginFile;
use crate::home::Home;
use crate::permissions::Permission;

/// Show what is loaded, and what failed and why
#[derive(Args)]
pub struct ListCommand {
    /// Print JSON, with all that `inspect` knows of each plugin
    #[arg(long)]
    json: bool,
}

impl ListCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let catalog = setup::load_catalog(home, None)?;
        let (misconfigured, loaded): (Vec<_>, Vec<_>) =
            catalog.snapshot.plugins.values().partition(|plugin| plugin.settings_error.is_some());
        let reports: Vec<_> =
            loaded.into_iter().map(|plugin| PluginReport::new(plugin, Some(&catalog), home)).collect();
        let misconfigured = misconfigured.into_iter().filter_map(|plugin| {
            Some(FailedPluginFile {
                name: Some(plugin.name().into()),
                file: plugin.file.clone(),
                reason: plugin.settings_error.clone()?,
            })
        });
        let failed: Vec<_> = catalog.snapshot.failed.iter().cloned().chain(misconfigured).collect();
        if self.json {
            let describe = |it: &FailedPluginFile| json!({ "name": it.name, "file": it.file.to_string_lossy(), "error": it.reason });
            return terminal::print_json(
                &json!({ "plugins": reports, "failed": failed.iter().map(describe).collect::<Vec<_>>() }),
            );
        }

        if reports.is_empty() && failed.is_empty() {
            let directory = home.plugin_directory();
            return terminal::print_line(format!(
                "No plugins yet. Drop a .wasm file in {}, or run `toolpen add`.",
                directory.display()
            ));
        }
        let mut sections = Vec::new();
        if !reports.is_empty() {
            let heading = ["PLUGIN", "TOOLS", "PROMPTS", "RESOURCES", "GRANTS"].map(String::from);
            sections.push(terminal::format_table([heading].into_iter().chain(reports.iter().map(format_plugin_row))));
        }
        let notices: Vec<_> = reports
            .iter()
            .flat_map(|report| list_plugin_notices(report, home))
            .chain(catalog.snapshot.warn_about_settings_without_plugin())
            .collect();
        sections.extend((!notices.is_empty()).then(|| notices.join("\n")));
        if !failed.is_empty() {
            let name = |it: &FailedPluginFile| it.file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            sections.push(format!(
                "Not loaded:\n{}",
                terminal::format_table(failed.iter().map(|it| [name(it), it.reason.clone()]))
            ));
        }
        terminal::print_line(sections.join("\n\n"))
    }
}

fn format_plugin_row(report: &PluginReport<'_>) -> [String; 5] {
    let granted: Vec<_> = report.plugin.policy.permissions.iter().map(Permission::to_label).collect();
    let counts = [report.tools.len(), report.prompts.len(), report.resources.len() + report.templates.len()];
    let [tools, prompts, resources] = counts.map(|count| count.to_string());
    [report.name.into(), tools, prompts, resources, if granted.is_empty() { "none".into() } else { granted.join(", ") }]
}

fn list_plugin_notices(report: &PluginReport<'_>, home: &Home) -> impl Iterator<Item = String> {
    let (name, grant) = (report.name, home.format_grant_command(report.name, &[]));
    let lacking = match report.is_approved {
        false => Some(format!("{name} has changed since it was approved, and has no grants until you run: {grant}")),
        true => {
            report.asks.iter().any(|ask| !ask.is_granted).then(|| format!("{name} asks for more than it has: {grant}"))
        }
    };
    let withheld = report.withheld.len();
    let variables: Vec<_> = report.plugin.policy.permissions.variables().map(|(variable, _)| variable).collect();
    let held =
        (!variables.is_empty()).then(|| format!("{name} holds the value of {} itself (env).", variables.join(", ")));
    lacking.into_iter().chain(held).chain(
        (withheld > 0).then(|| format!("{name} has {withheld} not listed; see why with: toolpen inspect {name}")),
    )
}
