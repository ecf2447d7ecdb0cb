//! A server's instance and its calls, as other threads see them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{SetOnce, mpsc, oneshot, watch};
use tokio::time::timeout;

use crate::config::Policy;
use crate::model::{CallFailure, CallFailureKind, CallOutput, LogLevel, PluginAction, QuestionsByKey, Root};
use crate::sandbox::GuestCallContext;
use crate::sandbox::denial::Denial;
use crate::sandbox::outcome::build_timeout_failure;

/// How long a server may take to exit after its stdin has closed.
pub const EXIT_GRACE_PERIOD: Duration = Duration::from_millis(500);
/// How often a waiting call checks whether the instance's thread is blocked in file I/O.
const BLOCKED_THREAD_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum ServerPurpose {
    ServeClient,
    /// For a caller that cannot be distinguished from others.
    ServeOneCall,
    Describe,
    /// A language runtime fills its cache and exits.
    Prepare,
}

pub struct ServerRequest {
    pub action: Arc<PluginAction>,
    /// The client may expect the instance to remember this call.
    pub may_change_state: bool,
    pub requires_task: bool,
}

pub enum ServerCallStep {
    Finished(Result<CallOutput, CallFailure>),
    /// The call waits in its instance for a round whose context has the answers.
    Suspended(QuestionsByKey),
    /// The instance stopped before it received the call, so another can run it.
    NotDelivered(CallFailure),
}

pub(super) enum InstanceCommand {
    Call(ServerRequest, Box<CallRound>, Arc<AtomicBool>),
    RequestListing,
    SetRoots { roots: Arc<[Root]>, notifies_server: bool },
    SetLogLevel(LogLevel),
    UpdateSubscriptions,
    Retire,
}

/// The part of a call up to its result, or up to its next questions.
pub(super) struct CallRound {
    pub context: GuestCallContext,
    /// Why the client did not answer the questions of the previous round.
    pub question_failure: Option<String>,
    /// Dropping the receiver cancels the call.
    pub reply: oneshot::Sender<RoundReply>,
}

pub(super) enum RoundReply {
    Finished(Result<CallOutput, CallFailure>),
    Suspended(QuestionsByKey, CallSuspension),
}

pub(super) struct CallSuspension {
    /// Dropping it cancels the call.
    pub next_round: oneshot::Sender<Box<CallRound>>,
    /// Closes when the server no longer waits for the answers.
    pub withdrawal: oneshot::Receiver<()>,
}

pub(super) struct ServerExit {
    /// The result of the calls that were still running.
    pub failure: CallFailure,
    pub is_success: bool,
    pub has_started: bool,
    /// What the calls that were still running had been denied.
    pub denials: Vec<Denial>,
    /// Its stray stdout and its stderr, unless it served a client.
    pub printed_output: String,
}

#[derive(Clone, Copy)]
pub(super) struct InstanceUsage {
    /// The calls, and the requests for its lists.
    pub user_count: usize,
    pub last_used_at: Instant,
    pub has_state: bool,
}

/// The start is the first version, and each change that the server announces is another.
#[derive(Clone, Copy)]
pub(super) struct ListingVersions {
    pub announced: u64,
    pub published: u64,
}

pub struct ServerInstance {
    /// The policy under which it was started.
    pub policy: Arc<Policy>,
    pub(super) purpose: ServerPurpose,
    commands: mpsc::UnboundedSender<InstanceCommand>,
    pub(super) is_retired: AtomicBool,
    /// The guest does not run again once this is set.
    pub(super) stop_reason: SetOnce<CallFailure>,
    /// Set when everything that the instance held has been freed.
    pub(super) exit: SetOnce<ServerExit>,
    pub(super) listing_versions: watch::Sender<ListingVersions>,
    pub(super) usage: Mutex<InstanceUsage>,
    /// Since when the thread has been running the guest, or accessing files for it.
    pub(super) busy_since: Mutex<Option<Instant>>,
}

impl ServerInstance {
    pub(super) fn new(
        policy: Arc<Policy>,
        purpose: ServerPurpose,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<InstanceCommand>) {
        let (commands, receiver) = mpsc::unbounded_channel();
        let usage = Mutex::new(InstanceUsage { user_count: 0, last_used_at: Instant::now(), has_state: false });
        let (is_retired, stop_reason, exit, busy_since) = Default::default();
        let listing_versions = watch::Sender::new(ListingVersions { announced: 1, published: 0 });
        (
            Arc::new(Self {
                policy,
                purpose,
                commands,
                is_retired,
                stop_reason,
                exit,
                listing_versions,
                usage,
                busy_since,
            }),
            receiver,
        )
    }

    pub fn create_call(self: Arc<Self>, request: ServerRequest) -> ServerCall {
        let (suspension, question_failure, is_delivered) = Default::default();
        ServerCall { instance: self, request: Some(request), suspension, question_failure, is_delivered }
    }

    pub fn request_listing(&self) {
        self.send_command(InstanceCommand::RequestListing);
    }

    /// Waits until the catalog has the changes that the server has announced so far, or it fails to list, or stops.
    pub async fn wait_until_listed(&self) {
        let ListingVersions { announced, published } = *self.listing_versions.borrow();
        if published < announced {
            self.request_listing();
            tokio::select! {
                () = self.wait_for_listing_version(announced) => {}
                _ = self.wait_until_blocked(&self.policy) => {}
                _ = self.stop_reason.wait() => {}
            }
        }
    }

    pub(super) async fn wait_for_listing_version(&self, version: u64) {
        self.listing_versions.subscribe().wait_for(|versions| versions.published >= version).await.ok();
    }

