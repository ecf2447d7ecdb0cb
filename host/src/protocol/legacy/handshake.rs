//! `initialize`, and the requests that change the state of a session.

use serde_json::json;

use crate::model::{ClientCapabilities, LogLevel, TOOLPEN_INFO};
use crate::protocol::dispatch::{ClientProfile, HandlerResult, RequestContext, get_client_name, get_client_version};
use crate::protocol::notifications::check_subscription_limits;
use crate::protocol::reply::ResultKind;
use crate::protocol::request::{LegacyRequest, Request, RequestMessage};
use crate::protocol::{Revision, RpcError, Session};

impl Session {
    /// Returns the revision that `initialize` negotiated.
    pub fn revision(&self) -> Option<Revision> {
        self.legacy.state.lock().client.as_ref().map(|client| client.revision)
    }

    /// Applies an `initialize` request at once, so that a request that is pipelined behind it sees the handshake.
    pub(in crate::protocol) fn identify_legacy_client(
        &self,
        message: &RequestMessage,
    ) -> Result<ClientProfile, RpcError> {
        let state = &mut *self.legacy.state.lock();
        if let Ok(Request::Legacy(LegacyRequest::Initialize(params))) = &message.request {
            let revision = Revision::negotiate(&params.protocol_version);
            state.client = Some(ClientProfile {
                name: get_client_name(params.client_info.as_ref()),
                version: get_client_version(params.client_info.as_ref()),
                revision,
                capabilities: params.capabilities.unwrap_or_default().restrict_to(revision),
                log_level: Some(LogLevel::Info),
            });
            state.notified_versions = self.view().subscribe_to_catalog().borrow().list_versions;
        }
        match (&state.client, message.meta.protocol_version.as_deref(), &message.request) {
            (Some(client), version, _) if version.is_none_or(|it| Revision::parse(it).is_some()) => Ok(client.clone()),
            (_, Some(version), _) => Err(RpcError::unsupported_version(version)),
            (.., Ok(Request::Legacy(LegacyRequest::Ping))) => Ok(ClientProfile {
                name: get_client_name(None),
                version: None,
                revision: Revision::Nov2025,
                capabilities: ClientCapabilities::default(),
                log_level: None,
            }),
            (.., Err(error)) if error.code == RpcError::INVALID_PARAMS => Err(error.clone()),
            _ => Err(RpcError::invalid_params(
                "The request names no protocol version. Send `initialize` first, or put \
                 `io.modelcontextprotocol/protocolVersion` in its `_meta`.",
            )),
        }
    }
}

impl RequestContext {
    pub(in crate::protocol) fn handle_legacy(&self, request: LegacyRequest) -> HandlerResult {
        let (services, caller) = (&self.session.server.services, &self.session.caller);
        let state = &mut *self.session.legacy.state.lock();
        let mut result = json!({});
        match request {
            LegacyRequest::Initialize(_) => {
                let version = self.client.revision.as_str();
                result =
                    self.add_server_capabilities(json!({ "protocolVersion": version, "serverInfo": TOOLPEN_INFO }));
            }
            LegacyRequest::Ping => {}
            LegacyRequest::SetLogLevel(level) => {
                state.client.iter_mut().for_each(|it| it.log_level = Some(level));
                caller.list_servers(services).iter().for_each(|server| server.set_log_level(level));
            }
            // The resource need not exist yet.
            LegacyRequest::Subscribe { uri } => {
                check_subscription_limits(state.subscriptions.len() + 1, [&uri])?;
                state.subscriptions.entry(uri).or_insert_with_key(|uri| caller.subscribe_to_resource(services, uri));
            }
            LegacyRequest::Unsubscribe { uri } => drop(state.subscriptions.remove(&uri)),
        }
        self.build_reply(ResultKind::Complete, &result)
    }
}
