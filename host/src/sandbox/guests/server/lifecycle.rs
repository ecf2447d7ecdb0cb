//! Decides when an instance takes calls and when it stops: at its start, when idle, unresponsive or busy between calls.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::{sleep, timeout};

use super::handle::{EXIT_GRACE_PERIOD, ServerPurpose};
use super::session::ServerSession;
use crate::config::InstanceMode;
use crate::model::{CallFailure, CallFailureKind};
use crate::sandbox::denial::format_raise_limit_hint;
use crate::sandbox::outcome::append_last_output;

/// How long a server has to respond to something, after one of its calls has timed out.
const RESPONSE_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// How long a server may compute without responding, after its only call was cancelled.
const MAX_CPU_TIME_AFTER_CANCELLATION: Duration = Duration::from_secs(2);
/// How long new calls wait to learn whether a server still responds.
const MAX_RESPONSE_CHECK_DELAY: Duration = Duration::from_secs(3);
const RESPONSE_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Between calls, a server may use one part in this many of a core, and `timeout` more in a burst.
const BACKGROUND_CPU_SHARE_DIVISOR: u32 = 10;
const BACKGROUND_FLUSH_INTERVAL: Duration = Duration::from_secs(10);
/// Enough for an error message above its stack trace.
const ERROR_OUTPUT_LINE_COUNT: usize = 30;

/// No new call is sent to the server until this is dropped.
pub struct CallDelay(Rc<ServerSession>);

impl Drop for CallDelay {
    fn drop(&mut self) {
        self.0.call_delay_count.send_modify(|count| *count -= 1);
    }
}

/// The instance is not idle until this is dropped.
pub struct InstanceUser(Rc<ServerSession>);

impl Drop for InstanceUser {
    fn drop(&mut self) {
        let usage = &mut *self.0.instance.usage.lock();
        (usage.user_count, usage.last_used_at) = (usage.user_count - 1, Instant::now());
        if self.0.instance.is_retired.load(Ordering::Relaxed) {
            self.0.usage_changed.notify_one();
        }
    }
}

impl ServerSession {
    pub fn serves_client(&self) -> bool {
        self.instance.purpose == ServerPurpose::ServeClient
    }

    pub fn add_user(self: &Rc<Self>) -> InstanceUser {
        self.instance.usage.lock().user_count += 1;
        InstanceUser(self.clone())
    }

    pub fn delay_calls(self: &Rc<Self>) -> CallDelay {
        self.call_delay_count.send_modify(|count| *count += 1);
        CallDelay(self.clone())
    }

    pub async fn wait_until_ready(&self) {
        self.handshake.wait().await;
        self.call_delay_count.subscribe().wait_for(|count| *count == 0).await.ok();
        if self.instance.is_stopped() {
            pending().await
        }
    }

    /// The start has a `timeout` of its own.
    pub async fn start_session(self: &Rc<Self>) {
        let (limit, is_preparing) = (self.policy().settings.timeout, self.instance.purpose == ServerPurpose::Prepare);
        let remaining_time = Cell::new(limit.0);
        let handshake = tokio::select! {
            handshake = self.negotiate_revision(), if !is_preparing => handshake,
            () = self.run_call_timer(u64::MAX, &remaining_time) => {
                let step = if is_preparing { "finish preparing" } else { "answer `initialize` on its stdout" };
                let remedy = format_raise_limit_hint("timeout", self.policy());
                Err(format!("it did not {step} within {limit}. {}", remedy.trim_end_matches('.')))
            }
        };
        match handshake {
            Ok(handshake) => {
                let _delay = self.delay_calls();
                self.handshake.set(handshake).ok();
                self.update_subscriptions();
                if !self.is_stateless() && !self.state.borrow().directories.roots.is_empty() {
                    self.delay_calls_for_roots();
                }
                // A stateless server gets `subscriptions/listen`, which a task sends, before the first call.
                tokio::task::yield_now().await;
            }
            Err(cause) => self.instance.stop_with_failure(self.build_crash_failure(&cause)),
        }
    }

    /// Returns the failure of an instance that ended by itself, with the end of its stderr.
    pub fn build_crash_failure(&self, cause: &str) -> CallFailure {
        let event = if self.handshake.initialized() { "crashed" } else { "failed to start" };
        let mut message = format!("Plugin {} {event}: {cause}.", self.policy().name);
        append_last_output(&mut message, &self.recorder.read_printed_output(), ERROR_OUTPUT_LINE_COUNT);
        CallFailureKind::Crashed.with_message(message)
    }

