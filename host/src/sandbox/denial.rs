//! The operations that a plugin can be denied, and how the user can allow each.

use std::sync::Arc;

use parking_lot::Mutex;

use super::GuestCallContext;
use super::bindings::runtime::diagnostics::UnsupportedFeature;
use super::imports::OpenDirectories;
pub use super::placeholder_location::PlaceholderLocation;
use crate::config::Policy;
use crate::home::Home;
use crate::log::DENIAL_LOG_TARGET;
use crate::model::{CallFailure, CallFailureKind};
use crate::permissions::paths::to_system_path;
use crate::permissions::{Access, Permission, PermissionSet, ProtectionViolation};
use crate::text::to_single_line;

/// No label contains a path, because a path is usually an argument, and labels go to the server's log.
#[derive(Clone, Debug, PartialEq)]
pub enum Denial {
    Files(Access),
    NoDirectory,
    OutsideDirectories,
    /// A server's access to this absolute path, which is in no open directory.
    UnopenedPath(String, Access),
    PluginDirectory,
    Link,
    SpecialFile,
    /// A name that Windows could resolve to another file.
    AmbiguousName,
    Protected(ProtectionViolation),
    /// The move of a directory, in which something is or would be protected.
    ProtectedDescendant(ProtectionViolation),
    /// A change that cannot be locked or journaled, with the I/O error.
    UnjournaledChange(String),
    Host(String),
    PrivateAddress(String),
    Method(&'static str),
    /// `HOST:PORT`, where a part that is not known is that word.
    Tcp(String),
    /// UDP, listening, or binding to an address.
    Socket,
    /// The placeholder of a variable was sent, and its secret was not substituted.
    Placeholder(String, PlaceholderLocation),
    /// What a language runtime cannot do in the sandbox, with the sanitized name of the program, module or API.
    Unsupported(UnsupportedFeature, String),
    Sampling,
    Limit(Limit),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Memory,
    Handles,
    ResultSize,
    LogSize,
    BodySize,
    Storage,
}

impl Limit {
    fn setting_name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Handles => "handles",
            Self::ResultSize => "result-size",
            Self::LogSize => "log-size",
            Self::BodySize => "body-size",
            Self::Storage => "storage",
        }
    }

    pub fn explain(self, policy: &Policy) -> String {
        let settings = &policy.settings;
        let limit = match self {
            Self::Memory => format!("memory limit of {}", settings.memory),
            Self::Handles => format!("limit of {} open handles", settings.handles.0),
            Self::ResultSize => format!("limit of {} on the size of a result", settings.result_size),
            Self::LogSize => format!("limit of {} on log messages and progress", settings.log_size),
            Self::BodySize => format!("limit of {} on an HTTP body", settings.body_size),
            Self::Storage => format!("storage quota of {}", settings.storage),
        };
        format!("Plugin {} reached its {limit}. {}", policy.name, format_raise_limit_hint(self.setting_name(), policy))
    }
}

/// Returns the failure for a result that exceeds its limit only after encoding, and reports that denial.
pub fn reject_oversized_result(policy: &Policy, list: &DenialList) -> CallFailure {
    log_and_record_denial(policy, list, &Denial::Limit(Limit::ResultSize));
    CallFailureKind::Failed.with_message(Limit::ResultSize.explain(policy))
}

/// The labels of a call's denials. The caller shares the list, so that it also has those of a cancelled call.
#[derive(Clone, Default)]
pub struct DenialList(Arc<Mutex<Vec<String>>>);

/// A guest can name any number of hosts and unsupported features. Every other kind of denial has few distinct labels.
const MAX_DENIAL_LABELS_WITH_HOSTS: usize = 100;

impl DenialList {
    pub(super) fn record_denial(&self, denial: &Denial) {
        let labels = &mut *self.0.lock();
        let label = match denial {
            Denial::Host(_)
            | Denial::PrivateAddress(_)
            | Denial::Tcp(_)
            | Denial::Placeholder(_, PlaceholderLocation::OtherHost(_) | PlaceholderLocation::UnencryptedRequest(_))
                if labels.len() >= MAX_DENIAL_LABELS_WITH_HOSTS =>
            {
                "net: further hosts".into()
            }
            Denial::Unsupported(..) if labels.len() >= MAX_DENIAL_LABELS_WITH_HOSTS => {
                "unsupported: further features".into()
            }
            _ => denial.to_label(),
        };
        if !labels.contains(&label) {
            labels.push(label);
        }
    }

    pub fn take_labels(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }
}

/// Writes `denials` to the server's log, and adds them to the call's list.
pub fn log_and_record_denials(context: &GuestCallContext, denials: &[Denial]) {
    denials.iter().for_each(|denial| log_and_record_denial(&context.policy, &context.denials, denial));
}

