//! The JSON-RPC envelopes that toolpen exchanges with its clients, and with the servers that it runs.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// How a client or a server names itself.
#[derive(Serialize)]
pub struct ImplementationInfo<'a> {
    pub name: &'a str,
    pub version: &'a str,
}

pub const TOOLPEN_INFO: ImplementationInfo<'_> =
    ImplementationInfo { name: "toolpen", version: env!("CARGO_PKG_VERSION") };

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RpcError {
    pub code: i32,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<Value>>,
}

impl RpcError {
    pub const PARSE: i32 = -32700;
    pub const INVALID_REQUEST: i32 = -32600;
    pub const METHOD_NOT_FOUND: i32 = -32601;
    pub const INVALID_PARAMS: i32 = -32602;
    pub const INTERNAL: i32 = -32603;
    pub const RESOURCE_NOT_FOUND: i32 = -32002;
    pub const HEADER_MISMATCH: i32 = -32020;
    pub const MISSING_CAPABILITY: i32 = -32021;
    pub const UNSUPPORTED_VERSION: i32 = -32022;
    /// toolpen's own codes, outside the range that JSON-RPC reserves.
    pub const BUSY: i32 = 429;
    pub const INSUFFICIENT_SCOPE: i32 = 403;

    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }
}

/// `Field` is [`Value`], or [`RawValue`] in order to check the size of a field before parsing it.
#[derive(Deserialize)]
#[serde(bound = "Field: Deserialize<'de>")]
pub struct IncomingEnvelope<'a, Field> {
    pub jsonrpc: Option<Field>,
    #[serde(default, deserialize_with = "deserialize_null_as_some")]
    pub id: Option<Field>,
    pub method: Option<Field>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "deserialize_null_as_some")]
    pub result: Option<Field>,
    pub error: Option<Field>,
}

/// Distinguishes `null` from a field that is missing.
fn deserialize_null_as_some<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

#[derive(Serialize)]
struct OutgoingEnvelope<'a, T> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
    #[serde(flatten)]
    body: EnvelopeBody<'a, T>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum EnvelopeBody<'a, T> {
    Result { result: T },
    Error { error: T },
    Call { method: &'a str, params: T },
}

pub fn encode_jsonrpc_envelope(id: Option<&Value>, body: EnvelopeBody<'_, impl Serialize>, capacity: usize) -> Vec<u8> {
    let mut json = Vec::with_capacity(capacity + 256);
    serde_json::to_writer(&mut json, &OutgoingEnvelope { jsonrpc: "2.0", id, body })
        .expect("messages have string keys");
    json
}

/// Encodes a request, or a notification if `id` is `None`.
pub fn encode_jsonrpc_call(id: Option<&Value>, method: &str, params: impl Serialize) -> Vec<u8> {
    encode_jsonrpc_envelope(id, EnvelopeBody::Call { method, params }, 0)
}
