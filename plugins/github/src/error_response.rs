//! Formats an error response from GitHub, with a remedy.

use serde::Deserialize;
use std::fmt;
use std::io::Read;
use toolpen::http::Response;
use toolpen::{Value, serde_json};

const MAX_ERROR_BODY_BYTES: u64 = 64 << 10;

pub struct ErrorResponse {
    pub response: Response,
    pub body: ErrorBody,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ErrorBody {
    pub message: String,
    /// Objects, or on some endpoints strings.
    errors: Vec<Value>,
}

impl ErrorResponse {
    pub fn read(mut response: Response) -> Self {
        // An error page from a proxy or an outage is not JSON. Then only the status is reported.
        let body = serde_json::from_reader(std::io::BufReader::new((&mut response.body).take(MAX_ERROR_BODY_BYTES)));
        Self { body: body.unwrap_or_default(), response }
    }

    fn suggest_remedy(&self) -> Option<String> {
        let header = |name| self.response.header(name).filter(|value| !value.is_empty());
        Some(match self.response.status {
            401 => "The token is missing, wrong or expired. The user sets it as the Authorization header of this \
                    plugin in toolpen.toml, or with `toolpen grant`."
                .into(),
            403 => match header("x-github-sso").and_then(|value| value.split_once("url=")) {
                Some((_, url)) => format!("The user must authorize the token for this organization at {url}"),
                None => format!("The token needs these permissions: {}.", header("x-accepted-github-permissions")?),
            },
            404 => "Check the spelling. GitHub also returns 404 for a private repository that the token cannot access."
                .into(),
            500.. => "This is a server error at GitHub. Try again later.".into(),
            _ => return None,
        })
    }
}

impl fmt::Display for ErrorResponse {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "GitHub returned {} for {}.", self.response.status, self.response.url.path())?;
        let details = self.body.errors.iter().map(|error| match error.as_str().or(error["message"].as_str()) {
            Some(message) => message.to_owned(),
            None => format!(
                "{}: {}",
                error["field"].as_str().unwrap_or("request"),
                error["code"].as_str().unwrap_or("invalid")
            ),
        });
        for sentence in [self.body.message.clone()].into_iter().chain(details).filter(|text| !text.is_empty()) {
            write!(formatter, " {}.", sentence.trim_end_matches('.'))?;
        }
        self.suggest_remedy().map_or(Ok(()), |remedy| write!(formatter, " {remedy}"))
    }
}