fn log_and_record_denial(policy: &Policy, list: &DenialList, denial: &Denial) {
    list.record_denial(denial);
    tracing::warn!(target: DENIAL_LOG_TARGET, "Plugin {} was denied {}", policy.name, to_single_line(&denial.to_label()));
}

pub fn format_raise_limit_hint(setting: &str, policy: &Policy) -> String {
    format!("The user can raise `{setting}` under [plugins.{}] in toolpen.toml.", policy.name)
}

/// Says that the plugin may not do `operation`, and gives the `toolpen grant` command with `options` that allows it.
pub fn format_missing_grant(policy: &Policy, home: &Home, operation: &str, options: &[&str]) -> String {
    let changed = if policy.is_approved() { "" } else { " Its file has changed since it was approved." };
    let command = home.format_grant_command(&policy.name, options);
    format!("Plugin {} has no grant to {operation}.{changed} The user can allow it with: {command}", policy.name)
}

fn format_unprotect_hint(violation: &ProtectionViolation, policy: &Policy, home: &Home) -> String {
    let patterns = violation.list_unprotect_patterns();
    if patterns.is_empty() {
        return "No setting lifts this rule.".into();
    }
    let options: Vec<_> = patterns.iter().flat_map(|pattern| ["--unprotect", pattern]).collect();
    let command = home.format_grant_command(&policy.name, &options);
    format!("The user can add it to `unprotect` under [plugins.{}] in toolpen.toml with: {command}", policy.name)
}

fn format_unsupported_feature(feature: UnsupportedFeature, name: &str) -> String {
    let kind = match feature {
        UnsupportedFeature::Subprocess => "a subprocess",
        UnsupportedFeature::NativeCode => "a native addon",
        UnsupportedFeature::Thread => "a thread",
        UnsupportedFeature::ListeningSocket => "a listening socket",
        UnsupportedFeature::Api => "an API",
    };
    if name.is_empty() { kind.into() } else { format!("{kind} (`{name}`)") }
}

/// The disk is not consulted, so that the text does not reveal what exists outside the open directories.
fn format_unopened_path(path: &str, needed: Access, policy: &Policy, home: &Home, open: &OpenDirectories) -> String {
    let system_path = to_system_path(path);
    let directory = if system_path.extension().is_some() { system_path.parent() } else { Some(&*system_path) };
    // `realpath` fails at the first component that is not open, and a top-level directory is too wide to suggest.
    let directory = directory.filter(|directory| directory.components().count() > 2).and_then(|it| it.to_str());
    let directory = directory.filter(|directory| !directory.contains(char::is_control)).unwrap_or("DIR");
    let mut options = vec!["--folder", directory];
    if policy.permissions.file_access() < Some(needed) {
        options.splice(..0, ["--files", needed.as_str()]);
    }
    let open_list = if open.open.is_empty() { "none".into() } else { open.format_list() };
    let skipped: String = open.skipped.iter().map(|sentence| format!("{sentence} ")).collect();
    format!(
        "Access denied: {} is outside the open directories ({open_list}). {skipped}The user can allow it with: {}",
        to_single_line(path),
        home.format_grant_command(&policy.name, &options)
    )
}

impl Denial {
    /// Whether `permissions` may allow what was denied. A denied lookup has no port, so any `tcp` grant may.
    pub fn is_lifted_by(&self, permissions: &PermissionSet) -> bool {
        match self {
            Self::Host(host) => host.parse().is_ok_and(|rule| permissions.allows(&Permission::Host(rule))),
            Self::Files(access) => permissions.allows(&Permission::Files(*access)),
            Self::Tcp(_) => permissions.iter().any(|permission| matches!(permission, Permission::Tcp(_))),
            _ => false,
        }
    }

    pub fn is_missing_native_code(&self) -> bool {
        matches!(self, Self::Unsupported(UnsupportedFeature::NativeCode, _))
    }

    /// Returns the short form for logs.
    pub fn to_label(&self) -> String {
        match self {
            Self::Files(access) => format!("files: no grant to {}", access.as_str()),
            Self::NoDirectory => "files: no directory is open".into(),
            Self::OutsideDirectories | Self::UnopenedPath(..) => "files: a path outside the open directories".into(),
            Self::PluginDirectory => "files: a write that overlaps the plugin directory".into(),
            Self::Link => "files: creating a link".into(),
            Self::SpecialFile => "files: a pipe, socket or device".into(),
            Self::AmbiguousName => "files: a short name, stream or drive".into(),
            Self::Protected(violation) | Self::ProtectedDescendant(violation) => {
                format!("files: a path protected by {}", violation.rule)
            }
            Self::UnjournaledChange(_) => "files: a change that cannot be journaled".into(),
            Self::Host(host) => format!("net: {host}"),
            Self::PrivateAddress(host) => format!("net: {host} is not a public address"),
            Self::Method(method) => format!("net: the method {method}"),
            Self::Tcp(endpoint) => format!("tcp: {endpoint}"),
            Self::Socket => "net: a raw socket".into(),
            Self::Placeholder(name, location) => format!("secret: {name} {}", location.describe()),
            Self::Unsupported(feature, name) => format!("unsupported: {}", format_unsupported_feature(*feature, name)),
            Self::Sampling => "sampling".into(),
            Self::Limit(limit) => format!("limit: {}", limit.setting_name()),
        }
    }

