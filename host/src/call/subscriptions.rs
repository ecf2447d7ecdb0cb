//! What a client expects from its servers between calls: resource updates and log messages.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::broadcast;

use crate::model::{ClientId, LogLevel};
use crate::sandbox::Sandbox;

const MAX_QUEUED_LOG_MESSAGES: usize = 64;

pub struct ClientSubscriptions {
    /// The number of subscriptions to each URI.
    uri_counts: Mutex<HashMap<String, usize>>,
    pub log_messages: broadcast::Sender<Arc<BackgroundLogMessage>>,
}

/// A log message that a server sent while no call was running.
pub struct BackgroundLogMessage {
    pub plugin: String,
    pub level: LogLevel,
    pub logger: Option<String>,
    pub data: Value,
}

impl Default for ClientSubscriptions {
    fn default() -> Self {
        Self { uri_counts: Mutex::default(), log_messages: broadcast::Sender::new(MAX_QUEUED_LOG_MESSAGES) }
    }
}

impl ClientSubscriptions {
    pub fn list_uris(&self) -> Vec<String> {
        self.uri_counts.lock().keys().cloned().collect()
    }
}

/// Keeps the client's instance of the server that owns a URI subscribed to it, until this is dropped.
pub struct ResourceSubscription {
    subscriptions: Arc<ClientSubscriptions>,
    sandbox: Arc<Sandbox>,
    client_id: Option<ClientId>,
    uri: String,
}

impl ResourceSubscription {
    pub(super) fn new(
        subscriptions: &Arc<ClientSubscriptions>,
        sandbox: &Arc<Sandbox>,
        client_id: Option<ClientId>,
        uri: &str,
    ) -> Self {
        *subscriptions.uri_counts.lock().entry(uri.into()).or_default() += 1;
        let subscription =
            Self { subscriptions: subscriptions.clone(), sandbox: sandbox.clone(), client_id, uri: uri.into() };
        subscription.notify_servers();
        subscription
    }

    fn notify_servers(&self) {
        let servers = self.client_id.iter().flat_map(|client_id| self.sandbox.pool.list_servers(*client_id));
        servers.for_each(|server| server.update_subscriptions());
    }
}

impl Drop for ResourceSubscription {
    fn drop(&mut self) {
        let mut uri_counts = self.subscriptions.uri_counts.lock();
        if let Some((uri, count @ 2..)) = uri_counts.remove_entry(&self.uri) {
            uri_counts.insert(uri, count - 1);
        }
        drop(uri_counts);
        self.notify_servers();
    }
}
