//! Converts TLS errors to Node's error codes.

use std::fmt::Display;

use rustls::CertificateError;

use crate::sandbox::bindings::runtime::tls::Error;

pub fn create_error(code: &str, message: impl Display) -> Error {
    Error { code: code.into(), message: message.to_string() }
}

pub fn convert_tls_error(error: rustls::Error) -> Error {
    use CertificateError::*;

    let code = match &error {
        rustls::Error::InvalidCertificate(cause) => match cause {
            Expired | ExpiredContext { .. } => "CERT_HAS_EXPIRED",
            NotValidYet | NotValidYetContext { .. } => "CERT_NOT_YET_VALID",
            Revoked => "CERT_REVOKED",
            UnknownIssuer => "UNABLE_TO_VERIFY_LEAF_SIGNATURE",
            BadSignature => "CERT_SIGNATURE_FAILURE",
            NotValidForName | NotValidForNameContext { .. } => "ERR_TLS_CERT_ALTNAME_INVALID",
            InvalidPurpose | InvalidPurposeContext { .. } => "INVALID_PURPOSE",
            _ if is_authority_used_as_leaf(cause) => {
                return create_error("DEPTH_ZERO_SELF_SIGNED_CERT", "self-signed certificate");
            }
            _ => "CERT_REJECTED",
        },
        rustls::Error::InvalidMessage(_) => "ERR_SSL_WRONG_VERSION_NUMBER",
        rustls::Error::DecryptError => "ERR_SSL_DECRYPTION_FAILED_OR_BAD_RECORD_MAC",
        _ => "EPROTO",
    };
    create_error(code, error)
}

/// `openssl req -x509` marks a self-signed certificate as an authority. rustls does not export webpki's error type.
pub fn is_authority_used_as_leaf(error: &CertificateError) -> bool {
    matches!(error, CertificateError::Other(cause) if format!("{cause:?}").contains("CaUsedAsEndEntity"))
}
