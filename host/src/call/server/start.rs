//! Starts a server for a request other than a call, and waits for the lists of those that are running.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;

use super::observer::CatalogServerObserver;
use crate::call::CallContext;
use crate::call::consent::{CallAuthorization, apply_permission_revocations};
use crate::call::execute::{build_guest_call_context, list_roots, wait_for_call_admission};
use crate::call::listing::LISTING_REFRESH_TIMEOUT;
use crate::call::record::CallRecord;
use crate::catalog::{CatalogItemKind, Plugin};
use crate::model::CallFailure;
use crate::sandbox::ServerInstance;

/// Waits for the changes that the client's servers have announced. A server that listed nothing without its
/// permissions is started, since no call would ever start it.
pub async fn wait_for_server_listings(context: &mut CallContext<'_>) {
    if context.caller.client_id.is_some() {
        let catalog = context.caller.view.wait_for(|catalog| catalog.snapshot.is_startup_complete).await;
        let lists_nothing = |plugin: &&Arc<Plugin>| plugin.listing().is_server && plugin.listing().is_empty();
        let instances = start_servers(context, catalog.snapshot.plugins.values().filter(lists_nothing)).await;
        wait_for_listings(instances.into_iter().chain(context.caller.list_servers(context.services))).await;
    }
}

/// Looks for `key`, which has no route, in the lists that servers give with their permissions and for this client.
pub async fn correct_server_listings(context: &mut CallContext<'_>, kind: CatalogItemKind, key: &str) {
    let catalog = context.caller.view.catalog();
    // Any server could list any URI, so only a name starts one.
    let is_named = matches!(kind, CatalogItemKind::Tool | CatalogItemKind::Prompt);
    let could_list = |plugin: &&Arc<Plugin>| is_named && catalog.could_plugin_list_item(plugin.name(), kind, key);
    let instances = start_servers(context, catalog.snapshot.plugins.values().filter(could_list)).await;
    join_all(instances.iter().map(|instance| instance.wait_until_listed())).await;
    wait_for_listings(context.caller.list_servers(context.services)).await;
}

/// Starts the servers that own `uris`, which then subscribe to them.
pub async fn start_servers_for_resources(context: &mut CallContext<'_>, uris: &[String]) {
    if context.caller.client_id.is_some() && !uris.is_empty() {
        let catalog = context.caller.view.wait_for(|catalog| catalog.snapshot.is_startup_complete).await;
        let routes = uris.iter().filter_map(|uri| catalog.get_route(CatalogItemKind::Resource, uri));
        let owners: BTreeMap<_, _> = routes.map(|route| (route.plugin.name(), &route.plugin)).collect();
        wait_for_listings(start_servers(context, owners.into_values()).await).await;
    }
}

async fn wait_for_listings(instances: impl IntoIterator<Item = Arc<ServerInstance>>) {
    let listings = join_all(instances.into_iter().map(async |instance| instance.wait_until_listed().await));
    tokio::time::timeout(LISTING_REFRESH_TIMEOUT, listings).await.ok();
}

/// Returns the client's instance of each server among `plugins` that the client may call.
async fn start_servers<'a>(
    context: &mut CallContext<'_>,
    plugins: impl Iterator<Item = &'a Arc<Plugin>>,
) -> Vec<Arc<ServerInstance>> {
    let is_callable = |plugin: &&Arc<Plugin>| {
        plugin.listing().is_server && plugin.settings_error.is_none() && context.scopes.allows_plugin(plugin)
    };
    let mut instances = Vec::new();
    for plugin in plugins.filter(is_callable).collect::<Vec<_>>() {
        match start_server(context, plugin).await {
            Ok(instance) => instances.push(instance),
            Err(failure) => crate::log::warn(&failure.message),
        }
    }
    instances
}

async fn start_server(context: &mut CallContext<'_>, plugin: &Arc<Plugin>) -> Result<Arc<ServerInstance>, CallFailure> {
    let admitted = wait_for_call_admission(context, plugin, &plugin.policy).await?;
    // A stateless client gives its roots only within a call.
    let roots = list_roots(context, &plugin.policy).await.unwrap_or_default();
    let mut authorization = CallAuthorization::from_catalog(&plugin.policy);
    apply_permission_revocations(context, &mut authorization).await;
    let (policy, record) = (&authorization.policy, &mut CallRecord::begin(context, None));
    let environment = build_guest_call_context(context, policy, roots, &None, record);
    let create_observer = || CatalogServerObserver::create(context, plugin, policy);
    let pool = &context.services.sandbox.pool;
    let instance =
        pool.get_or_start_server(context.caller.client_id, &admitted.program, &environment, create_observer)?;
    instance.request_listing();
    Ok(instance)
}
