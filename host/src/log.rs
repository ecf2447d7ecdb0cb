//! The server's log, on stderr. Arguments, results and secrets never go into it.

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The target of the one JSON line that records a call.
pub const CALL_LOG_TARGET: &str = "toolpen::calls";

/// The target of denials, which are logged at every level.
pub const DENIAL_LOG_TARGET: &str = "toolpen::denials";

/// Logs until the guard is dropped. If stderr is not being read, lines are discarded so that calls do not block.
pub fn init_logging(level: LevelFilter) -> WorkerGuard {
    let (stderr, guard) = NonBlockingBuilder::default().buffered_lines_limit(2048).finish(std::io::stderr());
    // Events of libraries are filtered out, because they can contain headers and guest data.
    let messages =
        tracing_subscriber::fmt::layer().with_writer(stderr.clone()).with_target(false).without_time().with_filter(
            Targets::new().with_targets([
                ("toolpen", level),
                (CALL_LOG_TARGET, LevelFilter::OFF),
                (DENIAL_LOG_TARGET, LevelFilter::WARN),
            ]),
        );
    let calls = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_writer(stderr)
        .with_target(false)
        .with_filter(Targets::new().with_target(CALL_LOG_TARGET, level));
    tracing_subscriber::registry().with(messages).with(calls).init();
    guard
}

/// Logs a warning that may contain a plugin's or a client's text.
pub fn warn(message: &str) {
    tracing::warn!("{}", crate::text::to_single_line(message));
}
