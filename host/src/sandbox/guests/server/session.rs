//! The state that the tasks on an instance's thread share. The other files of this directory add its methods.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::{Notify, SetOnce, mpsc, oneshot, watch};
use tokio::task::AbortHandle;

use super::connection::ServerConnection;
use super::handle::ServerInstance;
use super::observer::ServerObserver;
use crate::audit::CallAudit;
use crate::config::Policy;
use crate::home::Home;
use crate::model::{Answer, ClientCapabilities, LogLevel, Question, QuestionKind, Revision};
use crate::sandbox::denial::{Denial, log_and_record_denials};
use crate::sandbox::imports::{ServerFileCall, ServerFileSystem};
use crate::sandbox::recorder::{GuestOutputRecorder, MAX_EXPLAINED_DENIALS};
use crate::sandbox::{DirectorySources, GuestCallContext};

pub struct ServerSession {
    pub instance: Arc<ServerInstance>,
    pub home: Home,
    /// `None` if the instance serves no client.
    pub observer: Option<Arc<dyn ServerObserver>>,
    /// What the guest's imports see. Its audit and denials collect what is then passed on to the running calls.
    pub context: GuestCallContext,
    pub files: ServerFileSystem,
    pub recorder: GuestOutputRecorder,
    pub connection: ServerConnection,
    pub handshake: SetOnce<ServerHandshake>,
    pub state: RefCell<SessionState>,
    /// For each question that waits for an answer, the newest call that could have asked it.
    pub open_questions: watch::Sender<Vec<u64>>,
    /// The number of reasons why a new call is not sent yet.
    pub call_delay_count: watch::Sender<usize>,
    /// The number of times that the guest has run and yielded.
    pub guest_poll_count: watch::Sender<u64>,
    /// Notified when a user of the instance ends, and when it is retired.
    pub usage_changed: Notify,
    /// Notified when a client may be about to need the lists.
    pub listing_requested: Notify,
    /// The number of calls whose `timeout` is running, and the start. Outside them, CPU time is limited.
    pub running_timer_count: Cell<usize>,
}

pub struct ServerHandshake {
    pub revision: Revision,
    pub capabilities: Value,
    pub version: Option<String>,
    pub summary: String,
}

#[derive(Default)]
pub struct SessionState {
    /// By ID, which increases.
    pub calls: BTreeMap<u64, CallState>,
    pub last_call_id: u64,
    /// The tasks that answer the server's requests, by request ID.
    pub incoming_requests: HashMap<Value, AbortHandle>,
    pub directories: DirectorySources,
    /// The number of times that the server has asked for the roots.
    pub roots_request_count: usize,
    pub has_unannounced_roots: bool,
    pub log_level: Option<LogLevel>,
    pub subscribed_uris: BTreeSet<String>,
    /// The task that holds a stateless server's `subscriptions/listen` request.
    pub listen_task: Option<AbortHandle>,
    /// The largest result that any call so far may return.
    pub max_result_size: usize,
    /// The time by which the server must respond to something.
    pub response_deadline: Option<Instant>,
    /// A module is loaded once, so this may be why a later call fails.
    pub missing_native_code: Option<Denial>,
    pub background: BackgroundActivity,
}

/// What the server has done while no call was running.
#[derive(Default)]
pub struct BackgroundActivity {
    pub denials: Vec<Denial>,
    pub log_byte_count: usize,
    /// The CPU time that it has used, minus what has been forgiven since.
    pub cpu_debt: Duration,
    pub cpu_charged_at: Option<Instant>,
}

pub struct CallState {
    /// `None` while the call is suspended.
    pub round: Option<AttachedRound>,
    pub capabilities: ClientCapabilities,
    pub is_delivered: bool,
    pub denials: Vec<Denial>,
    pub questions: mpsc::UnboundedSender<PendingQuestion>,
    pub question_count: usize,
    /// The kind of the last question that the client does not support.
    pub unsupported_question: Option<QuestionKind>,
    pub remaining_report_bytes: usize,
}

pub struct AttachedRound {
    pub context: GuestCallContext,
    /// When the server was sent the call, or the answers that resume it.
    pub sent_at: Option<Instant>,
    /// The number of the call's denials that earlier rounds have logged.
    pub logged_denial_count: usize,
    pub _files: ServerFileCall,
}

pub struct PendingQuestion {
    pub question: Question,
    /// The error is the reason why there is no answer.
    pub answer: oneshot::Sender<Result<Answer, String>>,
}

impl ServerSession {
    pub fn policy(&self) -> &Policy {
        &self.context.policy
    }

    /// Runs `task` on the instance's thread, until it ends or the instance stops.
    pub fn spawn_task(self: &Rc<Self>, task: impl AsyncFnOnce(&Rc<Self>) + 'static) -> AbortHandle {
        let session = self.clone();
        tokio::task::spawn_local(async move { task(&session).await }).abort_handle()
    }

    /// Runs `operation`, which may block on the disk, so that waiting calls can detect that.
    pub fn run_blocking_operation<T>(&self, operation: impl FnOnce() -> T) -> T {
        *self.instance.busy_since.lock() = Some(Instant::now());
        let result = operation();
        *self.instance.busy_since.lock() = None;
        result
    }

    /// Records `denial`, and returns its explanation.
    pub fn deny(&self, denial: Denial) -> String {
        let explanation = denial.explain(self.policy(), &self.home, &self.files.get_open_directories());
        self.recorder.record_denial(denial);
        explanation
    }

    /// Passes on what the imports have recorded. A server does not say which call an operation is for, so every
    /// running call gets it.
    pub fn distribute_activity(&self) {
        let SessionState { calls, background, missing_native_code, .. } = &mut *self.state.borrow_mut();
        let has_running_call = calls.values().any(|call| call.round.is_some());
        for denial in self.recorder.take_denials() {
            if missing_native_code.is_none() && denial.is_missing_native_code() {
                *missing_native_code = Some(denial.clone());
            }
            let running = calls.values_mut().filter(|call| call.round.is_some()).map(|call| &mut call.denials);
            for denials in running.chain((!has_running_call).then_some(&mut background.denials)) {
                if denials.len() < MAX_EXPLAINED_DENIALS && !denials.contains(&denial) {
                    denials.push(denial.clone());
                }
            }
        }
        if let Some(record) = self.context.audit.as_ref().and_then(CallAudit::take_activity) {
            self.files.record_activity(record);
        }
        for label in self.context.denials.take_labels() {
            self.files.record_activity(|audit| audit.record_denial(&label));
        }
    }

    /// Logs the denials that no call had, and renews the allowance of notifications.
    pub fn flush_background_activity(&self) {
        let background = &mut self.state.borrow_mut().background;
        background.log_byte_count = 0;
        let context = GuestCallContext { denials: Default::default(), ..self.context.clone() };
        log_and_record_denials(&context, &std::mem::take(&mut background.denials));
    }
}
