//! Checks a request's URL and method against a plugin's permissions.

use http::Request;
use url::Url;

use crate::config::Policy;
use crate::permissions::{AllowedAddressScope, Endpoint, HostRule};
use crate::sandbox::denial::Denial;

/// Bounds the text of a denial. A DNS name has at most 253 characters.
const MAX_ENDPOINT_LENGTH: usize = 300;

/// TRACE would echo an added header to the plugin, and CONNECT would open a tunnel.
const DENIED_HTTP_METHODS: [&str; 2] = ["TRACE", "CONNECT"];

/// A URL that the plugin is allowed to request.
pub struct AllowedHttpDestination {
    /// The URL that was checked is also the one that is sent, so two parsers cannot disagree about it.
    pub url: Url,
    pub endpoint: Endpoint,
    pub address_scope: AllowedAddressScope,
}

pub enum HttpDestinationError {
    InvalidUrl,
    Denied(Denial),
}

impl AllowedHttpDestination {
    pub fn check_request<B>(request: &Request<B>, policy: &Policy) -> Result<Self, HttpDestinationError> {
        let url = Url::parse(&request.uri().to_string()).map_err(|_| HttpDestinationError::InvalidUrl)?;
        let endpoint = Endpoint::from_url(&url)
            .filter(|endpoint| endpoint.to_string().len() < MAX_ENDPOINT_LENGTH)
            .ok_or(HttpDestinationError::InvalidUrl)?;
        let Some(address_scope) = endpoint.get_allowed_scope(policy.permissions.host_rules()) else {
            let matches_wildcard = policy.permissions.host_rules().any(|rule| rule.matches(&endpoint));
            let create_denial = if matches_wildcard { Denial::PrivateAddress } else { Denial::Host };
            return Err(HttpDestinationError::Denied(create_denial(endpoint.to_string())));
        };
        match DENIED_HTTP_METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(request.method().as_str())) {
            Some(method) => Err(HttpDestinationError::Denied(Denial::Method(method))),
            None => Ok(Self { url, endpoint, address_scope }),
        }
    }

    /// Returns whether the request may carry a secret that is granted for `rule`, which takes TLS or loopback.
    pub fn may_receive_secret(&self, rule: &HostRule) -> bool {
        rule.matches(&self.endpoint) && (self.url.scheme() == "https" || self.endpoint.is_loopback())
    }
}
