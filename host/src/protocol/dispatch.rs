//! Determines a request's revision, and dispatches it to its handler.

use std::sync::{Arc, LazyLock};

use futures::future::AbortHandle;
use serde_json::{Value, json};

use super::encoding::WriteJsonFields;
use super::reply::ResultKind;
use super::request::{ClientInfo, LegacyRequest, Request, RequestMessage};
use super::{ClientSender, Reply, Revision, RpcError, Session, ToolListingMode};
use crate::call::OAuthScopes;
use crate::model::{ClientCapabilities, LogLevel};
use crate::text::truncate;

/// What the client has declared, in its handshake or in a stateless request.
#[derive(Clone)]
pub(super) struct ClientProfile {
    pub name: Arc<str>,
    pub version: Option<Arc<str>>,
    pub revision: Revision,
    pub capabilities: ClientCapabilities,
    /// The lowest level of log message that the client wants, if it wants any.
    pub log_level: Option<LogLevel>,
}

pub(super) fn get_client_name(info: Option<&ClientInfo>) -> Arc<str> {
    static UNNAMED_CLIENT_NAME: LazyLock<Arc<str>> = LazyLock::new(|| "unnamed".into());
    info.and_then(|info| info.name.as_ref())
        .map_or_else(|| UNNAMED_CLIENT_NAME.clone(), |name| truncate(name, 100).into())
}

pub(super) fn get_client_version(info: Option<&ClientInfo>) -> Option<Arc<str>> {
    Some(truncate(info?.version.as_ref()?.as_str()?, 100).into())
}

pub(super) struct RequestContext {
    pub session: Arc<Session>,
    pub id: Value,
    pub client: ClientProfile,
    pub progress_token: Option<Value>,
    pub sender: Arc<dyn ClientSender>,
    pub scopes: OAuthScopes,
    pub cancellation: AbortHandle,
}

pub(super) type HandlerResult = Result<Reply, RpcError>;

impl RequestContext {
    /// The error is the reply to send.
    pub fn accept_request(
        session: &Arc<Session>,
        message: RequestMessage,
        (sender, scopes): (&Arc<dyn ClientSender>, &OAuthScopes),
        cancellation: AbortHandle,
    ) -> Result<(Self, Request), Reply> {
        let client = identify_client(session, &message).map_err(|error| Reply::error(&message.id, error))?;
        let RequestMessage { id, method, meta, availability, request } = message;
        if !availability.includes(client.revision) {
            let message =
                format!("There is no method `{}` in MCP {}.", truncate(&method, 100), client.revision.as_str());
            return Err(Reply::error(&id, RpcError::new(RpcError::METHOD_NOT_FOUND, message)));
        }
        let request = request.map_err(|error| Reply::error(&id, error))?;
        let (session, sender, scopes) = (session.clone(), sender.clone(), scopes.clone());
        Ok((Self { session, id, client, progress_token: meta.progress_token, sender, scopes, cancellation }, request))
    }

    pub async fn handle_request(self, request: Request) -> Reply {
        // The rare handlers are boxed, so that the future of every tool call does not have room for them.
        let result = match request {
            Request::Invoke(params) => self.handle_invoke(params).await,
            Request::Complete(params) => Box::pin(self.handle_complete(params)).await,
            Request::List { kind, cursor } => Box::pin(self.handle_list(kind, cursor)).await,
            Request::Listen(filter) => Box::pin(self.handle_listen(filter)).await,
            Request::Discover => {
                let versions = Revision::NEWEST_FIRST.map(Revision::as_str);
                self.build_reply(
                    ResultKind::Cacheable,
                    &self.add_server_capabilities(json!({ "supportedVersions": versions })),
                )
            }
            Request::Legacy(LegacyRequest::Subscribe { uri }) => {
                let result = self.handle_legacy(LegacyRequest::Subscribe { uri: uri.clone() });
                Box::pin(self.start_servers_for_resources(&[uri])).await;
                result
            }
            Request::Legacy(request) => self.handle_legacy(request),
        };
        result.unwrap_or_else(|error| Reply::error(&self.id, error))
    }

    pub fn build_reply(&self, kind: ResultKind, fields: &impl WriteJsonFields) -> HandlerResult {
        Ok(Reply::result(&self.id, self.client.revision, kind, fields))
    }

    /// Every capability is declared whatever is loaded, since a plugin may be added later.
    pub fn add_server_capabilities(&self, mut result: Value) -> Value {
        result["capabilities"] = json!({
            "tools": { "listChanged": true },
            "prompts": { "listChanged": true },
            "resources": { "listChanged": true, "subscribe": true },
            "logging": {},
        });
        if self.client.revision >= Revision::Mar2025 {
            result["capabilities"]["completions"] = json!({});
        }
        if self.session.server.tool_mode != ToolListingMode::All {
            result["instructions"] = super::gateway::GATEWAY_INSTRUCTIONS.into();
        }
        result
    }
}

impl Drop for RequestContext {
    fn drop(&mut self) {
        self.session.unregister_request(&self.id);
    }
}

/// A request that names a stateless revision describes its client itself. Any other relies on the handshake.
fn identify_client(session: &Session, message: &RequestMessage) -> Result<ClientProfile, RpcError> {
    let meta = &message.meta;
    let Some(revision) = meta.protocol_version.as_deref().and_then(Revision::parse).filter(|it| it.is_stateless())
    else {
        return session.identify_legacy_client(message);
    };
    let capabilities =
        meta.capabilities.ok_or_else(|| RpcError::missing_param("_meta.io.modelcontextprotocol/clientCapabilities"))?;
    let (name, version) = (get_client_name(meta.client_info.as_ref()), get_client_version(meta.client_info.as_ref()));
    Ok(ClientProfile {
        name,
        version,
        revision,
        capabilities: capabilities.restrict_to(revision),
        log_level: meta.log_level,
    })
}
