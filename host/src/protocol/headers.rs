//! The HTTP headers that mirror a request's body, so that a proxy can route by them. They must agree with it.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;
use serde_json::Value;

use super::request::{Request, RequestMessage};
use super::{IncomingPayload, Message, Reply, Revision, RpcError, Session};
use crate::model::{Json, Tool};

const PROTOCOL_VERSION_HEADER: &str = "mcp-protocol-version";
const PARAMETER_HEADER_PREFIX: &str = "mcp-param-";
const HEADER_PARAMETER_SCHEMA_KEYWORD: &str = "x-mcp-header";

impl IncomingPayload {
    fn as_request(&self) -> Option<&RequestMessage> {
        if let Self::Single(Message::Request(message)) = self { Some(message) } else { None }
    }

    /// Returns the ID of the request, or `null` if this is not a single request.
    pub fn id(&self) -> &Value {
        self.as_request().map_or(&Value::Null, |message| &message.id)
    }

    /// Also true for invalid params, so that the reply names them and not a missing session.
    pub fn is_handshake(&self) -> bool {
        self.as_request().is_some_and(|message| message.method == "initialize")
    }

    /// Whether it opens a stream of notifications.
    pub fn is_subscription(&self) -> bool {
        self.as_request().is_some_and(|message| matches!(message.request, Ok(Request::Listen(_))))
    }

    /// Whether it belongs to no session, because it names a version other than those with a handshake.
    pub fn is_stateless(&self, headers: &HeaderMap) -> bool {
        let has_no_handshake = |version: &str| Revision::parse(version).is_none_or(Revision::is_stateless);
        let body_version = self.as_request().and_then(|message| message.meta.protocol_version.as_deref());
        let header_version = headers.get(PROTOCOL_VERSION_HEADER).filter(|_| !self.is_handshake());
        body_version.is_some_and(has_no_handshake)
            || header_version.is_some_and(|version| has_no_handshake(version.to_str().unwrap_or_default()))
    }
}

impl Session {
    /// Checks a stateless message against its headers. The error is the reply to send.
    ///
    /// The parameter headers are stored, and checked later against the arguments that the plugin will receive.
    pub fn check_headers(&self, payload: &IncomingPayload, headers: &HeaderMap) -> Result<(), Reply> {
        let reject = |error| Reply::error(payload.id(), error);
        let version = headers.get(PROTOCOL_VERSION_HEADER).map(|version| String::from_utf8_lossy(version.as_bytes()));
        let unknown = version.as_deref().filter(|version| Revision::parse(version).is_none());
        let Some(message) = payload.as_request() else {
            return unknown.map_or(Ok(()), |version| Err(reject(RpcError::unsupported_version(version))));
        };
        let parameters = headers.iter().filter(|(name, _)| name.as_str().starts_with(PARAMETER_HEADER_PREFIX));
        self.parameter_headers.get_or_init(|| parameters.map(|(name, value)| (name.clone(), value.clone())).collect());
        check_standard_headers(message, headers, unknown).map_err(reject)
    }
}

pub(super) fn check_parameter_headers(tool: &Tool, arguments: &Json, headers: &HeaderMap) -> Result<(), RpcError> {
    if !tool.input_schema.as_str().contains(HEADER_PARAMETER_SCHEMA_KEYWORD) {
        return Ok(());
    }
    let (schema, arguments) = (tool.input_schema.deserialize(), arguments.deserialize());
    check_headers_match_arguments(&schema.unwrap_or_default(), &arguments.unwrap_or_default(), headers)
}

fn check_standard_headers(
    message: &RequestMessage,
    headers: &HeaderMap,
    unknown: Option<&str>,
) -> Result<(), RpcError> {
    let Some(version) = &message.meta.protocol_version else {
        let missing = || RpcError::missing_param("_meta.io.modelcontextprotocol/protocolVersion");
        return Err(unknown.map_or_else(missing, RpcError::unsupported_version));
    };
    let check_header = |name, expected: &str| match get_single_header(headers, name)? {
        Some(sent) if sent == expected => Ok(()),
        sent => Err(build_header_mismatch_error(name, sent.is_some())),
    };
    check_header(PROTOCOL_VERSION_HEADER, version)?;
    if !Revision::parse(version).is_some_and(Revision::is_stateless) {
        return Err(RpcError::unsupported_version(version));
    }
    message
        .meta
        .capabilities
        .ok_or_else(|| RpcError::missing_param("_meta.io.modelcontextprotocol/clientCapabilities"))?;
    check_header("mcp-method", &message.method)?;
    let Ok(Request::Invoke(params)) = &message.request else { return Ok(()) };
    let sent = decode_header(headers, "mcp-name")?;
    if sent.as_deref() == Some(&params.key) {
        Ok(())
    } else {
        Err(build_header_mismatch_error("mcp-name", sent.is_some()))
    }
}

