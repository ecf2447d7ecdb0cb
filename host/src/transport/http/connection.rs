//! Serves one connection, and closes it when the client is idle or does not read.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Interval, interval_at, timeout};
use tower_http::cors::Cors;

use super::HttpState;
use super::limits::ConcurrencyPermit;

/// Bounds a request's headers, and each read of its body.
const READ_BUFFER_SIZE: usize = 64 * 1024;

/// While the backlog delays the calls of other clients, a client must read this many bytes per [`THROUGHPUT_WINDOW`].
const MIN_BYTES_PER_THROUGHPUT_WINDOW: usize = 4 << 20;
const THROUGHPUT_WINDOW: Duration = Duration::from_secs(1);

/// Closing a socket while the client is still sending resets the connection, and discards the unread error response.
const SOCKET_LINGER_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn serve_connection(
    mut stream: TcpStream,
    state: &'static HttpState,
    router: Cors<Router>,
    _permit: ConcurrencyPermit,
) {
    stream.set_nodelay(true).ok();
    let shutdown = state.shutdown.child_token();
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| async {
        let response = match state.origin_policy.check_request(&request) {
            Ok(()) => router.call(request).await?,
            Err(error) => error.into_response(),
        };
        state.metrics.count_response(response.status().as_u16());
        Ok::<_, Infallible>(response)
    });
    let result = {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(state.settings.idle_timeout.0);
        builder.max_buf_size(READ_BUFFER_SIZE);
        let stream =
            WriteTimeoutStream { stream: &mut stream, state, stall: None, window: WriteThroughputWindow::default() };
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        match shutdown.run_until_cancelled(&mut connection).await {
            Some(result) => result,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    if result.is_ok() {
        let mut sink = tokio::io::sink();
        shutdown.run_until_cancelled(timeout(SOCKET_LINGER_TIMEOUT, tokio::io::copy(&mut stream, &mut sink))).await;
    }
}

/// A stream whose writes fail once the client has read nothing for `http.idle-timeout`, or reads too slowly while the
/// backlog delays other clients.
struct WriteTimeoutStream<'a> {
    stream: &'a mut TcpStream,
    state: &'static HttpState,
    /// The time at which the current write blocked, and the timer that rechecks it.
    stall: Option<(Instant, Interval)>,
    window: WriteThroughputWindow,
}

/// The progress towards the next [`MIN_BYTES_PER_THROUGHPUT_WINDOW`].
#[derive(Default)]
struct WriteThroughputWindow {
    written_bytes: usize,
    blocked_time: Duration,
}

impl WriteTimeoutStream<'_> {
    fn poll_write_timeout(&mut self, context: &mut Context<'_>) -> Poll<io::Error> {
        let (stall_start, timer) = self.stall.get_or_insert_with(|| {
            let now = Instant::now();
            (now, interval_at(now + THROUGHPUT_WINDOW.saturating_sub(self.window.blocked_time), THROUGHPUT_WINDOW))
        });
        loop {
            let delays_other_clients = *self.state.backlog_budget.over_limit_signal().borrow()
                && self.window.blocked_time + stall_start.elapsed() >= THROUGHPUT_WINDOW;
            if delays_other_clients || stall_start.elapsed() >= self.state.settings.idle_timeout.0 {
                return Poll::Ready(io::ErrorKind::TimedOut.into());
            }
            ready!(timer.poll_tick(context));
        }
    }

    fn record_write(&mut self, byte_count: usize) {
        self.window.blocked_time += self.stall.take().map_or(Duration::ZERO, |(start, _)| start.elapsed());
        self.window.written_bytes += byte_count;
        if self.window.written_bytes >= MIN_BYTES_PER_THROUGHPUT_WINDOW {
            self.window = WriteThroughputWindow::default();
        }
    }
}

impl AsyncRead for WriteTimeoutStream<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for WriteTimeoutStream<'_> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match Pin::new(&mut self.stream).poll_write_vectored(context, slices) {
            Poll::Ready(result) => Poll::Ready(result.inspect(|byte_count| self.record_write(*byte_count))),
            Poll::Pending => self.poll_write_timeout(context).map(Err),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
