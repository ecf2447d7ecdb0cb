//! Agrees on a revision with a server, and tells it the client's capabilities, log level, subscriptions and roots.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::connection::MAX_PARAMS_BYTES;
use super::session::{ServerHandshake, ServerSession};
use crate::model::{ClientCapabilities, ImplementationInfo, LogLevel, Revision, RpcError, TOOLPEN_INFO};
use crate::sandbox::DirectorySources;
use crate::text::truncate;

/// How long calls wait for a server to apply the client's roots.
const ROOTS_UPDATE_TIMEOUT: Duration = Duration::from_secs(2);
/// A server applies its roots in a few turns of its event loop, and each `ping` takes one.
const ROOTS_UPDATE_PING_COUNT: usize = 4;

impl ServerSession {
    /// `initialize` comes first, since some older servers exit on any other first request. The error completes
    /// "Plugin NAME failed to start:".
    pub async fn negotiate_revision(&self) -> Result<ServerHandshake, String> {
        let capabilities = self.encode_capabilities(self.get_client_capabilities());
        let params = json!({ "protocolVersion": Revision::Nov2025.as_str(), "capabilities": capabilities, "clientInfo": self.get_client_info() });
        let (result, revision) = match self.request_json("initialize", params).await {
            Ok(result) => {
                let version = result["protocolVersion"].as_str().unwrap_or_default();
                // 2024-10-07 was a draft of the first revision, which the official SDK still accepts.
                let revision = Revision::parse(version).or((version == "2024-10-07").then_some(Revision::Nov2024));
                let revision = revision.ok_or_else(|| {
                    format!("it speaks MCP `{}`, which toolpen does not know", truncate(version, 100))
                })?;
                self.connection.send_notification("notifications/initialized", json!({}));
                (result, revision)
            }
            Err(error) => {
                let meta = self.build_stateless_meta(self.get_client_capabilities(), None);
                let result = self.request_json("server/discover", json!({ "_meta": meta })).await.ok();
                let version = Value::from(Revision::Jul2026.as_str());
                let result =
                    result.filter(|it| it["supportedVersions"].as_array().is_some_and(|all| all.contains(&version)));
                (
                    result.ok_or_else(|| format!("it refused `initialize`: {}", truncate(&error.message, 1000)))?,
                    Revision::Jul2026,
                )
            }
        };
        let info = result.get("serverInfo").unwrap_or(&result["_meta"]["io.modelcontextprotocol/serverInfo"]);
        let summary =
            [&result["instructions"], &info["description"], &info["title"]].into_iter().find_map(Value::as_str);
        Ok(ServerHandshake {
            revision,
            capabilities: result["capabilities"].clone(),
            version: info["version"].as_str().map(Into::into),
            summary: summary.unwrap_or_default().into(),
        })
    }

    async fn request_json(&self, method: &str, params: Value) -> Result<Value, RpcError> {
        let result = self.connection.send_request(method, params).await?;
        if result.get().len() > MAX_PARAMS_BYTES {
            return Err(RpcError::new(RpcError::PARSE, format!("its result is over {} MiB", MAX_PARAMS_BYTES >> 20)));
        }
        serde_json::from_str(result.get()).map_err(|error| RpcError::new(RpcError::PARSE, error.to_string()))
    }

    pub fn is_stateless(&self) -> bool {
        self.handshake.get().is_some_and(|handshake| handshake.revision.is_stateless())
    }

    fn has_capability(&self, pointer: &str) -> bool {
        self.handshake.get().and_then(|it| it.capabilities.pointer(pointer)).is_some_and(|value| *value != false)
    }

    pub fn get_client_capabilities(&self) -> ClientCapabilities {
        self.observer.as_ref().map(|observer| observer.get_client_capabilities()).unwrap_or_default()
    }

