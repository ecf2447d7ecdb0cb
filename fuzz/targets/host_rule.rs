//! A rule reads back as written, and no wildcard reaches a private address. The input is a rule and a URL's authority.

#![no_main]

use toolpen::permissions::{AllowedAddressScope, Endpoint, HostRule};
use url::{Host, Url};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (rule, authority) = input.split_once('\n').unwrap_or((input, input));
    let Ok(rule) = rule.parse::<HostRule>() else { return };
    assert_eq!(rule.to_string().parse::<HostRule>().unwrap(), rule);
    assert!(rule.includes(&rule));

    let Ok(url) = Url::parse(&format!("https://{authority}")) else { return };
    let Some(scope) =
        Endpoint::from_url(&url).and_then(|endpoint| endpoint.get_allowed_scope(std::slice::from_ref(&rule)))
    else {
        return;
    };
    assert_eq!(scope == AllowedAddressScope::PublicOnly, rule.is_wildcard());
    let is_private = match url.host().unwrap() {
        Host::Ipv4(address) => address.is_private() || address.is_loopback() || address.is_link_local(),
        Host::Ipv6(address) => {
            address.to_canonical().is_loopback() || address.is_unique_local() || address.is_unicast_link_local()
        }
        Host::Domain(name) => name == "localhost",
    };
    assert!(!is_private || scope == AllowedAddressScope::AnyAddress);
});
