//! The pollables that the event loop can wait for, by ID.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use rquickjs::{Ctx, Function, Object};
use wasip2::clocks::monotonic_clock;
use wasip2::io::poll::{Pollable, poll};

thread_local! {
    static POLLABLES: RefCell<BTreeMap<u32, Pollable>> = const { RefCell::new(BTreeMap::new()) };
    static LAST_ID: Cell<u32> = const { Cell::new(0) };
}

pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    exports.set("getMonotonicTime", Function::new(ctx.clone(), || monotonic_clock::now() as f64 / 1e6)?)?;
    exports.set("waitForPollables", Function::new(ctx.clone(), wait_for_pollables)?)
}

pub fn register(pollable: Pollable) -> u32 {
    let id = LAST_ID.get() + 1;
    LAST_ID.set(id);
    POLLABLES.with_borrow_mut(|pollables| pollables.insert(id, pollable));
    id
}

pub fn unregister(id: u32) {
    POLLABLES.with_borrow_mut(|pollables| pollables.remove(&id));
}

/// Returns those of `ids` that are ready, after at most `timeout_ms`, which may be infinite.
/// An unregistered ID counts as ready, so that nothing waits forever for a closed resource.
fn wait_for_pollables(mut ids: Vec<u32>, timeout_ms: f64) -> Vec<u32> {
    POLLABLES.with_borrow(|pollables| {
        let Some(mut watched) = ids.iter().map(|id| pollables.get(id)).collect::<Option<Vec<_>>>() else {
            ids.retain(|id| !pollables.contains_key(id));
            return ids;
        };
        let timer = timeout_ms.is_finite().then(|| monotonic_clock::subscribe_duration((timeout_ms * 1e6) as u64));
        watched.extend(&timer);
        poll(&watched).into_iter().filter_map(|index| ids.get(index as usize).copied()).collect()
    })
}
