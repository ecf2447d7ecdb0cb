//! One client's connection, and its requests in flight.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::{AbortHandle, Abortable, BoxFuture, ready};
use http::HeaderMap;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::dispatch::RequestContext;
use super::legacy::LegacySession;
use super::message::{IncomingPayload, Message};
use super::request::Notification;
use super::{ClientSender, Reply, Server};
use crate::call::{Caller, OAuthScopes};
use crate::catalog::UserCatalogView;
use crate::model::{ClientId, User};

/// What the transport knows about the client.
#[derive(Clone)]
pub struct PeerInfo {
    pub user: User,
    /// See [`Caller::is_local`].
    pub is_local: bool,
    /// False if the client's requests cannot be distinguished from those of other clients.
    pub keeps_instances: bool,
}

pub struct Session {
    pub(super) server: Arc<Server>,
    pub(super) caller: Caller,
    /// The session that owns the kept instances, if this one was forked from it.
    parent: Option<Arc<Self>>,
    pub(super) legacy: LegacySession,
    /// The `Mcp-Param-*` headers of the one HTTP request that a forked session serves.
    pub(super) parameter_headers: OnceLock<HeaderMap>,
    running_requests: Mutex<HashMap<Value, AbortHandle>>,
    pub(super) closed: CancellationToken,
}

/// Resolves to `None` for a cancelled request. Dropping it cancels the request.
pub type PendingReply = BoxFuture<'static, Option<Reply>>;

impl Session {
    pub fn new(server: &Arc<Server>, peer: &PeerInfo) -> Arc<Self> {
        let view = server.services.registry.get_view(&peer.user);
        Self::from_caller(server, Caller::new(view, peer.is_local, peer.keeps_instances.then(ClientId::unique)), None)
    }

    /// Returns a session for one request, which shares only the user and the kept instances with this one.
    pub fn fork_for_request(self: &Arc<Self>) -> Arc<Self> {
        Self::from_caller(&self.server, self.caller.fork(), Some(self.clone()))
    }

    fn from_caller(server: &Arc<Server>, caller: Caller, parent: Option<Arc<Self>>) -> Arc<Self> {
        let (legacy, parameter_headers, running_requests, closed) = Default::default();
        Arc::new(Self { server: server.clone(), caller, parent, legacy, parameter_headers, running_requests, closed })
    }

    pub fn view(&self) -> &Arc<UserCatalogView> {
        &self.caller.view
    }

    /// Handles notifications and responses at once, in order of arrival. For a request it returns the future reply.
    pub fn receive(
        self: &Arc<Self>,
        payload: IncomingPayload,
        sender: &Arc<dyn ClientSender>,
        scopes: &OAuthScopes,
    ) -> Option<PendingReply> {
        match payload {
            IncomingPayload::Single(message) => self.receive_message(message, sender, scopes),
            IncomingPayload::Batch(members) => self.receive_batch(members, sender, scopes),
        }
    }

    pub(super) fn receive_message(
        self: &Arc<Self>,
        message: Message,
        sender: &Arc<dyn ClientSender>,
        scopes: &OAuthScopes,
    ) -> Option<PendingReply> {
        match message {
            Message::Request(message) => {
                let (cancellation, registration) = AbortHandle::new_pair();
                return Some(
                    match RequestContext::accept_request(self, *message, (sender, scopes), cancellation.clone()) {
                        Ok((context, request)) => {
                            self.running_requests.lock().insert(context.id.clone(), cancellation);
                            Abortable::new(context.handle_request(request), registration).map(Result::ok).boxed()
                        }
                        Err(error_reply) => ready(Some(error_reply)).boxed(),
                    },
                );
            }
            Message::Notification(Notification::Initialized) => self.prefetch_roots(&**sender),
            Message::Notification(Notification::RootsChanged) => {
                self.invalidate_roots();
                self.prefetch_roots(&**sender);
            }
            Message::Notification(Notification::Cancelled { request_id }) => {
                self.unregister_request(&request_id).inspect(AbortHandle::abort);
            }
            Message::Notification(Notification::Ignored) => {}
            Message::Response { id, result } => self.receive_response(&id, result),
        }
        None
    }

    pub(super) fn unregister_request(&self, id: &Value) -> Option<AbortHandle> {
        self.running_requests.lock().remove(id)
    }

    /// Ends the notification streams and the waits for the client. Calls continue.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Cancels every request, with no reply, and returns their ids.
    pub fn abort(&self) -> Vec<Value> {
        self.close();
        let running = std::mem::take(&mut *self.running_requests.lock());
        running.values().for_each(AbortHandle::abort);
        running.into_keys().collect()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(client_id) = self.caller.client_id.filter(|_| self.parent.is_none()) {
            self.server.services.sandbox.pool.release_client(client_id);
        }
    }
}
