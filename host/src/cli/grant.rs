use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::grant_options::GrantOptions;
use super::proposal::GrantProposal;
use super::{setup, terminal};
use crate::config::edit::edit_settings;
use crate::home::Home;
use crate::install;
use crate::permissions::{Access, HostRule, PathPattern, Permission, PermissionSet};

/// Approve what a plugin asks for, or what the options name
///
/// The approval goes into toolpen.toml and applies to this build of the plugin only. A narrower grant replaces a wider
/// one. A secret is read without echo, or else from stdin, and stored under secrets/.
#[derive(Args)]
pub struct GrantCommand {
    /// The plugin
    name: String,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    options: PermissionOptions,
}

/// Remove all of a plugin's grants, or those that the options name
///
/// `--files write` leaves read access, and `--files read` leaves none. A secret is deleted with its grant.
/// `--env VAR` needs no value, and `--secret VAR` without a host revokes it for every host.
#[derive(Args)]
pub struct RevokeCommand {
    /// The plugin
    name: String,
    /// Accepted for symmetry with `grant`; `revoke` never asks for confirmation
    #[arg(long, short, hide = true)]
    yes: bool,
    #[command(flatten)]
    options: PermissionOptions,
}

#[derive(Args)]
struct PermissionOptions {
    #[command(flatten)]
    shared: GrantOptions,
    /// Access to the protected paths that match a gitignore pattern, such as .vscode/; may be repeated
    #[arg(long, value_name = "PATTERN", value_parser = |text: &str| PathPattern::try_from(text.to_owned()))]
    unprotect: Vec<PathPattern>,
    /// A stored token or variable, by the name of its header, host or variable; `grant` reads a new value
    #[arg(long = "token", value_name = "NAME")]
    tokens: Vec<String>,
    /// Use of the client's model
    #[arg(long)]
    sampling: bool,
}

impl PermissionOptions {
    /// Returns the permissions of the options that `add` lacks. `--token` selects among the `candidates` with a value.
    fn list_extra_permissions(&self, candidates: &[Permission]) -> Result<Vec<Permission>> {
        let mut permissions: Vec<_> = (self.unprotect.iter().cloned().map(Permission::Unprotect))
            .chain(self.sampling.then_some(Permission::Sampling))
            .collect();
        for token in &self.tokens {
            let mut matches = candidates.iter().filter(|candidate| is_credential_named(candidate, token)).peekable();
            let labels = candidates.iter().filter(|it| it.needs_value()).map(|it| format!(" It can {it}."));
            ensure!(
                matches.peek().is_some(),
                "the plugin has no token or variable `{token}`.{}",
                labels.collect::<String>()
            );
            for permission in matches {
                if !permissions.iter().any(|earlier| earlier.is_same_setting(permission)) {
                    permissions.push(permission.clone());
                }
            }
        }
        Ok(permissions)
    }
}

fn is_credential_named(permission: &Permission, token: &str) -> bool {
    match permission {
        Permission::Header { host, name, .. } => {
            name.eq_ignore_ascii_case(token) || token.parse::<HostRule>().is_ok_and(|parsed| parsed == *host)
        }
        Permission::Secret { name, host } => {
            name == token || token.parse::<HostRule>().is_ok_and(|parsed| parsed == *host)
        }
        Permission::Variable { name, .. } => name == token,
        _ => false,
    }
}

