//! Progress, log and change notifications.

use crate::bindings::{changes, report};

pub use report::Level;

/// Reports progress if the client requested it. `done` must increase with each report.
///
/// `total` and `message` are each a value or `None`, as in `progress(1.0, 3.0, None)`.
pub fn progress<'a>(done: f64, total: impl Into<Option<f64>>, message: impl Into<Option<&'a str>>) {
    report::progress(done, total.into(), message.into());
}

/// Sends a log message if the client enabled `level`.
pub fn log(level: Level, message: impl AsRef<str>) {
    report::log(level, message.as_ref());
}

/// Re-evaluates every `when` predicate after the call, and notifies clients of the lists that changed.
pub fn list_changed() {
    changes::list_changed();
}

/// Notifies the subscribers of `uri`, a resource of this plugin, after the call.
pub fn resource_changed(uri: &str) {
    changes::resource_changed(uri);
}
