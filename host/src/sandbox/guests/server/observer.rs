//! What a running server needs from the layers above the sandbox.

use async_trait::async_trait;
use serde_json::Value;

use crate::audit::CallAudit;
use crate::model::{ClientCapabilities, ImplementationInfo, Listing, LogLevel};
use crate::sandbox::DirectorySources;

#[async_trait]
pub trait ServerObserver: Send + Sync {
    fn get_client_capabilities(&self) -> ClientCapabilities;

    fn get_client_info(&self) -> Option<ImplementationInfo<'_>>;

    /// If so, the guest does not run until [`Self::apply_settings`] has returned.
    fn have_settings_changed(&self) -> bool;

    /// Stops the instance if the current settings require that. Returns its directories, without the client's roots.
    async fn apply_settings(&self) -> DirectorySources;

    /// Returns an audit that is never logged, in which the imports record what is then passed on to the running calls.
    fn create_audit_collector(&self) -> CallAudit;

    /// Replaces the server's lists in the catalog. `listing` is not sanitized.
    async fn publish_listing(&self, listing: Listing);

    /// Returns the server's URIs that the client subscribes to.
    fn list_subscribed_uris(&self) -> Vec<String>;

    fn publish_resource_update(&self, uri: &str);

    /// Receives a log message that no running call accepts.
    fn report_background_log(&self, level: LogLevel, logger: Option<String>, data: Value);
}
