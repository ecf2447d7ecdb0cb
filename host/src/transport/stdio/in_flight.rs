//! Counts the requests that have been read and have no response yet.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Reading pauses while the queued requests total this many bytes.
const MAX_QUEUED_REQUEST_BYTES: usize = 128 << 20;

#[derive(Default)]
pub struct InFlightRequests {
    counts: Mutex<InFlightRequestCounts>,
    completed: Condvar,
}

#[derive(Default)]
struct InFlightRequestCounts {
    queued_requests: usize,
    queued_bytes: usize,
    subscriptions: usize,
}

#[derive(Clone, Copy)]
pub enum InFlightRequestKind {
    /// A request that counts against `limits.queue`.
    Queued { byte_count: usize },
    /// A `subscriptions/listen` request. It ends only when the client cancels it, so it must not pause reading.
    Subscription,
}

/// Counts one request as in flight until it is dropped.
pub struct InFlightRequestGuard {
    requests: Arc<InFlightRequests>,
    kind: InFlightRequestKind,
}

impl InFlightRequestCounts {
    fn is_empty(&self) -> bool {
        self.queued_requests + self.subscriptions == 0
    }
}

impl InFlightRequests {
    pub fn track_request(self: &Arc<Self>, kind: InFlightRequestKind) -> InFlightRequestGuard {
        let counts = &mut *self.counts.lock();
        match kind {
            InFlightRequestKind::Queued { byte_count } => {
                counts.queued_requests += 1;
                counts.queued_bytes += byte_count;
            }
            InFlightRequestKind::Subscription => counts.subscriptions += 1,
        }
        InFlightRequestGuard { requests: self.clone(), kind }
    }

    pub fn is_empty(&self) -> bool {
        self.counts.lock().is_empty()
    }

    pub fn is_queue_full(&self, max_requests: usize) -> bool {
        let counts = self.counts.lock();
        counts.queued_requests >= max_requests || counts.queued_bytes >= MAX_QUEUED_REQUEST_BYTES
    }

    pub fn count_subscriptions(&self) -> usize {
        self.counts.lock().subscriptions
    }

    /// Returns whether a request completed within `timeout`. Returns true immediately if none is in flight.
    pub fn wait_for_completion(&self, timeout: Duration) -> bool {
        let mut counts = self.counts.lock();
        counts.is_empty() || !self.completed.wait_for(&mut counts, timeout).timed_out()
    }

    /// Blocks until no request is in flight, for at most `timeout`.
    pub fn wait_until_empty(&self, timeout: Duration) {
        self.completed.wait_while_for(&mut self.counts.lock(), |counts| !counts.is_empty(), timeout);
    }
}

impl Drop for InFlightRequestGuard {
    fn drop(&mut self) {
        let counts = &mut *self.requests.counts.lock();
        match self.kind {
            InFlightRequestKind::Queued { byte_count } => {
                counts.queued_requests -= 1;
                counts.queued_bytes -= byte_count;
            }
            InFlightRequestKind::Subscription => counts.subscriptions -= 1,
        }
        self.requests.completed.notify_one();
    }
}
