//! npm's settings, from `.npmrc` files and `npm_config_*` variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use regex::{Captures, Regex};
use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy};
use url::Url;

use crate::config::read_optional_file;
use crate::home::expand_tilde;

const DEFAULT_REGISTRY_URL: &str = "https://registry.npmjs.org/";
const VARIABLE_PREFIX: &str = "npm_config_";

static VARIABLE_REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^${}?]+)(\?)?\}").expect("the pattern is valid"));

pub struct NpmConfig {
    values: BTreeMap<String, String>,
}

impl NpmConfig {
    /// Variables override the file of the project that contains `directory`, then the user's, then the global one.
    pub fn load(directory: &Path) -> Result<Self> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((parse_variable_name(name.to_str()?)?, value.into_string().ok().filter(|value| !value.is_empty())?))
        });
        let mut config = Self { values: variables.collect() };
        let project_directory = directory.ancestors().find(|ancestor| ancestor.join("package.json").is_file());
        config.merge_file(Some(project_directory.unwrap_or(directory).join(".npmrc")))?;
        config.merge_file(expand_tilde(config.get_value("userconfig").unwrap_or("~/.npmrc").as_ref()).ok())?;
        config.merge_file(config.get_value("globalconfig").map(PathBuf::from).or_else(|| config.find_global_file()))?;
        Ok(config)
    }

    fn find_global_file(&self) -> Option<PathBuf> {
        let find_node_prefix =
            || Some(dunce::canonicalize(which::which("node").ok()?).ok()?.ancestors().nth(2)?.into());
        Some(self.get_value("prefix").map(PathBuf::from).or_else(find_node_prefix)?.join("etc").join("npmrc"))
    }

    /// Adds the keys of the file at `path` that have no value yet.
    fn merge_file(&mut self, path: Option<PathBuf>) -> Result<()> {
        let text = path.map(|path| read_optional_file(&path)).transpose()?.unwrap_or_default();
        for (key, value) in parse_npmrc(&text, |name| std::env::var(name).ok()) {
            self.values.entry(key).or_insert(value);
        }
        Ok(())
    }

    fn get_value(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).filter(|value| !matches!(*value, "" | "null"))
    }

    /// Returns a URL whose path ends in `/`.
    pub fn get_registry_url(&self, package_name: &str) -> Result<Url> {
        let scope_key = package_name.split_once('/').map(|(scope, _)| format!("{scope}:registry"));
        let key = scope_key.filter(|key| self.get_value(key).is_some()).unwrap_or("registry".into());
        let text = self.get_value(&key).unwrap_or(DEFAULT_REGISTRY_URL);
        let url = Url::parse(&format!("{}/", text.trim_end_matches('/'))).ok();
        url.filter(|url| matches!(url.scheme(), "http" | "https")).with_context(|| {
            format!("`{key}` in npm's settings is not an http:// or https:// URL; correct it in .npmrc")
        })
    }

    /// Returns the `Authorization` header that is configured for the longest prefix of `url`.
    pub fn get_authorization(&self, url: &Url) -> Option<String> {
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let location = format!("//{}{port}{}", url.host_str()?, url.path());
        let slash_indices = location.rmatch_indices('/').map(|(index, _)| index).filter(|index| *index > 1);
        slash_indices.flat_map(|index| [&location[..=index], &location[..index]]).find_map(|prefix| {
            let get_field = |field: &str| self.get_value(&format!("{prefix}:{field}"));
            let encode_credentials = || {
                let password = BASE64_STANDARD.decode(get_field("_password")?).ok()?;
                Some(BASE64_STANDARD.encode([get_field("username")?.as_bytes(), b":", &password].concat()))
            };
            let credentials = get_field("_auth").map(String::from).or_else(encode_credentials);
            let bearer = get_field("_authToken").map(|token| format!("Bearer {token}"));
            bearer.or(credentials.map(|credentials| format!("Basic {credentials}")))
        })
    }

    /// Returns the time after which published versions are ignored, from `before` or `min-release-age`.
    pub fn get_publication_cutoff(&self) -> Result<Option<DateTime<Utc>>> {
        if let Some(text) = self.get_value("before") {
            let date = text
                .parse()
                .or_else(|_| text.parse::<NaiveDate>().map(|date| date.and_time(Default::default()).and_utc()));
            return date.map(Some).context("`before` in npm's settings is invalid; write it like 2026-01-31");
        }
        let day_count = self.get_value("min-release-age").map(str::parse::<u16>).transpose();
        let day_count = day_count.context("`min-release-age` in npm's settings is not a number of days")?;
        Ok(day_count.map(|count| Utc::now() - TimeDelta::days(count.into())))
    }

    /// Applies the proxy and certificate settings. Without a proxy setting, `HTTPS_PROXY` and `NO_PROXY` apply.
    pub fn configure_client(&self, mut builder: ClientBuilder) -> Result<ClientBuilder> {
        if let Some(url) = self.get_value("https-proxy").or(self.get_value("proxy")).filter(|url| *url != "false") {
            let proxy =
                Proxy::all(url).ok().context("the proxy in npm's settings is not a URL; correct it in .npmrc")?;
            let exceptions = self.get_value("noproxy").map_or_else(NoProxy::from_env, NoProxy::from_string);
            builder = builder.proxy(proxy.no_proxy(exceptions));
        }
        let mut pem = self.get_value("ca").unwrap_or_default().as_bytes().to_vec();
        if let Some(path) = self.get_value("cafile") {
            let file = std::fs::read(expand_tilde(path.as_ref())?);
            let file = file.with_context(|| format!("cannot read {path}, the `cafile` of npm's settings"))?;
            ensure!(!file.is_empty(), "{path}, the `cafile` of npm's settings, is empty");
            pem.extend(b"\n".iter().chain(&file));
        }
        // Node ignores this variable if it names no file.
        let extra_file = std::env::var_os("NODE_EXTRA_CA_CERTS").and_then(|path| std::fs::read(path).ok());
        pem.extend(b"\n".iter().chain(extra_file.iter().flatten()));
        let certificates = Certificate::from_pem_bundle(&pem);
        let certificates =
            certificates.context("`ca`, `cafile` or NODE_EXTRA_CA_CERTS holds an invalid certificate")?;
        let accepts_invalid_certificates = self.get_value("strict-ssl") == Some("false");
        Ok(builder.tls_certs_merge(certificates).tls_danger_accept_invalid_certs(accepts_invalid_certificates))
    }
}

