//! What a plugin may access. This module imports no other module of the crate.

mod consent;
mod hosts;
pub mod paths;
mod protected;
mod set;
mod tcp;

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::consent::{ConsentText, list_permission_risks};
pub use self::hosts::{AllowedAddressScope, Endpoint, HostRule, is_public_address};
pub use self::protected::*;
pub use self::set::PermissionSet;
pub use self::tcp::{TcpEndpoint, parse_host_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    #[serde(alias = "Read", alias = "READ")]
    Read,
    #[serde(alias = "Write", alias = "WRITE")]
    Write,
}

impl Access {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

/// One thing that a user can allow a plugin to do. The serialized form is that of `toolpen inspect --json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Permission {
    Files(Access),
    /// Opens a directory to this plugin alone.
    #[serde(rename = "folder")]
    Directory(PathBuf),
    /// Lifts the protection of the paths that match.
    Unprotect(PathPattern),
    Host(HostRule),
    /// Raw connections to one host and port.
    Tcp(TcpEndpoint),
    /// The host adds the header `name`, whose value is `prefix` and a secret, to requests to `host`.
    Header {
        host: HostRule,
        name: String,
        prefix: String,
    },
    Variable {
        name: String,
        secret: bool,
    },
    /// The variable `name` holds a placeholder, which the host replaces with a secret in requests to `host`. All
    /// entries with one `name` have the same value.
    Secret {
        name: String,
        host: HostRule,
    },
    Sampling,
}

/// A permission that a plugin asks for, with the reason that it gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PermissionRequest {
    pub permission: Permission,
    pub reason: String,
}

impl Permission {
    /// Whether the user must supply a value, such as a token, to grant it.
    pub fn needs_value(&self) -> bool {
        matches!(self, Self::Header { .. } | Self::Variable { .. } | Self::Secret { .. })
    }

    /// Returns the name of the variable that it sets, to a value or to a placeholder.
    pub fn variable_name(&self) -> Option<&str> {
        if let Self::Variable { name, .. } | Self::Secret { name, .. } = self { Some(name) } else { None }
    }

    pub fn secret_name(&self) -> Option<&str> {
        if let Self::Secret { name, .. } = self { Some(name) } else { None }
    }

    /// Whether one of the two gives a variable a value, and the other gives the same variable a placeholder.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.variable_name().is_some()
            && self.variable_name() == other.variable_name()
            && self.secret_name() != other.secret_name()
    }

    /// Whether both are stored in the same entry of the settings, so that granting one replaces the other.
    pub fn is_same_setting(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Files(_), Self::Files(_)) => true,
            (Self::Header { host, name, .. }, Self::Header { host: other_host, name: other_name, .. }) => {
                host == other_host && name.eq_ignore_ascii_case(other_name)
            }
            (Self::Variable { name, .. }, Self::Variable { name: other_name, .. }) => name == other_name,
            _ => self == other,
        }
    }

    /// Whether `self` allows everything that `other` does, and more.
    pub fn is_wider_than(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Files(access), Self::Files(other)) => access > other,
            (Self::Directory(path), Self::Directory(other)) => path != other && other.starts_with(path),
            (Self::Host(rule), Self::Host(other)) => rule != other && rule.includes(other),
            (Self::Unprotect(pattern), Self::Unprotect(other)) => pattern != other && pattern.includes(other),
            _ => false,
        }
    }

    /// Returns the short form for tables, such as `net example.com`.
    pub fn to_label(&self) -> String {
        match self {
            Self::Files(access) => format!("{} files", access.as_str()),
            Self::Directory(path) => format!("folder {}", path.display()),
            Self::Unprotect(pattern) => format!("unprotect {pattern}"),
            Self::Host(host) => format!("net {host}"),
            Self::Tcp(endpoint) => format!("tcp {endpoint}"),
            Self::Secret { name, host } => format!("secret {name}={host}"),
            Self::Header { name, .. } => format!("header {}", name.to_ascii_lowercase()),
            Self::Variable { name, .. } => format!("env {name}"),
            Self::Sampling => "sampling".into(),
        }
    }
}

/// Completes the sentence "The plugin may …".
impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files(Access::Read) => write!(f, "read files in the open directories"),
            Self::Files(Access::Write) => write!(f, "read and write files in the open directories"),
            Self::Directory(path) => write!(f, "open the directory {}", path.display()),
            Self::Unprotect(pattern) if pattern.is_negation() => {
                write!(f, "not access protected paths that match {}", &pattern.to_string()[1..])
            }
            Self::Unprotect(pattern) => write!(f, "access protected paths that match {pattern}"),
            Self::Host(host) if host.matches_any_host() => {
                write!(f, "reach every public address on the network ({host})")
            }
            Self::Host(host) => write!(f, "reach {host}"),
            Self::Tcp(endpoint) => write!(f, "open TCP connections to {endpoint}"),
            Self::Secret { name, host } => write!(f, "have the secret {name} sent to {host}, without holding it"),
            Self::Header { host, name, .. } => write!(f, "have a secret sent to {host} in the header {name}"),
            Self::Variable { name, .. } => write!(f, "read the variable {name}"),
            Self::Sampling => write!(f, "use the client's model (sampling)"),
        }
    }
}
