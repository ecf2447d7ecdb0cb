//! MCP on stdin and stdout, one message per line.
//!
//! The thread that reads a request also polls it first, so a short call involves no other thread. A request that has
//! to wait, or runs for over a millisecond, continues as a task.

mod in_flight;
mod input;
mod output;
mod spawn_on_wake;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};

use self::in_flight::{InFlightRequestKind, InFlightRequests};
use self::input::{InputLine, LineReader};
use self::output::StdoutWriter;
use self::spawn_on_wake::SpawnOnWake;
use crate::call::OAuthScopes;
use crate::protocol::{
    ClientSender, PeerInfo, Reply, RpcError, Server, Session, parse_payload, reject_oversized_message,
};

/// Responses that are ready together are written together, but none is buffered for longer than this.
const MAX_STDOUT_FLUSH_DELAY: Duration = Duration::from_micros(200);

/// How often a blocked reader checks whether the client has closed stdin or stdout.
const DISCONNECT_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// After stdin has closed, the remaining requests fail once none has completed for this long. It exceeds the default
/// `timeout` of a plugin, so with default settings every call gets its own result.
const SHUTDOWN_IDLE_TIMEOUT: Duration = Duration::from_secs(35);

/// How long calls may continue once no response can be delivered, and how long aborted calls may take to stop.
const ABORT_GRACE_PERIOD: Duration = Duration::from_secs(1);

/// Bounds the memory of subscriptions, which do not count against `limits.queue`.
const MAX_OPEN_SUBSCRIPTIONS: usize = 1024;

struct StdioConnection {
    server: Arc<Server>,
    session: Arc<Session>,
    writer: Arc<StdoutWriter>,
    /// `writer` as a trait object.
    sender: Arc<dyn ClientSender>,
    in_flight: Arc<InFlightRequests>,
}

/// Serves until stdin closes. It blocks, and must be called within a runtime but not from one of its tasks.
pub fn serve_stdio(server: &Arc<Server>) -> Result<()> {
    let session = Session::new(server, &PeerInfo { user: Default::default(), is_local: true, keeps_instances: true });
    // The parent process may pass non-blocking pipes, on which a long response would be truncated.
    #[cfg(unix)]
    for stream in [rustix::stdio::stdin(), rustix::stdio::stdout()] {
        rustix::io::ioctl_fionbio(stream, false).ok();
    }
    let writer = StdoutWriter::start()?;
    let sender: Arc<dyn ClientSender> = writer.clone();
    tokio::spawn(session.clone().send_change_notifications(sender.clone(), OAuthScopes::default()));

    let connection = StdioConnection { server: server.clone(), session, writer, sender, in_flight: Arc::default() };
    let mut reader = LineReader::new(std::io::stdin().lock());
    while reader.fill_buffer().context("cannot read stdin")? {
        let mut last_flush_time = Instant::now();
        while let Some(line) = reader.next_line() {
            connection.handle_line(line);
            if last_flush_time.elapsed() > MAX_STDOUT_FLUSH_DELAY {
                connection.writer.flush();
                last_flush_time = Instant::now();
            }
        }
        connection.writer.flush();
        server.notify_idle();
        connection.wait_for_capacity();
    }
    connection.shut_down();
    Ok(())
}

impl StdioConnection {
    fn handle_line(&self, line: InputLine<'_>) {
        let bytes = match line {
            InputLine::Complete(bytes) => bytes,
            InputLine::Oversized(excerpt) => return self.enqueue_reply(reject_oversized_message(excerpt)),
        };
        let payload = match parse_payload(bytes) {
            Ok(payload) => payload,
            Err(error_reply) => return self.enqueue_reply(error_reply),
        };
        let kind = if !payload.is_subscription() {
            InFlightRequestKind::Queued { byte_count: bytes.len() }
        } else if self.in_flight.count_subscriptions() < MAX_OPEN_SUBSCRIPTIONS {
            InFlightRequestKind::Subscription
        } else {
            let message = format!("A client can have at most {MAX_OPEN_SUBSCRIPTIONS} open subscriptions. Cancel one.");
            return self.enqueue_reply(Reply::error(payload.id(), RpcError::new(RpcError::BUSY, message)));
        };
        let Some(mut pending_reply) = self.session.receive(payload, &self.sender, &OAuthScopes::default()) else {
            return;
        };

        let waker = Arc::<SpawnOnWake>::default();
        match pending_reply.as_mut().poll(&mut Context::from_waker(&Waker::from(waker.clone()))) {
            Poll::Ready(reply) => reply.into_iter().for_each(|reply| self.enqueue_reply(reply)),
            Poll::Pending => {
                let guard = self.in_flight.track_request(kind);
                let (writer, server) = (self.writer.clone(), self.server.clone());
                waker.set_future(Box::pin(async move {
                    pending_reply.await.into_iter().for_each(|reply| writer.send(reply.json));
                    drop(guard);
                    server.notify_idle();
                }));
            }
        }
    }

    fn enqueue_reply(&self, reply: Reply) {
        self.writer.enqueue_message(reply.json);
    }

    /// Pauses reading while too many requests are in flight, or the client is not reading its responses.
    fn wait_for_capacity(&self) {
        let queue_limit = self.session.view().catalog().snapshot.config.limits.queue.0;
        // A call may be waiting for a client response that is behind many more requests in the pipe.
        let get_limit =
            || if self.session.is_awaiting_client_response() { queue_limit.saturating_mul(16) } else { queue_limit };
        while self.in_flight.is_queue_full(get_limit()) && !input::is_stdin_closed() {
            self.in_flight.wait_for_completion(DISCONNECT_POLL_INTERVAL);
        }
        self.writer.wait_for_capacity();
    }

    /// Responds to every request in flight, unless the client has closed stdout too.
    fn shut_down(self) {
        self.session.close();
        self.wait_for_requests();
        if !self.in_flight.is_empty() {
            let message = "The server stopped this request, which was still running after the client closed stdin. \
                           Keep stdin open until the response arrives.";
            let closed_streams = if self.writer.is_closed() { "stdin and stdout" } else { "stdin" };
            tracing::warn!("Stopping the running requests, because the client has closed {closed_streams}.");
            for id in self.session.abort() {
                self.enqueue_reply(Reply::error(&id, RpcError::new(RpcError::INTERNAL, message)));
            }
            self.in_flight.wait_until_empty(ABORT_GRACE_PERIOD);
        }
        self.writer.drain();
    }

    /// Returns when no request is in flight, stdout has closed, or [`SHUTDOWN_IDLE_TIMEOUT`] has elapsed.
    fn wait_for_requests(&self) {
        let mut last_progress_time = Instant::now();
        while !self.in_flight.is_empty() && last_progress_time.elapsed() < SHUTDOWN_IDLE_TIMEOUT {
            if self.writer.is_closed() {
                return self.in_flight.wait_until_empty(ABORT_GRACE_PERIOD);
            }
            if self.in_flight.wait_for_completion(DISCONNECT_POLL_INTERVAL) || self.is_loading_plugins() {
                last_progress_time = Instant::now();
            }
        }
    }

    fn is_loading_plugins(&self) -> bool {
        let snapshot = &self.server.services.registry.catalog().snapshot;
        !snapshot.is_startup_complete || !snapshot.loading.is_empty()
    }
}