impl GrantCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let (_, plugin) = setup::load_plugin(home, &self.name)?;
        // A request comes first, since only it knows a header's prefix and whether a variable is secret.
        let requested = plugin.policy.permission_requests.iter().map(|request| request.permission.clone());
        let granted = plugin.policy.settings.list_permissions();
        let as_secret = |permission: &Permission| match permission {
            Permission::Variable { name, .. } => Permission::Variable { name: name.clone(), secret: true },
            other => other.clone(),
        };
        let requested = requested.filter(|request| !granted.iter().any(|it| it.conflicts_with(request)));
        let candidates: Vec<_> = requested.chain(granted.iter().map(as_secret)).collect();
        let extra_permissions = self.options.list_extra_permissions(&candidates)?;
        let mut grants = self.options.shared.read_grants(home, &plugin.policy.settings)?;
        grants.add_permissions(extra_permissions, &plugin.policy.settings)?;
        let proposal = match grants.permissions.is_empty() {
            true => GrantProposal::from_requests(&plugin.policy, plugin.settings_error.is_some()),
            false => GrantProposal::from_named_grants(&plugin.policy, grants),
        };
        if proposal.is_empty() {
            let status = if plugin.policy.permission_requests.is_empty() {
                "asks for nothing"
            } else {
                "has all that it asks for"
            };
            let token_hint = candidates.iter().find_map(|permission| match permission {
                Permission::Header { name, .. }
                | Permission::Variable { name, .. }
                | Permission::Secret { name, .. } => Some(format!(
                    " To replace a stored value: {}",
                    home.format_grant_command(plugin.name(), &["--token", name])
                )),
                _ => None,
            });
            return terminal::print_line(format!(
                "Plugin {} {status}. To give it more, name that with --files or --net.{}",
                plugin.name(),
                token_hint.unwrap_or_default()
            ));
        }
        terminal::print_line(proposal.format_consent_text())?;
        ensure!(
            self.yes || terminal::is_interactive(),
            "there is no terminal to ask on, so nothing was granted; add --yes"
        );
        ensure!(self.yes || terminal::confirm("Allow this?")?, "nothing was granted");
        proposal.save(home)
    }
}

impl RevokeCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let name = setup::parse_plugin_name(&self.name)?;
        let granted: Vec<_> = setup::load_settings(home)?.plugin(&name).list_permissions().iter().cloned().collect();
        // A misspelt name must not look like a successful revocation.
        ensure!(
            !granted.is_empty() || install::list_plugin_names(home).contains(&name),
            setup::format_unknown_plugin(home, &name)
        );
        let mut permissions = self.options.shared.list_revoked_permissions(&granted)?;
        permissions.extend(self.options.list_extra_permissions(&granted)?);
        if permissions.is_empty() {
            let had_grants = install::revoke_grants(home, &name)?;
            return terminal::print_line(format!(
                "Plugin {name} {}.",
                if had_grants { "has no grants now" } else { "had no grants" }
            ));
        }
        revoke_permissions(home, &name, &permissions)
    }
}

fn revoke_permissions(home: &Home, name: &str, permissions: &[Permission]) -> Result<()> {
    let before = edit_settings(home, |editor| -> Result<_> {
        let before = editor.before.plugin(name).list_permissions();
        // The settings would still allow it, so the command must not report success.
        for permission in permissions.iter().filter(|permission| !matches!(permission, Permission::Files(_))) {
            if let Some(wider) = before.iter().find(|it| it.is_wider_than(permission) && !permissions.contains(it)) {
                bail!(
                    "nothing was revoked: plugin {name} may {wider}, which includes that; revoke or narrow that grant"
                );
            }
        }
        check_revoked_patterns(name, &before, permissions)?;
        permissions.iter().for_each(|permission| editor.revoke_permission(name, permission));
        Ok(before)
    })??;
    install::delete_unused_secrets(home, name).context("the grant is revoked, but its secret remains")?;
    for permission in permissions {
        let verb = if before.allows(permission) { "can no longer" } else { "had no grant in toolpen.toml to" };
        let action = match permission {
            Permission::Files(Access::Write) => "write files".into(),
            Permission::Unprotect(pattern) if pattern.is_negation() => continue,
            other => other.to_string(),
        };
        terminal::print_line(format!("Plugin {name} {verb} {action}."))?;
    }
    Ok(())
}

/// While other `unprotect` patterns remain, revoking one that is not granted, or a `!` pattern, closes nothing.
fn check_revoked_patterns<V>(name: &str, granted: &PermissionSet<V>, revoked: &[Permission]) -> Result<()> {
    let is_revoked = |pattern: &PathPattern| revoked.contains(&Permission::Unprotect(pattern.clone()));
    let remaining = granted.unprotected_patterns().filter(|pattern| !pattern.is_negation() && !is_revoked(pattern));
    let remaining = remaining.map(|pattern| format!("`{pattern}`")).collect::<Vec<_>>().join(", ");
    for permission in revoked.iter().filter(|_| !remaining.is_empty()) {
        let Permission::Unprotect(pattern) = permission else { continue };
        ensure!(
            granted.iter().any(|it| it == permission),
            "nothing was revoked: plugin {name} has no pattern `{pattern}`; name one of {remaining}"
        );
        ensure!(
            !pattern.is_negation(),
            "nothing was revoked: `{pattern}` restricts {remaining}, so removing it would allow more; revoke them together"
        );
    }
    Ok(())
}
