//! Starts an instance's thread and its tasks, and frees the instance when it stops.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::LocalSet;

use super::calls::RegisteredCall;
use super::command::{list_arguments, list_default_variables};
use super::connection::ServerConnection;
use super::execution::{ServerOutput, run_guest};
use super::framing::OutputSplitter;
use super::handle::{
    CallRound, InstanceCommand, ServerCallStep, ServerExit, ServerInstance, ServerPurpose, ServerRequest,
};
use super::observer::ServerObserver;
use super::session::{ServerSession, SessionState};
use super::stdio::ServerStdout;
use crate::model::{CallFailure, CallFailureKind, CallOutput, Listing, PluginAction};
use crate::package::GUEST_HOME_PATH;
use crate::sandbox::imports::ServerFileSystem;
use crate::sandbox::instance::Instance;
use crate::sandbox::outcome::append_denial_hints;
use crate::sandbox::recorder::GuestOutputRecorder;
use crate::sandbox::store_data::{ActiveCall, SharedHostServices, StoreData};
use crate::sandbox::{CallOutcome, DirectorySources, GuestCallContext, LinkedComponent};

/// The instance's tasks begin with the first command that it receives.
pub fn start_server(
    program: &Arc<LinkedComponent>,
    services: &Arc<SharedHostServices>,
    call_context: &GuestCallContext,
    purpose: ServerPurpose,
    observer: Option<Arc<dyn ServerObserver>>,
) -> Result<Arc<ServerInstance>, CallFailure> {
    let context = GuestCallContext {
        capabilities: Default::default(),
        answers: Default::default(),
        reporter: None,
        audit: observer.as_ref().map(|observer| observer.create_audit_collector()),
        denials: Default::default(),
        ..call_context.clone()
    };
    let (instance, commands) = ServerInstance::new(context.policy.clone(), purpose);
    let (program, services, handle) = (program.clone(), services.clone(), instance.clone());
    let runtime = tokio::runtime::Handle::current();
    let run_thread = move || {
        let run = || {
            let _runtime = runtime.enter();
            let tasks = LocalSet::new();
            let supervisor = Supervisor::new(&program, &services, context, handle.clone(), observer)?;
            Ok(runtime.block_on(tasks.run_until(supervisor.run(commands))))
        };
        let exit = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
        let exit = exit.unwrap_or_else(|_| Err(anyhow::anyhow!("its thread panicked"))).unwrap_or_else(|error| {
            let failure = build_start_failure(&handle, &error);
            ServerExit {
                failure,
                is_success: false,
                has_started: false,
                denials: Vec::new(),
                printed_output: String::new(),
            }
        });
        handle.stop_with_failure(exit.failure.clone());
        handle.exit.set(exit).ok();
    };
    let thread = std::thread::Builder::new().name("server".into()).spawn(run_thread);
    thread.map_err(|error| build_start_failure(&instance, &error.into()))?;
    Ok(instance)
}

fn build_start_failure(instance: &ServerInstance, error: &anyhow::Error) -> CallFailure {
    CallFailureKind::Failed.with_message(format!("Plugin {} failed to start: {error:#}.", instance.policy.name))
}

/// Lists a server in an instance of its own, or runs a language runtime's `prepare` step.
pub async fn describe_server(
    program: &Arc<LinkedComponent>,
    services: &Arc<SharedHostServices>,
    context: GuestCallContext,
) -> CallOutcome {
    let is_preparing = program.package.as_ref().is_some_and(|package| package.is_preparing);
    let purpose = if is_preparing { ServerPurpose::Prepare } else { ServerPurpose::Describe };
    let instance = match start_server(program, services, &context, purpose, None) {
        Ok(instance) => instance,
        Err(failure) => return failure.into(),
    };
    let request =
        ServerRequest { action: PluginAction::Describe.into(), may_change_state: false, requires_task: false };
    let step = instance.clone().create_call(request).run_round(context).await;
    instance.stop("it has been described");
    instance.retire_and_wait().await;
    let (exit, deferred) = (instance.exit.get(), &instance.policy.deferred_permissions);
    // A server that needs its network or write access to start is listed at its first start for a client.
    let needs_deferred_permission = !matches!(step, ServerCallStep::Finished(Ok(_)))
        && exit.is_some_and(|exit| exit.denials.iter().any(|denial| denial.is_lifted_by(deferred)));
    let result = match step {
        _ if needs_deferred_permission || (is_preparing && exit.is_some_and(|exit| exit.is_success)) => {
            Ok(CallOutput::Listing(Listing { is_server: true, ..Listing::default() }.into()))
        }
        ServerCallStep::Finished(result) => result,
        ServerCallStep::NotDelivered(failure) => Err(failure),
        ServerCallStep::Suspended(_) => unreachable!("the client of a listing supports no question"),
    };
    CallOutcome { result, effects: Default::default() }
}

struct Supervisor {
    session: Rc<ServerSession>,
    guest: Instance,
    output: ServerOutput,
}

