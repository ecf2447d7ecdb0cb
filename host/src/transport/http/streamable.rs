//! Streamable HTTP, at `/mcp`.
//!
//! A request runs in its connection's task and gets a plain JSON response. It gets a task and an event stream only if
//! it sends a message before its reply, or runs for longer than [`SSE_KEEP_ALIVE_INTERVAL`].

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::auth::{Authenticated, Principal};
use super::event_stream::{self, SSE_KEEP_ALIVE_INTERVAL};
use super::limits::{ByteReservation, ConcurrencyPermit};
use super::response::build_json_response;
use super::sessions::SessionLease;
use super::{HttpError, HttpState, HttpStateExtractor, request_body};
use crate::protocol::{ClientSender, IncomingPayload, PendingReply, Reply, RpcError, Session};

const SESSION_ID_HEADER: &str = "mcp-session-id";

pub async fn handle_post(
    State(state): HttpStateExtractor,
    Authenticated(principal): Authenticated,
    request: Request,
) -> Result<Response, HttpError> {
    let (parts, body) = request.into_parts();
    let headers = &parts.headers;
    let (payload, reservation) = request_body::read_request_payload(state, headers, body).await?;
    let (session, lease) = if payload.is_stateless(headers) {
        let session = principal.create_request_session();
        session.check_headers(&payload, headers)?;
        (session, None)
    } else if payload.is_handshake() {
        return Box::pin(initialize_session(state, &principal, payload)).await;
    } else {
        let lease = state.sessions.find_session(get_session_id(headers)?, &principal)?;
        (lease.session.clone(), Some(lease))
    };

    let (id, is_subscription) = (payload.id().clone(), payload.is_subscription());
    let stream_permit = is_subscription.then(|| acquire_stream_permit(state, headers, &id)).transpose()?;
    let (sender, mut events) = event_stream::create_sse_channel(state);
    let Some(pending_reply) = session.receive(payload, &sender, &principal.scopes) else {
        return Ok(StatusCode::ACCEPTED.into_response());
    };
    let is_stateless = lease.is_none();
    let _permits = (state.request_limit.try_acquire(&id)?, reservation);
    let mut request = RunningRequestGuard(Some(RunningRequest { pending_reply, sender, lease, _permits }));

    let completion = loop {
        tokio::select! {
            biased;
            reply = request.wait_for_reply() => break Some(reply),
            () = events.wait_for_first_event() => {}
            () = tokio::time::sleep(SSE_KEEP_ALIVE_INTERVAL) => {}
        }
        // A client that accepts only JSON can do without progress notifications, but not without server requests.
        if accepts_event_stream(headers) {
            break None;
        } else if session.is_awaiting_client_response() && !events.is_empty() {
            request.finish(None);
            return Err(build_not_acceptable_error());
        }
    };
    match completion {
        Some(Some(reply)) if events.is_empty() || !accepts_event_stream(headers) => {
            request.finish(None);
            build_reply_response(state, reply, is_stateless)
        }
        Some(reply) => {
            request.finish(reply);
            Ok(events.into_response(()))
        }
        // The call runs as a task, because it occupies a call slot and a slow reader must not delay it.
        None if is_stateless => {
            let close_task =
                is_subscription.then(|| spawn_abort_on_drop(close_on_expiry_or_shutdown(state, session, principal)));
            Ok(events.into_response((spawn_abort_on_drop(request.run_to_completion()), close_task, stream_permit)))
        }
        None => {
            drop(request);
            Ok(events.into_response(()))
        }
    }
}

/// Opens the stream of a session's change notifications, which replaces any earlier one.
pub async fn handle_get(
    State(state): HttpStateExtractor,
    Authenticated(principal): Authenticated,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    let Ok(session_id) = get_session_id(&headers) else { return Ok(build_post_required_response()) };
    let lease = state.sessions.find_session(session_id, &principal)?;
    let stream_permit = acquire_stream_permit(state, &headers, &Value::Null)?;
    let (sender, events) = event_stream::create_sse_channel(state);
    Ok(events.into_response((lease.start_notifications(sender, &principal).drop_guard(), lease, stream_permit)))
}

