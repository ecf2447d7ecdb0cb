//! Holds the current catalog, and each user's view of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{broadcast, oneshot, watch};

use super::{Catalog, CatalogItemKind, ListingWithValidators, Plugin};
use crate::config::Policy;
use crate::model::{Listing, User};

type CatalogViewsByUser = HashMap<User, Arc<UserCatalogView>>;

/// Past this count, the views of users who have no session are dropped.
const MAX_IDLE_CATALOG_VIEWS: usize = 1024;

/// The loader, as the readers of a catalog see it.
pub trait CatalogSource: Send + Sync {
    /// Scans the files now, and sends on `done` once the catalog reflects them.
    fn request_rescan(&self, done: oneshot::Sender<()>);

    /// Whether `toolpen.toml` has changed since the current catalog was published. It makes one system call.
    fn have_settings_changed(&self) -> bool;
}

/// The default has an empty catalog that never changes.
#[derive(Default)]
pub struct CatalogRegistry {
    source: Option<Box<dyn CatalogSource>>,
    current: Mutex<(Arc<Catalog>, CatalogViewsByUser)>,
}

impl CatalogRegistry {
    pub fn new(source: impl CatalogSource + 'static) -> Arc<Self> {
        Arc::new(Self { source: Some(Box::new(source)), current: Mutex::default() })
    }

    /// Returns the catalog that all users share.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.current.lock().0.clone()
    }

    pub fn publish(&self, catalog: Arc<Catalog>) {
        let views: Vec<_> = {
            let (current, views) = &mut *self.current.lock();
            *current = catalog.clone();
            views.values().cloned().collect()
        };
        views.iter().for_each(|view| view.update_state(|state| state.shared_catalog = catalog.clone()));
    }

    /// Returns once the catalog reflects the current files and settings.
    pub async fn rescan(&self) {
        let (done, receiver) = oneshot::channel();
        self.source.as_ref().map(|source| source.request_rescan(done)).unwrap_or_default();
        receiver.await.ok();
    }

    pub fn have_settings_changed(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.have_settings_changed())
    }

    pub fn get_view(&self, user: &User) -> Arc<UserCatalogView> {
        let (catalog, views) = &mut *self.current.lock();
        if let Some(view) = views.get(user) {
            return view.clone();
        }
        if views.len() >= MAX_IDLE_CATALOG_VIEWS {
            views.retain(|_, view| Arc::strong_count(view) > 1);
        }
        let state =
            CatalogViewState { shared_catalog: catalog.clone(), listings: HashMap::new(), unannounced_change_at: None };
        let view = Arc::new(UserCatalogView {
            user: user.clone(),
            state: Mutex::new(state),
            next_refresh_id: AtomicU64::new(0),
            current: watch::Sender::new(VersionedCatalog { catalog: catalog.clone(), list_versions: [0; 4] }),
            resource_updates: broadcast::Sender::new(256),
        });
        views.insert(user.clone(), view.clone());
        view
    }
}

/// The catalog as one user sees it, since a plugin's lists may depend on what it stores for that user.
pub struct UserCatalogView {
    pub user: User,
    state: Mutex<CatalogViewState>,
    next_refresh_id: AtomicU64,
    current: watch::Sender<VersionedCatalog>,
    resource_updates: broadcast::Sender<Arc<str>>,
}

struct CatalogViewState {
    shared_catalog: Arc<Catalog>,
    /// By plugin name.
    listings: HashMap<String, UserPluginListing>,
    /// When a list was last found to have changed although its plugin had not announced that.
    unannounced_change_at: Option<Instant>,
}

struct UserPluginListing {
    refresh_id: u64,
    /// The plugin as it was when it was listed.
    policy: Arc<Policy>,
    validated_listing: Arc<ListingWithValidators>,
}

pub struct VersionedCatalog {
    pub catalog: Arc<Catalog>,
    /// For each [`CatalogItemKind`], a number that increases whenever that list changes.
    pub list_versions: [u64; 4],
}

