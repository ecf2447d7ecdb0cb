//! The options that name permissions, which `add`, `grant` and `revoke` share.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::{setup, terminal};
use crate::config::edit::edit_settings;
use crate::config::{Config, PluginSettings, SecretHost, ValueTemplate, is_variable_name, validate_secret_value};
use crate::home::Home;
use crate::permissions::{Access, HostRule, Permission, TcpEndpoint};

#[derive(Args, Default)]
pub struct GrantOptions {
    /// Access to files in the open directories
    #[arg(long, value_name = "ACCESS")]
    files: Option<Access>,
    /// A directory that is open to this plugin alone; may be repeated
    #[arg(long = "folder", value_name = "DIR")]
    directories: Vec<PathBuf>,
    /// Requests to a host: example.com, *.example.com, example.com:8443, or * for every public one; may be repeated
    #[arg(long = "net", value_name = "HOST")]
    hosts: Vec<HostRule>,
    /// Raw TCP connections to one host and port, such as a database; may be repeated
    #[arg(long = "tcp", value_name = "HOST:PORT")]
    tcp_endpoints: Vec<TcpEndpoint>,
    /// A token that the plugin never holds, for requests to HOST; read from the variable VAR, or asked for; may be repeated
    #[arg(long = "secret", value_name = "VAR=HOST")]
    secrets: Vec<String>,
    /// A variable that the plugin can read; without =VALUE, it is read like a secret; may be repeated
    #[arg(long = "env", value_name = "VAR=VALUE")]
    variables: Vec<String>,
}

/// The permissions that the user named, with the values that were read for them.
#[derive(Clone, Default)]
pub struct NamedGrants {
    pub permissions: Vec<Permission>,
    /// By variable name. A secret without an entry keeps its stored value.
    pub values: BTreeMap<String, String>,
}

impl GrantOptions {
    /// Validates the options, and reads each secret from its variable, the terminal or stdin. `settings` are the
    /// plugin's current ones.
    pub fn read_grants(self, home: &Home, settings: &PluginSettings) -> Result<NamedGrants> {
        let mut permissions = self.list_valueless_permissions(setup::validate_directories(&self.directories, home)?);
        let mut values = BTreeMap::new();
        for option in &self.variables {
            let (name, value) = split_variable_option("--env", option)?;
            permissions.retain(|earlier| earlier.variable_name() != Some(name));
            permissions.push(Permission::Variable { name: name.into(), secret: value.is_none() });
            values.insert(name.to_owned(), value.map(String::from));
        }
        for option in &self.secrets {
            let (name, host) = split_variable_option("--secret", option)?;
            let host = host.with_context(|| format!("--secret {name} names no host; write --secret {name}=HOST"))?;
            let secret = Permission::Secret { name: name.into(), host: parse_secret_host(name, host)? };
            ensure!(!permissions.iter().any(|it| it.conflicts_with(&secret)), "{name} is in both --env and --secret");
            permissions.extend((!permissions.contains(&secret)).then_some(secret));
            values.insert(name.to_owned(), None);
        }

        // Stdin has one line for each value, in the order of the options.
        let mut grants = NamedGrants { permissions, values: BTreeMap::new() };
        for permission in &grants.permissions {
            let Some((name, value)) = permission.variable_name().and_then(|name| values.remove_entry(name)) else {
                continue;
            };
            let value = if value.is_some() { value } else { read_secret_value(&name, permission, settings)? };
            grants.values.extend(value.map(|value| (name, value)));
        }
        Ok(grants)
    }

    /// `--secret VAR` without a host selects each host that `granted` has for it.
    pub fn list_revoked_permissions(&self, granted: &[Permission]) -> Result<Vec<Permission>> {
        let mut permissions = self.list_valueless_permissions(setup::make_paths_absolute(&self.directories)?);
        for option in &self.variables {
            let name = split_variable_option("--env", option)?.0.into();
            permissions.push(Permission::Variable { name, secret: false });
        }
        for option in &self.secrets {
            match split_variable_option("--secret", option)? {
                (name, Some(host)) => {
                    permissions.push(Permission::Secret { name: name.into(), host: parse_secret_host(name, host)? })
                }
                (name, None) => {
                    let mut secrets = granted.iter().filter(|it| it.secret_name() == Some(name)).cloned().peekable();
                    ensure!(secrets.peek().is_some(), "nothing was revoked: the plugin has no secret {name}");
                    permissions.extend(secrets);
                }
            }
        }
        Ok(permissions)
    }

    fn list_valueless_permissions(&self, directories: Vec<PathBuf>) -> Vec<Permission> {
        (self.files.map(Permission::Files).into_iter())
            .chain(directories.into_iter().map(Permission::Directory))
            .chain(self.hosts.iter().cloned().map(Permission::Host))
            .chain(self.tcp_endpoints.iter().cloned().map(Permission::Tcp))
            .collect()
    }
}

