//! The requests and notifications that a client can send. This is the only file that matches on method names.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Revision, RpcError};
use crate::catalog::CatalogItemKind;
use crate::model::{ClientCapabilities, Json, LogLevel};
use crate::text::truncate;

pub enum Request {
    /// `tools/call`, `prompts/get` or `resources/read`.
    Invoke(InvokeParams),
    Complete(CompleteParams),
    List {
        kind: CatalogItemKind,
        cursor: Option<String>,
    },
    Discover,
    Listen(NotificationFilter),
    Legacy(LegacyRequest),
}

/// The requests that only the revisions with a handshake have.
pub enum LegacyRequest {
    Initialize(InitializeParams),
    Ping,
    SetLogLevel(LogLevel),
    Subscribe { uri: String },
    Unsubscribe { uri: String },
}

pub enum Notification {
    Initialized,
    RootsChanged,
    Cancelled {
        request_id: Value,
    },
    /// An unknown or invalid notification, which has no reply to carry an error.
    Ignored,
}

/// The revisions in which a method exists.
#[derive(Clone, Copy, PartialEq)]
pub enum MethodAvailability {
    AllRevisions,
    StatelessOnly,
    LegacyOnly,
    Unknown,
}

pub struct RequestMessage {
    pub id: Value,
    pub method: String,
    pub meta: RequestMeta,
    pub(super) availability: MethodAvailability,
    /// An error in the params is reported only if the method exists in the request's revision.
    pub request: Result<Request, RpcError>,
}

impl RequestMessage {
    pub(super) fn parse(id: Value, method: String, params: &str) -> Result<Self, RpcError> {
        use MethodAvailability::{AllRevisions, LegacyOnly, StatelessOnly, Unknown};
        let mut meta = None;
        let mut parse_invoke = |kind| {
            let (params, parsed_meta) = InvokeParams::parse(kind, params)?;
            meta = Some(parsed_meta);
            Ok(Request::Invoke(params))
        };
        let parse_list = |kind| parse_params(params).map(|CursorParams { cursor }| Request::List { kind, cursor });
        let legacy = |request: Result<_, _>| (LegacyOnly, request.map(Request::Legacy));
        let (availability, request) = match method.as_str() {
            "tools/call" => (AllRevisions, parse_invoke(CatalogItemKind::Tool)),
            "prompts/get" => (AllRevisions, parse_invoke(CatalogItemKind::Prompt)),
            "resources/read" => (AllRevisions, parse_invoke(CatalogItemKind::Resource)),
            "completion/complete" => (AllRevisions, parse_params(params).map(Request::Complete)),
            "tools/list" => (AllRevisions, parse_list(CatalogItemKind::Tool)),
            "prompts/list" => (AllRevisions, parse_list(CatalogItemKind::Prompt)),
            "resources/list" => (AllRevisions, parse_list(CatalogItemKind::Resource)),
            "resources/templates/list" => (AllRevisions, parse_list(CatalogItemKind::Template)),
            "server/discover" => (StatelessOnly, Ok(Request::Discover)),
            "subscriptions/listen" => (
                StatelessOnly,
                parse_params(params).map(|ListenParams { notifications }| Request::Listen(notifications)),
            ),
            "initialize" => legacy(parse_params(params).map(LegacyRequest::Initialize)),
            "ping" => legacy(Ok(LegacyRequest::Ping)),
            "logging/setLevel" => {
                legacy(parse_params(params).map(|LevelParams { level }| LegacyRequest::SetLogLevel(level)))
            }
            "resources/subscribe" => {
                legacy(parse_params(params).map(|UriParams { uri }| LegacyRequest::Subscribe { uri }))
            }
            "resources/unsubscribe" => {
                legacy(parse_params(params).map(|UriParams { uri }| LegacyRequest::Unsubscribe { uri }))
            }
            _ => (Unknown, Err(RpcError::new(RpcError::METHOD_NOT_FOUND, "There is no such method."))),
        };
        let parse_meta = || parse_params(params).map(|MetaParams { meta }| meta.unwrap_or_default());
        Ok(Self { id, meta: meta.map_or_else(parse_meta, Ok)?, method, availability, request })
    }
}

impl MethodAvailability {
    pub fn includes(self, revision: Revision) -> bool {
        self == Self::AllRevisions
            || self == if revision.is_stateless() { Self::StatelessOnly } else { Self::LegacyOnly }
    }
}

impl Notification {
    pub(super) fn parse(method: &str, params: &str) -> Self {
        match method {
            "notifications/initialized" => Self::Initialized,
            "notifications/roots/list_changed" => Self::RootsChanged,
            "notifications/cancelled" => {
                parse_params(params).map_or(Self::Ignored, |CancelParams { request_id }| Self::Cancelled { request_id })
            }
            _ => Self::Ignored,
        }
    }
}