/// Returns the key that the environment variable `name` sets.
fn parse_variable_name(name: &str) -> Option<String> {
    let (prefix, key) = name.split_at_checked(VARIABLE_PREFIX.len())?;
    let normalize_key = || if key.starts_with("//") { key.into() } else { key.to_lowercase().replace('_', "-") };
    prefix.eq_ignore_ascii_case(VARIABLE_PREFIX).then(normalize_key)
}

/// The values of a repeated `key[]` are joined by line breaks. Sections are ignored, as by npm.
fn parse_npmrc(text: &str, get_variable: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
    let parse_word = |word: &str| {
        let word = word.trim();
        let unquoted = match word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            Some(inner) => inner.to_owned(),
            None => serde_json::from_str(word)
                .unwrap_or_else(|_| word.split([';', '#']).next().unwrap_or_default().trim_end().to_owned()),
        };
        let expand_reference = |reference: &Captures| {
            get_variable(&reference[1]).unwrap_or(if reference.get(2).is_some() { "" } else { &reference[0] }.into())
        };
        VARIABLE_REFERENCE.replace_all(&unquoted, expand_reference).into_owned()
    };
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).take_while(|line| !line.starts_with('['));
    let mut values = BTreeMap::<String, String>::new();
    for (key, value) in lines.filter(|line| !line.starts_with([';', '#'])).filter_map(|line| line.split_once('=')) {
        let (key, value) = (parse_word(key), parse_word(value));
        match key.strip_suffix("[]") {
            Some(key) => values.entry(key.into()).or_default().extend([&value, "\n"]),
            None => drop(values.insert(key, value)),
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse_config(text: &str) -> NpmConfig {
        NpmConfig { values: parse_npmrc(text, |name| (name == "TOKEN").then(|| "secret".into())) }
    }

    #[test]
    fn a_token_applies_only_below_its_host_port_and_path() {
        let config = parse_config("\u{feff}//example.com/team/:_authToken = \"${TOKEN}\"\r\n; comment\r\n");
        let get_authorization = |url: &str| config.get_authorization(&url.parse().unwrap());
        assert_eq!(get_authorization("https://example.com/team/a/-/a.tgz").unwrap(), "Bearer secret");
        for url in ["https://example.com/teams/a", "https://example.com:8443/team/a", "https://example.com.test/team/a"]
        {
            assert_eq!(get_authorization(url), None, "{url}");
        }
    }

    #[test]
    fn a_scope_selects_its_registry() {
        let config = parse_config("registry=https://a.test/npm # comment\n@team:registry='https://b.test'");
        assert_eq!(config.get_registry_url("@team/x").unwrap().as_str(), "https://b.test/");
        assert_eq!(config.get_registry_url("@other/x").unwrap().as_str(), "https://a.test/npm/");
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn a_quoted_value_round_trips(noise in "[^\\[]{0,30}", value in "[^$]{0,20}") {
            let text = format!("{noise}\nkey = {}", serde_json::json!(value));
            prop_assert_eq!(&parse_config(&text).values["key"], &value);
        }
    }
}
