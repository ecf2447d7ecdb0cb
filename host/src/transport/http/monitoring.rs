//! The health check and metrics endpoints.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;

use super::{HttpError, HttpStateExtractor};
use crate::catalog::Catalog;
use crate::model::User;
use crate::protocol::Server;

pub const HEALTH_PATH: &str = "/healthz";

pub async fn wait_for_startup(server: &Server) -> Arc<Catalog> {
    server.services.registry.get_view(&User::default()).wait_for(|catalog| catalog.snapshot.is_startup_complete).await
}

/// Responds once `tools/list` would, so that a load balancer sends no client to a replica that is starting.
pub async fn handle_health_request(State(state): HttpStateExtractor) -> &'static str {
    wait_for_startup(&state.server).await;
    "ok\n"
}

pub async fn handle_metrics_request(
    State(state): HttpStateExtractor,
    headers: HeaderMap,
) -> Result<impl IntoResponse, HttpError> {
    state.authenticator.authenticate_with_bearer_token(&headers)?;
    let snapshot = &state.server.services.registry.catalog().snapshot;
    let resident_bytes = memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem);
    let report = state.metrics.report(&[
        ("plugins", "Plugins that are served", snapshot.plugins.len()),
        ("plugins_failed", "Files in the plugin directory that failed to load", snapshot.failed.len()),
        ("http_connections", "Open connections", state.connection_limit.count_acquired()),
        ("http_streams", "Open notification streams", state.stream_limit.count_acquired()),
        ("http_requests", "Requests in flight", state.request_limit.count_acquired()),
        ("http_sessions", "Open sessions", state.sessions.count_sessions()),
        ("http_upload_bytes", "Memory used by large requests", state.upload_budget.used_bytes()),
        ("http_backlog_bytes", "Memory used by unread responses", state.backlog_budget.used_bytes()),
        ("resident_memory_bytes", "Resident memory of the process", resident_bytes),
    ]);
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], report))
}
