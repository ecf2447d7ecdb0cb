//! Where a plugin sent a placeholder that was not replaced with its secret, and the remedy.

use crate::config::Policy;
use crate::home::Home;

#[derive(Clone, Debug, PartialEq)]
pub enum PlaceholderLocation {
    Body,
    Path,
    Tcp,
    OtherHost(String),
    UnencryptedRequest(String),
}

impl PlaceholderLocation {
    pub fn describe(&self) -> String {
        match self {
            Self::Body => "in a request's body".into(),
            Self::Path => "in a URL's path".into(),
            Self::Tcp => "over raw TCP".into(),
            Self::OtherHost(host) => format!("in a request to {host}"),
            Self::UnencryptedRequest(host) => format!("in a request to {host} without TLS"),
        }
    }

    pub fn explain(&self, variable: &str, policy: &Policy, home: &Home) -> String {
        let remedy = match self {
            Self::OtherHost(host) => format!(
                "Only if that host belongs to the service that issued the secret, the user can add it with: {}",
                home.format_grant_command(&policy.name, &["--secret", &format!("{variable}={host}")])
            ),
            Self::UnencryptedRequest(_) => "The user can configure the plugin with an https:// URL.".into(),
            Self::Body | Self::Path | Self::Tcp => format!(
                "toolpen substitutes it only in HTTP headers and queries. The user can let the plugin hold the value \
                 itself with: {}",
                home.format_grant_command(&policy.name, &["--env", variable])
            ),
        };
        format!("Plugin {} has only a placeholder for the secret {variable} {}. {remedy}", policy.name, self.describe())
    }
}