    /// Stops the instance once it is unused, and either retired or idle with no state to lose.
    pub async fn stop_when_unneeded(self: &Rc<Self>) {
        let settings = &self.policy().settings;
        loop {
            let usage = *self.instance.usage.lock();
            let has_state = usage.has_state
                || settings.instance == InstanceMode::Kept
                || !self.state.borrow().subscribed_uris.is_empty();
            let remaining_time = settings.idle_timeout.0.checked_sub(usage.last_used_at.elapsed());
            let is_idle = remaining_time.is_none() && !has_state;
            if usage.user_count == 0 && (is_idle || self.instance.is_retired.load(Ordering::Relaxed)) {
                break;
            }
            timeout(remaining_time.unwrap_or(settings.idle_timeout.0), self.usage_changed.notified()).await.ok();
        }
        self.instance.is_retired.store(true, Ordering::Relaxed);
        let _delay = self.delay_calls();
        self.connection.stdin.close();
        sleep(EXIT_GRACE_PERIOD).await;
        self.instance.stop("it was no longer needed");
    }

    pub async fn flush_background_activity_periodically(&self) {
        loop {
            sleep(BACKGROUND_FLUSH_INTERVAL).await;
            self.flush_background_activity();
        }
    }

    pub fn expect_response_after_timeout(self: &Rc<Self>) {
        self.expect_response_within(RESPONSE_GRACE_PERIOD);
    }

    /// A server that handles one request at a time reads the cancellation only when the call has ended.
    pub fn expect_response_after_cancellation(self: &Rc<Self>, remaining_time: Duration) {
        self.expect_response_within(remaining_time + RESPONSE_GRACE_PERIOD);
    }

    fn expect_response_within(self: &Rc<Self>, duration: Duration) {
        let (deadline, state) = (Instant::now() + duration, &mut *self.state.borrow_mut());
        if state.response_deadline.is_none() {
            let delay = self.delay_calls();
            self.spawn_task(async |session| session.stop_unless_responsive(delay).await);
        }
        state.response_deadline = Some(state.response_deadline.map_or(deadline, |earlier| earlier.min(deadline)));
    }

    async fn stop_unless_responsive(&self, delay: CallDelay) {
        let method = if self.is_stateless() { "server/discover" } else { "ping" };
        self.connection.send_unanswered_request(method, self.add_request_meta(json!({})));
        let (started_at, initial_cpu_debt, mut delay) =
            (Instant::now(), self.state.borrow().background.cpu_debt, Some(delay));
        let wait_for_deadline = async {
            loop {
                sleep(RESPONSE_CHECK_INTERVAL).await;
                let state = &mut *self.state.borrow_mut();
                // The server may be blocked until it has an answer.
                if !self.open_questions.borrow().is_empty() {
                    state.response_deadline = state.response_deadline.max(Some(Instant::now() + RESPONSE_GRACE_PERIOD));
                }
                let is_computing = state.background.cpu_debt > initial_cpu_debt + MAX_CPU_TIME_AFTER_CANCELLATION;
                if is_computing || state.response_deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                    return;
                }
                delay.take_if(|_| started_at.elapsed() > MAX_RESPONSE_CHECK_DELAY);
            }
        };
        tokio::select! {
            biased;
            () = self.connection.response_received.notified() => self.state.borrow_mut().response_deadline = None,
            () = wait_for_deadline => self.instance.stop("it no longer responded after a call timed out or was cancelled"),
        }
    }

    /// Accounts for `duration`, for which the guest has run while no call's timeout was running.
    pub fn charge_background_cpu_time(&self, duration: Duration) {
        let (background, now) = (&mut self.state.borrow_mut().background, Instant::now());
        let elapsed = background.cpu_charged_at.replace(now).map_or(Duration::ZERO, |previous| now - previous);
        background.cpu_debt = background.cpu_debt.saturating_sub(elapsed / BACKGROUND_CPU_SHARE_DIVISOR) + duration;
        let limit = self.policy().settings.timeout;
        if background.cpu_debt > limit.0 {
            let name = &self.policy().name;
            crate::log::warn(&format!(
                "Plugin {name} was stopped, because it computed for over {limit} between calls."
            ));
            self.instance.stop(&format!("it computed for over {limit} between calls"));
        }
    }
}
