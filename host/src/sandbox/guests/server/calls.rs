//! Runs one call from round to round: its timeout, its cancellation, and its suspension while the client answers.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::future::{MaybeDone, join_all, maybe_done};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::handle::{CallRound, CallSuspension, RoundReply, ServerRequest};
use super::session::{AttachedRound, CallState, PendingQuestion, ServerSession};
use crate::model::{CallFailure, CallFailureKind, CallOutput, USER_ANSWER_TIMEOUT};
use crate::sandbox::GuestCallContext;
use crate::sandbox::denial::log_and_record_denials;
use crate::sandbox::outcome::{build_timeout_failure, explain_denials};

/// How long answers wait for a server that is not reading its stdin. The call's `timeout` does not run meanwhile.
const MAX_RESUME_DELAY: Duration = Duration::from_secs(1);

type CallResult = Result<CallOutput, CallFailure>;
type PendingQuestionsByKey = BTreeMap<String, PendingQuestion>;

/// A call's entry in the session, which ends when this is dropped.
pub struct RegisteredCall {
    session: Rc<ServerSession>,
    id: u64,
    questions: mpsc::UnboundedReceiver<PendingQuestion>,
    remaining_time: Cell<Duration>,
}

impl RegisteredCall {
    /// From now on, what the server does is attributed to the call.
    pub fn new(session: &Rc<ServerSession>, request: &ServerRequest, context: GuestCallContext) -> Self {
        let (settings, (sender, questions)) = (&context.policy.settings, mpsc::unbounded_channel());
        let mut state = session.state.borrow_mut();
        state.last_call_id += 1;
        state.max_result_size = state.max_result_size.max(settings.get_result_limit(&request.action));
        let id = state.last_call_id;
        let call = CallState {
            round: None,
            capabilities: context.capabilities,
            is_delivered: false,
            denials: Vec::new(),
            questions: sender,
            question_count: 0,
            unsupported_question: None,
            remaining_report_bytes: settings.log_size.bytes(),
        };
        state.calls.insert(id, call);
        drop(state);
        let call = Self { session: session.clone(), id, questions, remaining_time: settings.timeout.0.into() };
        call.attach_round(context);
        call
    }

    pub async fn serve(
        mut self,
        request: ServerRequest,
        mut reply: oneshot::Sender<RoundReply>,
        is_delivered: &AtomicBool,
    ) {
        let (session, id) = (self.session.clone(), self.id);
        tokio::select! {
            biased;
            () = reply.closed() => return,
            () = session.wait_until_ready() => {}
        }
        is_delivered.store(true, Ordering::Relaxed);
        session.instance.usage.lock().has_state |= request.may_change_state;
        let (policy, log_level) = self.update_call(|call| {
            let context = &call.round.as_ref().expect("the first round is attached").context;
            (context.policy.clone(), context.reporter.as_ref().and_then(|reporter| reporter.get_log_level()))
        });
        log_level.inspect(|level| session.lower_log_level(*level));

        let mut response = pin!(maybe_done(session.send_call(id, &request, &policy)));
        let (mut pending, mut key_count) = (PendingQuestionsByKey::new(), 0);
        let mut result = loop {
            let question = tokio::select! {
                biased;
                () = reply.closed() => return session.expect_response_after_cancellation(self.remaining_time.get()),
                () = &mut response => break response.as_mut().take_output().expect("the response is complete"),
                () = async {}, if !pending.is_empty() => None,
                question = self.questions.recv() => question,
                () = session.run_call_timer(id, &self.remaining_time) => {
                    session.expect_response_after_timeout();
                    break Err(build_timeout_failure(&policy));
                }
            };
            for question in question.into_iter().chain(std::iter::from_fn(|| self.questions.try_recv().ok())) {
                key_count += 1;
                pending.insert(format!("question-{key_count}"), question);
            }
            pending.retain(|_, question| !question.answer.is_closed());
            if !pending.is_empty() {
                match self.suspend(reply, &mut pending, response.as_mut()).await {
                    Some(next_reply) => reply = next_reply,
                    None => return session.expect_response_after_cancellation(self.remaining_time.get()),
                }
            }
        };
        self.detach_round();
        let (mut denials, unsupported) = self.update_call(|call| (call.denials.clone(), call.unsupported_question));
        if let Some(kind) = unsupported.filter(|_| result.as_ref().is_err_and(|it| it.kind == CallFailureKind::Failed))
        {
            result = result.map_err(|failure| CallFailure { kind: CallFailureKind::Unsupported(kind), ..failure });
        }
        if denials.is_empty() {
            denials.extend(session.state.borrow().missing_native_code.clone());
        }
        if !denials.is_empty() {
            explain_denials(&mut result, &denials, &policy, &session.home, &session.files.get_open_directories());
        }
        reply.send(RoundReply::Finished(result)).ok();
    }

