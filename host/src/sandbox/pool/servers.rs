//! The running servers, and their calls that wait for a stateless client to repeat its request.

use std::sync::Arc;

use futures::future::join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::config::Policy;
use crate::model::{CallFailure, CallFailureKind, ClientId, generate_random_token};
use crate::sandbox::guests::server::{ServerCall, ServerInstance};

/// Past this count, starting a server stops an idle one.
const MAX_SERVER_INSTANCES: usize = 128;
/// Past this count, the oldest suspended call is cancelled.
const MAX_SUSPENDED_CALLS: usize = 1024;

#[derive(Default)]
pub struct ServerInstances {
    /// An instance stays here until it has stopped, so that a revocation also reaches one that takes no new calls.
    instances: Mutex<Vec<(Option<ClientId>, Arc<ServerInstance>)>>,
    /// By token. The oldest is first.
    suspended_calls: Mutex<IndexMap<String, (Option<ClientId>, ServerCall)>>,
}

impl ServerInstances {
    pub fn get_or_start(
        &self,
        owner: Option<ClientId>,
        policy: &Policy,
        start: impl FnOnce() -> Result<Arc<ServerInstance>, CallFailure>,
    ) -> Result<Arc<ServerInstance>, CallFailure> {
        let instances = &mut *self.instances.lock();
        let can_serve = |it: &ServerInstance| {
            it.policy.name == policy.name && it.accepts_calls() && it.policy.is_same_for_server(policy)
        };
        if let Some((_, instance)) =
            instances.iter().find(|(other, it)| owner.is_some() && *other == owner && can_serve(it))
        {
            return Ok(instance.clone());
        }
        instances.retain(|(_, instance)| !instance.is_stopped());
        if instances.len() >= MAX_SERVER_INSTANCES {
            let idle = instances.iter().filter_map(|(_, instance)| Some((instance.get_eviction_rank()?, instance)));
            let (_, evicted) = idle.min_by_key(|(rank, _)| *rank).ok_or_else(|| {
                let name = &policy.name;
                CallFailureKind::Busy.with_message(format!(
                    "Plugin {name} cannot start: {MAX_SERVER_INSTANCES} servers are in use. Try again later."
                ))
            })?;
            evicted.stop("too many servers were running");
        }
        let instance = start()?;
        instances.push((owner, instance.clone()));
        Ok(instance)
    }

    pub fn list_owned_by(&self, owner: ClientId) -> Vec<Arc<ServerInstance>> {
        let instances = self.instances.lock();
        let owned = instances.iter().filter(|(other, instance)| *other == Some(owner) && instance.accepts_calls());
        owned.map(|(_, instance)| instance.clone()).collect()
    }

    pub fn release_client(&self, owner: ClientId) {
        self.suspended_calls.lock().retain(|_, (other, _)| *other != Some(owner));
        self.list_owned_by(owner).iter().for_each(|instance| instance.retire());
    }

    /// `get_policy` returns `None` for a plugin that is to be skipped, and `Some(None)` for one that was removed.
    pub fn release_outdated<'a>(&self, get_policy: impl Fn(&str) -> Option<Option<&'a Policy>>) {
        self.instances.lock().retain(|(_, instance)| {
            match get_policy(&instance.policy.name) {
                Some(None) => instance.stop("it was removed"),
                Some(Some(current)) if has_lost_access(&instance.policy, current) => {
                    instance.stop("its grants have changed");
                }
                Some(Some(current)) if !instance.policy.is_same_for_server(current) => instance.retire(),
                _ => {}
            }
            !instance.is_stopped()
        });
    }

    pub fn suspend_call(&self, owner: Option<ClientId>, call: ServerCall) -> String {
        let (calls, token) = (&mut *self.suspended_calls.lock(), generate_random_token());
        if calls.len() >= MAX_SUSPENDED_CALLS {
            calls.shift_remove_index(0);
        }
        calls.insert(token.clone(), (owner, call));
        token
    }

    pub fn take_suspended_call(&self, token: &str) -> Option<ServerCall> {
        self.suspended_calls.lock().shift_remove(token).map(|(_, call)| call)
    }

    pub async fn stop_all(&self) {
        self.suspended_calls.lock().clear();
        let instances = self.instances.lock().clone();
        join_all(instances.iter().map(|(_, instance)| instance.retire_and_wait())).await;
    }
}

/// Whether an instance that runs under `previous` has access that `current` does not give.
fn has_lost_access(previous: &Policy, current: &Policy) -> bool {
    let keeps_permissions = if previous.digest == current.digest {
        previous.permissions.entries().all(|entry| current.permissions.entries().any(|other| other == entry))
    } else {
        // A call ends on the build that it began with, and keeps the permissions that the settings still name.
        let granted = current.settings.list_permissions();
        previous.permissions.iter().all(|permission| granted.iter().any(|other| other == permission))
    };
    !keeps_permissions || !current.protected_patterns.iter().all(|it| previous.protected_patterns.contains(it))
}
