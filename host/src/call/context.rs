//! Who makes a call, and the services that it uses.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::broadcast;

use super::Client;
use super::consent::ConsentsByPlugin;
use super::subscriptions::{BackgroundLogMessage, ClientSubscriptions, ResourceSubscription};
use crate::audit::AuditLog;
use crate::catalog::{CatalogRegistry, Plugin, UserCatalogView};
use crate::home::Home;
use crate::model::{ClientId, User};
use crate::sandbox::{Sandbox, ServerInstance};

/// What all calls of a process share.
#[derive(Clone)]
pub struct SharedCallServices {
    pub home: Home,
    pub registry: Arc<CatalogRegistry>,
    pub sandbox: Arc<Sandbox>,
    pub audit_log: Arc<AuditLog>,
    /// From `--folder`.
    pub directories: Vec<PathBuf>,
}

impl SharedCallServices {
    pub fn new(home: Home, registry: Arc<CatalogRegistry>, sandbox: Arc<Sandbox>, directories: Vec<PathBuf>) -> Self {
        Self { audit_log: AuditLog::new(&home), home, registry, sandbox, directories }
    }
}

/// What all calls of one connection share.
pub struct Caller {
    pub view: Arc<UserCatalogView>,
    /// It runs on this machine as the owner of the home. So its roots are local paths, and it may grant permissions.
    pub is_local: bool,
    /// Identifies its kept instances. Without it, every call gets a fresh instance.
    pub client_id: Option<ClientId>,
    pub(super) consents: ConsentsByPlugin,
    pub(super) subscriptions: Arc<ClientSubscriptions>,
}

impl Caller {
    pub fn new(view: Arc<UserCatalogView>, is_local: bool, client_id: Option<ClientId>) -> Self {
        Self { view, is_local, client_id, consents: ConsentsByPlugin::default(), subscriptions: Arc::default() }
    }

    /// Returns a caller with the same user, instances and subscriptions.
    pub fn fork(&self) -> Self {
        let (view, subscriptions) = (self.view.clone(), self.subscriptions.clone());
        Self { view, consents: ConsentsByPlugin::default(), subscriptions, ..*self }
    }

    /// Returns the instances of servers that are running for this client.
    pub fn list_servers(&self, services: &SharedCallServices) -> Vec<Arc<ServerInstance>> {
        self.client_id.map(|client_id| services.sandbox.pool.list_servers(client_id)).unwrap_or_default()
    }

    pub fn subscribe_to_resource(&self, services: &SharedCallServices, uri: &str) -> ResourceSubscription {
        ResourceSubscription::new(&self.subscriptions, &services.sandbox, self.client_id, uri)
    }

    pub fn subscribe_to_background_logs(&self) -> broadcast::Receiver<Arc<BackgroundLogMessage>> {
        self.subscriptions.log_messages.subscribe()
    }

    /// Returns the caller for a command that the owner of the home runs.
    pub fn for_command(services: &SharedCallServices) -> Self {
        Self::new(services.registry.get_view(&User::default()), true, None)
    }
}

pub struct CallContext<'a> {
    pub services: &'a SharedCallServices,
    pub caller: &'a Caller,
    pub scopes: &'a OAuthScopes,
    pub client: &'a mut dyn Client,
}

/// The OAuth scopes of a request. The default has every scope.
#[derive(Clone, Default)]
pub struct OAuthScopes(pub Option<Arc<[String]>>);

impl OAuthScopes {
    pub fn allows_plugin(&self, plugin: &Plugin) -> bool {
        plugin.scope.as_ref().is_none_or(|scope| self.contains(scope))
    }

    pub fn contains(&self, scope: &String) -> bool {
        self.0.as_ref().is_none_or(|scopes| scopes.contains(scope))
    }
}
