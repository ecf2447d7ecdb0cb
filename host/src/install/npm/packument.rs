//! A registry's list of a package's versions, and the choice among them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use chrono::{DateTime, Utc};
use deno_semver::Version;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::integrity::Integrity;
use super::manifest::{NpmManifest, Requirement};
use crate::package::LockedDependency;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Packument {
    #[serde(rename = "dist-tags")]
    tags: BTreeMap<String, String>,
    /// A package can have thousands, so only the candidates are parsed.
    versions: BTreeMap<String, Box<RawValue>>,
    time: Value,
}

/// One published version.
#[derive(Clone)]
pub struct Release {
    pub name: String,
    pub version: Version,
    pub manifest: NpmManifest,
    pub tarball_url: String,
    pub integrity: Integrity,
}

impl Packument {
    /// Removes the versions that were published after `cutoff`.
    pub fn remove_versions_after(&mut self, cutoff: DateTime<Utc>) {
        let get_time = |version: &String| self.time[version].as_str()?.parse::<DateTime<Utc>>().ok();
        self.versions.retain(|version, _| get_time(version).is_none_or(|time| time <= cutoff));
    }

    /// Prefers a version in `lock`, then `latest`, then the highest that is not deprecated, as npm does.
    pub fn select_release(&self, requirement: &Requirement, lock: &[LockedDependency]) -> Result<Release> {
        let Requirement { name, version: range } = requirement;
        let parse_version = |text: &String| Version::parse_from_npm(text).ok();
        let tagged = self.tags.get(range.tag().unwrap_or("latest")).and_then(parse_version);
        let find_locked = |text: &str| lock.iter().find(|locked| locked.name == *name && locked.version == text);
        let is_candidate = |version: &Version, text: &str| match (range.tag(), &tagged) {
            // The cut-off may have removed the tagged version.
            (Some(_), Some(tagged)) => {
                version == tagged || (version < tagged && version.pre.is_empty()) || find_locked(text).is_some()
            }
            (Some(_), None) => false,
            (None, _) => range.matches(version) || (range.version_text() == "*" && tagged.as_ref() == Some(version)),
        };
        let versions = self.versions.iter().filter_map(|(text, json)| Some((parse_version(text)?, text, json)));
        let candidates = versions.filter(|(version, text, _)| is_candidate(version, text));
        let selected = candidates.max_by_key(|(version, text, json)| {
            let is_current = range.tag().is_some() || !is_deprecated(json);
            (find_locked(text).is_some(), is_current, tagged.as_ref() == Some(version), version.clone())
        });
        let Some((version, text, json)) = selected else {
            let latest = self.tags.get("latest").map(|latest| format!("; the latest is {latest}"));
            bail!("the registry has no version of {name} that matches `{range}`{}", latest.unwrap_or_default());
        };
        let manifest: NpmManifest = serde_json::from_str(json.get())?;
        let distribution = &manifest.0["dist"];
        let tarball_url = distribution["tarball"].as_str();
        let tarball_url =
            tarball_url.with_context(|| format!("the registry lists no tarball for {name}@{text}"))?.into();
        let integrity = (find_locked(text).and_then(|locked| Integrity::parse(&locked.integrity)))
            .or_else(|| Integrity::parse(distribution["integrity"].as_str()?))
            .or_else(|| Integrity::parse_sha1_hex(distribution["shasum"].as_str()?))
            .with_context(|| {
                format!("the registry lists no integrity hash for {name}@{text}, so it cannot be verified")
            })?;
        Ok(Release { name: name.clone(), version, manifest, tarball_url, integrity })
    }
}

fn is_deprecated(manifest_json: &RawValue) -> bool {
    let has_message = |manifest: Value| manifest["deprecated"].as_str().is_some_and(|message| !message.is_empty());
    manifest_json.get().contains("\"deprecated\"") && serde_json::from_str(manifest_json.get()).is_ok_and(has_message)
}

impl Release {
    /// Any version satisfies a dist-tag.
    pub fn satisfies(&self, Requirement { name, version: range }: &Requirement) -> bool {
        self.name == *name && (range.tag().is_some() || range.version_text() == "*" || range.matches(&self.version))
    }

    pub fn to_locked_dependency(&self) -> LockedDependency {
        let (version, integrity) = (self.version.to_string(), self.integrity.to_string());
        LockedDependency { name: self.name.clone(), version, integrity }
    }
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}
