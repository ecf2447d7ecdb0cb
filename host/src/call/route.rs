//! Finds the plugin that a call's target belongs to.

use std::sync::Arc;

use super::server::correct_server_listings;
use super::{CallContext, CallError, CallTarget, refresh_store_dependent_listings};
use crate::catalog::{CatalogItemKind, Plugin, Route};

/// The call holds this build of the plugin, so a reload cannot replace it midway.
pub struct ResolvedCallTarget<'a> {
    pub target: CallTarget<'a>,
    pub plugin: Arc<Plugin>,
    /// `None` for a listing.
    pub route: Option<Route>,
}

pub async fn resolve_call_target<'a>(
    context: &mut CallContext<'_>,
    target: CallTarget<'a>,
) -> Result<ResolvedCallTarget<'a>, CallError> {
    let (kind, key) = match target {
        CallTarget::Item { kind, key } | CallTarget::Completion { kind, key, .. } => (kind, key),
        CallTarget::Listing(plugin) => return Ok(ResolvedCallTarget { target, plugin: plugin.clone(), route: None }),
    };
    let known = context.caller.view.catalog().get_route_unless_loading(kind, key).flatten().cloned();
    let route = match known {
        Some(route) => route,
        None => Box::pin(wait_for_route(context, kind, key)).await?,
    };
    match &route.plugin.scope {
        Some(scope) if !context.scopes.contains(scope) => Err(CallError::InsufficientScope(scope.clone())),
        _ => Ok(ResolvedCallTarget { target, plugin: route.plugin.clone(), route: Some(route) }),
    }
}

/// Finds a route whose plugin was added a moment ago, is still compiling, or lists it only for this user.
async fn wait_for_route(context: &mut CallContext<'_>, kind: CatalogItemKind, key: &str) -> Result<Route, CallError> {
    let view = &context.caller.view.clone();
    context.services.registry.rescan().await;
    let mut catalog = view.wait_for(|catalog| catalog.get_route_unless_loading(kind, key).is_some()).await;
    if catalog.get_route(kind, key).is_none() {
        refresh_store_dependent_listings(context.services, view).await;
        correct_server_listings(context, kind, key).await;
        catalog = view.catalog();
    }
    catalog.get_route(kind, key).cloned().ok_or_else(|| {
        CallError::UnknownTarget(catalog.explain_missing_item(kind, key, |plugin| context.scopes.allows_plugin(plugin)))
    })
}
