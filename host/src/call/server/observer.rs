//! Connects a running server to the catalog, the settings, the audit log and its client.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use crate::audit::{AuditedCallInfo, CallAudit};
use crate::call::execute::{list_directory_sources, run_blocking_task};
use crate::call::subscriptions::{BackgroundLogMessage, ClientSubscriptions};
use crate::call::{CallContext, SharedCallServices};
use crate::catalog::{Catalog, CatalogItemKind, Plugin, UserCatalogView, sanitize_plugin_listing};
use crate::config::Policy;
use crate::model::{ClientCapabilities, ImplementationInfo, Listing, LogLevel};
use crate::sandbox::{DirectorySources, ServerObserver};

pub struct CatalogServerObserver {
    services: SharedCallServices,
    view: Arc<UserCatalogView>,
    subscriptions: Arc<ClientSubscriptions>,
    client_name: Arc<str>,
    client_version: Option<Arc<str>>,
    capabilities: ClientCapabilities,
    plugin: Arc<Plugin>,
    policy: Arc<Policy>,
    /// The catalog whose settings were last applied.
    applied_catalog: Mutex<Option<Arc<Catalog>>>,
}

impl CatalogServerObserver {
    pub fn create(context: &CallContext<'_>, plugin: &Arc<Plugin>, policy: &Arc<Policy>) -> Arc<dyn ServerObserver> {
        Arc::new(Self {
            services: context.services.clone(),
            view: context.caller.view.clone(),
            subscriptions: context.caller.subscriptions.clone(),
            client_name: context.client.get_name(),
            client_version: context.client.get_version(),
            capabilities: context.client.get_declared_capabilities(),
            plugin: plugin.clone(),
            policy: policy.clone(),
            applied_catalog: Mutex::default(),
        })
    }
}

#[async_trait]
impl ServerObserver for CatalogServerObserver {
    fn get_client_capabilities(&self) -> ClientCapabilities {
        self.capabilities
    }

    fn get_client_info(&self) -> Option<ImplementationInfo<'_>> {
        Some(ImplementationInfo { name: &self.client_name, version: self.client_version.as_deref()? })
    }

    fn have_settings_changed(&self) -> bool {
        let registry = &self.services.registry;
        self.applied_catalog.lock().as_ref().is_none_or(|applied| !Arc::ptr_eq(applied, &registry.catalog()))
            || (!self.policy.permissions.is_empty() && registry.have_settings_changed())
    }

    async fn apply_settings(&self) -> DirectorySources {
        let registry = &self.services.registry;
        if registry.have_settings_changed() {
            registry.rescan().await;
        }
        let catalog = self.applied_catalog.lock().insert(registry.catalog()).clone();
        // The loader does this too, but it misses an instance that was starting.
        let current = catalog.snapshot.plugins.get(&self.policy.name).map(|plugin| &*plugin.policy);
        self.services.sandbox.pool.release_outdated_servers(&self.policy.name, current);
        match self.policy.permissions.file_access() {
            Some(_) => list_directory_sources(&self.services, &catalog.snapshot, &self.policy, None),
            None => DirectorySources::default(),
        }
    }

    fn create_audit_collector(&self) -> CallAudit {
        self.services.audit_log.begin_call(AuditedCallInfo {
            client: self.client_name.to_string(),
            user: self.view.user.clone(),
            plugin: self.policy.name.clone(),
            digest: self.policy.digest,
            tool: String::new(),
        })
    }

    async fn publish_listing(&self, listing: Listing) {
        let refresh_id = self.view.begin_refresh();
        let Listing { tools, resources, templates, prompts, withheld, .. } = listing;
        let listing = Listing { tools, resources, templates, prompts, withheld, ..self.plugin.listing().clone() };
        match run_blocking_task(&self.services, &self.policy, true, || sanitize_plugin_listing(listing)).await {
            Ok(listing) => drop(self.view.set_listing(&self.plugin, refresh_id, listing)),
            Err(failure) => crate::log::warn(&failure.message),
        }
    }

    fn list_subscribed_uris(&self) -> Vec<String> {
        let (catalog, mut uris) = (self.view.catalog(), self.subscriptions.list_uris());
        let get_owner = |uri: &str| catalog.get_route(CatalogItemKind::Resource, uri).map(|route| route.plugin.name());
        uris.retain(|uri| get_owner(uri) == Some(self.plugin.name()));
        uris
    }

    fn publish_resource_update(&self, uri: &str) {
        self.view.publish_resource_update(&self.plugin, uri);
    }

    fn report_background_log(&self, level: LogLevel, logger: Option<String>, data: Value) {
        let message = BackgroundLogMessage { plugin: self.policy.name.clone(), level, logger, data };
        self.subscriptions.log_messages.send(message.into()).ok();
    }
}
