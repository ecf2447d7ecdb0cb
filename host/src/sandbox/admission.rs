//! The limits on concurrent calls, for each plugin and for the server, and the queue in front of them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::{Policy, ServerLimits};
use crate::model::{CallFailure, CallFailureKind};

/// A call acquires `CALL_SEMAPHORE_PERMITS / limit` permits, so a changed limit applies without resizing a semaphore.
const CALL_SEMAPHORE_PERMITS: usize = 1 << 20;

pub struct CallAdmissionControl {
    server_semaphore: Arc<Semaphore>,
    plugin_queues: Mutex<HashMap<String, Arc<PluginCallQueue>>>,
}

/// Each waiting call holds one reference to its plugin's queue.
struct PluginCallQueue(Arc<Semaphore>);

/// A call that is waiting for its permit.
pub struct QueuedCall<'a> {
    admission: &'a CallAdmissionControl,
    queue: Arc<PluginCallQueue>,
}

pub struct CallSlotPermits {
    _plugin: OwnedSemaphorePermit,
    _server: OwnedSemaphorePermit,
}

impl Default for CallAdmissionControl {
    fn default() -> Self {
        Self { server_semaphore: Arc::new(Semaphore::new(CALL_SEMAPHORE_PERMITS)), plugin_queues: Mutex::default() }
    }
}

impl CallAdmissionControl {
    pub fn enter_queue(
        &self,
        policy: &Policy,
        limits: &ServerLimits,
        ignores_queue_limit: bool,
    ) -> Result<QueuedCall<'_>, CallFailure> {
        let queue = self.get_queue(&policy.name);
        // The map and this call hold the other two references.
        let waiting_count = Arc::strong_count(&queue) - 2;
        if !ignores_queue_limit && waiting_count >= limits.queue.0 {
            let (name, limit) = (&policy.name, limits.queue.0);
            let message = format!("Plugin {name} is busy: {limit} calls are waiting. Try again later.");
            return Err(CallFailureKind::Busy.with_message(message));
        }
        Ok(QueuedCall { admission: self, queue })
    }

    fn get_queue(&self, plugin: &str) -> Arc<PluginCallQueue> {
        let mut queues = self.plugin_queues.lock();
        queues.get(plugin).cloned().unwrap_or_else(|| {
            let queue = PluginCallQueue(Arc::new(Semaphore::new(CALL_SEMAPHORE_PERMITS)));
            queues.entry(plugin.into()).or_insert(Arc::new(queue)).clone()
        })
    }
}

impl QueuedCall<'_> {
    pub async fn acquire_permit(self, policy: &Policy, limits: &ServerLimits) -> CallSlotPermits {
        // One of the server's slots always remains for other plugins.
        let plugin_limit = policy.settings.calls.0.min((limits.calls.0 - 1).max(1));
        CallSlotPermits {
            _plugin: acquire_call_slot(&self.queue.0, plugin_limit).await,
            _server: acquire_call_slot(&self.admission.server_semaphore, limits.calls.0).await,
        }
    }
}

async fn acquire_call_slot(semaphore: &Arc<Semaphore>, limit: usize) -> OwnedSemaphorePermit {
    semaphore
        .clone()
        .acquire_many_owned((CALL_SEMAPHORE_PERMITS / limit) as u32)
        .await
        .expect("the semaphore is never closed")
}