    /// Ends the round with `pending`, and begins the next with their answers. Returns `None` if there is none.
    async fn suspend(
        &self,
        reply: oneshot::Sender<RoundReply>,
        pending: &mut PendingQuestionsByKey,
        mut response: Pin<&mut MaybeDone<impl Future<Output = CallResult>>>,
    ) -> Option<oneshot::Sender<RoundReply>> {
        let ((next_round, mut round), (withdraw, withdrawal)) = (oneshot::channel(), oneshot::channel());
        let questions = pending.iter().map(|(key, pending)| (key.clone(), pending.question.clone())).collect();
        self.detach_round();
        reply.send(RoundReply::Suspended(questions, CallSuspension { next_round, withdrawal })).ok();

        let withdraw_questions = async {
            let finish_alone = async {
                response.as_mut().await;
                // The questions may have come from another call.
                if self.session.state.borrow().calls.len() > 1 {
                    std::future::pending().await
                }
            };
            tokio::select! {
                _ = join_all(pending.values_mut().map(|pending| pending.answer.closed())) => {}
                () = finish_alone => {}
            }
            drop(withdraw);
            std::future::pending().await
        };
        let CallRound { mut context, question_failure, reply } = tokio::select! {
            round = &mut round => *round.ok()?,
            () = sleep(USER_ANSWER_TIMEOUT) => return None,
            () = withdraw_questions => return None,
        };
        let mut answers = std::mem::take(&mut context.answers);
        self.attach_round(context);
        timeout(MAX_RESUME_DELAY, self.session.wait_until_call_is_attributable(self.id)).await.ok();
        for (key, PendingQuestion { question, answer }) in std::mem::take(pending) {
            let answered = answers.remove(&key).filter(|it| it.is_answer_to(&question));
            match answered.map(Ok).or(question_failure.clone().map(Err)) {
                Some(result) => drop(answer.send(result)),
                None => drop(pending.insert(key, PendingQuestion { question, answer })),
            }
        }
        Some(reply)
    }

    fn attach_round(&self, context: GuestCallContext) {
        let session = &self.session;
        session.distribute_activity();
        let files = session.run_blocking_operation(|| session.files.begin_call(&context));
        session.record_directories(context.directories.clone());
        session.announce_roots();
        self.update_call(|call| {
            call.capabilities = context.capabilities;
            call.round =
                Some(AttachedRound { context, sent_at: None, logged_denial_count: call.denials.len(), _files: files });
        });
        self.route_denials();
    }

    fn detach_round(&self) {
        self.session.distribute_activity();
        let round = self.update_call(|call| {
            let round = call.round.take()?;
            log_and_record_denials(&round.context, &call.denials[round.logged_denial_count..]);
            Some(round)
        });
        if round.is_some() {
            self.session.run_blocking_operation(|| drop(round));
            self.route_denials();
        }
    }

    fn route_denials(&self) {
        let calls = &self.session.state.borrow().calls;
        let lists = calls.values().filter_map(|call| Some(call.round.as_ref()?.context.denials.clone()));
        self.session.recorder.set_overlapping_calls(lists.collect());
    }

    fn update_call<T>(&self, update: impl FnOnce(&mut CallState) -> T) -> T {
        update(self.session.state.borrow_mut().calls.get_mut(&self.id).expect("the call is registered"))
    }
}

impl Drop for RegisteredCall {
    fn drop(&mut self) {
        self.detach_round();
        self.session.state.borrow_mut().calls.remove(&self.id);
        self.session.listing_requested.notify_one();
    }
}

impl ServerSession {
    /// Returns when `remaining_time` has passed, not counting the time in which the call may be waiting for a person.
    pub async fn run_call_timer(&self, call_id: u64, remaining_time: &Cell<Duration>) {
        let is_paused = |newest_call_ids: &Vec<u64>| newest_call_ids.iter().any(|newest| *newest >= call_id);
        let mut open_questions = self.open_questions.subscribe();
        loop {
            open_questions.wait_for(|ids| !is_paused(ids)).await.ok();
            self.running_timer_count.update(|count| count + 1);
            let _timer = RunningTimer { session: self, remaining_time, started_at: Instant::now() };
            tokio::select! {
                () = sleep(remaining_time.get()) => return,
                _ = open_questions.wait_for(is_paused) => {}
            }
        }
    }
}

struct RunningTimer<'a> {
    session: &'a ServerSession,
    remaining_time: &'a Cell<Duration>,
    started_at: Instant,
}

impl Drop for RunningTimer<'_> {
    fn drop(&mut self) {
        self.remaining_time.update(|remaining| remaining.saturating_sub(self.started_at.elapsed()));
        self.session.running_timer_count.update(|count| count - 1);
    }
}
