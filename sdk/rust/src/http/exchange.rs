//! One request and response over `wasi:http`.

use super::{Request, Response};
use crate::{Error, Result};
use std::io::{self, Read};
use url::{Position, Url};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{self, ErrorCode, Fields, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme};
use wasip2::io::streams::{InputStream, StreamError};

pub fn send_request(request: &Request, url: Url) -> Result<Response> {
    let to_fetch_error = |code| Error::failed(format!("Cannot fetch {url}: {}.", describe_error_code(code)));
    let outgoing = build_request(request, &url)?;
    let body = outgoing.body().expect("the body is taken once");
    let future_response = outgoing_handler::handle(outgoing, None).map_err(to_fetch_error)?;
    // A write fails if the server responds or the host denies the request early. The response then has the cause.
    if write_body(&body, request.body.as_deref().unwrap_or_default()).is_ok() {
        OutgoingBody::finish(body, None).ok();
    } else {
        drop(body);
    }
    future_response.subscribe().block();
    let incoming =
        future_response.get().expect("it is ready").expect("the response is taken once").map_err(to_fetch_error)?;
    let headers = incoming.headers().entries().into_iter();
    let headers = headers.map(|(name, value)| (name.to_ascii_lowercase(), String::from_utf8_lossy(&value).into()));
    let incoming_body = incoming.consume().expect("the body is taken once");
    let body =
        Body { stream: incoming_body.stream().expect("the stream is taken once"), _incoming_body: incoming_body };
    Ok(Response { status: incoming.status(), url, headers: headers.collect(), body })
}

fn build_request(request: &Request, url: &Url) -> Result<OutgoingRequest> {
    let to_invalid_error = |cause: &str| Error::bad_arguments(format!("Cannot fetch {url}: {cause}."));
    let scheme = match url.scheme() {
        "http" => Scheme::Http,
        "https" => Scheme::Https,
        _ => return Err(to_invalid_error("only http and https URLs are supported")),
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::bad_arguments(
            "A URL cannot contain a user name or password. Send an Authorization header.",
        ));
    }
    let content_length = request.body.as_ref().map(|body| ("content-length".to_owned(), body.len().to_string()));
    let headers = Fields::new();
    for (name, value) in request.headers.iter().chain(&content_length) {
        let to_header_error = |_| to_invalid_error(&format!("the header {name:?} is not valid or cannot be set"));
        headers.set(name, &[value.clone().into()]).map_err(to_header_error)?;
    }
    let outgoing = OutgoingRequest::new(headers);
    outgoing
        .set_method(&Method::Other(request.method.clone()))
        .map_err(|()| to_invalid_error("the method is not valid"))?;
    (outgoing.set_scheme(Some(&scheme)))
        .and(outgoing.set_authority(Some(&url[Position::BeforeHost..Position::AfterPort])))
        .and(outgoing.set_path_with_query(Some(&url[Position::BeforePath..Position::AfterQuery])))
        .map_err(|()| to_invalid_error("the URL is not valid"))?;
    Ok(outgoing)
}

fn write_body(body: &OutgoingBody, mut bytes: &[u8]) -> Result<(), StreamError> {
    let stream = body.write().expect("the stream is taken once");
    while !bytes.is_empty() {
        stream.subscribe().block();
        let (chunk, rest) = bytes.split_at(stream.check_write()?.min(bytes.len() as u64) as usize);
        stream.write(chunk)?;
        bytes = rest;
    }
    Ok(())
}

/// A streaming response body.
#[derive(Debug)]
pub struct Body {
    // Fields drop in this order, and WASI traps if a stream outlives its parent resource.
    stream: InputStream,
    _incoming_body: IncomingBody,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.stream.blocking_read(buffer.len() as u64) {
                Ok(bytes) if bytes.is_empty() && !buffer.is_empty() => {}
                Ok(bytes) => return bytes.as_slice().read(buffer),
                Err(StreamError::Closed) => return Ok(0),
                Err(StreamError::LastOperationFailed(error)) => {
                    let cause =
                        types::http_error_code(&error).map_or_else(|| error.to_debug_string(), describe_error_code);
                    return Err(io::Error::other(cause));
                }
            }
        }
    }
}

fn describe_error_code(code: ErrorCode) -> String {
    match code {
        ErrorCode::HttpRequestDenied | ErrorCode::DestinationIpProhibited => {
            "the plugin is not allowed to connect to that host"
        }
        ErrorCode::DnsError(_) | ErrorCode::DnsTimeout | ErrorCode::DestinationNotFound => "the host was not found",
        ErrorCode::ConnectionRefused => "the connection was refused",
        ErrorCode::ConnectionTerminated | ErrorCode::HttpResponseIncomplete => "the connection was closed prematurely",
        ErrorCode::ConnectionTimeout | ErrorCode::ConnectionReadTimeout | ErrorCode::HttpResponseTimeout => {
            "the request timed out"
        }
        ErrorCode::TlsCertificateError => "the server's certificate is not trusted",
        ErrorCode::HttpRequestBodySize(_) | ErrorCode::HttpResponseBodySize(_) => {
            "the body is larger than the plugin's body-size setting allows"
        }
        ErrorCode::HttpProtocolError => "the response is not valid HTTP",
        ErrorCode::InternalError(Some(message)) => return message,
        other => return format!("{other:?}").replace("ErrorCode::", ""),
    }
    .into()
}
