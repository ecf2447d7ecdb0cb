//! Selects one of the commands that a package installs.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

/// `executables` maps each command to its target. Without `requested`, it returns the target that is named after the
/// package, or the only one, or the only one whose name mentions MCP.
pub fn select_executable<'a>(
    package_name: &str,
    executables: &BTreeMap<&str, &'a str>,
    requested: Option<&str>,
) -> Result<&'a str> {
    let names = executables.keys().copied().collect::<Vec<_>>().join(", ");
    if let Some(requested) = requested {
        let available = if names.is_empty() { "it has none".into() } else { format!("choose one of {names}") };
        let target = executables.get(requested).copied();
        return target
            .with_context(|| format!("{package_name} has no executable `{requested}` for --bin; {available}"));
    }
    let find_only_target = |keyword: &str| {
        let mut targets = executables.iter().filter(|(name, _)| name.contains(keyword)).map(|(_, target)| *target);
        targets.next().filter(|first| targets.all(|target| target == *first))
    };
    let namesake = executables.get(package_name.rsplit('/').next().unwrap_or(package_name)).copied();
    namesake
        .or_else(|| ["", "mcp"].into_iter().find_map(find_only_target))
        .with_context(|| format!("{package_name} has several executables; choose one of {names} with --bin"))
}