impl UserCatalogView {
    pub fn catalog(&self) -> Arc<Catalog> {
        self.current.borrow().catalog.clone()
    }

    pub fn subscribe_to_catalog(&self) -> watch::Receiver<VersionedCatalog> {
        self.current.subscribe()
    }

    /// The receiver gets the URI of each resource that its plugin reports as changed.
    pub fn subscribe_to_resource_updates(&self) -> broadcast::Receiver<Arc<str>> {
        self.resource_updates.subscribe()
    }

    /// Has no effect unless `uri` belongs to `plugin`.
    pub fn publish_resource_update(&self, plugin: &Plugin, uri: &str) {
        if self.catalog().get_route(CatalogItemKind::Resource, uri).is_some_and(|route| route.belongs_to(plugin)) {
            self.resource_updates.send(uri.into()).ok();
        }
    }

    /// Returns the first catalog for which `is_ready` holds.
    pub async fn wait_for(&self, mut is_ready: impl FnMut(&Catalog) -> bool) -> Arc<Catalog> {
        let mut receiver = self.subscribe_to_catalog();
        let current = receiver.wait_for(|current| is_ready(&current.catalog)).await;
        current.expect("the view holds the sender").catalog.clone()
    }

    /// Returns the ID for [`Self::set_listing`], by which a slow refresh cannot overwrite a later one.
    pub fn begin_refresh(&self) -> u64 {
        self.next_refresh_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Replaces the listing of `plugin` for this user. Returns whether it differs from the previous one.
    pub fn set_listing(&self, plugin: &Plugin, refresh_id: u64, listing: Listing) -> bool {
        let restricted = listing.restrict_csp_origins(&plugin.policy.permissions);
        let is_unchanged = |current: &Arc<Plugin>| current.listing() == restricted.as_ref().unwrap_or(&listing);
        if self.catalog().snapshot.plugins.get(plugin.name()).is_some_and(is_unchanged) {
            return false;
        }
        self.update_state(|state| {
            if state.listings.get(plugin.name()).is_none_or(|latest| latest.refresh_id < refresh_id) {
                let (policy, validated_listing) = (plugin.policy.clone(), ListingWithValidators::new(listing));
                state
                    .listings
                    .insert(plugin.name().into(), UserPluginListing { refresh_id, policy, validated_listing });
            }
        });
        true
    }

    pub fn record_unannounced_change(&self) {
        self.state.lock().unannounced_change_at = Some(Instant::now());
    }

    pub fn had_unannounced_change_within(&self, duration: Duration) -> bool {
        self.state.lock().unannounced_change_at.is_some_and(|time| time.elapsed() < duration)
    }

    fn update_state(&self, change: impl FnOnce(&mut CatalogViewState)) {
        let state = &mut *self.state.lock();
        change(state);
        let (shared, plugins) = (&state.shared_catalog, &state.shared_catalog.snapshot.plugins);
        state.listings.retain(|name, own| {
            plugins.get(name).is_some_and(|plugin| match plugin.listing().is_server {
                true => own.policy.is_same_for_server(&plugin.policy),
                false => own.policy.digest == plugin.policy.digest,
            })
        });
        let mut catalog = shared.clone();
        if !state.listings.is_empty() {
            let mut snapshot = shared.snapshot.clone();
            let listings = state.listings.iter().map(|(name, own)| (name, own.validated_listing.clone()));
            snapshot
                .plugins
                .extend(listings.map(|(name, listing)| (name.clone(), plugins[name].with_listing(listing))));
            catalog = Arc::new(Catalog::new(snapshot));
        }
        let previous = self.catalog();
        // No list request is answered during startup, so until it ends nothing counts as a change.
        let has_changed = |kind| previous.snapshot.is_startup_complete && !catalog.has_same_list(&previous, kind);
        let changes = CatalogItemKind::ALL.map(has_changed);
        self.current.send_modify(|current| {
            current.catalog = catalog;
            current.list_versions.iter_mut().zip(changes).for_each(|(version, changed)| *version += u64::from(changed));
        });
    }
}