    pub fn set_roots(&self, roots: Arc<[Root]>) {
        self.send_command(InstanceCommand::SetRoots { roots, notifies_server: true });
    }

    /// Closes the client's roots until [`Self::set_roots`].
    pub fn withdraw_roots(&self) {
        self.send_command(InstanceCommand::SetRoots { roots: Arc::default(), notifies_server: false });
    }

    pub fn set_log_level(&self, level: LogLevel) {
        self.send_command(InstanceCommand::SetLogLevel(level));
    }

    /// Makes it read [`super::ServerObserver::list_subscribed_uris`] again.
    pub fn update_subscriptions(&self) {
        self.send_command(InstanceCommand::UpdateSubscriptions);
    }

    pub fn accepts_calls(&self) -> bool {
        !self.is_retired.load(Ordering::Relaxed) && !self.is_stopped()
    }

    pub fn is_stopped(&self) -> bool {
        self.stop_reason.initialized()
    }

    /// Returns `None` if it is in use. Otherwise the instance with the lowest rank is the first to stop.
    pub fn get_eviction_rank(&self) -> Option<(bool, Instant)> {
        let usage = *self.usage.lock();
        (usage.user_count == 0).then_some((usage.has_state, usage.last_used_at))
    }

    /// Lets its calls end, and then closes its stdin.
    pub fn retire(&self) {
        if !self.is_retired.swap(true, Ordering::Relaxed) {
            self.send_command(InstanceCommand::Retire);
        }
    }

    pub async fn retire_and_wait(&self) {
        self.retire();
        timeout(EXIT_GRACE_PERIOD * 4, self.exit.wait()).await.ok();
    }

    /// Stops the guest at once, and fails its calls. `cause` completes "Plugin NAME was stopped, because".
    pub fn stop(&self, cause: &str) {
        let message = format!("Plugin {} was stopped, because {cause}.", self.policy.name);
        self.stop_with_failure(CallFailureKind::Failed.with_message(message));
    }

    pub(super) fn stop_with_failure(&self, failure: CallFailure) {
        self.stop_reason.set(failure).ok();
    }

    fn send_command(&self, command: InstanceCommand) {
        self.commands.send(command).ok();
    }

    /// The thread enforces `timeout` itself, unless it is blocked in file I/O.
    async fn wait_until_blocked(&self, policy: &Policy) -> CallFailure {
        let limit = policy.settings.timeout.0 + BLOCKED_THREAD_CHECK_INTERVAL;
        loop {
            tokio::time::sleep(BLOCKED_THREAD_CHECK_INTERVAL).await;
            if self.busy_since.lock().is_some_and(|since| since.elapsed() > limit) {
                self.stop_with_failure(build_timeout_failure(policy));
                return build_timeout_failure(policy);
            }
        }
    }
}

/// Dropping it cancels the call.
pub struct ServerCall {
    instance: Arc<ServerInstance>,
    /// Taken by the first round.
    request: Option<ServerRequest>,
    suspension: Option<CallSuspension>,
    question_failure: Option<String>,
    is_delivered: Arc<AtomicBool>,
}

impl ServerCall {
    /// Begins the call, or resumes it with the answers in `context`.
    pub async fn run_round(&mut self, context: GuestCallContext) -> ServerCallStep {
        let (policy, (reply, receiver)) = (context.policy.clone(), oneshot::channel());
        let round = Box::new(CallRound { context, question_failure: self.question_failure.take(), reply });
        match (self.request.take(), self.suspension.take()) {
            (Some(request), _) => {
                self.instance.send_command(InstanceCommand::Call(request, round, self.is_delivered.clone()))
            }
            (None, suspension) => drop(suspension.expect("the call has not finished").next_round.send(round)),
        }
        let instance = self.instance.clone();
        tokio::select! {
            biased;
            step = self.receive_step(receiver) => step,
            failure = instance.wait_until_blocked(&policy) => ServerCallStep::Finished(Err(failure)),
        }
    }

    async fn receive_step(&mut self, receiver: oneshot::Receiver<RoundReply>) -> ServerCallStep {
        match receiver.await {
            Ok(RoundReply::Finished(result)) => ServerCallStep::Finished(result),
            Ok(RoundReply::Suspended(questions, suspension)) => {
                self.suspension = Some(suspension);
                ServerCallStep::Suspended(questions)
            }
            Err(_) if !self.instance.is_stopped() => ServerCallStep::Finished(Err(
                CallFailureKind::Failed.with_message("The client did not answer in time.")
            )),
            Err(_) => match self.instance.exit.wait().await {
                exit if exit.has_started && !self.is_delivered.load(Ordering::Relaxed) => {
                    ServerCallStep::NotDelivered(exit.failure.clone())
                }
                exit => ServerCallStep::Finished(Err(exit.failure.clone())),
            },
        }
    }

    /// Makes the next round answer the server's open requests with an error.
    pub fn fail_questions(&mut self, reason: String) {
        self.question_failure = Some(reason);
    }

    pub async fn wait_until_questions_withdrawn(&mut self) {
        (&mut self.suspension.as_mut().expect("the call is suspended").withdrawal).await.ok();
    }

    /// If the instance served only this call, waits for it to exit and returns what it printed.
    pub async fn close(self) -> String {
        if self.instance.purpose == ServerPurpose::ServeClient {
            return String::new();
        }
        self.instance.retire_and_wait().await;
        self.instance.exit.get().map(|exit| exit.printed_output.clone()).unwrap_or_default()
    }
}
