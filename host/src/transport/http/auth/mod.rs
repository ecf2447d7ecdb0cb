//! Authenticates requests. A client's token never leaves this module.

mod bearer;
mod issuer;
mod jwt;
mod oauth;
mod principal;
mod secrets;

use std::sync::Arc;

use anyhow::Result;
use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use futures::future::{OptionFuture, join};
use serde_json::Value;
use url::Url;

use self::bearer::BearerAuthenticator;
pub use self::oauth::OAUTH_METADATA_PATH;
use self::oauth::OAuthAuthenticator;
pub use self::principal::Principal;
pub use self::secrets::{BearerTokenSource, expand_secret_setting};
use super::{HttpError, HttpState, HttpStateExtractor};
use crate::config::HttpSettings;
use crate::protocol::{Reply, Server};

pub struct Authenticator {
    local: LocalAuthentication,
    /// If present, it authenticates MCP requests, and `local` authenticates only `/metrics`.
    oauth: Option<OAuthAuthenticator>,
}

/// How a request authenticates as the owner of the toolpen home.
enum LocalAuthentication {
    BearerToken(BearerAuthenticator),
    /// `--no-auth`: every request has this principal.
    Disabled(Arc<Principal>),
}

impl Authenticator {
    pub fn new(
        server: &Arc<Server>,
        settings: &HttpSettings,
        public_url: &Url,
        token_source: Option<BearerTokenSource>,
    ) -> Result<Self> {
        let local = match token_source {
            Some(source) => LocalAuthentication::BearerToken(BearerAuthenticator::new(server, source)),
            None => LocalAuthentication::Disabled(Principal::for_home_owner(server, false)),
        };
        let oauth = settings.oauth.as_ref().map(|oauth| OAuthAuthenticator::new(server, oauth, public_url));
        Ok(Self { local, oauth: oauth.transpose()? })
    }

    /// Accepts a request that has the server's own token.
    pub fn authenticate_with_bearer_token(&self, headers: &HeaderMap) -> Result<Arc<Principal>, HttpError> {
        match &self.local {
            LocalAuthentication::BearerToken(bearer) => bearer.authenticate(parse_bearer_token(headers)),
            LocalAuthentication::Disabled(principal) => Ok(principal.clone()),
        }
    }

    /// Converts the reply to a call whose plugin requires a scope that the principal lacks.
    pub fn build_insufficient_scope_error(&self, reply: Reply) -> HttpError {
        let scope = reply.error.as_ref().and_then(|error| error.data.as_ref()?["scope"].as_str());
        let challenge =
            self.oauth.as_ref().and_then(|oauth| oauth.build_challenge("/mcp", Some("insufficient_scope"), scope));
        HttpError::from_reply(StatusCode::FORBIDDEN, reply).with_challenge(challenge)
    }

    /// Reloads the bearer token and the issuer's keys periodically.
    pub async fn refresh_credentials(&self) {
        let token_task = match &self.local {
            LocalAuthentication::BearerToken(bearer) => Some(bearer.reload_periodically()),
            LocalAuthentication::Disabled(_) => None,
        };
        let key_task = self.oauth.as_ref().map(OAuthAuthenticator::refresh_keys_periodically);
        join(OptionFuture::from(token_task), OptionFuture::from(key_task)).await;
    }
}

fn parse_bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_start())
}

/// An extractor that rejects a request without valid credentials.
pub struct Authenticated(pub Arc<Principal>);

impl FromRequestParts<&'static HttpState> for Authenticated {
    type Rejection = HttpError;

    async fn from_request_parts(request: &mut Parts, state: &&'static HttpState) -> Result<Self, HttpError> {
        match &state.authenticator.oauth {
            Some(oauth) => oauth.authenticate(parse_bearer_token(&request.headers), request.uri.path()).await.map(Self),
            None => state.authenticator.authenticate_with_bearer_token(&request.headers).map(Self),
        }
    }
}

pub async fn handle_oauth_metadata_request(
    State(state): HttpStateExtractor,
    request: Parts,
) -> Result<Json<Value>, HttpError> {
    let Some(oauth) = &state.authenticator.oauth else {
        return Err(HttpError::new(StatusCode::NOT_FOUND, "This server does not use OAuth."));
    };
    Ok(Json(oauth.build_metadata(request.uri.path()).await))
}