/// Only a chain of `properties` leads to a parameter that is mirrored.
fn check_headers_match_arguments(schema: &Value, arguments: &Value, headers: &HeaderMap) -> Result<(), RpcError> {
    for (parameter, schema) in schema["properties"].as_object().into_iter().flatten() {
        let argument = &arguments[parameter];
        check_headers_match_arguments(schema, argument, headers)?;
        let Some(suffix) = schema[HEADER_PARAMETER_SCHEMA_KEYWORD].as_str() else { continue };
        let name = format!("{PARAMETER_HEADER_PREFIX}{}", suffix.to_ascii_lowercase());
        let sent = decode_header(headers, &name)?;
        let is_equal = match (argument, sent.as_deref()) {
            (Value::String(text), Some(sent)) => sent == text,
            (Value::Bool(flag), Some(sent)) => sent.parse() == Ok(*flag),
            (Value::Number(number), Some(sent)) => sent.parse().ok() == number.as_f64(),
            (Value::Null | Value::Array(_) | Value::Object(_), None) => true,
            _ => false,
        };
        if !is_equal {
            return Err(build_header_mismatch_error(&name, sent.is_some()));
        }
    }
    Ok(())
}

/// Of two headers with one name, a proxy might use the other.
fn get_single_header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, RpcError> {
    let mut values = headers.get_all(name).iter();
    let text = values.next().map(|value| value.to_str().ok().filter(|_| values.next().is_none()));
    text.map(|text| text.ok_or_else(|| build_header_mismatch_error(name, true))).transpose()
}

fn decode_header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<Cow<'a, str>>, RpcError> {
    let sent = get_single_header(headers, name)?;
    let Some(encoded) = sent.and_then(|sent| sent.strip_prefix("=?base64?")?.strip_suffix("?=")) else {
        return Ok(sent.map(Cow::Borrowed));
    };
    let text = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.map(|text| Some(text.into())).ok_or_else(|| build_header_mismatch_error(name, true))
}

fn build_header_mismatch_error(header: &str, was_sent: bool) -> RpcError {
    let problem =
        if was_sent { "does not match the request's body" } else { "is missing; it mirrors the request's body" };
    RpcError::new(RpcError::HEADER_MISMATCH, format!("The header `{header}` {problem}."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn is_header_value_accepted(argument: Value, sent: &[&str]) -> bool {
        let schema = json!({ "properties": { "outer": { "properties": { "inner": { HEADER_PARAMETER_SCHEMA_KEYWORD: "Region" } } } } });
        let headers = sent.iter().map(|value| ("mcp-param-region".parse().unwrap(), value.parse().unwrap())).collect();
        check_headers_match_arguments(&schema, &json!({ "outer": { "inner": argument } }), &headers).is_ok()
    }

    #[test]
    fn header_is_compared_by_the_type_of_its_argument() {
        assert!(
            is_header_value_accepted(json!(42), &["42.0"])
                && is_header_value_accepted(json!(true), &["true"])
                && is_header_value_accepted(Value::Null, &[])
        );
        assert!(
            !is_header_value_accepted(json!("42"), &["42.0"])
                && !is_header_value_accepted(json!(true), &["True"])
                && !is_header_value_accepted(json!(1), &[])
        );
        assert!(
            !is_header_value_accepted(Value::Null, &["west"])
                && !is_header_value_accepted(json!("west"), &["west", "east"])
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn base64_header_matches_only_its_own_text(text in "(?s).{0,6}", other in "(?s).{0,1}") {
            let sent = format!("=?base64?{}?=", BASE64_STANDARD.encode(&text));
            prop_assert!(is_header_value_accepted(json!(text), &[&sent]));
            prop_assert_eq!(is_header_value_accepted(json!(other), &[&sent]), text == other);
        }
    }
}
