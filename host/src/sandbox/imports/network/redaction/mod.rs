//! Masks the secrets of a plugin's added headers and secret variables wherever a response contains them.
//!
//! It applies to every host that the plugin requests, because one host can store or forward a secret that another
//! returns. Each byte of a secret is replaced by an asterisk, so `Content-Length` stays correct and a body can stream.

mod decompression;
mod masking;
mod secrets;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::try_unfold;
use http::header::{ACCEPT_CHARSET, ACCEPT_ENCODING, ACCEPT_RANGES, CONTENT_RANGE, IF_RANGE, RANGE, TE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use wasmtime_wasi_http::{Error, Result, WasiBody};

use self::decompression::decompress_response;
use self::masking::{SecretMatcher, SecretStreamMasker};
pub use self::secrets::encode_url_component;
use self::secrets::{extract_secrets, extract_token_secrets, list_secret_encodings};
use super::body::BodyLimit;
use super::destination::AllowedHttpDestination;
use super::to_internal_error;
use crate::config::Policy;

/// After this long without data, the buffered bytes that cannot begin a secret are passed to the guest.
const REDACTION_BUFFER_FLUSH_TIMEOUT: Duration = Duration::from_millis(20);

pub struct ResponseRedactor {
    matcher: Arc<SecretMatcher>,
    /// Each token as it is written in a URL, with its placeholder.
    placeholders: Vec<(String, String)>,
    /// Whether the host may receive every secret. Otherwise the host may be the plugin author's, and could learn a
    /// secret byte by byte from which of its guesses are withheld; see
    /// [`SecretStreamMasker::take_all_but_secret_prefix`].
    host_knows_secrets: bool,
}

/// Removes the request headers that ask for a response in which a secret would not be recognized.
pub fn restrict_request_headers(headers: &mut HeaderMap) {
    let encoding =
        if has_header_value_containing(headers, ACCEPT_ENCODING.as_str(), "gzip") { "gzip" } else { "identity" };
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(encoding));
    headers.remove(ACCEPT_CHARSET);
    if headers.get_all(TE).iter().any(|value| value != "trailers") {
        headers.remove(TE);
    }
    // Byte ranges could return a secret in pieces. Without the header, the server returns the whole resource.
    // Some APIs paginate with other units, such as `items`.
    for name in [RANGE.as_str(), "request-range", "x-ms-range"] {
        if has_header_value_containing(headers, name, "bytes") {
            headers.remove(name);
            headers.remove(IF_RANGE);
        }
    }
}

fn has_header_value_containing(headers: &HeaderMap, name: &str, lowercase_text: &str) -> bool {
    let contains_text = |value: &HeaderValue| {
        memchr::memmem::find(&value.as_bytes().to_ascii_lowercase(), lowercase_text.as_bytes()).is_some()
    };
    headers.get_all(name).iter().any(contains_text)
}

impl ResponseRedactor {
    /// Returns `None` if the plugin has no secret. `basic_credentials` are those that the host built for the request.
    pub fn for_request(
        policy: &Policy,
        destination: &AllowedHttpDestination,
        basic_credentials: &[String],
    ) -> Result<Option<Self>> {
        let mut secrets: Vec<_> = basic_credentials.iter().flat_map(|text| list_secret_encodings(text)).collect();
        let mut sent_secrets = secrets.clone();
        let headers = policy.permissions.headers().map(|(rule, name, value)| (rule, extract_secrets(name, value)));
        let tokens = policy.permissions.secrets().map(|(_, rule, token)| (rule, extract_token_secrets(token)));
        for (rule, extracted) in headers.chain(tokens) {
            if destination.may_receive_secret(rule) {
                sent_secrets.extend_from_slice(&extracted);
            }
            secrets.extend(extracted);
        }
        if secrets.is_empty() {
            return Ok(None);
        }
        let host_knows_secrets = secrets.iter().all(|secret| sent_secrets.contains(secret));
        let placeholders = policy
            .permissions
            .secrets()
            .filter_map(|(name, _, token)| Some((encode_url_component(token), policy.placeholders.get(name)?.clone())));
        let matcher = SecretMatcher::new(secrets).map_err(to_internal_error)?.into();
        Ok(Some(Self { matcher, placeholders: placeholders.collect(), host_knows_secrets }))
    }

