//! An immutable snapshot of the plugins, with the routes from names and URIs to them. It runs no guest.

mod claims;
mod names;
mod plugin;
mod registry;
mod route;
mod sanitize;
pub mod schema;
mod search;
mod snapshot;
pub mod template;

use std::ops::Bound;
use std::sync::OnceLock;

use self::claims::ItemNameClaims;
pub use self::claims::ItemNameOwners;
pub use self::plugin::{ListingWithValidators, Plugin, PluginBuild, RouteFirstSeenTimes};
pub use self::registry::{CatalogRegistry, CatalogSource, UserCatalogView};
pub use self::route::{CatalogItem, CatalogItemKind, Route};
pub use self::sanitize::sanitize_plugin_listing;
pub use self::snapshot::{FailedPluginFile, LoaderSnapshot};
use crate::model::WithheldListingEntry;
use crate::text;

#[derive(Default)]
pub struct Catalog {
    pub snapshot: LoaderSnapshot,
    claims: ItemNameClaims,
    search_index: OnceLock<search::ToolSearchIndex>,
}

impl Catalog {
    /// If two plugins claim one name or URI, it goes to the one that `snapshot.owners` records.
    pub fn new(snapshot: LoaderSnapshot) -> Self {
        Self { claims: ItemNameClaims::resolve(&snapshot), snapshot, search_index: OnceLock::new() }
    }

    /// Returns the recorded owners, updated with the names and URIs that this catalog lists.
    pub fn collect_owners(&self) -> ItemNameOwners {
        self.claims.collect_owners(&self.snapshot)
    }

    /// Returns the items of `kind` in the order of their listed names or URIs, starting after the key `after`.
    pub fn list_routes(
        &self,
        kind: CatalogItemKind,
        after: Option<&str>,
    ) -> impl Iterator<Item = (&str, &Route)> + use<'_> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        self.claims.get_route_table(kind).range::<str, _>((start, Bound::Unbounded)).map(|(key, route)| (&**key, route))
    }

    /// The route for a resource URI may be that of a template.
    pub fn get_route(&self, kind: CatalogItemKind, key: &str) -> Option<&Route> {
        let exact = self.claims.get_route_table(kind).get(key);
        exact.or_else(|| if kind == CatalogItemKind::Resource { self.claims.find_template(key) } else { None })
    }

    /// Returns the entries of `plugin` that are not listed, each with the reason.
    pub fn list_withheld_entries<'a>(&'a self, plugin: &'a Plugin) -> impl Iterator<Item = &'a WithheldListingEntry> {
        plugin.listing().withheld.iter().chain(self.claims.list_rejected_entries(plugin.name()))
    }

    /// Explains to a model why `key` has no route. Hints mention only the plugins that `is_visible` accepts.
    pub fn explain_missing_item(
        &self,
        kind: CatalogItemKind,
        key: &str,
        is_visible: impl Fn(&Plugin) -> bool,
    ) -> String {
        let message = format!("There is no {} `{}`.", kind.as_str(), text::truncate(key, 200));
        let visible = self.snapshot.plugins.values().filter(|plugin| is_visible(plugin));
        let misconfigured = visible.filter_map(|plugin| Some((plugin.name(), plugin.settings_error.as_ref()?)));
        let failed = self.snapshot.failed.iter().filter_map(|failed| Some((failed.name.as_deref()?, &failed.reason)));
        let has_prefix = |plugin: &str| kind.is_named() && self.could_plugin_list_item(plugin, kind, key);
        if let Some((name, reason)) = misconfigured.chain(failed).find(|(name, _)| has_prefix(name)) {
            return format!("{message} Plugin {name} did not load: {reason}");
        }
        let listed = self.list_routes(kind, None).filter(|(_, route)| is_visible(&route.plugin));
        message + &text::format_did_you_mean(key, listed.map(|(key, _)| key))
    }

    pub fn could_plugin_list_item(&self, plugin: &str, kind: CatalogItemKind, key: &str) -> bool {
        !kind.is_named()
            || key.starts_with(&names::build_plugin_name_prefix(plugin, self.snapshot.config.plugin(plugin)))
    }

    /// Returns the result of [`Self::get_route`], or `None` while a plugin that is loading could change it.
    pub fn get_route_unless_loading(&self, kind: CatalogItemKind, key: &str) -> Option<Option<&Route>> {
        let may_appear = || self.snapshot.loading.keys().any(|plugin| self.could_plugin_list_item(plugin, kind, key));
        let Some(route) = self.get_route(kind, key) else { return (!may_appear()).then_some(None) };
        let is_superseded = self.snapshot.loading.get(route.plugin.name()) == Some(&true);
        let may_change_owner = !self.snapshot.is_startup_complete && may_appear();
        (!is_superseded && !may_change_owner).then_some(Some(route))
    }

    fn has_same_list(&self, other: &Self, kind: CatalogItemKind) -> bool {
        let (left, right) = (self.claims.get_route_table(kind), other.claims.get_route_table(kind));
        left.len() == right.len() && left.iter().zip(right).all(|(a, b)| a.0 == b.0 && a.1.has_same_item(b.1))
    }
}
