//! Requests to GitHub's REST API. The host adds the token.

use crate::error_response::ErrorResponse;
use crate::rate_limit::RateLimiter;
use serde::de::DeserializeOwned;
use toolpen::http::{Request, Response, Url};
use toolpen::{Error, Result, Value};

/// Counts both redirects of a write and retries after a rate limit.
const MAX_REQUEST_ATTEMPTS: usize = 4;

const UNCERTAIN_WRITE_WARNING: &str = "It may have been created despite the error, so check before you retry.";

pub struct GitHubEndpoint {
    url: Url,
    media_type: &'static str,
    /// The rate limit resource that its requests count against.
    resource: &'static str,
}

impl GitHubEndpoint {
    fn new<'a>(segments: impl IntoIterator<Item = &'a str>, resource: &'static str) -> Result<Self> {
        let root = std::env::var("GITHUB_API_URL").unwrap_or_else(|_| "https://api.github.com".into());
        let build_url_error = || format!("GITHUB_API_URL must be a URL such as https://HOST/api/v3, and is {root:?}.");
        let mut url = Url::parse(&root).map_err(|_| build_url_error())?;
        url.path_segments_mut().map_err(|()| build_url_error())?.pop_if_empty().extend(segments);
        Ok(Self { url, media_type: "application/vnd.github+json", resource })
    }

    pub fn search(kind: &str) -> Result<Self> {
        Self::new(["search", kind], if kind == "code" { "code_search" } else { "search" })
    }

    /// `path` is relative to the repository's endpoint, and cannot escape it.
    pub fn in_repository(repo: &str, path: &str) -> Result<Self> {
        let name = repo.trim().trim_start_matches("https://github.com/").trim_end_matches('/').trim_end_matches(".git");
        let is_valid_name = |part: &str| {
            !["", ".", ".."].contains(&part)
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        let (owner, name) = (name.split_once('/').filter(|(owner, name)| is_valid_name(owner) && is_valid_name(name)))
            .ok_or_else(|| Error::bad_arguments(format!("repo must be written as owner/name, and is {repo:?}.")))?;
        let segments = path.split('/').filter(|segment| !["", "."].contains(segment));
        // URL parsing strips tabs and newlines, which could join two dots into `..`.
        if segments.clone().any(|segment| segment == ".." || segment.contains(char::is_control)) {
            return Err(Error::bad_arguments("path cannot contain .. or a control character."));
        }
        Self::new(["repos", owner, name].into_iter().chain(segments), "core")
    }

    /// Adds a query parameter, unless `value` is empty.
    pub fn with_query(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.url.query_pairs_mut().append_pair(name, value);
        }
        self
    }

    pub fn with_media_type(self, media_type: &'static str) -> Self {
        Self { media_type, ..self }
    }

    /// Sends a GET request. A status other than 2xx is an error.
    pub fn get(self) -> Result<Response> {
        self.send(None)
    }

    pub fn post<T: DeserializeOwned>(self, body: &Value) -> Result<T> {
        Ok(self.send(Some(body))?.json().map_err(|error| format!("{error} {UNCERTAIN_WRITE_WARNING}"))?)
    }

    fn send(mut self, body: Option<&Value>) -> Result<Response> {
        let rate_limiter = RateLimiter::new(&self.url, self.resource);
        for _ in 0..MAX_REQUEST_ATTEMPTS {
            rate_limiter.wait_until_allowed()?;
            let response = self.build_request(body)?.fetch()?;
            if response.ok() {
                rate_limiter.record_success(&response)?;
                return Ok(response);
            }
            if let Some(redirect_url) = self.get_same_origin_redirect(&response) {
                self.url = redirect_url;
                continue;
            }
            let error_response = ErrorResponse::read(response);
            // A rate-limited request was not executed, so even a write is safe to retry.
            if !rate_limiter.record_error(&error_response)? {
                let warning =
                    if body.is_some() && error_response.response.status >= 500 { UNCERTAIN_WRITE_WARNING } else { "" };
                return Err(Error::failed(format!("{error_response} {warning}").trim_end()));
            }
        }
        Err(format!(
            "GitHub rate-limited or redirected the request {MAX_REQUEST_ATTEMPTS} times in a row. \
             Try again in a minute."
        )
        .into())
    }

    fn build_request(&self, body: Option<&Value>) -> Result<Request> {
        let request = match body {
            // Following a 301 automatically would change the POST to a GET.
            Some(body) => Request::post(self.url.as_str()).json(body)?.follow_redirects(false),
            None => Request::get(self.url.as_str()),
        };
        Ok(request
            .header("accept", self.media_type)
            .header("x-github-api-version", "2022-11-28")
            .header("user-agent", concat!("toolpen-github/", env!("CARGO_PKG_VERSION"))))
    }

    fn get_same_origin_redirect(&self, response: &Response) -> Option<Url> {
        let location = response.header("location").filter(|_| matches!(response.status, 301 | 302 | 307 | 308))?;
        self.url.join(location).ok().filter(|redirect_url| redirect_url.origin() == self.url.origin())
    }
}