impl Supervisor {
    fn new(
        program: &Arc<LinkedComponent>,
        services: &Arc<SharedHostServices>,
        context: GuestCallContext,
        instance: Arc<ServerInstance>,
        observer: Option<Arc<dyn ServerObserver>>,
    ) -> anyhow::Result<Self> {
        let (policy, package) = (&context.policy, program.package.as_ref());
        let (connection, stdout, stray_output) = <(ServerConnection, ServerStdout, GuestOutputRecorder)>::default();
        stray_output.begin_recording(policy.settings.log_size.bytes(), Default::default());
        let mut data = StoreData::with_wasi(services, policy, |wasi| {
            wasi.stdin(connection.stdin.clone()).stdout(stdout.clone());
            wasi.args(&list_arguments(policy, package)).initial_cwd(GUEST_HOME_PATH);
        });
        data.memory.traps_when_exhausted = true;
        data.host.default_variables = list_default_variables();
        data.begin_call(ActiveCall::new(context.clone(), Default::default()));
        *instance.busy_since.lock() = Some(Instant::now());
        let files = ServerFileSystem::create(&data.host, &context, package, observer.is_none())?;
        data.host.server_files = Some(files.clone());
        let session = Rc::new(ServerSession {
            instance,
            home: services.home.clone(),
            observer,
            state: RefCell::new(SessionState { directories: context.directories.clone(), ..SessionState::default() }),
            context,
            files,
            recorder: data.host.recorder.clone(),
            connection,
            handshake: Default::default(),
            open_questions: Default::default(),
            call_delay_count: Default::default(),
            guest_poll_count: Default::default(),
            usage_changed: Default::default(),
            listing_requested: Default::default(),
            running_timer_count: Default::default(),
        });
        let output = ServerOutput { stdout, splitter: OutputSplitter::default(), stray_output };
        Ok(Self { session, guest: Instance::with_data(program, data), output })
    }

    async fn run(self, mut commands: UnboundedReceiver<InstanceCommand>) -> ServerExit {
        let Self { session, mut guest, output } = self;
        let (instance, stray_output) = (&session.instance, output.stray_output.clone());
        let is_success = Rc::new(Cell::new(false));
        let dispatch_commands = async {
            session.dispatch_command(commands.recv().await?);
            if instance.purpose == ServerPurpose::ServeOneCall {
                instance.retire();
            }
            let is_success = is_success.clone();
            session.spawn_task(async |session| session.start_session().await);
            session.spawn_task(async move |session| {
                is_success.set(run_guest(session, &mut guest, output).await);
                // Dropping the guest clears its recorder, which is read below.
                std::future::pending().await
            });
            session.spawn_task(async |session| session.stop_when_unneeded().await);
            session.spawn_task(async |session| session.flush_background_activity_periodically().await);
            if let Some(observer) = session.observer.clone() {
                session.spawn_task(async move |session| session.keep_listing_current(&*observer).await);
            }
            loop {
                session.dispatch_command(commands.recv().await?);
            }
        };
        let mut failure = tokio::select! {
            biased;
            failure = instance.stop_reason.wait() => failure.clone(),
            None::<()> = dispatch_commands => unreachable!("the instance holds a sender"),
        };

        session.distribute_activity();
        let denials: Vec<_> = session.state.borrow().calls.values().flat_map(|call| call.denials.clone()).collect();
        let directories = session.files.get_open_directories();
        append_denial_hints(&mut failure.message, &denials, session.policy(), &session.home, &directories);
        session.flush_background_activity();
        let read_output = || stray_output.read_printed_output() + &session.recorder.read_printed_output();
        let printed_output = if session.serves_client() { String::new() } else { read_output() };
        ServerExit {
            failure,
            is_success: is_success.get(),
            has_started: session.handshake.initialized(),
            denials,
            printed_output,
        }
    }
}

impl ServerSession {
    fn dispatch_command(self: &Rc<Self>, command: InstanceCommand) {
        match command {
            InstanceCommand::Call(request, round, is_delivered) => {
                let CallRound { context, reply, .. } = *round;
                let (user, call) = (self.add_user(), RegisteredCall::new(self, &request, context));
                self.spawn_task(async move |_| {
                    call.serve(request, reply, &is_delivered).await;
                    drop(user);
                });
            }
            InstanceCommand::RequestListing => {
                let (user, version) = (self.add_user(), self.instance.listing_versions.borrow().announced);
                self.listing_requested.notify_one();
                self.spawn_task(async move |session| {
                    session.instance.wait_for_listing_version(version).await;
                    drop(user);
                });
            }
            InstanceCommand::SetRoots { .. } if self.policy().permissions.file_access().is_none() => {}
            InstanceCommand::SetRoots { roots, notifies_server } => {
                let directories = DirectorySources { roots, ..self.state.borrow().directories.clone() };
                self.open_directories(directories);
                if notifies_server {
                    self.announce_roots();
                }
            }
            InstanceCommand::SetLogLevel(level) => self.set_log_level(level),
            InstanceCommand::UpdateSubscriptions => self.update_subscriptions(),
            InstanceCommand::Retire => self.usage_changed.notify_one(),
        }
    }
}
