//! The permissions of one plugin.

use std::path::Path;

use super::{Access, HostRule, PathPattern, Permission, TcpEndpoint};

/// Permissions, each with a value if it [needs one](Permission::needs_value).
///
/// In the settings a value is a template; in a running plugin it is the expanded text. The type has no `Debug`
/// implementation, because values are often secrets.
#[derive(Clone, PartialEq)]
pub struct PermissionSet<Value = String>(Vec<(Permission, Option<Value>)>);

impl<Value> Default for PermissionSet<Value> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Value> FromIterator<(Permission, Option<Value>)> for PermissionSet<Value> {
    fn from_iter<Entries: IntoIterator<Item = (Permission, Option<Value>)>>(entries: Entries) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl<Value> PermissionSet<Value> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Permission> + Clone {
        self.0.iter().map(|(permission, _)| permission)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Permission, Option<&Value>)> {
        self.0.iter().map(|(permission, value)| (permission, value.as_ref()))
    }

    /// Adds `permission`, in place of any entry for the same setting.
    pub fn insert(&mut self, permission: Permission, value: Option<Value>) {
        self.0.retain(|(existing, _)| !existing.is_same_setting(&permission));
        self.0.push((permission, value));
    }

    pub fn retain(&mut self, mut predicate: impl FnMut(&Permission) -> bool) {
        self.0.retain(|(permission, _)| predicate(permission));
    }

    /// Whether an entry allows at least what `permission` does.
    pub fn allows(&self, permission: &Permission) -> bool {
        match permission {
            Permission::Files(access) => self.file_access() >= Some(*access),
            _ => self.iter().any(|granted| granted.is_same_setting(permission) || granted.is_wider_than(permission)),
        }
    }

    /// Whether the user has not yet decided on `requested`. A user who granted less than the plugin requests (read
    /// access for write access, or some hosts for a wildcard) has decided.
    pub fn is_undecided(&self, requested: &Permission) -> bool {
        match requested {
            Permission::Host(rule) if rule.is_wildcard() => self.host_rules().next().is_none(),
            Permission::Host(rule) => !self.host_rules().any(|granted| granted.satisfies_request(rule)),
            _ => !self.iter().any(|granted| granted.is_same_setting(requested) || granted.conflicts_with(requested)),
        }
    }

    pub fn file_access(&self) -> Option<Access> {
        self.iter().find_map(|permission| if let Permission::Files(access) = permission { Some(*access) } else { None })
    }

    pub fn directories(&self) -> impl Iterator<Item = &Path> {
        self.iter().filter_map(|permission| match permission {
            Permission::Directory(path) => Some(path.as_path()),
            _ => None,
        })
    }

    pub fn unprotected_patterns(&self) -> impl Iterator<Item = &PathPattern> {
        self.iter().filter_map(|permission| match permission {
            Permission::Unprotect(pattern) => Some(pattern),
            _ => None,
        })
    }

    pub fn host_rules(&self) -> impl Iterator<Item = &HostRule> {
        self.iter().filter_map(|permission| if let Permission::Host(rule) = permission { Some(rule) } else { None })
    }

    pub fn tcp_endpoints(&self) -> impl Iterator<Item = &TcpEndpoint> {
        self.iter()
            .filter_map(|permission| if let Permission::Tcp(endpoint) = permission { Some(endpoint) } else { None })
    }

    /// Returns the variable name, host and value of each secret, once for each of its hosts.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &HostRule, &Value)> {
        self.entries().filter_map(|entry| match entry {
            (Permission::Secret { name, host }, Some(value)) => Some((name.as_str(), host, value)),
            _ => None,
        })
    }

    /// Returns the host, name and value of each header that toolpen adds to requests.
    pub fn headers(&self) -> impl Iterator<Item = (&HostRule, &str, &Value)> {
        self.entries().filter_map(|entry| match entry {
            (Permission::Header { host, name, .. }, Some(value)) => Some((host, name.as_str(), value)),
            _ => None,
        })
    }

    /// Returns the name and value of each variable under `env`.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.entries().filter_map(|entry| match entry {
            (Permission::Variable { name, .. }, Some(value)) => Some((name.as_str(), value)),
            _ => None,
        })
    }

    /// Whether a host rule allows all that `source` does, which is a source in a content security policy, such as
    /// `https://*.example.com`.
    pub fn allows_csp_source(&self, source: &str) -> bool {
        let (scheme, rest) = source.split_once("://").unwrap_or(("https", source));
        let default_port = match scheme {
            "https" | "wss" => 443,
            "http" | "ws" => 80,
            _ => return false,
        };
        let authority = rest.split('/').next().unwrap_or(rest);
        let rule = format!("{authority}:{default_port}").parse().or_else(|_| authority.parse::<HostRule>());
        // These characters would start another source or directive. A client does not apply the private-address
        // check that a wildcard rule relies on, so `*` is never passed on.
        let is_single_source = !source.contains(|c: char| c.is_whitespace() || c == ';' || c == ',');
        is_single_source && rule.is_ok_and(|rule| !rule.matches_any_host() && self.allows(&Permission::Host(rule)))
    }

    pub fn allows_sampling(&self) -> bool {
        self.allows(&Permission::Sampling)
    }
}
