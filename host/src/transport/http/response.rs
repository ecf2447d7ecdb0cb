//! HTTP responses that contain one JSON-RPC message.

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use crate::protocol::{Reply, RpcError};

pub fn build_json_response(status: StatusCode, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// A JSON-RPC error with a matching HTTP status, for clients that do not read the body.
pub struct HttpError {
    status: StatusCode,
    json: Vec<u8>,
    /// The value of `WWW-Authenticate`.
    challenge: Option<HeaderValue>,
}

impl HttpError {
    /// Creates an error for a request whose id is unknown.
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self::from_reply(status, Reply::error(&Value::Null, RpcError::invalid_request(message)))
    }

    pub fn from_reply(status: StatusCode, reply: Reply) -> Self {
        Self { status, json: reply.json, challenge: None }
    }

    pub fn with_challenge(self, challenge: Option<HeaderValue>) -> Self {
        Self { challenge, ..self }
    }
}

/// Converts the reply to an invalid message.
impl From<Reply> for HttpError {
    fn from(reply: Reply) -> Self {
        Self::from_reply(StatusCode::BAD_REQUEST, reply)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let mut response = build_json_response(self.status, self.json);
        let is_transient = [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&self.status);
        response.headers_mut().extend(is_transient.then(|| (RETRY_AFTER, HeaderValue::from_static("1"))));
        response.headers_mut().extend(self.challenge.map(|challenge| (WWW_AUTHENTICATE, challenge)));
        response
    }
}
