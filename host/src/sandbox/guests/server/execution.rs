//! Polls the guest. Before each poll it applies changed settings, and after each it handles what the guest did.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use futures::FutureExt;
use wasmtime_wasi::I32Exit;

use super::framing::{OutputItem, OutputSplitter};
use super::session::ServerSession;
use super::stdio::ServerStdout;
use crate::model::{CallFailureKind, MAX_LISTING_SIZE, PluginAction};
use crate::sandbox::DirectorySources;
use crate::sandbox::denial::{Denial, Limit};
use crate::sandbox::instance::Instance;
use crate::sandbox::outcome::{describe_trap, find_exceeded_limit};
use crate::sandbox::recorder::GuestOutputRecorder;

/// A guest runs for at most about this long under settings that have changed.
const SETTINGS_CHECK_INTERVAL: Duration = Duration::from_millis(1);

pub struct ServerOutput {
    pub stdout: ServerStdout,
    pub splitter: OutputSplitter,
    /// Apart from stderr, so that no error message passes it to the client.
    pub stray_output: GuestOutputRecorder,
}

/// Runs the guest until it ends or is stopped. Returns whether it exited with status 0.
pub async fn run_guest(session: &Rc<ServerSession>, guest: &mut Instance, mut output: ServerOutput) -> bool {
    let mut execution = pin!(guest.execute(&PluginAction::Describe));
    let (mut settings_update, mut settings_checked_at) = (None, None::<Instant>);
    let result = poll_fn(|context| {
        if let Some(observer) = &session.observer
            && settings_update.is_none()
            && settings_checked_at.is_none_or(|time| time.elapsed() >= SETTINGS_CHECK_INTERVAL)
        {
            settings_checked_at = Some(Instant::now());
            settings_update = observer.have_settings_changed().then(|| observer.apply_settings());
        }
        if let Some(update) = &mut settings_update {
            let directories = ready!(update.poll_unpin(context));
            settings_update = None;
            let roots = session.state.borrow().directories.roots.clone();
            session.open_directories(DirectorySources { roots, ..directories });
        }
        if session.instance.is_stopped() {
            return Poll::Pending;
        }
        let (is_background, started_at) = (session.running_timer_count.get() == 0, Instant::now());
        let poll = session.run_blocking_operation(|| execution.as_mut().poll(context));
        output.dispatch_messages(session);
        session.distribute_activity();
        session.guest_poll_count.send_modify(|count| *count += 1);
        if is_background {
            session.charge_background_cpu_time(started_at.elapsed());
        }
        poll
    });
    let Err(trap) = result.await else { unreachable!("a command ends with its exit status") };
    let limit = find_exceeded_limit(&trap);
    let _delay = session.delay_calls();
    session.instance.is_retired.store(true, Ordering::Relaxed);
    // The calls whose responses it wrote before it ended finish first.
    tokio::task::yield_now().await;
    session.instance.stop_with_failure(match limit {
        Some(limit) => CallFailureKind::Failed.with_message(session.deny(Denial::Limit(limit))),
        None => session.build_crash_failure(&describe_trap(&trap)),
    });
    matches!(trap.downcast_ref(), Some(I32Exit(0)))
}

impl ServerOutput {
    fn dispatch_messages(&mut self, session: &Rc<ServerSession>) {
        // The allowance is for the envelope, and for escapes that toolpen would not write.
        let max_line_length = session.state.borrow().max_result_size.max(MAX_LISTING_SIZE).saturating_mul(2);
        let split = self.splitter.split_output(&self.stdout.take_bytes(), max_line_length, |item| match item {
            OutputItem::Message(message) => session.receive_message(message),
            OutputItem::Stray(bytes) => self.stray_output.record_output(bytes),
        });
        if split.is_err() {
            let message = session.deny(Denial::Limit(Limit::ResultSize));
            session.instance.stop_with_failure(CallFailureKind::Failed.with_message(message));
        }
    }
}
