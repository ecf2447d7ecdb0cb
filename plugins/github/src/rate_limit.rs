//! Rate limits. GitHub may ban a client that keeps sending, so each backoff is persisted in the store.

use crate::error_response::ErrorResponse;
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};
use toolpen::http::{Response, Url};
use toolpen::{Result, store};

/// All times are in seconds. A longer backoff is returned to the caller as an error.
const MAX_RATE_LIMIT_SLEEP_SECONDS: u64 = 5;
const SECONDS_PER_MINUTE: u64 = 60;
const SECONDS_PER_HOUR: u64 = 3600;

/// The number of requests per hour that GitHub allows without a token.
const ANONYMOUS_HOURLY_QUOTA: u64 = 60;

/// A period in which no request is sent. The serialized field names are a stored format.
#[derive(Default, Serialize, Deserialize)]
struct RateLimitBackoff {
    #[serde(rename = "until")]
    end_time: u64,
    #[serde(rename = "length")]
    duration: u64,
    /// When GitHub resets the limit. For an anonymous caller this is later than `end_time`.
    #[serde(rename = "reset")]
    reset_time: u64,
}

/// Holds the store keys of the two backoffs that can block a request.
pub struct RateLimiter {
    /// Each resource, such as search, has its own quota.
    primary_key: String,
    secondary_key: String,
}

impl RateLimiter {
    pub fn new(api: &Url, resource: &str) -> Self {
        let key = |name| format!("{} {name}", api.authority());
        Self { primary_key: key(resource), secondary_key: key("secondary") }
    }

    /// Sleeps until a request may be sent, or fails with the remaining time if above `MAX_RATE_LIMIT_SLEEP_SECONDS`.
    pub fn wait_until_allowed(&self) -> Result<()> {
        for key in [&self.primary_key, &self.secondary_key] {
            let backoff: RateLimitBackoff = store::get(key)?.unwrap_or_default();
            let remaining_seconds = backoff.end_time.saturating_sub(get_unix_time());
            if remaining_seconds > MAX_RATE_LIMIT_SLEEP_SECONDS {
                let remaining_seconds = backoff.reset_time.saturating_sub(get_unix_time());
                let hint =
                    if backoff.reset_time > backoff.end_time { " With a token the limit is far higher." } else { "" };
                return Err(
                    format!("GitHub's rate limit is reached. Try again in {remaining_seconds} seconds.{hint}").into()
                );
            }
            if remaining_seconds > 0 {
                std::thread::sleep(Duration::from_secs(remaining_seconds));
            }
        }
        Ok(())
    }

    /// The last request of a quota succeeds, and its headers report that the quota is exhausted.
    pub fn record_success(&self, response: &Response) -> Result<()> {
        parse_quota_reset_backoff(response).map_or(Ok(()), |backoff| store::set(&self.primary_key, &backoff))
    }

    /// Starts a backoff if the error was caused by a rate limit, and returns whether it was.
    pub fn record_error(&self, ErrorResponse { response, body }: &ErrorResponse) -> Result<bool> {
        if !matches!(response.status, 403 | 429) {
            return Ok(false);
        }
        let (key, backoff) = if let Some(duration) = parse_numeric_header(response, "retry-after") {
            (&self.secondary_key, RateLimitBackoff::from_duration(duration))
        } else if let Some(backoff) = parse_quota_reset_backoff(response) {
            (&self.primary_key, backoff)
        } else if response.status == 429 || body.message.to_lowercase().contains("rate limit") {
            (
                &self.secondary_key,
                RateLimitBackoff::from_duration(compute_backoff_duration(
                    &store::get(&self.secondary_key)?.unwrap_or_default(),
                    get_unix_time(),
                )),
            )
        } else {
            return Ok(false);
        };
        store::set(key, &backoff).map(|()| true)
    }
}

impl RateLimitBackoff {
    fn from_duration(duration: u64) -> Self {
        // The current time is rounded down, so add a second to wait the full duration.
        let end_time = get_unix_time() + duration.min(SECONDS_PER_HOUR) + 1;
        Self { end_time, duration, reset_time: end_time }
    }
}

/// Returns one minute, doubled each time that the limit is hit again soon after a backoff ends.
fn compute_backoff_duration(previous: &RateLimitBackoff, now: u64) -> u64 {
    match now.checked_sub(previous.end_time) {
        // This request was concurrent with the one that started the backoff.
        None => previous.duration.max(SECONDS_PER_MINUTE),
        Some(elapsed) if elapsed <= previous.duration => {
            previous.duration.saturating_mul(2).clamp(SECONDS_PER_MINUTE, SECONDS_PER_HOUR)
        }
        Some(_) => SECONDS_PER_MINUTE,
    }
}

fn parse_quota_reset_backoff(response: &Response) -> Option<RateLimitBackoff> {
    parse_numeric_header(response, "x-ratelimit-remaining").filter(|&remaining| remaining == 0)?;
    let mut backoff = RateLimitBackoff::from_duration(
        parse_numeric_header(response, "x-ratelimit-reset")?.saturating_sub(get_unix_time()),
    );
    // Adding a token lifts this limit immediately, and the plugin cannot detect that, so retry every minute.
    if parse_numeric_header(response, "x-ratelimit-limit") == Some(ANONYMOUS_HOURLY_QUOTA) {
        backoff.end_time = backoff.end_time.min(get_unix_time() + SECONDS_PER_MINUTE);
    }
    Some(backoff)
}

fn parse_numeric_header(response: &Response, header: &str) -> Option<u64> {
    response.header(header)?.trim().parse().ok()
}

fn get_unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_while_rate_limited_and_resets_after_idle_period() {
        let (mut backoff, mut durations) = (RateLimitBackoff::default(), Vec::new());
        for idle_seconds in [1_000_000, 1, 30, 1, 1, 1, 1, 1, 2 * SECONDS_PER_HOUR] {
            let now = backoff.end_time + idle_seconds;
            let duration = compute_backoff_duration(&backoff, now);
            backoff = RateLimitBackoff { end_time: now + duration, duration, reset_time: 0 };
            assert_eq!(compute_backoff_duration(&backoff, now), duration);
            durations.push(duration);
        }
        assert_eq!(durations, [60, 120, 240, 480, 960, 1920, 3600, 3600, 60]);
    }
}
