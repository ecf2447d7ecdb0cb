//! A waker that spawns a pending future as a task on its first wake-up, so that no worker thread is woken only to poll
//! a future that is still pending.

use std::sync::Arc;
use std::task::Wake;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;

#[derive(Default)]
pub struct SpawnOnWake(Mutex<SpawnOnWakeState>);

#[derive(Default)]
enum SpawnOnWakeState {
    #[default]
    Polling,
    Pending(Handle, BoxFuture<'static, ()>),
    Woken,
}

impl SpawnOnWake {
    /// Stores `future`, the continuation of the future that was polled with this waker. If the waker has already been
    /// woken, spawns `future` immediately.
    pub fn set_future(&self, future: BoxFuture<'static, ()>) {
        let mut state = self.0.lock();
        if matches!(*state, SpawnOnWakeState::Woken) {
            drop(state);
            tokio::spawn(future);
        } else {
            *state = SpawnOnWakeState::Pending(Handle::current(), future);
        }
    }
}

impl Wake for SpawnOnWake {
    fn wake(self: Arc<Self>) {
        let previous_state = std::mem::replace(&mut *self.0.lock(), SpawnOnWakeState::Woken);
        if let SpawnOnWakeState::Pending(runtime, future) = previous_state {
            runtime.spawn(future);
        }
    }
}
