//! toolpen as an OAuth 2.1 resource server.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::http::{HeaderValue, StatusCode};
use indexmap::IndexMap;
use jsonwebtoken::Header;
use jsonwebtoken::jwk::Jwk;
use parking_lot::{Mutex, RwLock};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use url::Url;

use super::issuer::OAuthIssuerClient;
use super::jwt::{AccessToken, validate_access_token};
use super::principal::{Principal, create_remote_session};
use crate::config::OAuthSettings;
use crate::model::{Digest, User};
use crate::protocol::{Server, Session};
use crate::transport::http::HttpError;
use crate::transport::http::monitoring::wait_for_startup;

pub const OAUTH_METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

const DEFAULT_JWKS_REFRESH_INTERVAL: Duration = Duration::from_mins(5);
/// Limits the rate of requests to the issuer, however many tokens name an unknown key.
const MIN_JWKS_REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// Proxies reject a long header. Without `scope` in the challenge, a client uses the scopes in the metadata.
const MAX_CHALLENGE_PARAMETER_SIZE: usize = 2048;
/// Applies to verified tokens, and separately to base sessions.
const MAX_OAUTH_CACHE_ENTRIES: usize = 4096;

pub struct OAuthAuthenticator {
    server: Arc<Server>,
    settings: OAuthSettings,
    /// The URLs of `/mcp` and `/sse`.
    resource_urls: [Url; 2],
    issuer: OAuthIssuerClient,
    /// Empty until the issuer has responded.
    key_set: RwLock<Arc<IssuerKeySet>>,
    refresh_requested: Notify,
    fetch_counts: watch::Sender<JwksFetchCounts>,
    /// Indexed by user and OAuth client id, so that kept instances outlive a token.
    base_sessions: Mutex<IndexMap<(User, String), Arc<Session>>>,
}

#[derive(Default)]
struct JwksFetchCounts {
    started: u64,
    finished: u64,
}

/// The cache of verified tokens is discarded with the keys that verified them.
#[derive(Default)]
struct IssuerKeySet {
    keys: Vec<Jwk>,
    verified_tokens: Mutex<IndexMap<Digest, Arc<Principal>>>,
}

impl IssuerKeySet {
    fn find_candidate_keys<'a>(&'a self, header: &'a Header) -> impl Iterator<Item = &'a Jwk> {
        self.keys.iter().filter(|key| header.kid.is_none() || key.common.key_id == header.kid)
    }
}

/// If `cache` is full, evicts its older half first.
fn get_or_insert_bounded<K: Hash + Eq, V>(cache: &mut IndexMap<K, V>, key: K, create: impl FnOnce() -> V) -> &V {
    if cache.len() >= MAX_OAUTH_CACHE_ENTRIES {
        cache.drain(..MAX_OAUTH_CACHE_ENTRIES / 2);
    }
    cache.entry(key).or_insert_with(create)
}

impl OAuthAuthenticator {
    pub fn new(server: &Arc<Server>, settings: &OAuthSettings, public_url: &Url) -> Result<Self> {
        let is_unspecified = matches!(public_url.host_str(), Some("0.0.0.0" | "[::]"));
        ensure!(!is_unspecified, "tokens name the server by its URL; set `http.url` to the one that clients use");
        Ok(Self {
            server: server.clone(),
            settings: settings.clone(),
            resource_urls: [public_url.clone(), public_url.join("sse")?],
            issuer: OAuthIssuerClient::new(settings)?,
            key_set: RwLock::default(),
            refresh_requested: Notify::new(),
            fetch_counts: watch::Sender::default(),
            base_sessions: Mutex::default(),
        })
    }

    /// While the issuer is unreachable, the last keys remain in use.
    pub async fn refresh_keys_periodically(&self) {
        let interval = self.settings.refresh.map_or(DEFAULT_JWKS_REFRESH_INTERVAL, |span| span.0);
        loop {
            self.fetch_counts.send_modify(|counts| counts.started += 1);
            match self.issuer.fetch_keys().await {
                Ok(keys) if keys == self.key_set.read().keys => {}
                Ok(keys) => *self.key_set.write() = IssuerKeySet { keys, ..IssuerKeySet::default() }.into(),
                Err(error) => crate::log::warn(&format!("Cannot get the keys of the OAuth issuer: {error:#}")),
            }
            self.fetch_counts.send_modify(|counts| counts.finished += 1);
            tokio::time::sleep(MIN_JWKS_REFRESH_INTERVAL).await;
            let remaining = interval.saturating_sub(MIN_JWKS_REFRESH_INTERVAL);
            tokio::time::timeout(remaining, self.refresh_requested.notified()).await.ok();
        }
    }

    /// Refreshes the keys first if `header` names an unknown one, since the issuer may just have rotated its keys.
    async fn get_key_set(&self, header: &Header) -> Arc<IssuerKeySet> {
        let has_key = || self.key_set.read().find_candidate_keys(header).next().is_some();
        if !has_key() {
            let mut fetch_counts = self.fetch_counts.subscribe();
            let started_count = fetch_counts.borrow().started;
            self.refresh_requested.notify_one();
            fetch_counts.wait_for(|counts| counts.finished > started_count || has_key()).await.ok();
        }
        self.key_set.read().clone()
    }

