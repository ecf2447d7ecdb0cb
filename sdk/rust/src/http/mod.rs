//! HTTP requests to the hosts that the user has granted.
//!
//! ```
//! let page = toolpen::http::fetch("https://example.com")?.text()?;
//! let created = toolpen::http::Request::post("https://example.com/notes").json(&note)?.fetch()?;
//! ```

mod exchange;

use crate::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::Read;

pub use exchange::Body;
pub use url::Url;

const MAX_REDIRECTS: usize = 20;
const CREDENTIAL_HEADERS: [&str; 3] = ["authorization", "cookie", "proxy-authorization"];

/// Sends a GET request; see [`Request::fetch`].
pub fn fetch(url: impl Into<String>) -> Result<Response> {
    Request::get(url).fetch()
}

#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    url: String,
    query: Vec<(String, String)>,
    /// Names are in lower case.
    headers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
    follow_redirects: bool,
}

impl Request {
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        let (method, url) = (method.to_ascii_uppercase(), url.into());
        Self { method, url, query: Vec::new(), headers: Vec::new(), body: None, follow_redirects: true }
    }

    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    /// Appends a percent-encoded query parameter.
    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        self.query.push((name.into(), value.to_string()));
        self
    }

    /// Sets a header, replacing any header with the same name.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// Sets the body and its `Content-Type`.
    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        Ok(self.header("content-type", "application/json").body(serde_json::to_vec(body)?))
    }

    /// With `false`, a redirect is returned as the response.
    pub fn follow_redirects(self, follow_redirects: bool) -> Self {
        Self { follow_redirects, ..self }
    }

    /// Sends the request and follows redirects, removing credential headers on a cross-origin redirect.
    /// A status such as 404 is a response, not an error.
    pub fn fetch(mut self) -> Result<Response> {
        let mut url = Url::parse(&self.url).map_err(|error| {
            let cause = match error {
                url::ParseError::RelativeUrlWithoutBase => "it must start with https:// or http://".into(),
                other => other.to_string(),
            };
            Error::bad_arguments(format!("{:?} is not a valid URL: {cause}.", self.url))
        })?;
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        for _ in 0..=MAX_REDIRECTS {
            let response = exchange::send_request(&self, url)?;
            let should_redirect = self.follow_redirects && matches!(response.status, 301..=303 | 307 | 308);
            let Some(location) = response.header("location").filter(|_| should_redirect) else { return Ok(response) };
            url = response.url.join(location).map_err(|error| {
                Error::failed(format!("{} redirects to {location:?}, which is not a valid URL: {error}.", response.url))
            })?;
            self.prepare_redirect(response.status, url.origin() == response.url.origin());
        }
        Err(Error::failed(format!("{} redirects more than {MAX_REDIRECTS} times.", self.url)))
    }

    fn prepare_redirect(&mut self, status: u16, is_same_origin: bool) {
        if matches!((status, self.method.as_str()), (301 | 302, "POST")) || (status == 303 && self.method != "HEAD") {
            self.method = "GET".into();
            self.body = None;
            self.headers.retain(|(name, _)| !name.starts_with("content-"));
        }
        if !is_same_origin {
            self.headers.retain(|(name, _)| !CREDENTIAL_HEADERS.contains(&name.as_str()));
        }
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// The final URL, after redirects.
    pub url: Url,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// Read on demand. `Content-Encoding` is not decoded.
    pub body: Body,
}

impl Response {
    /// Whether the status is 2xx.
    pub fn ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Returns the value of the first header called `name`.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.body.read_to_end(&mut bytes).map_err(|error| format!("Cannot read {}: {error}", self.url))?;
        Ok(bytes)
    }

    /// The body, which must be UTF-8.
    pub fn text(self) -> Result<String> {
        let url = self.url.to_string();
        crate::files::decode_utf8(self.bytes()?, &url)
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let url = self.url.to_string();
        Ok(serde_json::from_str(&self.text()?).map_err(|error| format!("Unexpected JSON from {url}: {error}"))?)
    }
}
