//! Dispatches what a server writes: responses, notifications and its own requests.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::connection::{MAX_PARAMS_BYTES, exceeds_params_limits};
use super::framing::ServerMessage;
use super::requests::MAX_UNREAD_INPUT_BYTES;
use super::session::{CallState, ServerSession};
use super::value_count::MAX_JSON_VALUE_COUNT;
use crate::model::{LogLevel, MAX_URI_LENGTH, RpcError};
use crate::sandbox::denial::{Denial, Limit};
use crate::sandbox::imports::NOTIFICATION_OVERHEAD_BYTES;
use crate::text::truncate;

/// The server's requests that can wait for the client at once.
const MAX_INCOMING_REQUESTS: usize = 64;
/// The size of an `id` or a `method`.
const MAX_IDENTIFIER_BYTES: usize = 1024;
const MAX_LOGGER_NAME_LENGTH: usize = 200;

impl ServerSession {
    pub fn receive_message(
        self: &Rc<Self>,
        ServerMessage { id, method, params, result, error, .. }: ServerMessage<'_>,
    ) {
        let params = params.map_or("{}", RawValue::get);
        let parse_field = |field: Option<&RawValue>, max_size: usize| {
            serde_json::from_str::<Value>(field.map(RawValue::get).filter(|json| json.len() <= max_size)?).ok()
        };
        let id = parse_field(id, MAX_IDENTIFIER_BYTES).filter(|id| id.is_string() || id.is_number());
        match (id, parse_field(method, MAX_IDENTIFIER_BYTES).as_ref().and_then(Value::as_str)) {
            (Some(id), Some(method)) => self.receive_request(id, method, params),
            (None, Some(method)) if !exceeds_params_limits(params) => drop(self.receive_notification(method, params)),
            (Some(id), None) if error.is_some() => {
                let error = error.filter(|json| !exceeds_params_limits(json.get()));
                let error = parse_field(error, MAX_PARAMS_BYTES).unwrap_or_else(|| "The error is too large.".into());
                let decoded = RpcError::deserialize(&error)
                    .unwrap_or_else(|_| RpcError::new(RpcError::INTERNAL, error.to_string()));
                self.connection.receive_response(&id, Err(decoded));
            }
            (Some(id), None) => self.connection.receive_response(&id, Ok(result.unwrap_or(RawValue::NULL).to_owned())),
            (None, _) => {}
        }
    }

    fn receive_request(self: &Rc<Self>, id: Value, method: &str, params: &str) {
        let requests = &mut self.state.borrow_mut().incoming_requests;
        requests.retain(|_, task| !task.is_finished());
        if self.connection.stdin.count_unread_bytes() > 2 * MAX_UNREAD_INPUT_BYTES {
            self.instance.stop("it did not read the responses to its requests");
        } else if method == "ping" {
            self.connection.send_response(&id, Ok(json!({})));
        } else if exceeds_params_limits(params) {
            let message = format!(
                "The params of a request have at most {} MiB and {MAX_JSON_VALUE_COUNT} JSON values.",
                MAX_PARAMS_BYTES >> 20
            );
            self.connection.send_response(&id, Err(RpcError::new(RpcError::INVALID_PARAMS, message)));
        } else if requests.len() >= MAX_INCOMING_REQUESTS || requests.contains_key(&id) {
            let message =
                format!("At most {MAX_INCOMING_REQUESTS} requests, with distinct IDs, can wait for the client.");
            self.connection.send_response(&id, Err(RpcError::new(RpcError::BUSY, message)));
        } else {
            let (key, method, params) = (id.clone(), method.to_owned(), params.to_owned());
            let respond = async move |session: &Rc<Self>| {
                session.connection.send_response(&id, session.answer_request(&method, &params, None).await);
            };
            requests.insert(key, self.spawn_task(respond));
        }
    }

