//! The `[http]` table.

use std::net::IpAddr;

use anyhow::{Context, Error, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

use super::{BoundedCount, ByteCount, KIB, MIB, TimeSpan, ValueTemplate};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct HttpSettings {
    /// The URL that clients use, if the server is behind a proxy or a DNS name.
    pub url: Option<WebUrl>,
    /// Other names that clients may reach the server by.
    pub hosts: Vec<HostName>,
    /// Web pages that may call the server, such as "https://app.example.com".
    pub origins: Vec<WebUrl>,
    /// The bearer token. The default is one that toolpen makes, in secrets/http-token.
    pub token: Option<ValueTemplate>,
    /// The secret that encrypts a `requestState`, which replicas must share. The default is a new one at each start.
    pub sealing_key: Option<ValueTemplate>,
    /// Accepts the access tokens of an authorization server in place of the bearer token.
    pub oauth: Option<OAuthSettings>,
    /// Open connections. The default is 4096.
    pub connections: BoundedCount<1_000_000>,
    /// Connections that stay open for notifications. The default is 2048.
    pub streams: BoundedCount<1_000_000>,
    /// Requests in flight. The default is 8192.
    pub requests: BoundedCount<1_000_000>,
    /// Sessions of clients that open with `initialize`. The default is 10000.
    pub sessions: BoundedCount<1_000_000>,
    /// The largest request. The default is "32MiB".
    pub body_size: ByteCount<KIB, { 32 * MIB }>,
    /// Memory for large requests, and as much again for replies that are yet to be read. The default is "128MiB".
    pub buffer: ByteCount<{ 64 * KIB }>,
    /// How long a connection may idle, take over a request's body, or not read. The default is "75s".
    pub idle_timeout: TimeSpan,
    /// How long a session with no request and no stream is kept. The default is "1h".
    pub session_timeout: TimeSpan,
    /// How long running calls may go on after SIGTERM. The default is "1m".
    pub shutdown_timeout: TimeSpan,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            url: None,
            hosts: Vec::new(),
            origins: Vec::new(),
            token: None,
            sealing_key: None,
            oauth: None,
            connections: BoundedCount(4096),
            streams: BoundedCount(2048),
            requests: BoundedCount(8192),
            sessions: BoundedCount(10_000),
            body_size: ByteCount(32 * MIB),
            buffer: ByteCount(128 * MIB),
            // Longer than the minute for which proxies keep a connection, so that they close first.
            idle_timeout: TimeSpan::seconds(75),
            session_timeout: TimeSpan::seconds(3600),
            shutdown_timeout: TimeSpan::seconds(60),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct OAuthSettings {
    /// The authorization server, exactly as its tokens have it in `iss`.
    pub issuer: WebUrl,
    /// What a token's `aud` must contain. The default is the server's URL.
    pub audience: Option<String>,
    /// Scopes that every request needs.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// The claim that names the user. The default is "sub".
    pub user_claim: Option<String>,
    /// Where the issuer's keys are. The default is where its metadata says.
    pub jwks_url: Option<WebUrl>,
    /// How often the keys are fetched again, and so how long a withdrawn one is trusted. The default is "5m".
    pub refresh: Option<TimeSpan>,
}

/// An http or https URL with no query.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct WebUrl {
    /// OAuth compares URLs as strings, so a trailing `/` is significant.
    pub written: String,
    pub parsed: Url,
}

impl TryFrom<String> for WebUrl {
    type Error = Error;

    fn try_from(written: String) -> Result<Self> {
        let parsed = Url::parse(&written).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let parsed = parsed.context("this must be a URL like \"https://example.com\"")?;
        ensure!(!written.contains(['?', '#', '*']), "the URL cannot contain a `?`, `#` or `*`");
        Ok(Self { written, parsed })
    }
}

/// A name with no scheme or port.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct HostName(pub String);

impl TryFrom<String> for HostName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let host = Host::parse(&text).ok().filter(|_| !text.contains('*'));
        let host = host.with_context(|| format!("`{text}` is not a host; write one like \"mcp.example.com\""))?;
        Ok(Self(host.to_string()))
    }
}

pub fn is_loopback(url: &Url) -> bool {
    let is_loopback_address =
        |host: &str| host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    url.host_str().is_some_and(|host| host == "localhost" || is_loopback_address(host))
}
