//! Calls for a plugin's listing, and keeps the listings that depend on a user's store up to date.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};

use super::execute::run_blocking_task;
use super::{CallContext, CallError, CallTarget, Caller, InternalCallClient, OAuthScopes, SharedCallServices, call};
use crate::catalog::{Catalog, Plugin, UserCatalogView, sanitize_plugin_listing};
use crate::model::{CallFailure, CallOutput, Json, Listing};

/// How long a request waits for the plugins whose lists depend on their store.
pub const LISTING_REFRESH_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs the plugin's `describe` and `list` functions with the store of the view's user. The result is not sanitized.
pub async fn describe_plugin(
    services: &SharedCallServices,
    view: &Arc<UserCatalogView>,
    plugin: &Arc<Plugin>,
) -> Result<Listing, CallFailure> {
    let caller = Caller::new(view.clone(), false, None);
    let mut context =
        CallContext { services, caller: &caller, scopes: &OAuthScopes::default(), client: &mut InternalCallClient };
    match call(&mut context, CallTarget::Listing(plugin), Json::default()).await.map(|completed| completed.output) {
        Ok(CallOutput::Listing(listing)) => Ok(*listing),
        Err(CallError::Failed(failure)) => Err(failure),
        _ => unreachable!("a listing needs no route and no client"),
    }
}

/// Returns the catalog from which to answer a list request.
pub async fn wait_for_plugin_listings(services: &SharedCallServices, view: &Arc<UserCatalogView>) -> Arc<Catalog> {
    view.wait_for(|catalog| catalog.snapshot.is_startup_complete).await;
    refresh_store_dependent_listings(services, view).await;
    view.catalog()
}

/// Another process may have changed the store, so these listings are recomputed for each request.
pub async fn refresh_store_dependent_listings(services: &SharedCallServices, view: &Arc<UserCatalogView>) {
    // A listing that differs every time would otherwise make a client list, get a notification and list again forever.
    if view.had_unannounced_change_within(LISTING_REFRESH_TIMEOUT) {
        return;
    }
    let catalog = view.catalog();
    let plugins = catalog.snapshot.plugins.values().filter(|plugin| plugin.listing().depends_on_store);
    let refreshes = join_all(plugins.map(|plugin| refresh_plugin_listing(services, view, plugin)));
    if tokio::time::timeout(LISTING_REFRESH_TIMEOUT, refreshes).await.is_ok_and(|changed| changed.contains(&true)) {
        view.record_unannounced_change();
    }
}

/// Resolves to whether the listing has changed. The future is boxed, because [`call`] both calls and is called by it.
pub fn refresh_plugin_listing<'a>(
    services: &'a SharedCallServices,
    view: &'a Arc<UserCatalogView>,
    plugin: &'a Arc<Plugin>,
) -> BoxFuture<'a, bool> {
    let refresh = async move {
        let refresh_id = view.begin_refresh();
        let listing = describe_plugin(services, view, plugin).await?;
        let listing = run_blocking_task(services, &plugin.policy, true, || sanitize_plugin_listing(listing)).await?;
        Ok(view.set_listing(plugin, refresh_id, listing))
    };
    let warn = |failure: CallFailure| {
        let (name, cause) = (plugin.name(), failure.kind.as_str());
        crate::log::warn(&format!("Plugin {name} could not refresh its lists ({cause}); the previous ones stay."));
        false
    };
    refresh.map(move |result| result.unwrap_or_else(warn)).boxed()
}
