//! Rejects requests from web pages that the settings do not allow: checks `Host` and `Origin`, and configures CORS.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, Method, Request, StatusCode, header};
use tower_http::cors::{AllowHeaders, Cors};
use url::Url;

use super::{HttpError, monitoring};
use crate::config::{HttpSettings, is_loopback};
use crate::text::truncate;

const CORS_PREFLIGHT_MAX_AGE: Duration = Duration::from_mins(10);

pub struct OriginPolicy {
    allowed_hosts: Vec<String>,
    allowed_origins: Vec<HeaderValue>,
}

impl OriginPolicy {
    pub fn new(settings: &HttpSettings, listen_url: &Url) -> Result<Self> {
        let server_urls: Vec<_> = settings.url.iter().map(|url| &url.parsed).chain([listen_url]).collect();
        let server_hosts = server_urls.iter().filter_map(|url| url.host_str()).chain(["localhost"]);
        let allowed_hosts = server_hosts.chain(settings.hosts.iter().map(|host| host.0.as_str())).map(Into::into);

        let build_loopback_alias = |host| {
            let mut url = listen_url.clone();
            url.set_host(Some(host)).ok().filter(|()| is_loopback(listen_url)).map(|()| url)
        };
        let aliases: Vec<_> =
            ["localhost", "127.0.0.1", "[::1]"].into_iter().filter_map(build_loopback_alias).collect();
        let origin_urls =
            settings.origins.iter().map(|url| &url.parsed).chain(server_urls.iter().copied()).chain(&aliases);
        let allowed_origins = origin_urls.map(|url| url.origin().ascii_serialization().try_into());
        Ok(Self { allowed_hosts: allowed_hosts.collect(), allowed_origins: allowed_origins.collect::<Result<_, _>>()? })
    }

    /// CORS alone would only hide the response from the page. MCP requires that the request is rejected.
    pub fn check_request<B>(&self, request: &Request<B>) -> Result<(), HttpError> {
        let host = request.headers().get(header::HOST).map_or(&[][..], HeaderValue::as_bytes);
        // The health check of a load balancer may use any host name.
        if !self.is_allowed_host(host) && request.uri().path() != monitoring::HEALTH_PATH {
            return Err(build_forbidden_error("Host", host, "hosts"));
        }
        match request.headers().get(header::ORIGIN) {
            Some(origin) if !self.allowed_origins.contains(origin) => {
                Err(build_forbidden_error("Origin", origin.as_bytes(), "origins"))
            }
            _ => Ok(()),
        }
    }

    pub fn add_cors(&self, router: Router) -> Cors<Router> {
        Cors::new(router)
            .allow_origin(self.allowed_origins.clone())
            .allow_methods([Method::GET, Method::POST, Method::DELETE])
            // Tools define their own `Mcp-Param-*` headers, so no fixed list is complete.
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([HeaderName::from_static("mcp-session-id"), header::WWW_AUTHENTICATE, header::RETRY_AFTER])
            .max_age(CORS_PREFLIGHT_MAX_AGE)
    }

    /// Every IP address is allowed, because DNS rebinding needs a name.
    fn is_allowed_host(&self, header_value: &[u8]) -> bool {
        Authority::try_from(header_value).is_ok_and(|authority| {
            let host = authority.host().trim_end_matches('.');
            self.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host))
                || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        })
    }
}

fn build_forbidden_error(header_name: &str, value: &[u8], setting_name: &str) -> HttpError {
    let value = String::from_utf8_lossy(value);
    let value = truncate(&value, 200);
    let message = format!(
        "The {header_name} `{value}` is not allowed. To allow it, add it to `http.{setting_name}` and restart."
    );
    HttpError::new(StatusCode::FORBIDDEN, message)
}
