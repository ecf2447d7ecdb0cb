use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::downloaded_plugin::{DownloadRequest, DownloadedPlugin, format_plugin_version};
use super::grant_options::{GrantOptions, NamedGrants, save_arguments};
use super::proposal::GrantProposal;
use super::{server_hints, setup, terminal};
use crate::catalog::{CatalogItemKind, Plugin};
use crate::config::{Config, Policy};
use crate::home::{self, Home};
use crate::install::{PluginInstallation, PublicKey, Source};
use crate::model::{Digest, normalize_plugin_name};
use crate::permissions::Permission;

/// Install a plugin, or an MCP server from npm or PyPI
///
/// The plugin is verified first, and nothing changes if that fails. Then toolpen shows what it asks for and what the
/// options grant. Without a terminal or --yes, it is installed with no grants.
#[derive(Args)]
#[command(after_help = "Examples:
  toolpen add files
  toolpen add ./weather.wasm
  toolpen add oci://registry.example.com/team/weather:1 --key cosign.pub
  toolpen add npm:@notionhq/notion-mcp-server --secret NOTION_TOKEN=api.notion.com
  toolpen add pypi:mcp-server-time -- --local-timezone Europe/Paris")]
pub struct AddCommand {
    /// A .wasm file, an https:// URL, an oci:// reference, npm:PACKAGE[@VERSION], npm:./PATH, pypi:PACKAGE[==VERSION],
    /// pypi:./PATH, or a first-party plugin: files, fetch, memory, github
    source: String,
    /// Install it under this name
    #[arg(long)]
    name: Option<String>,
    /// The executable to run, if an npm or PyPI package has several
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// Accept only the file with this digest, and never update it
    #[arg(long, value_name = "DIGEST")]
    sha256: Option<Digest>,
    /// Accept it and its updates only if cosign finds them signed with this public key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    #[command(flatten)]
    grant_options: GrantOptions,
    /// Replace a plugin of this name from another source; it gets that plugin's state, but not its grants
    #[arg(long)]
    replace: bool,
    /// Grant what it asks for and what the options name, without confirmation
    #[arg(long, short)]
    yes: bool,
    /// The server's command line
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

impl AddCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let source = Source::parse(&self.source)?;
        let name = self.name.as_deref().map_or_else(|| source.derive_plugin_name(), normalize_plugin_name)?;
        let installation = PluginInstallation::find_and_recover(home, &name)?;
        let previous_origin = installation.get_origin_from(&source);
        let replaced_file = installation.file.as_ref().filter(|_| previous_origin.is_none());
        if let (Some(file), false) = (replaced_file, self.replace) {
            let origin = installation.origin.as_ref();
            let current_source = origin.map_or(file.display().to_string(), |origin| origin.source.to_string());
            bail!(
                "there is already a plugin {name}, from {current_source}; run `toolpen remove {name}` first, or choose \
                 another name with --name, or pass --replace to keep its state"
            );
        }
        let key = self.key.map(|path| PublicKey::read(&home::make_absolute(&path)?)).transpose()?;
        let key = key.or_else(|| previous_origin?.key.clone());
        let bin = self.bin.or_else(|| previous_origin?.bin.clone());

        let config = setup::load_settings(home)?;
        // The settings may also have been written for a plugin that is not installed yet.
        let owns_settings = previous_origin.is_some() || (installation.file.is_none() && installation.origin.is_none());
        let select_config = |digest: Option<Digest>| {
            let approved = config.plugin(&name).sha256;
            let keeps_grants = owns_settings && (previous_origin.is_some() || approved.is_none() || approved == digest);
            if keeps_grants { Config::clone(&config) } else { config.without_permissions() }
        };
        let grants = self.grant_options.read_grants(home, select_config(None).plugin(&name))?;
        ensure!(
            grants.permissions.is_empty() || self.yes || terminal::is_interactive(),
            "there is no terminal to confirm the grants on, so nothing was installed; add --yes"
        );
        let request = DownloadRequest { source, expected_digest: self.sha256, key, bin };
        let mut downloaded = DownloadedPlugin::download(home, &config, request, Some(&installation))?;
        let arguments = Some(&self.arguments[..]).filter(|arguments| !arguments.is_empty() || !owns_settings);
        let new_config = grants.apply_to_config(&select_config(Some(downloaded.origin.sha256)), &name, arguments)?;
        let plugin = downloaded.load_plugin(home, &new_config, &name)?;
        let (origin, component) = (&downloaded.origin, &downloaded.component);
        if installation.digest.is_some_and(|digest| digest != origin.sha256) {
            terminal::print_line(downloaded.format_changes(home, &config, &installation, &plugin))?;
        }

