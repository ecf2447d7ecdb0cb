//! The settings and permissions that apply to one build of a plugin.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::placeholder::PlaceholderKey;
use super::{Config, PluginSettings, ValueTemplate};
use crate::home::Home;
use crate::model::Digest;
use crate::permissions::{ConsentText, PathPattern, Permission, PermissionRequest, PermissionSet};

/// Everything that the sandbox enforces for one build of a plugin.
#[derive(Clone, PartialEq)]
pub struct Policy {
    pub name: String,
    pub digest: Digest,
    pub settings: PluginSettings,
    /// The permissions in force, with their values expanded.
    pub permissions: PermissionSet,
    /// The placeholder of each secret, by variable name.
    pub placeholders: BTreeMap<String, String>,
    /// Permissions that are granted, but not in force while a server is described.
    pub deferred_permissions: PermissionSet,
    pub permission_requests: Vec<PermissionRequest>,
    /// The `protect` setting.
    pub protected_patterns: Vec<PathPattern>,
}

impl Policy {
    /// Returns a policy with no permissions.
    pub fn new(config: &Config, name: &str, digest: Digest, permission_requests: Vec<PermissionRequest>) -> Self {
        Self {
            name: name.into(),
            digest,
            settings: config.plugin(name).clone(),
            permissions: PermissionSet::default(),
            placeholders: BTreeMap::new(),
            deferred_permissions: PermissionSet::default(),
            permission_requests,
            protected_patterns: config.protect.clone(),
        }
    }

    /// Whether the permissions in the settings apply to this build.
    pub fn is_approved(&self) -> bool {
        self.settings.approves(self.digest)
    }

    /// Puts the permissions in the settings into force, if they apply to this build. Fails if a variable or file
    /// that they refer to is missing.
    pub fn resolve_permissions(&mut self, home: &Home) -> Result<()> {
        if self.is_approved() {
            let resolve = |(permission, template): (&Permission, Option<&ValueTemplate>)| {
                let value = template.map(|template| expand_permission_value(permission, template, home)).transpose()?;
                Ok((permission.clone(), value))
            };
            let permissions = self.settings.list_permissions().entries().map(resolve).collect::<Result<_>>()?;
            self.placeholders = derive_placeholders(&self.name, &permissions, home)?;
            self.permissions = permissions;
        }
        Ok(())
    }

    /// Returns a server's command line. It may hold a password, so a build whose grants await approval gets none.
    pub fn get_arguments(&self) -> &[String] {
        if self.is_approved() || self.settings.list_permissions().is_empty() { &self.settings.args } else { &[] }
    }

    /// Returns the variables that the guest can read: those under `env`, and a placeholder for each secret.
    pub fn list_environment(&self) -> impl Iterator<Item = (&str, &str)> {
        let placeholders = self.placeholders.iter().map(|(name, placeholder)| (name.as_str(), placeholder));
        let is_granted = |name: &str| self.permissions.secrets().any(|(granted, ..)| granted == name);
        let variables = self.permissions.variables().chain(placeholders.filter(move |(name, _)| is_granted(name)));
        variables.map(|(name, value)| (name, value.as_str()))
    }

    /// Whether an instance of a server that was started under this policy can serve calls under `other`.
    pub fn is_same_for_server(&self, other: &Self) -> bool {
        let get_instance_limits =
            |it: &PluginSettings| (it.memory, it.handles.0, it.body_size, it.storage, it.instance, it.idle_timeout);
        std::ptr::eq(self, other)
            || ((self.digest, &self.permissions, &self.protected_patterns)
                == (other.digest, &other.permissions, &other.protected_patterns)
                && get_instance_limits(&self.settings) == get_instance_limits(&other.settings)
                && self.get_arguments() == other.get_arguments())
    }

    /// Returns the variables whose placeholder occurs in `text`.
    pub fn find_placeholders<'a>(&'a self, text: &[u8]) -> impl Iterator<Item = &'a str> {
        let is_found =
            |(_, placeholder): &(&String, &String)| memchr::memmem::find(text, placeholder.as_bytes()).is_some();
        self.placeholders.iter().filter(is_found).map(|(name, _)| name.as_str())
    }

    /// Returns the text for an approval that adds `requests` and removes `replaced`.
    pub fn build_consent_text(&self, requests: &[PermissionRequest], replaced: &[Permission]) -> ConsentText {
        let existing: Vec<_> = self.settings.list_permissions().iter().cloned().collect();
        ConsentText::new(&self.name, &self.digest.to_short_hex(), requests, &existing, replaced, !self.is_approved())
    }

    /// Returns the plugin's requests on which the user has not decided.
    pub fn list_undecided_requests(&self) -> impl Iterator<Item = &PermissionRequest> {
        self.permission_requests.iter().filter(|request| self.permissions.is_undecided(&request.permission))
    }
}

fn derive_placeholders(plugin: &str, permissions: &PermissionSet, home: &Home) -> Result<BTreeMap<String, String>> {
    if permissions.secrets().next().is_none() {
        return Ok(BTreeMap::new());
    }
    let key = PlaceholderKey::read_or_create(home)?;
    let derive = |(name, _, token): (&str, _, &String)| {
        let is_in_env = permissions.variables().any(|(variable, _)| variable == name);
        ensure!(!is_in_env, "{name} is under both `env` and `secrets`; remove one");
        Ok((name.into(), key.derive_placeholder(plugin, name, token)))
    };
    permissions.secrets().map(derive).collect()
}

/// A secret must be valid in a header.
pub fn validate_secret_value(value: &str) -> Result<()> {
    ensure!(!value.is_empty(), "the value is empty");
    ensure!(
        !value.contains(char::is_control),
        "the value has a line break or control character, so it cannot be sent in a header; use `env` for a key that the plugin must hold"
    );
    Ok(())
}

fn expand_permission_value(permission: &Permission, template: &ValueTemplate, home: &Home) -> Result<String> {
    let value = template.expand(home);
    match permission {
        Permission::Header { host, name, .. } => value
            .and_then(|value| Ok(http::HeaderValue::try_from(&value).map(|_| value)?))
            .with_context(|| format!("its header {name} for {host} has no usable value")),
        Permission::Variable { name, .. } => value.with_context(|| format!("its `env` entry {name} has no value")),
        Permission::Secret { name, .. } => value
            .and_then(|value| validate_secret_value(value.trim()).map(|()| value.trim().into()))
            .with_context(|| format!("its secret {name} has no usable value")),
        _ => value,
    }
}