impl NamedGrants {
    /// Adds the `permissions` that no option has named yet, and reads a new value for each secret among them.
    pub fn add_permissions(&mut self, permissions: Vec<Permission>, settings: &PluginSettings) -> Result<()> {
        for permission in permissions {
            let is_named = |it: &Permission| {
                it.is_same_setting(&permission)
                    || (it.variable_name().is_some() && it.variable_name() == permission.variable_name())
            };
            if self.permissions.iter().any(is_named) {
                continue;
            }
            if let Some(name) = permission.secret_name() {
                self.values.extend(read_secret_value(name, &permission, settings)?.map(|value| (name.into(), value)));
            }
            self.permissions.push(permission);
        }
        Ok(())
    }

    /// Returns `config` as if these grants and `arguments` were saved for any build of `plugin`. It writes nothing.
    pub fn apply_to_config(&self, config: &Config, plugin: &str, arguments: Option<&[String]>) -> Result<Config> {
        let mut config = config.clone();
        let settings = config.plugins.entry(plugin.into()).or_default();
        let granted: Vec<_> = settings.list_permissions().iter().cloned().collect();
        for permission in self.list_implied_permissions(&granted, Access::Read).iter().chain(&self.permissions) {
            let value = permission.variable_name().and_then(|name| self.values.get(name));
            settings.add_permission(permission, value.map(|value| ValueTemplate::from_literal(value)))?;
        }
        settings.sha256 = None;
        if let Some(arguments) = arguments {
            settings.args = arguments.to_vec();
        }
        Ok(config)
    }

    /// Returns what the named permissions are useless without, unless it is named or `granted`: `default_access` to
    /// files for a directory, and the host of a secret.
    pub fn list_implied_permissions(&self, granted: &[Permission], default_access: Access) -> Vec<Permission> {
        let mut implied: Vec<Permission> = Vec::new();
        for permission in &self.permissions {
            let required = match permission {
                Permission::Directory(_) => Permission::Files(default_access),
                Permission::Secret { host, .. } => Permission::Host(host.clone()),
                _ => continue,
            };
            let mut present = self.permissions.iter().chain(granted).chain(&implied);
            if !present.any(|it| it.is_same_setting(&required) || it.is_wider_than(&required)) {
                implied.push(required);
            }
        }
        implied
    }
}

/// Writes the `args` setting of `plugin`, or removes it if `arguments` is empty.
pub fn save_arguments(home: &Home, plugin: &str, arguments: &[String]) -> Result<()> {
    edit_settings(home, |editor| editor.set_arguments(plugin, arguments))
}

/// Splits `VAR` or `VAR=TEXT`. The error omits `option`, which may be a token that was passed by mistake.
fn split_variable_option<'a>(flag: &str, option: &'a str) -> Result<(&'a str, Option<&'a str>)> {
    let (name, text) = option.split_once('=').map_or((option, None), |(name, text)| (name, Some(text)));
    ensure!(is_variable_name(name), "{flag} must start with a variable's name, of ASCII letters, digits and `_`");
    Ok((name, text))
}

/// The error omits `text`, which may be the token.
fn parse_secret_host(name: &str, text: &str) -> Result<HostRule> {
    // A name without a dot or a port is far more likely a token, which must not be written to the settings as a host.
    let is_plausible = text.contains(['.', ':']) || text.eq_ignore_ascii_case("localhost");
    let host = text.parse().ok().filter(|_| is_plausible).with_context(|| {
        format!(
            "--secret {name}= must be followed by the host that receives the token, such as api.example.com or \
             intranet:443; the token itself is read from the variable {name}, or asked for"
        )
    })?;
    Ok(<SecretHost as TryFrom<HostRule>>::try_from(host)?.0)
}

/// Returns `None` to keep the value that `settings` have.
fn read_secret_value(name: &str, permission: &Permission, settings: &PluginSettings) -> Result<Option<String>> {
    let is_secret = permission.secret_name().is_some();
    let is_stored = is_secret && settings.list_permissions().iter().any(|it| it.secret_name() == Some(name));
    let value = match std::env::var(name).ok().filter(|value| !value.trim().is_empty()) {
        Some(value) => value.trim().to_owned(),
        None if is_stored => terminal::read_value(&format!("The value of {name}, or nothing to keep it:"), true)?,
        None => terminal::read_value(&format!("The value of {name}:"), true)?,
    };
    match value.is_empty() {
        true if is_stored => return Ok(None),
        true => bail!("{name} has no value; set the variable {name}, or give the value on a terminal or on stdin"),
        false if is_secret => validate_secret_value(&value).with_context(|| format!("cannot use {name}"))?,
        false => {}
    }
    Ok(Some(value))
}
