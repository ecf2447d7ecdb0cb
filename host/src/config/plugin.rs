//! The `[plugins.NAME]` tables.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{
    BoundedCount, ByteCount, DirectoryPath, HeaderHost, HeaderKey, KIB, MAX_CONCURRENT_CALLS, MIB, NamePrefix,
    SecretHost, TimeSpan, ValueTemplate,
};
use crate::model::{Digest, PluginAction};
use crate::permissions::{Access, HostRule, PathPattern, Permission, PermissionSet, TcpEndpoint};

// The private fields are the TOML form of the permissions. Other modules read them through `list_permissions`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PluginSettings {
    /// The command line of a packaged server.
    pub args: Vec<String>,
    /// Lets the plugin read, or read and write, in the open directories.
    files: Option<Access>,
    /// Directories that are open to this plugin alone.
    folders: Vec<DirectoryPath>,
    /// Lifts the protection of the matching paths for this plugin, in gitignore syntax.
    #[schemars(with = "Vec<String>")]
    unprotect: Vec<PathPattern>,
    /// Hosts that the plugin may reach: `host`, `*.domain`, `host:port`, or `*` for every public address.
    #[schemars(with = "Vec<String>")]
    net: Vec<HostRule>,
    /// Where the plugin may open raw TCP connections: `host:port`, with no wildcard.
    #[schemars(with = "Vec<String>")]
    tcp: Vec<TcpEndpoint>,
    /// Variables that hold a placeholder, which toolpen replaces with the value in requests to the hosts.
    secrets: BTreeMap<String, SecretSettings>,
    /// Headers that toolpen adds to requests, by host. The plugin never sees them.
    #[schemars(with = "BTreeMap<String, BTreeMap<String, ValueTemplate>>")]
    headers: BTreeMap<HeaderHost, BTreeMap<HeaderKey, ValueTemplate>>,
    /// The plugin's environment. It holds these values itself.
    env: BTreeMap<String, ValueTemplate>,
    /// Lets the plugin use the client's model.
    sampling: bool,
    /// The build that the grants apply to. Without it they apply to any file with this name.
    #[schemars(with = "Option<String>")]
    pub sha256: Option<Digest>,
    /// The prefix of the listed names of tools and prompts. The default is the plugin's name; "" is none.
    pub prefix: Option<NamePrefix>,
    /// Lists only the tools that match one of these, where `*` is any text.
    pub tools: Option<Vec<String>>,
    /// Whether each call has a fresh instance, or each client keeps one.
    pub instance: InstanceMode,
    /// The OAuth scope that a caller needs; "" is none. The default is "toolpen:NAME" for a plugin with grants.
    pub scope: Option<String>,
    /// The time that a call may take. The default is "30s".
    pub timeout: TimeSpan,
    /// The time after which an unused server stops, if it has no state to lose. The default is "10m".
    pub idle_timeout: TimeSpan,
    /// All of an instance's memories and tables. The default is "256MiB".
    pub memory: ByteCount<{ 64 * KIB }, { 4096 * MIB }>,
    /// Files, streams and other handles open at once. The default is 1024.
    pub handles: BoundedCount<100_000>,
    /// The largest result as it is sent, unless the arguments were larger. The default is "10MB".
    pub result_size: ByteCount,
    /// Log messages, progress and printed output of one call. The default is "256KiB".
    pub log_size: ByteCount,
    /// The largest body of an HTTP request or response. The default is "32MiB".
    pub body_size: ByteCount,
    /// What the plugin may store for one user. The default is "64MiB".
    pub storage: ByteCount,
    /// Calls of this plugin that run at once. The default is 16.
    pub calls: BoundedCount<MAX_CONCURRENT_CALLS>,
}

