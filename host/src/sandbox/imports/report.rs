//! `report` and `changes`: notifications from a running call to the client.

use wasmtime::Result;

use crate::model::{CallReporter, LogLevel, MAX_URI_LENGTH};
use crate::sandbox::bindings::toolpen::plugin::{changes, report};
use crate::sandbox::denial::{Denial, Limit};
use crate::sandbox::store_data::StoreData;

/// The approximate size of a notification apart from its text.
pub const NOTIFICATION_OVERHEAD_BYTES: usize = 128;
const MAX_CHANGED_RESOURCES: usize = 256;

impl StoreData {
    /// Counts `text` against `log-size`. Returns the reporter, if there is one and the limit is not exceeded.
    fn count_against_log_size_limit(&mut self, text: &str) -> Result<Option<&dyn CallReporter>> {
        let recorder = self.host.recorder.clone();
        let active = self.host.active_call()?;
        let Some(remaining) = active.remaining_report_bytes.checked_sub(text.len() + NOTIFICATION_OVERHEAD_BYTES)
        else {
            recorder.record_denial(Denial::Limit(Limit::LogSize));
            return Ok(None);
        };
        active.remaining_report_bytes = remaining;
        Ok(active.context.reporter.as_deref())
    }
}

impl report::Host for StoreData {
    fn progress(&mut self, done: f64, total: Option<f64>, message: Option<String>) -> Result<()> {
        if let Some(reporter) =
            self.count_against_log_size_limit(message.as_deref().unwrap_or_default())?.filter(|_| done.is_finite())
        {
            reporter.report_progress(done, total.filter(|total| total.is_finite()), message.as_deref());
        }
        Ok(())
    }

    fn log(&mut self, level: report::Level, message: String) -> Result<()> {
        let level = match level {
            report::Level::Debug => LogLevel::Debug,
            report::Level::Info => LogLevel::Info,
            report::Level::Notice => LogLevel::Notice,
            report::Level::Warning => LogLevel::Warning,
            report::Level::Error => LogLevel::Error,
            report::Level::Critical => LogLevel::Critical,
            report::Level::Alert => LogLevel::Alert,
            report::Level::Emergency => LogLevel::Emergency,
        };
        if let Some(reporter) = self.count_against_log_size_limit(&message)? {
            reporter.report_log(level, None, &message.into());
        }
        Ok(())
    }
}

impl changes::Host for StoreData {
    fn list_changed(&mut self) -> Result<()> {
        self.host.active_call()?.effects.has_changed_lists = true;
        Ok(())
    }

    fn resource_changed(&mut self, uri: String) -> Result<()> {
        let changed = &mut self.host.active_call()?.effects.changed_resources;
        if uri.len() <= MAX_URI_LENGTH && changed.len() < MAX_CHANGED_RESOURCES && !changed.contains(&uri) {
            changed.push(uri);
        }
        Ok(())
    }
}
