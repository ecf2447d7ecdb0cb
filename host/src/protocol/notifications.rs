//! Notifications to a client: changed lists and resources, progress and log messages.

use std::sync::Arc;

use futures::future::AbortHandle;
use serde_json::{Value, json};
use tokio::sync::broadcast::error::RecvError;

use super::dispatch::{HandlerResult, RequestContext};
use super::reply::ResultKind;
use super::request::NotificationFilter;
use super::{ClientSender, Revision, RpcError, Session, ToolListingMode};
use crate::call::{BackgroundLogMessage, OAuthScopes};
use crate::catalog::CatalogItemKind;
use crate::model::{CallReporter, LogLevel, MAX_URI_LENGTH, encode_jsonrpc_call};

const MAX_SUBSCRIPTIONS: usize = 1000;

enum NotificationSubscriber {
    /// A session with a handshake.
    LegacySession,
    /// One `subscriptions/listen` request.
    ListenRequest { id: Value, filter: NotificationFilter, notified_versions: [u64; 4] },
}

impl Session {
    /// Sends the change notifications of a session with a handshake, until it closes.
    pub async fn send_change_notifications(self: Arc<Self>, sender: Arc<dyn ClientSender>, scopes: OAuthScopes) {
        self.notify_subscriber(NotificationSubscriber::LegacySession, &*sender, &scopes).await;
    }

    async fn notify_subscriber(
        &self,
        mut subscriber: NotificationSubscriber,
        sender: &dyn ClientSender,
        scopes: &OAuthScopes,
    ) {
        let (mut catalogs, mut updates) =
            (self.view().subscribe_to_catalog(), self.view().subscribe_to_resource_updates());
        let mut log_messages = self.caller.subscribe_to_background_logs();
        let meta = match &subscriber {
            NotificationSubscriber::LegacySession => None,
            NotificationSubscriber::ListenRequest { id, .. } => Some(build_subscription_meta(id)),
        };
        let send = |method: &str, mut params: Value| {
            meta.iter().for_each(|meta| params["_meta"] = meta.clone());
            sender.send(encode_jsonrpc_call(None, &format!("notifications/{method}"), params));
        };
        if let NotificationSubscriber::ListenRequest { filter, .. } = &subscriber {
            send("subscriptions/acknowledged", json!({ "notifications": filter }));
        }
        loop {
            let versions = catalogs.borrow_and_update().list_versions;
            self.take_changed_lists(&mut subscriber, versions)
                .for_each(|list| send(&format!("{list}/list_changed"), json!({})));
            let update = tokio::select! {
                () = self.closed.cancelled() => return,
                _ = catalogs.changed() => continue,
                update = updates.recv() => update,
                message = log_messages.recv(), if meta.is_none() => {
                    message.iter().for_each(|message| self.send_background_log(message, sender));
                    continue;
                }
            };
            let catalog = self.view().catalog();
            let is_visible = |uri: &&String| {
                catalog
                    .get_route(CatalogItemKind::Resource, uri)
                    .is_some_and(|route| scopes.allows_plugin(&route.plugin))
            };
            // A subscriber that has lagged behind is notified of every URI that it subscribes to.
            let is_updated = |uri: &&String| {
                update.as_ref().map_or_else(|error| *error != RecvError::Closed, |updated| **updated == ***uri)
            };
            let uris: Vec<_> = match &subscriber {
                NotificationSubscriber::LegacySession => {
                    self.legacy.state.lock().subscriptions.keys().filter(is_updated).cloned().collect()
                }
                NotificationSubscriber::ListenRequest { filter, .. } => {
                    filter.resource_subscriptions.iter().filter(is_updated).cloned().collect()
                }
            };
            uris.iter().filter(is_visible).for_each(|uri| send("resources/updated", json!({ "uri": uri })));
        }
    }

    fn send_background_log(&self, message: &BackgroundLogMessage, sender: &dyn ClientSender) {
        let BackgroundLogMessage { plugin, level, logger, data } = message;
        let lowest_level = self.legacy.state.lock().client.as_ref().and_then(|client| client.log_level);
        let is_backlogged = sender.backpressure_signal().is_some_and(|signal| *signal.borrow());
        if lowest_level.is_some_and(|lowest| *level >= lowest) && !is_backlogged {
            let params = build_log_params(plugin, *level, logger.as_deref(), data);
            sender.send(encode_jsonrpc_call(None, "notifications/message", params));
        }
    }

