//! Outgoing `wasi:http` requests of WASI 0.2 and 0.3, to granted hosts only.
//!
//! The host follows no redirect. A guest that follows one sends a new request, which is checked again.

mod body;
mod clients;
mod concurrency;
mod destination;
mod error_codes;
mod redaction;
mod substitution;
mod timeouts;

use std::sync::Arc;

use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use http_body_util::BodyExt;
use url::Url;
use wasmtime_wasi_http::{Error, RequestOptions, Result, WasiBody, WasiHttpHooks};

use self::body::{BodyLimit, collect_body};
pub use self::clients::HttpClients;
use self::clients::NoPublicAddressError;
pub use self::concurrency::HttpRequestLimiter;
use self::destination::{AllowedHttpDestination, HttpDestinationError};
use self::error_codes::find_error_code;
use self::redaction::ResponseRedactor;
use self::substitution::SecretSubstitution;
use self::timeouts::{ConnectTimeoutError, add_default_timeout, apply_between_bytes_timeout, wait_for_response};
use crate::audit::CallAudit;
use crate::config::Policy;
use crate::sandbox::denial::Denial;
use crate::sandbox::recorder::GuestOutputRecorder;
use crate::sandbox::store_data::{HostState, SharedHostServices};

type HttpCompletionFuture = Box<dyn Future<Output = Result<()>> + Send>;

impl WasiHttpHooks for HostState {
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _response_processed: HttpCompletionFuture,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, HttpCompletionFuture)>> + Send> {
        let Some(active) = &mut self.active else { return Box::new(async { Err(Error::HttpRequestDenied) }) };
        let is_server = self.server_files.is_some();
        // All calls of a server share its instance.
        let call_count = if is_server { active.context.policy.settings.calls.0 } else { 1 };
        let sender = HttpRequestSender {
            limiter: self.request_limiter.get_or_insert_with(|| HttpRequestLimiter::new(call_count).into()).clone(),
            policy: active.context.policy.clone(),
            audit: active.context.audit.clone(),
            is_server,
            services: self.services.clone(),
            recorder: self.recorder.clone(),
        };
        // The denial or the host is recorded before the future runs, because the guest may return without awaiting it.
        let destination =
            AllowedHttpDestination::check_request(&request, &sender.policy).map_err(|error| match error {
                HttpDestinationError::InvalidUrl => Error::HttpRequestUriInvalid,
                HttpDestinationError::Denied(denial) => sender.deny_request(denial),
            });
        if let (Ok(destination), Some(audit)) = (&destination, &active.context.audit) {
            audit.record_contacted_host(&destination.endpoint.to_string());
        }
        let options = add_default_timeout(options.unwrap_or_default(), sender.policy.settings.timeout.0);
        Box::new(async move {
            let destination = destination?;
            let _permit = sender.limiter.acquire_request_permit().await?;
            let response = sender.send_request(&destination, request, options).await?;
            Ok((response, Box::new(async { Ok(()) }) as HttpCompletionFuture))
        })
    }
}

struct HttpRequestSender {
    limiter: Arc<HttpRequestLimiter>,
    policy: Arc<Policy>,
    audit: Option<CallAudit>,
    is_server: bool,
    services: Arc<SharedHostServices>,
    recorder: GuestOutputRecorder,
}

impl HttpRequestSender {
    fn deny_request(&self, denial: Denial) -> Error {
        self.recorder.record_denial(denial);
        Error::HttpRequestDenied
    }

    async fn send_request(
        &self,
        destination: &AllowedHttpDestination,
        request: Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<Response<WasiBody>> {
        let body_limit = BodyLimit::new(self.policy.settings.body_size.bytes(), self.recorder.clone());
        let (mut parts, body) = request.into_parts();
        let (body, _permit) = collect_body(body_limit.limit_request_body(body), &self.limiter).await?;
        // An incorrect length could make the server read the next request as part of this one.
        parts.headers.remove(CONTENT_LENGTH);
        if body.is_empty() && [Method::POST, Method::PUT, Method::PATCH].contains(&parts.method) {
            parts.headers.insert(CONTENT_LENGTH, 0.into());
        }
        let mut url = destination.url.clone();
        let substitution = SecretSubstitution::apply(&self.policy, destination, &mut url, &mut parts.headers, &body)?;
        let redactor = ResponseRedactor::for_request(&self.policy, destination, &substitution.basic_credentials)?;
        substitution.denials.into_iter().for_each(|denial| self.recorder.record_denial(denial));
        for name in substitution.substituted_names {
            self.audit.iter().for_each(|audit| audit.record_permission_use(&format!("secret {name}")));
        }
        if redactor.is_some() {
            redaction::restrict_request_headers(&mut parts.headers);
        }
        self.add_granted_headers(destination, &mut parts.headers)?;

        let response = self.fetch_response(destination, url, Request::from_parts(parts, body), options).await;
        let response = response.map(|response| response.map(|body| body_limit.limit_response_body(body)));
        match redactor {
            Some(redactor) => redactor.redact_response(response, &body_limit),
            None => response,
        }
    }

    fn add_granted_headers(&self, destination: &AllowedHttpDestination, headers: &mut HeaderMap) -> Result<()> {
        for (_, name, value) in
            self.policy.permissions.headers().filter(|(rule, ..)| destination.may_receive_secret(rule))
        {
            let mut value = HeaderValue::try_from(value).map_err(to_internal_error)?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(to_internal_error)?, value);
        }
        Ok(())
    }

    /// `url` is that of `destination`, with any secrets in its query.
    async fn fetch_response(
        &self,
        destination: &AllowedHttpDestination,
        url: Url,
        request: Request<Vec<u8>>,
        options: RequestOptions,
    ) -> Result<Response<WasiBody>> {
        let (parts, body) = request.into_parts();
        let response = async {
            let client = self.services.http_clients.select_client(destination).await?;
            let request = client.request(parts.method, url).headers(parts.headers).body(body);
            wait_for_response(async { request.send().await.map_err(reqwest::Error::without_url) }, options).await
        };
        let response = response.await.map_err(|error| self.convert_send_error(error, destination))?;
        let is_server = self.is_server;
        Ok(Response::from(response.ok_or(Error::HttpResponseTimeout)?).map(|body| {
            let body = body
                .map_err(move |error| convert_transport_error(error.without_url().into(), is_server))
                .boxed_unsync();
            apply_between_bytes_timeout(body, options)
        }))
    }

    fn convert_send_error(
        &self,
        error: anyhow::Error,
        AllowedHttpDestination { endpoint, .. }: &AllowedHttpDestination,
    ) -> Error {
        if error.chain().any(|cause| cause.is::<NoPublicAddressError>()) {
            self.deny_request(Denial::PrivateAddress(endpoint.to_string()))
        } else if error.chain().any(|cause| cause.is::<ConnectTimeoutError>()) {
            Error::ConnectionTimeout
        } else {
            convert_transport_error(error.context(format!("cannot reach {endpoint}")), self.is_server)
        }
    }
}

/// A server's HTTP client decides by the error code whether to retry. A plugin passes the message on to the user.
fn convert_transport_error(error: anyhow::Error, is_server: bool) -> Error {
    is_server.then(|| find_error_code(&error)).flatten().unwrap_or_else(|| to_internal_error(error))
}

fn to_internal_error(error: impl Into<anyhow::Error>) -> Error {
    Error::InternalError(Some(format!("{:#}", error.into())))
}