    /// Some servers adapt to their client, so they get its name if it gave one.
    fn get_client_info(&self) -> ImplementationInfo<'_> {
        self.observer.as_ref().and_then(|observer| observer.get_client_info()).unwrap_or(TOOLPEN_INFO)
    }

    /// Servers ask for roots unprompted, so those are declared only with a grant. The rest fails at use, and names it.
    fn encode_capabilities(&self, client: ClientCapabilities) -> Value {
        let declare = |(name, is_supported): (&'static str, bool)| is_supported.then(|| (name, json!({})));
        let modes: Value = [("form", client.form), ("url", client.url)].into_iter().filter_map(declare).collect();
        let has_roots = client.roots && self.policy().permissions.file_access().is_some();
        let roots = has_roots.then(|| ("roots", json!({ "listChanged": true })));
        let elicitation = (client.form || client.url).then_some(("elicitation", modes));
        [roots, declare(("sampling", client.sampling)), elicitation].into_iter().flatten().collect()
    }

    fn build_stateless_meta(&self, client: ClientCapabilities, log_level: Option<LogLevel>) -> Map<String, Value> {
        let fields = [
            ("protocolVersion", Revision::Jul2026.as_str().into()),
            ("clientCapabilities", self.encode_capabilities(client)),
            ("clientInfo", json!(self.get_client_info())),
        ];
        let fields = fields.into_iter().chain(log_level.map(|level| ("logLevel", json!(level))));
        fields.map(|(name, value)| (format!("io.modelcontextprotocol/{name}"), value)).collect()
    }

    pub fn build_request_meta(&self, client: ClientCapabilities, log_level: Option<LogLevel>) -> Map<String, Value> {
        if self.is_stateless() { self.build_stateless_meta(client, log_level) } else { Map::new() }
    }

    /// Completes the params of a request that is not a call.
    pub fn add_request_meta(&self, mut params: Value) -> Value {
        if self.is_stateless() {
            params["_meta"] = self.build_stateless_meta(self.get_client_capabilities(), None).into();
        }
        params
    }

    pub fn set_log_level(&self, level: LogLevel) {
        if self.has_capability("/logging") && !self.is_stateless() {
            self.state.borrow_mut().log_level = Some(level);
            self.connection.send_unanswered_request("logging/setLevel", json!({ "level": level }));
        }
    }

    /// A stateless client sets a level for each call, and the calls may overlap.
    pub fn lower_log_level(&self, level: LogLevel) {
        if self.state.borrow().log_level.is_none_or(|current| level < current) {
            self.set_log_level(level);
        }
    }

    pub fn update_subscriptions(self: &Rc<Self>) {
        let Some(observer) = self.observer.as_ref().filter(|_| self.handshake.initialized() && self.serves_client())
        else {
            return;
        };
        let uris = self.has_capability("/resources/subscribe").then(|| observer.list_subscribed_uris());
        let (uris, state) = (BTreeSet::from_iter(uris.into_iter().flatten()), &mut *self.state.borrow_mut());
        if !self.is_stateless() {
            let subscribe = uris.difference(&state.subscribed_uris).map(|uri| ("resources/subscribe", uri));
            for (method, uri) in
                subscribe.chain(state.subscribed_uris.difference(&uris).map(|uri| ("resources/unsubscribe", uri)))
            {
                self.connection.send_unanswered_request(method, json!({ "uri": uri }));
            }
        } else if state.listen_task.is_none() || uris != state.subscribed_uris {
            let lists = json!({ "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true, "resourceSubscriptions": uris });
            let params = self.add_request_meta(json!({ "notifications": lists }));
            let task = self.spawn_task(async |session| {
                drop(session.connection.send_request("subscriptions/listen", params).await)
            });
            state.listen_task.replace(task).inspect(|previous| previous.abort());
        }
        state.subscribed_uris = uris;
    }

    pub fn open_directories(&self, directories: DirectorySources) {
        self.run_blocking_operation(|| self.files.set_directories(&directories));
        self.record_directories(directories);
    }

    /// Records the directories that are open now.
    pub fn record_directories(&self, directories: DirectorySources) {
        let state = &mut *self.state.borrow_mut();
        state.has_unannounced_roots |= state.directories.roots != directories.roots;
        state.directories = directories;
    }

    /// Tells the server if the roots have changed.
    pub fn announce_roots(self: &Rc<Self>) {
        let has_changed = std::mem::take(&mut self.state.borrow_mut().has_unannounced_roots);
        if has_changed && self.handshake.initialized() && !self.is_stateless() {
            self.connection.send_notification("notifications/roots/list_changed", json!({}));
            self.delay_calls_for_roots();
        }
    }

    /// A call that arrives directly behind new roots would run before the server has asked for them.
    pub fn delay_calls_for_roots(self: &Rc<Self>) {
        let (delay, request_count) = (self.delay_calls(), self.state.borrow().roots_request_count);
        self.spawn_task(async move |session| {
            let exchange_pings = async {
                for index in 0..ROOTS_UPDATE_PING_COUNT {
                    if index >= 2 && session.state.borrow().roots_request_count == request_count {
                        break;
                    }
                    session.connection.send_request("ping", json!({})).await.ok();
                }
            };
            timeout(ROOTS_UPDATE_TIMEOUT, exchange_pings).await.ok();
            drop(delay);
        });
    }
}
