//! Builds a TLS client from a guest's options.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::sync::OnceCell;

use super::error::{convert_tls_error, create_error, is_authority_used_as_leaf};
use crate::sandbox::bindings::runtime::tls::{Error, Options};

const MAX_ALPN_PROTOCOL_COUNT: usize = 32;

static CRYPTO_PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| aws_lc_rs::default_provider().into());

/// Without `has_tcp_grant` the system's verifier is not used, since on some systems it fetches the URLs in a
/// certificate, which the guest could have made.
pub async fn create_client_connection(options: Options, has_tcp_grant: bool) -> Result<ClientConnection, Error> {
    let server_name = ServerName::try_from(options.server_name)
        .map_err(|_| create_error("ERR_INVALID_ARG_VALUE", "the TLS server name is not a DNS name or an IP address"))?;
    let protocols = options.alpn_protocols;
    if protocols.len() > MAX_ALPN_PROTOCOL_COUNT || protocols.iter().any(|name| !(1..=255).contains(&name.len())) {
        let message = format!("ALPN takes at most {MAX_ALPN_PROTOCOL_COUNT} protocols, each of 1 to 255 bytes");
        return Err(create_error("ERR_OUT_OF_RANGE", message));
    }
    let trust = match &options.trusted_certificates {
        _ if !options.verifies_certificate => CertificateTrust::Any,
        Some(pem) => CertificateTrust::from_certificates(parse_certificates(pem)?)?,
        None if has_tcp_grant => CertificateTrust::System(get_system_verifier().await?),
        None => CertificateTrust::Nothing,
    };
    let verifier = ConfigurableVerifier { trust, verifies_hostname: options.verifies_hostname };
    let builder = ClientConfig::builder_with_provider(CRYPTO_PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .map_err(convert_tls_error)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match &options.client_identity {
        Some((chain, key)) => {
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| {
                create_error("ERR_OSSL_UNSUPPORTED", "the TLS client key is not an unencrypted PEM key")
            })?;
            builder.with_client_auth_cert(parse_certificates(chain)?, key).map_err(convert_tls_error)?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = protocols.into_iter().map(String::into_bytes).collect();
    config.resumption = Resumption::disabled();
    let mut connection = ClientConnection::new(config.into(), server_name).map_err(convert_tls_error)?;
    // The guest's memory budget bounds the buffers.
    connection.set_buffer_limit(None);
    Ok(connection)
}

fn parse_certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let certificates = CertificateDer::pem_slice_iter(pem.trim_start_matches('\u{feff}').as_bytes());
    let certificates = certificates.collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty());
    certificates.ok_or_else(|| create_error("ERR_OSSL_PEM_NO_START_LINE", "a TLS certificate is not in PEM format"))
}

/// The verifier that the HTTP clients use too, so `SSL_CERT_FILE` and the system's store apply to both.
async fn get_system_verifier() -> Result<&'static rustls_platform_verifier::Verifier, Error> {
    static VERIFIER: OnceCell<rustls_platform_verifier::Verifier> = OnceCell::const_new();
    let load = async || {
        let verifier = tokio::task::spawn_blocking(|| rustls_platform_verifier::Verifier::new(CRYPTO_PROVIDER.clone()));
        verifier.await.map_err(|error| create_error("EPROTO", error))?.map_err(convert_tls_error)
    };
    VERIFIER.get_or_try_init(load).await
}

#[derive(Debug)]
enum CertificateTrust {
    Any,
    Nothing,
    System(&'static rustls_platform_verifier::Verifier),
    Listed(Arc<WebPkiServerVerifier>, Vec<CertificateDer<'static>>),
}

impl CertificateTrust {
    fn from_certificates(certificates: Vec<CertificateDer<'static>>) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), CRYPTO_PROVIDER.clone()).build();
        let verifier = verifier.map_err(|error| create_error("ERR_INVALID_ARG_VALUE", error))?;
        Ok(Self::Listed(verifier, certificates))
    }
}

#[derive(Debug)]
struct ConfigurableVerifier {
    trust: CertificateTrust,
    verifies_hostname: bool,
}

impl ServerCertVerifier for ConfigurableVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verify_with = |verifier: &dyn ServerCertVerifier| {
            verifier.verify_server_cert(leaf, intermediates, name, ocsp_response, now).map(drop)
        };
        let result = match &self.trust {
            CertificateTrust::Any => Ok(()),
            CertificateTrust::Nothing => Err(CertificateError::UnknownIssuer.into()),
            CertificateTrust::System(verifier) => verify_with(*verifier),
            CertificateTrust::Listed(verifier, certificates) => match verify_with(&**verifier) {
                // OpenSSL accepts a self-signed certificate that is itself trusted. Its dates have been checked.
                Err(rustls::Error::InvalidCertificate(error))
                    if is_authority_used_as_leaf(&error) && certificates.iter().any(|trusted| trusted == leaf) =>
                {
                    verify_server_name(&ParsedCertificate::try_from(leaf)?, name)
                }
                result => result,
            },
        };
        match result {
            // webpki checks the name only after the chain.
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !self.verifies_hostname => Ok(ServerCertVerified::assertion()),
            result => result.map(|()| ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &CRYPTO_PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &CRYPTO_PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        CRYPTO_PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