        let moves = match replaced_file {
            Some(_) => installation.replace_source(home, origin, component).map(|()| Default::default()),
            None => installation.install(home, origin, component),
        }?;
        if let Some(arguments) = arguments.filter(|arguments| *arguments != config.plugin(&name).args) {
            save_arguments(home, &name, arguments)?;
        }
        let signature_note = if origin.key.is_some() { " Its signature is valid." } else { "" };
        let (version, item_counts) = (format_plugin_version(&plugin), format_item_counts(&plugin));
        terminal::print_line(format!("Installed {name} {version}, with {item_counts}.{signature_note}"))?;
        if plugin.listing().is_server && plugin.listing().is_empty() {
            terminal::print_line(
                "It lists nothing without its grants, so toolpen will start it when a client lists tools.",
            )?;
        }
        if let Some(path) = moves.archive_path {
            terminal::print_line(format!("The state of the previous {name} is archived in {}.", path.display()))?;
        }
        if moves.is_unarchived {
            terminal::print_line("Its state from before its removal is restored.")?;
        }
        if replaced_file.is_some() {
            terminal::print_line(format!("It has the state of the previous {name}, but not its grants."))?;
        }
        request_permission_approval(home, &plugin, grants, self.yes)?;
        let Some(manifest) = &downloaded.manifest else { return Ok(()) };
        let hints = server_hints::list_setup_hints(home, &name, manifest, setup::load_settings(home)?.plugin(&name));
        hints.into_iter().try_for_each(terminal::print_line)
    }
}

/// Shows `grants` and the permissions that `plugin` requests, and saves them if the user confirms or
/// `skips_confirmation`.
fn request_permission_approval(
    home: &Home,
    plugin: &Plugin,
    mut grants: NamedGrants,
    skips_confirmation: bool,
) -> Result<()> {
    // Reloads the settings, since the installation may have revoked the grants of a previous plugin.
    let (config, requests) = (setup::load_settings(home)?, plugin.policy.permission_requests.clone());
    let policy = Policy::new(&config, plugin.name(), plugin.policy.digest, requests);
    let granted: Vec<_> = policy.settings.list_permissions().iter().map(ToString::to_string).collect();
    let has_grants = !granted.is_empty() && policy.is_approved();
    if has_grants {
        terminal::print_line(format!("As toolpen.toml says, it may {}.", granted.join("; ")))?;
    }
    // An option overrides the plugin's request for the same setting, so that `--files read` narrows it.
    let is_overridden = |request: &Permission| {
        let is_related =
            |it: &Permission| request.is_same_setting(it) || request.is_wider_than(it) || it.conflicts_with(request);
        grants.permissions.iter().any(is_related)
    };
    let mut proposal = GrantProposal::from_requests(&policy, plugin.settings_error.is_some());
    if !grants.permissions.is_empty() {
        let requested: Vec<_> = proposal.iter_permissions().filter(|it| !is_overridden(it)).cloned().collect();
        grants.permissions.extend(requested);
        proposal = GrantProposal::from_named_grants(&policy, grants);
    }
    if proposal.is_empty() {
        return Ok(());
    }
    terminal::print_line(proposal.format_consent_text())?;
    if skips_confirmation || (terminal::is_interactive() && terminal::confirm("Allow this?")?) {
        return proposal.save(home);
    }
    let outcome = if has_grants { "Nothing more was granted" } else { "It has no grants" };
    terminal::print_line(format!("{outcome}. To allow this later: {}", home.format_grant_command(plugin.name(), &[])))
}

/// Returns text like "2 tools, 1 prompt".
fn format_item_counts(plugin: &Plugin) -> String {
    let listing = plugin.listing();
    let counts = [listing.tools.len(), listing.prompts.len(), listing.resources.len(), listing.templates.len()];
    let kinds = CatalogItemKind::ALL
        .into_iter()
        .zip(counts)
        .filter(|(kind, count)| *kind == CatalogItemKind::Tool || *count > 0);
    kinds.map(|(kind, count)| format_count_with_noun(count, kind.as_str())).collect::<Vec<_>>().join(", ")
}

/// Returns `count` followed by `noun` in the singular or plural.
pub fn format_count_with_noun(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
