//! Which hosts and addresses a network grant covers.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::{Error, Result, anyhow, ensure};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// `host`, `*.domain` or `*`, with or without `:port`. Without one it covers every port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    pattern: HostPattern,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum HostPattern {
    AnyHost,
    /// Holds the domain with its leading dot.
    Subdomains(String),
    Exact(Host),
}

/// The host and port of a request, normalized: `0x7f.1` is `127.0.0.1`, and `Example.COM.` is `example.com`.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

/// The addresses that a granted request may connect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AllowedAddressScope {
    PublicOnly,
    /// The rule names this exact host.
    AnyAddress,
}

fn strip_trailing_dot(host: Host) -> Host {
    match host {
        Host::Domain(name) => Host::Domain(name.strip_suffix('.').unwrap_or(&name).to_owned()),
        address => address,
    }
}

impl Endpoint {
    /// `None` for all but an `http` or `https` URL.
    pub fn from_url(url: &Url) -> Option<Self> {
        matches!(url.scheme(), "http" | "https").then_some(())?;
        Some(Self { host: strip_trailing_dot(url.host()?.to_owned()), port: url.port_or_known_default()? })
    }

    fn to_ip_address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    pub fn is_loopback(&self) -> bool {
        match &self.host {
            Host::Domain(name) => name == "localhost",
            _ => self.to_ip_address().is_some_and(|address| address.to_canonical().is_loopback()),
        }
    }

    /// Returns the addresses that `rules` allow for this endpoint, or `None` if they deny it. A domain name is checked
    /// again after DNS resolution.
    pub fn get_allowed_scope<'a>(&self, rules: impl IntoIterator<Item = &'a HostRule>) -> Option<AllowedAddressScope> {
        let get_scope = |rule: &HostRule| {
            if rule.is_wildcard() { AllowedAddressScope::PublicOnly } else { AllowedAddressScope::AnyAddress }
        };
        let scope = rules.into_iter().filter(|rule| rule.matches(self)).map(get_scope).max()?;
        let is_private = self.is_loopback() || self.to_ip_address().is_some_and(|address| !is_public_address(address));
        (scope == AllowedAddressScope::AnyAddress || !is_private).then_some(scope)
    }
}

/// Formats the narrowest rule that allows this endpoint.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            80 | 443 if !self.is_loopback() => write!(f, "{}", self.host),
            port => write!(f, "{}:{port}", self.host),
        }
    }
}

impl HostRule {
    pub fn is_wildcard(&self) -> bool {
        !matches!(self.pattern, HostPattern::Exact(_))
    }

    /// `None` for a wildcard.
    pub fn exact_host(&self) -> Option<&Host> {
        if let HostPattern::Exact(host) = &self.pattern { Some(host) } else { None }
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn matches_any_host(&self) -> bool {
        self.pattern == HostPattern::AnyHost
    }

    pub fn matches(&self, endpoint: &Endpoint) -> bool {
        let host_matches = match (&self.pattern, &endpoint.host) {
            (HostPattern::AnyHost, _) => true,
            (HostPattern::Subdomains(domain), Host::Domain(name)) => name.ends_with(domain),
            (HostPattern::Subdomains(_), _) => false,
            (HostPattern::Exact(named), host) => named == host,
        };
        host_matches && self.port.is_none_or(|port| port == endpoint.port)
    }

    /// Whether this rule allows every endpoint that `other` allows.
    pub fn includes(&self, other: &Self) -> bool {
        let includes_hosts = match (&self.pattern, &other.pattern) {
            (_, HostPattern::Exact(host)) => {
                Endpoint { host: host.clone(), port: self.port.unwrap_or(443) }.get_allowed_scope([self]).is_some()
            }
            (HostPattern::Subdomains(domain), HostPattern::Subdomains(other)) => other.ends_with(domain),
            (pattern, _) => *pattern == HostPattern::AnyHost,
        };
        includes_hosts && (self.port.is_none() || self.port == other.port)
    }

    /// Whether this rule allows the host `other` that a plugin requests. A request with no port means HTTPS.
    pub fn satisfies_request(&self, other: &Self) -> bool {
        let HostPattern::Exact(host) = &other.pattern else { return self == other };
        Endpoint { host: host.clone(), port: other.port.unwrap_or(443) }.get_allowed_scope([self]).is_some()
    }
}

impl FromStr for HostRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = || anyhow!("`{text}` is not a host; write example.com, *.example.com, example.com:8443 or *");
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, Some(port.parse().map_err(|_| invalid())?)),
            _ => (text, None),
        };
        let parse = |host: &str| {
            let host = strip_trailing_dot(Host::parse(host).map_err(|_| invalid())?);
            let is_label = |label: &str| {
                !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
            };
            ensure!(!matches!(&host, Host::Domain(name) if !name.split('.').all(is_label)), invalid());
            Ok(host)
        };
        let pattern = match host.strip_prefix("*.").map(parse).transpose()? {
            Some(Host::Domain(domain)) => HostPattern::Subdomains(format!(".{domain}")),
            Some(_) => return Err(invalid()),
            None if host == "*" => HostPattern::AnyHost,
            None => HostPattern::Exact(parse(host)?),
        };
        Ok(Self { pattern, port })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            HostPattern::AnyHost => write!(f, "*"),
            HostPattern::Subdomains(domain) => write!(f, "*{domain}"),
            HostPattern::Exact(host) => write!(f, "{host}"),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for HostRule {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

/// The blocks that IANA's special-purpose registries mark as not globally reachable, with multicast
/// and the IPv6 tunnels that can wrap a private IPv4 address.
static NON_PUBLIC_IP_RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
     192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
     ::/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20 4000::/2 8000::/1"
        .split_whitespace()
        .map(|block| block.parse().expect("the blocks are valid"))
        .collect()
});

