//! Finds the `wasi:http` error code for a failed request.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};

use wasmtime_wasi_http::Error;

/// Returns `None` if no code is more specific than `internal-error`.
pub fn find_error_code(error: &anyhow::Error) -> Option<Error> {
    if error.downcast_ref().is_some_and(reqwest::Error::is_dns) {
        return Some(Error::DnsError { rcode: None, info_code: None });
    }
    error.chain().find_map(convert_cause)
}

fn convert_cause(cause: &(dyn StdError + 'static)) -> Option<Error> {
    if let Some(error) = cause.downcast_ref::<rustls::Error>() {
        let is_certificate_error = matches!(error, rustls::Error::InvalidCertificate(_));
        return Some(if is_certificate_error { Error::TlsCertificateError } else { Error::TlsProtocolError });
    }
    if cause.downcast_ref().is_some_and(hyper::Error::is_incomplete_message) {
        return Some(Error::ConnectionTerminated);
    }
    let error = cause.downcast_ref::<io::Error>()?;
    // The `source` of an I/O error skips the error that it wraps.
    error.get_ref().and_then(|inner| convert_cause(inner)).or(match error.kind() {
        ErrorKind::ConnectionRefused => Some(Error::ConnectionRefused),
        ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted | ErrorKind::BrokenPipe => {
            Some(Error::ConnectionTerminated)
        }
        ErrorKind::UnexpectedEof => Some(Error::HttpResponseIncomplete),
        ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => Some(Error::DestinationIpUnroutable),
        ErrorKind::TimedOut => Some(Error::ConnectionTimeout),
        _ => None,
    })
}
