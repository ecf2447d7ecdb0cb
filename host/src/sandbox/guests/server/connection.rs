//! Sends JSON-RPC messages to a server, and matches its responses to their requests.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};

use super::stdio::ServerStdin;
use super::value_count::{MAX_JSON_VALUE_COUNT, has_too_many_result_values, has_too_many_values};
use crate::model::{EnvelopeBody, RpcError, encode_jsonrpc_call, encode_jsonrpc_envelope};

/// Parsed JSON takes many times the memory of its text, so this bounds all but the results of calls and lists.
pub const MAX_PARAMS_BYTES: usize = 4 << 20;

pub fn exceeds_params_limits(json: &str) -> bool {
    json.len() > MAX_PARAMS_BYTES || has_too_many_values(json)
}

pub type ServerResponse = Result<Box<RawValue>, RpcError>;

#[derive(Default)]
pub struct ServerConnection {
    pub stdin: ServerStdin,
    /// Notified of every response, also to a request that was cancelled.
    pub response_received: Notify,
    last_request_id: Cell<u64>,
    pending_requests: RefCell<HashMap<u64, oneshot::Sender<ServerResponse>>>,
}

impl ServerConnection {
    /// Dropping the future cancels the request.
    pub async fn send_request(&self, method: &str, params: impl Serialize) -> ServerResponse {
        let (id, (sender, response)) = (self.send_unanswered_request(method, params), oneshot::channel());
        self.pending_requests.borrow_mut().insert(id, sender);
        let _cancel_on_drop = CancelRequestGuard(self, id);
        let result = response.await.expect("the sender is removed only by a response")?;
        if has_too_many_result_values(method, result.get()) {
            let message = format!("The result of `{method}` has more than {MAX_JSON_VALUE_COUNT} JSON values.");
            return Err(RpcError::new(RpcError::INTERNAL, message));
        }
        Ok(result)
    }

    /// Sends a request whose response is discarded, and returns its ID.
    pub fn send_unanswered_request(&self, method: &str, params: impl Serialize) -> u64 {
        self.last_request_id.update(|id| id + 1);
        let id = self.last_request_id.get();
        self.stdin.write_line(encode_jsonrpc_call(Some(&id.into()), method, params));
        id
    }

    pub fn send_notification(&self, method: &str, params: Value) {
        self.stdin.write_line(encode_jsonrpc_call(None, method, params));
    }

    pub fn send_response(&self, id: &Value, response: Result<Value, RpcError>) {
        self.stdin.write_line(match response {
            Ok(result) => encode_jsonrpc_envelope(Some(id), EnvelopeBody::Result { result }, 0),
            Err(error) => encode_jsonrpc_envelope(Some(id), EnvelopeBody::Error { error }, 0),
        });
    }

    pub fn receive_response(&self, id: &Value, response: ServerResponse) {
        self.response_received.notify_waiters();
        if let Some(sender) = id.as_u64().and_then(|id| self.pending_requests.borrow_mut().remove(&id)) {
            sender.send(response).ok();
        }
    }
}

struct CancelRequestGuard<'a>(&'a ServerConnection, u64);

impl Drop for CancelRequestGuard<'_> {
    fn drop(&mut self) {
        let Self(connection, id) = *self;
        if connection.pending_requests.borrow_mut().remove(&id).is_some() {
            connection.send_notification("notifications/cancelled", json!({ "requestId": id }));
        }
    }
}