fn parse_params<Params: DeserializeOwned>(params: &str) -> Result<Params, RpcError> {
    serde_json::from_str(params).map_err(|error| {
        RpcError::invalid_params(format!("The request's params are not valid: {}.", truncate(&error.to_string(), 300)))
    })
}

pub struct InvokeParams {
    pub kind: CatalogItemKind,
    /// The name of a tool or prompt, or the URI of a resource.
    pub key: String,
    /// As the client wrote them.
    pub arguments: Option<Json>,
    pub retry: RetryParams,
}

/// What a stateless client sends when it repeats a request with the answers to its questions.
#[derive(Default)]
pub struct RetryParams {
    pub input_responses: Option<Map<String, Value>>,
    pub request_state: Option<String>,
}

impl InvokeParams {
    /// Reads `_meta` in the same pass, since the arguments can be large.
    fn parse(kind: CatalogItemKind, params: &str) -> Result<(Self, RequestMeta), RpcError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct RawInvokeParams {
            name: Option<String>,
            uri: Option<String>,
            arguments: Option<Json>,
            input_responses: Option<Map<String, Value>>,
            request_state: Option<String>,
            #[serde(rename = "_meta")]
            meta: Option<RequestMeta>,
        }
        let RawInvokeParams { name, uri, arguments, input_responses, request_state, meta } = parse_params(params)?;
        let key = if kind == CatalogItemKind::Resource { uri.ok_or("uri") } else { name.ok_or("name") };
        let (key, retry) = (key.map_err(RpcError::missing_param)?, RetryParams { input_responses, request_state });
        Ok((Self { kind, key, arguments, retry }, meta.unwrap_or_default()))
    }
}

#[derive(Deserialize)]
pub struct CompleteParams {
    #[serde(rename = "ref")]
    pub reference: CompletionReference,
    pub argument: PartialArgument,
    pub context: Option<CompletionContext>,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
pub enum CompletionReference {
    #[serde(rename = "ref/prompt")]
    Prompt { name: String },
    #[serde(rename = "ref/resource")]
    Resource { uri: String },
}

#[derive(Deserialize)]
pub struct PartialArgument {
    pub name: String,
    pub value: String,
}

#[derive(Deserialize)]
pub struct CompletionContext {
    pub arguments: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InitializeParams {
    pub protocol_version: String,
    pub capabilities: Option<DeclaredCapabilities>,
    pub client_info: Option<ClientInfo>,
}

#[derive(Deserialize)]
pub struct ClientInfo {
    pub name: Option<String>,
    /// Not validated, since it is only passed on.
    pub version: Option<Value>,
}

#[derive(Deserialize)]
struct CursorParams {
    cursor: Option<String>,
}

#[derive(Deserialize)]
struct ListenParams {
    notifications: NotificationFilter,
}

#[derive(Deserialize)]
struct LevelParams {
    level: LogLevel,
}

#[derive(Deserialize)]
struct UriParams {
    uri: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CancelParams {
    request_id: Value,
}

#[derive(Deserialize)]
struct MetaParams {
    #[serde(rename = "_meta")]
    meta: Option<RequestMeta>,
}

#[derive(Default, Deserialize)]
pub struct RequestMeta {
    #[serde(rename = "progressToken")]
    pub progress_token: Option<Value>,
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub protocol_version: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<DeclaredCapabilities>,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    pub client_info: Option<ClientInfo>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    pub log_level: Option<LogLevel>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct DeclaredCapabilities {
    roots: Option<IgnoredAny>,
    sampling: Option<IgnoredAny>,
    elicitation: Option<ElicitationModes>,
}

#[derive(Clone, Copy, Deserialize)]
struct ElicitationModes {
    form: Option<IgnoredAny>,
    url: Option<IgnoredAny>,
}

impl DeclaredCapabilities {
    /// Returns the declared capabilities that exist in `revision`.
    pub(super) fn restrict_to(self, revision: Revision) -> ClientCapabilities {
        let elicitation = self.elicitation.filter(|_| revision >= Revision::Jun2025);
        ClientCapabilities {
            // A client that declares no mode supports forms.
            form: elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()),
            url: elicitation.is_some_and(|modes| modes.url.is_some() && revision >= Revision::Nov2025),
            sampling: self.sampling.is_some(),
            roots: self.roots.is_some(),
        }
    }
}

/// The notifications that a client subscribes to.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NotificationFilter {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tools_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prompts_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resources_list_changed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_subscriptions: Vec<String>,
}
