//! Sends the server's messages as the server-sent events of one response.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;

use super::HttpState;
use crate::protocol::ClientSender;

/// The longest time without a write on a response. Proxies and clients close a connection that is idle for longer.
pub const SSE_KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

const SSE_KEEP_ALIVE_COMMENT: &[u8] = b":\n\n";

/// The backlog budget bounds the queue: above it, calls wait and clients that do not read are disconnected.
struct SseEventSender {
    state: &'static HttpState,
    queue: UnboundedSender<Bytes>,
}

/// The stream ends when every reference to its sender has been dropped.
pub struct EventStream {
    first_event: Option<Bytes>,
    queue: UnboundedReceiver<Bytes>,
}

pub fn create_sse_channel(state: &'static HttpState) -> (Arc<dyn ClientSender>, EventStream) {
    let (sender, receiver) = unbounded_channel();
    (Arc::new(SseEventSender { state, queue: sender }), EventStream { first_event: None, queue: receiver })
}

impl ClientSender for SseEventSender {
    fn send(&self, message: Vec<u8>) {
        self.queue
            .send(self.state.backlog_budget.reserve_bytes_for_message(encode_sse_event("message", &message)))
            .ok();
    }

    fn backpressure_signal(&self) -> Option<&watch::Receiver<bool>> {
        Some(self.state.backlog_budget.over_limit_signal())
    }
}

/// `data` must not contain a newline.
fn encode_sse_event(name: &str, data: &[u8]) -> Vec<u8> {
    [b"event: ", name.as_bytes(), b"\ndata: ", data, b"\n\n"].concat()
}

impl EventStream {
    pub fn with_first_event(self, name: &str, data: &str) -> Self {
        Self { first_event: Some(encode_sse_event(name, data.as_bytes()).into()), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.first_event.is_none() && self.queue.is_empty()
    }

    pub async fn wait_for_first_event(&mut self) {
        self.first_event = self.queue.recv().await;
    }

    /// `guard` is dropped when the stream ends or the client disconnects.
    pub fn into_response(self, guard: impl Send + 'static) -> Response {
        let comment = || Bytes::from_static(SSE_KEEP_ALIVE_COMMENT);
        let later_events = stream::unfold((self.queue, guard), move |(mut queue, guard)| async move {
            let event = tokio::time::timeout(SSE_KEEP_ALIVE_INTERVAL, queue.recv()).await;
            Some((event.unwrap_or_else(|_| Some(comment()))?, (queue, guard)))
        });
        // Some proxies forward the headers only with the first bytes of the body.
        let events = stream::iter([self.first_event.unwrap_or_else(comment)]).chain(later_events);
        let headers =
            [("content-type", "text/event-stream"), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
        (headers, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response()
    }
}