    /// Returns the names of the lists that `subscriber` must be notified of, and records `versions` as notified.
    fn take_changed_lists(
        &self,
        subscriber: &mut NotificationSubscriber,
        versions: [u64; 4],
    ) -> impl Iterator<Item = &'static str> + use<> {
        let (previous, [tools, prompts, resources]) = match subscriber {
            NotificationSubscriber::LegacySession => {
                let state = &mut *self.legacy.state.lock();
                (std::mem::replace(&mut state.notified_versions, versions), [state.client.is_some(); 3])
            }
            NotificationSubscriber::ListenRequest { filter, notified_versions, .. } => {
                let subscribed =
                    [filter.tools_list_changed, filter.prompts_list_changed, filter.resources_list_changed];
                (std::mem::replace(notified_versions, versions), subscribed)
            }
        };
        let has_changed = |kind: CatalogItemKind| previous[kind as usize] != versions[kind as usize];
        let lists = [
            ("tools", tools && has_changed(CatalogItemKind::Tool) && self.server.tool_mode != ToolListingMode::Search),
            ("prompts", prompts && has_changed(CatalogItemKind::Prompt)),
            (
                "resources",
                resources && (has_changed(CatalogItemKind::Resource) || has_changed(CatalogItemKind::Template)),
            ),
        ];
        lists.into_iter().filter_map(|(list, is_due)| is_due.then_some(list))
    }
}

/// The logger's name starts with that of the plugin, so that a plugin cannot imitate another.
fn build_log_params(plugin: &str, level: LogLevel, logger: Option<&str>, data: &Value) -> Value {
    let logger = logger.map_or_else(|| plugin.to_owned(), |logger| format!("{plugin}/{logger}"));
    json!({ "level": level, "logger": logger, "data": data })
}

fn build_subscription_meta(id: &Value) -> Value {
    json!({ "io.modelcontextprotocol/subscriptionId": id })
}

pub(super) fn check_subscription_limits<'a>(
    count: usize,
    uris: impl IntoIterator<Item = &'a String>,
) -> Result<(), RpcError> {
    if count > MAX_SUBSCRIPTIONS || uris.into_iter().any(|uri| uri.len() > MAX_URI_LENGTH) {
        let message =
            format!("A client subscribes to at most {MAX_SUBSCRIPTIONS} URIs, of at most {MAX_URI_LENGTH} bytes.");
        return Err(RpcError::invalid_params(message));
    }
    Ok(())
}

impl RequestContext {
    /// The reply is sent only when the server ends the stream.
    pub(super) async fn handle_listen(&self, filter: NotificationFilter) -> HandlerResult {
        check_subscription_limits(filter.resource_subscriptions.len(), &filter.resource_subscriptions)?;
        let notified_versions = self.session.view().subscribe_to_catalog().borrow().list_versions;
        let (services, caller, uris) =
            (&self.session.server.services, &self.session.caller, &filter.resource_subscriptions);
        let _subscriptions: Vec<_> = uris.iter().map(|uri| caller.subscribe_to_resource(services, uri)).collect();
        self.start_servers_for_resources(uris).await;
        let subscriber = NotificationSubscriber::ListenRequest { id: self.id.clone(), filter, notified_versions };
        self.session.notify_subscriber(subscriber, &*self.sender, &self.scopes).await;
        self.build_reply(ResultKind::Complete, &json!({ "_meta": build_subscription_meta(&self.id) }))
    }
}

/// Forwards the progress and log messages of a running call, as far as the client has asked for them.
pub(super) struct ClientReporter {
    sender: Arc<dyn ClientSender>,
    revision: Revision,
    cancellation: AbortHandle,
    plugin: String,
    log_level: Option<LogLevel>,
    progress_token: Option<Value>,
    /// MCP requires progress to increase, also when a call runs again from its start.
    last_progress: parking_lot::Mutex<f64>,
}

impl ClientReporter {
    pub fn create_for_request(request: &RequestContext, plugin: &str) -> Option<Arc<dyn CallReporter>> {
        let progress_token = request.progress_token.clone().filter(|token| token.is_string() || token.is_number());
        (progress_token.is_some() || request.client.log_level.is_some()).then(|| {
            Arc::new(Self {
                sender: request.sender.clone(),
                revision: request.client.revision,
                cancellation: request.cancellation.clone(),
                plugin: plugin.into(),
                log_level: request.client.log_level,
                progress_token,
                last_progress: f64::NEG_INFINITY.into(),
            }) as _
        })
    }

    fn send_notification(&self, method: &str, params: &Value) {
        if !self.cancellation.is_aborted() {
            self.sender.send(encode_jsonrpc_call(None, method, params));
        }
    }
}

impl CallReporter for ClientReporter {
    fn report_progress(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        let last_progress = &mut *self.last_progress.lock();
        let Some(token) = self.progress_token.as_ref().filter(|_| done > *last_progress) else { return };
        *last_progress = done;
        let mut params = json!({ "progressToken": token, "progress": done });
        total.inspect(|total| params["total"] = (*total).into());
        message.filter(|_| self.revision >= Revision::Mar2025).inspect(|message| params["message"] = (*message).into());
        self.send_notification("notifications/progress", &params);
    }

    fn report_log(&self, level: LogLevel, logger: Option<&str>, data: &Value) {
        if self.log_level.is_some_and(|lowest| level >= lowest) {
            self.send_notification("notifications/message", &build_log_params(&self.plugin, level, logger, data));
        }
    }

    fn accepts_progress(&self) -> bool {
        self.progress_token.is_some()
    }

    fn get_log_level(&self) -> Option<LogLevel> {
        self.log_level
    }
}
