//! Creates and frees fresh instances during idle time, so that clients do not wait for either. While calls leave no
//! idle time, a second thread does both, which is over half of a small call's work.
//!
//! A spare instance has run no call and has no permissions.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::config::Policy;
use crate::sandbox::LinkedComponent;
use crate::sandbox::instance::Instance;
use crate::sandbox::store_data::SharedHostServices;

const MAX_SPARE_INSTANCES: usize = 8;

/// Past this backlog of the recycler thread, a call frees its predecessor's instance itself.
const MAX_QUEUED_RETIRED_INSTANCES: usize = 4;

/// The spares, the retired instances, and those that threads are creating or freeing.
pub const MAX_SPARE_POOL_INSTANCES: usize = MAX_SPARE_INSTANCES + MAX_QUEUED_RETIRED_INSTANCES + 9;

/// An instance, with the policy whose memory limit it was created under.
type PooledInstance = (Instance, Arc<Policy>);

#[derive(Default)]
pub struct SpareInstances {
    /// Set by the first [`Self::refill`], which shows that retired instances will be freed.
    is_enabled: AtomicBool,
    retired: Mutex<Option<PooledInstance>>,
    /// The newest is last.
    spares: Mutex<VecDeque<PooledInstance>>,
    /// The queue of the thread that replaces retired instances with spares. `None` on a machine with one core.
    recycler: OnceLock<Option<SyncSender<PooledInstance>>>,
}

impl SpareInstances {
    pub fn take_instance(&self, program: &Arc<LinkedComponent>, policy: &Policy) -> Option<Instance> {
        let mut spares = self.spares.lock();
        let index = spares.iter().position(|(spare, _)| spare.is_instance_of(program))?;
        let (spare, previous) = spares.remove(index)?;
        (previous.settings.memory == policy.settings.memory).then_some(spare)
    }

    pub fn is_backlogged(&self, program: &Arc<LinkedComponent>) -> bool {
        self.retired.lock().as_ref().is_some_and(|(retired, _)| retired.is_instance_of(program))
    }

    /// Takes an instance whose call has ended. Its handles close now, and the next refill frees its memory.
    pub fn retire_instance(
        self: &Arc<Self>,
        mut instance: Instance,
        policy: Arc<Policy>,
        services: &Arc<SharedHostServices>,
    ) {
        if !self.is_enabled.load(Ordering::Relaxed) || !instance.close_handles() {
            return;
        }
        let previous = self.retired.lock().replace((instance, policy));
        // The backlogged calls of an interpreter already run on every core.
        if let Some(previous) = previous.filter(|(instance, _)| !instance.has_interpreter())
            && let Some(recycler) = self.recycler.get_or_init(|| self.start_recycler(services.clone()))
        {
            recycler.try_send(previous).ok();
        }
    }

    fn start_recycler(self: &Arc<Self>, services: Arc<SharedHostServices>) -> Option<SyncSender<PooledInstance>> {
        std::thread::available_parallelism().ok().filter(|core_count| core_count.get() > 1)?;
        let (pool, (sender, receiver)) =
            (Arc::downgrade(self), sync_channel::<PooledInstance>(MAX_QUEUED_RETIRED_INSTANCES));
        let recycle = move || {
            for (retired, policy) in receiver {
                let program = retired.into_program();
                let Some(pool) = pool.upgrade() else { break };
                pool.add_spare(&program, &services, policy);
            }
        };
        std::thread::Builder::new().name("recycler".into()).spawn(recycle).ok().map(|_| sender)
    }

    pub fn refill(&self, services: &Arc<SharedHostServices>) {
        self.is_enabled.store(true, Ordering::Relaxed);
        let Some((retired, policy)) = self.retired.lock().take() else { return };
        let program = retired.into_program();
        if !self.spares.lock().iter().any(|(spare, _)| spare.is_instance_of(&program)) {
            self.add_spare(&program, services, policy);
        }
    }

    fn add_spare(&self, program: &Arc<LinkedComponent>, services: &Arc<SharedHostServices>, policy: Arc<Policy>) {
        let Some(spare) = Instance::create_spare(program, services, &policy) else { return };
        let mut spares = self.spares.lock();
        spares.push_back((spare, policy));
        let _oldest = (spares.len() > MAX_SPARE_INSTANCES).then(|| spares.pop_front());
        drop(spares);
    }

    pub fn release_outdated<'a>(&self, get_policy: impl Fn(&str) -> Option<&'a Policy>) {
        let is_current = |(_, policy): &PooledInstance| {
            get_policy(&policy.name).is_some_and(|current| current.digest == policy.digest)
        };
        self.retired.lock().take_if(|retired| !is_current(retired));
        self.spares.lock().retain(is_current);
    }
}
