//! Parses the source of an added plugin.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

use super::fetch::{FetchContext, PluginSource};
use super::npm::NpmSource;
use super::packaging::ServerLocation;
use super::prebuilt::{FIRST_PARTY_PLUGINS, FileSource, FirstPartySource, OciSource};
use super::pypi::PypiSource;
use crate::config::is_loopback;
use crate::home;
use crate::model::{Digest, normalize_plugin_name};
use crate::package::LanguageRuntime;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Source {
    FirstParty(FirstPartySource),
    File(FileSource),
    Url(Url),
    Oci(OciSource),
    Npm(NpmSource),
    Pypi(PypiSource),
}

impl Source {
    pub fn parse(argument: &str) -> Result<Self> {
        if FIRST_PARTY_PLUGINS.contains(&argument) {
            return Ok(Self::FirstParty(FirstPartySource(argument.into())));
        }
        if let Some(rest) = argument.strip_prefix("npm:") {
            return NpmSource::parse(rest).map(Self::Npm);
        }
        if let Some(rest) = argument.strip_prefix("pypi:") {
            return PypiSource::parse(rest).map(Self::Pypi);
        }
        let Some((scheme, rest)) = argument.split_once("://") else {
            let path = home::make_absolute(Path::new(argument))?;
            return Ok(Self::File(FileSource(dunce::simplified(&path).into())));
        };
        if scheme.eq_ignore_ascii_case("oci") {
            let reference = rest.parse().map_err(|reason| anyhow!("`{argument}` is not an OCI reference ({reason})"));
            let example = "write it like oci://registry.example.com/team/plugin:1.0";
            return reference.map(OciSource).map(Self::Oci).map_err(|error| anyhow!("{error}; {example}"));
        }
        let url = Url::parse(argument).with_context(|| format!("`{argument}` is not a URL"))?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "the URL contains credentials, which would be recorded and shown; download the file, then add the file"
        );
        match url.scheme() {
            "https" => Ok(Self::Url(url)),
            "http" if is_loopback(&url) => Ok(Self::Url(url)),
            "http" => bail!("a download over http:// can be modified in transit; use https://"),
            "file" => url
                .to_file_path()
                .map(FileSource)
                .map(Self::File)
                .map_err(|()| anyhow!("{url} is not a path on this machine")),
            other => {
                bail!("toolpen cannot install from {other}://; give a file, an https:// URL or an oci:// reference")
            }
        }
    }

    fn as_plugin_source(&self) -> &dyn PluginSource {
        match self {
            Self::FirstParty(source) => source,
            Self::File(source) => source,
            Self::Url(source) => source,
            Self::Oci(source) => source,
            Self::Npm(source) => source,
            Self::Pypi(source) => source,
        }
    }

    /// Returns the runtime and location of a server that toolpen packs, or `None` for a prebuilt component.
    pub fn get_server(&self) -> Option<(LanguageRuntime, &ServerLocation)> {
        match self {
            Self::Npm(NpmSource(location)) => Some((LanguageRuntime::JavaScript, location)),
            Self::Pypi(PypiSource(location)) => Some((LanguageRuntime::Python, location)),
            _ => None,
        }
    }

    /// Returns the plugin name to use without `--name`.
    pub fn derive_plugin_name(&self) -> Result<String> {
        normalize_plugin_name(&self.as_plugin_source().get_default_name())
            .map_err(|error| anyhow!("{error}, with --name"))
    }

    /// Returns the ID that all versions of one plugin share. State and grants pass only between equal IDs.
    pub fn compute_id(&self) -> String {
        format!("{:.32}", Digest::from_bytes(self.as_plugin_source().format_unversioned().as_bytes()).to_string())
    }

    pub async fn fetch_component(&self, context: &FetchContext<'_>) -> Result<Vec<u8>> {
        self.as_plugin_source().fetch_component(context).await
    }
}

/// [`Source::parse`] of the output returns an equal source.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_plugin_source().fmt(f)
    }
}

impl TryFrom<String> for Source {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        Self::parse(&text)
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse_source(argument: &str) -> Source {
        Source::parse(argument).unwrap()
    }

    #[test]
    fn the_name_is_the_last_path_segment() {
        for argument in
            ["a/My Tool.WASM", "https://example.com/v1/My%20Tool.wasm?x=a/b", "oci://example.com/a/my_tool:1"]
        {
            assert_eq!(parse_source(argument).derive_plugin_name().unwrap(), "my-tool");
        }
    }

    #[test]
    fn only_tags_of_one_repository_share_an_id() {
        let compute_id = |argument| parse_source(argument).compute_id();
        assert_eq!(compute_id("oci://example.com/a/b:1"), compute_id("oci://example.com/a/b:2"));
        assert_ne!(compute_id("oci://example.com/a/b"), compute_id("oci://example.com:5000/a/b"));
        assert_ne!(compute_id("https://example.com/get?id=1"), compute_id("https://example.com/get?id=2"));
        assert_ne!(compute_id("files"), compute_id("./files"));
        assert_eq!(compute_id("npm:@a/b@1.0.0"), compute_id("npm:@a/b"));
        assert_eq!(compute_id("npm:./a/"), compute_id("npm:./a"));
        assert_eq!(compute_id("pypi:A_b[c]==1.0"), compute_id("pypi:a-b"));
        assert_ne!(compute_id("npm:@a/b"), compute_id("npm:b"));
    }

    #[test]
    fn plain_http_is_for_loopback_only() {
        for host in ["localhost", "127.0.0.1:8080", "[::1]"] {
            assert!(Source::parse(&format!("http://{host}/a.wasm")).is_ok());
        }
        for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com", "localhost@example.com"] {
            assert!(Source::parse(&format!("http://{host}/a.wasm")).is_err());
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn a_serialized_source_round_trips(argument in "(oci://|https://|npm:@|npm:/|pypi:/|/|)example\\.com(/[a-c é%]{1,3}){1,2}(:v1|@1)?") {
            if let Ok(parsed) = Source::parse(&argument) {
                prop_assert_eq!(parse_source(&parsed.to_string()), parsed);
            }
        }
    }
}
