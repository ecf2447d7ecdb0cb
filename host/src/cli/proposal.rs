//! The permissions that `grant` and `add` show the user, and save if the user approves.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::grant_options::NamedGrants;
use super::terminal;
use crate::config::edit::edit_settings;
use crate::config::{Policy, ValueTemplate};
use crate::home::{Home, write_atomically};
use crate::install;
use crate::permissions::{Access, ConsentText, Permission, PermissionRequest, PermissionSet};

pub struct GrantProposal<'a> {
    policy: &'a Policy,
    requests: Vec<PermissionRequest>,
    /// The values that are already known, by variable name.
    values: BTreeMap<String, String>,
    /// The existing permissions that are wider than a named one, or conflict with one.
    replaced: Vec<Permission>,
}

impl<'a> GrantProposal<'a> {
    /// Proposes the permissions that the plugin of `policy` requests and lacks.
    pub fn from_requests(policy: &'a Policy, has_settings_error: bool) -> Self {
        let granted = policy.settings.list_permissions();
        let is_new = |permission: &Permission| {
            // A secret satisfies a request for its variable.
            let is_secret = granted.iter().any(|it| it.conflicts_with(permission));
            // If the settings cannot be applied, an existing value may be the cause, so every value is read again.
            !is_secret && (!granted.allows(permission) || (has_settings_error && permission.needs_value()))
        };
        let requests = policy.permission_requests.iter().filter(|it| is_new(&it.permission)).cloned().collect();
        Self { policy, requests, values: BTreeMap::new(), replaced: Vec::new() }
    }

    /// Proposes `grants` and what they imply. `policy` must have the settings as they are saved.
    pub fn from_named_grants(policy: &'a Policy, grants: NamedGrants) -> Self {
        let (requested, named) = (&policy.permission_requests, &grants.permissions);
        let granted: Vec<_> = policy.settings.list_permissions().iter().cloned().collect();
        let is_replaced = |existing: &Permission| {
            !matches!(existing, Permission::Files(_))
                && !named.contains(existing)
                && named.iter().any(|new| existing.is_wider_than(new) || existing.conflicts_with(new))
        };
        let (replaced, retained): (Vec<_>, Vec<_>) = granted.into_iter().partition(is_replaced);
        let requested_access = requested.iter().find_map(|request| match request.permission {
            Permission::Files(access) => Some(access),
            _ => None,
        });
        let implied = grants.list_implied_permissions(&retained, requested_access.unwrap_or(Access::Read));
        let add_reason = |permission: Permission| {
            let reason = requested.iter().find(|request| request.permission == permission).map(|it| it.reason.clone());
            PermissionRequest { permission, reason: reason.unwrap_or_default() }
        };
        let requests = implied.into_iter().chain(grants.permissions).map(add_reason).collect();
        Self { policy, requests, values: grants.values, replaced }
    }

    pub fn iter_permissions(&self) -> impl Iterator<Item = &Permission> {
        self.requests.iter().map(|request| &request.permission)
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.policy.is_approved()
    }

    pub fn format_consent_text(&self) -> String {
        let ConsentText { heading, rows, warnings } = self.policy.build_consent_text(&self.requests, &self.replaced);
        [heading, terminal::format_table(rows)].into_iter().chain(warnings).collect::<Vec<_>>().join("\n")
    }

    /// Reads the values that some permissions need, and writes the approval.
    pub fn save(mut self, home: &Home) -> Result<()> {
        let policy = self.policy;
        let (mut permissions, mut secrets) = (PermissionSet::default(), Vec::new());
        let existing = policy.settings.list_permissions();
        let mut store_secret = |permission: &Permission, file_name: String, secret: String| {
            // Two headers can reduce to one file name, and sharing a file would send one host's token to the other.
            let shares_value = |other: &Permission| {
                other.is_same_setting(permission)
                    || (other.secret_name().is_some() && other.secret_name() == permission.secret_name())
            };
            let others = existing.entries().filter(|(other, _)| !shares_value(other));
            let mut used: Vec<_> = others.filter_map(|(_, value)| value).flat_map(|it| it.list_files(home)).collect();
            used.extend(secrets.iter().map(|(path, _): &(PathBuf, _)| path.clone()));
            let mut path = format!("secrets/{}/{file_name}", policy.name);
            while used.iter().any(|file| file.as_os_str().eq_ignore_ascii_case(home.root().join(&path))) {
                path.push('_');
            }
            secrets.push((home.root().join(&path), secret));
            format!("${{file:{path}}}")
        };
        for PermissionRequest { permission, .. } in self.requests {
            let template = match &permission {
                Permission::Header { host, name, prefix } => {
                    prompt_for_permission_value(&format!("The secret for {host} ({name})"), true)?.map(|secret| {
                        let file_name =
                            format!("{host}-{name}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
                        let secret = secret.strip_prefix(prefix).unwrap_or(&secret).into();
                        ValueTemplate::escape(prefix) + &store_secret(&permission, file_name, secret)
                    })
                }
                Permission::Variable { name, secret } => {
                    let value = match self.values.remove(name) {
                        None => prompt_for_permission_value(&format!("The value of {name}"), *secret)?,
                        known => known,
                    };
                    value.map(|value| {
                        if *secret {
                            store_secret(&permission, name.clone(), value)
                        } else {
                            ValueTemplate::escape(&value)
                        }
                    })
                }
                // The first host of a secret stores the value for all of them.
                Permission::Secret { name, .. } => {
                    self.values.remove(name).map(|value| store_secret(&permission, name.clone(), value))
                }
                _ => None,
            };
            if template.is_some() || !permission.needs_value() || permission.secret_name().is_some() {
                permissions.insert(permission, template);
            }
        }
        edit_settings(home, |editor| -> Result<()> {
            editor.ensure_unchanged(&policy.name, &policy.settings)?;
            secrets.iter().try_for_each(|(path, secret)| write_atomically(path, secret.as_bytes()))?;
            self.replaced.iter().for_each(|permission| editor.revoke_permission(&policy.name, permission));
            editor.grant(&policy.name, policy.digest, &permissions);
            Ok(())
        })??;
        if self.replaced.iter().any(Permission::needs_value) {
            install::delete_unused_secrets(home, &policy.name)?;
        }
        terminal::print_line(format!("Granted, in {}.", home.settings_path().display()))
    }
}

/// Reads from the terminal, or else a line of stdin. Returns `None` if the user enters nothing.
fn prompt_for_permission_value(label: &str, is_secret: bool) -> Result<Option<String>> {
    let value = terminal::read_value(&format!("{label}, or nothing to leave it out:"), is_secret)?;
    if value.is_empty() {
        terminal::print_diagnostic(format!(
            "{label} is left out. Run this command again to give it, on a terminal or on stdin."
        ));
    }
    Ok((!value.is_empty()).then_some(value))
}
