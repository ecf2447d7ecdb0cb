//! JSON-RPC messages and the MCP handshake.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub const HANDSHAKE_PROTOCOL_VERSION: &str = "2025-11-25";
pub const STATELESS_PROTOCOL_VERSION: &str = "2026-07-28";

pub const INITIALIZED_NOTIFICATION: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

pub fn build_initialize_params(capabilities: Value) -> String {
    let client_info = json!({ "name": "toolpen-bench", "version": "1" });
    json!({ "protocolVersion": HANDSHAKE_PROTOCOL_VERSION, "capabilities": capabilities, "clientInfo": client_info })
        .to_string()
}

pub fn write_jsonrpc_request(buffer: &mut Vec<u8>, id: u64, method: &str, params: &str) {
    writeln!(buffer, r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
        .expect("writing to a Vec cannot fail");
}

#[derive(Deserialize)]
pub struct ReceivedMessage<'a> {
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    pub method: Option<&'a str>,
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

impl<'a> ReceivedMessage<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        serde_json::from_slice(bytes)
            .with_context(|| format!("invalid JSON-RPC message: {:.400}", String::from_utf8_lossy(bytes)))
    }

    /// Fails unless the message is a successful response.
    pub fn get_id_and_result(&self) -> Result<(u64, &'a RawValue)> {
        match (self.id, self.result) {
            (Some(id), Some(result)) => Ok((id.get().parse()?, result)),
            _ => bail!("the server returned an error: {:.400}", self.error.map_or("null", RawValue::get)),
        }
    }

    pub fn get_result(&self, request_id: u64) -> Result<&'a RawValue> {
        let (id, result) = self.get_id_and_result()?;
        ensure!(id == request_id, "expected a response with id {request_id}, got id {id}: {:.400}", result.get());
        Ok(result)
    }
}
