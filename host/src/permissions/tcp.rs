//! Which host and port a `tcp` grant covers.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use url::Host;

use super::HostRule;

const MAX_DNS_NAME_LENGTH: usize = 254;

/// One host and one port, normalized like a [`HostRule`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TcpEndpoint {
    pub host: Host,
    pub port: u16,
}

/// Parses the name in a lookup, which may be an IPv6 address without brackets.
pub fn parse_host_name(name: &str) -> Option<Host> {
    if let Ok(address) = name.parse() {
        return Some(Host::Ipv6(address));
    }
    let rule = (name.len() <= MAX_DNS_NAME_LENGTH).then(|| name.parse::<HostRule>().ok())??;
    rule.exact_host().filter(|_| rule.port().is_none()).cloned()
}

impl From<SocketAddr> for TcpEndpoint {
    fn from(address: SocketAddr) -> Self {
        let host = match address.ip() {
            IpAddr::V4(address) => Host::Ipv4(address),
            IpAddr::V6(address) => Host::Ipv6(address),
        };
        Self { host, port: address.port() }
    }
}

impl FromStr for TcpEndpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let rule = text.parse::<HostRule>().ok();
        let endpoint = rule.and_then(|rule| Some(Self { host: rule.exact_host()?.clone(), port: rule.port()? }));
        // The text is not repeated if it may be a connection URL, which contains a password.
        let subject = if text.contains('@') { "a URL".into() } else { format!("`{text}`") };
        endpoint.filter(|endpoint| endpoint.port != 0).with_context(|| {
            format!("{subject} is not one host and port; write db.example.com:5432 or [::1]:5432, with no wildcard")
        })
    }
}

impl fmt::Display for TcpEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl TryFrom<String> for TcpEndpoint {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<TcpEndpoint> for String {
    fn from(endpoint: TcpEndpoint) -> Self {
        endpoint.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn endpoint_needs_an_exact_host_and_a_port() {
        assert_eq!("DB.Example.com.:5432".parse::<TcpEndpoint>().unwrap().to_string(), "db.example.com:5432");
        for text in ["example.com", "*:5432", "*.example.com:5432", "example.com:0", "example.com:*", "::1:5432", ""] {
            assert!(text.parse::<TcpEndpoint>().is_err(), "{text}");
        }
        assert!(!"postgres://u:s3cret@db:5432".parse::<TcpEndpoint>().unwrap_err().to_string().contains("s3cret"));
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn endpoint_round_trips_through_text(text in "[a-cA-C01x.:\\[\\]*é]{0,8}(:[0-9]{1,5})?") {
            if let Ok(endpoint) = text.parse::<TcpEndpoint>() {
                prop_assert!(!endpoint.to_string().contains('*'));
                prop_assert_eq!(endpoint.to_string().parse::<TcpEndpoint>().unwrap(), endpoint);
            }
        }
    }
}
