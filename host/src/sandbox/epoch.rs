//! Increments the engine's epoch, which makes running guests yield. The thread is parked while no guest runs.

use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const EPOCH_TICK_INTERVAL: Duration = Duration::from_millis(1);

/// Waking the thread costs a call a few microseconds, so it stays awake through short pauses.
const IDLE_TICKS_BEFORE_THREAD_PARK: u32 = 20;

#[derive(Default)]
pub struct EpochTicker {
    running_count: AtomicUsize,
    recently_ran: AtomicBool,
    thread: OnceLock<Thread>,
}

impl EpochTicker {
    pub fn start(engine: &Engine) -> std::io::Result<Arc<Self>> {
        let ticker = Arc::<Self>::default();
        let (shared, engine) = (ticker.clone(), engine.clone());
        let handle = thread::Builder::new().name("ticker".into()).spawn(move || shared.run_tick_loop(&engine))?;
        ticker.thread.get_or_init(|| handle.thread().clone());
        Ok(ticker)
    }

    fn run_tick_loop(&self, engine: &Engine) {
        loop {
            thread::park();
            loop {
                for _ in 0..IDLE_TICKS_BEFORE_THREAD_PARK {
                    thread::sleep(EPOCH_TICK_INTERVAL);
                    engine.increment_epoch();
                }
                // A guest that starts after this finds the flag cleared, and unparks the thread.
                if !self.recently_ran.swap(false, SeqCst) && self.running_count.load(SeqCst) == 0 {
                    break;
                }
            }
        }
    }

    /// Increments the epoch while `guest` is being polled, and not while it waits.
    pub async fn run_while_ticking<T>(&self, guest: impl Future<Output = T>) -> T {
        let mut guest = pin!(guest);
        std::future::poll_fn(|context| {
            self.running_count.fetch_add(1, SeqCst);
            if !self.recently_ran.swap(true, SeqCst) {
                self.thread.wait().unpark();
            }
            let poll = guest.as_mut().poll(context);
            self.running_count.fetch_sub(1, SeqCst);
            poll
        })
        .await
    }
}
