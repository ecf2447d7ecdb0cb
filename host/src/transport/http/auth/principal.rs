//! The identity that a valid token establishes.

use std::sync::Arc;
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use crate::call::OAuthScopes;
use crate::model::User;
use crate::protocol::{PeerInfo, Server, Session};

pub struct Principal {
    /// It handles no request itself, and owns the kept instances of the requests that have no session.
    base_session: Arc<Session>,
    pub scopes: OAuthScopes,
    expiry_time: Option<SystemTime>,
    revocation: CancellationToken,
}

impl Principal {
    pub(super) fn new(base_session: Arc<Session>, scopes: OAuthScopes, expiry_time: Option<SystemTime>) -> Arc<Self> {
        Arc::new(Self { base_session, scopes, expiry_time, revocation: CancellationToken::new() })
    }

    /// Creates a principal with every scope, and the same state as a stdio client.
    pub(super) fn for_home_owner(server: &Arc<Server>, keeps_instances: bool) -> Arc<Self> {
        Self::new(create_remote_session(server, User::default(), keeps_instances), OAuthScopes::default(), None)
    }

    pub fn user(&self) -> &User {
        &self.base_session.view().user
    }

    pub fn create_session(&self, server: &Arc<Server>) -> Arc<Session> {
        create_remote_session(server, self.user().clone(), true)
    }

    /// Creates the session of one stateless request.
    pub fn create_request_session(&self) -> Arc<Session> {
        self.base_session.fork_for_request()
    }

    pub(super) fn is_expired(&self) -> bool {
        self.expiry_time.is_some_and(|time| time <= SystemTime::now())
    }

    /// Ends the notification streams that the token opened.
    pub(super) fn revoke(&self) {
        self.revocation.cancel();
    }

    /// Waits until the token has expired or has been replaced.
    pub async fn wait_for_expiry(&self) {
        let revoked = self.revocation.cancelled();
        match self.expiry_time.map(|time| time.duration_since(SystemTime::now()).unwrap_or_default()) {
            Some(remaining) => tokio::time::timeout(remaining, revoked).await.unwrap_or_default(),
            None => revoked.await,
        }
    }
}

pub(super) fn create_remote_session(server: &Arc<Server>, user: User, keeps_instances: bool) -> Arc<Session> {
    Session::new(server, &PeerInfo { user, is_local: false, keeps_instances })
}
