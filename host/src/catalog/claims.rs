//! Decides which plugin gets a name or URI that several plugins claim.
//!
//! The recorded owner keeps it. Otherwise it goes to the plugin that toolpen saw first, and among plugins that it saw
//! together to one that lists the name with its default prefix.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CatalogItemKind, LoaderSnapshot, Plugin, Route};
use crate::model::{RESERVED_PLUGIN_NAME, WithheldListingEntry};

type RouteTable = BTreeMap<Arc<str>, Route>;

/// The name of the plugin that owns each listed name or URI.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ItemNameOwners(BTreeMap<CatalogItemKind, BTreeMap<Arc<str>, String>>);

impl ItemNameOwners {
    fn get_owner(&self, kind: CatalogItemKind, key: &str) -> Option<&str> {
        self.0.get(&kind)?.get(key).map(String::as_str)
    }
}

#[derive(Default)]
pub struct ItemNameClaims {
    tables: [RouteTable; 4],
    /// In order of precedence, so that an undetected overlap takes no URI from the earlier template.
    templates: Vec<Route>,
    /// By plugin name.
    rejected: HashMap<String, Vec<WithheldListingEntry>>,
}

impl ItemNameClaims {
    pub fn resolve(snapshot: &LoaderSnapshot) -> Self {
        let mut claimed: Vec<_> = snapshot.plugins.values().flat_map(Plugin::list_claimed_routes).collect();
        claimed.sort_by_cached_key(|(key, route)| {
            let is_owner = snapshot.owners.get_owner(route.kind, key) == Some(route.plugin.name());
            let has_default_prefix = route.kind.is_named() && route.plugin.policy.settings.prefix.is_none();
            let times = route.plugin.first_seen;
            (!is_owner, times.scanned_at, !has_default_prefix, times.created_at)
        });
        let mut claims = Self::default();
        for (key, route) in claimed {
            match claims.find_conflict(snapshot, &key, &route) {
                Some(reason) => {
                    let rejected = claims.rejected.entry(route.plugin.name().into()).or_default();
                    rejected.push(WithheldListingEntry { name: key.to_string(), reason });
                }
                None => {
                    claims.templates.extend((route.kind == CatalogItemKind::Template).then(|| route.clone()));
                    claims.tables[route.kind as usize].insert(key, route);
                }
            }
        }
        claims
    }

    /// Returns why `route` cannot be listed as `key`, if it cannot.
    fn find_conflict(&self, snapshot: &LoaderSnapshot, key: &str, route: &Route) -> Option<String> {
        let kind = route.kind;
        if kind == CatalogItemKind::Tool
            && key.strip_prefix(RESERVED_PLUGIN_NAME).is_some_and(|rest| rest.starts_with('_'))
        {
            return Some(format!("names that start with `{RESERVED_PLUGIN_NAME}_` are reserved"));
        }
        let mut other_templates = self.templates.iter().filter(|other| !other.belongs_to(&route.plugin));
        let listed = self.get_route_table(kind).get(key).or_else(|| match kind {
            CatalogItemKind::Tool | CatalogItemKind::Prompt => None,
            CatalogItemKind::Resource => other_templates.find(|other| other.uri_template().is_match(key)),
            CatalogItemKind::Template => other_templates
                .find(|other| other.uri_template().overlaps(route.uri_template()))
                .or_else(|| self.find_matched_resource(route)),
        });
        let (other_kind, owner) = listed.map(|other| (other.kind, other.plugin.name())).or_else(|| {
            Some((kind, snapshot.owners.get_owner(kind, key).filter(|owner| is_plugin_unavailable(snapshot, owner))?))
        })?;
        let remedy = if kind.is_named() { "give one of them another `prefix`" } else { "remove one of them" };
        Some(format!("it clashes with a {} of plugin {owner}; {remedy}", other_kind.as_str()))
    }

    /// Returns a resource of another plugin that the template of `route` matches.
    fn find_matched_resource(&self, route: &Route) -> Option<&Route> {
        let (template, prefix) = (route.uri_template(), route.uri_template().literal_prefix());
        let candidates = self.get_route_table(CatalogItemKind::Resource).range(Arc::from(prefix)..);
        let mut candidates = candidates.take_while(|(uri, _)| uri.starts_with(prefix));
        let matched = candidates.find(|(uri, other)| !other.belongs_to(&route.plugin) && template.is_match(uri));
        matched.map(|(_, other)| other)
    }

    pub fn collect_owners(&self, snapshot: &LoaderSnapshot) -> ItemNameOwners {
        let mut owners = (*snapshot.owners).clone();
        for kind in CatalogItemKind::ALL {
            let table = owners.0.entry(kind).or_default();
            table.retain(|_, owner| is_plugin_unavailable(snapshot, owner));
            table.extend(
                self.get_route_table(kind).iter().map(|(key, route)| (key.clone(), route.plugin.name().into())),
            );
        }
        owners.0.retain(|_, table| !table.is_empty());
        owners
    }

    pub fn get_route_table(&self, kind: CatalogItemKind) -> &RouteTable {
        &self.tables[kind as usize]
    }

    pub fn find_template(&self, uri: &str) -> Option<&Route> {
        self.templates.iter().find(|route| route.uri_template().is_match(uri))
    }

    pub fn list_rejected_entries(&self, plugin: &str) -> &[WithheldListingEntry] {
        self.rejected.get(plugin).map_or(&[], Vec::as_slice)
    }
}

/// Whether a plugin is installed but lists nothing for now. It keeps its names meanwhile.
fn is_plugin_unavailable(snapshot: &LoaderSnapshot, plugin: &str) -> bool {
    snapshot.plugins.get(plugin).is_none_or(|plugin| plugin.settings_error.is_some()) && snapshot.has_file(plugin)
}
