//! Accepts connections until the process gets a shutdown signal, and then waits for their requests.

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use serde_json::Value;
use tokio::net::{TcpListener, TcpSocket};
use url::Url;

use super::{HttpState, connection};

/// It is large because all clients of a team may reconnect at the same time.
const LISTEN_BACKLOG: u32 = 4096;

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

const CONNECTION_LIMIT_RESPONSE: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\r\n\
    The server is at its limit for `http.connections`. Try again later.\n";

pub struct HttpListener {
    socket: TcpListener,
    url: Url,
}

impl HttpListener {
    /// `address` is `HOST:PORT`, or a port on loopback. It must be called within a runtime.
    pub fn bind(address: &str, requires_loopback: bool) -> Result<Self> {
        let port = address.strip_prefix(':').unwrap_or(address).parse::<u16>();
        let address = port.map_or(address.into(), |port| format!("127.0.0.1:{port}"));
        // For a name with both address families, every client tries IPv4, and only some try IPv6.
        let socket_address = address.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        let socket_address =
            socket_address.with_context(|| format!("`{address}` is not an address; write one like 127.0.0.1:8080"))?;
        if requires_loopback && !socket_address.ip().is_loopback() {
            bail!("--no-auth is accepted on loopback only; listen on 127.0.0.1, or leave it out to require a token");
        }
        let socket = bind_socket(socket_address).with_context(|| format!("cannot listen on {address}"))?;
        let host = address.rsplit_once(':').map_or("", |(host, _)| host);
        let url = format!("http://{host}:{}/mcp", socket.local_addr()?.port());
        Ok(Self { url: url.parse().with_context(|| format!("{url} is not a URL"))?, socket })
    }

    /// The URL of the MCP endpoint, with the bound port.
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub(super) async fn serve(self, state: &'static HttpState, router: Router, on_ready: impl FnOnce()) -> Result<()> {
        let mut wait_for_signal = register_shutdown_signals()?;
        on_ready();
        let accept_task =
            tokio::spawn(state.shutdown.run_until_cancelled(accept_connections(self.socket, state, router)));
        wait_for_signal().await;
        state.shutdown.cancel();
        accept_task.await?;
        state.sessions.close_all_sessions();
        // A request may outlive its connection, and only a connection starts one.
        let drained = async {
            state.connection_limit.wait_until_unused().await;
            state.request_limit.wait_until_unused().await;
        };
        let timeout = state.settings.shutdown_timeout;
        tokio::select! {
            () = drained => Ok(()),
            () = wait_for_signal() => bail!("stopped by a second signal, with calls still running"),
            () = tokio::time::sleep(timeout.0) => {
                bail!("stopped with calls still running after {timeout} (`http.shutdown-timeout`)")
            }
        }
    }
}

fn bind_socket(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows, `SO_REUSEADDR` would let another program bind the same port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

async fn accept_connections(socket: TcpListener, state: &'static HttpState, router: Router) {
    let service = state.origin_policy.add_cors(router);
    loop {
        match socket.accept().await.map(|(stream, _)| (stream, state.connection_limit.try_acquire(&Value::Null))) {
            Ok((stream, Ok(permit))) => {
                tokio::spawn(connection::serve_connection(stream, state, service.clone(), permit));
            }
            Ok((stream, Err(_))) => {
                state.metrics.count_response(503);
                stream.into_std().and_then(|mut stream| stream.write_all(CONNECTION_LIMIT_RESPONSE)).ok();
            }
            // The usual cause is the limit on file descriptors, which clears as connections close.
            Err(error) => {
                tracing::warn!("Cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

/// Returns a function that waits for the next signal.
#[cfg(unix)]
fn register_shutdown_signals() -> io::Result<impl AsyncFnMut()> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} })
}

#[cfg(windows)]
fn register_shutdown_signals() -> io::Result<impl AsyncFnMut()> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move || interrupt.recv().await.unwrap_or_default())
}
