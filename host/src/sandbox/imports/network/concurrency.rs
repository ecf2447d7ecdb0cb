//! Limits the HTTP requests that an instance has in flight, since each buffers its body until it is sent.

use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime_wasi_http::Result;

use super::to_internal_error;

const MAX_CONCURRENT_REQUESTS_PER_CALL: usize = 8;
/// A larger body needs one of [`MAX_CONCURRENT_REQUESTS_PER_CALL`] further permits, whatever the number of calls.
pub const MAX_SMALL_BODY_BYTES: usize = 256 * 1024;

pub struct HttpRequestLimiter {
    requests: Semaphore,
    large_bodies: Semaphore,
}

impl HttpRequestLimiter {
    /// `call_count` is the number of calls that can run in the instance at once.
    pub fn new(call_count: usize) -> Self {
        Self {
            requests: Semaphore::new(MAX_CONCURRENT_REQUESTS_PER_CALL * call_count),
            large_bodies: Semaphore::new(MAX_CONCURRENT_REQUESTS_PER_CALL),
        }
    }

    pub(super) async fn acquire_request_permit(&self) -> Result<SemaphorePermit<'_>> {
        self.requests.acquire().await.map_err(to_internal_error)
    }

    pub(super) async fn acquire_large_body_permit(&self) -> Result<SemaphorePermit<'_>> {
        self.large_bodies.acquire().await.map_err(to_internal_error)
    }
}
