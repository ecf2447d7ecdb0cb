//! Counts the entries that a tool skipped because it could not read them.

use crate::output::append_bracketed_note;
use toolpen::Error;
use toolpen::files::{self, Path};

#[derive(Default)]
pub struct UnreadableEntries {
    count: usize,
    first_failure: Option<(Path, Error)>,
}

impl UnreadableEntries {
    pub fn record(&mut self, path: Path, error: Error) {
        self.count += 1;
        self.first_failure.get_or_insert((path, error));
    }

    /// Appends the count and the first error to `text`, if any entry was skipped.
    pub fn append_summary(&self, text: &mut String) {
        if let Some((path, error)) = &self.first_failure {
            // WASI reports a protected path only as `not-permitted`. The error of `locate` names the rule.
            let cause = files::locate(path.as_str(), false).err().unwrap_or_else(|| error.clone());
            append_bracketed_note(text, &format!("{} could not be read. The first error: {cause}", self.count));
        }
    }
}
