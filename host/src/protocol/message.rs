//! Parses the JSON-RPC envelope of what a client sends, and enforces the limits on its size and depth.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::request::{Notification, RequestMessage};
use super::{Reply, RpcError};
use crate::model::{IncomingEnvelope, is_json_deeper_than};
use crate::text::truncate;

pub const MAX_MESSAGE_SIZE: usize = 32 << 20;
const MAX_MESSAGE_JSON_DEPTH: usize = 128;
const MAX_MESSAGES_PER_BATCH: usize = 1000;

pub enum IncomingPayload {
    Single(Message),
    /// An invalid member is represented by its error reply.
    Batch(Vec<Result<Message, Reply>>),
}

pub enum Message {
    Request(Box<RequestMessage>),
    Notification(Notification),
    /// With the client's result, or its error.
    Response {
        id: Value,
        result: Result<Value, Value>,
    },
}

/// An error is the reply to send.
pub fn parse_payload(bytes: &[u8]) -> Result<IncomingPayload, Reply> {
    if bytes.len() > MAX_MESSAGE_SIZE {
        return Err(reject_oversized_message(bytes));
    }
    let text =
        str::from_utf8(bytes).map_err(|error| build_parse_error(format!("The message is not UTF-8: {error}.")))?;
    let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
    if is_json_deeper_than(text.as_bytes(), MAX_MESSAGE_JSON_DEPTH) {
        let error =
            RpcError::invalid_request(format!("The message is nested more than {MAX_MESSAGE_JSON_DEPTH} deep."));
        return reject_unreadable_message(text, error).map(IncomingPayload::Single);
    }
    if !text.starts_with('[') {
        return parse_message(text).map(IncomingPayload::Single);
    }
    let members: Vec<&RawValue> = serde_json::from_str(text).map_err(reject_invalid_json)?;
    if !(1..=MAX_MESSAGES_PER_BATCH).contains(&members.len()) {
        let error = RpcError::invalid_request(format!("A batch holds 1 to {MAX_MESSAGES_PER_BATCH} messages."));
        return Err(Reply::error(&Value::Null, error));
    }
    Ok(IncomingPayload::Batch(members.into_iter().map(|member| parse_message(member.get())).collect()))
}

fn parse_message(text: &str) -> Result<Message, Reply> {
    let refuse = |id: &Value, message: &str| Reply::error(id, RpcError::invalid_request(message));
    if !text.starts_with('{') {
        serde_json::from_str::<IgnoredAny>(text).map_err(reject_invalid_json)?;
        return Err(refuse(&Value::Null, "A message must be a JSON object."));
    }
    let envelope: IncomingEnvelope<'_, Value> = match serde_json::from_str(text) {
        Ok(envelope) => envelope,
        Err(cause) => {
            serde_json::from_str::<IgnoredAny>(text).map_err(reject_invalid_json)?;
            let message = format!("The message is not valid: {}.", truncate(&cause.to_string(), 300));
            return reject_unreadable_message(text, RpcError::invalid_params(message));
        }
    };
    let IncomingEnvelope { jsonrpc, id, method, params, result, error } = envelope;
    if let (None, Some(result)) = (&method, error.map(Err).or(result.map(Ok))) {
        return Ok(Message::Response { id: id.unwrap_or_default(), result });
    }
    if id.as_ref().is_some_and(|id| !is_valid_request_id(id)) {
        return Err(refuse(&Value::Null, "A request's `id` must be a string or a number."));
    }
    let reply_to = id.as_ref().unwrap_or(&Value::Null);
    if jsonrpc.is_none_or(|version| version != "2.0") {
        return Err(refuse(reply_to, r#"A message must have "jsonrpc": "2.0"."#));
    }
    let Some(Value::String(method)) = method else {
        return Err(refuse(reply_to, "A message needs a `method`, as a string."));
    };
    let params = params.map_or("{}", RawValue::get);
    let Some(id) = id else { return Ok(Message::Notification(Notification::parse(&method, params))) };
    let request = RequestMessage::parse(id.clone(), method, params).map_err(|error| Reply::error(&id, error))?;
    Ok(Message::Request(request.into()))
}

/// Completes a message that cannot be parsed with `error`, so that neither side keeps waiting for a response.
fn reject_unreadable_message(text: &str, error: RpcError) -> Result<Message, Reply> {
    #[derive(Deserialize)]
    struct MessageHead {
        id: Option<Value>,
        method: Option<IgnoredAny>,
    }
    match text.starts_with('{').then(|| serde_json::from_str(text).ok()).flatten() {
        Some(MessageHead { id: Some(id), method: None }) => Ok(Message::Response { id, result: Err(json!(error)) }),
        Some(MessageHead { id: None, method: Some(_) }) => Ok(Message::Notification(Notification::Ignored)),
        head => {
            Err(Reply::error(&head.and_then(|head| head.id).filter(is_valid_request_id).unwrap_or_default(), error))
        }
    }
}

fn is_valid_request_id(id: &Value) -> bool {
    id.is_string() || id.is_number()
}

/// Builds the error reply for a message of which only the start and end may remain. Clients write the ID at one of them.
pub fn reject_oversized_message(ends: &[u8]) -> Reply {
    let (id, other) = (r#""id"\s*:\s*(-?\d+|"[^"\\]*")\s*"#, r#"\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*"#);
    let patterns = [format!(r"^\s*\{{(?:{other},)*\s*{id},"), format!(r",\s*{id}(?:,{other})*\}}\s*$")];
    let find = |pattern: &String| {
        let found = regex::bytes::Regex::new(pattern).expect("the patterns are valid").captures(ends)?;
        serde_json::from_slice(&found[1]).ok()
    };
    let error = RpcError::invalid_request(format!("The message is over the limit of {} MiB.", MAX_MESSAGE_SIZE >> 20));
    // The ID of a response was chosen by the server, which the client may be using too.
    let is_request = memchr::memmem::find(ends, br#""method""#).is_some();
    Reply::error(&patterns.iter().find_map(find).filter(|_| is_request).unwrap_or_default(), error)
}

fn build_parse_error(message: String) -> Reply {
    Reply::error(&Value::Null, RpcError::new(RpcError::PARSE, message))
}

fn reject_invalid_json(error: serde_json::Error) -> Reply {
    build_parse_error(format!("The message is not valid JSON: {error}."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn only_nesting_counts_as_depth(depth in 120usize..136, noise in r#"[\[\]{}"\\a]{0,300}"#) {
            let json = (1..depth).fold(json!([noise]), |inner, _| json!([noise, inner, noise]));
            prop_assert_eq!(is_json_deeper_than(json.to_string().as_bytes(), MAX_MESSAGE_JSON_DEPTH), depth > MAX_MESSAGE_JSON_DEPTH);
        }

        #[test]
        fn arguments_keep_their_original_text(id: i64, text in ".*", gap in "[ \t]{0,2}") {
            let arguments = format!(r#"{{{gap}"n":1.10,"text":{}}}"#, json!(text));
            let line = format!(r#"{{"params":{{"name":"t","arguments":{arguments}}},"id":{id},"method":"tools/call","jsonrpc":"2.0"}}"#);
            let Ok(IncomingPayload::Single(Message::Request(message))) = parse_payload(line.as_bytes()) else { panic!("{line}") };
            let Ok(super::super::request::Request::Invoke(params)) = message.request else { panic!("{line}") };
            prop_assert_eq!((message.id, params.arguments.map(String::from)), (json!(id), Some(arguments)));
        }
    }
}