    /// Returns the cause and the remedy, for the model to pass on to the user.
    pub fn explain(&self, policy: &Policy, home: &Home, directories: &OpenDirectories) -> String {
        // If the plugin requests the permission, `toolpen grant` needs no options.
        let format_grant = |operation: &str, is_needed: &dyn Fn(&Permission) -> bool, options: &[&str]| {
            let is_requested = policy.permission_requests.iter().any(|request| is_needed(&request.permission));
            format_missing_grant(policy, home, operation, if is_requested { &[] } else { options })
        };
        let format_directory_remedy = |which: &str| {
            let skipped: String = directories.skipped.iter().map(|sentence| format!("{sentence} ")).collect();
            let command = home.format_grant_command(&policy.name, &["--folder", "DIR"]);
            format!(
                "{skipped}The user can open {which} as a root in the client, under `folders` in toolpen.toml, or with: {command}"
            )
        };
        match self {
            Self::Files(needed) => {
                let operation = match policy.permissions.file_access() {
                    Some(_) => "write files: its access is read-only".into(),
                    None => format!("{} files", needed.as_str()),
                };
                let is_needed = |permission: &Permission| matches!(permission, Permission::Files(it) if it >= needed);
                format_grant(&operation, &is_needed, &["--files", needed.as_str()])
            }
            Self::NoDirectory => format!("No directory is open. {}", format_directory_remedy("one")),
            Self::OutsideDirectories => format!(
                "Access denied: the path leads outside the open directories ({}). {}",
                directories.format_list(),
                format_directory_remedy("another")
            ),
            Self::UnopenedPath(path, needed) => format_unopened_path(path, *needed, policy, home, directories),
            Self::PluginDirectory => {
                "That directory is read-only, because it overlaps toolpen's plugin directory or contains a file that is \
                 linked there, so a plugin could replace other plugins. The user can open a narrower directory."
                    .into()
            }
            Self::Link => "A plugin cannot create a link or move one, since other programs would follow it.".into(),
            Self::SpecialFile => {
                "A plugin can open only regular files and directories, and no pipe, socket or device.".into()
            }
            Self::AmbiguousName => {
                "A plugin cannot use a Windows short name, stream or drive inside a path, or a name that ends in a dot \
                 or a space. Use the file's full name."
                    .into()
            }
            Self::Protected(violation @ ProtectionViolation { rule, .. }) => {
                format!("Access denied: the path is {} by {rule}. {}", rule.level(), format_unprotect_hint(violation, policy, home))
            }
            Self::ProtectedDescendant(violation @ ProtectionViolation { rule, .. }) => format!(
                "Access denied: the directory cannot be moved, because a path in it is or would be {} by {rule}. {}",
                rule.level(),
                format_unprotect_hint(violation, policy, home)
            ),
            Self::UnjournaledChange(error) => format!(
                "The change was not made, because toolpen cannot journal it: {error}. The user can make {} writable, \
                 or free space on its disk.",
                home.root().display()
            ),
            Self::Host(host) => {
                // A user who granted some hosts of a requested wildcard is not advised to grant all of them.
                let is_needed = |permission: &Permission| {
                    matches!(permission, Permission::Host(rule) if host.parse().is_ok_and(|host| rule.satisfies_request(&host)))
                        && policy.permissions.is_undecided(permission)
                };
                format_grant(&format!("reach {host}"), &is_needed, &["--net", host])
            }
            Self::PrivateAddress(host) => {
                let operation = format!("reach {host}: a wildcard covers no loopback or private address");
                format_missing_grant(policy, home, &operation, &["--net", host])
            }
            Self::Method(method) => format!("A plugin cannot send {method} requests."),
            Self::Socket => {
                "A plugin cannot use raw sockets to listen, bind an address or send UDP. No grant allows it.".into()
            }
            Self::Tcp(endpoint) => {
                let operation = format!("use raw sockets or name lookups for {endpoint}, which `net` does not allow");
                format_missing_grant(policy, home, &operation, &["--tcp", endpoint])
            }
            Self::Placeholder(name, location) => location.explain(name, policy, home),
            Self::Unsupported(feature, name) => format!(
                "Plugin {} needs {}, which is not available in toolpen's sandbox. No grant allows it.",
                policy.name,
                format_unsupported_feature(*feature, name)
            ),
            Self::Sampling => {
                format_grant(&Permission::Sampling.to_string(), &|it| *it == Permission::Sampling, &["--sampling"])
            }
            Self::Limit(limit) => limit.explain(policy),
        }
    }
}
