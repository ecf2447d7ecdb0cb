//! Discovers and fetches the signing keys of an authorization server.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http_body_util::{BodyExt, Limited};
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use reqwest::Client;
use serde_json::Value;
use url::Url;

use crate::config::{OAuthSettings, WebUrl, is_loopback};

const ISSUER_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ISSUER_RESPONSE_BYTES: usize = 1 << 20;

pub struct OAuthIssuerClient {
    issuer_url: WebUrl,
    jwks_url: Option<Url>,
    client: Client,
}

impl OAuthIssuerClient {
    pub fn new(settings: &OAuthSettings) -> Result<Self> {
        let jwks_url = settings.jwks_url.as_ref().map(|url| url.parsed.clone());
        jwks_url.iter().chain([&settings.issuer.parsed]).try_for_each(require_secure_url)?;
        let client =
            Client::builder().timeout(ISSUER_REQUEST_TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { issuer_url: settings.issuer.clone(), jwks_url, client })
    }

    /// Returns the issuer's public signature keys, except those of an unsupported type.
    pub async fn fetch_keys(&self) -> Result<Vec<Jwk>> {
        let url = match &self.jwks_url {
            Some(url) => url.clone(),
            None => self.discover_jwks_url().await?,
        };
        let Value::Array(keys) = self.fetch_json(&url).await?["keys"].take() else { bail!("{url} lists no `keys`") };
        let is_public_signature_key = |key: &Jwk| {
            !matches!(key.algorithm, AlgorithmParameters::OctetKey(_))
                && key.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
        };
        let keys = keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
        Ok(keys.filter(is_public_signature_key).collect())
    }

    async fn discover_jwks_url(&self) -> Result<Url> {
        let mut errors = Vec::new();
        for url in list_issuer_metadata_urls(&self.issuer_url.parsed) {
            match self.fetch_json(&url).await {
                Ok(metadata) => {
                    let issuer = &metadata["issuer"];
                    ensure!(
                        *issuer == self.issuer_url.written,
                        "{url} names the issuer {issuer}; set `http.oauth.issuer` to that"
                    );
                    let jwks_url = metadata["jwks_uri"].as_str().and_then(|text| text.parse().ok());
                    let jwks_url =
                        jwks_url.with_context(|| format!("{url} has no `jwks_uri`; set `http.oauth.jwks-url`"))?;
                    return require_secure_url(&jwks_url).map(|()| jwks_url);
                }
                Err(error) => errors.push(format!("{error:#}")),
            }
        }
        bail!("found no metadata: {}", errors.join("; "))
    }

    async fn fetch_json(&self, url: &Url) -> Result<Value> {
        let response = self.client.get(url.clone()).send().await?;
        ensure!(response.status().is_success(), "{url} returned {}", response.status());
        let body = Limited::new(reqwest::Body::from(response), MAX_ISSUER_RESPONSE_BYTES).collect().await;
        let body = body.map_err(anyhow::Error::from_boxed).with_context(|| format!("cannot read {url}"))?;
        let document = serde_json::from_slice(&body.to_bytes()).ok().filter(Value::is_object);
        document.with_context(|| format!("{url} is not a JSON object"))
    }
}

/// An attacker who can modify the keys in transit can authenticate as any user.
fn require_secure_url(url: &Url) -> Result<()> {
    ensure!(url.scheme() == "https" || is_loopback(url), "{url} must use https, since toolpen fetches keys from it");
    Ok(())
}

/// Returns the metadata locations of RFC 8414 and OpenID Connect, in the order that MCP specifies.
fn list_issuer_metadata_urls(issuer_url: &Url) -> Vec<Url> {
    let path = issuer_url.path().trim_end_matches('/');
    let mut paths = vec![
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    paths.dedup();
    paths.iter().filter_map(|path| issuer_url.join(path).ok()).collect()
}
