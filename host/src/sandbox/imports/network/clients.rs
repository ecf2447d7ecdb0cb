//! The HTTP clients that all plugins share.

use std::net::SocketAddr;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Client;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::net::lookup_host;
use tokio::sync::OnceCell;
use tower::util::MapFutureLayer;
use url::Host;

use super::destination::AllowedHttpDestination;
use super::timeouts::apply_connect_timeout;
use crate::permissions::{AllowedAddressScope, is_public_address};

/// One client for each [`HttpConnectionMode`]. Their connection pools are separate, so that a connection to a private
/// address, made for an exact host rule, never serves a wildcard rule.
#[derive(Default)]
pub struct HttpClients([OnceCell<Client>; 3]);

#[derive(Clone, Copy)]
enum HttpConnectionMode {
    /// Connects only to the public addresses of a name.
    PublicOnly,
    Direct,
    Proxied,
}

#[derive(Debug, thiserror::Error)]
#[error("the name has no public address")]
pub struct NoPublicAddressError;

impl HttpClients {
    pub(super) async fn select_client(&self, destination: &AllowedHttpDestination) -> Result<&Client> {
        let mode = select_http_connection_mode(destination).await?;
        // Building a client reads the system's certificates, which blocks.
        let build = async || Ok(tokio::task::spawn_blocking(move || build_http_client(mode)).await??);
        self.0[mode as usize].get_or_try_init(build).await
    }
}

fn build_http_client(mode: HttpConnectionMode) -> reqwest::Result<Client> {
    let builder = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connector_layer(MapFutureLayer::new(apply_connect_timeout));
    match mode {
        HttpConnectionMode::PublicOnly => builder.no_proxy().dns_resolver(PublicAddressResolver).build(),
        HttpConnectionMode::Direct => builder.no_proxy().build(),
        HttpConnectionMode::Proxied => builder.build(),
    }
}

async fn select_http_connection_mode(
    AllowedHttpDestination { url, endpoint, address_scope }: &AllowedHttpDestination,
) -> Result<HttpConnectionMode> {
    static SYSTEM_PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_system);
    let is_proxied =
        !endpoint.is_loopback() && url.as_str().parse().is_ok_and(|uri| SYSTEM_PROXIES.intercept(&uri).is_some());
    if !is_proxied {
        return Ok(match address_scope {
            AllowedAddressScope::AnyAddress => HttpConnectionMode::Direct,
            AllowedAddressScope::PublicOnly => HttpConnectionMode::PublicOnly,
        });
    }
    // The proxy resolves the name. A name that resolves locally to a private address is denied, and one that does not
    // resolve locally is passed to the proxy.
    if let (AllowedAddressScope::PublicOnly, Host::Domain(name)) = (address_scope, &endpoint.host)
        && let Ok(mut addresses) = lookup_host((name.as_str(), 0)).await
    {
        ensure!(addresses.all(|address| is_public_address(address.ip())), NoPublicAddressError);
    }
    Ok(HttpConnectionMode::Proxied)
}

struct PublicAddressResolver;

impl Resolve for PublicAddressResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<SocketAddr> =
                lookup_host((name.as_str(), 0)).await?.filter(|address| is_public_address(address.ip())).collect();
            if addresses.is_empty() {
                return Err(NoPublicAddressError.into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
