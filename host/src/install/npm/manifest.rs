//! `package.json`, and the dependencies that it declares.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use deno_semver::VersionReq;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::install::packaging::read_json_file;

static PACKAGE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(@[A-Za-z0-9_~-][A-Za-z0-9._~-]*/)?[A-Za-z0-9_~-][A-Za-z0-9._~-]*$").expect("the pattern is valid")
});

/// Published manifests have fields of every wrong type, which npm ignores. So this keeps the JSON.
#[derive(Clone, Default, Deserialize)]
pub struct NpmManifest(pub Value);

#[derive(Clone, Copy, PartialEq)]
pub enum DependencyKind {
    Required,
    Optional,
    Peer,
    OptionalPeer,
}

#[derive(Clone)]
pub struct Dependency {
    /// The directory under `node_modules`, which differs from the package's name for an alias.
    pub alias: String,
    pub specifier: String,
    pub kind: DependencyKind,
}

#[derive(Clone)]
pub struct Requirement {
    pub name: String,
    /// A range or a dist-tag.
    pub version: VersionReq,
}

impl NpmManifest {
    pub fn read(directory: &Path) -> Result<Self> {
        read_json_file(&directory.join("package.json")).map(Self)
    }

    pub fn get_string(&self, key: &str) -> Option<&str> {
        self.0[key].as_str()
    }

    pub fn iter_string_entries(&self, key: &str) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.0[key].as_object().into_iter().flatten();
        entries.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }

    /// Returns the dependencies in alphabetical order, without those that the package's tarball bundles.
    pub fn list_dependencies(&self) -> Vec<Dependency> {
        use DependencyKind::{Optional, OptionalPeer, Peer, Required};

        let bundled = self.0.get("bundleDependencies").unwrap_or(&self.0["bundledDependencies"]);
        let mut dependencies = BTreeMap::new();
        for (key, kind) in [("peerDependencies", Peer), ("dependencies", Required), ("optionalDependencies", Optional)]
        {
            for (alias, specifier) in self.iter_string_entries(key) {
                let is_optional_peer = kind == Peer && self.0["peerDependenciesMeta"][alias]["optional"] == true;
                let kind = if is_optional_peer { OptionalPeer } else { kind };
                let is_bundled = bundled
                    .as_array()
                    .map_or(kind == Required && *bundled == true, |names| names.iter().any(|name| name == alias));
                if !is_bundled {
                    dependencies.insert(alias, Dependency { alias: alias.into(), specifier: specifier.into(), kind });
                }
            }
        }
        dependencies.into_values().collect()
    }

    /// Whether the package is for certain systems or processors only, as prebuilt binaries are.
    pub fn is_platform_specific(&self) -> bool {
        let lists_platform = |key: &&str| {
            let values = self.0[key].as_array().map_or(std::slice::from_ref(&self.0[key]), Vec::as_slice);
            values.iter().filter_map(Value::as_str).any(|value| !value.starts_with('!') && value != "any")
        };
        ["os", "cpu", "libc"].iter().any(lists_platform)
    }
}

impl Dependency {
    pub fn parse_requirement(&self) -> Result<Requirement> {
        validate_package_name(&self.alias)?;
        match self.specifier.trim().strip_prefix("npm:").map(split_package_specifier) {
            Some((name, version)) => Requirement::parse(name, version.unwrap_or_default()),
            None => Requirement::parse(&self.alias, &self.specifier),
        }
    }
}

impl Requirement {
    pub fn parse(name: &str, version: &str) -> Result<Self> {
        validate_package_name(name)?;
        let unsupported_kind = match version.trim().split_once(':').map(|(scheme, _)| scheme) {
            Some("file" | "link" | "workspace" | "catalog") => "a local package",
            Some("http" | "https") => "a URL",
            None if version.starts_with(['.', '/']) => "a local package",
            None if !version.contains('/') => {
                let parsed = VersionReq::parse_from_npm(if version.trim().is_empty() { "*" } else { version }).ok();
                let parsed = parsed.with_context(|| format!("`{version}` is not a version, range or tag of {name}"))?;
                return Ok(Self { name: name.into(), version: parsed });
            }
            _ => "a git repository",
        };
        bail!("{name} is {unsupported_kind} (`{version}`), and toolpen installs dependencies only from a registry")
    }
}

/// Splits `NAME[@VERSION]`, where `NAME` may start with `@`.
pub fn split_package_specifier(specifier: &str) -> (&str, Option<&str>) {
    match specifier.match_indices('@').find(|(index, _)| *index > 0) {
        Some((index, _)) => (&specifier[..index], Some(&specifier[index + 1..])),
        None => (specifier, None),
    }
}

/// A valid name is also safe as a relative path and in a URL.
pub fn validate_package_name(name: &str) -> Result<()> {
    ensure!(name.len() <= 214 && PACKAGE_NAME.is_match(name), "{name:?} is not the name of an npm package");
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn an_accepted_dependency_stays_inside_node_modules(alias in "[@a./\\\\]{1,6}", specifier in "(npm:)?[@a./^1 ]{0,6}") {
            let dependency = Dependency { alias: alias.clone(), specifier, kind: DependencyKind::Required };
            if let Ok(requirement) = dependency.parse_requirement() {
                for name in [alias, requirement.name] {
                    prop_assert!(Path::new(&name).components().all(|part| matches!(part, Component::Normal(_))));
                }
            }
        }
    }
}