    pub async fn authenticate(&self, token: Option<&str>, request_path: &str) -> Result<Arc<Principal>, HttpError> {
        let Some(token) = token else {
            let message = "Sign in, and send `Authorization: Bearer TOKEN`.";
            return Err(self.build_unauthorized_error(request_path, None, message.into()).await);
        };
        let digest = Digest::from_bytes(token.as_bytes());
        let cached = self.key_set.read().verified_tokens.lock().get(&digest).cloned();
        match cached.filter(|principal| !principal.is_expired()) {
            Some(principal) => Ok(principal),
            None => Box::pin(self.verify_token(token, digest, request_path)).await,
        }
    }

    async fn verify_token(&self, token: &str, digest: Digest, request_path: &str) -> Result<Arc<Principal>, HttpError> {
        let reject = |reason: &str| {
            self.build_unauthorized_error(request_path, Some("invalid_token"), format!("The access token {reason}."))
        };
        let Ok(header) = jsonwebtoken::decode_header(token) else { return Err(reject("is not a signed JWT").await) };
        let key_set = self.get_key_set(&header).await;
        if key_set.keys.is_empty() {
            let message = "The server has no keys from the OAuth issuer; its log has the cause. Try again later.";
            return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        let validated = {
            let keys = key_set.find_candidate_keys(&header);
            validate_access_token(token, &header, keys, &self.settings, &self.list_audiences())
        };
        let access_token = match validated {
            Ok(access_token) => access_token,
            Err(reason) => return Err(reject(&reason).await),
        };
        if let Some(scope) = self.settings.scopes.iter().find(|scope| !access_token.scopes.contains(scope)) {
            let error = HttpError::new(StatusCode::FORBIDDEN, format!("The access token lacks the scope `{scope}`."));
            return Err(error.with_challenge(self.build_challenge(request_path, Some("insufficient_scope"), [])));
        }
        let principal = self.create_principal(access_token);
        Ok(get_or_insert_bounded(&mut key_set.verified_tokens.lock(), digest, || principal).clone())
    }

    fn list_audiences(&self) -> Vec<&str> {
        match &self.settings.audience {
            Some(audience) => vec![audience],
            None => self.resource_urls.iter().map(Url::as_str).collect(),
        }
    }

    fn create_principal(&self, AccessToken { user, client_id, scopes, expiry_time }: AccessToken) -> Arc<Principal> {
        let key = (user.clone(), client_id);
        let create_session = || create_remote_session(&self.server, user, true);
        let base_session = get_or_insert_bounded(&mut self.base_sessions.lock(), key, create_session).clone();
        Principal::new(base_session, scopes, Some(expiry_time))
    }

    /// A client accepts only metadata whose `resource` is the URL that it was configured with.
    fn get_resource_url(&self, request_path: &str) -> &Url {
        &self.resource_urls[usize::from(request_path.ends_with("/sse") || request_path.ends_with("/message"))]
    }

    /// A client can list only the plugins whose scopes it has, so every scope is advertised.
    async fn list_supported_scopes(&self) -> BTreeSet<String> {
        let catalog = wait_for_startup(&self.server).await;
        let plugin_scopes = catalog.snapshot.plugins.values().filter_map(|plugin| plugin.scope.as_ref());
        plugin_scopes.chain(&self.settings.scopes).cloned().collect()
    }

    pub async fn build_metadata(&self, request_path: &str) -> Value {
        json!({
            "resource": self.get_resource_url(request_path).as_str(),
            "resource_name": "toolpen",
            "authorization_servers": [self.settings.issuer.written],
            "scopes_supported": self.list_supported_scopes().await,
            "bearer_methods_supported": ["header"],
        })
    }

    async fn build_unauthorized_error(&self, request_path: &str, error: Option<&str>, message: String) -> HttpError {
        let scopes = self.list_supported_scopes().await;
        let challenge = self.build_challenge(request_path, error, scopes.iter().map(String::as_str));
        HttpError::new(StatusCode::UNAUTHORIZED, message).with_challenge(challenge)
    }

    /// Returns a `WWW-Authenticate` value that requests `scopes` and the scopes that every request needs.
    pub fn build_challenge<'a>(
        &'a self,
        request_path: &str,
        error: Option<&str>,
        scopes: impl IntoIterator<Item = &'a str>,
    ) -> Option<HeaderValue> {
        let scopes: BTreeSet<_> = scopes.into_iter().chain(self.settings.scopes.iter().map(String::as_str)).collect();
        let scopes = Vec::from_iter(scopes).join(" ");
        let resource_url = self.get_resource_url(request_path);
        let (origin, path) = (resource_url.origin().ascii_serialization(), resource_url.path().trim_end_matches('/'));
        let metadata_url = format!("{origin}{OAUTH_METADATA_PATH}{path}");
        let parameters: Vec<_> =
            [("error", error.unwrap_or_default()), ("resource_metadata", &metadata_url), ("scope", &scopes)]
                .iter()
                .filter(|(_, value)| (1..=MAX_CHALLENGE_PARAMETER_SIZE).contains(&value.len()))
                .map(|(name, value)| format!("{name}={value:?}"))
                .collect();
        format!("Bearer {}", parameters.join(", ")).try_into().ok()
    }
}
