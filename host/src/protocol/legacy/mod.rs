//! What only the revisions before 2026-07-28 have: a handshake, session state, requests from the server, and batches.

mod batch;
pub mod forms;
mod handshake;
mod roots;
mod server_requests;

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

use self::roots::RootsCache;
use self::server_requests::PendingServerRequests;
use super::dispatch::ClientProfile;
use crate::call::ResourceSubscription;

#[derive(Default)]
pub struct LegacySession {
    pub(super) state: Mutex<HandshakeState>,
    server_requests: Mutex<PendingServerRequests>,
    roots: watch::Sender<RootsCache>,
}

#[derive(Default)]
pub(super) struct HandshakeState {
    /// `None` until `initialize`.
    pub client: Option<ClientProfile>,
    /// By URI.
    pub subscriptions: HashMap<String, ResourceSubscription>,
    /// The list versions that the client has been notified of.
    pub notified_versions: [u64; 4],
}
