//! The validated value types of the settings.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::PluginSettings;
use crate::home::{Home, expand_tilde};
use crate::model::normalize_plugin_name;
use crate::permissions::HostRule;

pub const KIB: u64 = 1024;
pub const MIB: u64 = 1024 * KIB;

/// A size such as "256MiB".
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct ByteCount<const MIN: u64 = 0, const MAX: u64 = { u64::MAX }>(pub u64);

impl<const MIN: u64, const MAX: u64> ByteCount<MIN, MAX> {
    pub fn bytes(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl<const MIN: u64, const MAX: u64> TryFrom<String> for ByteCount<MIN, MAX> {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let size: ByteSize = text.parse().map_err(|_| anyhow!("`{text}` is not a size; write one like \"256MiB\""))?;
        ensure!((MIN..=MAX).contains(&size.0), "the size must be from {} to {}", ByteSize(MIN), ByteSize(MAX));
        Ok(Self(size.0))
    }
}

impl<const MIN: u64, const MAX: u64> fmt::Display for ByteCount<MIN, MAX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = ByteSize(self.0).display();
        f.write_str(&if self.0.is_multiple_of(KIB) { size.iec() } else { size.si() }.to_string().replace(".0 ", " "))
    }
}

/// A duration such as "30s" or "2m".
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct TimeSpan(pub Duration);

impl TimeSpan {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl TryFrom<String> for TimeSpan {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let span = humantime::parse_duration(&text).ok();
        let span = span.with_context(|| format!("`{text}` is not a duration; write one like \"30s\""))?;
        ensure!(!span.is_zero() && span <= Duration::from_hours(30 * 24), "the time must be above 0s and at most 30d");
        Ok(Self(span))
    }
}

impl fmt::Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "i64")]
#[schemars(inline, extend("minimum" = 1, "maximum" = MAX))]
pub struct BoundedCount<const MAX: usize>(pub usize);

impl<const MAX: usize> TryFrom<i64> for BoundedCount<MAX> {
    type Error = Error;

    fn try_from(number: i64) -> Result<Self> {
        let count = usize::try_from(number).ok().filter(|count| (1..=MAX).contains(count));
        count.map(Self).with_context(|| format!("the number must be from 1 to {MAX}"))
    }
}

/// An absolute path, or one that starts with `~`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct DirectoryPath(pub PathBuf);

impl TryFrom<String> for DirectoryPath {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let path = expand_tilde(Path::new(&text))?;
        ensure!(path.is_absolute(), "`{text}` is a relative path; write it in full, or from `~/`");
        Ok(Self(path))
    }
}

/// ASCII letters, digits, `-` and `_`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct NamePrefix(pub String);

impl TryFrom<String> for NamePrefix {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let valid = text.len() <= 32 && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        ensure!(valid, "a prefix has at most 32 ASCII letters, digits, `-` and `_`");
        Ok(Self(text))
    }
}

/// A host rule without a wildcard, for a header that toolpen adds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "HostRule")]
pub struct HeaderHost(pub HostRule);

impl TryFrom<HostRule> for HeaderHost {
    type Error = Error;

    fn try_from(rule: HostRule) -> Result<Self> {
        ensure!(!rule.is_wildcard(), "a header goes to one host; write its name in place of `{rule}`");
        Ok(Self(rule))
    }
}

/// A host rule without a wildcard, to which toolpen sends a secret.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "HostRule")]
pub struct SecretHost(pub HostRule);

impl TryFrom<HostRule> for SecretHost {
    type Error = Error;

    fn try_from(rule: HostRule) -> Result<Self> {
        ensure!(!rule.is_wildcard(), "a secret goes only to named hosts; write each name in place of `{rule}`");
        Ok(Self(rule))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct HeaderKey(pub String);

impl TryFrom<String> for HeaderKey {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        http::HeaderName::try_from(&text).ok().with_context(|| format!("`{text}` is not the name of a header"))?;
        Ok(Self(text))
    }
}

/// Text that may contain `${VARIABLE}` or `${file:PATH}`. `$${` stands for `${`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct ValueTemplate(Vec<TemplatePart>);

#[derive(Clone, Debug, PartialEq)]
enum TemplatePart {
    Text(String),
    Variable(String),
    File(PathBuf),
}

impl TryFrom<String> for ValueTemplate {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let mut parts = Vec::new();
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                parts.push(TemplatePart::Text(format!("{before}${{")));
                rest = after;
                continue;
            }
            let (inside, after) = after.split_once('}').context("a `${` has no `}`; write `$${` to mean it as text")?;
            parts.push(TemplatePart::Text(before.into()));
            parts.push(match inside.strip_prefix("file:") {
                Some(path) => TemplatePart::File(expand_tilde(Path::new(path))?),
                None if is_variable_name(inside) => TemplatePart::Variable(inside.into()),
                None => bail!("`${{…}}` must contain a variable's name or `file:PATH`"),
            });
            rest = after;
        }
        parts.push(TemplatePart::Text(rest.into()));
        Ok(Self(parts))
    }
}

pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl ValueTemplate {
    /// Escapes `text` so that it expands to itself.
    pub fn escape(text: &str) -> String {
        text.replace("${", "$${")
    }

    pub fn from_literal(text: &str) -> Self {
        Self(vec![TemplatePart::Text(text.into())])
    }

    /// Returns the files that this template reads.
    pub fn list_files(&self, home: &Home) -> impl Iterator<Item = PathBuf> {
        self.0.iter().filter_map(|part| match part {
            TemplatePart::File(path) => Some(home.root().join(path)),
            _ => None,
        })
    }

    /// Substitutes variables and files. A relative path is resolved against the home.
    pub fn expand(&self, home: &Home) -> Result<String> {
        let expand = |part: &TemplatePart| match part {
            TemplatePart::Text(text) => Ok(text.clone()),
            TemplatePart::Variable(name) => {
                std::env::var(name).ok().with_context(|| format!("the variable {name} is not set"))
            }
            TemplatePart::File(path) => {
                let path = home.root().join(path);
                let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
                Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
            }
        };
        self.0.iter().map(expand).collect()
    }
}

/// Normalizes the keys like file names, so that `[plugins.My_Tool]` applies to `My_Tool.wasm`.
pub(super) fn deserialize_plugin_tables<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, PluginSettings>, D::Error> {
    #[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
    #[serde(try_from = "String")]
    struct Key(String, String);

    impl TryFrom<String> for Key {
        type Error = Error;

        fn try_from(raw_key: String) -> Result<Self> {
            Ok(Self(normalize_plugin_name(&raw_key)?, raw_key))
        }
    }

    let mut plugins = BTreeMap::new();
    for (Key(name, raw_key), settings) in BTreeMap::deserialize(from)? {
        if plugins.insert(name.clone(), settings).is_some() {
            let message = format!("[plugins.{raw_key}] is a second table for the plugin `{name}`; merge the two");
            return Err(serde::de::Error::custom(message));
        }
    }
    Ok(plugins)
}
