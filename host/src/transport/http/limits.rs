//! Limits on the connections, requests and bytes that all clients together hold.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::StatusCode;
use bytes::Bytes;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit, watch};

use super::HttpError;
use crate::protocol::{Reply, RpcError};

pub struct ConcurrencyLimit {
    /// The key of the limit in `[http]`.
    setting_name: &'static str,
    limit: usize,
    permits: Semaphore,
}

pub type ConcurrencyPermit = SemaphorePermit<'static>;

impl ConcurrencyLimit {
    pub fn new(setting_name: &'static str, limit: usize) -> Self {
        Self { setting_name, limit, permits: Semaphore::new(limit) }
    }

    /// At the limit, returns the error response for `request_id`.
    pub fn try_acquire(&'static self, request_id: &Value) -> Result<ConcurrencyPermit, HttpError> {
        self.permits.try_acquire().map_err(|_| build_limit_error(request_id, self.setting_name, self.limit))
    }

    pub fn count_acquired(&self) -> usize {
        self.limit - self.permits.available_permits()
    }

    /// Waits until every permit has been released. Meanwhile none can be acquired.
    pub async fn wait_until_unused(&self) {
        self.permits.acquire_many(self.limit as u32).await.ok();
    }
}

pub fn build_limit_error(request_id: &Value, setting_name: &str, limit: impl Display) -> HttpError {
    let message = format!("The server is at its limit of {limit} for `http.{setting_name}`. Try again later.");
    let reply = Reply::error(request_id, RpcError::new(RpcError::BUSY, message));
    HttpError::from_reply(StatusCode::TOO_MANY_REQUESTS, reply)
}

pub struct ByteBudget {
    limit: usize,
    used_bytes: AtomicUsize,
    is_over_limit: (watch::Sender<bool>, watch::Receiver<bool>),
}

/// Bytes that count against a budget until this is dropped.
pub struct ByteReservation {
    budget: &'static ByteBudget,
    byte_count: usize,
}

impl ByteBudget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used_bytes: AtomicUsize::new(0), is_over_limit: watch::channel(false) }
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Ordering::Relaxed)
    }

    pub fn over_limit_signal(&self) -> &watch::Receiver<bool> {
        &self.is_over_limit.1
    }

    pub fn reserve_bytes(&'static self, byte_count: usize) -> ByteReservation {
        let mut reservation = ByteReservation { budget: self, byte_count: 0 };
        reservation.grow_to(byte_count);
        reservation
    }

    /// Counts `message` against the budget until its last byte has been written or discarded.
    pub fn reserve_bytes_for_message(&'static self, message: Vec<u8>) -> Bytes {
        Bytes::from_owner(MessageWithByteReservation { _reservation: self.reserve_bytes(message.len()), message })
    }

    /// Updates the signal if the usage crossed the limit when it changed between `low` and `high`.
    fn update_over_limit_signal(&self, low: usize, high: usize) {
        if (low..high).contains(&self.limit) {
            // The usage is read again under the channel's lock, so two concurrent crossings leave the correct value.
            self.is_over_limit.0.send_modify(|is_over_limit| *is_over_limit = self.used_bytes() > self.limit);
        }
    }
}

impl ByteReservation {
    /// Returns whether the budget is within its limit. A sole reservation always fits, so that every size can
    /// eventually succeed.
    pub fn grow_to(&mut self, byte_count: usize) -> bool {
        let increase = byte_count - self.byte_count;
        let previous_usage = self.budget.used_bytes.fetch_add(increase, Ordering::Relaxed);
        self.budget.update_over_limit_signal(previous_usage, previous_usage + increase);
        self.byte_count = byte_count;
        previous_usage + increase <= self.budget.limit.max(byte_count)
    }
}

impl Drop for ByteReservation {
    fn drop(&mut self) {
        let previous_usage = self.budget.used_bytes.fetch_sub(self.byte_count, Ordering::Relaxed);
        self.budget.update_over_limit_signal(previous_usage - self.byte_count, previous_usage);
    }
}

struct MessageWithByteReservation {
    message: Vec<u8>,
    _reservation: ByteReservation,
}

impl AsRef<[u8]> for MessageWithByteReservation {
    fn as_ref(&self) -> &[u8] {
        &self.message
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn the_signal_is_set_exactly_while_usage_exceeds_the_limit(steps in vec((0usize..4, 0usize..8), 0..40)) {
            let budget: &ByteBudget = Box::leak(ByteBudget::new(10).into());
            let (mut messages, mut sizes) = ([const { None }; 4], [0; 4]);
            for (index, size) in steps {
                (messages[index], sizes[index]) = (Some(budget.reserve_bytes_for_message(vec![0; size])), size);
                let total = sizes.iter().sum();
                prop_assert_eq!((budget.used_bytes(), *budget.over_limit_signal().borrow()), (total, total > 10));
            }
        }
    }
}
