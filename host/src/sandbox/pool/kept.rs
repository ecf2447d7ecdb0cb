//! Instances that last from call to call: one for each client of a plugin with `instance = "kept"`.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::is_compatible_policy;
use crate::config::Policy;
use crate::model::ClientId;
use crate::permissions::Access;
use crate::sandbox::LinkedComponent;
use crate::sandbox::imports::{OpenDirectories, OpenDirectory};
use crate::sandbox::instance::Instance;

/// Past this count, the least recently used instance is freed.
pub const MAX_KEPT_INSTANCES: usize = 128;

type KeptInstanceSlot = Arc<tokio::sync::Mutex<Option<KeptInstance>>>;

/// Slots by client and plugin name. The most recently used one is last.
#[derive(Default)]
pub struct KeptInstanceCache(Mutex<IndexMap<(ClientId, String), KeptInstanceSlot>>);

struct KeptInstance {
    instance: Instance,
    policy: Arc<Policy>,
    directories: Vec<DirectoryIdentity>,
}

/// Exclusive access to one client's instance of one plugin.
pub struct KeptInstanceSlotGuard(OwnedMutexGuard<Option<KeptInstance>>);

impl KeptInstanceCache {
    pub async fn lock_slot(&self, client_id: ClientId, plugin: &str) -> KeptInstanceSlotGuard {
        KeptInstanceSlotGuard(self.get_slot(client_id, plugin).lock_owned().await)
    }

    fn get_slot(&self, client_id: ClientId, plugin: &str) -> KeptInstanceSlot {
        let mut slots = self.0.lock();
        let key = (client_id, plugin.to_owned());
        let slot = slots.shift_remove(&key).unwrap_or_default();
        // An evicted slot that is in use stays in memory until its calls end, so idle slots are evicted first.
        let is_idle = |slot: &KeptInstanceSlot| Arc::strong_count(slot) == 1;
        let index = (slots.len() >= MAX_KEPT_INSTANCES).then(|| slots.values().position(is_idle).unwrap_or(0));
        let _evicted = index.map(|index| slots.shift_remove_index(index));
        slots.insert(key, slot.clone());
        drop(slots);
        slot
    }

    pub fn release_client(&self, client_id: ClientId) {
        self.0.lock().retain(|(owner, _), _| *owner != client_id);
    }

    /// A slot that is in use is removed only if its plugin is gone; otherwise its next call checks the policy.
    pub fn release_outdated<'a>(&self, get_policy: impl Fn(&str) -> Option<&'a Policy>) {
        self.0.lock().retain(|(_, plugin), slot| {
            let Some(current) = get_policy(plugin) else { return false };
            if let Ok(mut slot) = slot.try_lock() {
                // Consent for one connection adds permissions that `current` lacks, so they are not compared here.
                slot.take_if(|kept| {
                    kept.policy.digest != current.digest || kept.policy.settings.instance != current.settings.instance
                });
            }
            true
        });
    }
}

impl KeptInstanceSlotGuard {
    /// Returns the instance, unless its code, permissions or directories have changed.
    pub(super) fn take_instance(
        &mut self,
        program: &Arc<LinkedComponent>,
        policy: &Policy,
        directories: &OpenDirectories,
    ) -> Option<Instance> {
        let kept = self.0.take()?;
        let is_current = is_compatible_policy(&kept.policy, policy)
            && kept.instance.is_instance_of(program)
            && kept.directories == read_directory_identities(directories);
        is_current.then_some(kept.instance)
    }

    pub(super) fn store_instance(&mut self, instance: Instance, policy: Arc<Policy>, directories: &OpenDirectories) {
        *self.0 = Some(KeptInstance { instance, policy, directories: read_directory_identities(directories) });
    }
}

/// It includes the file identity, because another directory may have been moved to the same path.
type DirectoryIdentity = (String, String, Access, Option<same_file::Handle>);

fn read_directory_identities(directories: &OpenDirectories) -> Vec<DirectoryIdentity> {
    let identify = |directory: &Arc<OpenDirectory>| {
        let identity = directory.handle.try_clone().and_then(|dir| same_file::Handle::from_file(dir.into_std_file()));
        (directory.given.clone(), directory.resolved.clone(), directory.access, identity.ok())
    };
    directories.open.iter().map(identify).collect()
}
