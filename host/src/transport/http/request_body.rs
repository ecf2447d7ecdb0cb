//! Reads the body of a POST, within `http.body-size`, `http.idle-timeout` and `http.buffer`.

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, StatusCode, header};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde_json::Value;

use super::limits::{ByteReservation, build_limit_error};
use super::{HttpError, HttpState};
use crate::protocol::{IncomingPayload, parse_payload};

/// A body up to this size is bounded by `http.requests` and not by `http.buffer`, so large uploads cannot starve it.
const MAX_UNBUDGETED_BODY_SIZE: usize = 16 * 1024;

/// The caller must hold the reservation for as long as the payload.
pub async fn read_request_payload(
    state: &'static HttpState,
    headers: &HeaderMap,
    body: Body,
) -> Result<(IncomingPayload, Option<ByteReservation>), HttpError> {
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json")) {
        return Err(HttpError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send `Content-Type: application/json`."));
    }
    let timeout = state.settings.idle_timeout;
    let (bytes, reservation) = tokio::time::timeout(timeout.0, collect_body(state, body)).await.map_err(|_| {
        let message = format!("The request body did not arrive within {timeout} (`http.idle-timeout`).");
        HttpError::new(StatusCode::REQUEST_TIMEOUT, message)
    })??;
    Ok((parse_payload(&bytes)?, reservation))
}

async fn collect_body(
    state: &'static HttpState,
    mut body: Body,
) -> Result<(Bytes, Option<ByteReservation>), HttpError> {
    let (mut buffer, mut reservation) = (Vec::new(), None);
    let check_size = |size: u64| {
        let limit = state.settings.body_size;
        let message = || format!("The message is over the limit of {limit} (`http.body-size`).");
        if size <= limit.0 { Ok(()) } else { Err(HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, message())) }
    };
    check_size(body.size_hint().lower())?;
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            HttpError::new(StatusCode::BAD_REQUEST, format!("Failed to read the request body: {error}."))
        })?;
        let Ok(chunk) = frame.into_data() else { continue };
        let size = buffer.len() + chunk.len();
        check_size(size as u64)?;
        if size > MAX_UNBUDGETED_BODY_SIZE
            && !reservation.get_or_insert_with(|| state.upload_budget.reserve_bytes(0)).grow_to(size)
        {
            return Err(build_limit_error(&Value::Null, "buffer", state.settings.buffer));
        }
        if buffer.is_empty() && body.is_end_stream() {
            return Ok((chunk, reservation));
        }
        buffer.extend_from_slice(&chunk);
    }
    Ok((buffer.into(), reservation))
}