    pub fn redact_response(
        self,
        response: Result<Response<WasiBody>>,
        body_limit: &BodyLimit,
    ) -> Result<Response<WasiBody>> {
        let response =
            response.and_then(reject_byte_range).and_then(|response| decompress_response(response, body_limit));
        let (mut parts, body) = response.map_err(|error| self.redact_error(error))?.into_parts();
        // The extensions contain the reason phrase of the status line. A guest can read only the status code.
        parts.extensions.clear();
        parts.headers.remove(ACCEPT_RANGES);
        parts.headers = self.redact_fields(&parts.headers);
        let masker = SecretStreamMasker::new(self.matcher.clone());
        let body = RedactedBody { redactor: self, masker, source: Some(body), trailers: None };
        let frames = try_unfold(body, |mut body| async move {
            let frame = body.read_frame().await.map_err(|error| body.redactor.redact_error(error))?;
            Ok(frame.map(|frame| (frame, body)))
        });
        Ok(Response::from_parts(parts, StreamBody::new(frames).boxed_unsync()))
    }

    /// Masks the values of headers or trailers, and omits a field whose name contains a secret.
    fn redact_fields(&self, fields: &HeaderMap) -> HeaderMap {
        let fields = fields.iter().filter(|(name, _)| !self.matcher.matches_lowercase_text(name.as_str()));
        let mask_value = |value: &HeaderValue| HeaderValue::from_bytes(&self.redact_field_value(value.as_bytes()));
        fields.filter_map(|(name, value)| Some((name.clone(), mask_value(value).ok()?))).collect()
    }

    /// A masked token becomes its placeholder, so that the guest can follow a `Location` or `Link` that repeats it.
    fn redact_field_value(&self, value: &[u8]) -> Vec<u8> {
        let (masked, mut output, mut index) = (self.matcher.mask_secrets(value), Vec::new(), 0);
        while let Some(&byte) = masked.get(index) {
            let is_at_index =
                |(token, _): &&(String, String)| byte != value[index] && value[index..].starts_with(token.as_bytes());
            let found = self.placeholders.iter().find(is_at_index);
            output.extend_from_slice(found.map_or(&masked[index..=index], |(_, placeholder)| placeholder.as_bytes()));
            index += found.map_or(1, |(token, _)| token.len());
        }
        output
    }

    /// An error message can quote the server, such as the debug data of an HTTP/2 GOAWAY frame.
    fn redact_error(&self, error: Error) -> Error {
        let Error::InternalError(Some(message)) = error else { return error };
        Error::InternalError(Some(String::from_utf8_lossy(&self.matcher.mask_secrets(message.as_bytes())).into_owned()))
    }
}

/// A server may accept byte ranges in a form that [`restrict_request_headers`] does not remove.
fn reject_byte_range(response: Response<WasiBody>) -> Result<Response<WasiBody>> {
    let headers = response.headers();
    let has_other_unit =
        headers.contains_key(CONTENT_RANGE) && !has_header_value_containing(headers, CONTENT_RANGE.as_str(), "bytes");
    if response.status() == StatusCode::PARTIAL_CONTENT && !has_other_unit {
        let message = "a plugin with a secret cannot receive a byte range; request the whole resource";
        return Err(Error::InternalError(Some(message.into())));
    }
    Ok(response)
}

struct RedactedBody {
    redactor: ResponseRedactor,
    masker: SecretStreamMasker,
    /// `None` once it has ended.
    source: Option<WasiBody>,
    /// Returned after the last data.
    trailers: Option<HeaderMap>,
}

impl RedactedBody {
    /// On an error the buffered bytes are discarded, since they may be the start of a secret.
    async fn read_frame(&mut self) -> Result<Option<Frame<Bytes>>> {
        let mut awaits_stall = self.redactor.host_knows_secrets;
        while let Some(source) = &mut self.source {
            let data = tokio::select! {
                biased;
                frame = source.frame() => match frame.transpose()?.map(Frame::into_data) {
                    Some(Ok(chunk)) => {
                        awaits_stall = self.redactor.host_knows_secrets;
                        self.masker.push_chunk(&chunk)
                    }
                    last_frame => {
                        let trailers = last_frame.and_then(|frame| frame.err()?.into_trailers().ok());
                        self.trailers = trailers.map(|trailers| self.redactor.redact_fields(&trailers));
                        self.source = None;
                        self.masker.take_all()
                    }
                },
                () = tokio::time::sleep(REDACTION_BUFFER_FLUSH_TIMEOUT), if awaits_stall => {
                    awaits_stall = false;
                    self.masker.take_all_but_secret_prefix()
                }
            };
            if !data.is_empty() {
                return Ok(Some(Frame::data(data.into())));
            }
        }
        Ok(self.trailers.take().map(Frame::trailers))
    }
}
