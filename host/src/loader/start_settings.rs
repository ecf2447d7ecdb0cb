//! The settings with which a server is started to list its tools. Its cached lists are valid for these alone.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::{Config, Policy};
use crate::home::Home;
use crate::model::Digest;
use crate::permissions::{Access, Permission};

/// A shorter value occurs in other text by chance.
const MIN_REDACTED_VALUE_LENGTH: usize = 8;

/// It has no `Debug` implementation, because `variables` may hold passwords.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ServerStartSettings {
    args: Vec<String>,
    /// A secret appears as its placeholder.
    variables: Vec<(String, String)>,
    /// The server's own `folders`, since some servers exit without them.
    directories: Vec<PathBuf>,
    /// The network and file permissions that the server has once a client starts it.
    deferred_permissions: Vec<Permission>,
}

impl ServerStartSettings {
    pub fn new(home: &Home, config: &Config, name: &str, digest: Digest) -> Self {
        if !config.plugins.contains_key(name) {
            return Self::default();
        }
        let mut policy = Policy::new(config, name, digest, Vec::new());
        // The loader reports this error when it configures the plugin.
        policy.resolve_permissions(home).ok();
        let permissions = &policy.permissions;
        let directories = permissions.directories().filter(|_| permissions.file_access().is_some());
        Self {
            args: policy.get_arguments().into(),
            variables: policy.list_environment().map(|(name, value)| (name.into(), value.into())).collect(),
            directories: directories.map(Into::into).collect(),
            deferred_permissions: (permissions
                .iter()
                .filter(|it| matches!(it, Permission::Host(_) | Permission::Tcp(_) | Permission::Files(_))))
            .cloned()
            .collect(),
        }
    }

    pub fn compute_digest(&self) -> Digest {
        let directories: Vec<_> = self.directories.iter().map(|path| path.as_os_str()).collect();
        Digest::from_bytes(
            format!("{:?}", (&self.args, &self.variables, directories, &self.deferred_permissions)).as_bytes(),
        )
    }

    pub fn has_directories(&self) -> bool {
        !self.directories.is_empty()
    }

    /// Replaces each variable's value in `text` with its name, and masks the passwords in URLs. The stderr of a failed
    /// start is logged, and a server may print a password there.
    pub fn redact_variable_values(&self, text: String) -> String {
        let mut variables: Vec<_> =
            self.variables.iter().filter(|(_, value)| value.len() >= MIN_REDACTED_VALUE_LENGTH).collect();
        // One value can contain another.
        variables.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        let text = variables.into_iter().fold(text, |text, (name, value)| text.replace(value, &format!("${name}")));
        crate::text::mask_url_passwords(&text)
    }

    /// Gives `policy` these settings, with read access to the directories and no network.
    pub fn apply_to_policy(&self, policy: &mut Policy) {
        policy.settings.args = self.args.clone();
        policy.deferred_permissions = self.deferred_permissions.iter().map(|it| (it.clone(), None)).collect();
        let variables = (self.variables.iter().cloned())
            .map(|(name, value)| (Permission::Variable { name, secret: false }, Some(value)));
        let file_permissions = (self.has_directories().then_some(Permission::Files(Access::Read)).into_iter())
            .chain(self.directories.iter().cloned().map(Permission::Directory));
        policy.permissions = variables.chain(file_permissions.map(|permission| (permission, None))).collect();
    }
}