/// Whether a wildcard may cover this address.
pub fn is_public_address(address: IpAddr) -> bool {
    let address = match address.to_canonical() {
        // NAT64 carries an IPv4 address in its last four bytes.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        other => other,
    };
    !NON_PUBLIC_IP_RANGES.iter().any(|block| block.contains(&address))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn get_allowed_scope(rule: &str, url: &str) -> Option<AllowedAddressScope> {
        Endpoint::from_url(&url.parse().unwrap()).unwrap().get_allowed_scope(&[rule.parse().unwrap()])
    }

    #[test]
    fn wildcard_rejects_private_addresses_in_every_notation() {
        let hosts = "localhost LOCALHOST. 127.0.0.1 127.1 0x7f000001 2130706433 0177.0.0.1 0 10.1.2.3 172.31.0.1 \
            192.168.0.1 169.254.169.254 100.64.0.1 224.0.0.1 255.255.255.255 ①②⑦.0.0.1 [::1] [::] [fe80::1] [fd00::1] \
            [ff02::1] [::ffff:127.0.0.1] [::ffff:a00:1] [::10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::] [2001::1]";
        for host in hosts.split_whitespace() {
            assert_eq!(get_allowed_scope("*", &format!("http://{host}/")), None, "{host}");
        }
    }

    #[test]
    fn wildcard_allows_public_addresses_and_unresolved_names() {
        for host in ["example.com", "93.184.216.34", "172.32.0.1", "[2606:4700::1]", "[64:ff9b::5db8:d822]"] {
            assert_eq!(
                get_allowed_scope("*", &format!("https://{host}/")),
                Some(AllowedAddressScope::PublicOnly),
                "{host}"
            );
        }
    }

    #[test]
    fn wider_rule_includes_narrower_rule() {
        let includes = |wide: &str, narrow: &str| wide.parse::<HostRule>().unwrap().includes(&narrow.parse().unwrap());
        for (wide, narrow) in [("*", "a.com"), ("*", "*.a.com"), ("*.a.com", "*.b.a.com"), ("a.com", "a.com:80")] {
            assert!(includes(wide, narrow) && !includes(narrow, wide), "{wide} {narrow}");
        }
        assert!(!includes("*", "localhost") && !includes("*.a.com", "a.com") && !includes("*:443", "a.com"));
    }

    #[test]
    fn rules_match_by_host_and_port() {
        assert_eq!(
            get_allowed_scope("Example.com", "https://EXAMPLE.com.:8443/"),
            Some(AllowedAddressScope::AnyAddress)
        );
        assert_eq!(get_allowed_scope("example.com", "https://api.example.com/"), None);
        assert_eq!(get_allowed_scope("example.com", "https://example.com@evil.test/"), None);
        assert_eq!(get_allowed_scope("example.com:443", "http://example.com/"), None);
        assert_eq!(
            get_allowed_scope("*.example.com", "https://a.b.example.com/"),
            Some(AllowedAddressScope::PublicOnly)
        );
        assert_eq!(get_allowed_scope("*.example.com", "https://example.com/"), None);
        assert_eq!(get_allowed_scope("*.example.com", "https://badexample.com/"), None);
        assert_eq!(get_allowed_scope("127.0.0.1:81", "http://127.1:81/"), Some(AllowedAddressScope::AnyAddress));
        assert_eq!(get_allowed_scope("127.0.0.1:81", "http://127.1:82/"), None);
        assert_eq!(get_allowed_scope("[::1]", "http://[::1]:9/"), Some(AllowedAddressScope::AnyAddress));
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn rule_round_trips_through_text(text in "(\\*\\.?)?[a-cA-C01x.:\\[\\]*é]{0,8}(:[0-9]{1,5})?") {
            if let Ok(rule) = text.parse::<HostRule>() {
                prop_assert_eq!(rule.to_string().parse::<HostRule>().unwrap(), rule);
            }
        }

        #[test]
        fn ipv4_mapped_address_is_classified_like_ipv4(address: Ipv4Addr) {
            let public = is_public_address(address.into());
            prop_assert_eq!(is_public_address(address.to_ipv6_mapped().into()), public);
            prop_assert!(!public || !(address.is_private() || address.is_loopback() || address.is_link_local()));
        }
    }
}
