//! The text that a user reads before approving permissions, in a terminal or in an MCP client.

use super::{Access, Permission, PermissionRequest};

/// What an approval will allow.
pub struct ConsentText {
    pub heading: String,
    /// Each permission, with the plugin's reason in quotes or a note on where it comes from.
    pub rows: Vec<[String; 2]>,
    /// Sentences that follow the rows.
    pub warnings: Vec<String>,
}

impl ConsentText {
    /// `existing` is what the settings already grant, which the approval extends to this build if `is_new_build`.
    /// `replaced` is the part of it that the approval removes.
    pub fn new(
        plugin: &str,
        build: &str,
        requests: &[PermissionRequest],
        existing: &[Permission],
        replaced: &[Permission],
        is_new_build: bool,
    ) -> Self {
        let requested = || requests.iter().map(|request| &request.permission);
        let is_retained = |permission: &&Permission| {
            !replaced.contains(permission) && !requested().any(|new| new.is_same_setting(permission))
        };
        let retained = || existing.iter().filter(is_retained);
        // Debug formatting escapes quotes and line breaks, so a reason cannot imitate toolpen's own text.
        let quote = |reason: &str| if reason.is_empty() { String::new() } else { format!("{reason:?}") };
        let origin = if is_new_build { "granted to an earlier build" } else { "already granted" };
        let rows = (requests.iter().map(|request| [request.permission.to_string(), quote(&request.reason)]))
            .chain(retained().map(|permission| [permission.to_string(), origin.into()]));
        let warnings = (replaced.iter().map(|permission| format!("It will no longer be able to {permission}.")))
            .chain(is_new_build.then(|| "Its file has changed since you approved it.".into()))
            .chain(list_permission_risks(requested().chain(retained())).into_iter().map(Into::into));
        Self {
            heading: format!("Plugin {plugin} (build {build}) will be able to"),
            rows: rows.collect(),
            warnings: warnings.collect(),
        }
    }
}

/// Returns what a user should know before granting `permissions` together.
pub fn list_permission_risks<'a>(permissions: impl IntoIterator<Item = &'a Permission>) -> Vec<&'static str> {
    let permissions: Vec<_> = permissions.into_iter().collect();
    let has = |predicate: fn(&Permission) -> bool| permissions.iter().copied().any(predicate);
    let risks = [
        (
            has(|it| matches!(it, Permission::Files(_)))
                && has(|it| matches!(it, Permission::Host(_) | Permission::Tcp(_))),
            "With files and network together, it can send any file that it can read to those hosts.",
        ),
        (
            has(|it| *it == Permission::Files(Access::Write)),
            "With write access it can delete files, fill the disk, or change source code that you later run.",
        ),
        (
            has(|it| matches!(it, Permission::Unprotect(_))),
            "Protected paths hold credentials or are executed by other programs, so they can lead out of the sandbox.",
        ),
        (
            has(|it| matches!(it, Permission::Tcp(_))),
            "Over TCP it can send anything that the service accepts, and toolpen cannot see or filter that.",
        ),
        (
            has(|it| matches!(it, Permission::Secret { .. })),
            "It never holds a secret, but can make any request that the secret authorizes.",
        ),
        (true, "It can remember what it reads, and its text can mislead the model."),
    ];
    risks.into_iter().filter_map(|(applies, risk)| applies.then_some(risk)).collect()
}