impl Default for PluginSettings {
    fn default() -> Self {
        Self {
            args: Vec::new(),
            files: None,
            folders: Vec::new(),
            unprotect: Vec::new(),
            net: Vec::new(),
            tcp: Vec::new(),
            secrets: BTreeMap::new(),
            headers: BTreeMap::new(),
            env: BTreeMap::new(),
            sampling: false,
            sha256: None,
            prefix: None,
            tools: None,
            instance: InstanceMode::Fresh,
            scope: None,
            timeout: TimeSpan::seconds(30),
            idle_timeout: TimeSpan::seconds(600),
            memory: ByteCount(256 * MIB),
            handles: BoundedCount(1024),
            // The TypeScript SDK closes the connection on a line of over 10 MiB.
            result_size: ByteCount(10_000_000),
            log_size: ByteCount(256 * KIB),
            body_size: ByteCount(32 * MIB),
            storage: ByteCount(64 * MIB),
            calls: BoundedCount(16),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table like { value = \"…\", hosts = [\"api.example.com\"] }")]
struct SecretSettings {
    /// The token, which the plugin never holds.
    value: ValueTemplate,
    /// The hosts that receive it: `host` or `host:port`. Each must also be in `net`.
    #[serde(deserialize_with = "deserialize_secret_hosts")]
    #[schemars(with = "Vec<String>", length(min = 1))]
    hosts: Vec<SecretHost>,
}

fn deserialize_secret_hosts<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<SecretHost>, D::Error> {
    let hosts = Some(Vec::deserialize(from)?).filter(|hosts| !hosts.is_empty());
    hosts.ok_or_else(|| serde::de::Error::custom("a secret needs at least one entry in `hosts`"))
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InstanceMode {
    #[serde(alias = "Fresh", alias = "FRESH")]
    Fresh,
    #[serde(alias = "Kept", alias = "KEPT")]
    Kept,
}

impl PluginSettings {
    /// Returns the permissions in this table, whichever build they apply to.
    pub fn list_permissions(&self) -> PermissionSet<ValueTemplate> {
        let without_value = |permission| (permission, None);
        let headers = self.headers.iter().flat_map(|(host, headers)| {
            headers.iter().map(|(name, value)| {
                let header = Permission::Header { host: host.0.clone(), name: name.0.clone(), prefix: String::new() };
                (header, Some(value.clone()))
            })
        });
        let variables = (self.env.iter())
            .map(|(name, value)| (Permission::Variable { name: name.clone(), secret: false }, Some(value.clone())));
        let secrets = self.secrets.iter().flat_map(|(name, SecretSettings { value, hosts })| {
            hosts
                .iter()
                .map(|host| (Permission::Secret { name: name.clone(), host: host.0.clone() }, Some(value.clone())))
        });
        (self.files.map(Permission::Files).into_iter())
            .chain(self.folders.iter().map(|directory| Permission::Directory(directory.0.clone())))
            .chain(self.unprotect.iter().cloned().map(Permission::Unprotect))
            .chain(self.net.iter().cloned().map(Permission::Host))
            .chain(self.tcp.iter().cloned().map(Permission::Tcp))
            .map(without_value)
            .chain(headers)
            .chain(secrets)
            .chain(variables)
            .chain(self.sampling.then_some(Permission::Sampling).map(without_value))
            .collect()
    }

    /// Changes these settings in memory. A secret without a `value` keeps the one that it has.
    pub fn add_permission(&mut self, permission: &Permission, value: Option<ValueTemplate>) -> Result<()> {
        let require =
            |value: Option<ValueTemplate>| value.with_context(|| format!("{} has no value", permission.to_label()));
        match permission.clone() {
            Permission::Files(access) => self.files = Some(access),
            Permission::Directory(path) => push_unique(&mut self.folders, DirectoryPath(path)),
            Permission::Unprotect(pattern) => push_unique(&mut self.unprotect, pattern),
            Permission::Host(rule) => push_unique(&mut self.net, rule),
            Permission::Tcp(endpoint) => push_unique(&mut self.tcp, endpoint),
            Permission::Header { host, name, .. } => {
                self.headers.entry(HeaderHost(host)).or_default().insert(HeaderKey(name), require(value)?);
            }
            Permission::Variable { name, .. } => {
                self.secrets.remove(&name);
                self.env.insert(name, require(value)?);
            }
            Permission::Secret { name, host } => {
                self.env.remove(&name);
                let (stored_value, mut hosts) =
                    self.secrets.remove(&name).map_or_default(|secret| (Some(secret.value), secret.hosts));
                push_unique(&mut hosts, SecretHost(host));
                self.secrets.insert(name, SecretSettings { value: require(value.or(stored_value))?, hosts });
            }
            Permission::Sampling => self.sampling = true,
        }
        Ok(())
    }

    pub(super) fn iter_value_templates(&self) -> impl Iterator<Item = &ValueTemplate> {
        let secrets = self.secrets.values().map(|secret| &secret.value);
        self.headers.values().flat_map(BTreeMap::values).chain(self.env.values()).chain(secrets)
    }

    /// Removes every permission, and keeps the filters and limits.
    pub(super) fn clear_permissions(&mut self) {
        let Self { files, folders, unprotect, net, tcp, secrets, headers, env, sampling, .. } = self;
        (*files, *folders, *unprotect, *net, *tcp, *secrets, *headers, *env, *sampling) = Default::default();
    }

    /// Whether the permissions apply to the build with `digest`.
    pub fn approves(&self, digest: Digest) -> bool {
        self.sha256.is_none_or(|approved| approved == digest)
    }

    /// Returns the maximum result size in bytes. A client that sent large arguments can receive an equally large result.
    pub fn get_result_limit(&self, action: &PluginAction) -> usize {
        let sent = if let PluginAction::CallTool { arguments, .. } = action { arguments.as_str().len() } else { 0 };
        self.result_size.bytes().max(sent + sent / 8)
    }

    /// Whether the `tools` filter is unset or matches one of `names`.
    pub fn passes_tool_filter(&self, names: [&str; 2]) -> bool {
        let matches = |pattern: &String| names.iter().any(|name| WildMatch::new(pattern).matches(name));
        self.tools.as_ref().is_none_or(|patterns| patterns.iter().any(matches))
    }
}

fn push_unique<T: PartialEq>(items: &mut Vec<T>, item: T) {
    if !items.contains(&item) {
        items.push(item);
    }
}