    fn receive_notification(&self, method: &str, params: &str) -> serde_json::Result<()> {
        match method.strip_prefix("notifications/").unwrap_or_default() {
            "progress" => self.report_progress(params)?,
            "message" => self.report_log(params)?,
            "tools/list_changed" | "prompts/list_changed" | "resources/list_changed" => self.record_list_change(),
            "resources/updated" => {
                let params: Value = serde_json::from_str(params)?;
                let uri = params["uri"].as_str().filter(|uri| uri.len() <= MAX_URI_LENGTH);
                if let Some((observer, uri)) = self.observer.as_ref().zip(uri)
                    && self.count_background_bytes(uri.len())
                {
                    observer.publish_resource_update(uri);
                }
            }
            "cancelled" => {
                let params: Value = serde_json::from_str(params)?;
                self.state.borrow_mut().incoming_requests.remove(&params["requestId"]).inspect(|task| task.abort());
            }
            _ => {}
        }
        Ok(())
    }

    fn report_progress(&self, params: &str) -> serde_json::Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct ProgressParams {
            progress_token: u64,
            progress: f64,
            total: Option<f64>,
            message: Option<String>,
        }
        let ProgressParams { progress_token, progress, total, message } = serde_json::from_str(params)?;
        if let Some(call) = self.state.borrow_mut().calls.get_mut(&progress_token)
            && self.count_report_bytes(call, message.as_ref().map_or(0, String::len))
            && let Some(reporter) = call.round.as_ref().and_then(|round| round.context.reporter.as_ref())
        {
            reporter.report_progress(progress, total, message.as_deref());
        }
        Ok(())
    }

    /// A log message names no call, so it goes with the newest one that accepts log messages.
    fn report_log(&self, params: &str) -> serde_json::Result<()> {
        #[derive(Deserialize)]
        struct LogParams<'a> {
            level: LogLevel,
            logger: Option<String>,
            #[serde(borrow)]
            data: Option<&'a RawValue>,
        }
        let LogParams { level, logger, data } = serde_json::from_str(params)?;
        let logger = logger.map(|name| truncate(&name, MAX_LOGGER_NAME_LENGTH).into_owned());
        let data = data.unwrap_or(RawValue::NULL).get();
        let size = data.len() + logger.as_ref().map_or(0, String::len);
        let get_reporter =
            |call: &CallState| call.round.as_ref()?.context.reporter.clone().filter(|it| it.get_log_level().is_some());
        let mut state = self.state.borrow_mut();
        if let Some((reporter, call)) =
            state.calls.values_mut().rev().find_map(|call| Some((get_reporter(call)?, call)))
        {
            if self.count_report_bytes(call, size) {
                reporter.report_log(level, logger.as_deref(), &serde_json::from_str(data)?);
            }
            return Ok(());
        }
        drop(state);
        if let Some(observer) = self.observer.as_ref().filter(|_| self.count_background_bytes(size)) {
            observer.report_background_log(level, logger, serde_json::from_str(data)?);
        }
        Ok(())
    }

    /// Counts a notification against the call's `log-size`. Returns false if that is exceeded.
    fn count_report_bytes(&self, call: &mut CallState, size: usize) -> bool {
        let remaining = call.remaining_report_bytes.checked_sub(size + NOTIFICATION_OVERHEAD_BYTES);
        match remaining {
            Some(remaining) => call.remaining_report_bytes = remaining,
            None => self.recorder.record_denial(Denial::Limit(Limit::LogSize)),
        }
        remaining.is_some()
    }

    /// Notifications that belong to no call share one `log-size`, which is renewed periodically.
    fn count_background_bytes(&self, size: usize) -> bool {
        let byte_count = &mut self.state.borrow_mut().background.log_byte_count;
        *byte_count = byte_count.saturating_add(size + NOTIFICATION_OVERHEAD_BYTES);
        let is_within_limit = *byte_count <= self.policy().settings.log_size.bytes();
        if !is_within_limit {
            self.recorder.record_denial(Denial::Limit(Limit::LogSize));
        }
        is_within_limit
    }
}
