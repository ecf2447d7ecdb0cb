//! Authenticates with the server's own bearer token, and reloads the token when its file changes.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderValue, StatusCode};
use parking_lot::Mutex;

use super::principal::Principal;
use super::secrets::{BearerTokenSource, TokenFileVersion};
use crate::model::Digest;
use crate::protocol::Server;
use crate::transport::http::HttpError;

/// A periodic reload ends the old token's streams when no request arrives, and detects a rewrite that leaves the
/// file's metadata unchanged.
const BEARER_TOKEN_RELOAD_INTERVAL: Duration = Duration::from_secs(1);

pub struct BearerAuthenticator {
    server: Arc<Server>,
    source: BearerTokenSource,
    current: Mutex<LoadedBearerToken>,
}

struct LoadedBearerToken {
    file_versions: Vec<Option<TokenFileVersion>>,
    /// Comparing digests leaks nothing through timing. It is `None` while the source has no valid token.
    digest: Option<Digest>,
    principal: Arc<Principal>,
}

impl BearerAuthenticator {
    pub fn new(server: &Arc<Server>, source: BearerTokenSource) -> Self {
        let current = LoadedBearerToken {
            file_versions: source.read_file_versions(),
            digest: source.read_token().ok().map(|token| Digest::from_bytes(token.as_bytes())),
            principal: Principal::for_home_owner(server, true),
        };
        Self { server: server.clone(), source, current: current.into() }
    }

    pub fn authenticate(&self, token: Option<&str>) -> Result<Arc<Principal>, HttpError> {
        let challenge = match token {
            Some(token) if let Some(principal) = self.find_principal(token) => return Ok(principal),
            Some(_) => r#"Bearer realm="toolpen", error="invalid_token""#,
            None => r#"Bearer realm="toolpen""#,
        };
        let message = "Send `Authorization: Bearer TOKEN`. toolpen prints the location of its token when it starts.";
        Err(HttpError::new(StatusCode::UNAUTHORIZED, message).with_challenge(Some(HeaderValue::from_static(challenge))))
    }

    pub async fn reload_periodically(&self) {
        loop {
            tokio::time::sleep(BEARER_TOKEN_RELOAD_INTERVAL).await;
            self.reload_token(&mut self.current.lock());
        }
    }

    fn find_principal(&self, token: &str) -> Option<Arc<Principal>> {
        let (digest, file_versions) = (Digest::from_bytes(token.as_bytes()), self.source.read_file_versions());
        let current = &mut *self.current.lock();
        if current.file_versions != file_versions {
            self.reload_token(current);
        }
        (current.digest == Some(digest)).then(|| current.principal.clone())
    }

    fn reload_token(&self, current: &mut LoadedBearerToken) {
        // The metadata is read first, so that a concurrent write causes another reload.
        current.file_versions = self.source.read_file_versions();
        let token = self.source.read_token();
        let digest = token.as_ref().ok().map(|token| Digest::from_bytes(token.as_bytes()));
        if digest == current.digest {
            return;
        }
        if let Err(error) = token {
            crate::log::warn(&format!("No bearer token is accepted until this is fixed: {error:#}"));
        }
        current.principal.revoke();
        (current.digest, current.principal) = (digest, Principal::for_home_owner(&self.server, true));
    }
}
