//! The HTTP+SSE transport. One stream from `/sse` carries every message from the server, and the session ends with it.

use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use serde_json::Value;

use super::auth::Authenticated;
use super::{HttpError, HttpState, HttpStateExtractor, event_stream, request_body};

#[derive(Deserialize)]
pub struct MessageQuery {
    session: String,
}

struct AbortSessionOnDrop {
    state: &'static HttpState,
    session_id: String,
}

impl Drop for AbortSessionOnDrop {
    fn drop(&mut self) {
        self.state.sessions.abort_session(&self.session_id);
    }
}

pub async fn open_sse_stream(
    State(state): HttpStateExtractor,
    Authenticated(principal): Authenticated,
) -> Result<Response, HttpError> {
    let stream_permit = state.stream_limit.try_acquire(&Value::Null)?;
    let (sender, events) = event_stream::create_sse_channel(state);
    let session = principal.create_session(&state.server);
    let (session_id, lease) = state.sessions.add_session(session, Some(sender.clone()))?;
    lease.start_notifications(sender, &principal);
    // Behind a proxy, the endpoints may have a path prefix.
    let prefix = state.settings.url.as_ref().and_then(|url| url.parsed.path().strip_suffix("/mcp")).unwrap_or_default();
    let events = events.with_first_event("endpoint", &format!("{prefix}/message?session={session_id}"));
    Ok(events.into_response((AbortSessionOnDrop { state, session_id }, stream_permit)))
}

pub async fn handle_post(
    State(state): HttpStateExtractor,
    Authenticated(principal): Authenticated,
    Query(query): Query<MessageQuery>,
    request: Request,
) -> Result<StatusCode, HttpError> {
    let (parts, body) = request.into_parts();
    let lease = state.sessions.find_session(&query.session, &principal)?;
    let Some(sender) = lease.sse_sender.clone() else {
        return Err(HttpError::new(StatusCode::BAD_REQUEST, "This session uses Streamable HTTP. Post to /mcp."));
    };
    let (payload, reservation) = request_body::read_request_payload(state, &parts.headers, body).await?;
    // The stream outlives the token that opened it, so its notifications use the most recent token.
    if !lease.is_notifying(&principal) {
        lease.start_notifications(sender.clone(), &principal);
    }
    let id = payload.id().clone();
    if let Some(pending_reply) = lease.session.receive(payload, &sender, &principal.scopes) {
        let permits = (state.request_limit.try_acquire(&id)?, reservation);
        tokio::spawn(async move {
            pending_reply.await.into_iter().for_each(|reply| sender.send(reply.json));
            drop(permits);
        });
    }
    Ok(StatusCode::ACCEPTED)
}