pub async fn handle_delete(
    State(state): HttpStateExtractor,
    Authenticated(principal): Authenticated,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    let Ok(session_id) = get_session_id(&headers) else { return Ok(build_post_required_response()) };
    state.sessions.find_session(session_id, &principal)?;
    state.sessions.abort_session(session_id);
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn initialize_session(
    state: &'static HttpState,
    principal: &Principal,
    payload: IncomingPayload,
) -> Result<Response, HttpError> {
    let session = principal.create_session(&state.server);
    let pending_reply = session.receive(payload, &event_stream::create_sse_channel(state).0, &principal.scopes);
    let reply = pending_reply.expect("`initialize` is a request").await;
    let reply = reply.expect("the request cannot be cancelled before the session has an id");
    if reply.error.is_some() {
        return Err(reply.into());
    }
    let (session_id, _) = state.sessions.add_session(session, None)?;
    Ok(([(SESSION_ID_HEADER, session_id)], build_json_response(StatusCode::OK, reply.json)).into_response())
}

/// Owns a running request. Dropping it cancels a stateless request. A request in a session continues as a task,
/// because only `notifications/cancelled` cancels it.
struct RunningRequestGuard(Option<RunningRequest>);

struct RunningRequest {
    pending_reply: PendingReply,
    sender: Arc<dyn ClientSender>,
    lease: Option<SessionLease>,
    _permits: (ConcurrencyPermit, Option<ByteReservation>),
}

impl RunningRequestGuard {
    async fn wait_for_reply(&mut self) -> Option<Reply> {
        (&mut self.0.as_mut()?.pending_reply).await
    }

    /// Releases the request, and sends `reply` to its event stream.
    fn finish(mut self, reply: Option<Reply>) {
        if let Some((request, reply)) = self.0.take().zip(reply) {
            request.sender.send(reply.json);
        }
    }

    async fn run_to_completion(mut self) {
        let reply = self.wait_for_reply().await;
        self.finish(reply);
    }
}

impl Drop for RunningRequestGuard {
    fn drop(&mut self) {
        if let Some(mut request) = self.0.take().filter(|request| request.lease.is_some()) {
            let lease = request.lease.take();
            tokio::spawn(async move {
                Self(Some(request)).run_to_completion().await;
                drop(lease);
            });
        }
    }
}

fn spawn_abort_on_drop(future: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(future))
}

/// Ends a subscription with a final reply, so that its client opens another.
async fn close_on_expiry_or_shutdown(state: &HttpState, session: Arc<Session>, principal: Arc<Principal>) {
    state.shutdown.run_until_cancelled(principal.wait_for_expiry()).await;
    session.close();
}

fn build_reply_response(state: &'static HttpState, reply: Reply, is_stateless: bool) -> Result<Response, HttpError> {
    let status = match reply.error.as_ref().map(|error| error.code) {
        Some(RpcError::INSUFFICIENT_SCOPE) => return Err(state.authenticator.build_insufficient_scope_error(reply)),
        Some(RpcError::BUSY) => StatusCode::TOO_MANY_REQUESTS,
        Some(
            RpcError::INVALID_REQUEST
            | RpcError::HEADER_MISMATCH
            | RpcError::MISSING_CAPABILITY
            | RpcError::UNSUPPORTED_VERSION,
        ) => StatusCode::BAD_REQUEST,
        // To a client with a session, 404 means that the session has ended.
        Some(RpcError::METHOD_NOT_FOUND) if is_stateless => StatusCode::NOT_FOUND,
        _ => {
            return Ok(build_json_response(StatusCode::OK, state.backlog_budget.reserve_bytes_for_message(reply.json)));
        }
    };
    Err(HttpError::from_reply(status, reply))
}

fn get_session_id(headers: &HeaderMap) -> Result<&str, HttpError> {
    let message = "The request has no `Mcp-Session-Id`. Send `initialize` to get one, or name the protocol version in \
                   the request's `_meta` and headers.";
    let value = headers.get(SESSION_ID_HEADER).ok_or_else(|| HttpError::new(StatusCode::BAD_REQUEST, message))?;
    Ok(value.to_str().unwrap_or_default())
}

fn build_post_required_response() -> Response {
    let error = HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "Without a session, MCP is served by POST only.");
    ([(header::ALLOW, "POST")], error).into_response()
}

fn accepts_event_stream(headers: &HeaderMap) -> bool {
    let mut values = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let is_match = |value: &str| ["text/event-stream", "text/*", "*/*"].iter().any(|range| value.contains(range));
    !headers.contains_key(header::ACCEPT) || values.any(|value| is_match(&value.to_ascii_lowercase()))
}

fn acquire_stream_permit(
    state: &'static HttpState,
    headers: &HeaderMap,
    request_id: &Value,
) -> Result<ConcurrencyPermit, HttpError> {
    if !accepts_event_stream(headers) {
        return Err(build_not_acceptable_error());
    }
    state.stream_limit.try_acquire(request_id)
}

fn build_not_acceptable_error() -> HttpError {
    let message = "This request needs an event stream. Add `text/event-stream` to the `Accept` header.";
    HttpError::new(StatusCode::NOT_ACCEPTABLE, message)
}
