//! Applies the `body-size` limit, and buffers request bodies.

use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::SemaphorePermit;
use tower::BoxError;
use wasmtime_wasi_http::{Error, Result, WasiBody};

use super::concurrency::{HttpRequestLimiter, MAX_SMALL_BODY_BYTES};
use crate::sandbox::denial::{Denial, Limit};
use crate::sandbox::recorder::GuestOutputRecorder;

pub struct BodyLimit {
    max_bytes: usize,
    recorder: GuestOutputRecorder,
}

impl BodyLimit {
    pub fn new(max_bytes: usize, recorder: GuestOutputRecorder) -> Self {
        Self { max_bytes, recorder }
    }

    pub fn limit_request_body(&self, body: WasiBody) -> WasiBody {
        self.limit_body(body, Error::HttpRequestBodySize)
    }

    pub fn limit_response_body(&self, body: WasiBody) -> WasiBody {
        self.limit_body(body, Error::HttpResponseBodySize)
    }

    fn limit_body(&self, body: WasiBody, create_size_error: fn(Option<u64>) -> Error) -> WasiBody {
        let (max_bytes, recorder) = (self.max_bytes, self.recorder.clone());
        let convert_error = move |error: BoxError| {
            if error.is::<LengthLimitError>() {
                recorder.record_denial(Denial::Limit(Limit::BodySize));
                return create_size_error(Some(max_bytes as u64));
            }
            error.downcast().map_or(Error::HttpProtocolError, |error| *error)
        };
        Limited::new(body, max_bytes).map_err(convert_error).boxed_unsync()
    }
}

/// Copies the data of `body` into one buffer. `BodyExt::collect` would retain an allocation for each frame, which costs
/// many times the size of a body that is written one byte at a time.
pub async fn collect_body(
    mut body: WasiBody,
    limiter: &HttpRequestLimiter,
) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>)> {
    let (mut buffer, mut permit) = (Vec::new(), None);
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame?.data_ref() {
            if permit.is_none() && buffer.len() + data.len() > MAX_SMALL_BODY_BYTES {
                permit = Some(limiter.acquire_large_body_permit().await?);
            }
            buffer.extend_from_slice(data);
        }
    }
    Ok((buffer, permit))
}
