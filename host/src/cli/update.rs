use anyhow::{Context, Result, ensure};
use clap::Args;

use super::downloaded_plugin::{DownloadRequest, DownloadedPlugin};
use super::grant_options::NamedGrants;
use super::{server_hints, setup, terminal};
use crate::home::Home;
use crate::install::{self, Origin, PluginInstallation};

/// Fetch added plugins again, and show what changed before accepting it
///
/// An accepted update keeps the plugin's grants and state. It never gets more: what it newly asks for needs
/// `toolpen grant`. A server from npm or PyPI is resolved again, within the version that it was added with.
#[derive(Args)]
pub struct UpdateCommand {
    /// The plugins; without any, all that `toolpen add` installed
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

impl UpdateCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let mut names = self.names.iter().map(|name| setup::parse_plugin_name(name)).collect::<Result<Vec<_>>>()?;
        if names.is_empty() {
            names.extend(install::list_plugin_names(home));
            names.retain(|name| {
                !PluginInstallation::find(home, name).is_ok_and(|installation| installation.origin.is_none())
            });
        }
        match names.as_slice() {
            [] => terminal::print_line("No plugin was installed with `toolpen add`, so there is nothing to update."),
            [name] => update_plugin(home, name, self.yes),
            _ => {
                // One unreachable source does not block the other updates.
                names.retain(|name| {
                    let outcome = update_plugin(home, name, self.yes);
                    outcome.inspect_err(|error| terminal::print_diagnostic(format!("error: {error:#}"))).is_err()
                });
                ensure!(names.is_empty(), "not updated: {}", names.join(", "));
                Ok(())
            }
        }
    }
}

fn update_plugin(home: &Home, name: &str, skips_confirmation: bool) -> Result<()> {
    let installation = PluginInstallation::find_and_recover(home, name)?;
    ensure!(installation.file.is_some(), setup::format_unknown_plugin(home, name));
    let Origin { source, sha256, is_pinned, key, bin, .. } = installation.origin.clone().with_context(|| {
        format!("the file of {name} was dropped or built here, so it has no source; replace it the same way")
    })?;
    if is_pinned {
        return terminal::print_line(format!(
            "Plugin {name} is pinned to build {}; add it again to change the build.",
            sha256.to_short_hex()
        ));
    }
    let config = setup::load_settings(home)?;
    let request = DownloadRequest { source, expected_digest: None, key, bin };
    let mut downloaded = DownloadedPlugin::download(home, &config, request, None)?;
    let settings = config.plugin(name);
    // A server may need its variables to start, so the new build is described as if the update were accepted.
    let accepted_config = NamedGrants::default().apply_to_config(&config, name, None)?;
    let new_config = if settings.approves(sha256) { &accepted_config } else { &config };
    let plugin =
        (downloaded.origin.sha256 != sha256).then(|| downloaded.load_plugin(home, new_config, name)).transpose()?;
    // Loading may have fallen back to the installed dependencies.
    let Some(plugin) = plugin.filter(|_| downloaded.origin.sha256 != sha256) else {
        return terminal::print_line(format!("Plugin {name} is up to date."));
    };
    terminal::print_line(downloaded.format_changes(home, &config, &installation, &plugin))?;
    downloaded.manifest.iter().flat_map(server_hints::list_unsupported_features).try_for_each(terminal::print_line)?;
    let granted: Vec<_> = settings.list_permissions().iter().filter(|_| settings.approves(sha256)).cloned().collect();
    if !granted.is_empty() {
        let descriptions: Vec<_> = granted.iter().map(ToString::to_string).collect();
        terminal::print_line(format!("The new build will be able to {}.", descriptions.join("; ")))?;
    }
    ensure!(
        skips_confirmation || terminal::is_interactive(),
        "there is no terminal to prompt on, so {name} was not updated; add --yes"
    );
    if !skips_confirmation && !terminal::confirm("Accept the update?")? {
        return terminal::print_line(format!("Plugin {name} was not updated."));
    }
    installation.update(home, &downloaded.origin, &downloaded.component, settings)?;
    let updated = downloaded.load_plugin(home, &*setup::load_settings(home)?, name)?;
    let lacks_permissions = updated.policy.list_undecided_requests().next().is_some();
    let grant_hint =
        lacks_permissions.then(|| format!(" It asks for more than it has: {}", home.format_grant_command(name, &[])));
    terminal::print_line(format!("Updated {name}.{}", grant_hint.unwrap_or_default()))
}
