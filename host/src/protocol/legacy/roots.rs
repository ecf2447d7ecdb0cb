//! Caches the client's roots from one change notification to the next.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::server_requests::ResponseHandler;
use crate::model::Root;
use crate::protocol::{ClientSender, Session, questions};

/// A client that declares roots and does not respond delays calls by this, once. A later response still counts.
const ROOTS_REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct RootsCache {
    /// The number of changes that the client has announced.
    generation: u64,
    is_requested: bool,
    deadline: Option<Instant>,
    roots: Option<Arc<[Root]>>,
}

impl Session {
    /// A withdrawn root is closed at once, whether or not the client goes on to list the new ones.
    pub(in crate::protocol) fn invalidate_roots(&self) {
        self.legacy
            .roots
            .send_modify(|cache| *cache = RootsCache { generation: cache.generation + 1, ..Default::default() });
        self.caller.list_servers(&self.server.services).iter().for_each(|server| server.withdraw_roots());
    }

    pub(super) fn store_roots(&self, generation: u64, result: Result<Value, Value>) {
        self.legacy.roots.send_modify(|cache| {
            if cache.generation == generation {
                let roots = cache.roots.insert(questions::decode_roots(result.as_ref().ok()));
                self.caller
                    .list_servers(&self.server.services)
                    .iter()
                    .for_each(|server| server.set_roots(roots.clone()));
            }
        });
    }

    /// Over HTTP a notification has no response stream to send a request on, so there the first call asks.
    pub(in crate::protocol) fn prefetch_roots(&self, sender: &dyn ClientSender) {
        let has_roots = self.legacy.state.lock().client.as_ref().is_some_and(|client| client.capabilities.roots);
        if self.caller.is_local && has_roots {
            self.request_roots(sender);
        }
    }

    fn request_roots(&self, sender: &dyn ClientSender) {
        let mut generation = None;
        self.legacy.roots.send_modify(|cache| {
            generation = (!std::mem::replace(&mut cache.is_requested, true)).then_some(cache.generation);
        });
        if let Some(generation) = generation {
            self.send_request(sender, "roots/list", &json!({}), ResponseHandler::Roots(generation));
        }
    }

    pub(in crate::protocol) async fn wait_for_roots(&self, sender: &dyn ClientSender) -> Arc<[Root]> {
        let mut receiver = self.legacy.roots.subscribe();
        loop {
            if let Some(roots) = &receiver.borrow_and_update().roots {
                return roots.clone();
            }
            self.request_roots(sender);
            let (mut generation, mut deadline) = (0, Instant::now() + ROOTS_REQUEST_TIMEOUT);
            self.legacy.roots.send_modify(|cache| {
                (generation, deadline) = (cache.generation, *cache.deadline.get_or_insert(deadline));
            });
            let update = receiver.wait_for(|cache| cache.roots.is_some() || cache.generation != generation);
            if timeout_at(deadline, update).await.is_err() {
                return Arc::default();
            }
        }
    }
}
