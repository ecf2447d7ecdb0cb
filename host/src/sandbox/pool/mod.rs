//! The owner of every server, and of every other instance that is not executing a call. It decides when instances are created, reused and freed.

mod kept;
mod servers;
mod spares;

use std::sync::Arc;

use self::kept::KeptInstanceCache;
pub use self::kept::KeptInstanceSlotGuard;
use self::servers::ServerInstances;
use self::spares::SpareInstances;
use super::guests::server::{ServerCall, ServerInstance, ServerObserver, ServerPurpose, start_server};
use super::imports::OpenDirectories;
use super::instance::Instance;
use super::store_data::SharedHostServices;
use super::{GuestCallContext, LinkedComponent};
use crate::config::{InstanceMode, MAX_CONCURRENT_CALLS, Policy};
use crate::model::{CallFailure, ClientId};

/// The maximum number of instances that exist at once.
pub const MAX_WASM_INSTANCES: usize =
    MAX_CONCURRENT_CALLS + kept::MAX_KEPT_INSTANCES + spares::MAX_SPARE_POOL_INSTANCES;

pub struct InstancePool {
    services: Arc<SharedHostServices>,
    kept: KeptInstanceCache,
    spares: Arc<SpareInstances>,
    servers: ServerInstances,
}

impl InstancePool {
    pub(super) fn new(services: Arc<SharedHostServices>) -> Self {
        Self {
            services,
            kept: KeptInstanceCache::default(),
            spares: Arc::default(),
            servers: ServerInstances::default(),
        }
    }

    /// Frees the last call's instance and creates one for that plugin's next call. Call it when no client is waiting.
    /// If it is never called, instances are created and freed within their calls.
    pub fn refill_spares(&self) {
        self.spares.refill(&self.services);
    }

    /// Frees the kept instances and the servers of a client that has disconnected.
    pub fn release_client(&self, client_id: ClientId) {
        self.kept.release_client(client_id);
        self.servers.release_client(client_id);
    }

    /// Frees the instances that no call can use after a reload. `get_policy` returns a plugin's current policy.
    pub fn release_outdated<'a>(&self, get_policy: impl Fn(&str) -> Option<&'a Policy>) {
        self.kept.release_outdated(&get_policy);
        self.spares.release_outdated(&get_policy);
        self.servers.release_outdated(|name| Some(get_policy(name)));
    }

    /// Does for the servers of one plugin what [`Self::release_outdated`] does. `current` is `None` if it was removed.
    pub fn release_outdated_servers(&self, plugin: &str, current: Option<&Policy>) {
        self.servers.release_outdated(|name| (name == plugin).then_some(current));
    }

    /// Returns the instance of `program` that `owner` has, or starts one under `context`. Without an owner it is always
    /// a new instance, which stops after one call.
    pub fn get_or_start_server(
        &self,
        owner: Option<ClientId>,
        program: &Arc<LinkedComponent>,
        context: &GuestCallContext,
        create_observer: impl FnOnce() -> Arc<dyn ServerObserver>,
    ) -> Result<Arc<ServerInstance>, CallFailure> {
        self.servers.get_or_start(owner, &context.policy, || {
            let purpose = if owner.is_some() { ServerPurpose::ServeClient } else { ServerPurpose::ServeOneCall };
            start_server(program, &self.services, context, purpose, Some(create_observer()))
        })
    }

    /// Returns the servers that accept calls from `owner`.
    pub fn list_servers(&self, owner: ClientId) -> Vec<Arc<ServerInstance>> {
        self.servers.list_owned_by(owner)
    }

    /// Keeps a call that waits for answers, and returns the token for [`Self::take_suspended_server_call`].
    pub fn suspend_server_call(&self, owner: Option<ClientId>, call: ServerCall) -> String {
        self.servers.suspend_call(owner, call)
    }

    pub fn take_suspended_server_call(&self, token: &str) -> Option<ServerCall> {
        self.servers.take_suspended_call(token)
    }

    /// Lets every server exit, before the process does.
    pub async fn stop_servers(&self) {
        self.servers.stop_all().await;
    }

    /// Waits for the client's earlier calls of this plugin to end. Returns `None` if the call gets a fresh instance.
    pub(super) async fn lock_kept_slot(
        &self,
        policy: &Policy,
        client_id: Option<ClientId>,
    ) -> Option<KeptInstanceSlotGuard> {
        let client_id = client_id.filter(|_| policy.settings.instance == InstanceMode::Kept)?;
        Some(self.kept.lock_slot(client_id, &policy.name).await)
    }

    /// Whether calls of `program` arrive with no idle time between them to refill the spares.
    pub(super) fn is_backlogged(&self, program: &Arc<LinkedComponent>) -> bool {
        self.spares.is_backlogged(program)
    }

    /// Returns the kept instance, a spare or a new instance. The call owns it, so cancelling the call frees it.
    pub(super) fn check_out(
        &self,
        kept_slot: Option<&mut KeptInstanceSlotGuard>,
        program: &Arc<LinkedComponent>,
        policy: &Arc<Policy>,
        directories: &OpenDirectories,
    ) -> Instance {
        (kept_slot.and_then(|slot| slot.take_instance(program, policy, directories)))
            .or_else(|| self.spares.take_instance(program, policy))
            .unwrap_or_else(|| Instance::new(program, &self.services, policy))
    }

    /// Takes an instance back after its call. It is not reusable after a trap or a timeout.
    pub(super) fn check_in(
        &self,
        kept_slot: Option<&mut KeptInstanceSlotGuard>,
        instance: Instance,
        policy: Arc<Policy>,
        directories: &OpenDirectories,
        is_reusable: bool,
    ) {
        match kept_slot {
            Some(slot) if is_reusable => slot.store_instance(instance, policy, directories),
            Some(_) => drop(instance),
            None => self.spares.retire_instance(instance, policy, &self.services),
        }
    }
}

/// Whether an instance that was created under `previous` may serve calls under `current`.
fn is_compatible_policy(previous: &Policy, current: &Policy) -> bool {
    std::ptr::eq(previous, current)
        || (previous.digest == current.digest
            && previous.permissions == current.permissions
            && previous.protected_patterns == current.protected_patterns
            && previous.settings.memory == current.settings.memory
            && previous.settings.instance == current.settings.instance)
}
