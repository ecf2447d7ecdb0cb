//! Applies the three timeouts of `wasi:http` request options. The call's own `timeout` applies in any case.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::stream::try_unfold;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::watch;
use tokio::time::timeout;
use tower::BoxError;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

/// Node's `fetch` waits as long for a response.
const MIN_DEFAULT_FIRST_BYTE_TIMEOUT: Duration = Duration::from_mins(5);

tokio::task_local! {
    /// reqwest has one connect timeout per client, and plugins share the clients. It calls the connector while the
    /// request is polled, so a task-local value can pass the request's own timeout.
    static CONNECT_TIMEOUT_CONTEXT: ConnectTimeoutContext;
}

#[derive(Clone)]
struct ConnectTimeoutContext {
    timeout: Option<Duration>,
    is_connecting: watch::Sender<bool>,
}

#[derive(Debug, thiserror::Error)]
#[error("the connect timeout elapsed")]
pub struct ConnectTimeoutError;

/// A server's request can outlast its call. Without a timeout, requests that get no response would use up its permits.
pub fn add_default_timeout(mut options: RequestOptions, call_timeout: Duration) -> RequestOptions {
    options.first_byte_timeout.get_or_insert(call_timeout.max(MIN_DEFAULT_FIRST_BYTE_TIMEOUT));
    options
}

/// Wraps the connector's future, which resolves the name, connects and completes the TLS handshake.
pub fn apply_connect_timeout<T>(
    connection: impl Future<Output = Result<T, BoxError>>,
) -> impl Future<Output = Result<T, BoxError>> {
    let context = CONNECT_TIMEOUT_CONTEXT.try_get().ok();
    async move {
        let Some(context) = context else { return connection.await };
        context.is_connecting.send_replace(true);
        let result = timeout(context.timeout.unwrap_or(Duration::MAX), connection).await;
        context.is_connecting.send_replace(false);
        result.map_err(|_| ConnectTimeoutError)?
    }
}

/// Awaits `response` under the connect timeout and the first-byte timeout, which starts once there is a connection.
/// Returns `None` if the first-byte timeout elapses.
pub async fn wait_for_response<T>(
    response: impl Future<Output = reqwest::Result<T>>,
    options: RequestOptions,
) -> Result<Option<T>> {
    let (sender, mut is_connecting) = watch::channel(false);
    let context = ConnectTimeoutContext { timeout: options.connect_timeout, is_connecting: sender };
    let mut response = pin!(CONNECT_TIMEOUT_CONTEXT.scope(context, response));
    loop {
        let first_byte_timeout = options.first_byte_timeout.filter(|_| !*is_connecting.borrow_and_update());
        tokio::select! {
            biased;
            response = &mut response => return Ok(Some(response?)),
            _ = is_connecting.changed() => {}
            () = tokio::time::sleep(first_byte_timeout.unwrap_or(Duration::MAX)) => return Ok(None),
        }
    }
}

/// The timeout runs only while the guest waits for a frame.
pub fn apply_between_bytes_timeout(body: WasiBody, options: RequestOptions) -> WasiBody {
    let Some(duration) = options.between_bytes_timeout else { return body };
    let frames = try_unfold(body, move |mut body| async move {
        let frame = timeout(duration, body.frame()).await.map_err(|_| Error::ConnectionReadTimeout)?;
        Ok(frame.transpose()?.map(|frame| (frame, body)))
    });
    StreamBody::new(frames).boxed_unsync()
}
