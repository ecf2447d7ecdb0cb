//! MCP over HTTP: Streamable HTTP at `/mcp`, with or without sessions, and the older HTTP+SSE at `/sse`.
//!
//! [`origin_policy`] checks a request's `Host` and `Origin`, [`auth`] identifies its caller, and [`request_body`] reads
//! it. [`streamable`] or [`sse`] passes it to a session, whose messages are sent through an [`event_stream`].

mod auth;
mod connection;
mod event_stream;
mod limits;
mod listener;
mod monitoring;
mod origin_policy;
mod request_body;
mod response;
mod sessions;
mod sse;
mod streamable;

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, post};
use tokio_util::sync::CancellationToken;
use url::Url;

use self::auth::Authenticator;
pub use self::auth::{BearerTokenSource, expand_secret_setting};
use self::limits::{ByteBudget, ConcurrencyLimit};
pub use self::listener::HttpListener;
use self::origin_policy::OriginPolicy;
use self::response::HttpError;
use self::sessions::SessionTable;
use crate::config::{Config, HttpSettings};
use crate::metrics::Metrics;
use crate::model::User;
use crate::protocol::Server;

/// The state that all requests share. It lives as long as the process.
struct HttpState {
    server: Arc<Server>,
    settings: HttpSettings,
    origin_policy: OriginPolicy,
    authenticator: Authenticator,
    sessions: SessionTable,
    connection_limit: ConcurrencyLimit,
    stream_limit: ConcurrencyLimit,
    request_limit: ConcurrencyLimit,
    /// Counts the bodies of large requests.
    upload_budget: ByteBudget,
    /// Counts the messages that have not yet been written to their clients.
    backlog_budget: ByteBudget,
    metrics: &'static Metrics,
    shutdown: CancellationToken,
}

type HttpStateExtractor = axum::extract::State<&'static HttpState>;

/// Serves until SIGTERM or Ctrl-C, and then until the running calls have completed. Without `token_source`, requests
/// need no token. `on_ready` is called once start-up can no longer fail.
pub async fn serve_http(
    server: Arc<Server>,
    settings: HttpSettings,
    listener: HttpListener,
    token_source: Option<BearerTokenSource>,
    on_ready: impl FnOnce(),
) -> Result<()> {
    let public_url: &Url = settings.url.as_ref().map_or(listener.url(), |url| &url.parsed);
    let state: &'static HttpState = Box::leak(Box::new(HttpState {
        origin_policy: OriginPolicy::new(&settings, listener.url())?,
        authenticator: Authenticator::new(&server, &settings, public_url, token_source)?,
        sessions: SessionTable::new(settings.sessions.0, settings.session_timeout.0),
        connection_limit: ConcurrencyLimit::new("connections", settings.connections.0),
        stream_limit: ConcurrencyLimit::new("streams", settings.streams.0),
        request_limit: ConcurrencyLimit::new("requests", settings.requests.0),
        upload_budget: ByteBudget::new(settings.buffer.bytes()),
        backlog_budget: ByteBudget::new(settings.buffer.bytes()),
        metrics: Metrics::get(),
        shutdown: CancellationToken::new(),
        server,
        settings,
    }));
    tokio::spawn(state.sessions.expire_idle_sessions());
    tokio::spawn(state.authenticator.refresh_credentials());
    tokio::spawn(warn_when_restart_is_required(state));
    listener.serve(state, build_router(state), on_ready).await
}

/// Every other setting is reloaded, so a user would not expect that these are not.
async fn warn_when_restart_is_required(state: &HttpState) {
    let view = state.server.services.registry.get_view(&User::default());
    let mut last_config = monitoring::wait_for_startup(&state.server).await.snapshot.config.clone();
    loop {
        let requires_restart = |config: &Config| config.http != last_config.http || config.store != last_config.store;
        last_config = view.wait_for(|catalog| requires_restart(&catalog.snapshot.config)).await.snapshot.config.clone();
        tracing::warn!("`store` and [http] are read at start. Restart toolpen for their change to take effect.");
    }
}

fn build_router(state: &'static HttpState) -> Router {
    let mcp_handlers = post(streamable::handle_post).get(streamable::handle_get).delete(streamable::handle_delete);
    Router::new()
        .route("/mcp", mcp_handlers)
        .route("/sse", get(sse::open_sse_stream))
        .route("/message", post(sse::handle_post))
        .route(monitoring::HEALTH_PATH, get(monitoring::handle_health_request))
        .route("/metrics", get(monitoring::handle_metrics_request))
        .route(auth::OAUTH_METADATA_PATH, get(auth::handle_oauth_metadata_request))
        .route(&format!("{}/{{*resource}}", auth::OAUTH_METADATA_PATH), get(auth::handle_oauth_metadata_request))
        .fallback(async || HttpError::new(StatusCode::NOT_FOUND, "This path does not exist. MCP is served at /mcp."))
        .with_state(state)
}
